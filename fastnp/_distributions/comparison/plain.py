"""A plain function as a density, with a search for where its mass lies."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastnp._core.errors import ConvergenceError
from fastnp._distributions.comparison.inversion import Function, highest_points
from fastnp._distributions.comparison.laws import Density, check_width, has_law, read_law
from fastnp._distributions.comparison.quadrature import integrate, subdivided
from fastnp._types import Floats

# Pieces between finite bounds; a quarter as many lead away from each bound and from 0.
_PIECES = 1500
# Peaks are sought at every number of so many digits in these decades. One that is centred on a
# round number, as many are, is then found however narrow it is.
_FIRST_DIGITS, _MOST_DIGITS = 3, 5
_DECADES: Any = 10.0 ** np.arange(-12, 13)
_MOST_PEAKS = 500
# Breaks on each side of a peak, in steps of the search.
_AROUND_PEAK = np.outer([-1, 1], 4.0 ** np.arange(-15, 8)).ravel()
_CACHED_POINTS = 30_000


def read_density(density: Any, name: str, bounds: tuple[float, float]) -> Density:
    """As `read_law`, but a plain function is also accepted."""
    given = getattr(density, "pdf", density)
    if has_law(density) or not callable(given):
        return read_law(density, name)
    f, room = Function(given, name), [] if all(map(math.isfinite, bounds)) else [-1.0, 1.0]
    check_width(np.sort(_anchors(bounds) + room), name)
    peaks = _search(f, bounds, _FIRST_DIGITS, _DECADES)
    plain = _Plain(f, bounds, peaks)
    if (decades := plain.decades_in_doubt()).size == 0:
        return plain
    by_scalars = f.at_once(plain.breaks[1:3]) is None  # a hundred times slower
    finer = _search(f, bounds, _MOST_DIGITS - by_scalars, decades)
    return _Plain(f, bounds, np.hstack([peaks, finer])) if finer.size else plain


class _Plain(Density):
    """A function on given bounds, with `peaks` as `_search` gives them."""

    def __init__(self, f: Function, bounds: tuple[float, float], peaks: Floats) -> None:
        self._f, self.support, self._bounded = f, bounds, all(map(math.isfinite, bounds))
        _, low, best, high = peaks[:, np.argsort(peaks[0], kind="stable")[:_MOST_PEAKS]]
        tops = highest_points(f, low, best, high)
        self.suspects = np.concatenate([bounds, [0], tops])
        if self._bounded:
            even = np.linspace(*bounds, _PIECES)
            away = (bounds[1] - bounds[0]) * np.geomspace(1e-12, 1, _PIECES // 4)
        else:
            even, away = np.empty(0), np.geomspace(1e-12, 1e12, _PIECES // 4)
        around = np.add.outer(_anchors(bounds), np.append(away, -away))
        beside = tops[:, None] + np.outer(high - low, _AROUND_PEAK)
        breaks = np.concatenate([even, around.ravel(), beside.ravel(), tops])
        self.breaks = np.unique(breaks.clip(*bounds))
        heights = f(subdivided(self.breaks, 8 * self.breaks.size)[1:-1])
        self._tallest = heights[np.isfinite(heights)].max(initial=0)
        self.true_zeros = not ((heights > 0) & (heights < 1e-100 * self._tallest)).any()

    def decades_in_doubt(self) -> Floats:
        """Where to look more closely: nowhere, if the mass is 1, or finite bounds hold any."""
        if self._bounded:
            return _DECADES[: 0 if self._tallest else None]
        try:
            mass = integrate(self.pdf, self.breaks, self.support, self.poles)
        except ConvergenceError:
            return _DECADES
        if mass <= 1 + 1e-6:
            return _DECADES[: 0 if mass > 1 - 1e-6 else None]
        # Nothing says that mass is missing, so only where a peak about as wide could still hide.
        widths = _DECADES * self.height / mass
        return _DECADES[(widths > 10) & (widths < 1e7)]

    def pdf(self, t: Floats) -> Floats:
        inside = (t > self.support[0]) & (t < self.support[1])
        heights = np.zeros(t.size)
        heights[inside] = self._f(t[inside])
        if not self._bounded:  # where formulas such as t² exp(-t) overflow into NaN
            heights[np.isnan(heights) & (np.abs(t) > 1e2)] = 0
        if not (heights >= 0).all():
            place = t[~(heights >= 0)][0]
            raise ValueError(f"{self._f.name} is negative or NaN at {place:.6g}; narrow the bounds")
        return heights


def _anchors(bounds: tuple[float, float]) -> list[float]:
    return sorted({end for end in (*bounds, 0.0) if math.isfinite(end)})


def _search(f: Function, bounds: tuple[float, float], digits: int, decades: Floats) -> Floats:
    """A column for each peak that shows at all: a neighbour's share of its height, and 3 points."""
    away = np.outer(decades, np.arange(10 ** (digits - 1), 10**digits) / 10 ** (digits - 1)).ravel()
    lines = [(anchor, way, away) for anchor in _anchors(bounds) for way in (-1, 1)]
    if math.isfinite(bounds[1] - bounds[0]):
        lines.append((0, 1, np.linspace(*bounds, 3 * 10 ** (digits + 1))))
    found = []
    for anchor, way, line in lines:
        for start in range(0, line.size, _CACHED_POINTS):
            t = anchor + way * line[start : start + _CACHED_POINTS + 2][::way]
            t = t[t.searchsorted(bounds[0], "right") : t.searchsorted(bounds[1])]
            heights = np.fmax(f(t), 0)
            changes = np.flatnonzero(heights[1:] != heights[:-1])
            rising = heights[changes + 1] > heights[changes]
            rows = changes[:-1][rising[:-1] & ~rising[1:]] + 1
            with np.errstate(invalid="ignore"):
                shares = np.minimum(heights[rows - 1], heights[rows + 1]) / heights[rows]
            # Anything flatter is rounding, or is wide enough to be found anyway.
            found.append(
                np.array([shares, t[rows - 1], t[rows], t[rows + 1]])[:, shares < 1 - 1e-6]
            )
    return np.hstack(found)
