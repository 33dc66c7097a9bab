"""One face for every density on the line: fastnp's and SciPy's."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from fastnp._core.result import Result
from fastnp._distributions.binned.histogram import Histogram
from fastnp._distributions.kde import KDE
from fastnp._types import Floats

# Tail masses at which a SciPy distribution is cut into pieces.
_TAILS = np.array([1e-15, 1e-12, 1e-9, 1e-7, 1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5])
# A density that grows by this much, twice running, on coming 16 times closer to a point has a pole.
_POLE_GROWTH = 1.02
_LOG_UNDERFLOW = -750.0
# The mass between two floats at which their spacing starts to show in an integral.
_COARSE = 1e-8
# Integration follows tails and poles many decades past a density's own scale, and needs the room.
_WIDEST = 1e250


class Density:
    """What integration needs to know. Methods take and return vectors."""

    support = (-math.inf, math.inf)
    # Whether a density of 0 within the support is certainly that, and not underflow.
    true_zeros = True
    # Finite, sorted points, between which the density is simple; and those that may be poles.
    breaks: Floats
    suspects: Floats = np.empty(0)
    pdf: Callable[[Floats], Any]
    # The shift that the density was given, if `moved` can take it out again without rounding.
    location: float | None = None

    def moved(self, origin: float) -> Density:
        """The density of X - origin."""
        return _Moved(self, origin)

    def logpdf(self, t: Floats) -> Floats:
        """The logarithm of `pdf`."""
        with np.errstate(divide="ignore"):
            return np.log(self.pdf(t))

    def deepened(self) -> Any:
        """The same density, with a `logpdf` that goes on where `pdf` underflows, if it can."""
        return self

    def unreached(self, t: Floats, lost: Any) -> Floats:
        """How far each t lies in a tail that floats cannot follow. `lost` is where `pdf` is 0."""
        return np.zeros(t.size)

    def thinned_breaks(self, most: int) -> Floats:
        """About `most` of the breaks or fewer, with the first and the last."""
        return np.append(self.breaks[: -1 : -(-self.breaks.size // most)], self.breaks[-1])

    @cached_property
    def poles(self) -> list[tuple[float, int]]:
        """The points at which the density is unbounded, each with its side."""
        if self.suspects.size == 0:
            return []
        points = np.unique(self.suspects[np.isfinite(self.suspects)])
        places, sides = np.tile(points, 2), np.repeat([-1, 1], points.size)
        near = np.maximum(2.0**14 * np.abs(np.spacing(places)), max(1e-40 / self.height, 1e-300))
        # Where floats are coarse, that far off may already be in the bulk.
        near = np.where(near * self.height > 1e-4, near / 2**12, near)
        t = places + sides * near * np.array([[1], [16], [256]])
        with np.errstate(all="ignore"):
            heights = self.pdf(t.ravel()).reshape(t.shape)
            growth = heights[:-1] / heights[1:]
            steady = growth[0] ** 4 > growth[1]  # on a mere slope, growth fades 16 times a step
        found = (growth > _POLE_GROWTH).all(axis=0) & (growth < 17).all(axis=0) & steady
        return list(zip(places[found].tolist(), sides[found].tolist(), strict=True))

    @cached_property
    def height(self) -> float:
        """About the greatest value of the density, away from poles."""
        breaks = self.thinned_breaks(2000)
        with np.errstate(all="ignore"):
            heights = self.pdf(breaks[:-1] / 2 + breaks[1:] / 2)
            material = np.isfinite(heights) & (heights * np.diff(breaks) > 1e-2 / heights.size)
        return float(heights[material].max(initial=1 / np.ptp(self.breaks)))


Frame = tuple[Density, Density, tuple[float, float]]


class _Moved(Density):
    """A density with no poles, from a new origin, and so also between the floats that it takes."""

    def __init__(self, density: Density, origin: float) -> None:
        self._density, self._origin, self.true_zeros = density, origin, density.true_zeros
        self.support = density.support[0] - origin, density.support[1] - origin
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

    def unreached(self, t: Floats, lost: Any) -> Floats:
        return self._density.unreached(t + self._origin, lost)


class Law(Density):
    """A density whose mass is known, and that can be sampled."""

    cdf: Callable[[Floats], Any]
    sf: Callable[[Floats], Any]
    sample: Callable[..., Floats]  # takes a size, and `rng` by name


def has_law(density: Any) -> bool:
    """Whether `density` is fastnp's or SciPy's, and so knows its own mass."""
    return isinstance(density, Result) or (hasattr(density, "support") and hasattr(density, "cdf"))


def read_law(density: Any, name: str) -> Law:
    """A fastnp density or a SciPy distribution, of one variable."""
    law: Law
    if isinstance(getattr(density, "_law", None), Law):
        return density._law
    if getattr(getattr(density, "_columns", None), "width", 1) > 1:
        raise ValueError(f"{name} has several columns; pass a density of one variable")
    if isinstance(density, Histogram):
        law = _Binned(density, name)
    elif isinstance(density, KDE):
        law = _Smoothed(density)
    elif hasattr(density, "support") and hasattr(density, "cdf"):
        law = _FromSciPy(density, name)
    else:
        raise TypeError(
            f"{name} must be a fastnp density or a SciPy distribution, or where `bounds` is given "
            f"a function; got {type(density).__name__}"
        )
    check_width(law.breaks, name)
    return law


def frames(p: Density, q: Density, limits: tuple[float, float]) -> list[Frame]:
    """The limits in parts, each with both densities measured from an origin that suits it.

    Beside a shifted density's own origin, floats can be too far apart to follow it.
    """
    origins = {
        law.location
        for law in (p, q)
        if law.location is not None and (law.poles or math.ulp(law.location) * law.height > _COARSE)
    }
    if not any(origins) or any(law.location is None and law.poles for law in (p, q)):
        return [(p, q, limits)]
    ordered = sorted(origins)
    cuts = np.clip([-np.inf, *(a / 2 + b / 2 for a, b in pairwise(ordered)), np.inf], *limits)
    parts = []
    for origin, (low, high) in zip(ordered, pairwise(cuts.tolist()), strict=True):
        first, second = p.moved(origin), q.moved(origin)
        for end, own, other in zip(p.support, first.support, second.support, strict=True):
            # Ends that differ only by rounding must not be told apart.
            if low <= end <= high and 0 < abs(own - other) <= 4 * math.ulp(end) < math.inf:
                return [(p, q, limits)]
        parts.append((first, second, (low - origin, high - origin)))
    return parts


def check_width(breaks: Floats, name: str) -> None:
    """Refuse a density that leaves integration no room."""
    if (
        breaks.size < 2
        or max(-breaks[0], breaks[-1]) > _WIDEST
        or breaks[-1] - breaks[0] < 1 / _WIDEST
    ):
        raise ValueError(f"{name} is too wide or too narrow to integrate in floats; rescale it")


class _Binned(Law):
    """A histogram's density, which leaves out the rows outside its bins."""

    def __init__(self, histogram: Histogram, name: str) -> None:
        counts, self.breaks = histogram
        if not (counts.any() and np.isfinite(self.breaks).all()):
            raise ValueError(f"{name} must have finite edges and some rows within them")
        self.support, self.pdf = (self.breaks[0], self.breaks[-1]), histogram.pdf
        self._levels = np.append(0, counts.cumsum()) / counts.sum()
        self.cdf = partial(np.interp, xp=self.breaks, fp=self._levels)
        self.sf = partial(np.interp, xp=self.breaks, fp=1 - self._levels)

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        return np.interp(rng.random(size), self._levels, self.breaks)


class _Smoothed(Law):
    def __init__(self, kde: KDE) -> None:
        self.support, self.breaks, self.sample = kde._support, kde._breaks(), kde.sample
        self.pdf, self.cdf, self.sf = kde.pdf, kde.cdf, kde.sf
        self.logpdf = kde.logpdf  # type: ignore[method-assign]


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
        self.cdf = partial(self._call, "cdf")
        self.sf = partial(self._call, "sf" if self._frozen else "ccdf")
        # A mixture's own quantiles would pass over a light, narrow component.
        if parts := [_FromSciPy(part, name) for part in getattr(distribution, "components", ())]:
            points = np.concatenate([part.breaks for part in parts])
            self.suspects = np.concatenate([part.suspects for part in parts])
        else:
            # Boost warns when a far quantile lacks its last digits, which breaks do not need.
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                lower = self._call("ppf" if self._frozen else "icdf", _TAILS)
                upper = self._call("isf" if self._frozen else "iccdf", _TAILS[:-1])
            points = np.concatenate([self.support, lower, upper])
            self.suspects = np.append(self.support, lower[-1])  # and the median
        self.breaks = np.unique(points[np.abs(points) < _WIDEST])
        self._name, self._parameters = name, {}
        if family is not distribution and self._frozen:
            names = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
            self._parameters = dict(zip(names, distribution.args, strict=False)) | distribution.kwds
            self.location = float(self._parameters.get("loc", 0))
        elif type(distribution).__name__ == "ShiftedScaledDistribution":
            self.location = float(distribution.loc)

    def moved(self, origin: float) -> Density:
        if self.location is None:
            return super().moved(origin)
        if not self._frozen:
            return _FromSciPy(self._distribution - origin, self._name)
        parameters = self._parameters | {"loc": self.location - origin}
        return _FromSciPy(self._distribution.dist(**parameters), self._name)

    def pdf(self, t: Floats) -> Floats:
        try:
            heights = self._call("pdf", t)
        except OverflowError:  # Boost's beta, within 1e-308 of a pole
            with np.errstate(over="ignore"):
                heights = np.exp(self._call("logpdf", t))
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
        for inner, outer, end in np.c_[[self.breaks[1::-1], self.breaks[-2:]], self.support]:
            logs = self._call(
                "logpdf", inner + (outer - inner) * np.append(0, 1.2 ** np.arange(100))
            )
            lowest = logs[np.isfinite(logs)].min(initial=0)
            if math.isinf(end) and logs[1] < logs[0] and lowest > _LOG_UNDERFLOW:
                lines.append((outer, logs[1], (logs[1] - logs[0]) / (outer - inner)))
        return lines

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        if self._frozen:
            return self._distribution.rvs(size=size, random_state=rng)
        return self._distribution.sample(size, rng=rng)

    def _call(self, method: str, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(getattr(self._distribution, method)(values), dtype=np.float64)
