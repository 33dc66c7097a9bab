"""A function of a random variable, cut into branches on which it is monotone and regular.

A branch ends wherever the density of g(X) can be singular: where g turns or stands still, at a pole
of the density of X, and at the ends of its support.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fastnp._core.progress import batches
from fastnp._distributions.comparison.densities import Distribution
from fastnp._distributions.comparison.function import Function, maxima
from fastnp._distributions.comparison.quadrature import subdivided
from fastnp._types import Bools, Floats, Ints

# g is first looked at on this many points; they are trebled until a third of them show every turn.
_FIRST_POINTS, _MOST_POINTS = 12_000, 400_000
_MOST_BRANCHES = 5000
# Most functions that turn or blow up do so at 0, where floats can follow them closely.
_NEAR_ZERO = np.append(np.outer([-1, 1], np.logspace(-300, -4, 297)), 0)
# Past the bulk of X, where there is no mass to speak of, g is followed for this many turns.
_FAR_TURNS = 4
_FAR = np.append(1.02 ** np.arange(1, 500) - 1, 2.0 ** np.arange(15, 990))
_CLOSER = 4.0 ** -np.arange(1, 24)
_NEGLIGIBLE_MASS = 1e-9


class Branches:
    """g with its rounding error, a grid `x`, and its values `y` there.

    `starts` has the place in the grid where each branch starts, and where the last one ends. `ends`
    has two rows: the place of each branch's lowest value, and of its highest. `far_tails` follows
    X as far as its log density goes, where `g` may be slow or fail.
    """

    def __init__(self, source: Distribution, g: Function, far_tails: bool) -> None:
        self.g, x, y, starts = _cut(source, g, far_tails)
        self.monotone_pieces = _count_pieces(self.g, y)
        self.outermost = y[[[0, -1], [1, -2]]]  # the levels at the grid's ends, and beside them
        self.x, self.y = _crowded_towards(starts, self.g, x, y)
        self.starts = self.x.searchsorted(x[starts])
        ends = np.array([self.starts[:-1], self.starts[1:]])
        self.ends = np.where(self.y[ends[0]] <= self.y[ends[1]], ends, ends[::-1])

    def reaching(self, t: Floats) -> Iterator[tuple[Ints, Ints]]:
        """In batches, the pairs of a query and a branch that holds it, below its highest value."""
        bottoms, tops = self.y[self.ends, None]
        for start, stop in batches(t.size, 1000 * tops.size):
            numbers, rows = np.nonzero((bottoms <= t[start:stop]) & (t[start:stop] < tops))
            if rows.size:
                yield rows + start, numbers

    def brackets(self, t: Floats, numbers: Ints) -> tuple[Floats, Floats]:
        """The x and y of the grid points, on each of these branches, with y[0] <= t < y[1]."""
        low, high = self.ends[:, numbers]
        for _ in range(self.x.size.bit_length()):
            middle = (low + high) // 2
            is_below = self.y[middle] <= t
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        return self.x[[low, high]], self.y[[low, high]]

    def levels_near_ends(self, side: int, roundings: float) -> Floats:
        """side × g, this many roundings of x from each branch's bottom (side -1) or top (1)."""
        other, end = self.x[self.ends[::side]]
        step = roundings * np.maximum(self.g.epsilon * abs(end), 1e-280)
        return side * self.g(end + np.clip(other - end, -step, step))

    @np.errstate(invalid="ignore")
    def ends_at_pole(self, side: int) -> Bools:
        """For each branch. Towards a pole of g, even a logarithmic one, its steps do not shrink."""
        epsilon, level = self.g.epsilon, side * self.y[self.ends[::side][1]]
        near, middle, far, furthest = (
            self.levels_near_ends(side, k) for k in (64, 128, 256, epsilon**-0.5)
        )
        rise = near - middle
        is_real = (rise > 100 * epsilon * abs(near)) & (rise > 1e-4 * abs(near - furthest))
        is_steady = np.isinf(level) | (rise > 0.96 * (middle - far))
        return is_real & is_steady & (level - near > 4 * rise)


def _crowded_towards(starts: Ints, g: Function, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The grid with more points beside these, where a wide bracket would make a root slow."""
    ends, beside = np.append(starts[:-1], starts[1:]), np.append(starts[:-1] + 1, starts[1:] - 1)
    more = x[ends] + np.outer(_CLOSER, x[beside] - x[ends])
    values, (bottoms, tops) = g(more), np.sort([y[ends], y[beside]], axis=0)
    kept = (bottoms < values) & (values < tops)
    x, rows = np.unique(np.append(x, more[kept]), return_index=True)
    return x, np.append(y, values[kept])[rows]


def _cut(
    source: Distribution, given: Function, far_tails: bool
) -> tuple[Function, Floats, Floats, Ints]:
    g, x, y = _resolving_grid(source, given)
    (below, lower), (above, upper) = (_tail(source, g, x, side, far_tails) for side in (0, -1))
    x, y = np.concatenate([below[::-1], x, above]), np.concatenate([lower[::-1], y, upper])
    poles, turns = [place for place, _ in source.poles], _turning_points(g, x, y)
    stationary, stationary_blur = _stationary_points(g, x, y)
    if turns.size or stationary.size or poles:
        x, y = _defined(source, g, np.unique(np.concatenate([x, turns, stationary, poles])))
    cuts = np.minimum(x.searchsorted(np.append(stationary, poles)), x.size - 1)
    starts = np.union1d(_branch_starts(y), cuts)

    # sin(π) is 0, though the float nearest π misses. So is a level that only infinity would reach.
    ends, levels = x[starts], y[starts]
    blur = np.where(np.isin(ends, stationary), stationary_blur, 3 * g.epsilon * abs(ends))
    with np.errstate(invalid="ignore"):
        doubt = np.fmin(abs(g(ends - blur) - levels), abs(g(ends + blur) - levels))
        y[starts] = np.where(abs(levels - levels.round()) <= doubt, levels.round(), levels)
    for side, values in ((0, lower), (-1, upper)):
        if values.size and abs(values[-1]) < 1e-6 * abs(values[0]):
            y[side] = 0
    return g, x, y, starts


def _branch_starts(y: Floats) -> Ints:
    """The positions at which values start to rise, fall or stay level, and the last position."""
    direction = (y[1:] > y[:-1]).view(np.int8) - (y[1:] < y[:-1])
    return np.concatenate([[0], np.flatnonzero(direction[1:] != direction[:-1]) + 1, [y.size - 1]])


def _resolving_grid(source: Distribution, g: Function) -> tuple[Function, Floats, Floats]:
    breaks = source.thinned_breaks(_FIRST_POINTS // 3)
    near_zero = (breaks[-1] - breaks[0]) * _NEAR_ZERO
    near_zero = near_zero[(breaks[0] <= near_zero) & (near_zero <= breaks[-1])]
    points, turns = _FIRST_POINTS, 0
    while points < _MOST_POINTS and turns < _MOST_BRANCHES:
        grid = subdivided(breaks, points)
        g = g.measured(np.array_split(grid, 3)[1])  # in the bulk
        y = g(grid)
        turns = _count_pieces(g, y)
        if turns == _count_pieces(g, np.append(y[:-1:3], y[-1])):
            return g, *_defined(source, g, np.union1d(grid, near_zero))
        points *= 3
    raise ValueError(
        "g turns too often where the density has mass; it must be monotone on a few thousand "
        "pieces at most, so bound the density"
    )


def _count_pieces(g: Function, y: Floats) -> int:
    """How often values rise or fall. The stairs that rounding makes of a slow rise are one."""
    y = y[_informative(g, y, middles=False)]
    return _branch_starts(np.append(y[:1], y[1:][y[1:] != y[:-1]])).size - 1


def _informative(g: Function, y: Floats, middles: bool = True) -> Ints:
    """Which values to keep: of a stretch that is level to rounding, the ends and the middle.

    The others would look like turns. The middle has the true level, which the ends miss.
    """
    rows = np.flatnonzero(y == y)
    y, level = y[rows], np.zeros(rows.size + 1, dtype=bool)
    with np.errstate(invalid="ignore", over="ignore"):
        level[1:-1] = (abs(y[1:] - y[:-1]) < 8 * g.epsilon * abs(y[1:])) | (y[1:] == y[:-1])
    kept, ends = ~(level[1:] & level[:-1]), np.flatnonzero(level[1:] != level[:-1])
    first, last = ends[::2], ends[1::2]
    kept[(first + last) // 2] |= middles
    # Two points that all but coincide must not cut a branch.
    twins = first[(last == first + 1) & (first > 0) & (last < y.size - 1)]
    kept[twins[(y[twins] > y[twins - 1]) == (y[twins + 2] > y[twins + 1])]] = False
    return rows[kept]


def _defined(source: Distribution, g: Function, x: Floats) -> tuple[Floats, Floats]:
    """The points at which g is defined, and its values. It must be, wherever X has mass."""
    y = g(x)
    lost = np.isnan(y)
    cells = np.flatnonzero(lost[:-1] & lost[1:])
    if cells.size:
        masses = source.cdf(x[cells + 1]) - source.cdf(x[cells])
        if masses.sum() > _NEGLIGIBLE_MASS:
            raise ValueError(
                f"g is undefined near {x[cells[masses.argmax()]]:.6g}, where the density has "
                "mass; define it there, or bound the density"
            )
    kept = _informative(g, y)
    return x[kept], y[kept]


def _tail(
    source: Distribution, g: Function, x: Floats, side: int, far_tails: bool
) -> tuple[Floats, Floats]:
    """The grid continued outwards from `x[side]`, until the density underflows; and g there."""
    span = x[-1] - x[0]
    far = x[side] + (span if side else -span) * _FAR[: _FAR.searchsorted(1e300 / max(span, 1))]
    is_positive = source.logpdf(far) > -np.inf if far_tails else source.pdf(far) > 0
    far = far[: np.append(is_positive, False).argmin()]
    values = g(far)
    rows = _informative(g, values[: np.append(np.isfinite(values), False).argmin()])
    rows = rows[: _branch_starts(values[rows])[: _FAR_TURNS + 1][-1] + 1]
    return far[rows], values[rows]


def _turning_points(g: Function, x: Floats, y: Floats) -> Floats:
    """The extremes and poles of `g` that its values on the grid bracket."""
    turns = _branch_starts(y)[1:-1]
    sign = np.where((y[turns] > y[turns - 1]) | (y[turns] > y[turns + 1]), 1, -1)
    return maxima(lambda t, sign: sign * g(t), x[turns - 1], x[turns], x[turns + 1], sign)


def _stationary_points(g: Function, x: Floats, y: Floats) -> tuple[Floats, float]:
    """Where g stands still without turning, as x³ does at 0; and how far off those may be."""
    with np.errstate(all="ignore"):
        rises = y[1:] - y[:-1]
        secants = rises / (x[1:] - x[:-1])
        # Two cells from a cubic's halt, the secant is at least seven times that across it.
        dips = (secants[:-4] / secants[2:-2] > 3) & (secants[4:] / secants[2:-2] > 3)
        cells = np.flatnonzero(dips) + 2
        cells = cells[abs(rises[cells]) > 100 * g.epsilon * abs(y[cells])]
        before, after = (secants[cells + step] / secants[cells] for step in (-1, 1))
        cells = cells[(before > 1) & (after >= 1)]
    width = x[cells + 1] - x[cells]
    brackets = x[cells - 1], x[cells], x[cells + 2]
    stationary = maxima(lambda t, h: -abs(g(t + h) - g(t - h)), *brackets, width)
    return stationary, 1e-4 * width.max(initial=0)
