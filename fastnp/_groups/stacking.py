"""The answers of several groups as one, with NaN for the groups that have none."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastnp._core.arrays import TIME_TYPES

# A group and its answer, or some rows and theirs.
Piece = tuple[Any, Any]


def stacked(base: Any, pieces: Sequence[Piece], blank: Any, count: int, by_row: bool) -> Any:
    """`base`, or a new first axis of `count` places, with `pieces` put in and NaN at `blank`.

    Named tuples and dicts keep their type. Arrays whose shapes differ come as a list.
    """
    if base is not None and not pieces and not len(blank):
        return base
    example = pieces[0][1] if base is None else base
    if (keys := _keys(example)) and all(_keys(value) == keys for _, value in pieces):
        fields = [
            stacked(
                None if base is None else base[key],
                [(place, value[key]) for place, value in pieces],
                blank, count, by_row,
            )
            for key in keys
        ]  # fmt: skip
        if isinstance(example, dict):
            return dict(zip(keys, fields, strict=True))
        return type(example)(*fields) if hasattr(example, "_fields") else tuple(fields)
    if not isinstance(base, list) and all(_is_numeric(value) for _, value in pieces):
        arrays = [np.asarray(value) for _, value in pieces]
        shapes = {array.shape[by_row:] for array in arrays}
        dtypes = {array.dtype for array in arrays}
        if base is not None:
            shapes, dtypes = shapes | {base.shape[1:]}, dtypes | {base.dtype}
        if len(shapes) == 1:
            out = np.empty((count, *shapes.pop()), _common(dtypes, len(blank) > 0))
            if base is not None:
                out[...] = base
            for (place, _), array in zip(pieces, arrays, strict=True):
                out[place] = array[()]
            if len(blank):
                out[blank] = _missing(out.dtype)
            return out
    return _listed(base, pieces, blank, count, by_row)


def concatenated(columns: Sequence[Any], lengths: Sequence[int]) -> NDArray[Any]:
    """Pieces of a table's column, end to end. One that is `None` is missing throughout."""
    arrays = [None if each is None else _as_column(each) for each in columns]
    dtypes = {array.dtype for array in arrays if array is not None}
    dtype = _common(dtypes, any(array is None for array in arrays))
    pairs = zip(arrays, lengths, strict=True)
    return np.concatenate(
        [np.full(size, _missing(dtype), dtype) if each is None else each for each, size in pairs],
        dtype=dtype,
    )


def _as_column(values: Any) -> NDArray[Any]:
    if hasattr(values, "dtype") or all(isinstance(each, numbers.Real) for each in values):
        return np.asarray(values)
    return np.fromiter(values, dtype=object, count=len(values))


def _listed(base: Any, pieces: Sequence[Piece], blank: Any, count: int, by_row: bool) -> list[Any]:
    out = [None] * count if base is None else list(base)
    for place, value in pieces:
        for index, each in zip(place, value, strict=True) if by_row else [(place, value)]:
            out[index] = each
    for index in blank:
        out[index] = None
    return out


def _keys(value: Any) -> list[Any] | None:
    """Those of an answer that has several parts."""
    if isinstance(value, dict):
        return list(value)
    if isinstance(value, tuple) and (
        hasattr(value, "_fields") or all(np.ndim(each) for each in value)
    ):
        return list(range(len(value)))
    return None


def _is_numeric(value: Any) -> bool:
    return isinstance(value, (numbers.Real, *TIME_TYPES)) or (
        hasattr(value, "dtype") and hasattr(value, "__array__")
    )


def _common(dtypes: set[np.dtype[Any]], gaps: bool) -> np.dtype[Any]:
    kinds = {dtype.kind for dtype in dtypes}
    if not (kinds <= set("biuf") or kinds in ({"M"}, {"m"})):
        return np.dtype(object)
    return np.result_type(*dtypes, *([np.float64] if gaps and kinds <= set("biu") else []))


def _missing(dtype: np.dtype[Any]) -> Any:
    return np.array("NaT", dtype) if dtype.kind in "Mm" else None if dtype.kind == "O" else np.nan
