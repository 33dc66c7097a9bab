"""The counts of rows that Dask holds, and a sketch of their values for the bin rules."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastnp._core.chunks import aligned_chunks, fold
from fastnp._core.errors import NoRowsError
from fastnp._core.frames import backend_of, has_index
from fastnp._core.sample import Sample, read_sample
from fastnp._core.variables import read_variables
from fastnp._distributions.binned.bins import Axis, check_columns, rounded_outwards
from fastnp._distributions.binned.counting import (
    Rows,
    Tally,
    column_epsilons,
    column_sample,
    merged,
)
from fastnp._loops.arrays.sort import sort_with
from fastnp._types import Data, Floats

# Where a sketch cuts the sorted values. The groups shrink towards the tails, to keep the variance.
_SKETCH_LEVELS = np.sin(np.linspace(0, np.pi / 2, 4096)) ** 2


class _Sketch(NamedTuple):
    """Some of a column's values, the extremes included, that stand for them all."""

    values: Floats
    weights: Floats
    tally: Tally


class ChunkedRows:
    """The methods of `Rows`, each as one pass over the chunks."""

    def __init__(self, x: Data, weights: Data, weight_type: str, nan_policy: str) -> None:
        self._options = weight_type, nan_policy
        self.shape: Any = (np.nan, *x._meta.shape[1:]) if has_index(x) else x.shape
        if x.ndim not in (1, 2) or not all(width > 0 for width in self.shape[1:]):
            raise ValueError(f"x must have shape (n,) or (n, d); got {self.shape}")
        check_columns(self.shape)
        width = self.shape[1] if x.ndim == 2 else 1
        # An empty chunk has the types of the columns.
        example = x._meta if has_index(x) else np.empty((0, width), x.dtype)
        variables = read_variables(example, "x", times=True)
        self.columns = variables.columns(width, backend_of(example))
        self.epsilons = column_epsilons(variables.resolution, width)
        read_sample([0.0], weight_type=weight_type, nan_policy=nan_policy)  # checks the options
        if (chunks := aligned_chunks(x, weights)) is None:
            raise ValueError(
                f"weights cannot be cut into the chunks of x, of shape {self.shape}; give one for "
                "each row, and call compute_chunk_sizes() on an array whose length is unknown"
            )
        self._chunks = chunks

    def extremes(self, column: int) -> tuple[float, float]:
        """The least and greatest value of a column, among the rows that count."""
        low, high = self._extremes[column].tolist()
        return low, high

    @functools.cached_property
    def _extremes(self) -> Floats:
        extremes = self._reduce(_chunk_extremes, _widest)
        if extremes is None:
            raise NoRowsError("x has no row that is complete and has weight; pass at least one")
        return extremes

    def column(self, column: int, limits: tuple[float, float] | None) -> Sample | None:
        """A weighted sketch of one column's values within `limits`; None if there are none."""
        sketch = self._reduce(_chunk_sketch, _joined, column, limits)
        if sketch is None:
            return None
        repeats = sketch.weights / sketch.tally.total * sketch.tally.size
        return column_sample(sketch.values, repeats, "frequency")

    def edges(self, column: int, axis: Axis) -> Floats:
        """The edges that a column is counted by: those of `axis`, in the column's precision."""
        return rounded_outwards(axis.edges, self.epsilons[column])

    def tally(self, axes: Sequence[Axis]) -> Tally:
        """Count the rows into the cells of these axes."""
        return self._reduce(Rows.tally, merged, axes)

    def _reduce(self, summarise: Callable[..., Any], merge: Callable[..., Any], *extra: Any) -> Any:
        task = functools.partial(_summary, summarise, self._options, extra)
        return fold(self._chunks, task, merge)


def _summary(
    summarise: Callable[..., Any], options: Any, extra: Any, index: int, x: Data, weights: Data
) -> Any:
    return summarise(Rows(x, weights, *options), *extra)


def _chunk_extremes(rows: Rows) -> Floats:
    return np.array([rows.extremes(column) for column in range(rows.columns.width)])


def _widest(*extremes: Floats) -> Floats:
    return np.column_stack([np.min(extremes, axis=0)[:, 0], np.max(extremes, axis=0)[:, 1]])


def _chunk_sketch(rows: Rows, column: int, limits: tuple[float, float] | None) -> _Sketch | None:
    sample = rows.column(column, limits)
    if sample is None:
        return None
    weights = np.ones(sample.n) if sample.weights is None else sample.weights
    tally = Tally(np.empty(0), sample.total_weight, sample.effective_size)
    return _joined(_Sketch(sample.values, weights, tally))


def _joined(*sketches: _Sketch) -> _Sketch:
    """One sketch of them all: the middle value of each group, with the group's weight."""
    all_values, all_weights, tallies = zip(*sketches, strict=True)
    values, weights = sort_with(np.concatenate(all_values), np.concatenate(all_weights))
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    values, weights = values[starts], np.add.reduceat(weights, starts)
    if values.size > _SKETCH_LEVELS.size:
        ends = weights.cumsum()
        starts = np.union1d(ends.searchsorted(_SKETCH_LEVELS * ends[-1]), [0, 1, values.size - 1])
        group_weights = np.add.reduceat(weights, starts)
        middles = ends.searchsorted(ends[starts] - weights[starts] + group_weights / 2)
        middles = middles.clip(starts, np.append(starts[1:], values.size) - 1)
        values, weights = values[middles], group_weights
    return _Sketch(values, weights, merged(*tallies))
