"""Any container to a plain NumPy array, without importing the container's library."""

from __future__ import annotations

import decimal
import numbers
import sys
from collections.abc import Iterator, Set, ValuesView
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastnp._types import Data, Floats, Ints

_TEXT = "text; convert it to numbers, or encode categories as 0/1 columns"
_DATES = "dates or durations; convert them to numbers, such as seconds since a start"
_COMPLEX = "complex numbers; pass their real part or absolute value"
_RECORDS = "records; pass the fields as the columns of a plain array"
_REFUSED_KINDS = {
    "U": _TEXT, "S": _TEXT, "T": _TEXT, "M": _DATES, "m": _DATES, "c": _COMPLEX, "V": _RECORDS,
}  # fmt: skip


def as_floats(data: Data, name: str) -> Floats:
    """`data` as C-ordered float64 of the same shape, with NaN for what is missing.

    The result may share memory with `data`, so it is never written to.
    """
    return np.asarray(as_real(data, name), dtype=np.float64, order="C")


def as_real(data: Data, name: str) -> NDArray[Any]:
    """As `as_floats`, but an array of real, integer or boolean dtype is left as it is."""
    if type(data) is not np.ndarray:
        data = _unwrap(data, name)
    if data.dtype.kind == "O":
        return _objects_as_floats(data, name)
    if data.dtype.kind in _REFUSED_KINDS:
        raise TypeError(f"{name} holds {_REFUSED_KINDS[data.dtype.kind]}")
    return data


def as_labels(data: Data, name: str) -> Ints:
    """Number labels of any type from 0 in sorted order, with -1 for a missing label."""
    if isinstance(data, list | tuple):
        # NumPy would read tuples as rows, make text of 1 beside "1", and round huge integers.
        data = np.fromiter(data, dtype=object, count=len(data))
    labels = np.asarray(data)
    if labels.dtype.kind == "f" and hasattr(data, "to_list") and np.isnan(labels).any():
        # A nullable integer column comes out as floats, which would merge 64-bit identifiers.
        labels = np.array(data.to_list(), dtype=object)
    missing = np.ma.getmaskarray(data) if np.ma.isMaskedArray(data) else False
    if labels.ndim != 1 and labels.shape[1:] != (1,):
        raise ValueError(f"{name} must have one label for each row; got shape {labels.shape}")
    labels = labels.reshape(-1)
    if labels.dtype.kind == "O":
        labels = _rank_objects(labels.tolist(), name)
    present = ~(np.ravel(missing) | (labels != labels))
    codes = np.full(labels.size, -1, dtype=np.int64)
    codes[present] = np.unique(labels[present], return_inverse=True)[1]
    return codes


def is_sparse(data: Data) -> bool:
    """Whether `data` is a SciPy sparse matrix, at no import cost to those who have none."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def is_frame(data: Data) -> bool:
    """Whether `data` is a table with named columns."""
    return hasattr(type(data), "columns")


def column_names(data: Data) -> tuple[str, ...] | None:
    """The names that a frame or a series carries."""
    if type(data) is np.ndarray:
        return None
    if is_frame(data):
        return tuple(map(str, data.columns))
    name = getattr(data, "name", None)
    return (name,) if name and isinstance(name, str) else None


def frame_columns(frame: Data) -> list[Data]:
    """The columns of a pandas or Polars frame."""
    if hasattr(type(frame), "get_columns"):
        return list(frame.get_columns())
    return [column for _, column in frame.items()]


def _unwrap(data: Data, name: str) -> NDArray[Any]:
    if is_frame(data):
        return _unwrap_frame(data, name)
    if is_sparse(data):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray()")
    if np.ma.isMaskedArray(data):
        values = np.full(data.shape, np.nan)
        present = ~np.ma.getmaskarray(data)
        values[present] = as_real(np.asarray(data)[present], name)
        return values
    try:
        return np.asarray(list(data) if isinstance(data, Iterator | Set | ValuesView) else data)
    except ValueError as error:
        raise ValueError(f"{name} is ragged; give every row the same length") from error


def _unwrap_frame(frame: Data, name: str) -> NDArray[Any]:
    # Converting a mixed frame whole would turn dates into numbers, or numbers into objects.
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in frame.dtypes):
        return np.asarray(frame.values)
    columns = [
        as_floats(column, f"column {label!r} of {name}")
        for label, column in zip(frame.columns, frame_columns(frame), strict=True)
    ]
    return np.array(columns).T


def _is_missing(item: Any) -> bool:
    return item is None or type(item).__name__ in ("NAType", "NaTType", "MaskedConstant")


def _objects_as_floats(objects: NDArray[Any], name: str) -> Floats:
    items = objects.ravel().tolist()
    # One example of each type is enough to check.
    for item in dict(zip(map(type, items), items, strict=True)).values():
        if isinstance(item, str | bytes):
            raise TypeError(f"{name} holds {_TEXT}")
        if isinstance(item, np.datetime64 | np.timedelta64) or type(item).__module__ == "datetime":
            raise TypeError(f"{name} holds {_DATES}")
        if not (isinstance(item, numbers.Real | decimal.Decimal | np.bool_) or _is_missing(item)):
            found = _DATES if hasattr(item, "isoformat") else f"a {type(item).__name__}"
            raise TypeError(f"{name} must be an array of real numbers, but holds {found}")
    try:
        values = [np.nan if _is_missing(item) else float(item) for item in items]
    except OverflowError as error:
        raise ValueError(f"{name} holds an integer too large for a float; rescale it") from error
    return np.array(values, dtype=np.float64).reshape(objects.shape)


def _rank_objects(labels: list[Any], name: str) -> Floats:
    try:
        distinct = [
            item for item in dict.fromkeys(labels) if not _is_missing(item) and item == item
        ]
    except TypeError as error:
        raise TypeError(f"{name} must hold hashable labels, such as numbers or text") from error
    try:
        distinct.sort()
    except TypeError:
        distinct.sort(key=lambda label: (type(label).__name__, repr(label)))
    ranks = {label: float(rank) for rank, label in enumerate(distinct)}
    return np.array([ranks.get(label, np.nan) for label in labels])
