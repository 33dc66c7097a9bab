"""The data of a kernel regression, with the structures that any bandwidth can use."""

from __future__ import annotations

import dataclasses
import sys
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastnp._core.rank import independent_columns
from fastnp._core.sample import Sample
from fastnp._loops.arrays.sort import sort_with
from fastnp._smoothing.circle import Circles, unrolled
from fastnp._smoothing.metric import Metric
from fastnp._smoothing.points import Points
from fastnp._smoothing.tree import PointTree
from fastnp._types import Floats, Ints

# No fit or band has a higher degree.
HIGHEST_DEGREE = 4
# Weights average 1, and those too light to square are raised to this.
_LEAST_WEIGHT = 1e-150


@dataclasses.dataclass(eq=False, repr=False)
class Observations:
    """The rows that are smoothed. Nothing is computed from them before it is needed."""

    x: Floats
    y: Floats  # centred near 0
    weights: Floats | None  # positive, or None for ones
    count_weight: float | None  # the weight of one observation, if weights are counts
    extremes: tuple[Floats, Floats]
    scales: Floats  # roughly the bandwidths to be used
    # With a bandwidth matrix, x holds whitened columns for the kernel, and then this many original
    # ones for the polynomial. Whitening would blur the ties that leave a term undetermined.
    carried: int = 0
    resolution: Floats | None = None  # as in `Sample`
    is_sorted: bool = False  # and distinct
    circles: Circles = ()  # if any column holds phases

    @classmethod
    def of(cls, sample: Sample, y: Floats, metric: Metric, circles: Circles = ()) -> Observations:
        """The rows of a sample, with its y as centred."""
        weights = count_weight = None
        if sample.weights is not None:
            weights = np.maximum(sample.weights / sample.total_weight * sample.n, _LEAST_WEIGHT)
            if sample.weight_type == "frequency":
                count_weight = 1 / sample.total_weight * sample.n
        x, extremes, scales, carried = sample.x, (sample.low, sample.high), metric.widths, 0
        if metric.factor is not None:
            x, carried = coordinates(metric, x), sample.columns.width
            extremes = x.min(axis=0), x.max(axis=0)
            scales = np.append(scales, np.hypot.reduce(metric.factor, axis=1))
        given = x, y, weights, count_weight, extremes, scales, carried, sample.resolution
        return cls(*given, circles=circles)

    def replace(
        self, x: Floats, y: Floats, weights: Floats | None, is_sorted: bool = False
    ) -> Observations:
        """Other rows within the same extremes."""
        return dataclasses.replace(self, x=x, y=y, weights=weights, is_sorted=is_sorted)

    def unrolled(self, shifts: Floats) -> Observations:
        """The rows at each of these shifts in turn, as plain data. The last answer is kept."""
        key = shifts.tobytes()
        if (data := self._unrolled.get(key)) is None:
            weights = None if self.weights is None else np.tile(self.weights, len(shifts))
            data = self.replace(unrolled(self.x, shifts), np.tile(self.y, len(shifts)), weights)
            data.extremes, data.circles = (data.x.min(axis=0), data.x.max(axis=0)), ()
            data.highest_powers = self.highest_powers
            self._unrolled = {key: data}
        return data

    @cached_property
    def _unrolled(self) -> dict[bytes, Observations]:
        return {}

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.x.shape[1]

    @property
    def count(self) -> float:
        """The number of observations: the rows, or the sum of their counts."""
        if self.weights is None or self.count_weight is None:
            return len(self.x)
        return float(np.rint(self.weights.sum() / self.count_weight))

    @property
    def ranges(self) -> Floats:
        """The width of each column's range, or infinity if that overflows."""
        with np.errstate(over="ignore"):
            return self.extremes[1] - self.extremes[0]

    @cached_property
    def tree(self) -> PointTree:
        """The rows in leaves of neighbours."""
        return PointTree(self.x, self.weights, self.scales, self.carried)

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
            mean_y = _totals(labels, weights * y) / totals
            means = self.replace(x[is_first], mean_y, totals, is_sorted=True)
        observation_weights = (
            weights if self.count_weight is None else np.full(y.size, self.count_weight)
        )
        return Groups(means, totals, labels, y, weights, observation_weights)

    @cached_property
    def highest_powers(self) -> tuple[int, ...]:
        """The highest power of each column that the data can tell from other terms.

        Leaving out the rest changes no fit, and spares each query finding that out slowly.
        """
        if self.width == 1:
            return (HIGHEST_DEGREE,)
        variables = (self.x / self.tree.units)[:, self.carried :]
        ordered = np.sort(variables, axis=0)
        steps = np.minimum((ordered[1:] != ordered[:-1]).sum(axis=0), HIGHEST_DEGREE)
        design = np.column_stack([np.ones(len(ordered)), variables - ordered[len(ordered) // 2]])
        sizes = np.abs(design).max(axis=1, keepdims=True)  # so that no outlier hides the rest
        resolution = sys.float_info.epsilon if self.resolution is None else self.resolution
        rounding = resolution * np.hypot.reduce(variables / sizes, axis=0, initial=0.0)
        steps *= independent_columns(design / sizes, rounding=np.append(0.0, rounding))[1:]
        if self.circles:  # a phase's copies differ from it, and from every other column
            steps[[circle is not None for circle in self.circles]] = HIGHEST_DEGREE
        return (0,) * self.carried + tuple(steps.tolist())


def coordinates(metric: Metric, rows: Floats) -> Floats:
    """Rows of the user's, in the columns that `Observations` has."""
    return rows if metric.factor is None else np.hstack([metric.coordinates(rows), rows])


def _totals(labels: Ints, values: Floats) -> Floats:
    return np.asarray(np.bincount(labels, values), dtype=np.float64)


class Groups(NamedTuple):
    """The distinct rows of x, and the original rows in the order of their groups."""

    means: Observations
    totals: Floats  # of each group's weights
    labels: Ints
    y: Floats
    weights: Floats
    observation_weights: Floats  # of one observation of each row

    def by_row(self, values: Floats) -> Floats:
        """Each row's value, given each group's."""
        return values if values.size == self.labels.size else values[self.labels]

    def variances(self, noise: Floats | float) -> Floats:
        """The variance of each group's mean, given that of one observation of each row."""
        totals = self.by_row(self.totals)
        return _totals(
            self.labels, self.weights / totals * (self.observation_weights / totals) * noise
        )
