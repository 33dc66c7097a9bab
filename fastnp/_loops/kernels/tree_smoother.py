"""The weights that a local polynomial gives to each point, however unequal the kernel's are.

In a gap or a tail, the second nearest point may weigh exp(-1000) of the nearest and still decide
the slope, which no sum of moments can see. Gaussian elimination on the design, with the heaviest
row as pivot, gives a Newton basis whose every term vanishes at the earlier pivots (Peters and
Wilkinson, 1970). Each normal equation is then divided by the weight of its pivot, in logarithms,
and is well conditioned.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.kernels.exponential import exponential
from fastnp._loops.kernels.tree_search import (
    LEAF,
    PROBE_ROWS,
    QUERY,
    REFERENCE,
    Boxes,
    Powers,
    Window,
    aim,
    compact_values,
    find_leaves,
    gaussian_logs,
)
from fastnp._types import Floats, Ints

# What remains of an entry after elimination is rounding if it is a smaller share than this.
_ALIASED = 1e-11
_LARGEST_EXPONENT = 700.0
# More than the rounding of a log kernel value, as a share of it.
_ROUNDING = 1e-12
# A float's bits, read as an integer, are nearly linear in its logarithm.
_LOG_PER_BIT = math.log(2) / 2**52
_BITS_OF_ONE = 1023 << 52


class SparseRows(NamedTuple):
    """A sparse matrix in CSR form, with e'(X'WX)⁻¹e for each row."""

    ends: Ints
    places: Ints  # positions in the tree
    entries: Floats
    inverses: Floats


@loop(writes="rows")
def smoother_rows(
    boxes: Boxes,
    window: Window,
    powers: Powers,
    log_weights: Floats,
    exponents: Ints,
    wanted: int,
    queries: Floats,
    skipped: Ints,
    rows: SparseRows,
) -> int:
    """Fill `rows` while there is room, and return the number of queries done.

    A row gives the coefficient of term `wanted` of the polynomial about the query, and is empty
    if the data cannot determine that. Each query ignores the point at its entry of `skipped`.
    """
    size, terms = log_weights.size, exponents.shape[0]
    (points, low, high, _), (widths, margin) = boxes, window
    probe, leaves = np.empty((PROBE_ROWS, widths.size)), np.empty(len(points), dtype=np.int64)
    logs, scratch = np.empty(size), np.empty(LEAF)
    basis, weighted = np.empty((terms, size)), np.empty((terms, size))
    target, pivots = np.empty(terms), np.empty(terms, dtype=np.int64)
    system = np.empty((terms, terms))
    for query in range(queries.shape[0]):
        start = rows.ends[query]
        if start + size > rows.places.size:
            return query
        places, entries = rows.places[start:], rows.entries[start:]
        log_scale = aim(probe, queries[query], boxes, widths, powers, leaves)
        floor, rounds = -1.25 * margin, 0
        while True:
            found, beyond = find_leaves(probe, low, high, widths, powers, floor, leaves)
            near = leaves[:found]
            count, left = _gather(probe, points, near, widths, powers, floor, scratch, places, logs)
            for i in range(count):
                logs[i] += log_weights[places[i]] if places[i] != skipped[query] else -np.inf
            _fill(probe, points, widths, places[:count], exponents, wanted, basis, target)
            faintest = _eliminate(logs[:count], basis, target, pivots)
            # The margin allows for the range of the weights, whose greatest is 1.
            if powers is not None or count == size or floor <= faintest - margin:
                break
            # Go just past the next point, since a crowd may lie behind it. Later, take strides.
            rounds += 1
            step = max(beyond, left) - 1.25 * margin if rounds <= 2 * terms else 4 * floor
            floor = max(min(step, floor) * (1 + _ROUNDING), faintest - margin)
        if pivots[wanted] < 0:
            count = 0
        inverse = _solve(logs[:count], basis, pivots, weighted, system, target, entries)
        rows.ends[query + 1], rows.inverses[query] = start + count, inverse * math.exp(-log_scale)
    return queries.shape[0]


@helper()
def _gather(
    probe: Floats,
    points: Floats,
    leaves: Ints,
    widths: Floats,
    powers: Powers,
    floor: float,
    scratch: Floats,
    places: Ints,
    logs: Floats,
) -> tuple[int, float]:
    """List the points that count, with their log kernel values; return the greatest left out."""
    count, left = 0, -np.inf
    for leaf in leaves:
        if powers is None:
            gaussian_logs(probe, points, leaf, 1.0, scratch)
        else:
            compact_values(probe, points, leaf, widths, powers, scratch)
        for i in range(min(LEAF, logs.size - leaf * LEAF)):
            if scratch[i] > (floor if powers is None else 0.0):
                places[count] = leaf * LEAF + i
                logs[count] = scratch[i] if powers is None else math.log(scratch[i])
                count += 1
            else:
                left = max(left, scratch[i])
    return count, left


@helper()
def _fill(
    probe: Floats,
    points: Floats,
    widths: Floats,
    places: Ints,
    exponents: Ints,
    wanted: int,
    basis: Floats,
    target: Floats,
) -> None:
    """Monomials about the reference, and their coefficients of term `wanted` about the query."""
    for term in range(target.size):
        target[term] = 1.0
        for i in range(places.size):
            basis[term, i] = 1.0
        for column in range(widths.size):
            origin, rate = probe[REFERENCE, column], 1 / widths[column]
            power, order = exponents[term, column], exponents[wanted, column]
            for _ in range(power):
                for i in range(places.size):
                    x = points[places[i] // LEAF, column, places[i] % LEAF]
                    basis[term, i] *= (x - origin) * rate
            for step in range(order):
                target[term] *= (power - step) / (step + 1) * rate
            for _ in range(power - order):
                target[term] *= (probe[QUERY, column] - origin) * rate


@helper()
def _eliminate(logs: Floats, basis: Floats, target: Floats, pivots: Ints) -> float:
    """Change to the Newton basis, and return the log weight that holds up its weakest term.

    A term that earlier ones already span has pivot -1.
    """
    faintest = 0.0
    for term in range(target.size):
        values = basis[term]
        pivot, best = -1, -np.inf
        for i in range(logs.size):
            bits = np.float64(abs(values[i])).view(np.int64)
            strength = logs[i] + 2 * _LOG_PER_BIT * (bits - _BITS_OF_ONE)
            if strength > best and bits:
                pivot, best = i, strength
        pivots[term], faintest = pivot, min(faintest, best)
        if pivot < 0:
            continue
        divisor = values[pivot]
        target[term] /= divisor
        for i in range(logs.size):
            values[i] /= divisor
        for later in range(term + 1, target.size):
            others = basis[later]
            factor = others[pivot]
            target[later] = _less(target[later], factor * target[term])
            for i in range(logs.size):
                others[i] = _less(others[i], factor * values[i])
    return faintest


@helper(inline=True)
def _less(value: float, part: float) -> float:
    """The difference, or exactly 0 if it is only rounding."""
    return value - part if abs(value - part) > _ALIASED * abs(value) else 0.0


@helper(reorder=True)
def _solve(
    logs: Floats,
    basis: Floats,
    pivots: Ints,
    weighted: Floats,
    system: Floats,
    target: Floats,
    entries: Floats,
) -> float:
    """Write each point's share in the estimate, and return e'(X'WX)⁻¹e. `target` is spent."""
    terms, count = target.size, logs.size
    for term in range(terms):
        is_used = count > 0 and pivots[term] >= 0
        log_scale = logs[pivots[term]] if is_used else 0.0
        for i in range(count):
            ratio = exponential(min(logs[i] - log_scale, _LARGEST_EXPONENT))
            weighted[term, i] = ratio * basis[term, i] if is_used else 0.0
        for other in range(terms):
            total = 0.0
            for i in range(count):
                total += weighted[term, i] * basis[other, i]
            system[other, term] = total
        if not is_used:
            system[term, term], target[term] = 1.0, 0.0
    inverse = 0.0
    for term in range(terms):  # Gauss-Jordan; a scaled positive definite matrix needs no pivots
        if count > 0 and pivots[term] >= 0 and target[term] != 0:  # or 0 meets infinity
            inverse += (target[term] * math.exp(-logs[pivots[term]] / 2)) ** 2 / system[term, term]
        for other in range(terms):
            factor = system[other, term] / system[term, term] if other != term else 0.0
            target[other] -= factor * target[term]
            for column in range(term, terms):
                system[other, column] -= factor * system[term, column]
    for i in range(count):
        entries[i] = 0.0
    for term in range(terms):
        share = target[term] / system[term, term]
        for i in range(count):
            entries[i] += share * weighted[term, i]
    return inverse
