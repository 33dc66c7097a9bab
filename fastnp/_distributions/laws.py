"""One face for every density on the line: fastnp's, SciPy's, and plain functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fastnp._distributions.histogram import Histogram
from fastnp._distributions.kde import KDE
from fastnp._types import Floats

# Tail masses at which a SciPy distribution is cut into pieces.
_TAILS = np.array([1e-15, 1e-12, 1e-9, 1e-7, 1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5])
# A plain function says nothing of where its mass lies, so its bounds are cut this finely.
_BLIND_PIECES = 1500
# A density that grows by this much, twice running, on coming 16 times closer to a point has a pole.
_POLE_GROWTH = 1.02
_LOG_UNDERFLOW = -750.0
# Integration follows tails and poles many decades past a density's own scale, and needs the room.
_WIDEST = 1e250


class Law:
    """What integration and simulation need to know. Methods take and return vectors."""

    support = (-math.inf, math.inf)
    # Whether a density of 0 within the support is certainly that, and not underflow.
    true_zeros = True
    # Finite, sorted points, between which the density is simple; and those that may be poles.
    breaks: Floats
    suspects: Floats = np.empty(0)

    def pdf(self, t: Floats) -> Floats:
        raise NotImplementedError

    def tail(self, t: Floats, above: bool) -> Floats:
        """The mass above t, or at and below it."""
        raise NotImplementedError

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        raise NotImplementedError

    def logpdf(self, t: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.pdf(t))

    @cached_property
    def poles(self) -> list[tuple[float, int]]:
        """The points at which the density is unbounded, each with its side."""
        points = np.unique(self.suspects[np.isfinite(self.suspects)])
        places, sides = np.tile(points, 2), np.repeat([-1, 1], points.size)
        near = np.maximum(2.0**14 * np.abs(np.spacing(places)), max(1e-40 / self.height, 1e-300))
        t = places + sides * near * np.array([[1], [16], [256]])
        with np.errstate(all="ignore"):
            heights = self.pdf(t.ravel()).reshape(t.shape)
            growth = heights[:-1] / heights[1:]
        found = (growth > _POLE_GROWTH).all(axis=0) & (growth < 17).all(axis=0)
        return list(zip(places[found].tolist(), sides[found].tolist(), strict=True))

    @cached_property
    def height(self) -> float:
        """About the greatest value of the density, away from poles."""
        breaks = self.breaks[:: -(-self.breaks.size // 2000)]
        with np.errstate(all="ignore"):
            heights = self.pdf(breaks[:-1] / 2 + breaks[1:] / 2)
            material = np.isfinite(heights) & (heights * np.diff(breaks) > 1e-2 / heights.size)
        return float(heights[material].max(initial=1 / np.ptp(self.breaks)))


def read_law(density: Any, name: str, bounds: tuple[float, float] | None = None) -> Law:
    """A density of one variable; with `bounds`, it may be a plain function."""
    if isinstance(getattr(density, "_law", None), Law):
        return density._law
    law = _as_law(density, name, bounds)
    breaks = law.breaks
    if breaks.size < 2 or np.abs(breaks).max() > _WIDEST or np.ptp(breaks) < 1 / _WIDEST:
        raise ValueError(f"{name} is too wide or too narrow to integrate in floats; rescale it")
    return law


def _as_law(density: Any, name: str, bounds: tuple[float, float] | None) -> Law:
    if getattr(getattr(density, "_columns", None), "width", 1) > 1:
        raise ValueError(f"{name} has several columns; pass a density of one variable")
    if isinstance(density, Histogram):
        return _Binned(density, name)
    if isinstance(density, KDE):
        return _Smoothed(density)
    if hasattr(density, "support") and hasattr(density, "cdf"):
        return _FromSciPy(density, name)
    function = getattr(density, "pdf", density)
    if callable(function) and bounds is not None:
        return _Plain(function, name, bounds)
    raise TypeError(
        f"{name} must be a fastnp density or a SciPy distribution, or where `bounds` is given a "
        f"function; got {type(density).__name__}"
    )


def vectorised(function: Callable[..., Any], name: str) -> Callable[[Floats], Floats]:
    """`function` on vectors, with NaN outside its domain, even if it was written for scalars."""

    def one(value: float) -> float:
        try:
            return function(value)
        except (ValueError, ArithmeticError):
            return math.nan

    def many(t: Floats) -> Floats:
        with np.errstate(all="ignore"):
            try:
                values: Any = function(t.copy()) if t.size > 1 else None
            except (TypeError, ValueError):
                values = None
            if np.shape(values) != t.shape:
                values = [one(value) for value in t.tolist()]
        values = np.asarray(values)
        if values.shape != t.shape or values.dtype.kind not in "fiub":
            raise TypeError(f"{name} must return one real number for each value that it is given")
        return values.astype(np.float64)

    return many


class _Binned(Law):
    """A histogram's density, which leaves out the rows outside its bins."""

    def __init__(self, histogram: Histogram, name: str) -> None:
        counts, self.breaks = histogram
        if not (counts.any() and np.isfinite(self.breaks).all()):
            raise ValueError(f"{name} must have finite edges and some rows within them")
        self.support = self.breaks[0], self.breaks[-1]
        self.pdf = histogram.pdf  # type: ignore[method-assign]
        self._levels = np.append(0, counts.cumsum()) / counts.sum()

    def tail(self, t: Floats, above: bool) -> Floats:
        return np.interp(t, self.breaks, 1 - self._levels if above else self._levels)

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        return np.interp(rng.random(size), self._levels, self.breaks)


class _Smoothed(Law):
    def __init__(self, estimate: KDE) -> None:
        self._estimate, self.support = estimate, estimate._support

    @cached_property
    def breaks(self) -> Floats:  # type: ignore[override]
        return self._estimate._breaks()

    def pdf(self, t: Floats) -> Floats:
        return self._estimate.pdf(t)

    def logpdf(self, t: Floats) -> Floats:
        return self._estimate.logpdf(t)

    def tail(self, t: Floats, above: bool) -> Floats:
        return self._estimate.sf(t) if above else self._estimate.cdf(t)

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        return self._estimate.sample(size, rng=rng)


class _FromSciPy(Law):
    """A continuous distribution, frozen or new-style."""

    true_zeros = False

    def __init__(self, distribution: Any, name: str) -> None:
        family = getattr(distribution, "dist", distribution)
        if any("discrete" in kind.__name__.lower() for kind in type(family).__mro__):
            raise TypeError(f"{name} is discrete and has no density; pass a continuous one")
        if isinstance(distribution, type) or getattr(distribution, "numargs", 0) > 0:
            raise TypeError(f"{name} is a family of distributions; call it with its parameters")
        if getattr(family, "name", None) == "vonmises":
            raise ValueError(f"{name} repeats along the whole line; use vonmises_line")
        low, high = distribution.support()
        if np.ndim(low) or not low < high:
            raise ValueError(f"{name} must be one distribution, with valid scalar parameters")
        self.support = float(low), float(high)
        self._distribution, self._frozen = distribution, hasattr(distribution, "ppf")
        # A mixture's own quantiles would pass over a light, narrow component.
        self._parts = [_FromSciPy(part, name) for part in getattr(distribution, "components", ())]

    @cached_property
    def breaks(self) -> Floats:  # type: ignore[override]
        if self._parts:
            return np.unique(np.concatenate([part.breaks for part in self._parts]))
        inverses = ("ppf", "isf") if self._frozen else ("icdf", "iccdf")
        points = np.concatenate([self.support, *(self._call(name, _TAILS) for name in inverses)])
        return np.unique(points[np.abs(points) < _WIDEST])

    @cached_property
    def suspects(self) -> Floats:  # type: ignore[override]
        if self._parts:
            return np.concatenate([part.suspects for part in self._parts])
        return np.append(self.support, self._distribution.median())

    def pdf(self, t: Floats) -> Floats:
        heights = self._call("pdf", t)
        return np.where(np.isnan(heights) & ~np.isnan(t), 0, heights)  # inf × 0, far out

    def logpdf(self, t: Floats) -> Floats:
        logs = self._call("logpdf", t)
        logs = np.where(np.isnan(logs), -np.inf, logs)
        lost = (logs == -np.inf) & (t > self.support[0]) & (t < self.support[1])
        for start, level, slope in self._underflowing_tails if lost.any() else ():
            beyond = lost & ((t - start) * slope < 0)
            logs[beyond] = np.minimum(level + slope * (t[beyond] - start), _LOG_UNDERFLOW / 1.01)
        return logs

    @cached_property
    def _underflowing_tails(self) -> list[tuple[float, float, float]]:
        """Straight lines to continue `logpdf` along, where SciPy takes it as the log of `pdf`."""
        lines = []
        for (inner, outer), end in zip(
            (self.breaks[1::-1], self.breaks[-2:]), self.support, strict=True
        ):
            t = inner + (outer - inner) * np.append(0, 1.2 ** np.arange(100))
            logs = self._call("logpdf", t)
            if (
                math.isinf(end)
                and logs[1] < logs[0]
                and logs[np.isfinite(logs)].min(initial=0) > _LOG_UNDERFLOW
            ):
                lines.append((outer, logs[1], (logs[1] - logs[0]) / (outer - inner)))
        return lines

    def tail(self, t: Floats, above: bool) -> Floats:
        return self._call(("sf" if self._frozen else "ccdf") if above else "cdf", t)

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        if self._frozen:
            return self._distribution.rvs(size=size, random_state=rng)
        return self._distribution.sample(size, rng=rng)

    def _call(self, method: str, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(getattr(self._distribution, method)(values), dtype=np.float64)


class _Plain(Law):
    """A function on given bounds."""

    def __init__(
        self, function: Callable[..., Any], name: str, bounds: tuple[float, float]
    ) -> None:
        self._function, self._name, self.support = vectorised(function, name), name, bounds
        self.suspects = np.array([*bounds, 0])
        ends = [end for end in bounds if math.isfinite(end)]
        if len(ends) == 2:
            even, scale = np.linspace(*bounds, _BLIND_PIECES), bounds[1] - bounds[0]
        else:
            even, scale = np.empty(0), 1e12
        away = scale * np.geomspace(1e-24 if len(ends) < 2 else 1e-12, 1, _BLIND_PIECES // 4)
        around = np.add.outer([*ends, 0], np.append(away, -away))
        self.breaks = np.unique(np.append(even, around).clip(*bounds))
        heights = self._function(self.breaks[1:-1])
        self.true_zeros = not (
            (heights > 0) & (heights < 1e-100 * np.nanmax(heights, initial=0))
        ).any()

    def pdf(self, t: Floats) -> Floats:
        inside = (t > self.support[0]) & (t < self.support[1])
        heights = np.zeros(t.size)
        heights[inside] = self._function(t[inside])
        # Towards infinity, formulas such as t² exp(-t) overflow into NaN.
        heights[np.isnan(heights) & (np.abs(t) > 1e2) & math.isinf(np.ptp(self.support))] = 0
        if not (heights >= 0).all():
            place = t[~(heights >= 0)][0]
            raise ValueError(f"{self._name} is negative or NaN at {place:.6g}; narrow the bounds")
        return heights
