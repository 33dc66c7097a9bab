"""The form that every programme is put in: rows, each with a convex cost of its residual.

With residuals r = gain - rows @ c, the programme minimises

    Σ_i max over lower_i <= a_i <= upper_i of (a_i r_i - softness_i a_i² / 2)  -  linear @ c,

and its dual is over the multipliers a, subject to a @ rows + linear = 0. A row of data has bounds
(τ - 1)w and τw. An absolute penalty has ±λ. A constraint rows @ c >= gain has 0 and infinity. A
squared penalty has no bounds, and softness 1 / 2λ. c holds the curves' coefficients end to end.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from fastnp._loops.programs.rows import Columns, Compressed, add_rows, copy_rows, times
from fastnp._types import Bools, Floats, Ints, Matrix

# The relative error that a residual may owe to rounding. It counts as zero in the duality gap.
ROUNDING = 2.0**-45


class Rows(NamedTuple):
    """Compressed rows and their costs."""

    starts: Ints
    columns: Columns
    entries: Floats
    gain: Floats
    lower: Floats
    upper: Floats
    softness: Floats
    scale: Floats  # what a row of data was divided by, for holding an outlier of x
    curve: Ints  # the first curve that each acts on

    @property
    def size(self) -> int:
        """The number of rows."""
        return self.gain.size

    @property
    def compressed(self) -> Compressed:
        """The matrix alone."""
        return self.starts, self.columns, self.entries

    def times(self, coef: Floats) -> tuple[Floats, Floats]:
        """`rows @ coef`, and `|rows| @ |coef|`."""
        products, sizes = np.empty((2, self.size))
        times(self.compressed, coef.ravel(), products, sizes)
        return products, sizes

    def imbalance(self, values: Floats, linear: Floats) -> Floats:
        """`values @ rows + linear`, which is zero if the multipliers are feasible."""
        totals = linear.copy()
        add_rows(self.compressed, values, totals.ravel())
        return totals

    def around(self, coef: Floats) -> Rows:
        """The same costs, as functions of a step from `coef`."""
        return self._replace(gain=self.gain - self.times(coef)[0]) if self.size else self

    def weighted(self, share: float) -> Rows:
        """The same rows at `share` times the cost."""
        return self._replace(
            lower=self.lower * share, upper=self.upper * share, softness=self.softness / share
        )

    def take(self, chosen: Ints) -> Rows:
        """Some of the rows."""
        starts = np.zeros(chosen.size + 1, dtype=np.int64)
        np.cumsum(self.starts[chosen + 1] - self.starts[chosen], out=starts[1:])
        columns, entries = np.empty(starts[-1], dtype=np.uint32), np.empty(starts[-1])
        copy_rows(self.compressed, chosen, columns, entries)
        return Rows._make([starts, columns, entries, *(field[chosen] for field in self[3:])])

    def repeated(self, curves: Ints, width: int) -> Rows:
        """These rows of the first curve, once for each of `curves`."""
        copies = self.take(np.tile(np.arange(self.size), curves.size))
        shift = np.repeat(curves * width, self.columns.size).astype(np.uint32)
        return copies._replace(columns=copies.columns + shift, curve=np.repeat(curves, self.size))


def compress(matrix: scipy.sparse.csr_array) -> Compressed:
    """A sparse matrix in the types that loops take."""
    indices = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr.astype(np.int64, copy=False), indices, np.ascontiguousarray(matrix.data)


def constraints(matrix: Matrix, gain: Floats | float = 0.0) -> tuple[Rows, Floats]:
    """`matrix @ c >= gain` on the first curve, each row divided by the size returned with it."""
    starts, columns, entries = compress(scipy.sparse.csr_array(matrix))
    count = starts.size - 1
    owners = np.repeat(np.arange(count), np.diff(starts))
    sizes = np.zeros(count)
    np.maximum.at(sizes, owners, np.abs(entries))
    sizes[sizes == 0] = 1
    zeros = np.zeros(count)
    rows = Rows(
        starts, columns, entries / sizes[owners], gain / sizes, zeros, zeros + np.inf, zeros,
        zeros + 1, np.zeros(count, dtype=np.int64),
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


class Point(NamedTuple):
    """A step in the coefficients `(q, p)`, with each row's multiplier and residual."""

    step: Floats
    values: Floats
    residuals: Floats


class Optimum(NamedTuple):
    """Coefficients `(q, p)`, the multipliers of the rows that are not data, and the proof."""

    coef: Floats
    values: Floats
    loss: Floats
    objective: float
    gap: float


def totals(curves: Ints, values: Floats | Bools, count: int) -> Floats:
    """The sum of the rows' values for each of `count` curves."""
    return np.bincount(curves, values, count).astype(np.float64, copy=False)


def reach_of(coef: Floats) -> Floats:
    """The size of a long step in each curve, in units where y varies by about 1."""
    return np.maximum(np.abs(coef).max(axis=1), 1)
