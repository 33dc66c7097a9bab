"""Searches for one bandwidth, in log h: the least of a score, or the fixed point of a rule."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from fastnp._core.minimise import refine_minimum
from fastnp._loops.arrays.root import find_root
from fastnp._loops.kernels.plug_in import ROOT_TOLERANCE

# Scores change slowly: the dips of cross-validation are wider than this in log h.
SCAN_STEP = math.log(2) / 2
_MINIMUM_TOLERANCE = 1e-4


def search_bandwidth(
    score: Callable[[float], float],
    low: float,
    high: float,
    *,
    step: float = SCAN_STEP,
    dips_only: bool = False,
) -> float:
    """The h from `low` to `high` with the least score. A score that is not finite loses.

    With `dips_only`, `low` is the answer only if the score falls all the way to it.
    """
    if high <= low:
        return low

    def at(position: float) -> float:
        value = score(low * math.exp(position))
        return value if math.isfinite(value) else math.inf

    span = math.log(high) - math.log(low)
    positions = np.linspace(0, span, max(3, math.ceil(span / step) + 1)).tolist()
    scores = [at(position) for position in positions]
    first = 0
    while dips_only and first + 1 < len(scores) and scores[first] < scores[first + 1]:
        first += 1
    if first + 1 == len(scores):
        return low
    best = min(reversed(range(first, len(scores))), key=scores.__getitem__)
    near = slice(max(best - 1, 0), best + 2)
    position = refine_minimum(at, positions[near], scores[near], _MINIMUM_TOLERANCE)
    return low * math.exp(position)


def fixed_point(update: Callable[[float], float], start: float, low: float, high: float) -> float:
    """The nearest h with update(h) = h that repeated updates of `start` lead towards.

    If they lead past `low` or `high`, an h beyond that limit is returned.
    """

    def excess(position: float) -> float:
        h = start * math.exp(position)
        return math.log(update(h) / h)

    limits = math.log(low / start), math.log(high / start)
    return start * math.exp(find_root(excess, math.log(2), ROOT_TOLERANCE, limits))
