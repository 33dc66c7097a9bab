"""Small programmes with no penalty, one or thousands at a time.

A compiled descent tells which rows are in doubt. HiGHS finds the vertex on those, for many
programmes in one block-diagonal solve, and each duality gap is then measured on all the rows.
"""

from __future__ import annotations

import functools

import numpy as np

from fastnp._core.design import ABSENT, DenseDesign
from fastnp._loops.groups.quantile import Blocks, Lines, certify, screen
from fastnp._loops.groups.tables import RESOLUTION, GroupRows
from fastnp._programs import highs
from fastnp._programs.certificate import TOLERANCE
from fastnp._programs.program import QuantileProgram, Solution
from fastnp._programs.rows import ROUNDING
from fastnp._types import Floats, Ints

# The descent is the quicker way up to this many values in the design, and this many columns.
_MOST_VALUES, _MOST_COLUMNS = 1 << 15, 16
_ROWS_EACH = 2  # that HiGHS gets for each coefficient
# Nearer than this to 0 or 1, a level's multipliers would be lost in the tolerances.
_LEAST_LEVEL = 1e-4


def most_rows(size: int, levels: Floats) -> int:
    """The longest programme of `size` coefficients that counts as small, at these levels."""
    tail = min(min(level, 1 - level) for level in levels.tolist())
    ordinary = size <= _MOST_COLUMNS and tail >= _LEAST_LEVEL
    return _MOST_VALUES // size if ordinary else 0


def as_one_group(design: DenseDesign, y: Floats, weights: Floats | None, most: int) -> GroupRows:
    """The rows of a design that has its intercept, before they are centred and scaled."""
    x = np.ascontiguousarray(design.values)
    resolution, offsets = np.full(x.shape[1] + 1, RESOLUTION), np.array([0, y.size])
    return GroupRows(x, y, ABSENT if weights is None else weights, offsets, resolution, False, most)


def solve_small(program: QuantileProgram) -> Solution | None:
    """The certified optimum, or `None` if the programme is not small and ordinary."""
    design, levels, ordering = program.design, program.quantiles, program.ordering
    plain = not program.penalties and program.shape is None and program.solver == "auto"
    if not (plain and isinstance(design, DenseDesign) and design.intercept):
        return None
    most = most_rows(size := design.shape[1], levels)
    if program.y.size > most or not (ordering is None or isinstance(ordering, str)):
        return None
    rows = as_one_group(design, program.y, program.weights, most)
    lines = solve_lines(rows, 0, 1, levels, ordering is not None)
    if not lines.solved[0]:
        return None
    coef, (centre, factor) = lines.coef[0], design.standard()
    coef[:, 0] += coef[:, 1:] @ (centre - lines.centres[0, :-1])
    coef[:, 1:] /= factor
    aliased, strengths = np.zeros(size, dtype=bool), np.empty((0, levels.size))
    return Solution(coef, lines.loss[0], lines.gap.item(), aliased, strengths)


def solve_lines(rows: GroupRows, first: int, last: int, levels: Floats, ordered: bool) -> Lines:
    """The groups `first:last`. If `ordered`, one whose curves meet is left unsolved."""
    count, size = last - first, rows.x.shape[1] + 1
    shape = count, levels.size, _ROWS_EACH * size
    lines = Lines(
        np.zeros(count, dtype=bool), np.zeros((count, size)), np.zeros((*shape[:2], size)),
        np.zeros(shape[:2]), np.zeros(count),
    )  # fmt: skip
    blocks = Blocks._make(map(np.zeros, (shape, shape, shape, (*shape, size), (*shape[:2], size))))
    loaded = min(rows.offsets.item(last) - rows.offsets.item(first), count * rows.most)
    factors, multipliers = np.empty((count, size + 1)), np.empty((levels.size, loaded))
    screen(rows, first, levels, lines, factors, multipliers, blocks)
    if not (posed := np.count_nonzero(lines.solved)):
        return lines
    chosen = slice(None) if posed == count else lines.solved
    cost, lower, upper, entries, target = (each[chosen].ravel() for each in blocks)
    pattern = _block_pattern(posed * levels.size, size)
    vertex = highs.solve(highs.LinearProgram(cost, lower, upper, *pattern, entries, target))
    if vertex is None:
        lines.solved[:] = False
        return lines
    lines.coef[chosen] = vertex.coef.reshape(posed, -1, size)
    certify(rows, first, levels, ordered, (TOLERANCE, ROUNDING), factors, multipliers, lines)
    return lines


@functools.lru_cache(maxsize=16)
def _block_pattern(count: int, size: int) -> tuple[Ints, Ints]:
    """Where each column starts, and the row of each entry, for dense blocks down the diagonal."""
    rows = np.arange(count * size).reshape(count, 1, size).repeat(_ROWS_EACH * size, axis=1)
    return np.arange(0, rows.size + 1, size), rows.ravel()
