"""Writes are atomic, and a bad file gets a quick, clear error."""

import io
import json
import os
import pickle
import stat
import tracemalloc
import zipfile

import numpy as np
import pytest

import fastnp as fnp
from tests.processes import run_script
from tests.storage.editing import closed, members, opened, saved, zipped

FIT, OTHER = fnp.ecdf([3.0, 1, 4]), fnp.ecdf([2.0])
DATA = saved(FIT)


def npy(shape, descr="<f8", payload=b""):
    file, header = io.BytesIO(), {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue() + payload


def refusal(file):
    """The message, which must have come before any large allocation."""
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="the file") as caught:
            fnp.load(file)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()
    return str(caught.value)


def test_a_path_is_used_as_given_and_replaced(tmp_path):
    path = tmp_path / "fit"
    fnp.save(OTHER, str(path))
    path.chmod(0o600)
    (link := tmp_path / "latest").symlink_to(path)
    fnp.save(FIT, link)
    assert link.is_symlink()
    assert path.read_bytes() == DATA
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert fnp.load(path).quantile(1) == 4
    assert sorted(os.listdir(tmp_path)) == ["fit", "latest"]


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failed_write_leaves_the_old_file_and_no_other(error, tmp_path, monkeypatch):
    fnp.save(FIT, path := tmp_path / "fit.fnp")

    def fail(*given, **named):
        assert path.read_bytes() == DATA  # as a reader would find it in the middle of a write
        raise error

    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(error):
        fnp.save(OTHER, path)
    assert path.read_bytes() == DATA
    assert os.listdir(tmp_path) == ["fit.fnp"]


def test_bad_paths_are_named(tmp_path):
    with pytest.raises(ValueError, match="folder"):
        fnp.save(FIT, tmp_path)
    with pytest.raises(FileNotFoundError, match="absent"):
        fnp.save(FIT, tmp_path / "absent" / "fit.fnp")
    with pytest.raises(FileNotFoundError, match="absent"):
        fnp.load(tmp_path / "absent")
    with pytest.raises(TypeError, match="path"):
        fnp.load(3)
    (tmp_path / "notes.txt").write_text("words")
    with pytest.raises(ValueError, match=r"notes\.txt' is not a file that fnp\.save wrote"):
        fnp.load(tmp_path / "notes.txt")


def test_every_truncation_is_refused():
    for length in range(len(DATA)):
        with pytest.raises(ValueError, match="truncated"):
            fnp.load(io.BytesIO(DATA[:length]))


def test_no_changed_byte_changes_an_answer():
    for place in range(len(DATA)):
        changed = bytearray(DATA)
        changed[place] ^= 0x55
        try:
            loaded = fnp.load(io.BytesIO(changed))
        except ValueError:
            continue
        assert saved(loaded) == DATA  # it was in a date or the like, which nothing reads


def test_foreign_files_are_refused():
    np.savez(npz := io.BytesIO(), x=np.ones(3))
    assert "not a file that fnp.save wrote" in refusal(npz)
    assert "not a file" in refusal(zipped({"result.json": '{"format": "other"}'}))
    assert "it is a pickle" in refusal(io.BytesIO(pickle.dumps(FIT)))


def test_a_newer_format_names_both_versions():
    document = opened(DATA) | {
        "format_version": 2,
        "fastnp_version": "9.1",
        "result": {"$array": 0},
    }
    message = refusal(closed(document))
    assert all(part in message for part in ("version 2", "9.1", fnp.__version__, "upgrade"))


def test_a_file_that_was_zipped_again_still_loads():
    assert saved(fnp.load(zipped(members(DATA), zipfile.ZIP_DEFLATED))) == DATA


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (npy((10**12,)), "declares the shape"),
        (npy((10**12, 0)), "declares the shape"),
        (npy((-1, -3), payload=bytes(24)), "damaged"),
        (npy((2**21,), payload=bytes(2**24)), "oversized"),
        (npy((1,), "|O", pickle.dumps(np.array([print]))), "not plain numbers"),
        (npy((3,), "<i8", bytes(24)), "values must be floats"),
    ],
    ids=["huge", "huge_and_empty", "negative", "bomb", "objects", "integers"],
)
def test_bad_arrays_are_refused(array, message):
    assert message in refusal(zipped(members(DATA) | {"0.npy": array}, zipfile.ZIP_DEFLATED))


def test_bad_documents_are_refused():
    def with_text(text, compression=zipfile.ZIP_DEFLATED):
        return zipped(members(DATA) | {"result.json": text}, compression)

    text = members(DATA)["result.json"]
    assert "oversized" in refusal(with_text(text + b" " * 2**24))
    assert "neither stored nor deflated" in refusal(with_text(text, zipfile.ZIP_BZIP2))
    assert "damaged" in refusal(with_text("[" * 100_000))
    twice = json.loads(text)
    twice["result"]["weights"] = twice["result"]["values"]
    assert "lacks the array" in refusal(with_text(json.dumps(twice)))


def test_a_member_is_read_no_further_than_it_declares():
    file = zipped({"result.json": b" " * 2**25}, zipfile.ZIP_DEFLATED)
    understated = file.getvalue().replace((2**25).to_bytes(4, "little"), (9).to_bytes(4, "little"))
    assert "damaged" in refusal(io.BytesIO(understated))


def test_a_file_names_no_class_and_no_module():
    document = opened(DATA)
    document["result"]["kind"] = "collections.Counter"
    assert "kind must be one of" in refusal(closed(document))
    document = opened(DATA)
    document["result"]["columns"]["library"] = "json"
    assert "library must be one of" in refusal(closed(document))


def test_importing_and_loading_need_no_optional_package(tmp_path):
    (tmp_path / "fit.fnp").write_bytes(DATA)
    script = """
        import sys
        import fastnp as fnp
        print("fastnp._storage.kinds" in sys.modules, fnp.load("fit.fnp").quantile(1))
        print([name for name in ("pandas", "polars", "sklearn") if name in sys.modules])
    """
    assert run_script(tmp_path, script) == "False 4.0\n[]"
