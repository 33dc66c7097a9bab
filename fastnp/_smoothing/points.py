"""One-dimensional data with the values to be summed, and the summaries that sums are made from."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastnp._core.sample import Sample
from fastnp._loops.arrays.sort import sort, sort_with
from fastnp._loops.compiler.lanes import LANES
from fastnp._loops.compiler.parts import run_in_parts
from fastnp._loops.kernels.cells import block_moments, merge_cells, sorted_moments
from fastnp._loops.kernels.line_tree import LEAF, fill_nodes
from fastnp._types import Floats, Ints

_POINTS_A_BLOCK = 1 << 17
_MOST_BLOCKS = 64
# A block with more cells than this has few points to a cell, and is quicker to sort.
_MOST_CELLS = 1 << 13
# So are this few points, whatever their cells.
_FEW_POINTS = 2000
# Widening a cell costs as much as a pass over this many sorted points.
_POINTS_A_MERGE = 12


class Cells(NamedTuple):
    """Sums of v·s^k in each occupied cell, where s is the offset from its centre in widths."""

    width: float
    edges: Floats  # on the left, sorted
    moments: Floats  # (cell, vector, k)

    def widened(self, width: float, order: Ints | None = None) -> Cells:
        """The same data in cells of a power of two that is no less. `order` sorts the edges."""
        order = np.arange(self.edges.size) if order is None else order
        edges, moments = np.empty(order.size), np.empty((order.size, *self.moments.shape[1:]))
        count = merge_cells(order, self.edges, self.moments, self.width, width, edges, moments)
        return Cells(width, edges[:count], moments[:count])


class Sorted(NamedTuple):
    """The distinct values of x in order, with the values of tied rows added up."""

    x: Floats
    values: Floats  # (vector, position), with no columns if every value is 1

    def vectors(self) -> Floats:
        """The values at each distinct x, one vector to a row."""
        return self.values if self.values.size else np.ones((len(self.values), self.x.size))


class Points:
    """Finite x in any order, between `low` and `high`, with one or two vectors of values.

    A vector may be `None`, for ones. The first is positive: errors are measured against it.
    `is_sorted` promises that x rises strictly. Nothing is computed before it is needed.
    """

    def __init__(
        self,
        x: Floats,
        vectors: tuple[Floats | None, ...],
        low: float,
        high: float,
        is_sorted: bool = False,
    ) -> None:
        self.x, self.vectors = np.ascontiguousarray(x), vectors
        self.low, self.high = float(low), float(high)
        self._is_sorted = is_sorted
        # Not merely whether `sorted` exists, or the last bits would depend on earlier calls.
        self.prefers_sorted = is_sorted or x.size <= _FEW_POINTS
        self._finest: Cells | None = None
        self._trees: dict[int, tuple[Floats, Floats]] = {}

    @classmethod
    def of(cls, sample: Sample) -> Points:
        """A sample's one column with its weights, rescaled if their squares would not be safe."""
        weights = sample.weights
        if weights is not None and not 1e-20 < sample.total_weight < 1e100:
            weights = weights / sample.total_weight
        return cls(sample.values, (weights,), sample.low[0], sample.high[0])

    @cached_property
    def mass(self) -> float:
        """The sum of the first vector."""
        return float(self.x.size if self.vectors[0] is None else self.vectors[0].sum())

    @cached_property
    def sorted(self) -> Sorted:
        """The data in order."""
        x, vectors = self.x, list(self.vectors)
        if not self._is_sorted:
            x, vectors = _in_order(x, self.vectors)
        if not (self._is_sorted or (rises := x[1:] != x[:-1]).all()):
            ends = np.flatnonzero(np.concatenate(([True], rises, [True])))
            counts = np.subtract(ends[1:], ends[:-1], dtype=np.float64)
            vectors = [counts if v is None else np.add.reduceat(v, ends[:-1]) for v in vectors]
            x = x[ends[:-1]]
        all_ones = all(vector is None for vector in vectors)
        values = np.empty((len(vectors), 0 if all_ones else x.size))
        for row, vector in enumerate(vectors):
            values[row] = 1.0 if vector is None else vector
        return Sorted(x, values)

    def cells(self, width: float) -> Cells:
        """The moments of cells whose `width` is a power of two."""
        finest = self.prepare(width, width)
        if finest.width == width:
            return finest
        if self.prefers_sorted and finest.edges.size * _POINTS_A_MERGE > self.sorted.x.size:
            return self._sorted_cells(width)
        return finest.widened(width)

    def prepare(self, needed: float, width: float) -> Cells:
        """The finest cells so far, made anew and `width` wide unless they are as fine as needed."""
        cells = self._finest
        if cells is None or cells.width > needed:
            cells = None if self.prefers_sorted else self._unsorted_cells(width)
            self.prefers_sorted = cells is None
            self._finest = cells = cells or self._sorted_cells(width)
        return cells

    def _unsorted_cells(self, width: float) -> Cells | None:
        """The cells, or `None` if there are too many."""
        size = self.x.size
        blocks = min(1 + size // _POINTS_A_BLOCK, _MOST_BLOCKS)
        if blocks > 1:
            blocks += blocks % 2  # so that two threads share them evenly
        spanned = (self.high - self.low) / width + 3
        most = int(min(spanned, size // blocks + 1, _MOST_CELLS))
        # Rows can be counted off directly if few are empty, and floats still count them exactly.
        direct = spanned <= min(size // blocks / 16, most + 1) and abs(self.low) < 2**50 * width
        slots = 0 if direct else table_slots(most)
        edges, counts = np.empty((blocks, most + 1)), np.zeros(blocks, dtype=np.int64)
        moments = np.empty((*edges.shape, len(self.vectors), LANES))
        first, second = (
            self.x[:0] if vector is None else np.ascontiguousarray(vector)
            for vector in (self.vectors[0], self.vectors[-1])
        )
        given = self.x, first, second, width, self.low, slots, edges, moments, counts
        run_in_parts(block_moments, (0, size), blocks, 3 * size, *given)
        if -1 in counts.tolist():
            return None
        unmerged = Cells(width, edges.ravel(), moments.reshape(edges.size, -1, LANES))
        if direct:  # every block then has the same cells, in order
            cells, owners = np.nonzero(moments[:, 1:, 0, 0].T > 0)
            return unmerged.widened(width, owners * (most + 1) + cells + 1)
        firsts = range(1, edges.size, most + 1)
        used = np.concatenate(list(map(np.arange, firsts, counts + firsts)))
        return unmerged.widened(width, used[unmerged.edges[used].argsort()])

    def _sorted_cells(self, width: float) -> Cells:
        x, values = self.sorted
        most = int(min(x.size, (self.high - self.low) / width + 2))
        edges, moments = np.empty(most), np.empty((most, len(self.vectors), LANES))
        count = sorted_moments(x, values, width, edges, moments)
        return Cells(width, edges[:count], moments[:count])

    def tree(self, terms: int) -> tuple[Floats, Floats]:
        """The sorted vectors, and at least this many moments for each node of a tree on them."""
        terms += -terms % LANES
        if terms not in self._trees:
            x, vectors = self.sorted.x, self.sorted.vectors()
            nodes = np.zeros((2 * (x.size // LEAF), len(vectors), terms))
            fill_nodes(x, vectors, nodes)
            self._trees[terms] = vectors, nodes
        return self._trees[terms]


def _in_order(x: Floats, vectors: tuple[Floats | None, ...]) -> tuple[Floats, list[Floats | None]]:
    given = [np.ascontiguousarray(vector) for vector in vectors if vector is not None]
    if not given:
        return sort(x), list(vectors)
    if len(given) == 1:
        x, carried = sort_with(x, given[0])
        return x, [None if vector is None else carried for vector in vectors]
    x, order = sort_with(x, np.arange(x.size))
    return x, [None if vector is None else vector[order] for vector in vectors]


def table_slots(cells: float) -> int:
    """The size of a hash table that this many cells leave half empty."""
    return 2 << (math.ceil(cells) - 1).bit_length()
