"""What every statistic provides, the comparison of two, and several side by side."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from fastnp._bootstrap.schemes import Resamples, Scheme
from fastnp._types import Floats, Ints

FEW_ROUNDINGS = 4 * np.finfo(np.float64).eps


class Statistic(ABC):
    """A flat vector of numbers that is computed from the data, and again from each resample.

    Subclasses are dataclasses that prepare themselves from their fields. Named statistics also
    have `influence(resamples, weights)`, which gives their replicates and, for each value in turn,
    what one more of a unit adds to it, as `(resamples, units)`.
    """

    estimate: Floats
    shape: tuple[int, ...]  # in which users see it
    schemes: tuple[Scheme, ...]  # the independent sources of its variation
    work: float  # rough nanoseconds for one resample; infinite for code of unknown cost
    footprint: int  # the 8-byte values held for each resample of a batch

    @property
    def limits(self) -> tuple[float, float]:
        """Of the values that it can take."""
        return -np.inf, np.inf

    @property
    def is_order_statistic(self) -> bool:
        """Whether it is a quantile of rows that are drawn one by one."""
        return False

    @property
    def arms(self) -> list[Statistic]:
        """The statistics whose values it holds end to end: one for each arm, or else itself."""
        return [self]

    @property
    def sides(self) -> tuple[Statistic, ...]:
        """The two statistics that it compares, or else itself."""
        return (self,)

    @property
    def no_effect(self) -> float | None:
        """Its value where the things compared are alike, if it compares any."""
        return None

    def is_stepped(self, place: int, tied_share: Callable[[], float]) -> bool:
        """Whether a value jumps between tied data, given the share of replicates that equal it."""
        return False

    @property
    def rounding(self) -> Floats:
        """Values closer than this differ only by rounding."""
        return FEW_ROUNDINGS * np.abs(self.estimate)

    @abstractmethod
    def replicates(self, resamples: Ints) -> Floats:
        """Its value on these resamples, one to a row. No row depends on the others."""

    @abstractmethod
    def deleted(self, scheme: Scheme, folds: Ints | None) -> Floats:
        """Its value without each fold, one to a row.

        `folds` gives each unit's fold, or -1; `None` makes each its own. Deleting a unit that has
        copies deletes one of them.
        """

    def __getstate__(self) -> dict[str, Any]:
        # What was prepared is rebuilt, rather than sent to workers or stored.
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: vars(self)[field.name] for field in fields}

    def __getattr__(self, name: str) -> Any:
        # It is rebuilt on first use, not on loading, since Dask's scheduler loads it too.
        if not name.startswith("__"):
            vars(self).update(vars(type(self)(**self.__getstate__())))
        return object.__getattribute__(self, name)


@dataclasses.dataclass(eq=False)
class Contrast(Statistic):
    """The difference or the ratio of two statistics, independent or drawn by one scheme."""

    first: Statistic
    second: Statistic
    is_ratio: bool

    def __post_init__(self) -> None:
        first, second = self.first, self.second
        self.estimate, self.shape = self.compare(first.estimate, second.estimate), first.shape
        self.schemes = tuple(dict.fromkeys(first.schemes + second.schemes))
        self.work, self.footprint = first.work + second.work, max(first.footprint, second.footprint)

    @property
    def sides(self) -> tuple[Statistic, ...]:
        return self.first, self.second

    @property
    def no_effect(self) -> float:
        return float(self.is_ratio)

    def is_stepped(self, place: int, tied_share: Callable[[], float]) -> bool:
        return any(side.is_stepped(place, tied_share) for side in self.sides)

    @property
    @np.errstate(all="ignore")
    def rounding(self) -> Floats:
        by_first, by_second = self.slopes(self.first.estimate, self.second.estimate)
        return abs(by_first) * self.first.rounding + abs(by_second) * self.second.rounding

    def replicates(self, resamples: Ints) -> Floats:
        return self.compare(self.first.replicates(resamples), self.second.replicates(resamples))

    def deleted(self, scheme: Scheme, folds: Ints | None) -> Floats:
        first, second = (
            side.deleted(scheme, folds) if scheme in side.schemes else side.estimate
            for side in (self.first, self.second)
        )
        return self.compare(first, second)

    def influence(self, resamples: Resamples, weights: Ints) -> tuple[Floats, Iterator[Floats]]:
        first, on_first = self.first.influence(resamples, weights)
        second, on_second = self.second.influence(resamples, weights)
        slopes = map(self.slopes, first.T[..., None], second.T[..., None])
        each = zip(slopes, on_first, on_second, strict=True)
        return self.compare(first, second), (by[0] * one + by[1] * other for by, one, other in each)

    def slopes(self, first: Floats, second: Floats) -> tuple[Any, Any]:
        """The derivatives by each side, at these values."""
        return (1 / second, -first / second / second) if self.is_ratio else (1.0, -1.0)

    @np.errstate(all="ignore")
    def compare(self, first: Floats, second: Floats) -> Floats:
        """The contrast of these values."""
        return first / second if self.is_ratio else first - second


@dataclasses.dataclass(eq=False)
class ByArm(Statistic):
    """Contrasts of several arms with one control, along a first axis."""

    contrasts: list[Contrast]

    def __post_init__(self) -> None:
        contrasts = self.contrasts
        self.estimate = np.concatenate([each.estimate for each in contrasts])
        self.shape = (len(contrasts), *contrasts[0].shape)
        self.schemes = tuple(dict.fromkeys(chain(*(each.schemes for each in contrasts))))
        self.work = contrasts[0].second.work + sum(each.first.work for each in contrasts)
        self.footprint = max(each.footprint for each in contrasts) + 2 * self.estimate.size

    @property
    def arms(self) -> list[Statistic]:
        return list(self.contrasts)

    @property
    def no_effect(self) -> float:
        return self.contrasts[0].no_effect

    @property
    def rounding(self) -> Floats:
        return np.concatenate([each.rounding for each in self.contrasts])

    def replicates(self, resamples: Ints) -> Floats:
        control = self.contrasts[0].second.replicates(resamples)
        return np.hstack(
            [each.compare(each.first.replicates(resamples), control) for each in self.contrasts]
        )

    def deleted(self, scheme: Scheme, folds: Ints | None) -> Floats:
        values = [each.deleted(scheme, folds) for each in self.contrasts]
        return np.hstack(np.broadcast_arrays(*map(np.atleast_2d, values)))


@dataclasses.dataclass(eq=False)
class ByColumn(Statistic):
    """A statistic of each column's own rows, all drawn by one scheme."""

    columns: list[Statistic]

    def __post_init__(self) -> None:
        first, columns = self.columns[0], self.columns
        self.estimate = _side_by_side([column.estimate for column in columns])
        self.shape, self.schemes = (*first.shape, len(columns)), first.schemes
        self.work = sum(column.work for column in columns)
        self.footprint = first.footprint + 2 * self.estimate.size

    @property
    def is_order_statistic(self) -> bool:
        return self.columns[0].is_order_statistic

    def is_stepped(self, place: int, tied_share: Callable[[], float]) -> bool:
        return self.columns[place % len(self.columns)].is_stepped(0, tied_share)

    def replicates(self, resamples: Ints) -> Floats:
        return _side_by_side([column.replicates(resamples) for column in self.columns])

    def deleted(self, scheme: Scheme, folds: Ints | None) -> Floats:
        return _side_by_side([column.deleted(scheme, folds) for column in self.columns])

    def influence(self, resamples: Resamples, weights: Ints) -> tuple[Floats, Iterator[Floats]]:
        each = (column.influence(resamples, weights) for column in self.columns)
        values, influences = zip(*each, strict=True)
        by_level = (map(next, influences) for _ in self.columns[0].estimate)
        return _side_by_side(list(values)), chain.from_iterable(by_level)


def _side_by_side(values: list[Floats]) -> Floats:
    """The columns' values, level by level along the last axis."""
    return np.stack(values, axis=-1).reshape(*values[0].shape[:-1], -1)
