"""Exact kernel sums in several dimensions, over a tree of boxes that skips what cannot matter.

It is a k-d tree (Bentley, 1975), packed by Sort-Tile-Recursive (Leutenegger and others, 1997). It
adapts to the data, so outliers and clusters cost no memory, and it serves any bandwidth.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastnp._core.parts import fill_in_parts
from fastnp._core.spread import sorted_subsample
from fastnp._loops.kernels.tree_search import FARTHEST, LEAF, Boxes, Powers, Window, fill_boxes
from fastnp._loops.kernels.tree_sums import Terms, tree_sums
from fastnp._smoothing.kernels import Kernel
from fastnp._types import Floats, Ints

# All the Gaussian terms left out of a sum add up to less than exp(-this) of it: 4e-11.
_NEGLECTED = 24.0
# More points than this overflow the cache, unless neighbouring queries are taken together.
_CACHED_POINTS = 20_000
_ROWS_FOR_EXTENTS = 256
# A Gaussian this many times wider than another is flat beside it, to rounding.
_FLAT = 2.0**24


class Monomials(NamedTuple):
    """Products of powers of the columns, the constant first."""

    exponents: Ints  # (monomial, column)
    recipe: Ints  # each is an earlier one times a column
    degree: int

    @classmethod
    def of(cls, exponents: Ints) -> Monomials:
        """`exponents` are in order of degree, and hold every divisor of each monomial."""
        places = {tuple(row): place for place, row in enumerate(exponents.tolist())}
        columns = exponents.argmax(axis=1)
        parents = np.maximum(exponents - np.eye(exponents.shape[1], dtype=np.int64)[columns], 0)
        recipe = np.column_stack([[places[tuple(row)] for row in parents.tolist()], columns])
        return cls(exponents, recipe, int(exponents[-1].sum()))


_CONSTANT = Monomials.of(np.zeros((1, 1), dtype=np.int64))


class PointTree:
    """Rows of `x` in leaves of neighbours. `scales` are roughly the bandwidths to be used.

    Kernels are flat in the last `carried` columns, which are there for the monomials alone.
    """

    def __init__(self, x: Floats, weights: Floats | None, scales: Floats, carried: int = 0) -> None:
        self._smoothed = x.shape[1] - carried
        # Powers of two change no digit, and keep squares clear of overflow in any units.
        self.units = np.array([math.ldexp(0.5, math.frexp(scale)[1]) for scale in scales.tolist()])
        self.order = self._leaf_order(x)
        leaves, width = -(-len(x) // LEAF), x.shape[1]
        ends = np.empty((2, 2 << (leaves - 1).bit_length(), width))
        self.boxes = Boxes(np.empty((leaves, width, LEAF)), ends[0], ends[1], self.units)
        fill_boxes(x, self.order, self.boxes)
        if not max(map(abs, ends[:, 1].flat)) < FARTHEST:
            raise ValueError("bandwidth is too small beside the values of x; increase it")
        lightest = 1.0 if weights is None else max(float(weights.min()), sys.float_info.min)
        total = len(x) if weights is None else float(weights.sum())
        self.margin = _NEGLECTED + math.log(total) - math.log(lightest)

    def arrange(self, *vectors: Floats | None) -> Floats:
        """Values for each row, or `None` for ones, in the layout that `sums` takes."""
        values = np.zeros((len(vectors), len(self.boxes.points) * LEAF))
        for row, vector in enumerate(vectors):
            values[row, : self.order.size] = 1.0 if vector is None else vector[self.order]
        return values.reshape(len(vectors), -1, LEAF)

    def window(self, kernel: Kernel, bandwidths: Floats, degree: int = 0) -> Window:
        """The kernel in the tree's units, reaching far enough for polynomials of `degree`."""
        widths = kernel.scale * bandwidths / self.units
        widths[self._smoothed :] *= _FLAT
        return Window(widths, self.margin + 2 * degree)

    def sums(
        self,
        kernel: Kernel,
        bandwidths: Floats,
        values: Floats,
        t: Floats,
        *,
        monomials: Monomials = _CONSTANT,
        later_monomials: int = 1,
        mirrors: Floats | None = None,
        squared: bool = False,
    ) -> tuple[Floats, Floats]:
        """Sums of v·u^a·K(u) as (query, vector, monomial), with u = (x - t) / bandwidths.

        Here K(0) is 1, and K is divided by the exponential of the second result, which has a
        value for each query. The options are as in `tree_sums`, with `mirrors` in the units of x.
        """
        exponents, recipe, degree = monomials
        is_large = min(self.order.size, 10 * len(t)) > _CACHED_POINTS
        if is_large:
            order = self._leaf_order(np.nan_to_num(t))
            t = t[order]
        if mirrors is not None:
            mirrors = mirrors.copy()
            mirrors[:, 1::2] /= self.units[mirrors[:, :1].astype(int)]
        terms = Terms(values, recipe, later_monomials, squared)
        sums, log_scales = np.zeros((len(t), len(values), len(recipe))), np.empty(len(t))
        passes = len(values) * len(recipe) + (0 if mirrors is None else 5 * len(mirrors))
        work = self.order.size * pair_work(t.shape[1], passes)
        fixed = self.boxes, self.window(kernel, bandwidths, degree), powers_of(kernel), terms
        fill_in_parts(tree_sums, len(t), work, *fixed, mirrors, t, sums, log_scales)
        if is_large:
            sums[order], log_scales[order] = sums.copy(), log_scales.copy()
        if degree:
            sums *= np.prod((self.units / bandwidths) ** exponents, axis=1)
        return sums, log_scales

    def _leaf_order(self, x: Floats) -> Ints:
        return _leaf_order(x[:, : self._smoothed], self.units[: self._smoothed])


def powers_of(kernel: Kernel) -> Powers:
    """The kernel's shape, as the loops take it."""
    return (kernel.inner, kernel.outer) if kernel.compact else None


def pair_work(width: int, sums: int) -> float:
    """Rough nanoseconds that one point costs one query."""
    return 0.8 + 0.15 * (width + sums)


def _leaf_order(x: Floats, units: Floats) -> Ints:
    """Sort into slabs by one column, each slab by the next, and so on down to leaves."""
    size, order = len(x), np.arange(len(x))
    if units.size == 1 and (x[1:] >= x[:-1]).all():
        return order
    depth = ((size - 1) // LEAF).bit_length()
    for column, halvings in zip(x.T, _halvings(x, units, depth), strict=True):
        if halvings:
            slab = min(LEAF << depth, size)
            whole = size - size % slab
            for rows in (order[:whole].reshape(-1, slab), order[None, whole:]):
                rows[:] = np.take_along_axis(rows, column[rows].argsort(), axis=1)
            depth -= halvings
    return order


def _halvings(x: Floats, units: Floats, depth: int) -> Sequence[int]:
    """How often to halve each column, so that leaves are about as wide in each."""
    some = sorted_subsample(x, _ROWS_FOR_EXTENTS)
    trim, counts = len(some) // 20, [0] * units.size
    with np.errstate(over="ignore"):
        extents = (some[-1 - trim] - some[trim]) / units
    for _ in range(depth):
        widest = int(extents.argmax())
        extents[widest] /= 2
        counts[widest] += 1
    return counts
