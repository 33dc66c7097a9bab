"""Threads, executors, memory and interruption."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastnp as fnp
from fastnp._bootstrap import execution
from tests.cluster import client  # noqa: F401
from tests.processes import output_of, run_script, start_script

N = 20_000
JOBS = [
    {"statistic": "mean"},
    {"statistic": "median"},
    {"statistic": "std", "block_length": 7},
    {"statistic": "var", "clusters": np.arange(N) % 50, "studentize": True},
    {"statistic": "trimmed_mean", "q": 0.1, "groups": np.arange(N) % 2, "studentize": True},
    {"statistic": "mean", "strata": np.minimum(np.arange(N) // 3, 50), "studentize": True},
    {"statistic": np.max},
]


@pytest.fixture
def x(rng):
    return rng.lognormal(size=N)


def everything(x, **options):
    result = fnp.bootstrap(x, n_resamples=301, rng=5, **options)
    return result.replicates, result._inference.pivots, result.confidence_interval()


class Counting(Executor):
    """Passes work on, adding up the bytes that go with it."""

    def __init__(self, executor):
        self.executor, self.sent, self.batches, self.largest = executor, 0, 0, b""

    def submit(self, function, *arguments):
        message = pickle.dumps(arguments)
        self.sent, self.largest = self.sent + len(message), max(self.largest, message, key=len)
        self.batches += 1
        return self.executor.submit(function, *arguments)


@pytest.mark.parametrize("options", JOBS)
def test_the_same_bits_on_any_threads(options, x, same_bits_on_any_threads):
    same_bits_on_any_threads(lambda: everything(x, **options))
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_equal(everything(x, executor=pool, **options), everything(x, **options))


def test_more_resamples_extend_fewer(x):
    few, more = (fnp.bootstrap(x, n_resamples=count, rng=5).replicates for count in (7, 900))
    assert_array_equal(few, more[:7])


def test_a_process_pool_gets_the_data_about_once_for_each_worker(x, monkeypatch):
    monkeypatch.setattr(execution, "_BATCH_SECONDS", 0.002)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        counting = Counting(pool)
        remote = fnp.bootstrap(x, n_resamples=30_000, rng=5, executor=counting)
    assert_array_equal(remote.replicates, fnp.bootstrap(x, n_resamples=30_000, rng=5).replicates)
    assert counting.batches > 100
    assert counting.sent < 12 * x.nbytes


def test_a_worker_drops_the_data_once_it_is_idle(x, monkeypatch):
    monkeypatch.setattr(execution, "_IDLE_SECONDS", 0.01)
    with ThreadPoolExecutor(1) as pool:
        counting = Counting(pool)
        expected = fnp.bootstrap(x, n_resamples=99, rng=5, executor=counting).replicates
    # The batch that carried the job, as a worker in another process would receive it.
    token, start, stop, job, attempt = pickle.loads(counting.largest)
    reply = execution._run_batch(token, start, stop, job, attempt)
    assert_array_equal(reply.results[0][:, 0], expected[start:stop])
    kept = weakref.ref(job.statistic)
    del job
    for timer in threading.enumerate():
        if isinstance(timer, threading.Timer):
            timer.join(5)
    assert kept() is None


@pytest.mark.parametrize("options", JOBS)
def test_dask_gives_the_same_bits(options, x, client):  # noqa: F811
    remote = everything(x, executor=client.get_executor(), **options)
    np.testing.assert_equal(remote, everything(x, **options))


def test_dask_runs_a_compiled_function(x, client):  # noqa: F811
    first = numba.njit(lambda sample: sample[0])
    remote = everything(x, statistic=first, executor=client.get_executor())
    np.testing.assert_equal(remote, everything(x, statistic=first))


@pytest.mark.filterwarnings("error:Sending large graph")
def test_dask_takes_large_data_without_complaint(rng, client):  # noqa: F811
    x = rng.normal(size=2_000_000)
    remote = fnp.bootstrap(x, n_resamples=40, rng=0, executor=client.get_executor())
    assert_array_equal(remote.replicates, fnp.bootstrap(x, n_resamples=40, rng=0).replicates)


def test_an_exception_on_a_worker_reaches_the_user(x, client):  # noqa: F811
    here = os.getpid()
    with pytest.raises(ZeroDivisionError):
        fnp.bootstrap(x, lambda _: 1 / (os.getpid() == here), executor=client.get_executor())


def test_a_worker_lost_mid_run_changes_nothing(x, client, tmp_path):  # noqa: F811
    expected = fnp.bootstrap(x, np.ptp, n_resamples=2000, rng=5).replicates
    fatal = fnp.bootstrap(x, np.sum, n_resamples=2000, rng=5).replicates[1000]
    marker = tmp_path / "died"

    def dies_once(sample):
        if sample.sum() == fatal and not marker.exists():
            marker.touch()
            os._exit(1)
        return np.ptp(sample)

    result = fnp.bootstrap(x, dies_once, n_resamples=2000, rng=5, executor=client.get_executor())
    assert marker.exists()
    assert_array_equal(result.replicates, expected)


def peak_bytes(call):
    call(20)  # compiles
    tracemalloc.start()
    try:
        call(None)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_million_values_with_bca_take_linear_memory(rng):
    x = rng.exponential(size=10**6)

    def interval(count):
        low, high = fnp.bootstrap(x, n_resamples=count or 9999, rng=0).confidence_interval()
        assert count or high - low == pytest.approx(2 * 1.96e-3, rel=0.05)

    assert peak_bytes(interval) < 12 * x.nbytes


@pytest.mark.parametrize("name", ["mean", "median"])
def test_many_replicates_take_the_memory_of_their_results(name):
    def summarise(count):
        result = fnp.bootstrap([1, 2, 4, 8, 9], name, n_resamples=count or 10**7, rng=0)
        return result.confidence_interval(), result.standard_error, result.pvalue(3)

    assert peak_bytes(summarise) < 1.2 * 8e7


def test_memory_does_not_grow_with_the_cores(tmp_path):
    script = """
        import tracemalloc
        import numba
        import numpy as np
        import fastnp as fnp

        x = np.random.default_rng(0).normal(size=10**6)
        for options in [
            {"statistic": lambda a: a[0]},
            {"statistic": numba.njit(lambda a: a[0])},
            {"statistic": "trimmed_mean", "q": 0.1},
            {"studentize": True},
            {"block_length": 10},
            {},
        ]:
            fnp.bootstrap(x, n_resamples=4, **options)  # compiles
            tracemalloc.start()
            fnp.bootstrap(x, n_resamples=64, **options)
            print(tracemalloc.get_traced_memory()[1] / x.nbytes)
            tracemalloc.stop()
    """
    copies = run_script(tmp_path, script, NUMBA_NUM_THREADS="64").split()
    assert max(map(float, copies)) < 12, copies


def test_progress_is_shown_when_asked(x, capsys):
    fnp.bootstrap(x, n_resamples=100, progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_stops_a_run_that_would_take_hours(tmp_path):
    process = start_script(
        tmp_path,
        """
        import signal
        import numpy as np
        import fastnp as fnp

        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            fnp.bootstrap(np.arange(1e6), n_resamples=10**8, progress=True)
        except KeyboardInterrupt:
            print("stopped")
        """,
    )
    while (line := process.stderr.readline()) and (" 0.00/" in line or "/" not in line):
        pass  # until the bar has moved
    process.send_signal(signal.SIGINT)
    assert output_of(process) == "stopped"
