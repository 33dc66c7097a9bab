"""The variance of a sum over units that are drawn independently within strata."""

from __future__ import annotations

from fastnp._loops.build import helper, loop, prange
from fastnp._types import Floats, Ints


@loop(writes="variances")
def stratified_variances(strata: Ints, weights: Ints, influence: Floats, variances: Floats) -> None:
    """Estimate from `weights[resample]` the variance of the sum of `influence[k, resample]`."""
    for place in prange(weights.shape[0]):
        for component in range(influence.shape[0]):
            total = 0.0
            for stratum in range(strata.size - 1):
                start, stop = strata[stratum], strata[stratum + 1]
                total += _variance(
                    weights[place, start:stop], influence[component, place, start:stop]
                )
            variances[place, component] = total


@helper()
def _variance(weights: Ints, values: Floats) -> float:
    first = 0
    while first < weights.size - 1 and weights[first] == 0:
        first += 1
    # About a value that was drawn, so that a constant resample gives exactly 0.
    draws = total = squares = 0.0
    for unit in range(weights.size):
        deviation = values[unit] - values[first]
        draws += weights[unit]
        total += weights[unit] * deviation
        squares += weights[unit] * deviation * deviation
    return max(draws * squares - total * total, 0.0) / max(draws - 1, 1.0)
