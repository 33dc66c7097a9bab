"""The law of g(X): a sum over the runs on which g is monotone.

Each run adds p(x) / |g'(x)| at the x that it maps to t. Close to a run's end rounding hides that x,
and the ratio may be 0/0, so there the term follows the power law that it shows further off.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastnp._core.columns import Columns
from fastnp._core.plotting import draw_curve, labelled_axes
from fastnp._core.progress import batches
from fastnp._core.result import Result
from fastnp._distributions.comparison.inversion import Function, crossings, slopes
from fastnp._distributions.comparison.laws import Law, read_law
from fastnp._distributions.comparison.power_law import RUNGS, continued
from fastnp._distributions.comparison.runs import count_pieces, find_runs
from fastnp._types import Data, Floats, Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Breaks at these many spreads from the bulk: a piece that spans more decades hides its mass.
_SPREADS = np.outer([-1, 1], np.logspace(2, 100, 50)).ravel()
# A tail is a power law if its power drifts less than this in a step of 8 times.
_STRAIGHT = 1e-5


def transformed_density(density: Any, g: Callable[..., Any]) -> TransformedDensity:
    """The law of Y = g(X), whose density at t is Σ p(x) / |g'(x)| over the x with g(x) = t.

    The turns of `g` are found on a fine grid that follows the mass of X. A query then costs about
    ten evaluations of `g` for each x that maps to it.

    Parameters
    ----------
    density : fastnp density or SciPy distribution, of one variable
        The law of X.
    g : callable
        Any piecewise monotone function; kinks, jumps and poles are allowed. Where it is flat, Y
        has an atom, which `cdf` includes and `pdf` does not.

    Returns
    -------
    TransformedDensity

    Examples
    --------
    >>> import fastnp as fnp
    >>> from scipy.stats import uniform
    >>> square = fnp.transformed_density(uniform(-1, 2), lambda x: x**2)
    >>> print(square.pdf(0.04).round(6), square.cdf(0.04).round(6))
    2.5 0.2
    """
    if not callable(g):
        raise TypeError(f"g must be a function of one number; got {g!r}")
    return TransformedDensity(_Image(read_law(density, "density"), Function(g, "g")))


class TransformedDensity(Result):
    """The law of a function of a random variable."""

    _law: _Image

    def pdf(self, t: Data) -> Any:
        """The density at `t`. Where g turns or its range ends, that is the greater limit."""
        queries = Columns(1).read(t)
        return queries.shaped(self._law.pdf(queries.values))

    def cdf(self, t: Data) -> Any:
        """The probability that g(X) <= t."""
        queries = Columns(1).read(t)
        return queries.shaped(self._law.cdf(queries.values))

    def sf(self, t: Data) -> Any:
        """The probability that g(X) > t."""
        queries = Columns(1).read(t)
        return queries.shaped(self._law.sf(queries.values))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the density over the middle 99% of the mass."""
        ax = labelled_axes(ax, "g(x)", "density")
        low, high = self._law.middle(0.99)
        edges = np.linspace(low, high, 401)
        t = edges[:-1] / 2 + edges[1:] / 2
        draw_curve(ax, t, self.pdf(t), None, "transformed density")
        return ax

    def _describe(self) -> dict[str, Any]:
        g, pieces = self._law.g.given, count_pieces(self._law.g, self._law.y)
        return {"g": getattr(g, "__name__", g), "monotone_pieces": pieces}


class _Image(Law):
    """The law of g(X), from the values y of g on a grid x."""

    true_zeros = False

    def __init__(self, source: Law, g: Function, deep: bool = False) -> None:
        self.source = source
        self.g, self.x, self.y, self.starts = find_runs(source, g, deep)
        ends = np.array([self.starts[:-1], self.starts[1:]])
        self._rising = self.y[ends[0]] <= self.y[ends[1]]
        self._ends = np.where(self._rising, ends, ends[::-1])  # each run's bottom, and its top
        runs = np.arange(self._rising.size).repeat(np.diff(self.starts))
        self._keys = _paired(runs, np.where(self._rising[runs], self.y[:-1], -self.y[:-1]))

    def deepened(self) -> _Image:
        return _Image(self.source.deepened(), self.g, deep=True)

    def _crossed(self, t: Floats) -> Iterator[tuple[Ints, Ints]]:
        """In batches, the pairs of a query and a run that holds it. A run leaves out its top."""
        bottoms, tops = self.y[self._ends, None]
        for start, stop in batches(t.size, 1000 * tops.size):
            runs, rows = np.nonzero((bottoms <= t[start:stop]) & (t[start:stop] < tops))
            if rows.size:
                yield rows + start, runs

    def _brackets(self, t: Floats, runs: Ints) -> tuple[Floats, Floats]:
        """The x and y of the grid points, on each run, with y[0] <= t < y[1]."""
        rising = self._rising[runs]
        keys = _paired(runs, np.where(rising, t, -np.nextafter(t, np.inf)))
        cells = self._keys.searchsorted(keys, "right") - np.array([rising, ~rising])
        return self.x[cells], self.y[cells]

    def pdf(self, t: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(t))

    def logpdf(self, t: Floats) -> Floats:
        logs = self._limit(t, t)
        rows = np.flatnonzero(np.isin(t, self.y[self.starts]) & np.isfinite(t))
        below = self._limit(t[rows], np.nextafter(t[rows], -np.inf))
        logs[rows] = np.maximum(logs[rows], below)
        for side, (centre, start, level, power) in self._power_tails.items():
            far = side * (t - centre) > start
            logs[far] = level - power * np.log(side * (t[far] - centre) / start)
        return logs

    @cached_property
    def _horizons(self) -> Floats:
        """A column for each run's end that only floats put a stop to.

        It has the way that g heads, the level from which the density loses digits, and that from
        which it has next to none.
        """
        ends, sides = self._ends.ravel(), np.repeat([-1, 1], self._rising.size)
        x, y, inward = self.x[ends], self.y[ends], np.sign(self._ends[::-1].ravel() - ends)
        floats = np.maximum(self.g.epsilon * abs(x), 1e-280)
        steps = np.array([[1 / self.g.epsilon**0.5], [64], [128], [256]]) * floats
        room = abs(self.x[self._ends[::-1].ravel()] - x)
        fading, faded, before, earlier = self.g(x + inward * np.minimum(steps, room))
        with np.errstate(invalid="ignore"):
            # Towards a pole of g, even a logarithmic one, its steps do not shrink.
            rise = sides * (faded - before)
            poles = (sides * (y - faded) > 4 * rise) & (rise > 1e-4 * abs(faded - fading))
            poles &= rise > 100 * self.g.epsilon * abs(faded)
            poles &= np.isinf(y) | (rise > 0.96 * sides * (before - earlier))
            # Towards an infinite x, g has not come to a limit.
            outer = np.isin(ends, [0, self.x.size - 1])
            outer &= np.isinf(np.where(inward > 0, *self.source.support))
            last = self.y[ends + inward]
            outer &= sides * (y - last) > 1e-9 * abs(last)
        columns = np.where(poles, [sides, fading, faded], [sides, last, sides * np.inf])
        return columns[:, poles | outer]

    @cached_property
    def _power_tails(self) -> dict[int, tuple[float, float, float, float]]:
        """For each side on which poles of g give a power law, what continues it past the floats."""
        tails = {}
        sides, fading, faded = self._horizons
        for side in (-1, 1):
            levels, poles = side * fading[sides == side], np.isfinite(faded[sides == side])
            if not (poles.size and poles.all()):
                continue
            if (side * self.y[self.starts] > levels.min()).sum() > poles.size:
                continue  # another run ends out there
            for centre in (0.0, float(self.middle(0)[0])):
                start = levels.min() - side * centre
                t = centre + side * start / np.array([64, 8, 1])
                with np.errstate(invalid="ignore"):
                    logs = self._limit(t, t)
                    earlier, power = -np.diff(logs) / np.log(8)
                if start > 0 and power > 1 and abs(power - earlier) < _STRAIGHT:
                    tails[side] = centre, start, logs[2], power
                    break
        return tails

    def unreached(self, t: Floats, lost: Any) -> Floats:
        depths = np.zeros(t.size)
        for side in {-1, 1} - self._power_tails.keys():
            _, fading, faded = side * self._horizons[:, self._horizons[0] == side]
            if fading.size:
                beyond = side * t > np.where(lost, fading.min(), faded.min())
                depths[beyond] = side * t[beyond] - fading.min()
        return depths

    @np.errstate(all="ignore")
    def _limit(self, t: Floats, beside: Floats) -> Floats:
        """The log density at t, from the runs that cross the level `beside` it."""
        logs = np.where(np.isnan(t), np.nan, -np.inf)
        for rows, runs in self._crossed(beside):
            gaps = abs(t[rows] - self.y[self._ends[:, runs]])
            distances = np.fmin(*gaps)
            terms, errors = self._terms(beside[rows], runs, distances)
            lost = ~(errors < self.g.trusted) & (100 * distances < np.fmax(*gaps))
            if lost.any():
                ends = (2 * runs + (gaps[1] < gaps[0]))[lost]
                guesses, doubt = np.log(self._continued(ends, distances[lost])), 20 * errors[lost]
                # A term with any digits left can refute the law.
                refuted = (doubt < 1) & (abs(np.expm1(guesses - terms[lost])) > doubt)
                terms[lost] = np.where(refuted | np.isnan(guesses), terms[lost], guesses)
            np.logaddexp.at(logs, rows, terms)
        return logs

    def _terms(self, t: Floats, runs: Ints, distances: Floats) -> tuple[Floats, Floats]:
        """log(p(x) / |g'(x)|) on each run, and its error at these distances from an end."""
        (x, y), spread, epsilon = self._brackets(t, runs), 1 / self.source.height, self.g.epsilon
        roots, misses = crossings(self.g, t, x, y)
        width, rise = abs(x[1] - x[0]), np.nan_to_num(y[1] - y[0], posinf=0)
        # A first step that is small beside X's spread, but not lost in the rounding of g.
        step = np.fmin(7 * epsilon**0.5 * abs(t) * width / (y[1] - y[0]), spread)
        step = np.maximum(step, np.minimum(width, abs(roots) / 4))
        slope, errors = slopes(self.g, roots, np.maximum(step, 0.4 * epsilon ** (1 / 6) * spread))
        rounding = epsilon * (abs(t) + abs(roots) * slope)
        jumped = misses > 1e-6 * rise + 100 * (rounding + epsilon * spread * slope)
        tiny = 1e-300 if epsilon < 1e-9 else 1e-40  # under which float64, or float32, loses digits
        errors += (misses + rounding + tiny) / distances
        errors[jumped | ~((slope > 1e10 * tiny) & (slope < 1e-10 / tiny))] = np.inf
        logs = np.fmax(self.source.logpdf(roots) - np.log(slope), -np.inf)
        return np.where(jumped, -np.inf, logs), errors

    def _continued(self, ends: Ints, distances: Floats) -> Floats:
        """Terms near these `ends` (2 × run, plus 1 for its top), from the levels further off."""
        distinct, which = np.unique(ends, return_inverse=True)
        runs, side = np.divmod(distinct[:, None], 2)
        end, other = self._ends[side, runs], self._ends[1 - side, runs]
        level, middle = self.y[end], self.y[(end + other + (other > end)) // 2]
        t = level + (middle - level) * RUNGS
        # Rungs that are within a thousand roundings of the end are not worth solving for.
        near = self.x[end] + np.copysign(1000 * self.g.epsilon * self.x[end], other - end)
        blur = np.fmax(abs(self.g(near) - level), 1000 * self.g.epsilon * abs(level))
        rungs, found = abs(t - level), np.full((2, *t.shape), np.inf)
        tried = (rungs > blur) & (rungs < np.inf)
        found[:, tried] = self._terms(t[tried], runs[tried.nonzero()[0], 0], rungs[tried])
        return continued(rungs, np.exp(found[0]), found[1], self.g.trusted, which, distances)

    def cdf(self, t: Floats) -> Floats:
        return self._tail(t, above=False)

    def sf(self, t: Floats) -> Floats:
        return self._tail(t, above=True)

    def _tail(self, t: Floats, above: bool) -> Floats:
        # Runs that lie wholly on the wanted side, and then the parts of those that t cuts.
        masses = self._mass(self.starts[:-1], *self._tails[:, 1:])
        levels = self.y[self._ends[int(not above)]]
        order = np.argsort(levels)
        if above:
            whole = np.append(masses[order][::-1].cumsum()[::-1], 0)
        else:
            whole = np.append(0, masses[order].cumsum())
        shares = whole[levels[order].searchsorted(t, "right")]
        for rows, runs in self._crossed(t):
            roots = crossings(self.g, t[rows], *self._brackets(t[rows], runs))[0]
            tails = self.source.cdf(roots), self.source.sf(roots)
            shares += np.bincount(rows, self._mass(self._ends[int(above), runs], *tails), t.size)
        return np.where(np.isnan(t), np.nan, np.minimum(shares / masses.sum(), 1))

    @cached_property
    def _tails(self) -> Floats:
        """The mass of X below each run's start, and above it."""
        return np.array([self.source.cdf(self.x[self.starts]), self.source.sf(self.x[self.starts])])

    def _mass(self, starts: Ints, below: Floats, above: Floats) -> Floats:
        """The mass from runs' starts to places with these tails, from the smaller of the two."""
        lower, upper = self._tails[:, self.starts.searchsorted(starts)]
        return abs(np.where(lower + below < 1, below - lower, above - upper))

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        return self.g(self.source.sample(size, rng=rng))

    def middle(self, share: float) -> Floats:
        """Roughly the ends of the central interval that holds this share of the mass."""
        order = np.argsort(self.y)
        levels = np.diff(self.source.cdf(self.x), prepend=0)[order].cumsum()
        return self.y[order][levels.searchsorted([(1 - share) / 2, (1 + share) / 2])]

    @cached_property
    def suspects(self) -> Floats:  # type: ignore[override]
        return self.y[self.starts]

    @cached_property
    def breaks(self) -> Floats:  # type: ignore[override]
        if np.diff(self._tails[0])[np.equal(*self.y[self._ends])].sum() > 1e-6:
            raise ValueError("g is flat where X has mass, so g(X) has no density; use its cdf")
        given, (low, high) = self.source.breaks, self.middle(0.5)
        bulk = self.y[self.x.searchsorted(given[0]) : self.x.searchsorted(given[-1]) : 100]
        points = np.concatenate([self.g(given), bulk, self.suspects])
        points = points[abs(points) < 1e100 * max(-low, high)]
        with np.errstate(over="ignore"):
            away = low + (high - low) * _SPREADS
        return np.union1d(points, away.clip(points.min(), points.max()))


def _paired(first: Ints, second: Floats) -> Any:
    """Complex numbers, because NumPy orders them by one part and then the other."""
    return np.column_stack([first, second]).view(np.complex128)[:, 0]
