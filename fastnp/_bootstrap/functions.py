"""A user's function as a statistic: in the parallel loop if Numba compiled it, else from Python."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from fastnp._bootstrap.parts import Part
from fastnp._bootstrap.schemes import Scheme, index_type, starts_of
from fastnp._bootstrap.statistic import Statistic
from fastnp._core.arrays import as_floats
from fastnp._loops.compiler.build import MOST_THREADS
from fastnp._loops.compiler.callbacks import as_callback
from fastnp._loops.resampling.functions import call_on_resamples, member_rows
from fastnp._types import Floats, Ints

# A batch of the jackknife is kept short for Ctrl-C, and small in memory.
_BATCH_FOLDS, _BATCH_VALUES = 32 * MOST_THREADS, 1 << 20
# A smooth function of tied data seldom repeats its estimate in this share of the resamples.
_STEPPED_SHARE = 0.1


class NeedsEveryRowError(Exception):
    """A function failed on the jackknife's shorter data, as one that refits on fixed x does."""


@dataclass(eq=False)
class Function(Statistic):
    """`function` of all the arrays of `parts`. Every call gets copies, which it may change."""

    function: Callable[..., Any]
    name: str  # of the argument that it came as
    parts: Sequence[Part]
    value: Any = None  # on the data

    def __post_init__(self) -> None:
        floats = tuple(array for part in self.parts for array in part.arrays)
        dtypes = (dtype for part in self.parts for dtype in part.dtypes)
        self._arrays: tuple[Any, ...] = tuple(map(np.asarray, floats, dtypes))
        self._callback = as_callback(self.function, self._arrays)
        if self._callback is None and (callback := as_callback(self.function, floats)) is not None:
            self._arrays, self._callback = floats, callback  # it was compiled for floats alone
        if self.value is None:
            value = self.function(*map(np.array, self._arrays))
            if value is None or (value := as_floats(value, f"the value of {self.name}")).size == 0:
                raise TypeError(f"{self.name} returned nothing; return a number or an array")
            self.value = value.copy()
        self.estimate, self.shape, self.work = self.value.reshape(-1), self.value.shape, math.inf
        self.schemes = tuple(dict.fromkeys(part.scheme for part in self.parts))
        self.footprint = self.value.size + sum(len(part.arrays[0]) for part in self.parts)
        self._listers = list(map(_lister, self.parts))

    def is_stepped(self, place: int, tied_share: Callable[[], float]) -> bool:
        return tied_share() >= _STEPPED_SHARE

    def replicates(self, resamples: Ints) -> Floats:
        return self._values([listed(resamples) for listed in self._listers])

    def deleted(self, scheme: Scheme, folds: Ints | None) -> Floats:
        folds = np.arange(scheme.size) if folds is None else folds
        of_rows = [
            folds[part.row_units()] if part.scheme is scheme else np.full(len(part.arrays[0]), -1)
            for part in self.parts
        ]
        count, step = folds.max() + 1, min(_BATCH_FOLDS, 1 + _BATCH_VALUES // self.footprint)
        batches = np.split(np.arange(count)[:, None], range(step, count, step))
        try:
            return np.concatenate(
                [self._values([_kept_rows(each != batch) for each in of_rows]) for batch in batches]
            )
        except Exception as error:
            if self._needs_equal_lengths():
                raise ValueError(
                    f"{self.name} fails unless its arrays are equally long, but they were "
                    "resampled independently; if their rows belong together, pass paired=True, "
                    "and otherwise method='percentile'"
                ) from error
            raise NeedsEveryRowError from error

    def _needs_equal_lengths(self) -> bool:
        """Whether a function that failed with one sample shortened works with all shortened."""
        if len(self.parts) == 1 or len(set(map(len, self._arrays))) > 1:
            return False
        try:
            return np.shape(self.function(*(a[:-1].copy() for a in self._arrays))) == self.shape
        except Exception:
            return False

    def _values(self, listed: list[tuple[Ints, Ints]]) -> Floats:
        """`listed` has for each part the rows of all calls end to end, and where each starts."""
        each = (lists for part, lists in zip(self.parts, listed, strict=True) for _ in part.arrays)
        rows, bounds = zip(*each, strict=True)
        values = np.empty((bounds[0].size - 1, self.value.size))
        if self._callback is not None:
            done = np.zeros(len(values), dtype=bool)
            call_on_resamples(
                self._callback.address, self._arrays, rows, bounds, values, done, work=math.inf
            )
            if done.all():
                return values
        # Where compiled code failed, calling it from Python raises the user's own exception.
        for place, arrays in enumerate(zip(*map(_taken, self._arrays, rows, bounds), strict=True)):
            values[place] = flat_value(self.function(*arrays), self.shape, self.name)
        return values


def flat_value(value: Any, shape: tuple[int, ...], name: str) -> Any:
    """What the function `name` gave on a resample. It gave this `shape` on the data."""
    if not shape and isinstance(value, float):
        return value
    value = as_floats(value, f"the value of {name}")
    if value.shape != shape:
        raise ValueError(
            f"{name} must always return one shape, but gave {shape} on the data and "
            f"{value.shape} on a resample"
        )
    return value.reshape(-1)


def _lister(part: Part) -> Callable[[Ints], tuple[Ints, Ints]]:
    """A function that lists the rows of resamples. No row has copies."""
    scheme, units, sizes = part.scheme, part.units, part.sizes
    if units is not None:
        members = np.argsort(units, kind="stable")
        starts = starts_of(np.bincount(units, minlength=scheme.size))
        # Without clusters each place keeps its stratum, so a function may tell strata by place.
        order = units if sizes is None else np.arange(scheme.size)

    def listed(resamples: Ints) -> tuple[Ints, Ints]:
        drawn = scheme.units(resamples)
        bounds = np.arange(0, drawn.size + 1, scheme.size)
        if units is None:
            return drawn.reshape(-1), bounds
        if sizes is not None:
            bounds = starts_of(sizes.take(drawn).sum(axis=1))
        rows = np.empty(bounds[-1], dtype=index_type(units.size))
        member_rows(drawn, order, starts, members, bounds, rows, work=rows.size)
        return rows, bounds

    return listed


def _kept_rows(is_kept: Any) -> tuple[Ints, Ints]:
    rows = np.arange(is_kept.shape[1], dtype=index_type(is_kept.shape[1]))
    return np.broadcast_to(rows, is_kept.shape)[is_kept], starts_of(is_kept.sum(axis=1))


def _taken(array: Any, rows: Ints, bounds: Ints) -> Iterator[Any]:
    return (array.take(rows[start:stop], axis=0) for start, stop in pairwise(bounds.tolist()))
