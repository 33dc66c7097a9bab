"""Linear least squares for many groups."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastnp._core.intervals import Interval
from fastnp._groups.batch import Asked, require_answers
from fastnp._groups.calls import GroupedCall
from fastnp._groups.partition import pass_over_groups
from fastnp._loops.groups import least_squares as compiled
from fastnp._regression.grouped.batch import LineBatch
from fastnp._regression.grouped.rows import is_plain_line, read_groups, work_of
from fastnp._regression.solvers.solution import BACKWARD_ERROR
from fastnp._types import Data, Floats

# A larger group would leave the cache, and is long enough to repay a call of its own.
_MOST_VALUES = 1 << 16
_WEIGHT_TYPES = {
    "sampling": compiled.SAMPLING,
    "frequency": compiled.FREQUENCY,
    "precision": compiled.PRECISION,
}


@dataclass(eq=False, repr=False)
class LeastSquaresLines(LineBatch):
    """The fields of each group's `LeastSquares`."""

    kind: type
    sigma: Floats
    sums: Floats

    @property
    def df(self) -> Floats:
        return np.full(len(self.working), float(self.working.shape[1]))

    @property
    @np.errstate(divide="ignore", invalid="ignore")
    def log_likelihood(self) -> Floats:
        size, squares = self.sums[compiled.SIZE], self.sums[compiled.SQUARES]
        return (
            self.sums[compiled.LOG_WEIGHTS] - size * np.log(2 * np.pi * np.e * squares / size)
        ) / 2

    @property
    def aic(self) -> Floats:
        return 2 * (self.df - self.log_likelihood)

    def prediction_interval(
        self, asked: Asked, t: Data, confidence_level: float = 0.95
    ) -> Interval:
        queries = asked(self.columns.read(t))
        errors: Any = self.errors(queries)
        errors = np.hypot(errors, self.sigma[queries.groups, None])
        return self._around(queries, errors, confidence_level)


def least_squares_lines(call: GroupedCall, kind: type) -> LeastSquaresLines | None:
    """The batch of `least_squares` on `Linear`, if the options allow one."""
    options = call.options
    covariance, weight_type = options["covariance"], options["weight_type"]
    if not is_plain_line(options) or covariance not in ("auto", "model", "sandwich"):
        return None
    if weight_type not in tuple(_WEIGHT_TYPES):
        return None
    if (data := read_groups(call.calls, _MOST_VALUES)) is None:
        return None
    rows, count, size = data.rows, len(call.partition), data.columns.width + 1
    if size >= min(rows.most, call.partition.sizes.max()):
        return None
    require_answers(count, size * (size + 2))
    sampled = rows.weights.size > 0 and weight_type == "sampling"
    robust = covariance == "sandwich" or (covariance == "auto" and sampled)
    centres, coef = np.zeros((count, size - 1)), np.zeros((count, size))
    roots, sums = np.zeros((count, size, size)), np.zeros((compiled.SUMS, count))
    pass_over_groups(
        compiled.fit_lines, work_of(rows, 30 * size**2, size * (2 + size / 4)), rows,
        _WEIGHT_TYPES[weight_type], robust, BACKWARD_ERROR, (centres, coef, roots, sums),
    )  # fmt: skip
    residual_df = np.maximum(sums[compiled.SIZE] - size, 1)
    variance = sums[compiled.SQUARES] / residual_df
    if rows.weights.size and weight_type == "precision":
        variance *= sums[compiled.WEIGHT_UNIT]
    return LeastSquaresLines(
        call.calls, sums[compiled.SIZE] > 0, data.columns, data.y_encoding, residual_df,
        centres, coef, roots, kind, np.sqrt(variance), sums,
    )  # fmt: skip
