"""A function of frames, as a function of row numbers: those are what is resampled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnp._core.frames import has_index, in_memory, is_frame
from fastnp._core.sample import read_sample
from fastnp._loops.compiler.callbacks import is_compiled
from fastnp._types import Data


class FrameFunction:
    """`function`, with the row numbers among its arguments turned into rows of their frames."""

    def __init__(self, function: Callable[..., Any], frames: tuple[Data, ...]) -> None:
        self.__wrapped__ = function  # which gives this its signature
        self._frames = frames  # `None` for an argument that is not a frame
        self.names: tuple[str, ...] = ()  # of the values, once it has returned a pandas series

    def __call__(self, *arrays: Any) -> Any:
        # A function of two groups gets the same frames twice over.
        value = self.__wrapped__(*map(_rows_of, self._frames * len(arrays), arrays))
        if not self.names and has_index(value) and not is_frame(value):
            self.names = tuple(map(str, value.index))
        return value


def as_row_numbers(
    data: Data, function: Callable[..., Any] | None, nan_policy: str
) -> tuple[Data, tuple[Data, ...]]:
    """`data` with row numbers in place of each frame, and those frames, if `function` takes any.

    A row that is to be omitted has NaN for its number. A compiled function cannot take frames.
    """
    given = data if isinstance(data, tuple) else (data,)
    if function is None or is_compiled(function) or not any(map(is_frame, given)):
        return data, ()
    frames = tuple(in_memory(each) if is_frame(each) else None for each in given)
    numbered = tuple(
        each if frame is None else _numbers(frame, nan_policy)
        for each, frame in zip(given, frames, strict=True)
    )
    own = tuple(None if each is None else _rows_of(each, np.arange(len(each))) for each in frames)
    return numbered if isinstance(data, tuple) else numbered[0], own


def _numbers(frame: Data, nan_policy: str) -> Data:
    kept = read_sample(frame, nan_policy=nan_policy, name="data", factors=True, times=True).kept
    numbers = np.arange(len(frame), dtype=np.float64)
    if kept is not None:
        numbers[~kept] = np.nan
    if not has_index(frame):
        return numbers
    import pandas

    return pandas.Series(numbers, frame.index)  # to be checked against the other arguments


def _rows_of(frame: Data, rows: Any) -> Data:
    if frame is None:
        return rows
    rows = rows.astype(np.int64)
    if has_index(frame):  # repeated index labels would break the alignment of its columns
        return frame.take(rows).reset_index(drop=True)
    import narwhals.stable.v2 as nw

    return nw.from_native(frame, eager_only=True)[rows].to_native()
