"""Knots in the long tails of x."""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.compiler.build import as_helper, formula, loop
from fastnp._loops.groups.tables import weighted_select
from fastnp._loops.splines.values import even_quantiles
from fastnp._types import Floats

# Tukey's outer fences, in interquartile ranges past the quartiles; and the width that a tail's
# pieces are cut to, in median widths. Irrational, so that rounded x ties with neither.
_FENCE = _WIDE = math.pi
_MOST_PARTS = 16  # that one piece is cut into
_LOG_STEP = 1.2  # far out, a graded piece reaches at most e to this power as far as the last

_even_quantiles = as_helper(even_quantiles)


@formula
def tails(sites: Floats) -> float:
    """How far sorted values reach past their quartiles, where the outer fences are at 1."""
    lower, upper = sites[sites.size // 4], sites[-1 - sites.size // 4]
    return max(lower - sites[0], sites[-1] - upper) / (upper - lower) / _FENCE


@loop()
def short_tails(sites: Floats, pieces: int) -> Floats:
    """Evenly spaced quantiles, with the widest pieces cut up to follow a curve too."""
    pieces = min(pieces, sites.size // 2)  # a knot at every x would interpolate a smooth series
    parts = max(1, min(_MOST_PARTS, (sites.size - 1) // pieces))
    finer, widths, median = np.empty(pieces * parts + 1), np.empty((2, pieces)), 0.0
    _even_quantiles(sites, finer)
    for rank in ((pieces + 1) // 2, pieces // 2 + 1):
        for j in range(pieces):
            widths[0, j], widths[1, j] = finer[(j + 1) * parts] - finer[j * parts], 1.0
        median += weighted_select(widths, pieces, float(rank)) / 2
    count, start, before = 0, finer[0], 0.0
    for j in range(finer.size):
        start = start if j % parts else finer[j]
        strides = (finer[j] - start) // (_WIDE * median)
        if strides > before or j % parts == 0:
            finer[count], count = finer[j], count + 1
        before = strides
    return finer[:count]


@loop()
def graded_tails(breaks: Floats) -> Floats:
    """With long tails cut into pieces that widen as they go, as a varying smoothness needs."""
    if not tails(breaks) > 1:
        return breaks
    middle, unit = (
        breaks[breaks.size // 2],
        breaks[-1 - breaks.size // 4] - breaks[breaks.size // 4],
    )
    span = math.asinh((breaks[-1] - middle) / unit) - math.asinh((breaks[0] - middle) / unit)
    graded, count = np.empty(breaks.size + int(span / _LOG_STEP) + 1), 0
    for j in range(breaks.size - 1):
        low = math.asinh((breaks[j] - middle) / unit)
        rise = math.asinh((breaks[j + 1] - middle) / unit) - low
        parts = 1 + int(rise / _LOG_STEP)
        for k in range(parts):
            graded[count] = middle + unit * math.sinh(low + rise * k / parts) if k else breaks[j]
            count += 1
    graded[count] = breaks[-1]
    return graded[: count + 1]
