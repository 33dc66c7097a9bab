"""Adaptive integration over many pieces at once, out to infinity and up to poles.

Each piece gets a Clenshaw-Curtis rule, whose error is judged by the rule on every other node. Its
nodes include the piece's ends, so no jump can hide beside one. Towards infinity or a pole the
pieces are geometric shells. Power laws, with or without a logarithm, make their integrals obey a
two-term recurrence, which sums the shells that floats cannot reach or shows that they diverge.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fastnp._core.errors import ConvergenceError
from fastnp._core.progress import batches
from fastnp._types import Floats

Integrand = Callable[[Floats], Floats]

_AIM, _PROMISE = 1e-9, 1e-6
_SHELL_RATIO = 4.0
_FAR_SHELLS = 30
# Shells stop this many floats from a pole, where the rounding of their nodes can still be undone.
_POLE_FLOATS = 2.0**17
_NARROWEST_FLOATS = 64
# Shells whose ratio drifts more than this may yet turn and converge, as a log-normal's do.
_STEADY = 1e-3
# Pieces that refinement may add, beyond a few for each one given.
_SPARE_PIECES = 50_000


def integrate(
    f: Integrand,
    breaks: Floats,
    limits: tuple[float, float],
    poles: Iterable[tuple[float, int]] = (),
    *,
    floor: float = 0.0,
) -> float:
    """The integral of a non-negative `f`, or infinity. Errors below `floor` do not matter.

    `breaks` are finite, and close enough that no feature falls between nodes. `poles` are the
    places where `f` may be unbounded, each with its side, -1 or 1.
    """
    low, high = limits
    edges = np.unique(
        np.append(breaks.clip(low, high), [end for end in limits if math.isfinite(end)])
    )
    # One sliver counts for nothing, but a row of them is a piece.
    slivers = np.diff(edges) <= 4 * _spacing(edges[:-1], edges[1:])
    edges = np.delete(edges, 1 + np.flatnonzero(slivers[:-1] & slivers[1:]))
    span = max(float(edges[-1] - edges[0]), 2**20 * math.ulp(edges[0]), np.ptp(breaks))
    outward = span * _SHELL_RATIO ** np.arange(-5, _FAR_SHELLS)
    ladders = [edges[0] - outward] * math.isinf(low) + [edges[-1] + outward] * math.isinf(high)
    # The ladders that the spacing of floats cuts short, and places nearer a pole than any ladder.
    gaps, coarse, probes = [], {}, []
    for pole, side in set(poles):
        if low <= pole <= high and pole != limits[side > 0]:
            ladder = _ladder(pole, side, edges, span)
            if ladder.size > 5:
                if abs(ladder[-1] - pole) < 2 * _POLE_FLOATS * math.ulp(pole):
                    coarse[len(ladders)] = pole
                ladders.append(ladder)
                gaps.append(sorted([pole, ladder[-1]]))
            else:
                probes.append((pole, side * _NARROWEST_FLOATS * math.ulp(pole)))
    edges = np.unique(np.concatenate([edges, *ladders, *gaps]))
    left, right = edges[:-1], edges[1:]
    for start, stop in gaps:
        kept = (right <= start) | (left >= stop)
        left, right = left[kept], right[kept]

    parts, error = _refined(f, left, right, floor)
    total = float(parts.sum())
    negligible, doubts = 1e-13 * total + 1000 * floor, []
    for number, ladder in enumerate(ladders):
        shells = itertools.pairwise(left.searchsorted(ladder[-6:]))
        last = np.array([parts[min(ends) : max(ends)].sum() for ends in shells])
        rest = _remainder(last[1:], negligible)
        if number in coarse and not rest:
            probes.append((coarse[number], (ladder[-1] - coarse[number]) / 64))
        elif number in coarse and (doubt := _doubt(last, rest)):
            doubts.append((doubt, coarse[number]))
            rest = rest if doubt < math.inf else 0.0
        total += rest
    with np.errstate(all="ignore"):
        for pole, step in probes:  # where rounding alone gives far more than it does elsewhere
            doubts.append((f(np.array([pole + step]))[0] * abs(step) - 1e7 * floor, pole))
    for doubt, pole in doubts:
        if doubt > _PROMISE * total + 1000 * floor:
            raise ConvergenceError(
                f"a density rises too sharply at {pole:.12g} for the floats there to follow it; "
                "shift the densities so that this point is 0"
            )
    if math.isfinite(total) and error > _PROMISE * total + 1000 * floor:
        raise ConvergenceError(
            f"the integral is about {total:.3g}, but its error may be {error:.1g}; the densities "
            "are too rough or too noisy, so pass bounds that leave out such places"
        )
    return total


def _ladder(pole: float, side: int, edges: Floats, span: float) -> Floats:
    """Points that close in on a pole, from the furthest that lies within the edges."""
    distances = (edges - pole) * side
    nearest = distances[distances > 0].min(initial=span)
    least = max(_POLE_FLOATS * math.ulp(pole), nearest * 2.0**-40, span * 1e-100)
    reach = min(distances.max(), span)
    count = int(math.log(reach / least, _SHELL_RATIO)) if reach > least else 0
    return pole + side * least * _SHELL_RATIO ** np.arange(count - 1, -1, -1)


def _remainder(shells: Floats, negligible: float) -> float:
    """The sum of the shells after these four."""
    if not negligible < shells[-1] < math.inf or not shells.all():
        return 0.0
    a, b, c, d = shells / shells[-1]
    near, far = np.linalg.lstsq([[b, a], [c, b]], [c, d], rcond=1e-10)[0]
    # A logarithm can make shells grow for a while, though the power beside it wins in the end.
    if d > (1 - 1e-4) * c and np.abs(np.roots([1, -near, -far])).max() > 1 - 1e-3:
        return math.inf
    return float(shells[-1] * max(0, (near * d + far * (c + d)) / (1 - near - far)))


def _doubt(shells: Floats, rest: float) -> float:
    """The error in `rest`, the sum after five shells that may stop short of a pole's power law."""
    if rest < math.inf:
        # The same sum from one shell further off, whose error is larger in proportion.
        return abs(_remainder(shells[:-1], 0) - shells[-1] - rest) / _SHELL_RATIO
    with np.errstate(all="ignore"):
        return 0.0 if abs(np.diff(np.log(shells[-3:]), 2)[0]) < _STEADY else math.inf


def _refined(f: Integrand, left: Floats, right: Floats, floor: float) -> tuple[Floats, float]:
    """The integral over each piece, and the summed error, after splitting those that need it."""
    parts, owners = np.zeros(left.size), np.arange(left.size)
    # Pieces are only ever many because they are narrow, and then few nodes are enough.
    order = 16 if left.size < 2000 else 8 if left.size < 100_000 else 4
    budget, settled_error = _SPARE_PIECES + 4 * left.size, 0.0
    while left.size:
        values, errors = _apply_rule(f, left, right, order)
        if not math.isfinite(values.sum()):
            return np.full(parts.size, math.inf), 0.0
        # A piece that spans decades can be far too high at first, and must not loosen the rest.
        total = parts.sum() + np.fmax(values - errors, 0).sum()
        allowed = (_AIM * total + floor) / (left.size + 20)
        split = (errors > allowed) & (right - left > 4 * _NARROWEST_FLOATS * _spacing(left, right))
        budget -= 4 * int(split.sum())
        split &= budget > 0
        parts += np.bincount(owners[~split], values[~split], parts.size)
        settled_error += errors[~split].sum()
        if not split.any():
            break
        cuts = _cut(left[split], right[split], 4)
        left, right, owners = cuts[:, :-1].ravel(), cuts[:, 1:].ravel(), owners[split].repeat(4)
    return parts, settled_error


def _spacing(left: Floats, right: Floats) -> Floats:
    return np.spacing(np.maximum(-left, right))


def _apply_rule(f: Integrand, left: Floats, right: Floats, order: int) -> tuple[Floats, Floats]:
    """The integral over each piece, and its error."""
    results, spacing = np.zeros((2, left.size)), _spacing(left, right)
    # A sliver between two roundings of one point is no part of either side.
    wide = np.flatnonzero(right - left > 4 * spacing)
    for start, stop in batches(wide.size, 300 * order):
        rows = wide[start:stop]
        with np.errstate(all="ignore"):
            results[:, rows] = _integrals(f, left[rows], right[rows], spacing[rows], order)
    return results[0], results[1]


def _integrals(
    f: Integrand, left: Floats, right: Floats, spacing: Floats, order: int
) -> tuple[Floats, Floats]:
    """As `_apply_rule`, with a row for each node so that NumPy's inner loops are long."""
    nodes, weights, contrast, differentiator = _rule(order)
    width = right - left
    # The outer nodes move just inside, to take the piece's own side of a jump.
    inset = np.maximum(1e-12 * width, 2 * spacing)
    t = np.minimum(np.maximum(left + width * nodes, left + inset), right - inset)
    heights = f(t.T.ravel()).reshape(t.T.shape).T.copy()  # in order, which suits a KDE
    for end, inner in ((0, 1), (-1, -2)):
        np.copyto(heights[end], heights[inner], where=~np.isfinite(heights[end]))
    # Each node was rounded to a float. The slope carries its height back to its place.
    moved = ((t - left) / width - nodes) * (differentiator @ heights)
    heights -= np.where(np.isfinite(moved) & (width > 4 * _NARROWEST_FLOATS * spacing), moved, 0)
    # Where between two floats a jump lies cannot be known, and makes this difference.
    noise = (heights.max(axis=0) - heights.min(axis=0)) * np.minimum(spacing, 1e-4 * width)
    values, errors = (heights * weights).sum(axis=0), abs((heights * contrast).sum(axis=0))
    return np.maximum(values, 0) * width, np.maximum(errors * width - noise, 0)


@functools.cache
def _rule(order: int) -> tuple[Any, ...]:
    """Columns of nodes, weights and the error's weights; and the matrix from values to slopes."""
    chebyshev, degrees = np.polynomial.chebyshev, np.arange(order + 1)
    x, moments = chebyshev.chebpts2(order + 1), np.zeros(order + 1)
    moments[::2] = 1 / (1 - degrees[::2] ** 2)
    fit, coarse = (np.linalg.inv(chebyshev.chebvander(t, t.size - 1)) for t in (x, x[::2]))
    weights, contrast = moments @ fit, moments @ fit
    contrast[::2] -= moments[: len(coarse)] @ coarse
    slopes = chebyshev.chebvander(x, order - 1) @ chebyshev.chebder(fit, scl=2)
    return (1 + x[:, None]) / 2, weights[:, None], contrast[:, None], slopes


def subdivided(breaks: Floats, points: int) -> Floats:
    """The breaks, with each piece cut evenly so that there are at least `points` in all."""
    parts = -(-points // (breaks.size - 1))
    return np.unique(_cut(breaks[:-1], breaks[1:], parts))


def _cut(left: Floats, right: Floats, parts: int) -> Floats:
    """A row of even cuts for each piece, with both its ends."""
    cuts = left[:, None] + (right - left)[:, None] * (np.arange(parts + 1) / parts)
    cuts[:, -1] = right
    return cuts
