"""Rows that Dask holds. Every task sees one chunk and returns a small summary of it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastnp._core.arrays import as_array, is_sparse
from fastnp._core.errors import NoRowsError
from fastnp._core.frames import has_index, is_chunked, is_frame
from fastnp._types import Data

# Summaries merged by one task.
_FAN_IN = 8


def aligned_chunks(x: Data, *others: Data) -> list[Any] | None:
    """For each chunk of x, a delayed tuple of its rows and the same rows of the `others`.

    It is `None` if they cannot be cut alike. Where lengths are unknown, each task checks its own.
    """
    import dask

    if has_index(x) and all(each is None or _is_cut_like(each, x) for each in others):
        # As one expression, so that a file is read once, and only for the columns that are used.
        options = {"meta": x._meta, "enforce_metadata": False, "align_dataframes": False}
        return x.map_partitions(_together, *others, **options).to_delayed()
    lengths = (np.nan,) * x.npartitions if has_index(x) else x.chunks[0]
    columns = [_whole_rows(x)]
    for each in others:
        if each is None:
            columns.append([None] * len(lengths))
        elif (cut := _cut(each, lengths)) is not None:
            columns.append(_whole_rows(cut))
        else:
            return None
    return list(map(dask.delayed(_together), *columns))


def fold(chunks: Sequence[Any], summarise: Callable[..., Any], merge: Callable[..., Any]) -> Any:
    """One pass: `summarise(index, x, *others)` on each chunk, and `merge(*summaries)` on those.

    The tree of merges is fixed, so sums never depend on the workers. A chunk with no row that
    counts has no summary, and the answer is `None` if none has.
    """
    import dask

    task = dask.delayed(functools.partial(_summary, summarise))
    level = list(map(task, range(len(chunks)), chunks))
    task = dask.delayed(functools.partial(_merge_present, merge))
    while len(level) > 1:
        level = [task(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
    return level[0].compute()


def _together(*parts: Data) -> tuple[Data, ...]:
    return parts


def _is_cut_like(data: Data, frame: Any) -> bool:
    return is_chunked(data) and has_index(data) and data.divisions == frame.divisions


def _cut(data: Data, lengths: tuple[float, ...]) -> Any:
    """`data` in chunks of these lengths, or `None` if that is not known to be possible."""
    import dask.array

    if is_chunked(data) and has_index(data):
        return data if data.npartitions == len(lengths) and np.isnan(sum(lengths)) else None
    if not is_chunked(data):
        if is_frame(data) or is_sparse(data):
            return None
        data = dask.array.from_array(as_array(data, "an argument"), -1, name=False)
    if data.ndim not in (1, 2):
        return None
    if data.shape[0] == sum(lengths):
        return data.rechunk({0: lengths})
    unknown = np.isnan(data.shape[0] + sum(lengths))
    return data if unknown and data.numblocks[0] == len(lengths) else None


def _whole_rows(data: Any) -> list[Any]:
    """The chunks. Those of a frame or a series keep their dtypes and their index."""
    if has_index(data):  # optimising would join some partitions
        return data.to_delayed(optimize_graph=False)
    data = data.rechunk({1: -1}) if data.ndim == 2 else data
    # Once optimised, Dask 2024.12 hands a task the key of a persisted chunk, not its values.
    return list(data.to_delayed(optimize_graph=False).ravel())


def _summary(summarise: Callable[..., Any], index: int, chunk: tuple[Data, ...]) -> Any:
    try:
        return summarise(index, *chunk)
    except NoRowsError:
        return None
    except ValueError as error:
        raise ValueError(f"in chunk {index} of x: {error}") from error


def _merge_present(merge: Callable[..., Any], *summaries: Any) -> Any:
    present = [summary for summary in summaries if summary is not None]
    return merge(*present) if present else None
