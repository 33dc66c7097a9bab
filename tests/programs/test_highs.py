import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from fastnp import ConvergenceError
from fastnp._programs import highs


def median_program(y, **changes):
    """The dual of the median of y."""
    half, ones = np.full(len(y), 0.5), np.ones(len(y))
    starts, rows = np.arange(len(y) + 1), np.zeros(len(y), dtype=np.int64)
    program = highs.LinearProgram(np.array(y, float), -half, half, starts, rows, ones, np.zeros(1))
    return program._replace(**changes)


def test_coefficients_are_the_multipliers_with_their_sign():
    vertex = highs.solve(median_program([7, 1, 3]))
    assert vertex.coef.tolist() == [3]
    assert vertex.values.tolist() == [0.5, -0.5, 0]


def test_a_large_programme_ends_at_a_vertex_too(rng):
    y = rng.normal(size=60_001)
    assert highs.solve(median_program(y)).coef[0] == pytest.approx(np.median(y), abs=1e-12)


def test_no_optimum_gives_none():
    assert highs.solve(median_program([7, 1, 3], target=np.array([2.0]))) is None
    free = np.full(2, np.inf)
    assert highs.solve(median_program([7, 1], lower=-free, upper=free)) is None


@pytest.mark.parametrize("field", ["cost", "entries", "lower"])
def test_nan_is_refused(field):
    with pytest.raises(ConvergenceError, match="rescale"):
        highs.solve(median_program([7, 1, 3], **{field: np.array([np.nan, 0, 0])}))


@pytest.mark.parametrize("field", ["cost", "upper", "starts", "rows", "entries"])
def test_a_short_buffer_is_refused(field):
    program = median_program([7, 1, 3])
    with pytest.raises(ValueError, match="length"):
        highs.solve(program._replace(**{field: getattr(program, field)[:-1]}))


def test_a_rejected_model_is_not_solved():
    with pytest.raises(ConvergenceError, match="rejected"):
        highs.solve(median_program([7, 1, 3], rows=np.array([0, 0, 5])))


def test_threads_solve_side_by_side():
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda k: highs.solve(median_program([-1, k, 99])).coef[0], range(20))
        assert list(found) == list(range(20))


def long_program(rng, rows=60_000, columns=300):
    """The dual of a median regression that takes HiGHS many seconds."""
    places = np.sort(np.arange(10) * 30 + rng.integers(30, size=(rows, 10)), axis=1)
    return median_program(
        rng.normal(size=rows),
        starts=10 * np.arange(rows + 1),
        rows=places.ravel(),
        entries=rng.normal(size=places.size),
        target=np.zeros(columns),
    )


def workers():
    return [thread for thread in threading.enumerate() if thread.name == "fastnp-highs"]


def test_idle_workers_do_not_pile_up(monkeypatch):
    together, run = threading.Barrier(highs._MOST_IDLE_WORKERS + 5), highs._Worker._run
    monkeypatch.setattr(highs._Worker, "_run", lambda worker: (together.wait(), run(worker)))
    with ThreadPoolExecutor(together.parties) as pool:
        list(pool.map(highs.solve, [median_program([7, 1, 3])] * together.parties))
    assert len(workers()) <= highs._MOST_IDLE_WORKERS


def test_a_solve_that_stalls_is_given_up(monkeypatch, rng):
    program = long_program(rng, rows=600)
    assert highs.solve(program) is not None
    monkeypatch.setattr(highs, "_MOST_PIVOTS", 5)
    monkeypatch.setattr(highs, "_MOST_PIVOTS_EACH", 0)
    assert highs.solve(program) is None


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("rows", [4000, 60_000], ids=["simplex", "interior point"])
def test_ctrl_c_cancels_a_solve(request, rng, rows):
    # A process started in the background inherits a handler that ignores the signal.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    worker, presses = highs._Worker(), [signal.SIGINT]

    def press_once(_):
        if presses:
            signal.pthread_kill(threading.main_thread().ident, presses.pop())

    worker._highs.cbSimplexInterrupt += press_once
    worker._highs.cbIpmInterrupt += press_once
    highs._idle_workers.append(worker)
    with pytest.raises(KeyboardInterrupt):
        highs.solve(long_program(rng, rows))
    assert worker._highs.getModelStatus().name == "kInterrupt"
    assert worker._thread not in workers()
    assert highs.solve(median_program([7, 1, 3])).coef.tolist() == [3]


HOST = """
import os, threading, highspy
from tests.programs.test_highs import highs, median_program

def ours():
    assert highs.solve(median_program([7, 1, 3])).coef.tolist() == [3]

def theirs():
    solver = highspy.Highs()
    solver.silent()
    solver.setOptionValue("threads", 3)
    solver.addVariable(0, 1)
    assert solver.run() == highspy.HighsStatus.kOk

def forked():
    if os.fork() == 0:
        ours()
        os._exit(0)
    assert os.wait()[1] == 0

def late():
    threading.Thread(target=lambda: (threading.main_thread().join(), ours(), print("done"))).start()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="forks")
@pytest.mark.parametrize("calls", ["ours(); forked(); theirs()", "theirs(); ours(); theirs()"])
def test_the_host_keeps_its_own_highs_and_may_fork_or_end(calls):
    command = [sys.executable, "-c", f"{HOST}\n{calls}; late()"]
    root = Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr
