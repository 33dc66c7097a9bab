"""The bandwidth of Sheather and Jones (1991), and its search on small samples of equal weight.

ψ_r is the integral of p·p^(r), and `psi(data, r, h)` estimates its size at the pilot bandwidth h.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastnp._loops.arrays.root import find_root
from fastnp._loops.compiler.build import as_helper, formula, helper, loop
from fastnp._loops.compiler.lanes import LANES
from fastnp._loops.kernels.cells import cell_width, sorted_moments
from fastnp._loops.kernels.pairs import DISTANCES, difference_moments, pair_sum
from fastnp._types import Floats, Ints

ROUGHNESS = 1 / (2 * math.sqrt(math.pi))  # the integral of the Gaussian's square
ROOT_TOLERANCE = 1e-9
# No density is best estimated with more robust scales than this, or with fewer than the second.
WIDEST, NARROWEST = 4.0, 1e-14
# The robust scale is set aside when the data occupies less than this share of it.
LEAST_OCCUPIED = 1 / 8
# Values this close, as a share of their spread, differ only as 0.1 + 0.2 does from 0.3.
ARITHMETIC_NOISE = 1e-11
# A point mass has more rows than this, which is no whole number, so that no rounding can decide.
LEAST_MASS = 5.1
# Point masses start to shrink h, by a tenth, once they hold this many pairs for each row.
PAIRS_A_ROW = 4.0
# Between this and its reciprocal, no square of the data overflows or loses digits.
_LEAST_SPAN = 1e-100
_WIDTHS_KEPT = 4

_sorted_moments = as_helper(sorted_moments)
_difference_moments = as_helper(difference_moments)
_pair_sum = as_helper(pair_sum)


@formula
def sheather_jones(
    psi: Callable[..., float], data: Any, n: float, floor: float, widest: float
) -> float:
    """Solve their equation, with the constants of R's bw.SJ, in units of the data's scale."""
    ratio = psi(data, 4, 1.24 * n ** (-1 / 7)) / psi(data, 6, 1.23 * n ** (-1 / 9))
    start = 1.144 * n**-0.2
    limits = math.log(floor / 2 / start), math.log(widest / start)
    given = psi, data, n, ratio, start
    return max(
        start * math.exp(find_root(_excess, math.log(2), ROOT_TOLERANCE, limits, given)), floor
    )


@formula
def optimal_bandwidth(n: float, psi4: float) -> float:
    """That of the least asymptotic risk."""
    return (ROUGHNESS / (n * psi4)) ** 0.2


@formula
def _excess(position: float, psi: Any, data: Any, n: float, ratio: float, start: float) -> float:
    h = start * math.exp(position)
    pilot = 1.357 * (ratio * h**5) ** (1 / 7)
    return math.log(optimal_bandwidth(n, psi(data, 4, pilot) * n / (n - 1)) / h)


@loop(writes="bandwidths")
def plain_bandwidths(
    part: int, start: int, stop: int, ends: Ints, values: Floats, offsets: Ints, sizes: Ints,
    bandwidths: Floats,
) -> None:  # fmt: skip
    """Each sorted group's bandwidth; or NaN if ties, gaps or its units call for more care."""
    most = 0
    for group in range(ends[start], ends[stop]):
        most = max(most, sizes[group])
    widths, tables = np.empty(_WIDTHS_KEPT), np.empty((_WIDTHS_KEPT, DISTANCES, LANES))
    cells = np.empty(most), np.empty((most, 1, LANES)), np.empty((1, 0))
    for group in range(ends[start], ends[stop]):
        x, bandwidths[group] = values[offsets[group] : offsets[group] + sizes[group]], np.nan
        if x.size < 2 or not _LEAST_SPAN < x[-1] - x[0] < 1 / _LEAST_SPAN:
            continue
        scale = min(_deviation(x), (_quantile(x, 0.75) - _quantile(x, 0.25)) / 1.349)
        if scale > _LEAST_SPAN:
            for k in range(_WIDTHS_KEPT):
                widths[k] = 0.0
            data = x, scale, widths, tables, cells
            h = sheather_jones(_psi, data, float(x.size), NARROWEST, WIDEST)
            if ROUGHNESS / _psi(data, 0, 2 * h) >= LEAST_OCCUPIED and _ties_are_light(x, scale * h):
                bandwidths[group] = scale * h


@formula
def _psi(data: Any, order: int, h: float) -> float:
    x, scale, widths, tables, (edges, moments, ones) = data
    width = cell_width(scale * h)
    kept = math.frexp(width)[1] & (_WIDTHS_KEPT - 1)
    differences = tables[kept, : int(min((x[-1] - x[0]) / width + 2, DISTANCES))]
    if widths[kept] != width:
        widths[kept], count = width, _sorted_moments(x, ones, width, edges, moments)
        for distance in range(len(differences)):
            for k in range(LANES):
                differences[distance, k] = 0.0
        _difference_moments(edges[:count], moments, width, float(x.size), differences)
    return abs(_pair_sum(differences, order, width / (scale * h))) / h ** (order + 1)


@helper()
def _deviation(x: Floats) -> float:
    mean = squares = 0.0
    for value in x:
        mean += (value - x[0]) / x.size
    for value in x:
        squares += (value - x[0] - mean) ** 2
    return math.sqrt(squares / (x.size - 1))


@helper()
def _quantile(x: Floats, level: float) -> float:
    """Measured from the least value, so that an offset costs no digits."""
    place = level * (x.size - 1)
    rank = int(place)
    return x[rank] - x[0] + (x[rank + 1] - x[rank]) * (place - rank)


@helper()
def _ties_are_light(x: Floats, h: float) -> bool:
    """Whether no point mass can matter, and the data's median step is under two bandwidths."""
    noise = ARITHMETIC_NOISE * (x[3 * (x.size - 1) // 4] - x[(x.size - 1) // 4])
    first, before, gap, pairs, balance, distinct = 0, 0, 0.0, 0, 0, 0
    for stop in range(1, x.size + 1):
        if stop == x.size or x[stop] - x[stop - 1] > noise:
            count = stop - first
            pairs += count * count if count > LEAST_MASS else 0
            balance += min(before, count) * (1 if gap <= 2 * h else -1)
            first, before, distinct = stop, count, distinct + 1
            gap = x[min(stop, x.size - 1)] - x[stop - 1]
    return distinct == x.size or (pairs < PAIRS_A_ROW * x.size and balance >= 0)
