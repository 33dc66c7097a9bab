"""A user's function as a statistic: in the parallel loop if Numba compiled it, else from Python."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastnp._bootstrap.jackknife import Folds
from fastnp._bootstrap.parts import Part
from fastnp._bootstrap.schemes import Scheme
from fastnp._bootstrap.statistic import Statistic
from fastnp._core.arrays import as_floats
from fastnp._loops.bootstrap_functions import as_callback, call_on_resamples
from fastnp._types import Floats, Ints


@dataclass(eq=False)
class Function(Statistic):
    """`function` of all the arrays of `parts`. Every call gets copies, which it may change."""

    function: Callable[..., Any]
    name: str  # of the argument that it came as
    parts: tuple[Part, ...]
    dtypes: tuple[type, ...]
    value: Floats  # on the data

    @classmethod
    def of(
        cls, function: Callable[..., Any], name: str, parts: Sequence[Part], dtypes: Sequence[type]
    ) -> Function:
        """Call the function on the data. `dtypes` has the type of each argument as it was given."""
        floats = tuple(
            array if part.places is None else array[part.places]
            for part in parts
            for array in part.arrays
        )
        arrays: tuple[NDArray[Any], ...] = tuple(map(np.array, floats, dtypes))
        if as_callback(function, arrays) is None and as_callback(function, floats) is not None:
            arrays = tuple(array.copy() for array in floats)  # it was compiled for floats alone
        dtypes = tuple(array.dtype.type for array in arrays)
        value = function(*arrays)
        if value is None or np.size(value := as_floats(value, f"the value of {name}")) == 0:
            raise TypeError(f"{name} returned nothing; it must return a number or an array")
        return cls(function, name, tuple(parts), dtypes, value.copy())

    @property
    def estimate(self) -> Floats:
        return self.value.reshape(-1)

    @property
    def work(self) -> float:
        return math.inf

    @property
    def footprint(self) -> int:
        return self.value.size + sum(len(part.arrays[0]) for part in self.parts)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def schemes(self) -> tuple[Scheme, ...]:
        return tuple(dict.fromkeys(part.scheme for part in self.parts))

    @property
    def deletes_quickly(self) -> bool:
        return False

    def replicates(self, resamples: Ints) -> Floats:
        drawn = self._for_each_array(part.resampled_rows(resamples) for part in self.parts)
        values = np.empty((resamples.size, self.value.size))
        succeeded = np.zeros(resamples.size, dtype=bool)
        if self._callback is not None:
            rows, bounds = zip(*drawn, strict=True)
            call_on_resamples(
                self._callback, self._arrays, rows, bounds, values, succeeded, work=math.inf
            )
        # Where compiled code failed, calling it from Python raises the user's own exception.
        for place in np.flatnonzero(~succeeded).tolist():
            chosen = [rows[bounds[place] : bounds[place + 1]] for rows, bounds in drawn]
            values[place] = self._call(chosen, "a resample")
        return values

    def deleted(self, folds: Folds) -> Floats:
        labels = folds.labels()
        given = []
        for part in self.parts:
            rows = np.arange(len(part.arrays[0])) if part.places is None else part.places
            given.append((rows, part.by_row(labels)[rows] if part.scheme is folds.scheme else None))
        values = np.empty((folds.size, self.value.size))
        for fold in range(folds.size):
            kept = (rows if of_row is None else rows[of_row != fold] for rows, of_row in given)
            values[fold] = self._call(self._for_each_array(kept), _SHORTENED)
        return values

    @cached_property
    def _arrays(self) -> tuple[NDArray[Any], ...]:
        floats = (array for part in self.parts for array in part.arrays)
        return tuple(
            array.astype(dtype, copy=False)
            for array, dtype in zip(floats, self.dtypes, strict=True)
        )

    @property
    def _callback(self) -> Any:
        return as_callback(self.function, self._arrays)

    def _for_each_array(self, for_each_part: Iterable[Any]) -> list[Any]:
        pairs = zip(self.parts, for_each_part, strict=True)
        return [item for part, item in pairs for _ in part.arrays]

    def _call(self, rows: Sequence[Ints], source: str) -> Any:
        value = self.function(*map(_take, self._arrays, rows))
        if isinstance(value, float) and not self.value.shape:
            return value
        value = as_floats(value, f"the value of {self.name}")
        if value.shape != self.value.shape:
            raise ValueError(
                f"{self.name} must always return one shape, but gave {self.value.shape} on the "
                f"data and {value.shape} on {source}"
            )
        return value.reshape(-1)


_SHORTENED = "the jackknife's shorter data; pass method='percentile', which needs no jackknife"


def _take(array: NDArray[Any], rows: Ints) -> NDArray[Any]:
    return array.take(rows, axis=0)
