"""The empirical distributions of many groups, from one sort within each."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastnp._core.columns import Columns, read_probabilities
from fastnp._core.encoding import Time
from fastnp._core.intervals import Interval
from fastnp._core.options import read_choice, read_flag
from fastnp._core.sample import WEIGHT_TYPES
from fastnp._core.times import read_times
from fastnp._core.variables import Variables, read_variables
from fastnp._distributions.shares import around, dkw_margin, share_error, wilson_interval
from fastnp._groups.batch import Asked, Batch
from fastnp._groups.calls import GroupedCall
from fastnp._groups.sorting import SortedGroups
from fastnp._loops.binning.narrow_floats import lowered_to_decimals
from fastnp._types import Bools, Data, Floats

_MOST_ROWS = 1 << 17  # in a group; the single call sorts more on all the threads


def lone_column(call: GroupedCall, x: Variables) -> Floats | None:
    """The values of x, if it has one column and no weights."""
    read_choice(call.options["weight_type"], "weight_type", WEIGHT_TYPES)
    is_plain = call.rows.keys() == {"x"} and x.values.shape[1:] in ((), (1,))
    return np.asarray(x.values, np.float64).reshape(-1) if is_plain else None


def ecdf_batch(kind: type, call: GroupedCall) -> ECDFBatch | None:
    """For rows of equal weight."""
    x = read_variables(call.rows["x"], "x", times=True)
    if (values := lone_column(call, x)) is None or _has_nanoseconds(call.rows["x"], x):
        return None
    rows = SortedGroups.of(call, call.partition.arranged(values), _MOST_ROWS)
    epsilon = sys.float_info.epsilon if x.resolution is None else x.resolution.item()
    return ECDFBatch(kind, rows.sizes > 0, rows, x.columns(1, call.backend), epsilon)


def _has_nanoseconds(data: Data, x: Variables) -> bool:
    if not (x.encodings and isinstance(x.encodings[0], Time) and x.encodings[0].unit == "ns"):
        return False
    times = read_times(data, "x") if x.values.ndim == 1 else None
    return times is None or bool((times.ticks[~np.isnat(times.ticks)].view(np.int64) % 1000).any())


@dataclass(eq=False, repr=False)
class ECDFBatch(Batch):
    """The methods of `ECDF`, for all the groups."""

    kind: type
    covers: Bools
    rows: SortedGroups
    columns: Columns
    epsilon: float

    def result(self, group: int) -> Any:
        values = self.rows.of_group(group)
        return self.kind(values, None, float(values.size), self.columns, self.epsilon)

    def cdf(self, asked: Asked, t: Data) -> Floats:
        counts, sizes = self._counts(asked, t)
        return counts / sizes

    def sf(self, asked: Asked, t: Data) -> Floats:
        counts, sizes = self._counts(asked, t)
        return (sizes - counts) / sizes

    def quantile(self, asked: Asked, p: Data) -> Any:
        queries, rows = asked(read_probabilities(p)), self.rows
        ranks = np.ceil(np.nan_to_num(queries.values) * rows.sizes[queries.groups, None])
        places = rows.offsets[queries.groups, None] + np.maximum(ranks, 1).astype(np.intp) - 1
        values = np.where(np.isnan(queries.values), np.nan, rows.values[places])
        return self.columns.decode(queries.shaped(values))

    def standard_error(self, asked: Asked, t: Data) -> Floats:
        counts, sizes = self._counts(asked, t)
        return share_error(counts / sizes, sizes)

    def confidence_band(
        self, asked: Asked, t: Data, confidence_level: float = 0.95, *, simultaneous: bool = False
    ) -> Interval:
        counts, sizes = self._counts(asked, t)
        share = counts / sizes
        if read_flag(simultaneous, "simultaneous"):
            return around(share, share, dkw_margin(sizes, confidence_level))
        return wilson_interval(share, sizes, confidence_level)

    @cached_property
    def _steps(self) -> Floats:
        if self.epsilon == sys.float_info.epsilon:
            return self.rows.values
        return lowered_to_decimals(
            np.nan_to_num(self.rows.values, True, 0, np.inf, -np.inf), self.epsilon
        )

    def _counts(self, asked: Asked, t: Data) -> tuple[Floats, Floats]:
        """The rows at or below each query, and in all."""
        queries, rows = asked(self.columns.read(t)), self.rows
        counts = rows._replace(values=self._steps).count_up_to(queries.groups, queries.values)
        sizes = np.broadcast_to(rows.sizes[queries.groups, None], counts.shape)
        return queries.shaped(counts), queries.shaped(sizes)
