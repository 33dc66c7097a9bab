"""Rows counted into bins. Clean data is read once, in the dtype and layout that it came in."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastnp._core.arrays import as_floats, check_indexes
from fastnp._core.columns import Columns
from fastnp._core.errors import NoRowsError
from fastnp._core.frames import backend_of
from fastnp._core.sample import Sample, read_sample
from fastnp._core.variables import read_variables
from fastnp._distributions.binned.bins import (
    Axis,
    are_even_in_float32,
    check_columns,
    rounded_outwards,
)
from fastnp._loops.arrays.extremes import column_extremes
from fastnp._loops.arrays.search_few import FEW_VALUES, count_few
from fastnp._loops.binning.histogram import count_group_slots, count_slots
from fastnp._loops.binning.narrow_floats import SINGLE, move_occupied
from fastnp._types import Data, Floats, Ints

ONE_COLUMN = Columns(1)
_EPSILON = sys.float_info.epsilon
# Up to this many values, searching even edges is quicker than setting up the arithmetic.
_SEARCHED = 3000
# From this many values a dtype or layout gets a loop of its own, rather than a converted copy.
_LARGE = 200_000
_COUNTED_DTYPES = tuple(map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1")))


class Tally(NamedTuple):
    """The weight in each of `count_slots`' slots, their total, and the effective sample size."""

    slots: NDArray[Any]
    total: float
    size: float


def merged(*tallies: Tally) -> Tally:
    """The tally of all the rows. Kish's sizes and frequencies combine by the same formula."""
    total = sum(tally.total for tally in tallies)
    if not math.isfinite(total):
        raise ValueError("weights are too large to add up; divide them by a constant")
    inverse = sum((tally.total / total) ** 2 / tally.size for tally in tallies if tally.total)
    slots = np.sum([tally.slots for tally in tallies], axis=0)
    return Tally(slots, total, 1 / inverse if inverse else 0.0)


def empty_tally(axes: Sequence[Axis], weighted: bool) -> Tally:
    """The tally of no rows."""
    cells = math.prod([axis.edges.size - 1 for axis in axes])
    return Tally(np.zeros(cells + 3, np.float64 if weighted else np.int64), 0, 0)


def column_epsilons(epsilons: Floats | None, width: int) -> list[float]:
    """The relative rounding of each column, given their `resolution`."""
    return [_EPSILON] * width if epsilons is None else epsilons.tolist()


def is_short_vector(x: Data, weight_type: str, nan_policy: str) -> bool:
    """Whether only NaN could be wrong with `x`, and full validation would outlast the work."""
    return (
        type(x) is np.ndarray
        and x.ndim == 1
        and 0 < x.size <= FEW_VALUES
        and (x.dtype == np.float64 or x.dtype == np.float32 or x.dtype.kind in "iub")
        and _are_valid(weight_type, nan_policy)
    )


def short_epsilon(x: NDArray[Any]) -> float:
    """The relative rounding of a short vector."""
    return SINGLE if x.dtype == np.float32 else _EPSILON


def fitted_to(axis: Axis, values: NDArray[Any], epsilon: float) -> Axis:
    """The axis that counts as `rounded_outwards` does, but moves only the edges that it must."""
    if epsilon < SINGLE:
        return axis
    edges = axis.edges.copy()
    moved = move_occupied(edges, rounded_outwards(edges, epsilon), values)
    return Axis(edges, False) if moved else axis


def count_short(values: Floats, weights: Floats | None, edges: Floats, even: bool) -> Tally | None:
    """The tally of a short vector with sampling weights, or None if anything is amiss."""
    if even and weights is None and values.size > _SEARCHED:
        slots = count_slots(values[None], None, [edges], True, False)[0]
        return None if slots[-2] else Tally(slots, values.size, values.size)
    slots = np.zeros(edges.size + 2, np.int64 if weights is None else np.float64)
    total, squares = count_few(edges, values, weights, slots)
    return Tally(slots, total, total * total / squares) if 1e-250 < squares < 1e250 else None


def _are_valid(weight_type: str, nan_policy: str) -> bool:
    return weight_type in ("sampling", "frequency") and nan_policy in ("raise", "omit")


def extremes(values: NDArray[Any]) -> tuple[float, float]:
    """The least and greatest of contiguous values, passing over NaN unless all are."""
    if values.size >= _LARGE and values.dtype == np.float64:
        low, high = (end.item() for end in column_extremes(values[:, None]))
    else:
        low, high = values.item(values.argmin()), values.item(values.argmax())
    if math.isnan(high):
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return float(low), float(high)


class Rows:
    """Data in memory. `read_sample` sees it only if something is wrong, or a rule needs it."""

    def __init__(self, x: Data, weights: Data, weight_type: str, nan_policy: str) -> None:
        # They may be read twice.
        x = list(x) if isinstance(x, Iterator) else x
        weights = list(weights) if isinstance(weights, Iterator) else weights
        self._given = x, weights
        self._weight_type, self._nan_policy = weight_type, nan_policy
        variables = read_variables(x, "x", times=True)
        table = variables.values
        self.shape = table.shape
        check_columns(self.shape)
        self._weights = None if weights is None else as_floats(weights, "weights")
        if self._weights is not None:
            check_indexes({"x": x, "weights": weights})
            if self._weights.size and not table.size:
                raise ValueError("weights has rows but x has none; give one for each row")
            if self._weights.shape[1:] == (1,):
                self._weights = self._weights[:, 0]
        if (
            table.ndim not in (1, 2)
            or table.shape[1:] == (0,)
            or (self._weights is not None and self._weights.shape != table.shape[:1])
            or not _are_valid(weight_type, nan_policy)
        ):
            table, self._weights = self.sample.x, self.sample.weights  # which names the fault
        self.epsilons = column_epsilons(variables.resolution, math.prod(table.shape[1:]))
        table = table.reshape(len(table), len(self.epsilons))
        if table.size < _LARGE or table.dtype not in _COUNTED_DTYPES or not table.flags.aligned:
            self._by_column = np.ascontiguousarray(_widened(table).T)
        else:
            self._by_column = table.T
        self.columns = variables.columns(table.shape[1], backend_of(x))

    @cached_property
    def sample(self) -> Sample:
        """The rows, validated."""
        x, weights = self._given
        return read_sample(
            x,
            weights=weights,
            weight_type=self._weight_type,
            nan_policy=self._nan_policy,
            infinite=True,
            exact=True,
            times=True,
        )

    def extremes(self, column: int) -> tuple[float, float]:
        """The least and greatest value of a column, among the rows that count."""
        values, weights = self._by_column[column], self._weights
        if (
            values.size
            and values.flags.c_contiguous
            and (self.columns.width == 1 or self._nan_policy == "raise")
            and (weights is None or (extremes(weights)[0] > 0 and self._nan_policy == "raise"))
        ):
            low, high = extremes(values)
            if not math.isnan(high):
                return low, high
        return float(self.sample.low[column]), float(self.sample.high[column])

    def column(self, column: int, limits: tuple[float, float] | None) -> Sample | None:
        """One column's values within `limits`, for a rule, at any stride; None if none are."""
        try:
            sample = self.sample
        except NoRowsError:
            return None
        x, weights = sample.x[:, column : column + 1], sample.weights
        if limits is None:  # a view, since a copy would cost more than the rule
            low, high = sample.low[column : column + 1], sample.high[column : column + 1]
            return Sample(x, low, high, ONE_COLUMN, weights=weights, weight_type=sample.weight_type)
        least, most = rounded_outwards(np.array(limits), self.epsilons[column])
        inside = (x[:, 0] >= least) & (x[:, 0] <= most)
        if not inside.any():
            return None
        weights = None if weights is None else weights[inside]
        return column_sample(x[:, 0][inside], weights, sample.weight_type)

    def edges(self, column: int, axis: Axis) -> Floats:
        """The edges that a column is counted by: those of `axis`, in the column's precision."""
        values, epsilon = self._by_column[column], self.epsilons[column]
        if values.size >= _LARGE:  # a second pass would cost as much as the count
            return rounded_outwards(axis.edges, epsilon)
        return fitted_to(axis, values, epsilon).edges

    def _counted_by(self, columns: NDArray[Any], axes: Sequence[Axis]) -> tuple[list[Floats], bool]:
        edges, even = [axis.edges for axis in axes], all(axis.even for axis in axes)
        # Among even edges the loop for float32 does the rounding itself.
        single = even and columns.dtype == np.float32 and set(self.epsilons) == {SINGLE}
        if max(self.epsilons) >= SINGLE and not (single and all(map(are_even_in_float32, edges))):
            edges, even = list(map(rounded_outwards, edges, self.epsilons)), False
        return edges, even

    def _count(self, columns: NDArray[Any], weights: Any, axes: Sequence[Axis]) -> Any:
        whole = self._weight_type == "frequency"
        return count_slots(columns, weights, *self._counted_by(columns, axes), whole)

    def count_by_group(self, axes: Sequence[Axis], codes: Ints, groups: int) -> Any:
        """What `count_group_slots` finds for the group with each code."""
        columns, whole = self._by_column, self._weight_type == "frequency"
        edges, even = self._counted_by(columns, axes)
        return count_group_slots(columns, self._weights, edges, even, whole, codes, groups)

    def tally(self, axes: Sequence[Axis]) -> Tally:
        """Count the rows into the cells of these axes."""
        whole = self._weight_type == "frequency"
        slots, squares = self._count(self._by_column, self._weights, axes)
        missing, slots[-2] = slots[-2], 0
        if self._weights is None:
            total = size = self._by_column.shape[1] - int(missing)
        else:
            # Within these bounds no square was lost, and the total cannot overflow.
            total = float(slots.sum()) if 1e-250 < squares < 1e250 else 0
            size = total if whole or not total else total * total / float(squares)
        if total and (missing == 0 or (missing > 0 and self._nan_policy == "omit")):
            return Tally(slots, total, size)
        try:
            sample = self.sample
        except NoRowsError:
            return empty_tally(axes, self._weights is not None)
        slots = self._count(sample.x.T, sample.weights, axes)[0]
        return Tally(slots, sample.total_weight, sample.effective_size)


def column_sample(values: Floats, weights: Floats | None, weight_type: str) -> Sample:
    """A sample of one column, unchecked."""
    table = values[:, None]
    return Sample(
        table, *column_extremes(table), ONE_COLUMN, weights=weights, weight_type=weight_type
    )


def _widened(table: NDArray[Any]) -> NDArray[Any]:
    """Float64, or for much data or float32 the narrowest dtype that holds it and has a loop."""
    if table.size >= _LARGE or table.dtype == np.float32:
        for dtype in reversed(_COUNTED_DTYPES):
            if np.can_cast(table.dtype, dtype):
                return table.astype(dtype)
    return np.asarray(table, dtype=np.float64)
