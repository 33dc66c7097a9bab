"""Labels of any type, such as clusters and groups, to integer codes."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastnp._core.arrays import frame_columns, in_memory, is_frame, is_missing
from fastnp._types import Data, Floats, Ints

# Floats hold every integer under this.
EXACT_INTEGERS = np.float64(2**53)


def as_labels(data: Data, name: str) -> Ints:
    """Number labels of any type from 0, in their declared order or else sorted; -1 is missing."""
    data = _label_column(data, name)
    dtype = type(getattr(data, "dtype", None)).__name__
    if dtype == "CategoricalDtype":  # pandas'
        categorical = data.array if hasattr(data, "array") else data
        data = np.ma.masked_less(categorical.codes, 0)
    elif dtype == "Enum":  # Polars'
        data = data.to_physical()
    labels = label_values(data, name)
    if labels.dtype.kind == "O":
        labels = _rank_objects(labels.tolist(), name)
    values = np.asarray(labels)
    present = ~np.ma.getmaskarray(labels) & (values == values)
    codes = np.full(values.size, -1, dtype=np.int64)
    codes[present] = np.unique(values[present], return_inverse=True)[1]
    return codes


def label_values(data: Data, name: str) -> NDArray[Any]:
    """The label of each row, unrounded, in a vector that may be masked."""
    data = _label_column(data, name)
    if isinstance(data, list | tuple):
        # NumPy would read tuples as rows, make text of 1 beside "1", and round huge integers.
        return np.fromiter(data, dtype=object, count=len(data))
    labels = np.asanyarray(data)
    if labels.ndim != 1 and labels.shape[1:] != (1,):
        raise ValueError(f"{name} must have one label for each row; got shape {labels.shape}")
    if labels is not data and labels.dtype.kind == "f" and (abs(labels) >= EXACT_INTEGERS).any():
        # Integers with nulls came out as floats, which merge 64-bit identifiers.
        return np.fromiter(data, dtype=object, count=len(labels))
    return labels.reshape(-1) if np.ma.isMaskedArray(labels) else np.ravel(labels)


def _label_column(data: Data, name: str) -> Data:
    data = in_memory(data)
    if not is_frame(data):
        return data
    if len(data.columns) != 1:
        raise ValueError(f"{name} must have one label for each row; got shape {data.shape}")
    return frame_columns(data)[0]


def _rank_objects(labels: list[Any], name: str) -> Floats:
    if np.ma.core.MaskedConstant in set(map(type, labels)):  # which cannot be hashed
        labels = [None if label is np.ma.masked else label for label in labels]
    try:
        distinct = [item for item in dict.fromkeys(labels) if not is_missing(item) and item == item]
    except TypeError as error:
        raise TypeError(f"{name} must hold hashable labels, such as numbers or text") from error
    try:
        distinct.sort()
    except TypeError:
        distinct.sort(key=lambda label: (type(label).__name__, repr(label)))
    ranks = {label: float(rank) for rank, label in enumerate(distinct)}
    return np.array([ranks.get(label, np.nan) for label in labels])
