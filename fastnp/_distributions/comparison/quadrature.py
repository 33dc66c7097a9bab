"""Adaptive integration over many pieces at once, out to infinity and up to poles.

Each piece gets the rule of Clenshaw and Curtis (1960), whose error shows in its highest Chebyshev
coefficients. Its nodes include the piece's ends, so no jump can hide beside one. Towards infinity
or a pole the pieces are geometric shells, and the transformation of Shanks (1955) sums those that
floats cannot reach, or shows that they diverge.

SciPy's rules would not do. `tanhsinh` and `cubature` have no node at a piece's ends, so both can
report success across a jump; neither sums the mass that floats cannot reach; and on thousands of
pieces both are over a hundred times slower.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from fastnp._core.errors import ConvergenceError
from fastnp._core.progress import batches
from fastnp._types import Floats

Integrand = Callable[[Floats], Floats]
Limits = tuple[float, float]
Pole = tuple[float, int]  # a place, and the side of it: -1 or 1

# The relative error that is promised. Refinement aims this much lower, for errors are estimates.
TOLERANCE, _SAFETY = 1e-6, 1e-3
# Pieces that may be open at once, beyond a few for each one given. Noise soon needs more.
_SPARE_PIECES = 30_000
# A piece this many floats wide is not split, and one of a few floats is rounding.
_NARROWEST, _SLIVER = 256, 4
_SHELL_RATIO, _FAR_SHELLS = 4.0, 60
# The numbers of last shells that a series is continued from. More can follow more powers at once,
# but may reach back to a jump.
_WINDOWS = (4, 8, 12, 16)
# Shells stop this many floats from a pole, where the rounding of their nodes can still be undone.
_POLE_FLOATS = 2.0**17
# How much more error rounding causes a few floats from a pole than it does elsewhere.
_POLE_ROUNDING = 1e4
# Shells whose ratio falls faster than this may yet turn and converge, as a log-normal's do.
_STEADY = 1e-3


@np.errstate(all="ignore")
def integrate(
    f: Integrand, breaks: Floats, limits: Limits, poles: Iterable[Pole] = (), *, atol: float = 0.0
) -> float:
    """The integral of a non-negative `f`, or infinity. Errors below `atol` do not matter.

    `breaks` are finite, and close enough that no feature falls between nodes. `f` may be unbounded
    at `poles`.
    """
    low, high = limits
    edges = np.union1d(breaks.clip(low, high), [end for end in limits if math.isfinite(end)])
    # One sliver counts for nothing, but a row of them is a piece.
    slivers = _floats_between(edges[:-1], edges[1:]) <= _SLIVER
    edges = np.delete(edges, 1 + np.flatnonzero(slivers[:-1] & slivers[1:]))
    span = max(np.ptp(edges), np.ptp(breaks), _POLE_FLOATS * math.ulp(edges[0]))
    shells = {
        (place, side): _shells_towards(place, side, edges, span)
        for place, side in [(-math.inf, 1), (math.inf, -1), *poles]
        if (low <= place < high if side > 0 else low < place <= high)
    }
    edges = np.unique(np.concatenate([edges, *shells.values()]))
    left, right = edges[:-1], edges[1:]
    for (place, _), cuts in shells.items():
        if cuts.size:  # the series stands for what lies past the last shell
            kept = (right <= min(place, cuts[-1])) | (left >= max(place, cuts[-1]))
            left, right = left[kept], right[kept]
    parts, error = _refined(f, left, right, atol)

    total, worst_pole = float(parts.sum()), (0.0, 0.0)
    negligible = _SAFETY**2 * TOLERANCE * total + atol
    for (place, side), cuts in shells.items():
        starts = left.searchsorted(cuts[-_WINDOWS[-1] - 2 :])
        terms = np.array([parts[min(ends) : max(ends)].sum() for ends in pairwise(starts)])
        rest, rest_error = _series_remainder(terms, negligible)
        total += rest
        if math.isinf(place):
            error += rest_error
            continue
        if rest == rest_error == 0:  # nothing was seen on the way, so look closer still
            step = (cuts[-1] - place) / 64 if cuts.size else side * 64 * math.ulp(place)
            rest_error = f(np.array([place + step]))[0] * abs(step) - _POLE_ROUNDING * atol
        worst_pole = max(worst_pole, (rest_error, place))

    if worst_pole[0] > TOLERANCE * total + atol:
        raise ConvergenceError(
            f"a density rises too sharply at {worst_pole[1]:.12g} for the floats there to follow "
            "it; shift the densities so that this point is 0"
        )
    if error > TOLERANCE * total + atol:
        raise ConvergenceError(
            f"the integral is about {total:.3g}, but its error may be {error:.1g}; the densities "
            "are too rough or too noisy, so pass bounds that leave out such places"
        )
    return total


def subdivided(breaks: Floats, points: int) -> Floats:
    """The breaks, with each piece cut evenly so that there are at least `points` in all."""
    parts = math.ceil(points / (breaks.size - 1))
    return np.unique(np.linspace(breaks[:-1], breaks[1:], parts + 1))


def _shells_towards(place: float, side: int, edges: Floats, span: float) -> Floats:
    """The edges of shells that lead to infinity or a pole; none if too few fit to show a power."""
    if math.isinf(place):
        outermost = edges[0] if side > 0 else edges[-1]
        return outermost - side * span * _SHELL_RATIO ** np.arange(-5, _FAR_SHELLS)
    distances = (edges - place) * side
    nearest = distances[distances > 0].min(initial=span)
    least = max(_POLE_FLOATS * math.ulp(place), nearest * 2.0**-40, span * 1e-100)
    count = int(math.log(max(min(distances.max(), span) / least, 1), _SHELL_RATIO))
    if count < _WINDOWS[0] + 2:
        return np.empty(0)
    return place + side * least * _SHELL_RATIO ** np.arange(count - 1, -1, -1)


def _series_remainder(terms: Floats, negligible: float) -> tuple[float, float]:
    """The sum of what follows these terms, and its error: how far it moves with the last term."""
    estimates = []
    for window in _WINDOWS:
        last = terms[-window - 1 :]
        if last.size > window and last.all() and negligible < last[-1] < math.inf:
            rest = _shanks(last[1:])
            error = abs(_shanks(last[:-1]) - last[-1] - rest) if rest < math.inf else math.inf
            estimates.append((error, rest))
    error, rest = min(estimates, default=(0.0, 0.0))
    if rest == math.inf and np.diff(np.log(terms[-3:]), 2).item() < -_STEADY:
        return 0.0, math.inf
    return rest, error


def _shanks(terms: Floats) -> float:
    """The sum of what follows these terms, by a linear recurrence of half their number.

    Each power of the distance gives the recurrence a root, which a logarithm makes double.
    """
    scaled, length = terms / terms[-1], terms.size // 2
    earlier = np.lib.stride_tricks.sliding_window_view(scaled[:-1], length)[:, ::-1]
    weights = np.linalg.lstsq(earlier, scaled[length:], rcond=1e-12)[0]
    # A logarithm can make terms grow for a while, though the power beside it wins in the end.
    shrinking = scaled[-1] < (1 - 1e-4) * scaled[-2]
    if not shrinking and np.abs(np.roots([1, *-weights])).max() > 1 - 1e-3:
        return math.inf
    rest = weights @ scaled[::-1][:length].cumsum() / (1 - weights.sum())
    return float(terms[-1] * max(rest, 0))


def _refined(f: Integrand, left: Floats, right: Floats, atol: float) -> tuple[Floats, float]:
    """The integral over each piece, and the summed error, after splitting those that need it."""
    parts, owners, error = np.zeros(left.size), np.arange(left.size), 0.0
    # Pieces are only ever many because they are narrow, and then few nodes are enough.
    order = 16 if left.size < 2000 else 8 if left.size < 100_000 else 4
    while left.size:
        values, errors = np.zeros((2, left.size))
        floats = _floats_between(left, right)
        wide = np.flatnonzero(floats > _SLIVER)
        for start, stop in batches(wide.size, 300 * order):
            rows = wide[start:stop]
            values[rows], errors[rows] = _clenshaw_curtis(f, left[rows], right[rows], order)
        if not math.isfinite(values.sum()):
            return np.full(parts.size, math.inf), 0.0
        # A piece that spans decades can be far too high at first, and must not loosen the rest.
        total = parts.sum() + np.fmax(values - errors, 0).sum()
        allowed = _SAFETY * (TOLERANCE * total + atol) / (left.size + 20)
        split = (errors > allowed) & (floats > _NARROWEST)
        if 4 * split.sum() > _SPARE_PIECES + 4 * parts.size:
            split[:] = False
        parts += np.bincount(owners[~split], values[~split], parts.size)
        error += errors[~split].sum()
        cuts = np.linspace(left[split], right[split], 5, axis=1)
        left, right, owners = cuts[:, :-1].ravel(), cuts[:, 1:].ravel(), owners[split].repeat(4)
    return parts, error


def _floats_between(left: Floats, right: Floats) -> Floats:
    return (right - left) / np.spacing(np.maximum(-left, right))


def _clenshaw_curtis(
    f: Integrand, left: Floats, right: Floats, order: int
) -> tuple[Floats, Floats]:
    """The integral over each piece, and its error. Arrays have a row for each node."""
    nodes, weights, highest, differentiator = _rule(order)
    width, floats = right - left, _floats_between(left, right)
    # The outer nodes move just inside, to take the piece's own side of a jump.
    inset = width * np.maximum(1e-12, 2 / floats)
    t = np.clip(left + width * nodes, left + inset, right - inset)
    heights = f(t.T.ravel()).reshape(t.T.shape).T.copy()  # in order, which suits a KDE
    for end, inner in ((0, 1), (-1, -2)):
        np.copyto(heights[end], heights[inner], where=~np.isfinite(heights[end]))
    # Each node was rounded to a float. The slope carries its height back to its place.
    moved = ((t - left) / width - nodes) * (differentiator @ heights)
    heights -= np.where(np.isfinite(moved) & (floats > _NARROWEST), moved, 0)
    # Where between two floats a jump lies cannot be known, and makes this difference.
    noise = np.ptp(heights, axis=0) * np.minimum(1 / floats, 1e-4)
    # Magnitudes are added, since the signed errors of several jumps can cancel.
    errors = np.abs(highest @ heights).mean(axis=0) - noise
    return np.maximum((heights * weights).sum(axis=0), 0) * width, np.maximum(errors, 0) * width


@functools.cache
def _rule(order: int) -> tuple[Any, ...]:
    """Nodes and weights on [0, 1]; and what turns heights into high coefficients, and slopes."""
    x = chebyshev.chebpts2(order + 1)
    coefficients = np.linalg.inv(chebyshev.chebvander(x, order))
    weights: Any = chebyshev.chebval(1, chebyshev.chebint(coefficients, lbnd=-1, scl=0.5))
    slopes = chebyshev.chebvander(x, order - 1) @ chebyshev.chebder(coefficients, scl=2)
    return (1 + x[:, None]) / 2, weights[:, None], coefficients[order // 2 + 1 :], slopes
