import shutil

import numba
import numpy as np
import pytest

from fastnp._loops.compiler import build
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


@build.loop(writes="out")
def thread_of_each(out):
    for i in build.prange(out.size):
        out[i] = numba.get_thread_id()


@build.loop()
def first(x):
    return x[0]


@build.loop()
def overwrite(x):
    x[0] = 0


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="needs two threads")
@pytest.mark.filterwarnings("ignore:Cannot cache")
def test_only_large_work_runs_in_parallel():
    numba.get_num_threads()  # links `get_thread_id`, without which a cached serial build crashes
    out = np.empty(1000, dtype=np.int64)
    thread_of_each(out, work=1)
    assert len(set(out)) == 1
    thread_of_each(out, work=1e9)
    assert len(set(out)) > 1


def test_read_only_and_writable_inputs_share_one_build():
    assert first(np.ones(2)) == first(np.frombuffer(np.ones(2).tobytes())) == 1
    assert len(first._builds) == 1


def test_a_loop_cannot_change_its_inputs():
    with pytest.raises(numba.TypingError, match="readonly"):
        overwrite(np.ones(1))


def test_processes_fill_a_cold_cache_at_once_and_the_next_compiles_nothing(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    racing = [start_script(tmp_path, DOUBLING, dtype, **cache) for dtype in ("f8", "i4", "f8")]
    assert max(int(output_of(process)) for process in racing) == 2
    assert run_script(tmp_path, DOUBLING, "f8", "i4", **cache) == "0"


def test_loops_run_with_no_writable_cache_folder(tmp_path):
    # A file in a folder's place stops even the superuser.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    nowhere = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(blocked))
    assert run_script(tmp_path, DOUBLING, "f8", **nowhere) == "2"
    assert not list(tmp_path.rglob("*.nbi"))


def test_editing_a_callee_in_another_file_recompiles_its_caller(tmp_path):
    shutil.copytree(ROOT / "fastnp", tmp_path / "fastnp", ignore=shutil.ignore_patterns("__py*"))
    loops = tmp_path / "fastnp" / "_loops" / "arrays"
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
