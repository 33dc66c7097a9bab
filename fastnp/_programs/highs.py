"""The one place that talks to HiGHS (Huangfu and Hall, 2018).

HiGHS gives each thread that calls it one scheduler, sized for good at the first solve, and does not
hear Ctrl-C. So every solve runs on a worker thread of ours, while the caller waits and listens.
"""

from __future__ import annotations

import contextlib
import os
import queue
import threading
from typing import Any, NamedTuple

import numpy as np

from fastnp._core.errors import ConvergenceError
from fastnp._types import Floats, Ints

# Past this many columns, and this many more for each row, the interior point beats the simplex.
_SIMPLEX_COLUMNS, _SIMPLEX_COLUMNS_EACH = 10_000, 20
# A simplex that takes this many pivots, and this many more for each row and column, has stalled.
_MOST_PIVOTS, _MOST_PIVOTS_EACH = 1000, 3
# The tightest that HiGHS accepts. Its tolerances are absolute, so callers scale to order one.
_TOLERANCE = 1e-10
_LEAST_COST = 1e-2
_OPTIONS = {
    "output_flag": False,
    "threads": 1,
    "presolve": "off",
    "simplex_scale_strategy": 0,  # the tolerances then hold in the caller's units
    "small_matrix_value": 1e-12,  # smaller entries are dropped
    "primal_feasibility_tolerance": _TOLERANCE,
    "dual_feasibility_tolerance": _TOLERANCE,
    "ipm_iteration_limit": 300,
}
_MOST_IDLE_WORKERS = os.cpu_count() or 1
_LISTENING_SECONDS = 0.1  # on Windows, an endless wait is deaf to Ctrl-C


class LinearProgram(NamedTuple):
    """Maximise `cost @ a` subject to `A @ a = target` and `lower <= a <= upper`.

    `starts`, `rows` and `entries` hold A by compressed columns.
    """

    cost: Floats
    lower: Floats
    upper: Floats
    starts: Ints
    rows: Ints
    entries: Floats
    target: Floats

    def extended(self, rows: Ints, entries: Floats, cost: float) -> LinearProgram:
        """With more variables of one entry each, which are zero or more and have this cost."""
        zeros = np.zeros(entries.size)
        ends = self.starts[-1] + 1 + np.arange(entries.size)
        more = zeros + cost, zeros, zeros + np.inf, ends, rows, entries
        return LinearProgram._make([*map(np.append, self, more), self.target])


class Vertex(NamedTuple):
    """An optimal `a`, and multipliers `coef`, whose residuals are `cost - A.T @ coef`."""

    values: Floats
    coef: Floats


def solve(program: LinearProgram) -> Vertex | None:
    """Solve to a vertex, or return `None` if there is none or HiGHS cannot find it.

    HiGHS's word is no proof: callers certify the answer on the whole data.
    """
    _check(program)
    columns = program.cost.size
    # HiGHS breaks ties by a share of the largest cost, so it cycles if all are tiny.
    if np.abs(program.cost).max(initial=0) < _LEAST_COST:
        program = program.extended(np.zeros(1, dtype=np.int64), np.zeros(1), -1.0)
    try:
        worker = _idle_workers.pop()
    except IndexError:
        worker = _Worker()
    try:
        vertex = worker.solve(program)
    except BaseException:
        worker.stop()
        raise
    if len(_idle_workers) < _MOST_IDLE_WORKERS:
        _idle_workers.append(worker)
    else:
        worker.stop()
    return vertex and vertex._replace(values=vertex.values[:columns])


class _Worker:
    """A solver and the thread that runs it. Making them costs more than a small solve does."""

    def __init__(self) -> None:
        import highspy

        self._highs = highspy.Highs()
        self._highs.HandleUserInterrupt = True
        for option, value in _OPTIONS.items():
            self._highs.setOptionValue(option, value)
        self._requests: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        # An executor would refuse work from threads that outlive the main one.
        self._thread = threading.Thread(target=self._serve, name="fastnp-highs", daemon=True)
        self._thread.start()

    def solve(self, program: LinearProgram) -> Vertex | None:
        import highspy

        highs, columns, rows = self._highs, program.cost.size, program.target.size
        wide = columns > _SIMPLEX_COLUMNS + _SIMPLEX_COLUMNS_EACH * rows
        pivots = _MOST_PIVOTS + _MOST_PIVOTS_EACH * (columns + rows)
        highs.setOptionValue("solver", "ipm" if wide else "simplex")
        highs.setOptionValue("simplex_iteration_limit", min(pivots, 2**31 - 1))
        passed = highs.passModel(
            columns, rows, program.entries.size,
            highspy.MatrixFormat.kColwise, highspy.ObjSense.kMinimize, 0.0,
            -program.cost, program.lower, program.upper, program.target, program.target,
            program.starts, program.rows, program.entries, np.zeros(columns, dtype=np.int32),
        )  # fmt: skip
        if passed == highspy.HighsStatus.kError:
            raise ConvergenceError(
                "HiGHS rejected the programme; rescale extreme values in the data"
            )
        self._run()
        # "Unknown" is an optimum that misses the tolerances, which refinement can mend.
        status, solution = highs.getModelStatus(), highs.getSolution()
        optimal = highspy.HighsModelStatus.kOptimal, highspy.HighsModelStatus.kUnknown
        highs.clearModel()
        if status not in optimal or not solution.dual_valid:
            return None
        return Vertex(np.array(solution.col_value), -np.array(solution.row_dual))

    def stop(self) -> None:
        """Cancel any solve, and end the thread."""
        self._highs.cancelSolve()
        self._requests.put(False)
        self._thread.join()

    def _run(self) -> None:
        self._requests.put(True)
        reply = None
        while reply is None:
            with contextlib.suppress(queue.Empty):
                reply = self._replies.get(timeout=_LISTENING_SECONDS)
        if isinstance(reply, Exception):
            raise reply

    def _serve(self) -> None:
        while self._requests.get():
            try:
                self._replies.put(self._highs.run())
            except Exception as error:  # such as running out of memory
                self._replies.put(error)


_idle_workers: list[_Worker] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle_workers.clear)  # a child has none of their threads


def _check(program: LinearProgram) -> None:
    """HiGHS reads buffers without checking lengths, wraps large indices and accepts NaN."""
    cost, lower, upper, starts, rows, entries, target = program
    if not (
        cost.size == lower.size == upper.size == starts.size - 1
        and starts[-1] == rows.size == entries.size < 2**31
    ):
        raise ValueError("the programme's arrays differ in length, or have over 2**31 entries")
    sound = np.isfinite(cost), np.isfinite(entries), np.isfinite(target), lower <= upper
    if not np.concatenate(sound).all():
        raise ConvergenceError("the programme overflowed; rescale extreme values in the data")
