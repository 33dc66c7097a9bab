"""Labels of any type, such as clusters and groups, to integer codes."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastnp._core.arrays import is_missing
from fastnp._core.frames import (
    as_series,
    declared_levels,
    frame_columns,
    in_memory,
    is_categorical,
    is_frame,
)
from fastnp._types import Data, Ints

# Floats hold every integer under this.
EXACT_INTEGERS = np.float64(2**53)
_WRAPPED = (np.str_, np.bool_, np.floating, np.int32, np.int64)  # which print badly in names


def as_labels(data: Data, name: str) -> Ints:
    """Number labels of any type from 0, in their declared order or else sorted; -1 is missing."""
    return factorize(data, name)[0]


def factorize(data: Data, name: str) -> tuple[Ints, tuple[Any, ...]]:
    """The codes of `as_labels`, and the label of each code. Only labels that occur have one."""
    data = _label_column(data, name)
    series = as_series(data)
    if is_categorical(series) and series.implementation.is_pandas_like():
        categories = series.to_native().array  # its codes are far quicker to read than its labels
        codes, used = _rank_values(np.ma.masked_less(categories.codes, 0))
        return codes, tuple(categories.categories[list(used)].tolist())
    if series is not None and (is_categorical(series) or series.dtype.is_temporal()):
        order = declared_levels(series) if is_categorical(series) else None
        return _rank_objects(series.to_list(), name, order)
    labels = label_values(data, name)
    if labels.dtype.kind in "OT":
        return _rank_objects(labels.tolist(), name)
    return _rank_values(labels)


def label_values(data: Data, name: str) -> NDArray[Any]:
    """The label of each row, unrounded, in a vector that may be masked."""
    data = _label_column(data, name)
    if isinstance(data, list | tuple):
        # NumPy would read tuples as rows, make text of 1 beside "1", and round huge integers.
        return np.fromiter(data, dtype=object, count=len(data))
    labels = np.asanyarray(data)
    if labels.ndim != 1 and labels.shape[1:] != (1,):
        raise ValueError(f"{name} must have one label for each row; got shape {labels.shape}")
    if labels is not data and labels.dtype.kind == "f" and _holds_integers(data):
        # With nulls they came out as floats, which print badly and merge 64-bit identifiers.
        return np.fromiter(data, dtype=object, count=len(labels))
    return labels.reshape(-1) if np.ma.isMaskedArray(labels) else np.ravel(labels)


def _holds_integers(data: Data) -> bool:
    return "int" in str(getattr(data, "dtype", getattr(data, "type", ""))).lower()


def _label_column(data: Data, name: str) -> Data:
    data = in_memory(data)
    if not is_frame(data):
        return data
    columns = frame_columns(data, name)
    if len(columns) != 1:
        raise ValueError(f"{name} must have one label for each row; got shape {data.shape}")
    return columns[0]


def _rank_values(labels: NDArray[Any]) -> tuple[Ints, tuple[Any, ...]]:
    values = np.asarray(labels)
    present = ~np.ma.getmaskarray(labels) & (values == values)
    codes = np.full(values.size, -1, dtype=np.int64)
    distinct, codes[present] = np.unique(values[present], return_inverse=True)
    if distinct.dtype.kind in "Mm":  # as Python's, which are equal whatever their unit
        coarse = distinct.astype(f"{distinct.dtype.kind}8[us]")
        return codes, tuple(coarse.tolist() if (coarse == distinct).all() else distinct)
    return codes, tuple(distinct.tolist())


def _rank_objects(
    labels: list[Any], name: str, order: list[Any] | None = None
) -> tuple[Ints, tuple[Any, ...]]:
    if np.ma.core.MaskedConstant in set(map(type, labels)):  # which cannot be hashed
        labels = [None if label is np.ma.masked else label for label in labels]
    try:
        distinct = [item for item in dict.fromkeys(labels) if not is_missing(item) and item == item]
    except TypeError as error:
        raise TypeError(f"{name} must hold hashable labels, such as numbers or text") from error
    declared: Any = order and {label: rank for rank, label in enumerate(order)}.get
    try:
        distinct.sort(key=declared or None)
    except TypeError:
        distinct.sort(key=lambda label: (type(label).__name__, repr(label)))
    ranks = {label: rank for rank, label in enumerate(distinct)}
    codes = np.fromiter(map(ranks.get, labels, itertools.repeat(-1)), np.int64, len(labels))
    plain = (each.item() if isinstance(each, _WRAPPED) else each for each in distinct)
    return codes, tuple(plain)
