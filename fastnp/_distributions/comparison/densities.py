"""One interface to every density on the line: fastnp's and SciPy's."""

from __future__ import annotations

import dataclasses
import math
import sys
import warnings
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from fastnp._core.columns import Columns
from fastnp._core.errors import ConvergenceError
from fastnp._core.result import Result
from fastnp._distributions.binned.result import Histogram
from fastnp._distributions.comparison.quadrature import (
    TOLERANCE,
    Limits,
    Pole,
    integrate,
    subdivided,
)
from fastnp._distributions.kde import KDE
from fastnp._types import Floats

# Tail masses at which a SciPy distribution is cut into pieces.
_TAILS = np.array([1e-15, 1e-12, 1e-9, 1e-7, 1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5])
# The numbers of pieces that are tried on a distribution of the user's own.
_PIECES = (100, 3000, 100_000)
# A density that grows by this much, twice running, on coming 16 times closer to a point has a pole.
_POLE_GROWTH = 1.02
# The logarithms of the least float, and of the least that has all its digits.
_LOG_LEAST_FLOAT, _LOG_LEAST_NORMAL = math.log(math.ulp(0)), math.log(sys.float_info.min)
# Integration follows tails and poles many decades past a density's own scale, and needs the room.
WIDEST = 1e250


class Density:
    """What integration needs to know. Functions take and return vectors."""

    pdf: Callable[[Floats], Any]
    support = (-math.inf, math.inf)
    # The tails go on past these, but floats cannot follow them, so `logpdf` is a guess or -inf.
    horizons = (-math.inf, math.inf)
    # Finite, sorted points, between which the density is simple.
    breaks: Floats
    possible_poles: Floats = np.empty(0)
    # Whether a density of 0 within the support may only have underflowed.
    underflows = False
    # The shift that the density was given, if `shifted` can take it out again without rounding.
    location: float | None = None

    def logpdf(self, t: Floats) -> Floats:
        """The logarithm of `pdf`."""
        with np.errstate(divide="ignore"):
            return np.log(self.pdf(t))

    def shifted(self, origin: float) -> Density:
        """The density of X - origin."""
        return _Shifted(self, origin)

    def with_far_tails(self) -> Any:
        """The same density, with a `logpdf` that goes on where `pdf` underflows, if it can."""
        return self

    def thinned_breaks(self, most: int) -> Floats:
        """About `most` of the breaks or fewer, with the first and the last."""
        return np.append(self.breaks[: -1 : math.ceil(self.breaks.size / most)], self.breaks[-1])

    def mass(self) -> float:
        """The integral of `pdf`."""
        return integrate(self.pdf, self.breaks, self.support, self.poles)

    @cached_property
    def poles(self) -> list[Pole]:
        """The points at which the density is unbounded, each with its side."""
        points = np.unique(self.possible_poles[np.isfinite(self.possible_poles)])
        if points.size == 0:
            return []
        places, sides = np.tile(points, 2), np.repeat([-1, 1], points.size)
        near = np.maximum(2.0**14 * np.abs(np.spacing(places)), max(1e-40 / self.height, 1e-300))
        # Where floats are coarse, that far off may already be in the bulk.
        near = np.where(near * self.height > 1e-4, near / 2**12, near)
        t = places + sides * near * np.array([[1], [16], [256]])
        with np.errstate(all="ignore"):
            heights = self.pdf(t.ravel()).reshape(t.shape)
            growth = heights[:-1] / heights[1:]
            steady = growth[0] ** 4 > growth[1]  # on a mere slope, growth fades 16 times a step
        found = ((growth > _POLE_GROWTH) & (growth < 17)).all(axis=0) & steady
        return list(zip(places[found].tolist(), sides[found].tolist(), strict=True))

    @cached_property
    def height(self) -> float:
        """About the greatest value of the density, away from poles."""
        breaks = self.thinned_breaks(2000)
        with np.errstate(all="ignore"):
            heights = self.pdf(breaks[:-1] / 2 + breaks[1:] / 2)
            material = np.isfinite(heights) & (heights * np.diff(breaks) > 1e-2 / heights.size)
        return float(heights[material].max(initial=1 / np.ptp(self.breaks)))


class Distribution(Density):
    """A density whose mass is known, and that can be sampled."""

    cdf: Callable[[Floats], Any]
    sf: Callable[[Floats], Any]
    sample: Callable[..., Floats]  # takes a size, and `rng` by name


def is_distribution(given: Any) -> bool:
    """Whether `given` is fastnp's or SciPy's, and so knows its own mass."""
    return isinstance(given, Result) or _is_from_scipy(given)


def is_discrete(given: Any) -> bool:
    """Whether `given` is one of SciPy's discrete distributions."""
    kinds = type(getattr(given, "dist", given)).__mro__
    return _is_from_scipy(given) and any("discrete" in kind.__name__.lower() for kind in kinds)


def _is_from_scipy(given: Any) -> bool:
    return hasattr(given, "support") and hasattr(given, "cdf")


def read_distribution(given: Any, name: str) -> Distribution:
    """A fastnp density or a SciPy distribution, of one variable."""
    distribution: Distribution
    if isinstance(given, Result) and hasattr(given, "_pushforward"):
        return given._pushforward
    if getattr(getattr(given, "_columns", None), "width", 1) > 1:
        raise ValueError(f"{name} has several columns; pass a density of one variable")
    if isinstance(given, Histogram):
        distribution = _FromHistogram(given, name)
    elif isinstance(given, KDE):
        distribution = _FromKDE(given._in_numbers())
    elif _is_from_scipy(given):
        distribution = _FromSciPy(given, name)
    else:
        raise TypeError(
            f"{name} must be a fastnp density or a SciPy distribution, or where `bounds` is given "
            f"a function; got {type(given).__name__}"
        )
    check_width(distribution.breaks, name)
    return distribution


def check_width(breaks: Floats, name: str) -> None:
    """Refuse a density that leaves integration no room."""
    if breaks.size < 2 or np.abs(breaks).max() > WIDEST or np.ptp(breaks) < 1 / WIDEST:
        raise ValueError(f"{name} is too wide or too narrow to integrate in floats; rescale it")


class _Shifted(Density):
    """A density with no poles, from a new origin, and so also between the floats that it takes."""

    def __init__(self, density: Density, origin: float) -> None:
        self._density, self._origin, self.underflows = density, origin, density.underflows
        self.support = density.support[0] - origin, density.support[1] - origin
        self.horizons = density.horizons[0] - origin, density.horizons[1] - origin
        self.breaks, self.height = density.breaks - origin, density.height
        self._edges = np.concatenate([[-np.inf], density.breaks, [np.inf]])

    def pdf(self, t: Floats) -> Floats:
        return np.exp(self.logpdf(t))

    @np.errstate(all="ignore")
    def logpdf(self, t: Floats) -> Floats:
        # A line through two floats within t's own piece, so that no jump is blurred.
        low, high = self._edges[self.breaks.searchsorted(t) + np.array([[0], [1]])]
        inside = np.nextafter(low, high), np.nextafter(high, low)
        x = np.clip(t + self._origin, *inside)
        beside = np.clip(np.nextafter(x, np.where(x - low < high - x, high, low)), *inside)
        logs = self._density.logpdf(x)
        change = (self._density.logpdf(beside) - logs) * ((t - (x - self._origin)) / (beside - x))
        return logs + np.where(abs(change) < 1, change, 0)


class _FromHistogram(Distribution):
    """A histogram's density, which leaves out the rows outside its bins."""

    def __init__(self, histogram: Histogram, name: str) -> None:
        histogram = dataclasses.replace(histogram, _columns=Columns(1))  # times are read in days
        counts, self.breaks = histogram
        if not (counts.any() and np.isfinite(self.breaks).all()):
            raise ValueError(f"{name} must have finite edges and some rows within them")
        self.support, self.pdf = (self.breaks[0], self.breaks[-1]), histogram.pdf
        self._levels = np.append(0, counts.cumsum()) / counts.sum()
        self.cdf = partial(np.interp, xp=self.breaks, fp=self._levels)
        self.sf = partial(np.interp, xp=self.breaks, fp=1 - self._levels)

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        return np.interp(rng.random(size), self._levels, self.breaks)


class _FromKDE(Distribution):
    def __init__(self, kde: KDE) -> None:
        self.support, self.breaks, self.sample = kde._support, kde._breaks(), kde.sample
        self.pdf, self.cdf, self.sf = kde.pdf, kde.cdf, kde.sf
        self.logpdf = kde.logpdf  # type: ignore[method-assign]


class _Tail(NamedTuple):
    """A log density continued from `start`, given its last four values at doubling distances.

    Each doubling lowers it by a fixed multiple of the last fall: 1 in a power tail, 2 in an
    exponential one and 4 in a normal one.
    """

    centre: float
    start: float
    logs: Floats

    @property
    def is_guess(self) -> bool:
        first, second, third = np.diff(self.logs)
        return not math.isclose(first * third, second * second, rel_tol=TOLERANCE / 10)

    @np.errstate(all="ignore")
    def logpdf(self, t: Floats) -> Floats:
        earlier, fall = -np.diff(self.logs[1:])
        doublings = np.log2((t - self.centre) / (self.start - self.centre))
        growth, exprel = np.log(fall / earlier), scipy.special.exprel
        falls = doublings * exprel(growth * doublings) / exprel(-growth)  # a geometric series
        return np.minimum(np.fmax(self.logs[-1] - fall * falls, -np.inf), _LOG_LEAST_NORMAL)


class _FromSciPy(Distribution):
    """A continuous distribution, frozen or new-style."""

    underflows = True

    def __init__(self, given: Any, name: str) -> None:
        family = getattr(given, "dist", given)
        if is_discrete(given):
            raise TypeError(f"{name} is discrete and has no density; pass a continuous one")
        if isinstance(given, type) or getattr(given, "numargs", 0) > 0:
            raise TypeError(f"{name} is a family of distributions; call it with its parameters")
        if getattr(family, "name", None) == "vonmises":
            raise ValueError(f"{name} repeats along the whole line; use vonmises_line")
        low, high = given.support()
        if np.ndim(low) or not low < high:
            raise ValueError(f"{name} must be one distribution, with valid scalar parameters")
        self._given, self._name, self.support = given, name, (float(low), float(high))
        self._frozen, self._parameters = hasattr(given, "ppf"), {}
        self.cdf = partial(self._call, "cdf")
        self.sf = partial(self._call, "sf" if self._frozen else "ccdf")
        if self._frozen and family is not given:
            names = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
            self._parameters = dict(zip(names, given.args, strict=False)) | given.kwds
            self.location = float(self._parameters.get("loc", 0))
        elif type(given).__name__ == "ShiftedScaledDistribution":
            self.location = float(given.loc)
        points, self.possible_poles = self._landmarks(family)
        self.breaks = np.unique(points[np.abs(points) < WIDEST])
        kind = type(family)
        if not kind.__module__.startswith("scipy.") or kind.__name__ == "CustomDistribution":
            self._find_all_mass()

    def _landmarks(self, family: Any) -> tuple[Floats, Floats]:
        """Points to cut the density at, and those of them that may be poles."""
        if isinstance(family, scipy.stats.rv_histogram):
            edges = np.asarray(family._hbins, np.float64) * self._parameters.get("scale", 1)
            return edges + self._parameters.get("loc", 0), np.empty(0)
        # A mixture's own quantiles would pass over a light, narrow component.
        if parts := [_FromSciPy(part, self._name) for part in getattr(family, "components", ())]:
            points = np.concatenate([part.breaks for part in parts])
            return points, np.concatenate([part.possible_poles for part in parts])
        # Boost warns when a far quantile lacks its last digits, which breaks do not need.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            lower = self._call("ppf" if self._frozen else "icdf", _TAILS)
            upper = self._call("isf" if self._frozen else "iccdf", _TAILS[:-1])
        median = lower[-1]
        return np.concatenate([self.support, lower, upper]), np.append(self.support, median)

    def _find_all_mass(self) -> None:
        """Cut finer until no mass is missing: a user's own density can have any detail."""
        if self.location:
            self.breaks = np.unique(self.shifted(self.location).breaks + self.location)
            return
        check_width(self.breaks, self._name)
        for pieces in _PIECES:
            self.breaks = subdivided(self.breaks, pieces)
            if abs((mass := self.mass()) - 1) < TOLERANCE / 10:
                return
        raise ConvergenceError(
            f"the mass found in {self._name} is {mass:.8g}, not 1; it has detail too fine to find, "
            "or its pdf needs rescaling"
        )

    def shifted(self, origin: float) -> Density:
        if self.location is None:
            return super().shifted(origin)
        if not self._frozen:
            return _FromSciPy(self._given - origin, self._name)
        parameters = self._parameters | {"loc": self.location - origin}
        return _FromSciPy(self._given.dist(**parameters), self._name)

    def pdf(self, t: Floats) -> Floats:
        try:
            heights = self._call("pdf", t)
        except OverflowError:  # Boost's beta, within 1e-308 of a pole
            with np.errstate(over="ignore"):
                heights = np.exp(self._call("logpdf", t))
        return np.where(np.isnan(heights) & ~np.isnan(t), 0, heights)  # inf × 0, far out

    def logpdf(self, t: Floats) -> Floats:
        logs = np.fmax(self._call("logpdf", t), -np.inf)
        lost = (logs == -np.inf) & (t > self.support[0]) & (t < self.support[1])
        for side, tail in self._underflowing_tails.items() if lost.any() else ():
            beyond = lost & (side * t > side * tail.start)
            logs[beyond] = tail.logpdf(t[beyond])
        return logs

    @cached_property
    def horizons(self) -> Limits:  # type: ignore[override]
        ends = {
            side: tail.start for side, tail in self._underflowing_tails.items() if tail.is_guess
        }
        return ends.get(-1, -math.inf), ends.get(1, math.inf)

    @cached_property
    @np.errstate(all="ignore")
    def _underflowing_tails(self) -> dict[int, _Tail]:
        """By side, those where SciPy takes `logpdf` as the log of a `pdf` that fades to 0."""
        tails, centre = {}, self.breaks[self.breaks.size // 2]
        for side, outer, end in zip((-1, 1), self.breaks[[0, -1]], self.support, strict=True):
            if math.isfinite(end):
                continue
            t = centre + (outer - centre) * 2.0 ** np.arange(-2, 1000)
            logs = self._call("logpdf", t)
            last = np.argmin(logs > _LOG_LEAST_NORMAL) - 1
            has_faded = last >= 2 and logs[last] < logs[0] + math.log(TOLERANCE)
            if has_faded and not (np.isfinite(logs) & (logs < _LOG_LEAST_FLOAT - 1)).any():
                t = np.linspace(t[last], t[last + 1])
                start = t[np.argmin(self._call("logpdf", t) > _LOG_LEAST_NORMAL) - 1]
                doubling = centre + (start - centre) / np.array([8, 4, 2, 1])
                tails[side] = _Tail(centre, start, self._call("logpdf", doubling))
        return tails

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        if self._frozen:
            return self._given.rvs(size=size, random_state=rng)
        return self._given.sample(size, rng=rng)

    def _call(self, method: str, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(getattr(self._given, method)(values), dtype=np.float64)
