"""The plain lasso, by the active-set method of Osborne, Presnell and Turlach (2000).

Only the columns in the fit are ever factored, and they stay independent. So there are no more of
them than rows, however wide the design. Each solve starts from the last, which makes a path cheap.
"""

from __future__ import annotations

import numpy as np
import scipy

from fastnp._core.options import require_memory
from fastnp._loops.linear_algebra.lasso import exchange_columns
from fastnp._regression.sufficient import Reduced
from fastnp._types import Floats, Ints

_SLACK = 1e-10  # in a slope, as a share of the largest that it could be
_CANDIDATES = 64  # columns offered in one round
_TIED = 1e-9
# Each round should lower the objective. Rounding has taken over if this many in a row do not.
_IDLE_ROUNDS = 3


class ActiveSet:
    """Minimises half the sum of squares plus Σ thresholds |c|, for one threshold after another."""

    def __init__(self, reduced: Reduced) -> None:
        design, self._y = reduced.design, reduced.y
        squares = design.squared_lengths()
        self._used = np.flatnonzero(squares)
        rows = design.stored()
        self._columns = (rows.T if isinstance(rows, np.ndarray) else rows.T.tocsr())[self._used]
        self._noise = _SLACK * np.sqrt(squares[self._used] * reduced.total) + 1e-300
        self._clear()

    def _clear(self) -> None:
        self._active: Ints = np.empty(0, dtype=np.int64)
        self._coef, self._upper = np.empty(0), np.empty((0, 0))
        self._residuals, self._slopes = self._y, self._columns @ self._y

    def solve(self, thresholds: Floats) -> Floats | None:
        """The minimum, or `None` if rounding keeps its conditions from being met."""
        coef, thresholds = np.zeros(thresholds.size), thresholds[self._used]
        if np.isinf(thresholds[self._active]).any():
            self._clear()
        least, idle = np.inf, 0
        while idle < _IDLE_ROUNDS:
            active, slopes, held = self._active, self._slopes, thresholds[self._active]
            excess = (np.abs(slopes) - thresholds) / self._noise
            excess[active] = 0.0
            unmet = np.abs(slopes[active] - np.copysign(held, self._coef))
            if excess.max(initial=0.0) <= 1 and (unmet <= self._noise[active]).all():
                coef[self._used[active]] = self._coef
                return coef
            self._exchange(_most_violated(excess), thresholds)
            penalty = thresholds[self._active] @ np.abs(self._coef)
            objective = float(self._residuals @ self._residuals / 2 + penalty)
            least, idle = (objective, 0) if objective < least else (least, idle + 1)
        self._clear()
        return None

    def _exchange(self, candidates: Ints, thresholds: Floats) -> None:
        """Solve on the active columns and these. Slopes are made afresh, so no error builds up."""
        working = np.concatenate([self._active, candidates])
        count, columns = self._active.size, self._columns[working]
        cross = columns[count:] @ columns.T
        if working.size > len(self._upper):
            require_memory(3 * working.size**2, "this lasso", "use a greater strength")
            grown = np.zeros((working.size * 3 // 2,) * 2)
            grown[:count, :count] = self._upper[:count, :count]
            self._upper = grown
        coef, order = np.zeros(working.size), np.arange(working.size)
        coef[:count] = self._coef
        count = exchange_columns(
            cross.toarray() if scipy.sparse.issparse(cross) else cross,
            thresholds[working], self._noise[working], self._upper, order,
            np.copysign(1.0, coef), coef, self._slopes[working],
        )  # fmt: skip
        self._active, self._coef = working[order[:count]], coef[order[:count]]
        self._residuals = self._y - coef @ columns
        self._slopes = self._columns @ self._residuals


def _most_violated(excess: Floats) -> Ints:
    """In the columns' order and with their near ties, so that rounding picks among no repeats."""
    violated = np.flatnonzero(excess > 1)
    if violated.size <= _CANDIDATES:
        return violated
    least = np.partition(excess[violated], -_CANDIDATES)[-_CANDIDATES]
    return violated[excess[violated] >= least * (1 - _TIED)][: 2 * _CANDIDATES]
