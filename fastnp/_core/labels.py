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
from fastnp._loops.groups.codes import number_rows
from fastnp._types import Data, Ints

# Floats hold every integer under this.
EXACT_INTEGERS = np.float64(2**53)
_HASHED = 100_000  # fewer labels are sorted in less time than a loop takes to load
_FIRST_ROWS = 4  # for each possible label, after which a search for unused ones may stop
_WRAPPED = (np.str_, np.bool_, np.floating, np.int32, np.int64)  # which print badly in names


def as_labels(data: Data, name: str) -> Ints:
    """Number labels of any type from 0, in their declared order or else sorted; -1 is missing."""
    return factorize(data, name)[0]


def factorize(data: Data, name: str, *, own: bool = True) -> tuple[Ints, tuple[Any, ...]]:
    """The codes of `as_labels`, and the label of each code. Only labels that occur have one.

    Unless `own`, labels that are codes already are not copied.
    """
    data = _label_column(data, name)
    series = as_series(data)
    if series is not None and (coded := _library_codes(series)) is not None:
        order = declared_levels(series) if is_categorical(series) else None
        ranks, labels = _rank_objects(coded[1], name, order)
        return np.append(ranks, -1)[coded[0]], labels
    values = label_values(data, name)
    if values.dtype.kind in "OT":
        return _rank_objects(values.tolist(), name)
    codes, labels = _rank_values(values)
    return codes.copy() if own and np.may_share_memory(codes, values) else codes, labels


def in_label_order(labels: list[Any], name: str, order: list[Any] | None) -> tuple[Any, ...]:
    """The distinct labels, in their declared `order` or else sorted."""
    return _rank_objects(labels, name, order)[1]


def _library_codes(series: Any) -> tuple[Ints, list[Any]] | None:
    """Text, categories or times, numbered in any order by their own library; -1 is missing."""
    is_text = type(series.dtype).__name__ == "String"
    if not (is_text or is_categorical(series) or series.dtype.is_temporal()):
        return None
    native = series.to_native()
    if series.implementation.is_pandas_like():
        codes, distinct = native.factorize()
        return codes, distinct.tolist()
    if series.implementation.is_polars():
        distinct = native.drop_nulls().unique()
        integer = series.__native_namespace__().Int64
        numbers = range(len(distinct))
        places = native.replace_strict(distinct, numbers, default=-1, return_dtype=integer)
        return places.to_numpy(), distinct.to_list()
    coded = native.combine_chunks()
    coded = (coded.dictionary_decode() if is_categorical(series) else coded).dictionary_encode()
    return coded.indices.fill_null(-1).to_numpy(), coded.dictionary.to_pylist()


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
    if np.ma.is_masked(labels):
        present = ~np.ma.getmaskarray(labels)
        codes = np.full(values.size, -1, dtype=np.int64)
        codes[present], distinct = _rank_values(values[present])
        return codes, distinct
    if values.size and values.dtype.kind in "iu" and (ranked := _rank_close_integers(values)):
        return ranked
    if values.size < _HASHED:
        return _rank_by_sorting(values)
    size, raw = (
        values.itemsize,
        np.ascontiguousarray(values).view(np.uint8).reshape(values.size, -1),
    )
    words = (np.pad(raw, ((0, 0), (0, -size % 8))) if size % 8 else raw).view(np.uint64)
    codes, found = np.empty(values.size, np.int64), np.empty(words.shape, np.uint64)
    kept = found[: number_rows(words, codes, found)].view(np.uint8)[:, :size]
    ranks, distinct = _rank_by_sorting(kept.ravel().view(values.dtype))
    return ranks[codes], distinct


def _rank_close_integers(values: NDArray[Any]) -> tuple[Ints, tuple[Any, ...]] | None:
    """By a table of every integer in their range, unless that outnumbers them."""
    low, high = int(values.min()), int(values.max())
    if high - low > values.size or high >= 2**63:
        return None
    codes = np.ascontiguousarray(values, np.int64)
    codes = codes - low if low else codes
    seen, start = np.zeros(high - low + 1, dtype=bool), 0
    while start < codes.size:
        stop = 2 * start + _FIRST_ROWS * seen.size
        seen[codes[start:stop]], start = True, stop
        if seen.all():
            return codes, tuple(range(low, high + 1))
    return (seen.cumsum() - 1)[codes], tuple((np.flatnonzero(seen) + low).tolist())


def _rank_by_sorting(values: NDArray[Any]) -> tuple[Ints, tuple[Any, ...]]:
    present = values == values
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
