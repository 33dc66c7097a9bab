"""Gaussian sums over every pair of a point and a query, when they are too few to repay a tree."""

from __future__ import annotations

import numpy as np

from fastnp._loops.compiler.build import loop, multiply_add
from fastnp._loops.compiler.lanes import LANES, load, spread, total
from fastnp._loops.kernels.exponential import LOG2_E, rough_power_of_two
from fastnp._types import Floats

# These take about as long as setting up any quicker method.
_MOST_POINTS, _MOST_PAIRS = 2000, 100_000
# Beside a sum of this, the terms that underflow are nothing.
_LEAST_SUM = 1e-200
_NONE = np.empty(0)


def direct_sums(
    x: Floats, weights: Floats | None, y: Floats | None, widths: Floats, t: Floats
) -> tuple[Floats, Floats] | None:
    """Σ w·K at each row of `t`, where K(0) is 1, and the mean of y under those terms.

    The answer is `None` if there are many pairs, or if a query is far away or not finite.
    """
    if len(x) > _MOST_POINTS or len(x) * len(t) > _MOST_PAIRS:
        return None
    answers = np.empty(len(t)), np.empty(len(t))
    vectors = _NONE if weights is None else weights, _NONE if y is None else y
    return answers if _sum_pairs(x, *vectors, widths, t, *answers) else None


@loop(writes="sums means")
def _sum_pairs(
    x: Floats, weights: Floats, y: Floats, widths: Floats, t: Floats, sums: Floats, means: Floats
) -> bool:
    size, width = x.shape
    padded = size + -size % LANES
    columns, values, kernel = np.zeros((width, padded)), np.zeros((2, padded)), np.zeros(padded)
    for i in range(size):
        values[0, i] = weights[i] if weights.size else 1.0
        values[1, i] = values[0, i] * y[i] if y.size else 0.0
        for column in range(width):
            columns[column, i] = x[i, column]
    for query in range(len(t)):
        for column in range(width):
            centre, rate = t[query, column], 1 / widths[column]
            if not np.isfinite(centre):
                return False
            for i in range(padded):
                u = (columns[column, i] - centre) * rate
                kernel[i] = multiply_add(u, u, kernel[i] if column else 0.0)
        for i in range(padded):
            kernel[i] = rough_power_of_two(kernel[i] * (-LOG2_E / 2))
        mass = moment = spread(0.0)
        for i in range(0, padded, LANES):
            mass += load(kernel, i) * load(values, i)
            moment += load(kernel, i) * load(values, padded + i)
        sums[query], means[query] = total(mass), total(moment) / total(mass)
        if not sums[query] > _LEAST_SUM:
            return False
    return True
