"""The form that every programme is put in: rows, each with a convex cost of its residual.

With residuals r = response - rows @ c, the programme minimises

    Σ_i max over lower_i <= a_i <= upper_i of (a_i r_i - regularisation_i a_i² / 2)  -  linear @ c,

and its dual is over the multipliers a, subject to a @ rows + linear = 0. A row of data has bounds
(τ - 1)w and τw. An absolute penalty has ±λ. A constraint rows @ c >= response has 0 and infinity. A
squared penalty has no bounds, and dual regularisation 1 / 2λ. This is monotropic programming
(Rockafellar, 1984). c holds the curves' coefficients end to end.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastnp._loops.programs.rows import Columns, Compressed, add_rows, copy_rows, times
from fastnp._types import Bools, Floats, Ints, Matrix

# The relative error that a residual may owe to rounding. It counts as zero in the duality gap.
ROUNDING = 2.0**-45


class Rows(NamedTuple):
    """Compressed rows and their costs."""

    starts: Ints
    columns: Columns
    entries: Floats
    response: Floats
    lower: Floats
    upper: Floats
    regularisation: Floats
    scale: Floats  # what a row of data was divided by, for holding an outlier of x
    curve: Ints  # the first curve that each acts on

    @property
    def size(self) -> int:
        """The number of rows."""
        return self.response.size

    @property
    def compressed(self) -> Compressed:
        """The matrix alone."""
        return self.starts, self.columns, self.entries

    @property
    def quadratic(self) -> bool:
        """Whether any cost is a square."""
        return bool(self.regularisation.any())

    def times(self, coef: Floats) -> tuple[Floats, Floats]:
        """`rows @ coef`, and `|rows| @ |coef|`."""
        products, sizes = np.empty((2, self.size))
        times(self.compressed, coef.ravel(), products, sizes)
        return products, sizes

    def dual_infeasibility(self, multipliers: Floats, linear: Floats) -> Floats:
        """`multipliers @ rows + linear`."""
        totals = linear.copy()
        add_rows(self.compressed, multipliers, totals.ravel())
        return totals

    def around(self, coef: Floats) -> Rows:
        """The same costs, as functions of a step from `coef`."""
        return self._replace(response=self.response - self.times(coef)[0]) if self.size else self

    def weighted(self, share: float) -> Rows:
        """The same rows at `share` times the cost."""
        lower, upper = self.lower * share, self.upper * share
        return self._replace(lower=lower, upper=upper, regularisation=self.regularisation / share)

    def squared(self, prices: Floats | float) -> Rows:
        """The same rows, costing `prices` times their squared residuals."""
        unbounded = np.full(self.size, np.inf)
        regularisation = np.full(self.size, 0.5) / np.maximum(prices, 1e-100)
        return self._replace(lower=-unbounded, upper=unbounded, regularisation=regularisation)

    def with_costs_of(self, first: Rows) -> Rows:
        """The same rows, of which the first have the responses and bounds of `first`."""
        response, lower, upper = (
            np.concatenate([new, old[first.size :]])
            for new, old in zip(first[3:6], self[3:6], strict=True)
        )
        return self._replace(response=response, lower=lower, upper=upper)

    def take(self, chosen: Ints) -> Rows:
        """Some of the rows."""
        starts = np.zeros(chosen.size + 1, dtype=np.int64)
        np.cumsum(self.starts[chosen + 1] - self.starts[chosen], out=starts[1:])
        columns, entries = np.empty(starts[-1], dtype=np.uint32), np.empty(starts[-1])
        copy_rows(self.compressed, chosen, columns, entries)
        return Rows._make([starts, columns, entries, *(field[chosen] for field in self[3:])])

    def moved_to(self, curves: Ints, width: int) -> Rows:
        """These rows of the first curve, each on its entry of `curves` instead."""
        shift = np.repeat(curves * width, np.diff(self.starts)).astype(np.uint32)
        return self._replace(columns=self.columns + shift, curve=curves)

    def repeated(self, curves: Ints, width: int) -> Rows:
        """These rows of the first curve, once for each of `curves`."""
        copies = self.take(np.tile(np.arange(self.size), curves.size))
        return copies.moved_to(curves.repeat(self.size), width)


def compress(matrix: Matrix) -> Compressed:
    """A matrix in the types that loops take."""
    if isinstance(matrix, np.ndarray):
        rows, columns = matrix.nonzero()
        starts = np.searchsorted(rows, np.arange(len(matrix) + 1))
        return starts, columns.astype(np.uint32), matrix[rows, columns]
    matrix = matrix.tocsr()
    indices = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr.astype(np.int64, copy=False), indices, np.ascontiguousarray(matrix.data)


def largest_entries(starts: Ints, entries: Floats) -> Floats:
    """The size of each compressed row's largest entry, or 1 if it has none."""
    sizes = np.zeros(starts.size - 1)
    np.maximum.at(sizes, np.arange(sizes.size).repeat(np.diff(starts)), np.abs(entries))
    return np.where(sizes > 0, sizes, 1.0)


def constraints(matrix: Matrix, response: Floats | float = 0.0) -> tuple[Rows, Floats]:
    """`matrix @ c >= response` on the first curve, each row over the size returned with it."""
    starts, columns, entries = compress(matrix)
    sizes = largest_entries(starts, entries)
    zeros = np.zeros(sizes.size)
    rows = Rows(
        starts, columns, entries / sizes.repeat(np.diff(starts)), response / sizes, lower=zeros,
        upper=zeros + np.inf, regularisation=zeros, scale=zeros + 1, curve=zeros.astype(np.int64),
    )  # fmt: skip
    return rows, sizes


NO_ROWS = Rows._make([
    np.zeros(1, dtype=np.int64), np.empty(0, dtype=np.uint32), *np.empty((6, 0)),
    np.empty(0, dtype=np.int64),
])  # fmt: skip


def stack(blocks: Sequence[Rows]) -> Rows:
    """The blocks' rows, in order."""
    blocks = [block for block in blocks if block.size]
    if len(blocks) < 2:
        return blocks[0] if blocks else NO_ROWS
    ends = np.cumsum([0] + [block.entries.size for block in blocks])
    starts = [block.starts[:-1] + end for block, end in zip(blocks, ends, strict=False)]
    fields = zip(*(block[1:] for block in blocks), strict=True)
    return Rows(np.concatenate([*starts, ends[-1:]]), *map(np.concatenate, fields))


class Subproblem(NamedTuple):
    """Rows and a linear term that act on a step from the coefficients `origin`, of shape (q, p).

    Only the `active` curves have any. Each is a part with an optimum of its own, unless rows make
    them all one `joint` part.
    """

    rows: Rows
    linear: Floats
    origin: Floats
    active: Bools
    joint: bool

    def parts(self) -> Ints:
        """The first curve of each part, and the one after its last."""
        if self.joint:
            return np.array([[0, self.active.size]])
        return np.flatnonzero(self.active)[:, None] + np.arange(2)

    def only(self, curves: Bools) -> tuple[Subproblem, Ints]:
        """The parts that hold these curves, and the places of their rows."""
        places = np.flatnonzero(curves[self.rows.curve])
        rows = self.rows if places.size == self.rows.size else self.rows.take(places)
        linear = np.where(curves[:, None], self.linear, 0.0)
        return Subproblem(rows, linear, self.origin, curves, self.joint), places


class Point(NamedTuple):
    """A step in the coefficients `(q, p)`, with each row's multiplier and residual."""

    step: Floats
    multipliers: Floats
    residuals: Floats


class Optimum(NamedTuple):
    """Coefficients `(q, p)`, the multipliers of the rows that are not data, and the proof."""

    coef: Floats
    multipliers: Floats
    loss: Floats
    objective: float
    gap: float


def pooled(by_curve: NDArray[Any], joint: bool) -> Floats:
    """Give each curve the total of its part."""
    return np.full(by_curve.size, by_curve.sum()) if joint else by_curve


def coef_scale(coef: Floats) -> Floats:
    """The size of a long step in each curve, in units where y varies by about 1."""
    return np.maximum(np.abs(coef).max(axis=1), 1)
