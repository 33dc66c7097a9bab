"""The law of g(X): a sum over the runs on which g is monotone."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastnp._core.columns import Columns
from fastnp._core.plotting import draw_curve, labelled_axes
from fastnp._core.progress import batches
from fastnp._core.result import Result
from fastnp._distributions.inversion import (
    crossings,
    informative,
    run_starts,
    slopes,
    turning_points,
)
from fastnp._distributions.laws import Law, read_law, vectorised
from fastnp._distributions.quadrature import subdivided
from fastnp._types import Bools, Data, Floats, Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# g is first looked at on this many points; they are trebled until no new turn shows.
_FIRST_POINTS, _MOST_POINTS = 4000, 400_000
_MOST_RUNS = 5000
# Past the bulk of X, where there is no mass to speak of, g is followed for this many turns.
_FAR_TURNS = 4
_NEGLIGIBLE_MASS = 1e-9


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
        """The density at `t`."""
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
        law = self._law
        return {"g": getattr(law.g, "__name__", law.g), "monotone_pieces": law.starts.size - 1}


class _Image(Law):
    """The values y of g on a grid x, such that g is monotone between neighbours."""

    true_zeros = False

    def __init__(self, source: Law, g: Callable[..., Any]) -> None:
        self.source, self.g = source, g
        x, y = self._with_tails(*self._resolving_grid())
        self.x, self.y = self._defined(np.union1d(x, turning_points(self._apply, x, y)))
        self.starts = run_starts(self.y)
        self._below, self._above = (source.tail(self.x, above) for above in (False, True))

    def _apply(self, x: Floats) -> Floats:
        return vectorised(self.g, "g")(x)

    def _defined(self, x: Floats) -> tuple[Floats, Floats]:
        """The points at which g is defined, and its values. It must be, wherever X has mass."""
        y = self._apply(x)
        lost = np.isnan(y)
        cells = np.flatnonzero(lost[:-1] & lost[1:])
        if cells.size:
            masses = self.source.tail(x[cells + 1], False) - self.source.tail(x[cells], False)
            if masses.sum() > _NEGLIGIBLE_MASS:
                raise ValueError(
                    f"g is undefined near {x[cells[masses.argmax()]]:.6g}, where the density has "
                    "mass; define it there, or bound the density"
                )
        kept = informative(y[~lost])
        return x[~lost][kept], y[~lost][kept]

    def _resolving_grid(self) -> tuple[Floats, Floats]:
        breaks = self.source.breaks
        breaks = np.append(breaks[:: -(-breaks.size // _FIRST_POINTS)], breaks[-1])
        # Most functions that turn or blow up do so at 0, where floats can follow them closely.
        near_zero = np.ptp(breaks) * np.geomspace(1e-100, 1e-4, 97)
        near_zero = np.concatenate([near_zero, -near_zero, [0]])
        near_zero = near_zero[(breaks[0] <= near_zero) & (near_zero <= breaks[-1])]
        points, turns = _FIRST_POINTS, -1
        while points < _MOST_POINTS and turns < _MOST_RUNS:
            grid = subdivided(np.unique(breaks), points)
            y = self._defined(grid)[1]
            # Where g levels off, rounding makes it a staircase; those steps are not turns.
            turns, before = run_starts(y[np.append(True, y[1:] != y[:-1])]).size, turns
            if turns == before:
                return self._defined(np.union1d(grid, near_zero))
            points *= 3
        raise ValueError(
            "g turns too often where the density has mass; it must be monotone on a few thousand "
            "pieces at most, so bound the density"
        )

    def _with_tails(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The grid continued outwards, until the density underflows."""
        for side in (0, -1):
            away = np.ptp(x) * (1.02 ** np.arange(1, 2000) - 1)
            far = x[side] + (away if side else -away)
            far = far[np.abs(far) < 1e300]
            far = far[: np.append(self.source.pdf(far) > 0, False).argmin()]
            if far.size > 1:
                values = self._apply(far)
                kept = run_starts(values)[: _FAR_TURNS + 1][-1] + 1
                kept = min(kept, np.append(np.isfinite(values), False).argmin())
                far, values = far[:kept], values[:kept]
                if side:
                    x, y = np.append(x, far), np.append(y, values)
                else:
                    x, y = np.append(far[::-1], x), np.append(values[::-1], y)
        return x, y

    def _runs(self) -> Iterator[Ints]:
        """The grid positions of each run, in the order in which g rises."""
        for first, last in itertools.pairwise(self.starts.tolist()):
            run = np.arange(first, last + 1)
            yield run if self.y[first] <= self.y[last] else run[::-1]

    def _preimages(self, t: Floats) -> Iterator[tuple[Ints, Ints, Ints, Floats, Bools]]:
        """In batches: queries, their runs' two ends, their brackets, roots, and which are true."""
        for start, stop in batches(t.size, 1000 * self.starts.size):
            found = []
            for run in self._runs():
                y, part = self.y[run], t[start:stop]
                rows = np.flatnonzero((y[0] <= part) & (part < y[-1]))
                cells = y.searchsorted(part[rows], "right")
                ends = np.broadcast_to(run[[0, -1], None], (2, rows.size))
                found.append(np.vstack([rows + start, ends, run[cells - 1], run[cells]]))
            rows, ends, cells = np.split(np.hstack(found), [1, 3])
            roots, reached = crossings(self._apply, t[rows[0]], self.x[cells], self.y[cells])
            yield rows[0], ends, cells, roots, reached

    def pdf(self, t: Floats) -> Floats:
        heights = np.where(np.isnan(t), np.nan, 0.0)
        # Runs are half-open, but the range of g includes its top.
        t = np.where((t == self.y.max()) & (t < np.inf), np.nextafter(t, -1e308), t)
        for rows, _, cells, roots, reached in self._preimages(t):
            rows, cells, roots = rows[reached], cells[:, reached], roots[reached]
            width = np.abs(self.x[cells[1]] - self.x[cells[0]])
            with np.errstate(all="ignore"):
                secant = (self.y[cells[1]] - self.y[cells[0]]) / width
                # A first step that is small beside X's spread, but not lost in the rounding of g.
                step = np.fmin(1e-7 * np.abs(t[rows]) / secant, 1 / self.source.height)
                step = np.maximum(np.maximum(step, width), 1e-3 / self.source.height)
                slope = slopes(self._apply, roots, step)
                terms = self.source.pdf(roots) / np.where(np.isnan(slope), secant, slope)
            np.add.at(heights, rows, np.fmax(terms, 0))
        return heights

    def tail(self, t: Floats, above: bool) -> Floats:
        # Runs that lie wholly on the wanted side, and then the parts of those that t cuts.
        first, last = self.starts[:-1], self.starts[1:]
        masses = self._mass(first, self._below[last], self._above[last])
        levels = (np.minimum if above else np.maximum)(self.y[first], self.y[last])
        order = np.argsort(levels)
        if above:
            whole = np.append(masses[order][::-1].cumsum()[::-1], 0)
        else:
            whole = np.append(0, masses[order].cumsum())
        shares = whole[levels[order].searchsorted(t, "right")]
        for rows, ends, _, roots, _ in self._preimages(t):
            tails = (self.source.tail(roots, side) for side in (False, True))
            np.add.at(shares, rows, self._mass(ends[int(above)], *tails))
        return np.where(np.isnan(t), np.nan, np.minimum(shares / masses.sum(), 1))

    def _mass(self, nodes: Ints, below: Floats, above: Floats) -> Floats:
        """The mass from grid points to places with these tails, from the smaller of the two."""
        lower = self._below[nodes] + below < 1
        return np.abs(np.where(lower, below - self._below[nodes], above - self._above[nodes]))

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        return self._apply(self.source.draw(size, rng))

    def middle(self, share: float) -> Floats:
        """Roughly the ends of the central interval that holds this share of the mass."""
        order = np.argsort(self.y)
        levels = np.diff(self._below, prepend=0)[order].cumsum()
        return self.y[order][levels.searchsorted([(1 - share) / 2, (1 + share) / 2])]

    @cached_property
    def suspects(self) -> Floats:  # type: ignore[override]
        return np.append(self.y[self.starts], self._apply(np.append(self.source.suspects, 0)))

    @cached_property
    def breaks(self) -> Floats:  # type: ignore[override]
        if np.diff(self._below)[self.y[1:] == self.y[:-1]].sum() > 1e-6:
            raise ValueError("g is flat where X has mass, so g(X) has no density; use its cdf")
        points = np.concatenate([self._apply(self.source.breaks), self.y[::100], self.suspects])
        return np.unique(points[np.abs(points) < 1e100 * np.abs(self.middle(0.5)).max()])
