"""The rows of one comparison, in the units that are relabelled together."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from fastnp._loops.permutations.masks import Words
from fastnp._permutation.relabelling import Relabellings
from fastnp._types import Bools, Floats, Ints

# A batch of masks may be this many times larger than other batches, or few would share a table.
_MASK_ALLOWANCE = 4


class Comparison(NamedTuple):
    """Two samples, pooled, with their rows in the order of strata and then of units.

    With pairs `arrays` is their two halves, and a unit whose bit is clear has them swapped.
    """

    arrays: tuple[Floats, ...]
    starts: Ints  # the first row of each unit, and the number of rows
    is_first: Bools  # for each row, as observed
    relabellings: Relabellings
    is_paired: bool = False
    is_mirrored: bool = False  # the second half is the first negated, and is no sample

    @property
    def is_clustered(self) -> bool:
        """Whether any unit has several rows."""
        return self.starts.size <= self.is_first.size

    def by_unit(self, values: Any) -> Floats:
        """Add up rows into one for each unit."""
        return (
            np.add.reduceat(values, self.starts[:-1], dtype=float) if self.is_clustered else values
        )

    def row_units(self) -> Ints:
        """Each row's unit."""
        return np.arange(self.starts.size - 1).repeat(np.diff(self.starts))

    def tables(self) -> list[Floats]:
        """The arrays as `(rows, columns)`, all of one width."""
        return list(np.broadcast_arrays(*(each.reshape(len(each), -1) for each in self.arrays)))

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one value for each column."""
        return max(array.shape[1:] for array in self.arrays)


class NullStatistic(ABC):
    """A flat vector of numbers under the null hypothesis, as the bootstrap's `Job` runs it."""

    estimate: Floats  # the effect
    observed: Floats  # what is compared with the replicates
    shape: tuple[int, ...]  # in which users see them
    count: int | None  # of arrangements, if replicates are to list them all
    work: float  # rough nanoseconds for one replicate
    footprint: int  # the 8-byte values held for each replicate of a batch
    rounding: Any = 0.0  # of the data, as far as it moves `observed`
    is_studentized = False

    @abstractmethod
    def replicates(self, resamples: Ints) -> Floats:
        """Its value under these arrangements, one to a row. No row depends on the others."""


class OfMasks(NullStatistic):
    """A statistic of two samples, given which units fall in the first."""

    def _observe(self, relabellings: Relabellings, work: float, footprint: int) -> None:
        """Finish setting up, given the cost of `of`. The estimate is the statistic itself."""
        self.relabellings, self.count = relabellings, relabellings.total
        self.work = work + relabellings.work
        self.footprint = footprint + relabellings.observed.size // _MASK_ALLOWANCE
        self.estimate = self.observed = self.of(relabellings.observed)[0]

    def replicates(self, resamples: Ints) -> Floats:
        return self.of(self.relabellings.masks(resamples))

    @abstractmethod
    def of(self, masks: Words) -> Floats:
        """Its value under each mask, one to a row."""
