"""Searches for a bandwidth, in log h."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from fastnp._core.minimise import refine_minimum

# Scores change slowly: the dips of cross-validation are wider than this in log h.
_SCAN_STEP = math.log(2) / 2
_MINIMUM_TOLERANCE = 1e-4
_ROOT_TOLERANCE = 1e-9
_MOST_STEPS = 60


def search_bandwidth(
    score: Callable[[float], float], low: float, high: float, *, dips_only: bool = False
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
    positions = np.linspace(0, span, max(3, math.ceil(span / _SCAN_STEP) + 1)).tolist()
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


def settle_bandwidth(
    update: Callable[[float], float], start: float, allowed: Callable[[float], bool]
) -> float:
    """The nearest h with update(h) = h that repeated updates of `start` lead towards.

    If they lead to an h that is not `allowed`, that h is returned.
    """

    def excess(position: float) -> float:
        h = start * math.exp(position)
        return math.log(update(h) / h)

    near, near_excess = far, far_excess = 0.0, excess(0.0)
    while near_excess * far_excess > 0:
        near, near_excess = far, far_excess
        far += math.copysign(math.log(2), far_excess)
        if not allowed(start * math.exp(far)):
            return start * math.exp(far)
        far_excess = excess(far)
    # False position, with Anderson and Björck's damping of the end that stays.
    for _ in range(_MOST_STEPS):
        if abs(far_excess) <= _ROOT_TOLERANCE:
            break
        trial = far - far_excess * (far - near) / (far_excess - near_excess)
        trial_excess = excess(trial)
        if trial_excess * far_excess < 0:
            near, near_excess = far, far_excess
        else:
            near_excess *= max(1 - trial_excess / far_excess, 0.1)
        far, far_excess = trial, trial_excess
    return start * math.exp(far)
