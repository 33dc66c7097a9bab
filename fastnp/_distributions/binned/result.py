"""The result of `histogram`."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastnp._core.columns import Columns, Queries, read_probabilities
from fastnp._core.encoding import decode_position, noun_of
from fastnp._core.result import Result
from fastnp._core.summary import Summary
from fastnp._distributions.binned import reports
from fastnp._distributions.binned.bins import (
    rounded_outwards,
)
from fastnp._distributions.binned.counting import (
    Tally,
    merged,
)
from fastnp._distributions.shares import share_error
from fastnp._loops.arrays.search import step_function
from fastnp._loops.binning.broken_line import broken_line
from fastnp._types import Data, Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_EPSILON = sys.float_info.epsilon
# Counts are summed in blocks, so their rounding stops growing at about this many rows.
_MOST_TERMS = 1e5


def _without(whole: Tally, part: Tally) -> Tally:
    """The tally of the rows that remain: the inverse of `merged`."""
    slots = whole.slots - part.slots
    rounding = _EPSILON * _MOST_TERMS if slots.dtype.kind == "f" else 0
    if (slots < -rounding * whole.total).any():
        raise ValueError(
            "the second histogram has more in some bin than the first; subtract only rows that "
            "were added, or for the difference itself use a.counts - b.counts"
        )
    slots[slots <= rounding * whole.slots] = 0
    total = slots.sum().item()
    if not (total and part.total):
        return Tally(slots, total, whole.size if total else 0.0)
    inverse = (whole.total / total) ** 2 / whole.size - (part.total / total) ** 2 / part.size
    return Tally(slots, total, 1 / inverse if inverse > 0 else whole.size)


class Histogram(Result):
    """Counts in bins, and the density that they estimate.

    It unpacks as `counts, edges`. For histograms that have the same edges, `a + b` merges them, and
    `a - b` takes the rows of b out of a again.
    """

    _slots: NDArray[Any]  # below, the cells, one unused, above
    _total: float
    _size: float
    _shape: tuple[int, ...]
    _edges: Floats  # of every column, end to end
    _logs: tuple[bool, ...]
    _epsilons: tuple[float, ...]  # the resolution of each column
    _columns: Columns

    @property
    def counts(self) -> NDArray[Any]:
        """The number of rows in each bin, or their weight, with an axis for each column."""
        return self._slots[1:-2].reshape(self._shape)

    @property
    def edges(self) -> Any:
        """The edges of the bins: an array, or in several dimensions a tuple of them."""
        if len(self._shape) == 1:
            return self._columns.decode(self._edges)
        return tuple(self._decoded(self._axes))

    @property
    def outside(self) -> float:
        """The number of rows in no bin, or their weight."""
        return (self._slots[0] + self._slots[-1]).item()

    @cached_property
    def density(self) -> Floats:
        """The density in each bin. It integrates to 1 over them, and is NaN if all are empty."""
        return self._per_volume(self._shares)

    def pdf(self, t: Data) -> Any:
        """The density at `t`, which is 0 outside the bins."""
        return self._in_bins(self.density, t)

    def standard_error(self, t: Data) -> Any:
        """The standard error of `pdf(t)`: √(p(1 - p)/n) / h, with n the size inside the bins."""
        return self._in_bins(self._errors, t)

    def cdf(self, t: Data) -> Any:
        """The share of all rows at or below `t`, rising linearly across each bin.

        Rows outside the bins count as lying infinitely far out.
        """
        queries = self._columns.read(t)
        edges, levels = self._corners("cdf")
        if not self._total:
            return queries.shaped(np.full(queries.values.size, np.nan))
        answers = broken_line(edges, levels, queries.values, levels[0], levels[-1])
        ends = np.isinf(queries.values)
        answers[ends] = queries.values[ends] > 0
        return queries.shaped(answers)

    def quantile(self, p: Data) -> Any:
        """The least t with `cdf(t) >= p`: infinite if it falls among the rows outside the bins."""
        queries = read_probabilities(p)
        edges, levels = self._corners("quantile")
        if not self._total:
            return self._columns.decode(queries.shaped(np.full(queries.values.size, np.nan)))
        first = max(int(levels.searchsorted(0, "right")) - 1, 0)  # past leading empty bins
        # Turned half round, so that of the edges at one level the lowest is taken.
        turned = -levels[first:][::-1], -edges[first:][::-1], -self._snapped(queries.values, levels)
        return self._columns.decode(queries.shaped(0 - broken_line(*turned, -np.inf, np.inf)))

    def summary(self) -> Summary:
        """A table of each column's bins, and of the quantiles of a lone one."""
        return reports.summarise_histogram(self)

    def to_frame(self, backend: Any = None) -> Any:
        """A row for each bin, with its edges, count, density and standard error."""
        return reports.tabulate_histogram(self, backend)

    def plot(self, ax: Axes | None = None, *, band: bool = True, **style: Any) -> Axes:
        """Draw the density with its 95% band; with several columns, that of the first two."""
        return reports.plot_histogram(self, ax, band, style)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.counts, self.edges))

    def __add__(self, other: Histogram) -> Histogram:
        return self._combined(other, merged)

    def __sub__(self, other: Histogram) -> Histogram:
        return self._combined(other, _without)

    def _combined(self, other: Histogram, combine: Callable[[Tally, Tally], Tally]) -> Histogram:
        if not isinstance(other, Histogram):
            return NotImplemented
        ours, theirs = (
            [noun_of(each._columns.encoding(j)) for j in range(len(each._shape))]
            for each in (self, other)
        )
        if len(ours) == len(theirs) and ours != theirs:
            raise TypeError(f"histograms of {ours} and of {theirs} cannot be merged")
        edges, epsilons = self._edges, tuple(map(max, self._epsilons, other._epsilons))
        if self._shape != other._shape or not np.array_equal(edges, other._edges):
            edges = self._rounded_edges(epsilons)
            if self._shape != other._shape or (edges != other._rounded_edges(epsilons)).any():
                raise ValueError(
                    "histograms with different edges cannot be merged; make the second with "
                    "bins=first.edges"
                )
        names = self._columns.names, other._columns.names
        if len(self._shape) > 1 and None not in names and names[0] != names[1]:
            raise ValueError(f"histograms of columns {names[0]} and {names[1]} cannot be merged")
        tally = combine(*(Tally(part._slots, part._total, part._size) for part in (self, other)))
        return Histogram(*tally, self._shape, edges, self._logs, epsilons, self._columns)

    def __radd__(self, start: int) -> Histogram:
        """Lets `sum` merge many histograms."""
        return self if isinstance(start, int) and start == 0 else NotImplemented

    def _describe(self) -> dict[str, Any]:
        ranges = list(map(list, self._decoded(axis[[0, -1]] for axis in self._axes)))
        flat = len(ranges) == 1
        return {
            "bins": self._shape[0] if flat else self._shape,
            "range": ranges[0] if flat else ranges,
            "inside": self.counts.sum(),
            "outside": self.outside,
        }

    @property
    def _axes(self) -> tuple[Floats, ...]:
        ends = itertools.accumulate((bins + 1 for bins in self._shape), initial=0)
        return tuple(self._edges[start:stop] for start, stop in itertools.pairwise(ends))

    def _decoded(self, columns: Iterable[Floats]) -> list[Any]:
        return [decode_position(each, self._columns.encoding(j)) for j, each in enumerate(columns)]

    def _rounded_edges(self, epsilons: tuple[float, ...]) -> Floats:
        """The edges, as far as data of these resolutions could have moved them."""
        return np.concatenate(list(map(rounded_outwards, self._axes, epsilons)))

    @property
    def _shares(self) -> Floats:
        counts = self.counts
        return counts / (counts.sum() or np.nan)

    @cached_property
    def _errors(self) -> Floats:
        shares, size = self._shares, self._size * (self.counts.sum() / (self._total or np.nan))
        return self._per_volume(share_error(shares, size))

    def _per_volume(self, amounts: Floats, columns: int | None = None) -> Floats:
        """The last axes of `amounts` are the first `columns`, or else all of its axes are."""
        with np.errstate(over="ignore"):
            for later, axis in enumerate(self._axes[(columns or amounts.ndim) - 1 :: -1]):
                amounts = amounts / (axis[1:] - axis[:-1]).reshape(-1, *[1] * later)
        amounts.setflags(write=False)
        return amounts

    def _corners(self, method: str) -> tuple[Floats, Floats]:
        """The finite edges, and the CDF at each."""
        if len(self._shape) > 1:
            raise ValueError(f"{method} needs a histogram of one column; pass that column as x")
        running, finite = self._slots.cumsum(), np.isfinite(self._edges)
        if not finite.any():
            raise ValueError(f"{method} needs a finite edge; pass other bins")
        return self._edges[finite], running[:-2][finite] / (running[-1] or np.nan)

    def _snapped(self, p: Floats, levels: Floats) -> Floats:
        """Each p, or the level of the CDF that it misses by no more than a sum's rounding.

        The quantile leaps at the level of an empty bin, where the last digit would decide.
        """
        terms = min(self._size, _MOST_TERMS) if self._slots.dtype.kind == "f" else 0
        rounding = _EPSILON * (4 + terms)
        nearest = step_function(levels * (1 - rounding), np.append(np.nan, levels), p)
        return np.where((p <= nearest * (1 + rounding)) & (p < 1), nearest, p)

    @cached_property
    def _keys(self) -> list[Floats]:
        """The edges to search, with the last raised by one float because its bin is closed."""
        keys = [axis.copy() for axis in self._axes]
        for key in keys:
            key[-1] = math.nextafter(key[-1], math.inf)
        return keys

    def _in_bins(self, heights: Floats, t: Data) -> Any:
        queries = self._columns.read(t)
        return queries.shaped(self._heights_at(heights, queries))

    def _heights_at(self, heights: Floats, queries: Queries) -> Floats:
        keys = self._keys
        if len(keys) == 1:
            padded = np.zeros(heights.size + 2)
            padded[1:-1] = heights
            return step_function(keys[0], padded, queries.values)
        cells = np.zeros(len(queries.points))
        for key, values in zip(keys, np.ascontiguousarray(queries.points.T), strict=True):
            # Outside, -inf takes over the sum; NaN takes over even that.
            numbers = np.arange(-1.0, key.size)
            numbers[0] = numbers[-1] = -np.inf
            cells = cells * (key.size - 1) + step_function(key, numbers, values)
        answers = np.append(heights, 0)[np.fmax(cells, -1).astype(np.intp)]
        return np.where(np.isnan(cells), np.nan, answers)
