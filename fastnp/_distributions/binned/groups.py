"""The histograms of many groups on shared edges, counted in one pass with no sort."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastnp._core.options import require_memory
from fastnp._distributions.binned import reports
from fastnp._distributions.binned.bins import Axis
from fastnp._distributions.binned.counting import Rows
from fastnp._distributions.binned.result import Histogram
from fastnp._distributions.shares import share_error
from fastnp._groups.batch import Asked, Batch
from fastnp._groups.calls import GroupedCall
from fastnp._types import Bools, Data, Floats


def histogram_batch(call: GroupedCall, rows: Rows, axes: Sequence[Axis], empty: Histogram) -> Batch:
    """The counts of `rows` in the cells of `empty`. Groups that hold a fault go on to name it."""
    codes, count = call.partition.codes, len(call.partition)
    remedy = "ask for fewer bins, or fewer groups"
    require_memory(2.0 * count * empty._slots.size, f"bins for {count:,} groups", remedy)
    slots, squares = rows.count_by_group(axes, codes, count)
    covers = (slots[:, -2] == 0) | (call.options["nan_policy"] == "omit")
    slots[:, -2] = 0
    if "weights" in call.rows:
        covers &= (squares > 1e-250) & (squares < 1e250)  # so that no square was lost
    if not covers.all():
        edges = empty.edges if len(axes) == 1 else list(empty.edges)
        call.options |= {"bins": edges, "range": None}
    counted = "weights" not in call.rows or call.options["weight_type"] == "frequency"
    return HistogramBatch(Histogram, covers, empty, slots, None if counted else squares)


@dataclass(eq=False, repr=False)
class HistogramBatch(Batch):
    """The counts and densities of `Histogram`, for all the groups."""

    kind: type
    covers: Bools
    empty: Histogram
    slots: NDArray[Any]  # a row for each group
    squares: Floats | None  # of the weights, if those are for sampling

    def result(self, group: int) -> Histogram:
        total, size = self._totals.item(group), self._sizes.item(group)
        return replace(self.empty, _slots=self.slots[group], _total=total, _size=size)

    @property
    def counts(self) -> NDArray[Any]:
        return self.slots[:, 1:-2].reshape(-1, *self.empty._shape)

    @property
    def edges(self) -> Any:
        edges = self.empty.edges
        return (
            self._for_each(edges)
            if len(self.empty._shape) == 1
            else tuple(map(self._for_each, edges))
        )

    @property
    def outside(self) -> NDArray[Any]:
        return self.slots[:, 0] + self.slots[:, -1]

    @cached_property
    def density(self) -> Floats:
        return self._per_volume(self._shares)

    def pdf(self, asked: Asked, t: Data) -> Floats:
        return self._in_bins(self.density, asked, t)

    def standard_error(self, asked: Asked, t: Data) -> Floats:
        return self._in_bins(self._errors, asked, t)

    def table(self) -> dict[str, Any]:
        bins = {name: self._for_each(ends) for name, ends in reports.bin_ends(self.empty).items()}
        return bins | reports.bin_answers(self.counts, self.density, self._errors)

    def _for_each(self, values: Any) -> NDArray[Any]:
        return np.broadcast_to(values, (len(self.slots), len(values)))

    @cached_property
    def _totals(self) -> NDArray[Any]:
        return self.slots.sum(axis=1)

    @cached_property
    def _sizes(self) -> NDArray[Any]:
        with np.errstate(all="ignore"):
            return self._totals if self.squares is None else self._totals**2 / self.squares

    @cached_property
    def _inside(self) -> Floats:
        inside = self.slots[:, 1:-2].sum(axis=1, keepdims=True)
        return np.where(inside > 0, inside, np.nan)

    @property
    def _shares(self) -> Floats:
        return self.slots[:, 1:-2] / self._inside

    @cached_property
    def _errors(self) -> Floats:
        size = self._sizes[:, None] * (self._inside / self._totals[:, None])
        return self._per_volume(share_error(self._shares, size))

    def _per_volume(self, amounts: Floats) -> Floats:
        shape = self.empty._shape
        return self.empty._per_volume(amounts.reshape(-1, *shape), len(shape))

    def _in_bins(self, heights: Floats, asked: Asked, t: Data) -> Floats:
        queries, shape = self.empty._columns.read(t), self.empty._shape
        # Each query's cell, from 1, is found once for all the groups.
        cells = self.empty._heights_at(np.arange(1.0, heights[0].size + 1).reshape(shape), queries)
        each = asked(queries._replace(points=cells[:, None]))
        places = np.fmax(each.values - 1, 0).astype(np.intp)
        found = heights.reshape(len(heights), -1)[each.groups[:, None], places]
        return each.shaped(np.where(each.values > 0, found, each.values))
