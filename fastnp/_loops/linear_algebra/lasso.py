"""Coordinate descent on the normal equations of a lasso."""

from __future__ import annotations

from fastnp._loops.compiler.build import loop
from fastnp._types import Floats


@loop(writes="coef slopes", reorder=True)
def descend(
    gram: Floats,
    thresholds: Floats,
    tolerance: float,
    most_updates: int,
    coef: Floats,
    slopes: Floats,
) -> None:
    """Lower c'Gc/2 - b'c + Σ thresholds |c|, until no step gains more than `tolerance`.

    `slopes` holds b - Gc, on entry and throughout.
    """
    updates, largest = 0, 2 * tolerance
    while largest > tolerance and updates < most_updates:
        largest = 0.0
        for j in range(coef.size):
            pull = slopes[j] + gram[j, j] * coef[j]
            excess = abs(pull) - thresholds[j]
            target = (excess if pull > 0 else -excess) / gram[j, j] if excess > 0 else 0.0
            step = target - coef[j]
            if step != 0 and gram[j, j] > 0:
                coef[j] = target
                for k in range(coef.size):
                    slopes[k] -= step * gram[j, k]
                largest, updates = max(largest, gram[j, j] * step * step), updates + 1
