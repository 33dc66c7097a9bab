import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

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


@pytest.mark.parametrize("field", ["gain", "entries", "lower"])
def test_nan_is_refused(field):
    with pytest.raises(ConvergenceError, match="rescale"):
        highs.solve(median_program([7, 1, 3], **{field: np.array([np.nan, 0, 0])}))


@pytest.mark.parametrize("field", ["gain", "upper", "starts", "rows", "entries"])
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


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_cancels_a_long_solve(request):
    # A process started in the background inherits a handler that ignores the signal.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    class Endless:
        cancelled = False

        def run(self):
            time.sleep(0.05)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            for _ in range(1000):
                time.sleep(0.01 * (not self.cancelled))
            self.stopped_early = self.cancelled

        def cancelSolve(self):
            self.cancelled = True

    solver = Endless()
    with pytest.raises(KeyboardInterrupt):
        highs._run_interruptibly(solver)
    assert solver.stopped_early
