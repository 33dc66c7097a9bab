"""The data of a kernel regression, with the structures that any bandwidth can use."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastnp._loops.arrays.sort import sort_with
from fastnp._smoothing.metric import middle_of
from fastnp._smoothing.points import Points
from fastnp._smoothing.tree import PointTree
from fastnp._types import Floats, Ints

# No fit or band has a higher degree.
HIGHEST_DEGREE = 4
# A column is a combination of earlier ones if they leave less than this share of it.
_COLLINEAR = 1e-12


class Observations:
    """Rows of x with positive weights, or `None` for ones, and y centred near 0.

    `copy` is the weight of one observation if weights are counts. `scales` are roughly the
    bandwidths to be used. `is_sorted` promises distinct rows in order. Nothing is computed before
    it is needed.
    """

    def __init__(
        self,
        x: Floats,
        y: Floats,
        weights: Floats | None,
        copy: float | None,
        extremes: tuple[Floats, Floats],
        scales: Floats,
        is_sorted: bool = False,
    ) -> None:
        self.x, self.y, self.weights, self.copy = x, y, weights, copy
        self.extremes, self.scales, self.is_sorted = extremes, scales, is_sorted

    def replace(
        self, x: Floats, y: Floats, weights: Floats | None, is_sorted: bool = False
    ) -> Observations:
        """Other rows within the same extremes."""
        return Observations(x, y, weights, self.copy, self.extremes, self.scales, is_sorted)

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.x.shape[1]

    @property
    def count(self) -> float:
        """The number of observations: the rows, or the sum of their counts."""
        if self.weights is None or self.copy is None:
            return len(self.x)
        return float(np.rint(self.weights.sum() / self.copy))

    @property
    def ranges(self) -> Floats:
        """The width of each column's range, or infinity if that overflows."""
        with np.errstate(over="ignore"):
            return self.extremes[1] - self.extremes[0]

    @cached_property
    def tree(self) -> PointTree:
        """The rows in leaves of neighbours."""
        return PointTree(self.x, self.weights, self.scales)

    @cached_property
    def responses(self) -> Points | Floats:
        """The weights and the weighted y, ready for kernel sums."""
        return self.summands(
            self.weights, self.y if self.weights is None else self.weights * self.y
        )

    def summands(self, *vectors: Floats | None) -> Points | Floats:
        """Values for each row, ready for kernel sums. The first vector is positive."""
        if self.width > 1:
            return self.tree.arrange(*vectors)
        low, high = self.extremes
        return Points(self.x[:, 0], vectors, low[0], high[0], self.is_sorted)

    @cached_property
    def groups(self) -> Groups:
        """The rows gathered by their x. Fits stay the same, and cost by the distinct rows."""
        first, order = sort_with(np.ascontiguousarray(self.x[:, 0]), np.arange(len(self.x)))
        x, rises = first[:, None], first[1:] != first[:-1]
        if self.width > 1:
            order = order if rises.all() else np.lexsort(self.x.T[::-1])
            x = self.x.take(order, axis=0)
            rises |= (x[1:, 1:] != x[:-1, 1:]).any(axis=1)
        y, weights = self.y[order], np.ones(len(x)) if self.weights is None else self.weights[order]
        if rises.all():
            labels, totals = np.arange(y.size), weights
            means = self.replace(x, y, None if self.weights is None else weights, is_sorted=True)
        else:
            is_first = np.append(True, rises)
            labels = np.cumsum(is_first) - 1
            totals = _totals(labels, weights)
            levels = _totals(labels, weights * y) / totals
            means = self.replace(x[is_first], levels, totals, is_sorted=True)
        single = weights if self.copy is None else np.full(y.size, self.copy)
        return Groups(means, totals, labels, y, weights, single)

    @cached_property
    def highest_powers(self) -> tuple[int, ...]:
        """The highest power of each column that the data can tell from other terms.

        Leaving out the rest changes no fit, and spares each query finding that out slowly.
        """
        if self.width == 1:
            return (HIGHEST_DEGREE,)
        ordered = np.sort(self.x, axis=0)
        steps = np.minimum((ordered[1:] != ordered[:-1]).sum(axis=0), HIGHEST_DEGREE)
        scaled = self.x / self.tree.units
        design = np.column_stack([np.ones(len(scaled)), scaled - middle_of(scaled)])
        design /= np.abs(design).max(axis=1, keepdims=True)  # so that no outlier hides the rest
        triangle = np.abs(np.linalg.qr(design, mode="r"))
        new = triangle.diagonal()[1:] > _COLLINEAR * triangle.max(axis=0)[1 : len(triangle)]
        steps[: new.size] *= new
        return tuple(steps.tolist())


def _totals(labels: Ints, values: Floats) -> Floats:
    return np.asarray(np.bincount(labels, values), dtype=np.float64)


class Groups(NamedTuple):
    """The distinct rows of x, and the original rows in the order of their groups."""

    means: Observations
    totals: Floats  # of each group's weights
    labels: Ints
    y: Floats
    weights: Floats
    single: Floats  # the weight of one observation of each row

    def by_row(self, values: Floats) -> Floats:
        """Each row's value, given each group's."""
        return values if values.size == self.labels.size else values[self.labels]

    def variances(self, noise: Floats | float) -> Floats:
        """The variance of each group's mean, given that of one observation of each row."""
        totals = self.by_row(self.totals)
        return _totals(self.labels, self.weights / totals * (self.single / totals) * noise)
