"""Statistics of the sorted data: quantiles and trimmed means.

The data is sorted once. A statistic is a formula in the values at given ranks, and each kind of
resample finds those its own way, without sorting again.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastnp._bootstrap.jackknife import Folds
from fastnp._bootstrap.parts import Part
from fastnp._bootstrap.scaling import Scaled, between, scaled, times_power_of_two
from fastnp._bootstrap.schemes import Drawn, Scheme, starts_of, undrawn
from fastnp._bootstrap.statistic import Statistic
from fastnp._loops.bootstrap_ranks import (
    skip_deleted,
    sums_between_ranks,
    uniform_order_statistics,
    values_at_ranks,
)
from fastnp._types import Floats, Ints

_GAMMA_WORK = 15.0
# A quantile's slope is measured over this many standard errors of its level on each side.
_SLOPE_SPAN = 1.96


class _Column:
    """One column's rows in sorted order."""

    def __init__(self, values: Floats, part: Part) -> None:
        self.given = np.ascontiguousarray(values)
        is_sorted = (values[1:] >= values[:-1]).all()
        order = np.arange(values.size) if is_sorted else np.argsort(self.given)
        self.values = self.given[order]
        self.units = (
            order if part.starts is None else part.by_row(np.arange(part.scheme.size))[order]
        )
        self.copies = np.ones_like(order) if part.copies is None else part.copies[order]
        copies = part.scheme.copies
        self.appearances = self.copies * copies[self.units] if copies.size else self.copies
        self.first_ranks = starts_of(self.appearances)
        self.total = int(self.first_ranks[-1])

    def rows_at(self, ranks: Any) -> Ints:
        if self.total > self.values.size:
            ranks = np.searchsorted(self.first_ranks, ranks, side="right") - 1
        return np.minimum(ranks, self.values.size - 1)

    @cached_property
    def about_median(self) -> Scaled:
        return scaled(self.values, self.values[self.rows_at(self.total // 2)])


class _Weighted(NamedTuple):
    """Resamples given by how often each unit appears. `total` is a column of their sizes."""

    column: _Column
    weights: Ints
    total: Ints

    def at(self, ranks: Ints) -> Floats:
        values = np.empty(ranks.shape)
        self._scan(values_at_ranks, self.column.values, np.ascontiguousarray(ranks), values)
        return values

    def sum_between(self, low: Ints, high: Ints) -> Floats:
        sums = np.empty(low.size)
        self._scan(sums_between_ranks, self.column.about_median.values, low, high, sums)
        return sums

    def _scan(self, loop: Callable[..., None], values: Floats, *more: Any) -> None:
        work = len(self.weights) * values.size
        loop(values, self.column.units, self.column.copies, self.weights, *more, work=work)


class _ByBeta(NamedTuple):
    """Resamples of independent rows, known only at the ranks asked for, at O(1) for each.

    The k-th of n draws is the row at rank floor(nU), where U is the k-th of n uniforms.
    """

    column: _Column
    key: np.uint64
    resamples: Ints
    total: Ints

    def at(self, ranks: Ints) -> Floats:
        distinct, total = np.unique(ranks), self.column.total
        places = np.empty((self.resamples.size, distinct.size))
        work = _GAMMA_WORK * (places.size + len(places))
        uniform_order_statistics(self.key, self.resamples, distinct, total, places, work=work)
        values = self.column.values[self.column.rows_at((places * total).astype(np.int64))]
        return values[:, np.searchsorted(distinct, ranks[0])]


class _Deleted:
    """The data without each fold in turn."""

    def __init__(self, column: _Column, folds: Folds) -> None:
        self.column = column
        self.folds = column.units if folds.of_unit is None else folds.of_unit[column.units]
        removed = np.bincount(self.folds, column.copies, folds.size).astype(np.int64)
        self.total = column.total - removed[:, None]

    def at(self, ranks: Ints) -> Floats:
        values = self.column.values[self.column.rows_at(self._in_whole(ranks))]
        return np.where(self.total > 0, values, np.nan)

    def sum_between(self, low: Ints, high: Ints) -> Floats:
        column, values = self.column, self.column.about_median.values
        low, high = self._in_whole(np.column_stack([low, high])).T
        # Running sums start at the median, so that trimmed outliers cost no digits.
        terms = values * column.appearances
        running = np.append(0, np.cumsum(np.maximum(terms, 0)))[:-1]
        running -= np.cumsum(np.minimum(terms, 0)[::-1])[::-1]

        def sum_before(ranks: Ints) -> Floats:
            rows = column.rows_at(ranks)
            return running[rows] + (ranks - column.first_ranks[rows]) * values[rows]

        ranks = column.first_ranks[:-1]
        is_inside = (low[self.folds] <= ranks) & (ranks <= high[self.folds])
        removed = np.bincount(self.folds, is_inside * column.copies * values, low.size)
        return sum_before(high + 1) - sum_before(low) - removed

    def _in_whole(self, ranks: Ints) -> Ints:
        shifted = np.maximum(ranks, 0, order="C")
        skip_deleted(self.column.first_ranks, self.folds, self.column.copies, shifted)
        return shifted


@dataclass(eq=False)
class _OfRanks(Statistic):
    """A statistic at each of `levels`, for each column of a part's one array."""

    part: Part
    levels: Floats

    @cached_property
    def estimate(self) -> Floats:
        return self._of_weights(undrawn(self.part.scheme).weights)[0]

    @property
    def work(self) -> float:
        return 3 * self.part.scheme.work + self.part.arrays[0].size * self.levels.size

    @property
    def footprint(self) -> int:
        return self.part.scheme.size + 8 * self.estimate.size

    @property
    def shape(self) -> tuple[int, ...]:
        return self.levels.shape + self.part.arrays[0].shape[1:]

    @property
    def schemes(self) -> tuple[Scheme, ...]:
        return (self.part.scheme,)

    def replicates(self, resamples: Ints) -> Floats:
        return self._of_weights(self.part.scheme.weights(resamples))

    def deleted(self, folds: Folds) -> Floats:
        return self._of_columns(lambda column: _Deleted(column, folds))

    @np.errstate(all="ignore")
    def influence(self, drawn: Drawn) -> tuple[Floats, Floats]:
        weights, total = drawn.weights, self._totals(drawn.weights)
        influence = np.empty((self.levels.size, len(self._columns), *weights.shape))
        for level, at_level in zip(self.levels.flat, influence, strict=True):
            for column, target in zip(self._columns, at_level, strict=True):
                scores, factor = self._scores(_Weighted(column, weights, total), level)
                scores = self.part.by_unit(scores)
                if self.part.starts is not None:  # otherwise centring changes no variance
                    scores -= (weights * scores).sum(axis=1, keepdims=True) / total * self._sizes
                np.multiply(scores, factor / total, out=target)
        return self._of_weights(weights), influence.reshape(-1, *weights.shape)

    @abstractmethod
    def _formula(self, resampled: Any, levels: Floats) -> Floats:
        """The statistic of one column, as `(resamples, levels)`."""

    @abstractmethod
    def _scores(self, resampled: _Weighted, level: float) -> tuple[Floats, Floats]:
        """To first order, the statistic moves as a factor times the mean of the rows' scores."""

    @cached_property
    def _columns(self) -> list[_Column]:
        (array,) = self.part.arrays
        return [_Column(values, self.part) for values in array.reshape(len(array), -1).T]

    @cached_property
    def _sizes(self) -> Ints:
        return self.part.unit_sizes()

    def _totals(self, weights: Ints) -> Ints:
        if self.part.starts is None:
            return np.full((len(weights), 1), self.part.scheme.draws)
        return (weights @ self._sizes)[:, None]

    def _of_weights(self, weights: Ints) -> Floats:
        total = self._totals(weights)
        return self._of_columns(lambda column: _Weighted(column, weights, total))

    @np.errstate(all="ignore")
    def _of_columns(self, resample: Callable[[_Column], Any]) -> Floats:
        values = [self._formula(resample(column), self.levels.ravel()) for column in self._columns]
        return np.stack(values, axis=-1).reshape(len(values[0]), -1)


class Quantiles(_OfRanks):
    """NumPy's default quantile: linear between the ranks on either side of (n - 1) q."""

    def _formula(self, resampled: Any, levels: Floats) -> Floats:
        place = (resampled.total - 1) * levels
        below = np.floor(place)
        ranks = np.stack([below, np.ceil(place)], axis=-1).astype(np.int64)
        values = resampled.at(ranks.reshape(len(ranks), -1))
        return between(values[:, ::2], values[:, 1::2], place - below)

    def _scores(self, resampled: _Weighted, level: float) -> tuple[Floats, Floats]:
        draws = self.part.scheme.draws
        span = max(_SLOPE_SPAN * np.sqrt(level * (1 - level) / draws), 1 / draws)
        levels = np.clip([level - span, level, level + span], 0, 1)
        low, middle, high = np.hsplit(self._formula(resampled, levels), 3)
        is_above = np.sign(resampled.column.given - middle)
        return is_above, (high / 2 - low / 2) / (levels[2] - levels[0])


class DirectQuantiles(Quantiles):
    """Quantiles of one column of independent rows, drawn from their law without resampling."""

    @property
    def work(self) -> float:
        return 4 * _GAMMA_WORK * self.levels.size

    @property
    def footprint(self) -> int:
        return 16 * self.levels.size

    def replicates(self, resamples: Ints) -> Floats:
        key, total = self.part.scheme.key, np.array([[self.part.scheme.draws]])
        return self._of_columns(lambda column: _ByBeta(column, key, resamples, total))


class TrimmedMeans(_OfRanks):
    """The mean without the floor(nq) least and the floor(nq) greatest values."""

    def _formula(self, resampled: Any, levels: Floats) -> Floats:
        total, data = resampled.total[:, 0], resampled.column.about_median
        means = []
        for level in levels:
            cut = (total * level).astype(np.int64)
            sums = resampled.sum_between(cut, total - 1 - cut)
            means.append(np.where(total > 0, data.centre + sums / (total - 2 * cut), np.nan))
        return times_power_of_two(np.column_stack(means), data.exponent)

    def _scores(self, resampled: _Weighted, level: float) -> tuple[Floats, Floats]:
        total = resampled.total
        cut = (total * level).astype(np.int64)
        low, high = np.hsplit(resampled.at(np.hstack([cut, total - 1 - cut])), 2)
        return np.clip(resampled.column.given, low, high) - low, total / (total - 2 * cut)
