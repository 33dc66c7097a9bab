"""Where a spline's knots go: at quantiles of the distinct x (Ruppert, 2002)."""

from __future__ import annotations

import numpy as np

from fastnp._loops.arrays.sort import sort
from fastnp._loops.compiler.threads import map_in_threads
from fastnp._loops.splines.values import even_quantiles
from fastnp._types import Floats

# Where knots crowd into this share of their interquartile range, rounding would swamp a penalty
# on derivatives, so they count as one.
TIED = 1e-8
_PART = 1 << 17  # sorted values, that one thread looks through for ties


def distinct(values: Floats) -> Floats:
    """The different values, in order."""
    ordered = sort(np.ascontiguousarray(values))

    def rises(start: int) -> Floats:
        part = ordered[start : start + _PART + 1]
        new = part[1:] != part[:-1]
        return part[1:] if np.count_nonzero(new) == new.size else part[1:][new]

    parts = map_in_threads(rises, range(0, ordered.size, _PART))
    tied = 1 + sum(part.size for part in parts) < ordered.size
    return np.concatenate([ordered[:1], *parts]) if tied else ordered


def even_breaks(sites: Floats, pieces: int) -> Floats:
    """Evenly spaced quantiles of the sorted `sites`, with both ends."""
    breaks = np.empty(pieces + 1)
    if not even_quantiles(sites, breaks):
        raise ValueError("x varies too little for so many knots; centre x, or lower size")
    return breaks


def is_crowded(breaks: Floats, degree: int, tolerance: float) -> bool:
    """Whether a slope is anywhere a difference of coefficients over less than `tolerance`."""
    spans = breaks[degree:] - breaks[: max(breaks.size - degree, 0)]
    ends = min(breaks.item(1) - breaks.item(0), breaks.item(-1) - breaks.item(-2))
    return degree > 1 and bool(ends < tolerance or np.count_nonzero(spans < tolerance))


def default_pieces(count: int, most: int | None) -> int:
    """For `count` distinct values. `most` is None if no penalty will smooth the spline."""
    if most is None:  # the size alone smooths, and this is the rate of the best size
        return max(1, min(round(count**0.2), count // 4))
    # Enough that the penalty, not the size, sets the smoothness.
    return min(count - 1, most, max(12, min(count // 4, round(4 * count ** (1 / 3)))))
