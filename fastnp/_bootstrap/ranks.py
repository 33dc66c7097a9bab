"""Statistics of the sorted data: quantiles (Hyndman and Fan's, 1996, type 7) and trimmed means.

The data is sorted once. A statistic is a formula in the values at given ranks, and each kind of
resample finds those its own way, without sorting again.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastnp._bootstrap.parts import Part
from fastnp._bootstrap.replicates import interpolate
from fastnp._bootstrap.scaling import Scaled, scaled
from fastnp._bootstrap.schemes import Independent, Resamples, Scheme, starts_of
from fastnp._bootstrap.statistic import Statistic
from fastnp._loops.resampling.influence import add_scores
from fastnp._loops.resampling.ranks import (
    skip_deleted,
    sums_between_ranks,
    uniform_order_statistics,
)
from fastnp._types import Floats, Ints

_GAMMA_WORK = 15.0
# A quantile's slope is measured over this many standard errors of its level on each side.
_SLOPE_SPAN = 1.96
# Ties matter to it within this many.
_TIES_SPAN = 4
# Survey weights become whole copies, at most this many in all. Sums of them this close are equal.
_MOST_COPIES, _WEIGHT_ROUNDING = 2**53, 1e-10


class _Column:
    """One column's rows in sorted order."""

    def __init__(self, values: Floats, part: Part) -> None:
        is_sorted = (values[1:] >= values[:-1]).all()
        order = np.arange(values.size) if is_sorted else np.argsort(values)
        self.values = values[order]
        self.units = order if part.units is None else part.units[order]
        self.copies = np.ones_like(order) if part.copies is None else part.copies[order]
        copies = part.scheme.copies
        self.appearances = self.copies * copies[self.units] if copies.size else self.copies
        self.first_ranks = starts_of(self.appearances)
        self.total = int(self.first_ranks[-1])

    def rows_at(self, ranks: Any) -> Ints:
        if self.total > self.values.size:
            ranks = np.searchsorted(self.first_ranks, ranks, side="right") - 1
        return np.minimum(ranks, self.values.size - 1)

    def at(self, ranks: Any) -> Floats:
        return self.values[self.rows_at(ranks)]

    @cached_property
    def about_median(self) -> Scaled:
        return scaled(self.values, self.at(self.total // 2))


class _Weighted(NamedTuple):
    """Resamples given by how often each unit appears. `total` is a column of their sizes."""

    weights: Ints
    total: Ints
    column: _Column

    def at(self, ranks: Ints) -> Floats:
        return self.sum_between(self.column.values, ranks, ranks)

    def sum_between(self, values: Floats, low: Ints, high: Ints) -> Floats:
        sums, rows = np.empty(low.shape), (values, self.column.units, self.column.copies)
        sums_between_ranks(*rows, self.weights, low, high, sums, work=len(low) * values.size)
        return sums


class _Deleted:
    """The data without each fold in turn."""

    def __init__(self, scheme: Scheme, folds: Ints | None, column: _Column) -> None:
        self.column, self.folds = column, column.units if folds is None else folds[column.units]
        count = scheme.size if folds is None else folds.max() + 1
        removed = np.bincount(self.folds, column.copies, count).astype(np.int64)
        self.total = column.total - removed[:, None]

    def at(self, ranks: Ints) -> Floats:
        return np.where(self.total > 0, self.column.at(self._in_whole(ranks)), np.nan)

    def sum_between(self, values: Floats, low: Ints, high: Ints) -> Floats:
        column, low, high = self.column, self._in_whole(low), self._in_whole(high)
        # Running sums start at the median, so that trimmed outliers cost no digits.
        terms = values * column.appearances
        running = np.append(0, np.cumsum(np.maximum(terms, 0)))[:-1]
        running -= np.cumsum(np.minimum(terms, 0)[::-1])[::-1]

        def sum_before(ranks: Ints) -> Floats:
            rows = column.rows_at(ranks)
            return running[rows] + (ranks - column.first_ranks[rows]) * values[rows]

        ranks = column.first_ranks[:-1, None]
        is_inside = (low[self.folds] <= ranks) & (ranks <= high[self.folds])
        terms = is_inside.T * (column.copies * values)
        removed = np.column_stack([np.bincount(self.folds, each, len(low)) for each in terms])
        return np.where(self.total > 0, sum_before(high + 1) - sum_before(low) - removed, np.nan)

    def _in_whole(self, ranks: Ints) -> Ints:
        shifted = np.maximum(ranks, 0, order="C")
        skip_deleted(self.column.first_ranks, self.folds, self.column.copies, shifted)
        return shifted


@dataclass(eq=False)
class _OfRanks(Statistic):
    """A statistic at each of `levels`, for each column of a part's one array."""

    part: Part
    levels: Floats

    def __post_init__(self) -> None:
        (array,), scheme = self.part.arrays, self.part.scheme
        self._counted = counted = _with_whole_copies(self.part)
        self._columns = [_Column(each, counted) for each in array.reshape(len(array), -1).T]
        self.shape, self.schemes = self.levels.shape + array.shape[1:], (scheme,)
        self.estimate = self._of_columns(self._weighted(scheme.weights(None)))[0]
        self.work = 3 * scheme.work + array.size * self.levels.size
        self.footprint = scheme.size + 8 * self.levels.size + 2 * self.estimate.size

    def replicates(self, resamples: Ints) -> Floats:
        return self._of_columns(self._weighted(self.part.scheme.weights(resamples)))

    def deleted(self, scheme: Scheme, folds: Ints | None) -> Floats:
        return self._of_columns(partial(_Deleted, scheme, folds))

    def influence(self, resamples: Resamples, weights: Ints) -> tuple[Floats, Iterator[Floats]]:
        resample = self._weighted(weights)
        return self._of_columns(resample), (
            self._influence(resample(column), level)
            for level in self.levels.flat
            for column in self._columns
        )

    def _influence(self, resampled: _Weighted, level: float) -> Floats:
        (weights, total, column), (limits, slopes) = resampled, self._scores(resampled, level)
        rows, influence = (column.values, column.units, column.copies), np.zeros(weights.shape)
        add_scores(*rows, limits, slopes[:, 0], influence, work=len(weights) * column.values.size)
        if (sizes := self._counted.sizes) is not None:  # otherwise centring changes no variance
            influence -= (weights * influence).sum(axis=1, keepdims=True) / total * sizes
        return influence

    @abstractmethod
    def _formula(self, resampled: Any, levels: Floats) -> Floats:
        """The statistic of one column, as `(resamples, levels)`."""

    @abstractmethod
    def _scores(self, resampled: _Weighted, level: float) -> tuple[Floats, Floats]:
        """The limits and slopes of `add_scores`, by which the statistic moves to first order."""

    def _weighted(self, weights: Ints) -> Callable[[_Column], _Weighted]:
        sizes, draws = self._counted.sizes, self.part.scheme.draws
        total = np.full(len(weights), draws) if sizes is None else weights @ sizes
        return partial(_Weighted, weights, total[:, None])

    @np.errstate(all="ignore")
    def _of_columns(self, resample: Callable[[_Column], Any]) -> Floats:
        values = [self._formula(resample(column), self.levels.ravel()) for column in self._columns]
        return np.stack(values, axis=-1).reshape(len(values[0]), -1)


class Quantiles(_OfRanks):
    """NumPy's default quantile: linear between the ranks on either side of (n - 1) q."""

    @property
    def is_order_statistic(self) -> bool:
        part = self.part
        is_by_row = part.sizes is None or np.bincount(part.row_units()).max() == 1
        is_once = part.copies is None or part.is_weighted or part.copies.max() == 1
        return isinstance(part.scheme, Independent) and bool(is_by_row and is_once)

    def is_stepped(self, place: int, tied_share: Callable[[], float]) -> bool:
        which, column = divmod(place, len(self._columns))
        rows, level = self._columns[column], self.levels.flat[which]
        span = _TIES_SPAN * self._level_error(level)
        ranks = (rows.total - 1) * np.clip([level - span, level + span], 0, 1)
        first, last = rows.rows_at(ranks.round().astype(np.int64))
        near = slice(first, last + 1)
        is_repeated = not self.part.is_weighted and rows.appearances[near].max() > 1
        return bool(is_repeated or (rows.values[first:last] == rows.values[near][1:]).any())

    def _level_error(self, level: float) -> float:
        """The standard error of the ECDF at this level, but never under half a step."""
        draws = self.part.scheme.draws
        return max(np.sqrt(level * (1 - level) / draws), 1 / (_SLOPE_SPAN * draws))

    def _formula(self, resampled: Any, levels: Floats) -> Floats:
        if self.part.is_weighted:  # the least value at which the ECDF reaches the level
            ranks = np.ceil(resampled.total * levels * (1 - _WEIGHT_ROUNDING)).astype(np.int64)
            return resampled.at(np.maximum(ranks - 1, 0))
        return _quantiles(resampled.at, resampled.total, levels)

    def _scores(self, resampled: _Weighted, level: float) -> tuple[Floats, Floats]:
        # With few clusters this wide span overstates the error, but alike in data and resamples,
        # and the interval covers better than with a narrow one.
        span = _SLOPE_SPAN * self._level_error(level)
        levels = np.clip([level - span, level, level + span], 0, 1)
        low, middle, high = np.hsplit(self._formula(resampled, levels), 3)
        return middle.copy(), (high / 2 - low / 2) / (levels[2] - levels[0]) / resampled.total


class DirectQuantiles(Quantiles):
    """Quantiles of one column of independent rows, drawn at O(1) each without resampling.

    The k-th of n draws is the row at rank floor(nU), where U is the k-th of n uniforms.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self.work, self.footprint = 4 * _GAMMA_WORK * self.levels.size, 16 * self.levels.size

    def replicates(self, resamples: Ints) -> Floats:
        (column,), key = self._columns, self.part.scheme.key

        def at(ranks: Ints) -> Floats:
            distinct, total = np.unique(ranks), column.total
            places = np.empty((resamples.size, distinct.size))
            work = _GAMMA_WORK * (places.size + len(places))
            uniform_order_statistics(key, resamples, distinct, total, places, work=work)
            values = column.at((places * total).astype(np.int64))
            return values[:, np.searchsorted(distinct, ranks[0])]

        return _quantiles(at, np.array([[column.total]]), self.levels.ravel())


class TrimmedMeans(_OfRanks):
    """The mean without the floor(nq) least and the floor(nq) greatest values."""

    def _formula(self, resampled: Any, levels: Floats) -> Floats:
        data, (low, high) = resampled.column.about_median, _kept_ranks(resampled.total, levels)
        means = data.centre + resampled.sum_between(data.values, low, high) / (1 + high - low)
        return np.ldexp(means, data.exponent)

    def _scores(self, resampled: _Weighted, level: float) -> tuple[Floats, Floats]:
        low, high = _kept_ranks(resampled.total, level)
        return resampled.at(np.hstack([low, high])), 1 / (1 + high - low)


@np.errstate(all="ignore")
def _quantiles(at: Callable[[Ints], Floats], total: Ints, levels: Floats) -> Floats:
    place = (total - 1) * levels
    below = np.floor(place)
    ranks = np.stack([below, np.ceil(place)], axis=-1).astype(np.int64)
    values, share = at(ranks.reshape(len(ranks), -1)), place - below
    return interpolate(values[:, ::2], values[:, 1::2], share)


def _with_whole_copies(part: Part) -> Part:
    """Ranks are whole numbers, so survey weights are made so, on a scale too fine to matter."""
    if not part.is_weighted:
        return part
    scale = _MOST_COPIES / (part.scheme.draws * part.sizes.max())
    return part.with_copies(np.ceil(part.copies * scale).astype(np.int64))


def _kept_ranks(total: Ints, levels: Any) -> tuple[Ints, Ints]:
    cut = (total * levels).astype(np.int64)
    return cut, total - 1 - cut
