import numba
import numpy as np
import pytest

from fastnp._loops.compiler import build
from fastnp._loops.compiler.dependencies import dependencies
from tests.loops.every_loop import every_loop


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


def test_no_parallel_build_may_reorder_sums():
    """It would choose another order than the serial build, and round differently."""
    parallel = [one for one in every_loop() if "prange" in one._function.__code__.co_names]
    assert parallel
    for one in parallel:
        assert not one._reorder
        assert "'reassoc'" not in dependencies(one._function), one._function
