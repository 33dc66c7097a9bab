"""Gaussian sums from the moments of cells: the fast Gauss transform (Greengard and Strain, 1991).

For a point at offset s in one cell and a query at offset g in a cell d before it, the kernel is
f(d + s - g) = Σ f^(j+k)(d)·s^k/k!·(-g)^j/j!. So the moments of the cells within reach give one
polynomial in g for all the queries in a cell.
"""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.arrays.search import first_beyond
from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.compiler.lanes import LANES, load, powers, spread, store, total
from fastnp._loops.kernels.cells import BATCH, find_cells, find_slot
from fastnp._loops.kernels.series import (
    FACTORIALS,
    PER_FACTORIAL,
    Profile,
    gaussian_series,
    times_line,
)
from fastnp._types import Floats

# The terms of a Taylor series, which set its error. A cell keeps as many as fit in its lanes.
TERMS = 12
# The derivatives that a product of the two series needs.
ORDERS = TERMS + LANES
# By Cramér's bound on Hermite functions, the two series miss at most this multiple of
# (cell width)^TERMS·exp(-z²/4).
_TRUNCATION = 2.5 * 0.5**TERMS / math.sqrt(math.factorial(TERMS))
_ROUNDING = 1e-14


@loop(writes="derivatives errors")
def tabulate(profile: Profile, step: float, derivatives: Floats, errors: Floats) -> None:
    """For cells `step` wide in z, fill (distance, power, order) and each distance's error."""
    cells_in_reach = errors.size // 2
    series = np.empty(ORDERS)
    error = abs(profile.height) * (_TRUNCATION * step**TERMS + _ROUNDING)
    for distance in range(errors.size):
        z = (distance - cells_in_reach) * step
        errors[distance] = error * math.exp(-(max(abs(z) - step, 0.0) ** 2) / 4)
        gaussian_series(profile, z, math.exp(-z * z / 2), step, series)
        for power in range(derivatives.shape[1]):
            for k in range(ORDERS):
                derivatives[distance, power, k] = series[k] * FACTORIALS[k]
            times_line(series, z * profile.scale, step * profile.scale)


@loop(writes="sums error")
def gaussian_sums(
    part: int,
    start: int,
    stop: int,
    edges: Floats,
    moments: Floats,
    width: float,
    derivatives: Floats,
    errors: Floats,
    t: Floats,
    slots: int,
    sums: Floats,
    error: Floats,
) -> None:
    """Fill `sums` (term, query), and `error` unless it is empty."""
    terms = sums.shape[0]
    reach = (errors.size // 2 + 2) * width
    low, high = edges[0] - reach, edges[-1] + reach
    # The polynomials of the cells met so far, forgotten whenever the table gets crowded. Row 0
    # holds zeros, for queries out of reach.
    rows, most = np.empty(slots, dtype=np.uint32), slots // 2
    known, known_errors = np.empty(most + 1), np.empty(most + 1)
    polynomials = np.empty((most + 1) * terms * LANES)
    known[0], known_errors[0] = np.nan, 0.0
    for term in range(terms):
        store(polynomials, term * LANES, spread(0.0))
    found = np.empty((3, BATCH))
    offsets, places = found[1], found[2].view(np.uint64)
    used = most
    for first in range(start, stop, BATCH):
        count = min(BATCH, stop - first)
        if used + count > most:
            for slot in range(slots):
                rows[slot] = 0
            used = 0
        find_cells(t, first, width, found)
        for i in range(count):
            edge, row = found[0, i], rows[places[i] & np.uint64(slots - 1)]
            if known[row] != edge:
                if not low <= edge <= high:
                    places[i], offsets[i] = 0, edge if np.isnan(edge) else 0.0
                    continue
                place = find_slot(rows, known, edge, places[i])
                if not rows[place]:
                    used += 1
                    rows[place], known[used] = used, edge
                    at = used * terms * LANES
                    known_errors[used] = _expand(
                        edges, moments, width, derivatives, errors, edge, polynomials, at
                    )
                row = rows[place]
            places[i] = row
        for term in range(terms):
            for i in range(count):
                polynomial = load(polynomials, (np.int64(places[i]) * terms + term) * LANES)
                sums[term, np.uint64(first + i)] = total(polynomial * powers(1.0, -offsets[i]))
        for i in range(count if error.size else 0):
            error[np.uint64(first + i)] = known_errors[places[i]]


@helper()
def _expand(
    edges: Floats,
    moments: Floats,
    width: float,
    derivatives: Floats,
    errors: Floats,
    edge: float,
    polynomials: Floats,
    row: int,
) -> float:
    """Write the polynomials in -g of the cell at `edge`, and return a bound on their error."""
    vectors, count, cells_in_reach = moments.shape[1], derivatives.shape[1], errors.size // 2
    per_width = 1 / width
    first = last = first_beyond(edges, 0, edge, -cells_in_reach * width)
    error = 0.0
    while last < edges.size and (edges[last] - edge) * per_width <= cells_in_reach:
        error += (
            moments[last, 0, 0] * errors[int((edges[last] - edge) * per_width) + cells_in_reach]
        )
        last += 1
    for term in range(vectors * count):
        vector, power = term // count, term % count
        polynomial = spread(0.0)
        for cell in range(np.uint64(first), np.uint64(last)):
            distance = int((edges[cell] - edge) * per_width) + cells_in_reach
            start = (distance * count + power) * ORDERS
            part = spread(0.0)
            for k in range(TERMS):
                moment = moments[cell, np.uint64(vector), k] * PER_FACTORIAL[k]
                part += load(derivatives, start + k) * moment
            polynomial += part
        store(polynomials, row + term * LANES, polynomial * load(PER_FACTORIAL, 0))
    return error
