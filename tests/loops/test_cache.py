"""A damaged, full, read-only or absent cache costs a compile, never a call or a changed answer."""

import compileall
import os
import shutil
import sys
import textwrap
from collections import namedtuple

import numba
import numpy as np
import pytest

from fastnp._loops.compiler import build, cache
from fastnp._loops.compiler.dependencies import digest
from tests.processes import ROOT, output_of, run_script, start_script

DOUBLING = """
    import sys
    import numpy as np
    from fastnp._loops.compiler.build import loop, prange

    @loop(writes="out")
    def double(x, out):
        for i in prange(x.size):
            out[i] = 2 * x[i]

    out = np.zeros(3)
    for dtype in sys.argv[1:]:
        for work in (0, 1e9):
            double(np.arange(3, dtype=dtype), out, work=work)
            assert out.tolist() == [0, 2, 4]
    print(sum(len(one.stats.cache_misses) for one in double._builds.values()))
"""


def triple(x):
    return 3 * x


def compiles():
    """Whether a loop that this process has not met has to be compiled."""
    loop = build.loop()(triple)
    assert loop(2) == 6
    [only] = loop._builds.values()
    return bool(only.stats.cache_misses)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The chosen cache, with the package's and the user's beside it."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "chosen"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    monkeypatch.setattr(cache, "_BESIDE_PACKAGE", tmp_path / "package")
    numba.config.reload_config()
    yield tmp_path / "chosen" / "fastnp"
    monkeypatch.undo()
    numba.config.reload_config()


DAMAGE = {
    "empty": lambda content: b"",
    "cut short": lambda content: content[:-100],
    "zeroed": lambda content: bytes(len(content)),
    "machine code flipped": lambda content: content.replace(b"\x7fELF", b"\x7fELG") + b"\0",
    "one bit flipped": lambda content: content[:999] + bytes([content[999] ^ 1]) + content[1000:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_replaced(folder, damage):
    assert compiles()
    [entry] = folder.iterdir()
    entry.write_bytes(DAMAGE[damage](entry.read_bytes()))
    assert compiles()
    assert not compiles()


def test_a_folder_in_an_entrys_place(folder):
    assert compiles()
    [entry] = folder.iterdir()
    entry.unlink()
    entry.mkdir()
    assert compiles()
    assert list(folder.iterdir()) == [entry]


def test_a_read_only_cache_is_read_and_the_next_folder_is_written(folder, monkeypatch):
    assert compiles()
    [entry] = folder.iterdir()
    # Permissions do not stop the superuser.
    monkeypatch.setattr(os, "access", lambda path, mode: path != folder)
    assert not compiles()
    entry.write_bytes(b"")
    assert compiles()
    assert not compiles()
    assert not entry.read_bytes()


def test_a_cache_deleted_while_in_use(folder):
    assert compiles()
    shutil.rmtree(folder.parent)
    assert compiles()
    assert not compiles()


def test_loops_run_with_no_writable_cache_folder(folder, tmp_path):
    # A file in a folder's place stops even the superuser.
    for name in ("chosen", "package", "user"):
        (tmp_path / name).touch(mode=0o777)
    assert compiles()
    assert compiles()
    assert not list(tmp_path.rglob("*.nbc"))


def test_the_users_cache_is_the_last_resort(folder, tmp_path):
    for name in ("chosen", "package"):
        (tmp_path / name).touch()
    assert compiles()
    assert not compiles()
    assert list((tmp_path / "user").rglob("*.nbc"))


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_full_disk_leaves_no_file(tmp_path):
    limit = "    import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    assert run_script(tmp_path, limit + DOUBLING, "f8", NUMBA_CACHE_DIR=str(tmp_path)) == "2"
    assert not list((tmp_path / "fastnp").iterdir())


def test_processes_fill_a_cold_cache_at_once_and_the_next_compiles_nothing(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    racing = [start_script(tmp_path, DOUBLING, dtype, **cache) for dtype in ("f8", "i4", "f8")]
    assert max(int(output_of(process)) for process in racing) == 2
    assert run_script(tmp_path, DOUBLING, "f8", "i4", **cache) == "0"


def test_bounds_checks_have_builds_of_their_own(tmp_path):
    for check in ("0", "1"):
        environment = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_BOUNDSCHECK": check}
        assert run_script(tmp_path, DOUBLING, "f8", **environment) == "2"


def test_a_fresh_compile_and_the_cache_give_the_same_bits(tmp_path):
    script = """
        import numpy as np
        import fastnp

        rng = np.random.default_rng(0)
        x = rng.normal(size=(30_000, 5))
        y = x.sum(axis=1) + rng.normal(size=30_000)
        print(fastnp.quantile_regression(x, y, [0.1, 0.5], covariance=None).coef.tolist())
    """
    fresh, cached = (run_script(tmp_path, script, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert fresh == cached


def copy_of_package(place):
    shutil.copytree(ROOT / "fastnp", place / "fastnp", ignore=shutil.ignore_patterns("__py*"))
    return place


def test_one_cache_serves_a_package_that_is_moved_touched_zipped_or_without_sources(tmp_path):
    script = """
        import numba.core.event
        import fastnp

        with numba.core.event.install_recorder("numba:compile") as compiled:
            assert fastnp.histogram([1.0, 2, 4], 2).counts.tolist() == [2, 1]
        print(bool(compiled.buffer), fastnp.__file__)
    """

    def compiles_from(place):
        environment = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(place)}
        compiled, origin = run_script(tmp_path, script, **environment).split(maxsplit=1)
        assert origin.startswith(str(place))
        return compiled == "True"

    copy = copy_of_package(tmp_path / "copy")
    compileall.compile_dir(copy, legacy=True, quiet=1)
    for source in list(copy.rglob("*.py")):
        source.unlink()
    assert compiles_from(shutil.make_archive(tmp_path / "zipped", "zip", copy))
    assert not compiles_from(copy)
    assert not compiles_from(ROOT)


def test_editing_a_callee_in_another_file_recompiles_its_caller(tmp_path):
    loops = copy_of_package(tmp_path) / "fastnp" / "_loops" / "arrays"
    (loops / "caller.py").write_text(
        "from fastnp._loops.compiler.build import loop\n"
        "from fastnp._loops.arrays.callee import value\n"
        "@loop()\ndef call(): return value()"
    )
    script = "from fastnp._loops.arrays.caller import call; print(call())"
    for value in ("1", "22"):
        (loops / "callee.py").write_text(
            "from fastnp._loops.compiler.build import helper\n"
            f"@helper()\ndef value(): return {value}"
        )
        assert run_script(tmp_path, script) == value


MODULE = """
    import collections, sys
    import numba, numpy as np
    from numba.extending import intrinsic, overload
    from fastnp._loops.compiler.build import helper

    SCALE, TABLE, UNUSED, WIDTH, DOTTED = 2.0, np.zeros(5000), "unused", 64, 77
    Pair = collections.namedtuple("Pair", "low high")
    this = sys.modules[__name__]

    class Emitter:
        def emit(self, builder, value):
            return builder.add(value, value.type(WIDTH))

    @intrinsic
    def shift(typing, x):
        return x(x), lambda context, builder, _, values: Emitter().emit(builder, values[0])

    def stub(x): ...

    @overload(stub)
    def implement(x):
        return lambda x: x + 1000

    @helper(reorder=False)
    def inner(x, offset=5):
        return SCALE * TABLE[shift(x)] + stub(offset) + this.DOTTED

    def outer(x):
        return Pair(inner(x), 0).low
"""


def key_of(source, monkeypatch):
    module = type(sys)("example")
    monkeypatch.setitem(sys.modules, "example", module)
    exec(textwrap.dedent(source), vars(module))
    return digest(module.outer)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2.0", "2"),
        ("np.zeros(5000)", "np.eye(1, 5000, 2500)[0]"),
        ("64", "32"),
        ("77", "78"),
        ("low high", "high low"),
        ("builder.add", "builder.sub"),
        ("1000", "1001"),
        ("reorder=False", "reorder=True"),
        ("offset=5", "offset=6"),
        ("SCALE *", "SCALE /"),
    ],
)
def test_the_key_follows_all_that_a_loop_depends_on(old, new, monkeypatch):
    assert key_of(MODULE.replace(old, new), monkeypatch) != key_of(MODULE, monkeypatch)


def test_the_key_ignores_comments_lines_and_other_constants(monkeypatch):
    edited = "\n    # A comment.\n" + MODULE.replace('"unused"', "0")
    assert key_of(edited, monkeypatch) == key_of(MODULE, monkeypatch)


def test_the_key_follows_the_fields_of_an_argument():
    pairs = [namedtuple("Pair", fields)(1, np.ones(1)) for fields in ("low high", "high low")]
    assert len({digest(triple, numba.typeof(pair)) for pair in pairs}) == 2


def test_every_key_is_the_same_in_another_process_and_on_an_older_processor(tmp_path):
    script = """
        from fastnp._loops.compiler.dependencies import digest
        from tests.loops.every_loop import every_loop

        print([digest(one._function) for one in every_loop()])
    """
    found = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    older = {"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": ",".join(found)}
    first = run_script(tmp_path, script, PYTHONHASHSEED="1", NUMBA_NUM_THREADS="1")
    second = run_script(tmp_path, script, PYTHONHASHSEED="2", NUMBA_NUM_THREADS="2", **older)
    assert first == second
