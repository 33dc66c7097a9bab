"""Small quantile programmes, one for each group: what HiGHS gets, and the proof of its answer."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastnp._loops.compiler.build import lean, loop
from fastnp._loops.groups.descent import TILT, begin, descend
from fastnp._loops.groups.tables import (
    GroupRows,
    dot,
    extremes,
    load,
    new_table,
    orthonormalise,
    shift_and_scale,
    subtract,
)
from fastnp._types import Bools, Floats, Ints

_FEW = 9  # rows that a centre and a scale are read from
# Beside an x this many scales from the centre, the other rows would be lost in the tolerances.
_OUTLIER = 1e5
# Curves that come this close, in units of y's scale, need rows that keep them in order.
_TOUCHING = 1e-9


class Blocks(NamedTuple):
    """For each group and level, the programme of the few rows nearest the curve."""

    cost: Floats  # (groups, q, rows)
    lower: Floats
    upper: Floats
    entries: Floats  # (groups, q, rows, p)
    target: Floats  # (groups, q, p)


class Lines(NamedTuple):
    """Certified optima, for the groups that are `solved`."""

    solved: Bools
    centres: Floats  # (groups, d + 1): of x, and then of y
    coef: Floats  # (groups, q, p): for 1 and x less its centre
    loss: Floats  # (groups, q)
    gap: Floats  # (groups,): relative


@loop(writes="lines factors multipliers blocks")
def screen(
    rows: GroupRows,
    first: int,
    levels: Floats,
    lines: Lines,
    factors: Floats,
    multipliers: Floats,
    blocks: Blocks,
) -> None:
    """Standardise the groups from `first` on, and find their multipliers and their blocks."""
    size, place = rows.x.shape[1] + 1, 0
    table = new_table(rows, first, first + len(factors))
    tableau, scratch = np.empty_like(table), np.empty((4, table.shape[1]))
    basis, near = np.empty(size, np.int64), np.empty(blocks.cost.shape[2], np.int64)
    combinations = np.empty((size, size))
    for group in range(len(factors)):
        count = load(rows, first + group, table)
        if count <= size or not _find_units(table, count, lines.centres, factors, group, scratch):
            continue
        _standardise(table, count, lines.centres, factors, group)
        begin(table, count, tableau, basis)
        if not orthonormalise(tableau, size, count, combinations):
            continue
        begin(table, count, tableau, basis)
        for q in range(levels.size):
            if not descend(tableau, count, levels[q], basis, scratch):
                break
            _nearest(tableau, count, basis, near, scratch)
            _pose(table, levels[q], near, scratch, blocks, group, q)
            for j in range(size):  # without the last row, and within their bounds
                weight, free = table[size + 1, basis[j]], scratch[3, basis[j]]
                free -= TILT * tableau[j, count]
                scratch[3, basis[j]] = min(max(free, weight * (levels[q] - 1)), weight * levels[q])
            for i in range(count):
                multipliers[q, np.uint64(place + i)] = scratch[3, i]
        else:
            lines.solved[group] = True
            place += count


@lean()
def _find_units(
    table: Floats, count: int, centres: Floats, factors: Floats, group: int, scratch: Floats
) -> bool:
    """The median of a few rows, and a power of two for their median distance from it.

    The last factor is for the weights.
    """
    size, few = len(table) - 2, min(count, _FEW)
    for j in range(size):
        for k in range(few):
            _insert(scratch, k, table[j + 1, (2 * k + 1) * count // (2 * few)])
        centres[group, j] = centre = scratch[0, few // 2]
        apart = 0
        for k in range(few):
            scratch[1, k] = abs(scratch[0, k] - centre)
        for k in range(few):
            if scratch[1, k]:
                _insert(scratch, apart, scratch[1, k])
                apart += 1
        low, high = extremes(table, j + 1, count)
        scale = scratch[0, (apart - 1) // 2] if apart else (high - low or 1.0)
        for i in range(0 if 2 * apart >= few else count):  # mostly one value, and perhaps outliers
            scale = min(scale, abs(table[j + 1, i] - centre) or scale)
        if j < size - 1 and high - low > _OUTLIER * scale:
            return False
        factors[group, j] = math.ldexp(1.0, -math.frexp(scale)[1])
    factors[group, size] = count / dot(table, 0, size + 1, count)
    return True


@lean(inline=True)
def _insert(scratch: Floats, count: int, value: float) -> None:
    """Add a value to the sorted first line, without a branch."""
    for k in range(count):
        scratch[0, k], value = min(scratch[0, k], value), max(scratch[0, k], value)
    scratch[0, count] = value


@lean()
def _standardise(table: Floats, count: int, centres: Floats, factors: Floats, group: int) -> None:
    for j in range(len(table) - 1):
        centre = centres[group, j] if j < centres.shape[1] else 0.0
        shift_and_scale(table, j + 1, centre, factors[group, j], count)


@lean()
def _nearest(tableau: Floats, count: int, basis: Ints, near: Ints, scratch: Floats) -> None:
    """The basis, and then the rows nearest the curve; -1 once there are no more."""
    size = len(basis)
    for i in range(count):
        scratch[0, i] = abs(tableau[size, i])
    for k in range(near.size):
        near[k], least = basis[k] if k < size else -1, np.inf
        for i in range(0 if k < size else count):
            if scratch[0, i] < least:
                near[k], least = i, scratch[0, i]
        if near[k] >= 0:
            scratch[0, near[k]] = np.inf


@lean()
def _pose(
    table: Floats, level: float, near: Ints, scratch: Floats, blocks: Blocks, group: int, q: int
) -> None:
    """The `near` rows must balance the others, whose multipliers are held."""
    size = len(table) - 2
    for k in range(near.size):
        row = near[k]
        if row >= 0:
            weight = table[size + 1, row]
            blocks.cost[group, q, k] = table[size, row]
            blocks.lower[group, q, k] = weight * (level - 1)
            blocks.upper[group, q, k] = weight * level
            for j in range(size):
                blocks.entries[group, q, k, j] = table[j, row]
                blocks.target[group, q, j] += table[j, row] * scratch[3, row]


@loop(writes="lines")
def certify(
    rows: GroupRows,
    first: int,
    levels: Floats,
    ordered: bool,
    tolerances: tuple[float, float],
    factors: Floats,
    multipliers: Floats,
    lines: Lines,
) -> None:
    """Measure the duality gap on all the rows, and put the coefficients in the data's units.

    `tolerances` holds the relative gap allowed, and the rounding of a residual. If `ordered`, each
    curve must lie above the one before.
    """
    (tolerance, rounding), size, place = tolerances, rows.x.shape[1] + 1, 0
    table = new_table(rows, first, first + len(factors))
    work = np.empty((4, table.shape[1]))  # residuals, the sizes of their terms, multipliers, before
    for group in range(len(factors)):
        if not lines.solved[group]:
            continue
        count = load(rows, first + group, table)
        _standardise(table, count, lines.centres, factors, group)
        unit = 1 / factors[group, size - 1]
        for q in range(levels.size):
            largest = 1.0
            for i in range(count):
                work[3, i], work[0, i], work[1, i] = work[0, i], table[size, i], 1.0
                work[2, i] = multipliers[q, np.uint64(place + i)]
            infeasibility = 0.0
            for j in range(size):
                coef = lines.coef[group, q, j]
                infeasibility += abs(_take_off(table, j, coef, work, count))
                largest = max(largest, abs(coef))
                lines.coef[group, q, j] *= unit * (factors[group, j - 1] if j else 1.0)
            lines.coef[group, q, 0] += lines.centres[group, size - 1]
            loss, gap, mass = _gap(table, work, count, levels[q], rounding)
            # Outliers in y swell the loss, and must not loosen the proof.
            holds = gap <= tolerance * min(loss, mass * largest)
            lines.solved[group] &= holds and infeasibility <= tolerance * mass
            if ordered and q:
                subtract(work, 3, 1.0, 0, count)
                lines.solved[group] &= extremes(work, 3, count)[0] > _TOUCHING
            lines.loss[group, q] = loss * unit / factors[group, size]
            relative = (gap / loss if gap else 0.0) + infeasibility / mass
            lines.gap[group] = max(lines.gap[group], relative)
        place += count


@lean(reorder=True)
def _take_off(table: Floats, line: int, coef: float, work: Floats, count: int) -> float:
    """Take a column's term off the residuals, and give its sum under the multipliers."""
    total = 0.0
    for i in range(count):
        work[0, i] -= coef * table[line, i]
        work[1, i] += abs(coef * table[line, i])
        total += work[2, i] * table[line, i]
    return total


@lean(reorder=True)
def _gap(
    table: Floats, work: Floats, count: int, level: float, rounding: float
) -> tuple[float, float, float]:
    """The loss, the gap as a sum of terms that are never negative, and the multipliers' size."""
    loss, gap, mass, weights = 0.0, 0.0, 0.0, len(table) - 1
    for i in range(count):
        residual, multiplier = work[0, i], work[2, i]
        score = table[weights, i] * (level - (residual < 0))
        loss += score * residual
        excess = abs(residual) - rounding * work[1, i]
        gap += 0.0 if excess <= 0 else abs(score - multiplier) * excess
        mass += abs(multiplier)
    return loss, gap, max(mass, 1.0)
