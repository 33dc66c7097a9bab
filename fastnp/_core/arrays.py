"""Any container to a plain NumPy array."""

from __future__ import annotations

import datetime
import decimal
import itertools
import numbers
import sys
from collections.abc import Iterator, Mapping, Set, ValuesView
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastnp._core.frames import (
    frame_columns,
    frame_names,
    has_index,
    in_memory,
    is_frame,
    numeric_dtypes,
)
from fastnp._types import Data, Floats

TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)

_TEXT = "text; convert it to numbers, or encode categories as 0/1 columns"
_DATES = "dates or durations, where numbers are expected; pass numbers"
_COMPLEX = "complex numbers; pass their real part or absolute value"
_RECORDS = "records; pass the fields as the columns of a plain array"
_REFUSED_KINDS = {
    "U": _TEXT, "S": _TEXT, "T": _TEXT, "M": _DATES, "m": _DATES, "c": _COMPLEX, "V": _RECORDS,
}  # fmt: skip
_NARROW_EPSILONS = {
    "float16": 2.0**-10, "halffloat": 2.0**-10, "float32": 2.0**-23, "float": 2.0**-23,
}  # fmt: skip


def as_floats(data: Data, name: str) -> Floats:
    """`data` as C-ordered float64 of the same shape, with NaN for what is missing.

    The result may share memory with `data`, so it is never written to.
    """
    real = data if type(data) is float else as_real(data, name)
    return np.asarray(real, dtype=np.float64, order="C")


def as_real(data: Data, name: str) -> NDArray[Any]:
    """As `as_floats`, but an array of real, integer or boolean dtype is left as it is."""
    if type(data) is not np.ndarray:
        data = _frame_as_real(in_memory(data), name) if is_frame(data) else as_array(data, name)
    if data.dtype.kind == "O":
        return _objects_as_floats(data, name)
    if data.dtype.kind in _REFUSED_KINDS:
        raise TypeError(f"{name} holds {_REFUSED_KINDS[data.dtype.kind]}")
    return data


def resolution(data: Data, values: NDArray[Any]) -> Floats | None:
    """The relative rounding of each column, if any came in floats narrower than float64.

    `values` is what `as_real` made of `data`.
    """
    if values.dtype.kind == "f" and values.dtype.itemsize < 8 and not is_frame(data):
        return np.full(values.shape[1:] or 1, np.finfo(values.dtype).eps, dtype=np.float64)
    if type(data) is np.ndarray or not is_frame(data):
        return None
    if has_index(data):
        return epsilons_of(data.dtypes.tolist())
    return epsilons_of([np.asarray(column[:0]).dtype for column in frame_columns(data)])


def epsilons_of(dtypes: list[Any]) -> Floats | None:
    """`resolution`, from the dtype of each column in any library."""
    narrow = {dtype: epsilon for dtype in set(dtypes) if (epsilon := _narrow_epsilon(dtype))}
    if not narrow:
        return None
    return np.array([narrow.get(dtype, sys.float_info.epsilon) for dtype in dtypes])


def as_array(data: Data, name: str, *, exact: bool = False) -> NDArray[Any]:
    """`data`, which is no frame, as an array of whatever it holds, with its masked entries missing.

    `exact` is for labels: it rounds no integer to a float.
    """
    if type(data) is np.ndarray:
        return data
    if has_index(data) and isinstance(data.dtype, np.dtype):
        return in_memory(data).to_numpy()
    data = in_memory(list(data) if isinstance(data, Iterator | Set | ValuesView) else data)
    if is_sparse(data):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray()")
    is_list = isinstance(data, list | tuple)
    if is_list:
        data = unmasked(data, name)
    try:
        array = np.asanyarray(data)  # a netCDF variable converts to a masked array
    except ValueError as error:
        raise ValueError(f"{name} is ragged; give every row the same length") from error
    if is_list and array.dtype.kind in ("USf" if exact else "US"):
        return np.array(data, dtype=object)  # NumPy made text of any numbers beside the text
    if exact and np.ma.isMaskedArray(array):
        return np.where(np.ma.getmaskarray(array), np.array(None), np.asarray(array))
    return np.asarray(unmasked(array, name))


def check_indexes(arguments: Mapping[str, Data]) -> None:
    """Refuse arguments whose rows belong together, if pandas indexes say that they do not.

    An index of 0 to n - 1 says nothing, unless another is a reordering of it.
    """
    indexed = {name: data for name, data in arguments.items() if has_index(data)}
    if len(indexed) < 2:
        return
    indexes = {name: in_memory(data.index) for name, data in indexed.items()}
    for (first, one), (second, other) in itertools.combinations(indexes.items(), 2):
        if len(one) == len(other) and not _are_aligned(one, other):
            raise ValueError(
                f"{first} and {second} have different pandas indexes, so their rows may not "
                "belong together; take both from one frame, or pass .to_numpy() of each to "
                "match rows by position"
            )


def unmasked(data: Data, name: str) -> Data:
    """`data` in memory, with NaN for whatever a mask hides. Other containers stay as they are."""
    data = in_memory(data)
    if isinstance(data, list | tuple) and any(
        issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, data))
    ):
        return [unmasked(item, name) for item in data]
    if not np.ma.isMaskedArray(data):
        return data
    if data.dtype.kind in "MmOUST":
        gap = np.array("NaT", dtype=data.dtype) if data.dtype.kind in "Mm" else np.array(None)
        return np.where(np.ma.getmaskarray(data), gap, np.asarray(data))
    values = np.full(data.shape, np.nan, dtype=data.dtype if data.dtype.kind == "f" else float)
    present = ~np.ma.getmaskarray(data)
    values[present] = as_real(np.asarray(data)[present], name)
    return values


def is_sparse(data: Data) -> bool:
    """Whether `data` is a SciPy sparse matrix, at no import cost to those who have none."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def column_names(data: Data) -> tuple[str, ...] | None:
    """The names that a frame or a series carries."""
    if type(data) is np.ndarray:
        return None
    if is_frame(data):
        return frame_names(data)
    name = getattr(data, "name", None)
    return (name,) if name and isinstance(name, str) else None


def is_missing(item: Any) -> bool:
    """Whether `item` is one of the objects that stand for a missing value."""
    return item is None or type(item).__name__ in ("NAType", "NaTType", "MaskedConstant")


def _narrow_epsilon(dtype: Any) -> float | None:
    dtype = getattr(dtype, "numpy_dtype", dtype)
    if isinstance(dtype, np.dtype):  # whose name is slow to make
        return float(np.finfo(dtype).eps) if dtype.kind == "f" and dtype.itemsize < 8 else None
    return _NARROW_EPSILONS.get(str(dtype).lower())


def _are_aligned(one: Any, other: Any) -> bool:
    if one.equals(other):
        return True
    positions = sys.modules["pandas"].RangeIndex(len(one))
    if not (positions.equals(one) or positions.equals(other)):
        return False
    labelled = other if positions.equals(one) else one
    if labelled.dtype.kind not in "iuf":
        return True
    numbers = labelled.to_numpy(dtype=float, na_value=np.nan)
    return np.array_equal(numbers, positions) or not np.array_equal(np.sort(numbers), positions)


def _frame_as_real(frame: Data, name: str) -> NDArray[Any]:
    # Converting a mixed frame whole would turn dates into numbers, or numbers into objects.
    if numeric_dtypes(frame) is not None:
        return frame.to_numpy()
    columns = [
        as_floats(column, f"column {label!r} of {name}")
        for label, column in zip(frame_names(frame, name), frame_columns(frame, name), strict=True)
    ]
    return np.array(columns).T


def _objects_as_floats(objects: NDArray[Any], name: str) -> Floats:
    items = objects.ravel().tolist()
    # One example of each type is enough to check.
    for item in dict(zip(map(type, items), items, strict=True)).values():
        if isinstance(item, str | bytes):
            raise TypeError(f"{name} holds {_TEXT}")
        if isinstance(item, TIME_TYPES) and not is_missing(item):
            raise TypeError(f"{name} holds {_DATES}")
        if not (isinstance(item, numbers.Real | decimal.Decimal | np.bool_) or is_missing(item)):
            found = f"a {type(item).__name__}"
            if hasattr(item, "to_timestamp"):
                found += "; convert periods to dates with .to_timestamp()"
            raise TypeError(f"{name} must be an array of real numbers, but holds {found}")
    try:
        values = [np.nan if is_missing(item) else float(item) for item in items]
    except OverflowError as error:
        raise ValueError(f"{name} holds an integer too large for a float; rescale it") from error
    return np.array(values, dtype=np.float64).reshape(objects.shape)
