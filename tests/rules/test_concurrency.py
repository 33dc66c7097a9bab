"""No abort, hang or changed answer under threads, process pools and Ctrl-C."""

import multiprocessing
import sys

import pytest

from tests.processes import run_script

POOL = """
    import multiprocessing, sys
    from concurrent.futures import ThreadPoolExecutor
    import numpy as np
    from fastnp._loops.compiler import build
    from tests.rules.table import CALLS

    # Small data then takes the parallel builds, which are the ones at risk.
    build.PARALLEL_WORK = 1000

    def work(index):
        call = CALLS[index]
        x, y, t = call.data(np.random.default_rng(index), 400)
        return call.answers(call.fit(x, y), t)

    if __name__ == "__main__":
        jobs = [index for index, call in enumerate(CALLS) if not call.through]
        expected = list(map(work, jobs))
        kind = sys.argv[1]
        make = ThreadPoolExecutor if kind == "threads" else multiprocessing.get_context(kind).Pool
        with make(6 if kind == "threads" else 2) as pool:
            np.testing.assert_equal(list(pool.map(work, jobs * 3)), expected * 3)
        import numba
        print(numba.threading_layer())
"""


@pytest.mark.parametrize("layer", ["omp", "workqueue"])
@pytest.mark.parametrize("kind", ["threads", "fork", "spawn"])
def test_pools_after_parallel_work_change_no_answer(tmp_path, kind, layer):
    if kind not in ("threads", *multiprocessing.get_all_start_methods()):
        pytest.skip(f"this system cannot {kind}")
    if layer == "omp":
        pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    assert run_script(tmp_path, POOL, kind, NUMBA_THREADING_LAYER=layer) == layer


def test_importing_starts_nothing_and_loads_nothing_optional(tmp_path):
    script = """
        import multiprocessing, sys, threading
        import fastnp

        multiprocessing.set_start_method("spawn")
        assert threading.active_count() == 1
        optional = "sklearn matplotlib pandas dask scipy.stats scipy.optimize highspy tqdm"
        print([name for name in optional.split() if name in sys.modules])
    """
    assert run_script(tmp_path, script) == "[]"


# Each takes minutes at the larger size.
LONG_CALLS = {
    "bootstrap": "fnp.bootstrap(x[:100_000, 0], n_resamples=size * 100)",
    "groups": "fnp.kernel_regression(x[:size, :2], y[:size], by=np.arange(size) // 50)",
    "kde": "fnp.kde(x[:size], 1.0).pdf(x[:size])",
    "kernel_regression": "fnp.kernel_regression(x[:size], y[:size], 1.0).predict(x[:size])",
    "permutation": "fnp.permutation_test((y[:99_999], -y[:99_999]), n_resamples=size * 50)",
    "posterior": "fnp.bayesian_quantile_regression(x[:20_000], y[:20_000], n_draws=size // 10)",
    "risk": "fnp.simulated_risk(fnp.kde, fnp.kde(y[:99]), 1000, n_simulations=size // 10)",
}


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_stops_a_long_call(tmp_path, name):
    script = f"""
        import os, signal, threading
        import numpy as np
        import fastnp as fnp

        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = np.random.default_rng(0).normal(size=(1_000_000, 4))
        y = x.sum(axis=1) ** 2
        run = lambda size: {LONG_CALLS[name]}
        run(1000)
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            run(1_000_000)
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run_script(tmp_path, script) == "stopped"


OWN_PARALLEL_CODE = """
    import multiprocessing, sys, threading
    import numba
    import numpy as np

    @numba.njit(parallel=True, nogil=True)
    def own(x):
        total = 0.0
        for i in numba.prange(x.size):
            total += np.sin(x[i])
        return total

    def count(size):
        import fastnp
        return int(fastnp.histogram(np.arange(float(size)), 10).counts.sum())

    def keep_busy():
        while not finished.is_set():
            own(x)

    x, finished = np.ones(1_000_000), threading.Event()
    own(x)
    if sys.argv[1] == "fork":
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(count, (x.size,)).get(timeout=300))
    else:
        other = threading.Thread(target=keep_busy)
        other.start()
        try:
            print(min(count(x.size) for _ in range(20)))
        finally:
            finished.set()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="GNU OpenMP")
def test_importing_in_a_child_forked_after_the_users_own_parallel_code(tmp_path):
    pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    assert run_script(tmp_path, OWN_PARALLEL_CODE, "fork", NUMBA_THREADING_LAYER="omp") == "1000000"


def test_calls_beside_the_users_own_parallel_code_in_another_thread(tmp_path):
    counted = run_script(tmp_path, OWN_PARALLEL_CODE, "thread", NUMBA_THREADING_LAYER="workqueue")
    assert counted == "1000000"
