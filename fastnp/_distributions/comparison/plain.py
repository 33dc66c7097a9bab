"""A plain function as a density, with a scan for where its mass lies."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastnp._core.errors import ConvergenceError
from fastnp._distributions.comparison.densities import (
    Density,
    check_width,
    is_distribution,
    read_distribution,
)
from fastnp._distributions.comparison.function import Function, maxima
from fastnp._distributions.comparison.quadrature import TOLERANCE, Limits, subdivided
from fastnp._types import Floats

# A scan visits every number of so many digits in these decades, so a peak that is centred on a
# round number, as many are, is found however narrow it is.
_FIRST_DIGITS, _MOST_DIGITS = 3, 5
_DECADES: Any = 10.0 ** np.arange(-12, 13)
# Of the first scan's points, every so many is a break.
_STRIDE = 40
# The sharpest peaks get more breaks, at these multiples of the scan's step.
_MOST_PEAKS = 500
_AROUND_PEAK = np.outer([-1, 1], 4.0 ** np.arange(-15, 8)).ravel()
# A function that turns or levels off this often may have detail that a scan passes over.
_MANY_TURNS = 20
# A height below this share of the greatest is on its way to underflow.
_VANISHING = 1e-100
_SAME_MASS = TOLERANCE / 10


def read_density(given: Any, name: str, bounds: Limits) -> Density:
    """As `read_distribution`, but a plain function is also accepted."""
    pdf = getattr(given, "pdf", given)
    if is_distribution(given) or not callable(pdf):
        return read_distribution(given, name)
    density = _Plain(Function(pdf, name), bounds, _FIRST_DIGITS)
    # A function of scalars is a hundred times slower.
    most_digits = _MOST_DIGITS if density.f.at_once(density.breaks[1:3]) is not None else 4
    mass, settled = _mass(density), False
    for digits in range(_FIRST_DIGITS + 1, most_digits + 1):
        if math.isclose(mass, 1, rel_tol=_SAME_MASS) or (settled and mass and density.is_bounded):
            return density
        density, previous = _Plain(density.f, bounds, digits), mass
        mass = _mass(density)
        settled = any(math.isclose(mass, other, rel_tol=_SAME_MASS) for other in (1, previous))
    if not settled and density.turns >= _MANY_TURNS:
        raise ConvergenceError(
            f"{name} has detail too fine to find within bounds; narrow them, or pass it as a "
            "histogram or a SciPy distribution"
        )
    return density


def _mass(density: Density) -> float:
    try:
        return density.mass()
    except ConvergenceError:  # the divergence may yet be integrable
        return math.nan


class _Plain(Density):
    """A function on given bounds, cut wherever a scan to so many digits shows it turn."""

    def __init__(self, f: Function, bounds: Limits, digits: int) -> None:
        self.f, self.support, self.is_bounded = f, bounds, all(map(math.isfinite, bounds))
        anchors = sorted({end for end in (*bounds, 0.0) if math.isfinite(end)})
        check_width(np.array(anchors + ([] if self.is_bounded else [-1, 1])), f.name)
        scanned = [_turns(t, np.fmax(f(t), 0)) for t in _scan(bounds, anchors, digits)]
        t, heights = np.concatenate(scanned, axis=2)
        coarse = np.concatenate([t[::_STRIDE] for t in _scan(bounds, anchors, _FIRST_DIGITS)])

        peaks = np.flatnonzero((heights[1] > heights[0]) & (heights[1] >= heights[2]))
        with np.errstate(invalid="ignore"):
            bluntness = np.minimum(heights[0, peaks], heights[2, peaks]) / heights[1, peaks]
        low, best, high = t[:, peaks[np.argsort(bluntness, kind="stable")[:_MOST_PEAKS]]]
        tops = maxima(f, low, best, high)
        beside = tops[:, None] + np.outer(high - low, _AROUND_PEAK)
        self.possible_poles = np.append(anchors, tops)
        breaks = np.concatenate([coarse, t[1], beside.ravel(), self.possible_poles])
        self.breaks = np.unique(breaks.clip(*bounds))

        seen = f(subdivided(self.breaks, 8 * self.breaks.size)[1:-1])
        tallest = seen[np.isfinite(seen)].max(initial=0)
        self.underflows = bool(((seen > 0) & (seen < _VANISHING * tallest)).any())
        self.turns = np.count_nonzero(heights[1] > _VANISHING * tallest)

    def pdf(self, t: Floats) -> Floats:
        inside = (t > self.support[0]) & (t < self.support[1])
        heights = np.zeros(t.size)
        heights[inside] = self.f(t[inside])
        if not self.is_bounded:  # where formulas such as t² exp(-t) overflow into NaN
            heights[np.isnan(heights) & (np.abs(t) > 1e2)] = 0
        if not (heights >= 0).all():
            place = t[~(heights >= 0)][0]
            raise ValueError(f"{self.f.name} is negative or NaN at {place:.6g}; narrow the bounds")
        return heights


def _scan(bounds: Limits, anchors: list[float], digits: int) -> Iterator[Floats]:
    """Overlapping runs of sorted points: a decade on each side of each anchor, and an even grid."""
    low, high = bounds
    numbers = np.arange(10 ** (digits - 1) - 1, 10**digits + 1) / 10 ** (digits - 1)
    for anchor in anchors:
        for decade in _DECADES[max(high - anchor, anchor - low) > _DECADES]:
            for t in (anchor - decade * numbers[::-1], anchor + decade * numbers):
                yield t[t.searchsorted(low, "right") : t.searchsorted(high)]
    yield (
        np.linspace(low, high, 3 * 10 ** (digits + 1))[1:-1] if high - low < np.inf else numbers[:0]
    )


def _turns(t: Floats, heights: Floats) -> Floats:
    """The points at which heights start to rise, fall or stay level, with a neighbour each side.

    The result holds the points and their heights, each as three rows.
    """
    rising = heights[1:] > heights[:-1] * (1 + TOLERANCE)
    falling = heights[:-1] > heights[1:] * (1 + TOLERANCE)
    changes = np.flatnonzero((rising[1:] != rising[:-1]) | (falling[1:] != falling[:-1]))
    rows = changes + np.arange(3)[:, None]
    return np.array([t[rows], heights[rows]])
