"""The interior point: it brings linear programmes close to their optimum, and solves the rest.

This is the Frisch-Newton method of Portnoy and Koenker (1997), on sparse rows. The steps themselves
are in `_loops/programs/interior.py`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy

from fastnp._core.options import require_memory
from fastnp._core.progress import batches
from fastnp._loops.programs import interior as compiled
from fastnp._loops.programs import normal
from fastnp._loops.programs.rows import Columns
from fastnp._programs.rows import ROUNDING, Point, Rows, Subproblem, coef_scale, largest_entries
from fastnp._types import Bools, Floats, Ints

# Bounds, and responses in long steps, are clipped to where their products cannot overflow.
_NARROWEST, _WIDEST, _FARTHEST = 1e-60, 1e60, 1e15
# The path is joined at this share of the median row's cost, or higher if steps there are short.
_FIRST_SHARE = 0.1
# The least μ to join it at, if the optimum may be far off and if it is near.
_COLD_MU, _WARM_MU = 0.1, 1e-20
# The nearest rows may cost nothing, so they count as at least this share of that μ.
_LEAST_NEAREST = 1e-8
# Tied rows stall the path near this μ, so short steps under it are the end.
_STALLED_MU = 1e-15
# Beside squares, every row has this much dual regularisation in the Newton steps, lest the
# slightest square be lost to rounding: a share of that square's own, within two limits.
_REGULARISATION_SHARE, _REGULARISATION_LIMITS = 1e-13, (1e-12, 1e-8)
# A step of this many long steps shows that a sample's programme is unbounded.
_RUNAWAY = 1e3
_MOST_STEPS, _MOST_SAMPLE_STEPS = 300, 150
# Multiplications in a factorisation, past which a better order of the columns is looked for.
_WORTH_REORDERING = 1e7
_MANY_NEIGHBOURS = 10  # times a typical column's


class Arrangement(NamedTuple):
    """Rows and columns in the order that makes the normal equations cheapest."""

    layout: normal.Layout
    order: Ints  # of the rows
    position: Ints  # of each column
    cells: int  # in the envelope
    cost: float  # of a factorisation


def interior_point(
    problem: Subproblem,
    accuracy: float,
    *,
    cold: bool,
    by_chance: Bools | None = None,
) -> tuple[Point, Bools]:
    """Follow the central path from a step of zero, and tell which curves reached an optimum.

    `cold` says that the optimum may be far off. The path ends at `accuracy` times the cost of the
    rows that are nearest at the start.

    If the rows are a sample, `by_chance` marks those among the first that were not certain to be
    drawn. Once many of them have changed sides, the path ends early, at a mere guess.
    """
    (rows, factors), linear, parts = _unscaled(problem), problem.linear, problem.parts()
    layout, order, position, cells, cost = arrange(problem._replace(rows=rows))
    row_ends = np.searchsorted(rows.curve[order], parts)
    tiles = np.cumsum((row_ends[:, 1] - row_ends[:, 0]) // compiled.TILE + 1)
    panel_ends = np.searchsorted(layout.table[:, normal.ROW].view(np.int64), row_ends)
    column_ends = parts * linear.shape[1]
    spans = np.column_stack([panel_ends, row_ends, column_ends, np.append(0, tiles[:-1])])

    scales = coef_scale(problem.origin)
    costs = _costs(rows, _FARTHEST * scales.max(), by_chance)
    clipped, costs = rows.response - costs[compiled.RESPONSE], costs.take(order, axis=1)
    first_mu, nearest = _path_ends(costs, spans[:, 2:6], _COLD_MU if cold else _WARM_MU)
    scales = scales.max() if problem.joint else scales[problem.active]
    control = np.zeros((len(parts), compiled.CONTROLS))
    control[:, compiled.FIRST_MU], control[:, compiled.LAST_MU] = first_mu, accuracy * nearest
    control[:, compiled.STALLED_MU] = np.maximum(accuracy * nearest, _STALLED_MU)
    control[:, compiled.COEF_SCALE] = scales
    control[:, compiled.LONGEST_STEP] = np.inf if by_chance is None else _RUNAWAY * scales
    if rows.quadratic:
        least = _REGULARISATION_SHARE * rows.regularisation.max()
        control[:, compiled.LEAST_REGULARISATION] = np.clip(least, *_REGULARISATION_LIMITS)

    long = layout.table[:, normal.COUNT] > 1
    side = int(layout.table[:, normal.LENGTH].max(where=long, initial=0)) + 2
    direction, step, arranged_linear = np.zeros((3, linear.size))
    arranged_linear[position] = linear.ravel()
    work = compiled.Workspace(
        tiles=np.zeros((tiles[-1], compiled.TILE_STATE)),
        vectors=np.zeros((3, rows.size)),
        matrix=np.zeros(cells),
        panel=np.zeros((side, normal.LONGEST_PANEL)),
        products=np.zeros((side, side)),
        direction=direction,
        step=step,
        answers=np.empty((2, rows.size)),
    )
    nanoseconds = 15 * rows.size + rows.entries.size**2 / (10 * rows.size) + cost / 4
    nanoseconds += 100 * (len(layout.table) + linear.size)
    steps = _MOST_STEPS if by_chance is None else _MOST_SAMPLE_STEPS
    for start, stop in batches(steps, nanoseconds):
        compiled.advance(layout, spans, costs, arranged_linear, work, control, stop - start)
        if (control[:, compiled.STATUS] != compiled.RUNNING).all():
            break

    multipliers, residuals = np.empty((2, rows.size))
    multipliers[order], residuals[order] = work.answers
    reached = problem.active.copy()
    reached[problem.active] = control[:, compiled.STATUS] == compiled.OPTIMAL
    step = step[position].reshape(linear.shape)
    return Point(step, multipliers * factors, (residuals + clipped) / factors), reached


def _unscaled(problem: Subproblem) -> tuple[Rows, Floats | float]:
    """The rows times some factors, which undo their scaling where only one entry was large.

    Such a row, as with a code for "not known", drowns no other column in the normal equations.
    Scaled, it would leave its multiplier a long way to go.
    """
    rows = problem.rows
    if rows.scale.max(initial=1) == 1:
        return rows, 1.0
    largest = largest_entries(rows.starts, rows.entries)
    rest = np.maximum(rows.times(np.ones(problem.linear.size))[1] - largest, ROUNDING)
    factors = np.clip(largest / rest, 1, rows.scale)
    entries, response = rows.entries * factors.repeat(np.diff(rows.starts)), rows.response * factors
    lower, upper = rows.lower / factors, rows.upper / factors
    return rows._replace(entries=entries, response=response, lower=lower, upper=upper), factors


def _costs(rows: Rows, farthest: float, by_chance: Bools | None) -> Floats:
    costs = np.zeros((compiled.COSTS, rows.size))
    np.minimum(np.maximum(rows.response, -farthest), farthest, out=costs[compiled.RESPONSE])
    costs[compiled.REGULARISATION] = rows.regularisation
    np.minimum(np.maximum(rows.lower, -_WIDEST), -_NARROWEST, out=costs[compiled.LOWER])
    np.maximum(np.minimum(rows.upper, _WIDEST), _NARROWEST, out=costs[compiled.UPPER])
    if by_chance is not None:
        count = by_chance.size
        costs[compiled.SIDE, :count] = np.where(by_chance, np.sign(rows.response[:count]), 0.0)
    return costs


def _path_ends(costs: Floats, spans: Ints, least_mu: float) -> tuple[Floats, Floats]:
    """For each part, the μ to start at, and the cost of its nearest few rows."""
    width = costs[compiled.UPPER] - costs[compiled.LOWER]
    sizes = np.abs(costs[compiled.RESPONSE]) * np.where(width < compiled.MOST_SLACK, width, 1)
    middle, nearest = np.zeros((2, len(spans)))
    for part, (start, stop, left, right) in enumerate(spans.tolist()):
        if stop > start:
            half = (stop - start) // 2
            split, few = np.partition(sizes[start:stop], half), min(3 * (right - left), half)
            middle[part], nearest[part] = split[half], np.partition(split[: half + 1], few)[few]
    first = np.maximum(_FIRST_SHARE * middle, least_mu)
    return first, np.maximum(nearest, _LEAST_NEAREST * first)


def arrange(problem: Subproblem) -> Arrangement:
    """Pack the rows: each curve's together, and among them those with the same columns."""
    rows, size, width = problem.rows, problem.linear.size, problem.linear.shape[1]
    first = rows.columns.take(rows.starts[:-1], mode="clip")
    key = first.clip(rows.curve * width, (rows.curve + 1) * width - 1)  # for empty rows
    order = np.argsort(key.astype(np.min_scalar_type(size)), kind="stable")

    def pack(position: Ints, columns: Columns) -> Arrangement:
        table = np.empty((rows.size, normal.TABLE_COLUMNS), dtype=np.uint64)
        packed, firsts = np.empty(rows.entries.size), np.arange(size)
        count = normal.pack((rows.starts, columns, rows.entries), order, table, packed, firsts)
        lengths = np.arange(1, size + 1) - firsts
        offsets, cost = lengths.cumsum() - lengths - firsts, np.square(lengths, dtype=float).sum()
        layout = normal.Layout(table[:count], columns, packed, firsts, offsets)
        return Arrangement(layout, order, position, int(offsets[-1]) + size, cost)

    best = pack(np.arange(size), rows.columns)
    if best.cost > _WORTH_REORDERING + rows.entries.size**2 / rows.size:
        part = np.searchsorted(problem.parts().ravel() * width, np.arange(size), "right")
        for rank in _column_ranks(rows, size):
            position = np.argsort(np.lexsort((rank, part)))
            candidate = pack(position, position.astype(np.uint32)[rows.columns])
            best = min(best, candidate, key=lambda arrangement: arrangement.cost)
    require_memory(best.cells, "the design", "use fewer columns or fewer quantiles")
    return best


def _column_ranks(rows: Rows, size: int) -> tuple[Ints, Ints]:
    """Two orders: by the number of neighbours, and a narrow band before the columns with many."""
    pattern = scipy.sparse.csr_array(
        (np.ones(rows.columns.size, dtype=bool), rows.columns.view(np.int32), rows.starts),
        shape=(rows.size, size),
    )
    graph = (pattern.T @ pattern).tocsr()
    degrees = np.diff(graph.indptr)
    few = np.flatnonzero(degrees <= _MANY_NEIGHBOURS * np.median(degrees[degrees > 0]))
    band = scipy.sparse.csgraph.reverse_cuthill_mckee(graph[few][:, few], symmetric_mode=True)
    banded = np.full(size, size)
    banded[few[band]] = np.arange(few.size)
    return degrees, banded
