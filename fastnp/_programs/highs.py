"""The one place that talks to HiGHS."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import numpy as np

from fastnp._core.errors import ConvergenceError
from fastnp._types import Floats, Ints

# Past this many columns, and this many more for each row, the interior point beats the simplex.
_SIMPLEX_COLUMNS, _SIMPLEX_COLUMNS_EACH = 10_000, 20
# Past this many entries, a solve can last long enough for a user to press Ctrl-C.
_LONG_SOLVE_ENTRIES = 50_000
# The tightest that HiGHS accepts. Its tolerances are absolute, so callers scale to order one.
_TOLERANCE = 1e-10

# Making a solver costs as much as a short solve, so each thread keeps one.
_thread = threading.local()


class LinearProgram(NamedTuple):
    """Maximise `gain @ a` subject to `A @ a = target` and `lower <= a <= upper`.

    `starts`, `rows` and `entries` hold A by compressed columns.
    """

    gain: Floats
    lower: Floats
    upper: Floats
    starts: Ints
    rows: Ints
    entries: Floats
    target: Floats


class Vertex(NamedTuple):
    """An optimal `a`, and multipliers `coef`, whose residuals are `gain - A.T @ coef`."""

    values: Floats
    coef: Floats


def solve(program: LinearProgram) -> Vertex | None:
    """Solve to a vertex, or return `None` if there is none or HiGHS cannot find it.

    HiGHS's word is no proof: callers certify the answer on the whole data.
    """
    import highspy

    _check(program)
    columns, rows = program.gain.size, program.target.size
    short = program.entries.size < _LONG_SOLVE_ENTRIES
    if short and not hasattr(_thread, "highs"):
        _thread.highs = _new_solver()
    highs = _thread.highs if short else _new_solver()
    wide = columns > _SIMPLEX_COLUMNS + _SIMPLEX_COLUMNS_EACH * rows
    highs.setOptionValue("solver", "ipm" if wide else "simplex")
    highs.setOptionValue("simplex_iteration_limit", min(1000 + 50 * (columns + rows), 2**31 - 1))
    passed = highs.passModel(
        columns, rows, program.entries.size,
        highspy.MatrixFormat.kColwise, highspy.ObjSense.kMinimize, 0.0,
        -program.gain, program.lower, program.upper, program.target, program.target,
        program.starts, program.rows, program.entries, np.zeros(columns, dtype=np.int32),
    )  # fmt: skip
    if passed == highspy.HighsStatus.kError:
        raise ConvergenceError("HiGHS rejected the programme; rescale extreme values in the data")
    if short:
        highs.run()
    else:
        _run_interruptibly(highs)

    # "Unknown" is an optimum that misses the tolerances once HiGHS has undone its own scaling.
    statuses, solution = highspy.HighsModelStatus, highs.getSolution()
    if (
        highs.getModelStatus() not in (statuses.kOptimal, statuses.kUnknown)
        or not solution.dual_valid
    ):
        return None
    return Vertex(np.array(solution.col_value), -np.array(solution.row_dual))


def _new_solver() -> Any:
    import highspy

    highs = highspy.Highs()
    options = {
        "output_flag": False,
        "presolve": "off",
        "small_matrix_value": 1e-12,  # smaller entries are dropped
        "primal_feasibility_tolerance": _TOLERANCE,
        "dual_feasibility_tolerance": _TOLERANCE,
    }
    for option, value in options.items():
        highs.setOptionValue(option, value)
    return highs


def _check(program: LinearProgram) -> None:
    """HiGHS reads buffers without checking lengths, wraps large indices and accepts NaN."""
    gain, lower, upper, starts, rows, entries, target = program
    if not (
        gain.size == lower.size == upper.size == starts.size - 1
        and starts[-1] == rows.size == entries.size < 2**31
    ):
        raise ValueError("the programme's arrays differ in length, or have over 2**31 entries")
    if not (
        all(np.isfinite(part).all() for part in (gain, entries, target)) and (lower <= upper).all()
    ):
        raise ConvergenceError("the programme overflowed; rescale extreme values in the data")


def _run_interruptibly(highs: Any) -> None:
    """`run` defers Ctrl-C, so wait for it on another thread and cancel it from this one."""
    highs.HandleUserInterrupt = True
    with ThreadPoolExecutor(1) as worker:
        try:
            running = worker.submit(highs.run)
            while not wait([running], 0.1).done:  # an endless wait can be deaf too
                pass
            running.result()
        except BaseException:
            highs.cancelSolve()
            raise
