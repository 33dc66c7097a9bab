"""The interior point: it brings linear programmes close to their optimum, and solves the rest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy

from fastnp._core.options import require_memory
from fastnp._core.progress import batches
from fastnp._loops.programs import interior as compiled
from fastnp._loops.programs import normal
from fastnp._loops.programs.rows import Columns
from fastnp._programs.rows import Point, Rows
from fastnp._types import Bools, Floats, Ints

# Bounds, and gains in long steps, are clipped to where their products cannot overflow.
_NARROWEST, _WIDEST, _FARTHEST = 1e-60, 1e60, 1e15
# The path is joined at this share of the median row's cost, or higher if steps there are short.
_FIRST_MU = 0.1
# A step of this many long steps shows that a sample's programme is unbounded.
_RUNAWAY = 1e3
_MOST_STEPS, _MOST_SAMPLE_STEPS = 300, 150
# Multiplications in a factorisation, past which a better order of the columns is looked for.
_WORTH_REORDERING = 1e7


class _Layout(NamedTuple):
    """Rows in panels, and the envelope of their normal equations."""

    table: normal.Table
    columns: Columns
    entries: Floats
    firsts: Ints
    offsets: Ints
    position: Ints  # of each column
    cost: float  # of a factorisation


def interior_point(
    rows: Rows,
    linear: Floats,
    parts: Ints,
    reach: Floats,
    *,
    accuracy: float,
    least_mu: float = 0.0,
    enough_mu: float = 0.0,
    softness: float = 0.0,
    lucky: Bools | None = None,
) -> tuple[Point, Bools]:
    """Follow the central path from a step of zero, and tell which parts reached an optimum.

    The curves `parts[k, 0]:parts[k, 1]` form a programme of their own, and every row lies in one.
    `reach` is the size of a long step for each curve. The path starts at `least_mu` or above, and
    ends at `accuracy` times the cost of the rows that are nearest at the start, or under
    `enough_mu` once rounding shortens the steps. No row is stiffer than one over `softness`, which
    squared terms need lest they be lost to rounding.

    If the rows are a sample, `lucky` marks those among the first that were drawn by luck. Once many
    of them have changed sides, the answer can only be a better guess, and the path ends early.
    """
    width = linear.shape[1]
    order = _by_first_column(rows, width, linear.size)
    layout = _lay_out(rows, order, linear.size, parts * width)
    row_ends = np.searchsorted(rows.curve[order], parts)
    tiles = np.cumsum((row_ends[:, 1] - row_ends[:, 0]) // compiled.TILE + 1)
    panel_ends = np.searchsorted(layout.table[:, normal.ROW].view(np.int64), row_ends)
    spans = np.column_stack([panel_ends, row_ends, parts * width, np.append(0, tiles[:-1])])

    given, farthest = np.zeros((5, rows.size)), _FARTHEST * reach.max()
    np.minimum(np.maximum(rows.gain, -farthest), farthest, out=given[0])
    given[1] = rows.softness
    np.minimum(np.maximum(rows.lower, -_WIDEST), -_NARROWEST, out=given[2])
    np.maximum(np.minimum(rows.upper, _WIDEST), _NARROWEST, out=given[3])
    if lucky is not None:
        given[4, : lucky.size] = np.sign(rows.gain[: lucky.size]) * lucky
    clipped, given = rows.gain - given[0], given.take(order, axis=1)

    control = np.zeros((len(parts), compiled.CONTROLS))
    first_mu, nearest = _path_ends(given, spans[:, 2:6], least_mu)
    control[:, compiled.FIRST_MU], control[:, compiled.LAST_MU] = first_mu, accuracy * nearest
    control[:, compiled.ENOUGH_MU] = np.maximum(accuracy * nearest, enough_mu)
    control[:, compiled.REACH] = longest = reach[parts[:, 0]] if len(parts) > 1 else reach.max()
    control[:, compiled.LONGEST] = np.inf if lucky is None else _RUNAWAY * longest
    control[:, compiled.SOFTNESS] = softness

    cells = int(layout.offsets[-1]) + linear.size
    require_memory(cells, "the design", "use fewer columns or fewer quantiles")
    long = layout.table[:, normal.COUNT] > 1
    side = int(layout.table[:, normal.LENGTH].max(where=long, initial=0)) + 2
    direction, step, moved = np.zeros((3, linear.size))
    moved[layout.position] = linear.ravel()
    answers = np.empty((2, rows.size))
    arguments = (
        spans, *layout[:5], given, moved, np.zeros((tiles[-1], compiled.TILE_STATE)),
        np.zeros((3, rows.size)), np.zeros(cells), np.zeros((side, normal.LONGEST_PANEL)),
        np.zeros((side, side)), direction, step, control, answers,
    )  # fmt: skip
    work = 15 * rows.size + rows.entries.size**2 / (10 * rows.size) + layout.cost / 4
    work += 100 * (len(layout.table) + linear.size)
    for start, stop in batches(_MOST_STEPS if lucky is None else _MOST_SAMPLE_STEPS, work):
        compiled.advance(*arguments, stop - start)
        if control[:, compiled.STATUS].all():
            break

    values, residuals = np.empty((2, rows.size))
    values[order], residuals[order] = answers
    point = Point(step[layout.position].reshape(linear.shape), values, residuals + clipped)
    return point, control[:, compiled.STATUS] == compiled.OPTIMAL


def _path_ends(given: Floats, spans: Ints, least_mu: float) -> tuple[Floats, Floats]:
    """For each part, the μ to start at, and the cost of its nearest few rows."""
    gain, _, lower, upper, _ = given
    width = upper - lower
    costs = np.abs(gain) * np.where(width < compiled.MOST_ROOM, width, 1)
    middle, nearest = np.zeros((2, len(spans)))
    for part, (start, stop, left, right) in enumerate(spans.tolist()):
        if stop > start:
            half = (stop - start) // 2
            own, few = np.partition(costs[start:stop], half), min(3 * (right - left), half)
            middle[part], nearest[part] = own[half], np.partition(own[: half + 1], few)[few]
    first = np.maximum(_FIRST_MU * middle, max(least_mu, 1e-20))
    return first, np.maximum(nearest, 1e-8 * first)


def _by_first_column(rows: Rows, width: int, size: int) -> Ints:
    """An order that keeps each curve's rows together, and among them those of one pattern."""
    first = rows.columns.take(rows.starts[:-1], mode="clip")
    key = first.clip(rows.curve * width, (rows.curve + 1) * width - 1)  # for empty rows
    return np.argsort(key.astype(np.min_scalar_type(size)), kind="stable")


def _lay_out(rows: Rows, order: Ints, size: int, parts: Ints) -> _Layout:
    """Pack the rows, with each column at the position that makes the factorisation cheapest."""

    def attempt(position: Ints, columns: Columns) -> _Layout:
        table = np.empty((rows.size, normal.TABLE_COLUMNS), dtype=np.uint64)
        packed, firsts = np.empty(rows.entries.size), np.arange(size)
        count = normal.pack((rows.starts, columns, rows.entries), order, table, packed, firsts)
        lengths = np.arange(1, size + 1) - firsts
        offsets, cost = lengths.cumsum() - lengths - firsts, np.square(lengths, dtype=float).sum()
        return _Layout(table[:count], columns, packed, firsts, offsets, position, cost)

    best = attempt(np.arange(size), rows.columns)
    if best.cost > _WORTH_REORDERING + rows.entries.size**2 / rows.size:
        part = np.searchsorted(parts.ravel(), np.arange(size), "right")
        for rank in _column_ranks(rows, size):
            position = np.argsort(np.lexsort((rank, part)))
            candidate = attempt(position, position.astype(np.uint32)[rows.columns])
            best = min(best, candidate, key=lambda layout: layout.cost)
    return best


def _column_ranks(rows: Rows, size: int) -> tuple[Ints, Ints]:
    """Two orders: by the number of neighbours, and a narrow band before the columns with many."""
    pattern = scipy.sparse.csr_array(
        (np.ones(rows.columns.size, dtype=bool), rows.columns.view(np.int32), rows.starts),
        shape=(rows.size, size),
    )
    graph = (pattern.T @ pattern).tocsr()
    degrees = np.diff(graph.indptr)
    few = np.flatnonzero(degrees <= 10 * np.median(degrees[degrees > 0]))
    band = scipy.sparse.csgraph.reverse_cuthill_mckee(graph[few][:, few], symmetric_mode=True)
    banded = np.full(size, size)
    banded[few[band]] = np.arange(few.size)
    return degrees, banded
