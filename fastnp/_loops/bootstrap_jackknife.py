"""The size and the skewness of a jackknife's influence values."""

from __future__ import annotations

import math

from fastnp._loops.build import loop
from fastnp._types import Floats, Ints


@loop(writes="out")
def influence_moments(
    deleted: Floats, estimate: Floats, strata: Ints, copies: Ints, stands_for: Floats, out: Floats
) -> None:
    """Write max|u|, Σ(u/max|u|)² and Σ(u/max|u|)³ for each row of `deleted[value, fold]`.

    In a stratum of m folds, u = (1 - 1/m)(mean - deleted). `copies` may be empty. A fold whose
    deletion is undefined is passed over.
    """
    for value in range(estimate.size):
        largest = squares = cubes = 0.0
        for stratum in range(strata.size - 1):
            count = total = 0.0
            for fold in range(strata[stratum], strata[stratum + 1]):
                change = deleted[value, fold] - estimate[value]
                if math.isfinite(change):
                    repeats = copies[fold] if copies.size else 1
                    count, total = count + repeats, total + repeats * change
            mean, shrinkage = total / count, 1 - 1 / count
            for fold in range(strata[stratum], strata[stratum + 1]):
                influence = shrinkage * (mean - (deleted[value, fold] - estimate[value]))
                if influence == 0 or not math.isfinite(influence):
                    continue
                if abs(influence) > largest:  # so that no unit of measure overflows a cube
                    ratio, largest = largest / abs(influence), abs(influence)
                    squares, cubes = squares * ratio * ratio, cubes * ratio * ratio * ratio
                share = influence / largest
                term = stands_for[stratum] * (copies[fold] if copies.size else 1) * share * share
                squares, cubes = squares + term, cubes + term * share
        out[value, 0], out[value, 1], out[value, 2] = largest, squares, cubes
