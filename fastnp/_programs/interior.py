"""The interior point: it brings linear programmes close to their optimum, and solves the rest."""

from __future__ import annotations

import numpy as np
import scipy

from fastnp._core.options import require_memory
from fastnp._core.progress import batches
from fastnp._loops import program_interior as compiled
from fastnp._loops.program_normal import Envelope, Panels, pack
from fastnp._programs.rows import Point, Rows
from fastnp._types import Bools, Floats, Ints

# Gains are clipped to this many long steps, so that their squares cannot overflow.
_FARTHEST = 1e15
# Multiplications in a factorisation, past which a better order of the columns is looked for.
_WORTH_REORDERING = 1e7
# Starting threads repays only a long solve, and needs a second build of the loop.
_PARALLEL_WORK = 3e6


def interior_point(
    rows: Rows,
    linear: Floats,
    parts: Ints,
    reach: Floats,
    *,
    accuracy: float,
    least_mu: float = 0.0,
    iterations: int = 300,
) -> tuple[Point, Bools]:
    """Follow the central path from a step of zero, and tell which parts reached an optimum.

    The curves `parts[k, 0]:parts[k, 1]` form a programme of their own, and every row lies in one.
    `reach` is the size of a long step for each curve. The path starts at `least_mu` or above, and
    ends at `accuracy` times the cost of the rows that are nearest at the start.
    """
    width = linear.shape[1]
    order = _by_first_column(rows, width, linear.size)
    panels, envelope, position = _lay_out(rows, order, linear.size, parts * width)
    row_ends = np.searchsorted(rows.curve[order], parts)
    spans = np.column_stack([np.searchsorted(panels[0][:, 0], row_ends), row_ends, parts * width])

    farthest = _FARTHEST * reach.max()
    gain = np.minimum(np.maximum(rows.gain, -farthest), farthest)
    given = np.array([gain, rows.softness, rows.lower, rows.upper])
    state = np.empty(compiled.STATE_LINES * rows.size)
    control = np.zeros((len(parts), compiled.CONTROLS))
    blocks = []
    for (_, _, start, stop, first, last), own in zip(spans.tolist(), control, strict=True):
        block = state[compiled.STATE_LINES * start : compiled.STATE_LINES * stop]
        block = block.reshape(compiled.STATE_LINES, stop - start)
        given.take(order[start:stop], axis=1, out=block[: len(given)], mode="clip")
        own[compiled.REACH] = reach[first // width : last // width].max()
        compiled.prepare(block.ravel(), own, last - first, accuracy, least_mu)
        blocks.append(block)

    lengths = np.arange(1.0, linear.size + 1) - envelope[0]
    require_memory(lengths.sum(), "the design", "use fewer columns or fewer quantiles")
    matrix, (direction, step, moved) = np.empty(int(lengths.sum())), np.zeros((3, linear.size))
    moved[position] = linear.ravel()
    work = 15 * rows.size + rows.entries.size**2 / (10 * rows.size) + np.square(lengths).sum() / 4
    for start, stop in batches(iterations, work):
        compiled.advance(
            spans, panels, envelope, moved, state, matrix, direction, step, control, stop - start,
            work=10 * work if len(parts) > 1 and 10 * work > _PARALLEL_WORK else 0,
        )  # fmt: skip
        if control[:, compiled.STATUS].all():
            break

    values, residuals = np.empty((2, rows.size))
    values[order] = np.concatenate([block[compiled.VALUE] for block in blocks])
    residuals[order] = np.concatenate([block[compiled.RESIDUAL] for block in blocks])
    point = Point(step[position].reshape(linear.shape), values, residuals + (rows.gain - gain))
    return point, control[:, compiled.STATUS] == compiled.OPTIMAL


def _by_first_column(rows: Rows, width: int, size: int) -> Ints:
    """An order that keeps each curve's rows together, and among them those of one pattern."""
    first = rows.columns.take(rows.starts[:-1], mode="clip")
    key = first.clip(rows.curve * width, (rows.curve + 1) * width - 1)  # for empty rows
    return np.argsort(key.astype(np.min_scalar_type(size)), kind="stable")


def _lay_out(rows: Rows, order: Ints, size: int, parts: Ints) -> tuple[Panels, Envelope, Ints]:
    """Pack the rows, with each column at the position that makes the factorisation cheapest."""

    def attempt(position: Ints, columns: np.ndarray) -> tuple[float, Panels, Envelope, Ints]:
        table, packed = np.empty((rows.size, 5), dtype=np.int64), np.empty(rows.entries.size)
        firsts = np.arange(size)
        count = pack((rows.starts, columns, rows.entries), order, table, packed, firsts)
        lengths = np.arange(1, size + 1) - firsts
        offsets = np.cumsum(lengths) - lengths - firsts
        cost = np.square(lengths, dtype=float).sum()
        return cost, (table[:count], columns, packed), (firsts, offsets), position

    best = attempt(np.arange(size), rows.columns)
    if best[0] > _WORTH_REORDERING + rows.entries.size**2 / rows.size:
        part = np.searchsorted(parts.ravel(), np.arange(size), "right")
        for rank in _column_ranks(rows, size):
            position = np.argsort(np.lexsort((rank, part)))
            candidate = attempt(position, position.astype(np.uint32)[rows.columns])
            best = min(best, candidate, key=lambda layout: layout[0])
    return best[1:]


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
