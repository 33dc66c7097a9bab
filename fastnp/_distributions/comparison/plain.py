"""A plain function as a density, with a search for where its mass lies."""

from __future__ import annotations

import contextlib
import functools
import math
from typing import Any

import numpy as np

from fastnp._core.errors import ConvergenceError
from fastnp._core.progress import batches
from fastnp._distributions.comparison.inversion import (
    Function,
    at_once,
    highest_points,
    on_table,
    vectorised,
)
from fastnp._distributions.comparison.laws import Density, check_width, has_law, read_law
from fastnp._distributions.comparison.quadrature import integrate, subdivided
from fastnp._types import Floats

# Pieces between finite bounds; a quarter as many lead away from each bound and from 0.
_PIECES = 1500
# Peaks are sought at every number of so many digits in these decades. One that is centred on a
# round number, as many are, is then found however narrow it is.
_FIRST_DIGITS, _MOST_DIGITS = 3, 5
_DECADES = 10.0 ** np.arange(-12, 13)
_MOST_PEAKS = 500
# Breaks on each side of a peak, in steps of the search.
_AROUND_PEAK = np.outer([-1, 1], 4.0 ** np.arange(-15, 8)).ravel()


def read_density(density: Any, name: str, bounds: tuple[float, float]) -> Density:
    """As `read_law`, but a plain function is also accepted."""
    function = getattr(density, "pdf", density)
    if has_law(density) or not callable(function):
        return read_law(density, name)
    plain = _Plain(function, name, bounds, _FIRST_DIGITS)
    with np.errstate(all="ignore"):
        by_scalars = at_once(function, plain.breaks[1:3]) is None  # a hundred times slower
    for digits in range(_FIRST_DIGITS + 1, _MOST_DIGITS + 1 - by_scalars):
        if plain.is_all_found():
            break
        plain = _Plain(function, name, bounds, digits)
    return plain


class _Plain(Density):
    """A function on given bounds."""

    def __init__(self, function: Any, name: str, bounds: tuple[float, float], digits: int) -> None:
        self._function, self._name, self.support = vectorised(function, name), name, bounds
        anchors = sorted({end for end in (*bounds, 0.0) if math.isfinite(end)})
        check_width(np.sort(anchors if self._is_bounded else [-1.0, *anchors, 1.0]), name)
        peaks, steps = _peaks(self._function, anchors, bounds, digits)
        self.suspects = np.concatenate([bounds, [0], peaks])
        if self._is_bounded:
            even = np.linspace(*bounds, _PIECES)
            away = (bounds[1] - bounds[0]) * np.geomspace(1e-12, 1, _PIECES // 4)
        else:
            even, away = np.empty(0), np.geomspace(1e-12, 1e12, _PIECES // 4)
        around = np.add.outer(anchors, np.append(away, -away))
        beside = peaks[:, None] + steps[:, None] * _AROUND_PEAK
        breaks = np.concatenate([even, around.ravel(), beside.ravel(), peaks])
        self.breaks = np.unique(breaks.clip(*bounds))
        heights = self._function(subdivided(self.breaks, 8 * self.breaks.size)[1:-1])
        self._tallest = heights[np.isfinite(heights)].max(initial=0)
        self.true_zeros = not ((heights > 0) & (heights < 1e-100 * self._tallest)).any()

    @property
    def _is_bounded(self) -> bool:
        return math.isfinite(self.support[0]) and math.isfinite(self.support[1])

    def is_all_found(self) -> bool:
        """Whether the mass is a density's: 1, or any at all where finite bounds may cut it."""
        if self._is_bounded:
            return self._tallest > 0
        with contextlib.suppress(ConvergenceError):
            return abs(integrate(self.pdf, self.breaks, self.support, self.poles) - 1) < 1e-6
        return False

    def pdf(self, t: Floats) -> Floats:
        inside = (t > self.support[0]) & (t < self.support[1])
        heights = np.zeros(t.size)
        heights[inside] = self._function(t[inside])
        if not self._is_bounded:  # where formulas such as t² exp(-t) overflow into NaN
            heights[np.isnan(heights) & (np.abs(t) > 1e2)] = 0
        if not (heights >= 0).all():
            place = t[~(heights >= 0)][0]
            raise ValueError(f"{self._name} is negative or NaN at {place:.6g}; narrow the bounds")
        return heights


def _peaks(
    f: Function, anchors: list[float], bounds: tuple[float, float], digits: int
) -> tuple[Floats, Floats]:
    """The tops of the sharpest peaks that the search touches, however faintly; and its steps."""
    # One more at each end, since a peak shows only between two neighbours.
    mantissas = np.arange(10 ** (digits - 1) - 1, 10**digits + 1) / 10 ** (digits - 1)
    found = []
    for start, stop in batches(_DECADES.size, 1000 * mantissas.size):
        units = _DECADES[start:stop]
        away = np.outer(units, mantissas[1:-1]).ravel()
        away = np.concatenate([units[:1] * mantissas[0], away, units[-1:] * mantissas[-1]])
        for anchor in anchors:
            for t in (anchor - away[::-1], anchor + away):
                found.append(_brackets(f, t[(t > bounds[0]) & (t < bounds[1])]))
    if math.isfinite(bounds[1] - bounds[0]):
        found.append(_brackets(f, np.linspace(*bounds, 3 * 10 ** (digits + 1))[1:-1]))
    brackets = np.hstack(found)
    _, low, best, high = brackets[:, np.argsort(brackets[0], kind="stable")[:_MOST_PEAKS]]
    return highest_points(functools.partial(on_table, f), low, best, high), high - low


def _brackets(f: Function, t: Floats) -> Floats:
    """Rows for the peaks on a grid: the lower neighbour's share of the height, and the 3 points."""
    heights = np.fmax(f(t), 0)
    changes = np.flatnonzero(heights[1:] != heights[:-1])
    rising = heights[changes + 1] > heights[changes]
    rows = changes[:-1][rising[:-1] & ~rising[1:]] + 1
    with np.errstate(invalid="ignore"):
        shares = np.minimum(heights[rows - 1], heights[rows + 1]) / heights[rows]
    # Anything flatter is rounding, or is wide enough to be found anyway.
    return np.array([shares, t[rows - 1], t[rows], t[rows + 1]])[:, shares < 1 - 1e-6]
