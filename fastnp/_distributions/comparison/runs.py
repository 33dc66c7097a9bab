"""A function of a random variable, cut into runs on which it is monotone and regular.

A run ends wherever the density of g(X) can be singular: where g turns or stands still, at a pole
of the density of X, and at the ends of its support.
"""

from __future__ import annotations

import numpy as np

from fastnp._distributions.comparison.inversion import Function, highest_points
from fastnp._distributions.comparison.laws import Law
from fastnp._distributions.comparison.quadrature import subdivided
from fastnp._types import Floats, Ints

# g is first looked at on this many points; they are trebled until a third of them show every turn.
_FIRST_POINTS, _MOST_POINTS = 12_000, 400_000
_MOST_RUNS = 5000
# Most functions that turn or blow up do so at 0, where floats can follow them closely.
_NEAR_ZERO = np.append(np.outer([-1, 1], np.logspace(-300, -4, 297)), 0)
# Past the bulk of X, where there is no mass to speak of, g is followed for this many turns.
_FAR_TURNS = 4
_FAR = np.append(1.02 ** np.arange(1, 500) - 1, 2.0 ** np.arange(15, 990))
_NEGLIGIBLE_MASS = 1e-9


def find_runs(source: Law, given: Function, deep: bool) -> tuple[Function, Floats, Floats, Ints]:
    """g with its rounding error, a grid x, g(x), and where each run starts and the last ends.

    `deep` follows the tails of X as far as its log density goes, where `g` may be slow or fail.
    """
    g, x, y = _resolving_grid(source, given)
    (below, lower), (above, upper) = (_tail(source, g, x, side, deep) for side in (0, -1))
    x, y = np.concatenate([below[::-1], x, above]), np.concatenate([lower[::-1], y, upper])
    poles, turns = [place for place, _ in source.poles], _turning_points(g, x, y)
    halts, halt_blur = _halts(g, x, y)
    if turns.size or halts.size or poles:
        x, y = _defined(source, g, np.unique(np.concatenate([x, turns, halts, poles])))
    cuts = np.minimum(x.searchsorted(np.append(halts, poles)), x.size - 1)
    starts = np.union1d(_run_starts(y), cuts)

    # sin(π) is 0, though the float nearest π misses. So is a level that only infinity would reach.
    ends, levels = x[starts], y[starts]
    blur = np.where(np.isin(ends, halts), halt_blur, 3 * g.epsilon * abs(ends))
    with np.errstate(invalid="ignore"):
        doubt = np.fmin(abs(g(ends - blur) - levels), abs(g(ends + blur) - levels))
        y[starts] = np.where(abs(levels - levels.round()) <= doubt, levels.round(), levels)
    for side, values in ((0, lower), (-1, upper)):
        if values.size and abs(values[-1]) < 1e-6 * abs(values[0]):
            y[side] = 0
    return g, x, y, starts


def _run_starts(y: Floats) -> Ints:
    """The positions at which values start to rise, fall or stay level, and the last position."""
    direction = (y[1:] > y[:-1]).view(np.int8) - (y[1:] < y[:-1])
    return np.concatenate([[0], np.flatnonzero(direction[1:] != direction[:-1]) + 1, [y.size - 1]])


def _resolving_grid(source: Law, g: Function) -> tuple[Function, Floats, Floats]:
    breaks = source.thinned_breaks(_FIRST_POINTS // 3)
    near_zero = (breaks[-1] - breaks[0]) * _NEAR_ZERO
    near_zero = near_zero[(breaks[0] <= near_zero) & (near_zero <= breaks[-1])]
    points, turns = _FIRST_POINTS, 0
    while points < _MOST_POINTS and turns < _MOST_RUNS:
        grid = subdivided(breaks, points)
        g = g.measured(np.array_split(grid, 3)[1])  # in the bulk
        y = g(grid)
        turns = count_pieces(g, y)
        if turns == count_pieces(g, np.append(y[:-1:3], y[-1])):
            return g, *_defined(source, g, np.union1d(grid, near_zero))
        points *= 3
    raise ValueError(
        "g turns too often where the density has mass; it must be monotone on a few thousand "
        "pieces at most, so bound the density"
    )


def count_pieces(g: Function, y: Floats) -> int:
    """How often values rise or fall. The stairs that rounding makes of a slow rise are one."""
    y = y[_informative(g, y, middles=False)]
    return _run_starts(np.append(y[:1], y[1:][y[1:] != y[:-1]])).size - 1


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
    # Two points that all but coincide must not cut a run.
    twins = first[(last == first + 1) & (first > 0) & (last < y.size - 1)]
    kept[twins[(y[twins] > y[twins - 1]) == (y[twins + 2] > y[twins + 1])]] = False
    return rows[kept]


def _defined(source: Law, g: Function, x: Floats) -> tuple[Floats, Floats]:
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


def _tail(source: Law, g: Function, x: Floats, side: int, deep: bool) -> tuple[Floats, Floats]:
    """The grid continued outwards from `x[side]`, until the density underflows; and g there."""
    span = x[-1] - x[0]
    far = x[side] + (span if side else -span) * _FAR[: _FAR.searchsorted(1e300 / max(span, 1))]
    is_positive = source.logpdf(far) > -np.inf if deep else source.pdf(far) > 0
    far = far[: np.append(is_positive, False).argmin()]
    values = g(far)
    rows = _informative(g, values[: np.append(np.isfinite(values), False).argmin()])
    rows = rows[: _run_starts(values[rows])[: _FAR_TURNS + 1][-1] + 1]
    return far[rows], values[rows]


def _turning_points(g: Function, x: Floats, y: Floats) -> Floats:
    """The extremes and poles of `g` that its values on the grid bracket."""
    turns = _run_starts(y)[1:-1]
    sign = np.where((y[turns] > y[turns - 1]) | (y[turns] > y[turns + 1]), 1, -1)[:, None]
    return highest_points(lambda t: sign * g(t), x[turns - 1], x[turns], x[turns + 1])


def _halts(g: Function, x: Floats, y: Floats) -> tuple[Floats, float]:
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
    width = (x[cells + 1] - x[cells])[:, None]
    brackets = x[cells - 1], x[cells], x[cells + 2]
    halts = highest_points(lambda t: -abs(g(t + width) - g(t - width)), *brackets)
    return halts, 1e-4 * width.max(initial=0)
