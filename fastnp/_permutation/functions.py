"""A user's function of relabelled samples: in the parallel loop if Numba compiled it."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastnp._core.arrays import as_floats
from fastnp._core.parts import fill_in_parts
from fastnp._loops.compiler.callbacks import as_callback
from fastnp._loops.permutations.masks import Words, split_rows
from fastnp._loops.resampling.functions import call_on_resamples
from fastnp._permutation.comparison import Comparison, OfMasks
from fastnp._types import Floats, Ints

# The rows of many calls end to end, and where each call's start.
Lists = tuple[Ints, Ints]


def takes_both(function: Callable[..., Any], arrays: int, otherwise: bool) -> bool:
    """Whether it takes the `arrays` of both samples at once, as far as its signature tells."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # as for some of NumPy's
        return otherwise
    required = sum(
        each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
        for each in parameters
    )
    return {arrays: False, 2 * arrays: True}.get(required, otherwise)


class Function(OfMasks):
    """A function of both samples, or the difference of its values on each."""

    def __init__(self, rows: Comparison, function: Any, dtypes: list[Any], of_both: bool) -> None:
        arrays = (np.concatenate(rows.arrays),) if rows.is_paired else rows.arrays
        self._arrays = tuple(map(np.asarray, arrays, dtypes))
        self._function, self._of_both = function, of_both
        self._rows = rows._replace(arrays=())
        self._units = rows.row_units()
        sides = self._listed(rows.relabellings.observed)[: 1 + of_both]
        value = function(*(array[listed] for listed, _ in sides for array in self._arrays))
        if value is None or (value := as_floats(value, "the value of statistic")).size == 0:
            raise TypeError("statistic returned nothing; return a number or an array")
        self.shape = value.shape
        self._observe(rows.relabellings, math.inf, 2 * (value.size + len(arrays[0])))

    @np.errstate(invalid="ignore")
    def of(self, masks: Words) -> Floats:
        first, second = self._listed(masks)
        if self._of_both:
            return self._values(first, second)
        return self._values(first) - (0 if self._rows.is_mirrored else self._values(second))

    def _listed(self, masks: Words) -> list[Lists]:
        """Each sample's rows, in their given order."""
        rows, n = self._rows, self._units.size
        bits = np.unpackbits(masks.astype("<u8").view(np.uint8), axis=1, bitorder="little")
        bits = bits.take(self._units, axis=1) if rows.is_clustered else bits[:, :n].copy()
        sizes = np.full(len(bits), n) if rows.is_paired else bits.sum(axis=1, dtype=np.int64)
        totals = sizes, sizes if rows.is_paired else n - sizes
        bounds = [np.append(0, each.cumsum()) for each in totals]
        if rows.is_paired:
            places = np.arange(n)
            listed = [np.where(bits == side, places, n + places).ravel() for side in (1, 0)]
        else:
            listed = [np.empty(each[-1], np.int64) for each in bounds]
            fill_in_parts(split_rows, len(bits), n, bits, *bounds, *listed)
        return list(zip(listed, bounds, strict=True))

    def _values(self, *sides: Lists) -> Floats:
        arrays = self._arrays * len(sides)
        rows, bounds = zip(*(side for side in sides for _ in self._arrays), strict=True)
        values = np.empty((bounds[0].size - 1, math.prod(self.shape)))
        if (callback := as_callback(self._function, arrays)) is not None:
            done = np.zeros(len(values), dtype=bool)
            call_on_resamples(callback.address, arrays, rows, bounds, values, done, work=math.inf)
            if done.all():
                return values
        # Where compiled code failed, calling it from Python raises the user's own exception.
        each = list(zip(arrays, rows, map(np.ndarray.tolist, bounds), strict=True))
        for k in range(len(values)):
            value = self._function(*[a.take(own[at[k] : at[k + 1]], axis=0) for a, own, at in each])
            if self.shape or not isinstance(value, float):
                value = as_floats(value, "the value of statistic")
                if value.shape != self.shape:
                    raise ValueError(
                        f"statistic must always return one shape, but gave {self.shape} on the "
                        f"data and {value.shape} on a permutation"
                    )
                value = value.ravel()
            values[k] = value
        return values
