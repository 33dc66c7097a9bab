"""The law of g(X): a sum over the runs on which g is monotone.

Each run adds p(x) / |g'(x)| at the x that it maps to t. Close to a run's end rounding hides that x,
and the ratio may be 0/0, so there the term follows the power law that it shows further off.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastnp._core.columns import Columns
from fastnp._core.plotting import draw_curve, labelled_axes
from fastnp._core.progress import batches
from fastnp._core.result import Result
from fastnp._distributions.comparison.inversion import EPSILON, crossings, slopes, vectorised
from fastnp._distributions.comparison.laws import Law, read_law
from fastnp._distributions.comparison.power_law import RUNGS, TRUSTED, PowerLaw, fit_power_law
from fastnp._distributions.comparison.runs import count_pieces, find_runs
from fastnp._types import Bools, Data, Floats, Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
    return TransformedDensity(_Image(read_law(density, "density"), g))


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
        return queries.shaped(self._law.tail(queries.values, above=False))

    def sf(self, t: Data) -> Any:
        """The probability that g(X) > t."""
        queries = Columns(1).read(t)
        return queries.shaped(self._law.tail(queries.values, above=True))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the density over the middle 99% of the mass."""
        ax = labelled_axes(ax, "g(x)", "density")
        low, high = self._law.middle(0.99)
        edges = np.linspace(low, high, 401)
        t = edges[:-1] / 2 + edges[1:] / 2
        draw_curve(ax, t, self.pdf(t), None, "transformed density")
        return ax

    def _describe(self) -> dict[str, Any]:
        g, pieces = self._law.g, count_pieces(self._law.y)
        return {"g": getattr(g, "__name__", g), "monotone_pieces": pieces}


class _Roots(NamedTuple):
    """Pairs of a query and a run, and where the run crosses the query's level."""

    rows: Ints
    ends: Ints  # the grid positions of the run's bottom and top, in two rows
    cells: Ints  # and of the root's bracket
    x: Floats
    misses: Floats
    reached: Bools  # whether g passes the level without a jump


class _Image(Law):
    """The law of g(X), from the values y of g on a grid x."""

    true_zeros = False

    def __init__(self, source: Law, g: Callable[..., Any]) -> None:
        self.source, self.g = source, g
        self.x, self.y, self.starts = find_runs(source, self._apply)
        ends = np.array([self.starts[:-1], self.starts[1:]])
        self._ends = np.where(self.y[ends[0]] <= self.y[ends[1]], ends, ends[::-1])
        self._power_laws: dict[tuple[int, int], PowerLaw] = {}

    def _apply(self, x: Floats) -> Floats:
        return vectorised(self.g, "g")(x)

    def _preimages(self, t: Floats, ends: Ints) -> Iterator[_Roots]:
        """In batches, the roots on the runs with these ends. A run leaves out its top."""
        for start, stop in batches(t.size, 1000 * ends.shape[1]):
            found, part = [], t[start:stop]
            for bottom, top in ends.T.tolist():
                way = 1 if bottom < top else -1
                y = self.y[min(bottom, top) : max(bottom, top) + 1][::way]
                rows = np.flatnonzero((y[0] <= part) & (part < y[-1]))
                pairs = np.empty((5, rows.size), dtype=np.int64)
                pairs[0], pairs[1], pairs[2] = rows + start, bottom, top
                pairs[4] = bottom + way * y.searchsorted(part[rows], "right")
                pairs[3] = pairs[4] - way
                found.append(pairs)
            pairs = np.hstack(found)
            rows, cells = pairs[0], pairs[3:]
            if rows.size:
                roots = crossings(self._apply, t[rows], self.x[cells], self.y[cells])
                yield _Roots(rows, pairs[1:3], cells, *roots)

    def pdf(self, t: Floats) -> Floats:
        heights = self._limit(t, t)
        rows = np.flatnonzero(np.isin(t, self.y[self.starts]) & np.isfinite(t))
        below = self._limit(t[rows], np.nextafter(t[rows], -np.inf))
        heights[rows] = np.maximum(heights[rows], below)
        return heights

    def _limit(self, t: Floats, beside: Floats) -> Floats:
        """The density at t, from the runs that cross the level `beside` it."""
        heights = np.where(np.isnan(t), np.nan, 0.0)
        for roots in self._preimages(beside, self._ends):
            with np.errstate(all="ignore"):
                gaps = abs(t[roots.rows] - self.y[roots.ends])
                distances = np.fmin(*gaps)
                terms, errors = self._terms(t[roots.rows], roots, distances)
                lost = np.flatnonzero(~(errors < TRUSTED) & (100 * distances < np.fmax(*gaps)))
                ends = np.where(gaps[1] < gaps[0], roots.ends[::-1], roots.ends)[:, lost]
                for end, other in set(zip(*ends.tolist(), strict=True)):
                    law, rows = (
                        self._power_law(end, other),
                        lost[(ends[0] == end) & (ends[1] == other)],
                    )
                    rows = rows[distances[rows] < law.reach]
                    continued, doubt = law.at(distances[rows]), 20 * errors[rows]
                    # A term with any digits left can refute the law.
                    refuted = (doubt < 1) & (abs(continued / terms[rows] - 1) > doubt)
                    terms[rows[~refuted]] = continued[~refuted]
            heights += np.bincount(roots.rows, terms, t.size)
        return heights

    def _terms(self, t: Floats, roots: _Roots, distances: Floats) -> tuple[Floats, Floats]:
        """p(x) / |g'(x)| at the roots, and its relative error at these distances from an end."""
        x, y, height = self.x[roots.cells], self.y[roots.cells], self.source.height
        with np.errstate(all="ignore"):
            width = abs(x[1] - x[0])
            # A first step that is small beside X's spread, but not lost in the rounding of g.
            step = np.fmin(1e-7 * abs(t) * width / (y[1] - y[0]), 1 / height)
            step = np.maximum(np.maximum(step, np.minimum(width, abs(roots.x) / 4)), 1e-3 / height)
            slope, errors = slopes(self._apply, roots.x, step * roots.reached)
            errors += (
                roots.misses + EPSILON * (abs(t) + abs(roots.x * slope)) + 1e-300
            ) / distances
            errors[~((slope > 1e-290) & (slope < 1e290))] = np.inf
            return np.fmax(self.source.pdf(roots.x) / slope, 0), errors

    def _power_law(self, end: int, other: int) -> PowerLaw:
        """How a run's term behaves at its `end`, from the nearest levels that rounding spares."""
        if (end, other) not in self._power_laws:
            level, middle = self.y[[end, (end + other + (other > end)) // 2]].tolist()
            height = middle - level
            t = level + (height if np.isfinite(height) else 0) * RUNGS
            t = t[t != level]
            distances, found = abs(t - level), np.full((2, t.size), np.inf)
            ends = np.array([[end], [other]])[:: 1 if level < middle else -1]
            for roots in self._preimages(t, ends):
                found[:, roots.rows] = self._terms(t[roots.rows], roots, distances[roots.rows])
            self._power_laws[end, other] = fit_power_law(distances, *found)
        return self._power_laws[end, other]

    def tail(self, t: Floats, above: bool) -> Floats:
        # Runs that lie wholly on the wanted side, and then the parts of those that t cuts.
        masses = self._mass(self.starts[:-1], *self._tails[:, 1:])
        levels = self.y[self._ends[int(not above)]]
        order = np.argsort(levels)
        if above:
            whole = np.append(masses[order][::-1].cumsum()[::-1], 0)
        else:
            whole = np.append(0, masses[order].cumsum())
        shares = whole[levels[order].searchsorted(t, "right")]
        for roots in self._preimages(t, self._ends):
            tails = (self.source.tail(roots.x, side) for side in (False, True))
            shares += np.bincount(roots.rows, self._mass(roots.ends[int(above)], *tails), t.size)
        return np.where(np.isnan(t), np.nan, np.minimum(shares / masses.sum(), 1))

    @cached_property
    def _tails(self) -> Floats:
        """The mass of X below each run's start, and above it."""
        return np.array([self.source.tail(self.x[self.starts], above) for above in (False, True)])

    def _mass(self, starts: Ints, below: Floats, above: Floats) -> Floats:
        """The mass from runs' starts to places with these tails, from the smaller of the two."""
        lower, upper = self._tails[:, self.starts.searchsorted(starts)]
        return abs(np.where(lower + below < 1, below - lower, above - upper))

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        return self._apply(self.source.draw(size, rng))

    def middle(self, share: float) -> Floats:
        """Roughly the ends of the central interval that holds this share of the mass."""
        order = np.argsort(self.y)
        levels = np.diff(self.source.tail(self.x, False), prepend=0)[order].cumsum()
        return self.y[order][levels.searchsorted([(1 - share) / 2, (1 + share) / 2])]

    @cached_property
    def suspects(self) -> Floats:  # type: ignore[override]
        return self.y[self.starts]

    @cached_property
    def breaks(self) -> Floats:  # type: ignore[override]
        if np.diff(self._tails[0])[np.equal(*self.y[self._ends])].sum() > 1e-6:
            raise ValueError("g is flat where X has mass, so g(X) has no density; use its cdf")
        points = np.concatenate([self._apply(self.source.breaks), self.y[::100], self.suspects])
        return np.unique(points[abs(points) < 1e100 * abs(self.middle(0.5)).max()])
