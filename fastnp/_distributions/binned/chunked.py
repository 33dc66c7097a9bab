"""Rows that Dask holds. Every task sees one chunk and returns a small summary of it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastnp._core.arrays import as_floats
from fastnp._core.errors import NoRowsError
from fastnp._core.frames import backend_of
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

# Summaries merged by one task.
_FAN_IN = 8
# Where a sketch cuts the sorted values. The groups shrink towards the tails, to keep the variance.
_SKETCH_LEVELS = np.sin(np.linspace(0, np.pi / 2, 4096)) ** 2


class _Sketch(NamedTuple):
    """Some of a column's values, the extremes included, that stand for them all."""

    values: Floats
    weights: Floats
    tally: Tally


def is_chunked(x: Data) -> bool:
    """Whether `x` is a Dask array, series or frame."""
    return hasattr(type(x), "__dask_graph__")


class ChunkedRows:
    """The methods of `Rows`, each as one pass over the chunks."""

    def __init__(self, x: Data, weights: Data, weight_type: str, nan_policy: str) -> None:
        import dask.array

        self._options = weight_type, nan_policy
        array = _as_array(x)
        self.shape = array.shape
        if array.ndim not in (1, 2) or not all(width > 0 for width in array.shape[1:]):
            raise ValueError(f"x must have shape (n,) or (n, d); got {self.shape}")
        check_columns(self.shape)
        width = array.shape[1] if array.ndim == 2 else 1
        # An empty chunk has the types of the columns.
        example = x._meta if array is not x else np.empty((0, width), array.dtype)
        variables = read_variables(example, "x", times=True)
        self.columns = variables.columns(width, backend_of(example))
        self.epsilons = column_epsilons(variables.resolution, width)
        read_sample([0.0], weight_type=weight_type, nan_policy=nan_policy)  # checks the options
        self._chunks = _whole_rows(x)
        self._weights = [None] * len(self._chunks)
        if weights is not None:
            if not is_chunked(weights):
                weights = dask.array.from_array(as_floats(weights, "weights"))
            self._weights = _whole_rows(_aligned(weights, array))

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
        """Merge the chunks' summaries in a fixed tree, so that sums never depend on the workers."""
        import dask

        task = dask.delayed(functools.partial(_summary, summarise, self._options, extra))
        level = list(map(task, self._chunks, self._weights))
        task = dask.delayed(functools.partial(_merge_present, merge))
        while len(level) > 1:
            level = [task(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        return level[0].compute()


def _as_array(data: Data) -> Any:
    return data.to_dask_array() if hasattr(data, "to_dask_array") else data


def _whole_rows(array: Any) -> list[Any]:
    """The chunks. Those of a frame or a series keep their dtypes and their index."""
    if hasattr(array, "to_dask_array"):
        return array.to_delayed()
    array = array.rechunk({1: -1}) if array.ndim == 2 else array
    # Once optimised, Dask 2024.12 hands a task the key of a persisted chunk, not its values.
    return list(array.to_delayed(optimize_graph=False).ravel())


def _aligned(weights: Any, x: Any) -> Any:
    """Weights cut into the same chunks as x. If lengths are unknown, each task checks its own."""
    array = _as_array(weights)
    if array.ndim in (1, 2):
        if array.shape[0] == x.shape[0]:
            return array.rechunk({0: x.chunks[0]})
        if np.isnan(array.shape[0] + x.shape[0]) and array.numblocks[0] == x.numblocks[0]:
            return weights
    raise ValueError(
        f"weights has shape {array.shape} but x has {x.shape}; give one for each row, and call "
        "compute_chunk_sizes() on an array whose length is unknown"
    )


def _summary(
    summarise: Callable[..., Any], options: tuple[str, str], extra: Any, x: Data, weights: Data
) -> Any:
    """The summary of one chunk, or None if it needs a row and none counts."""
    try:
        return summarise(Rows(x, weights, *options), *extra)
    except NoRowsError:
        return None
    except ValueError as error:
        raise ValueError(f"in a chunk of x: {error}") from error


def _merge_present(merge: Callable[..., Any], *summaries: Any) -> Any:
    present = [summary for summary in summaries if summary is not None]
    return merge(*present) if present else None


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
