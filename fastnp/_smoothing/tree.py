"""Exact kernel sums in several dimensions, over a tree of boxes that skips what cannot matter.

The tree adapts to the data, so outliers and clusters cost no memory, and it serves any bandwidth.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastnp._core.progress import batches
from fastnp._loops.tree_search import LEAF, Boxes, Powers, Window
from fastnp._loops.tree_sums import Terms, tree_sums
from fastnp._smoothing.kernels import Kernel
from fastnp._smoothing.metric import middle_of
from fastnp._types import Floats, Ints

# All the Gaussian terms left out of a sum add up to less than exp(-this) of it: 4e-11.
_NEGLECTED = 24.0
# Queries further away than this many bandwidths are moved in, so that their slopes stay finite.
_FARTHEST = 1e300
# In place of 0, whose last bits a processor that flushes subnormal numbers would lose.
_NORMAL_ZERO = 1e-200
# More points than this overflow the cache, unless neighbouring queries are taken together.
_CACHED_POINTS = 20_000
_ROWS_FOR_EXTENTS = 256


class Monomials(NamedTuple):
    """Products of powers of the columns, the constant first."""

    exponents: Ints  # (monomial, column)
    recipe: Ints  # each is an earlier one times a column

    @classmethod
    def of(cls, exponents: Ints) -> Monomials:
        """`exponents` are in order of degree, and hold every divisor of each monomial."""
        places = {tuple(row): place for place, row in enumerate(exponents.tolist())}
        columns = exponents.argmax(axis=1)
        parents = np.maximum(exponents - np.eye(exponents.shape[1], dtype=np.int64)[columns], 0)
        recipe = np.column_stack([[places[tuple(row)] for row in parents.tolist()], columns])
        return cls(exponents, recipe)


class PointTree:
    """Rows of `x` in leaves of neighbours. `scales` are roughly the bandwidths to be used."""

    def __init__(self, x: Floats, weights: Floats | None, scales: Floats) -> None:
        # Powers of two change no digit, and keep squares clear of overflow in any units.
        self.units = np.ldexp(1.0, np.frexp(scales)[1] - 1)
        with np.errstate(over="ignore"):
            columns = np.ascontiguousarray(x.T) / self.units[:, None]
        if not np.abs(columns).max() < _FARTHEST:
            raise ValueError("bandwidth is too small beside the values of x; increase it")
        self.order = _leaf_order(columns)
        padded = np.pad(self.order, (0, -len(x) % LEAF), mode="edge")
        self.boxes = _boxes(columns.take(padded, axis=1).reshape(len(columns), -1, LEAF))
        lightest = 1.0 if weights is None else max(float(weights.min()), np.finfo(float).tiny)
        total = len(x) if weights is None else float(weights.sum())
        self._margin = _NEGLECTED + math.log(total) - math.log(lightest)

    def arrange(self, *vectors: Floats | None) -> Floats:
        """Values for each row, or `None` for ones, in the layout that `sums` takes."""
        values = np.zeros((len(vectors), len(self.boxes.points) * LEAF))
        for row, vector in zip(values, vectors, strict=True):
            row[: self.order.size] = 1.0 if vector is None else vector[self.order]
        return values.reshape(len(vectors), -1, LEAF)

    def window(self, kernel: Kernel, bandwidths: Floats, degree: int = 0) -> Window:
        """The kernel in the tree's units, reaching far enough for polynomials of `degree`."""
        widths = kernel.scale * bandwidths / self.units
        return Window(widths, self._margin + 2 * degree)

    def locate(self, t: Floats) -> Floats:
        """Finite queries in the tree's units."""
        with np.errstate(over="ignore"):
            return np.clip(t / self.units, -_FARTHEST, _FARTHEST)

    def sums(
        self,
        kernel: Kernel,
        bandwidths: Floats,
        values: Floats,
        t: Floats,
        *,
        monomials: Monomials | None = None,
        later_monomials: int = 1,
        mirrors: Floats | None = None,
        squared: bool = False,
    ) -> tuple[Floats, Floats]:
        """Sums of v·u^a·K(u) as (query, vector, monomial), with u = (x - t) / bandwidths.

        Here K(0) is 1, and K is divided by the exponential of the second result, which has a
        value for each query. The options are as in `tree_sums`, with `mirrors` in the units of x.
        """
        recipe = np.zeros((1, 2), dtype=np.int64) if monomials is None else monomials.recipe
        degree = 0 if monomials is None else int(monomials.exponents[-1].sum())
        window, queries = self.window(kernel, bandwidths, degree), self.locate(t)
        is_large = min(self.order.size, 10 * len(t)) > _CACHED_POINTS
        order = _leaf_order(queries.T) if is_large else slice(None)
        queries = queries[order]
        if mirrors is not None:
            mirrors = mirrors.copy()
            mirrors[:, 1::2] /= self.units[mirrors[:, :1].astype(int)]
        terms = Terms(np.ascontiguousarray(values), recipe, later_monomials, squared)
        sums, levels = np.zeros((len(t), len(values), len(recipe))), np.empty(len(t))
        passes = len(values) * len(recipe) + (0 if mirrors is None else 5 * len(mirrors))
        work = self.order.size * pair_work(t.shape[1], passes)
        fixed = self.boxes, window, powers_of(kernel), terms, mirrors
        for start, stop in batches(len(t), work, least=2):
            parts = (array[start:stop] for array in (queries, sums, levels))
            tree_sums(*fixed, *parts, work=work * (stop - start))
        if is_large:
            sums[order], levels[order] = sums.copy(), levels.copy()
        if monomials is not None:
            sums *= np.prod((self.units / bandwidths) ** monomials.exponents, axis=1)
        return sums, levels


def powers_of(kernel: Kernel) -> Powers:
    """The kernel's shape, as the loops take it."""
    return (kernel.inner, kernel.outer) if kernel.compact else None


def pair_work(width: int, sums: int) -> float:
    """Rough nanoseconds that one point costs one query."""
    return 0.8 + 0.15 * (width + sums)


def _leaf_order(columns: Floats) -> Ints:
    """Sort into slabs by one column, each slab by the next, and so on down to leaves."""
    size = columns.shape[1]
    depth = ((size - 1) // LEAF).bit_length()
    order, row_bits = np.arange(size), (1 << size.bit_length()) - 1
    for column, halvings in zip(columns, _halvings(columns, depth), strict=True):
        if halvings:
            slab = min(LEAF << depth, size)
            keys = np.full(size + -size % slab, np.inf)
            # A rough order will do, so a key's last bits carry its row, which spares an argsort.
            offsets = np.subtract(column[order], middle_of(column), out=keys[:size])
            offsets += _NORMAL_ZERO
            bits = offsets.view(np.int64)
            bits &= ~row_bits
            bits |= order
            keys.reshape(-1, slab).sort()
            order = bits & row_bits
            depth -= halvings
    return order


def _halvings(columns: Floats, depth: int) -> Sequence[int]:
    """How often to halve each column, so that leaves are about as wide in each."""
    some = np.sort(columns[:, :: columns.shape[1] // _ROWS_FOR_EXTENTS + 1])
    trim = some.shape[1] // 20
    extents, counts = some[:, -1 - trim] - some[:, trim], [0] * len(columns)
    for _ in range(depth):
        widest = int(extents.argmax())
        extents[widest] /= 2
        counts[widest] += 1
    return counts


def _boxes(points: Floats) -> Boxes:
    width, leaves, _ = points.shape
    first = 1 << (leaves - 1).bit_length()
    low, high = np.full((2 * first, width), np.inf), np.full((2 * first, width), -np.inf)
    for ends, extreme in ((low, np.minimum), (high, np.maximum)):
        ends[first : first + leaves] = extreme.reduce(points, axis=2).T
        for level in reversed(range(first.bit_length() - 1)):
            children = ends[2 << level : 4 << level]
            ends[1 << level : 2 << level] = extreme(children[::2], children[1::2])
    return Boxes(np.ascontiguousarray(points.transpose(1, 0, 2)), low, high)
