"""What every statistic provides, and the comparison of two."""

from __future__ import annotations

import dataclasses
from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from fastnp._bootstrap.jackknife import Folds
from fastnp._bootstrap.schemes import Drawn, Scheme
from fastnp._types import Floats, Ints

_FEW_ROUNDINGS = 4 * np.finfo(np.float64).eps


@dataclasses.dataclass(eq=False)
class Resampled:
    """A flat vector of numbers that is computed from the data, and again from each resample."""

    @property
    @abstractmethod
    def estimate(self) -> Floats:
        """Its value on the data."""

    @property
    @abstractmethod
    def work(self) -> float:
        """Rough nanoseconds for one resample; infinite if it calls code of unknown cost."""

    @property
    @abstractmethod
    def footprint(self) -> int:
        """The 8-byte values held for each resample of a batch."""

    @abstractmethod
    def replicates(self, resamples: Ints) -> Floats:
        """Its value on these resamples, one to a row. No row depends on the others."""

    def __getstate__(self) -> dict[str, Any]:
        # What is cached is rebuilt, rather than sent to workers or stored.
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


class Statistic(Resampled):
    """A statistic, bound to its data."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape in which users see it."""

    @property
    @abstractmethod
    def schemes(self) -> tuple[Scheme, ...]:
        """The independent sources of its variation."""

    @property
    def deletes_quickly(self) -> bool:
        """Whether deleting every unit in turn takes linear time in all."""
        return True

    @cached_property
    def rounding(self) -> Floats:
        """Values closer than this differ only by rounding."""
        return _FEW_ROUNDINGS * np.abs(self.estimate)

    @abstractmethod
    def deleted(self, folds: Folds) -> Floats:
        """Its value without each fold, one to a row."""

    @abstractmethod
    def influence(self, drawn: Drawn) -> tuple[Floats, Floats]:
        """Its values, and how one more of a unit changes them: `(values, resamples, units)`."""


@dataclasses.dataclass(eq=False)
class Contrast(Statistic):
    """The difference or the ratio of two statistics, independent or drawn by one scheme."""

    first: Statistic
    second: Statistic
    is_ratio: bool

    @cached_property
    def estimate(self) -> Floats:
        return self._compare(self.first.estimate, self.second.estimate)

    @property
    def work(self) -> float:
        return self.first.work + self.second.work

    @property
    def footprint(self) -> int:
        return max(self.first.footprint, self.second.footprint)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.first.shape

    @property
    def schemes(self) -> tuple[Scheme, ...]:
        return tuple(dict.fromkeys(self.first.schemes + self.second.schemes))

    @property
    def deletes_quickly(self) -> bool:
        return self.first.deletes_quickly

    @cached_property
    @np.errstate(all="ignore")
    def rounding(self) -> Floats:
        by_first, by_second = self.slopes(self.first.estimate, self.second.estimate)
        return abs(by_first) * self.first.rounding + abs(by_second) * self.second.rounding

    def replicates(self, resamples: Ints) -> Floats:
        return self._compare(self.first.replicates(resamples), self.second.replicates(resamples))

    def deleted(self, folds: Folds) -> Floats:
        first, second = (
            side.deleted(folds) if folds.scheme in side.schemes else side.estimate
            for side in (self.first, self.second)
        )
        return self._compare(first, second)

    @np.errstate(all="ignore")
    def influence(self, drawn: Drawn) -> tuple[Floats, Floats]:
        first, on_first = self.first.influence(drawn)
        second, on_second = self.second.influence(drawn)
        by_first, by_second = self.slopes(first.T[..., None], second.T[..., None])
        return self._compare(first, second), by_first * on_first + by_second * on_second

    def slopes(self, first: Floats, second: Floats) -> tuple[Any, Any]:
        """The derivatives by each side, at these values."""
        return (1 / second, -first / second / second) if self.is_ratio else (1.0, -1.0)

    @np.errstate(all="ignore")
    def _compare(self, first: Floats, second: Floats) -> Floats:
        return first / second if self.is_ratio else first - second
