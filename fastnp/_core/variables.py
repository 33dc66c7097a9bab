"""Data in any container as a matrix of numbers, with the name and encoding of each column."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastnp._core.arrays import (
    as_array,
    as_floats,
    as_real,
    check_indexes,
    column_names,
    epsilons_of,
    resolution,
)
from fastnp._core.columns import Columns, find_columns
from fastnp._core.encoding import Encoding, Levels, Time
from fastnp._core.frames import (
    as_series,
    backend_of,
    frame_columns,
    frame_names,
    in_memory,
    is_categorical,
    is_frame,
    numeric_dtypes,
)
from fastnp._core.labels import factorize
from fastnp._core.times import read_times, to_days
from fastnp._types import Data, Floats

# Whether categories are read; or the positions of more columns to read as categories.
Factors: TypeAlias = bool | Collection[int]


class Variables(NamedTuple):
    """Real values, with NaN for what is missing. They may share memory with the user's."""

    values: NDArray[Any]
    names: tuple[str, ...] | None = None
    encodings: tuple[Encoding, ...] | None = None  # `None` if every column is numbers
    resolution: Floats | None = None
    backend: str | None = None  # of the data that a group's rows came from

    def columns(self, width: int, backend: str | None) -> Columns:
        """What a result keeps, once the values are known to be a table of this width."""
        names = self.names if self.names and len(self.names) == width else None
        return Columns(width, names, self.encodings, backend)


def read_variables(
    data: Data,
    name: str,
    select: tuple[str, ...] | None = None,
    factors: Factors = False,
    times: bool = False,
) -> Variables:
    """Read `data`, with the options of `read_sample`. The shape is left for the caller to check."""
    if type(data) is Variables:  # a group's rows, read with all the others
        return data
    forced = () if factors is True or factors is False else factors
    if type(data) is np.ndarray and data.dtype.kind in "fiub" and select is None and not forced:
        return Variables(data, None, None, resolution(data, data))

    if data is None:
        raise TypeError(f"{name} is None; pass an array of numbers")
    data = in_memory(data)
    if is_frame(data) or isinstance(data, Mapping):
        names = frame_names(data, name) if is_frame(data) else tuple(map(str, data))
        positions = None if select is None else find_columns(select, names, name)
        names = names if select is None else select
        if isinstance(data, Mapping):
            columns = _dict_columns(data, name, positions)
        elif not names:
            return Variables(np.empty((len(data), 0)))
        elif select is None and not forced and (dtypes := numeric_dtypes(data)):
            return Variables(data.to_numpy(), names, None, epsilons_of(dtypes))
        else:
            columns = frame_columns(data, name, positions)
        places = [f"column {label!r} of {name}" for label in names]
        return _encode(columns, places, names, factors, times)

    own_name = column_names(data)
    if select is not None:
        find_columns(select, own_name or (), name)
    series = as_series(data)
    if series is not None and (factors is not False or series.dtype.is_temporal()):
        return _encode_vector(data, name, own_name, factors, times)
    array = as_array(data, name, exact=bool(forced))
    is_empty = not array.size and not (times and array.dtype.kind in "Mm")
    if (array.dtype.kind in "fiub" and not forced) or array.ndim not in (1, 2) or is_empty:
        values = as_real(array, name)
        return Variables(values, own_name, None, resolution(values, values))
    if array.ndim == 1:
        return _encode_vector(data if backend_of(data) else array, name, own_name, factors, times)
    places = [f"column {j} of {name}" for j in range(array.shape[1])]
    return _encode(list(array.T), places, None, factors, times)


def _dict_columns(data: Mapping[Any, Data], name: str, positions: list[int] | None) -> list[Data]:
    items = list(data.items())
    chosen = items if positions is None else [items[j] for j in positions]
    check_indexes({f"column {key!r} of {name}": column for key, column in chosen})
    columns = [in_memory(column) for _, column in chosen]
    lengths = {len(each) if hasattr(each, "__len__") else None for each in columns}
    if None in lengths or len(lengths) > 1:
        raise ValueError(f"{name} is a dict, so its values must be columns of one length")
    return columns


def _encode_vector(
    data: Data, name: str, names: tuple[str, ...] | None, factors: Factors, times: bool
) -> Variables:
    variables = _encode([data], [name], names, factors, times)
    return variables._replace(values=variables.values[:, 0])


def _encode(
    columns: list[Data],
    places: list[str],
    names: tuple[str, ...] | None,
    factors: Factors,
    times: bool,
) -> Variables:
    forced = () if factors is True or factors is False else factors
    values, encodings, dtypes = [], [], []
    for j, (column, place) in enumerate(zip(columns, places, strict=True)):
        encoding: Encoding = None
        dtype = getattr(column, "dtype", getattr(column, "type", None))
        is_numbers = isinstance(dtype, np.dtype) and dtype.kind in "fiub"
        if j in forced or (factors is not False and not is_numbers and _is_factor(column, place)):
            codes, labels = factorize(column, place)
            floats, encoding = np.where(codes < 0, np.nan, codes), Levels(labels)
        elif times and not is_numbers and (found := read_times(column, place)) is not None:
            floats, encoding = to_days(found.ticks), Time.of(found, column)
        else:
            floats = as_floats(column, place)
        if floats.ndim != 1:
            raise ValueError(f"{place} must have one value for each row; got shape {floats.shape}")
        values.append(floats)
        encodings.append(encoding)
        dtypes.append(None if encoding else dtype)
    matrix = np.stack(values, axis=1) if values else np.empty((0, 0))
    return Variables(
        matrix, names, tuple(encodings) if any(encodings) else None, epsilons_of(dtypes)
    )


def _is_factor(column: Data, name: str) -> bool:
    """Whether a column is declared categorical, or holds any text."""
    series = as_series(column)
    if is_categorical(series) or (series is not None and type(series.dtype).__name__ == "String"):
        return True
    if series is not None and series.dtype.is_temporal():
        return False
    array = as_array(column, name)
    if array.dtype.kind == "O":
        return any(issubclass(kind, str | bytes) for kind in set(map(type, array.flat)))
    return array.dtype.kind in "UST"
