"""Frames and series of any library, through Narwhals, which is imported when one is met."""

from __future__ import annotations

import math
import statistics
import sys
from typing import Any

import numpy as np

from fastnp._core.options import require_memory
from fastnp._types import Data

_BACKENDS = ("pandas", "polars", "pyarrow")
_WITHOUT_GATHERING = (
    "only histogram, kde, least_squares and quantile_regression, without by, work chunk by chunk"
)


def is_frame(data: Data) -> bool:
    """Whether `data` is a table with named columns."""
    return hasattr(type(data), "columns")


def has_index(data: Data) -> bool:
    """Whether `data` is a pandas or Dask series or frame."""
    return hasattr(type(data), "loc") and hasattr(type(data), "index")


def backend_of(data: Data) -> str | None:
    """The name of the library of frames that `data` belongs to."""
    if has_index(data):
        return "pandas"
    library = type(data).__module__.partition(".")[0]
    return library if library in _BACKENDS else None


def is_chunked(data: Data) -> bool:
    """Whether Dask holds `data`."""
    return hasattr(type(data), "__dask_graph__")


def in_memory(data: Data) -> Data:
    """`data`, computed if Dask holds it. Dask's own conversion drops masks and declared orders."""
    if not hasattr(type(data), "__dask_graph__"):
        return data
    require_gatherable(data, _WITHOUT_GATHERING)
    return data.compute()


def require_gatherable(data: Data, remedy: str) -> None:
    """Refuse Dask data past the size limit. An unknown length is judged from three chunks."""
    if has_index(data):
        count, width = data.npartitions, len(data.columns) if is_frame(data) else 1
        chunks = data.partitions
    elif hasattr(type(data), "numblocks") and data.ndim:
        count, width, chunks = data.numblocks[0], math.prod(data.shape[1:]), data.blocks
    else:
        return
    rows = math.nan if has_index(data) else data.shape[0]
    if math.isnan(rows) and count > 1:
        places = {0, count // 2, count - 1}
        rows = count * statistics.median(len(chunks[place].compute()) for place in places)
    if rows * width > 0:
        remedy += "; or pass a sample, or call .compute() yourself"
        require_memory(rows * width, "gathering this Dask data", remedy)


def frame_names(frame: Data, name: str = "x") -> tuple[str, ...]:
    """The names of a frame's columns. A Dask frame is not computed."""
    return tuple(
        map(str, frame.columns.tolist() if has_index(frame) else _eager(frame, name).columns)
    )


def frame_columns(frame: Data, name: str = "x", positions: list[int] | None = None) -> list[Data]:
    """The columns of a frame, or those at `positions`, as series of its own library."""
    if has_index(frame) and not frame.columns.is_unique:  # which Narwhals refuses
        frame = frame.set_axis(range(frame.shape[1]), axis=1)
    table = _eager(frame, name)
    names = table.columns
    chosen = names if positions is None else [names[j] for j in positions]
    return [table.get_column(each).to_native() for each in chosen]


def numeric_dtypes(frame: Data) -> list[np.dtype[Any]] | None:
    """The dtypes of a pandas frame of NumPy numbers, which converts whole, and far more quickly."""
    if not has_index(frame):
        return None
    dtypes = frame.dtypes.tolist()
    plain = all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in set(dtypes))
    return dtypes if plain else None


def as_series(data: Data) -> Any:
    """A column of any library as a Narwhals series. `None` if NumPy can read all that it holds."""
    backend = backend_of(data)
    if backend is None or is_frame(data) or not hasattr(data, "__len__"):
        return None
    dtype = getattr(data, "dtype", None)
    if isinstance(dtype, np.dtype) or (backend == "polars" and dtype and dtype.is_numeric()):
        return None
    import narwhals.stable.v2 as nw

    if backend == "pandas" and not has_index(data):  # an index, or an extension array
        data = sys.modules["pandas"].Series(data)
    elif backend == "pyarrow" and not hasattr(data, "chunks"):
        data = sys.modules["pyarrow"].chunked_array([data])
    return nw.from_native(data, series_only=True)


def is_categorical(series: Any) -> bool:
    """Whether what `as_series` gave is declared to hold categories."""
    return series is not None and type(series.dtype).__name__ in ("Categorical", "Enum")


def declared_levels(series: Any) -> list[Any] | None:
    """The levels of a categorical series, if its library gives their order a meaning."""
    if type(series.dtype).__name__ == "Enum":
        return list(series.dtype.categories)
    if series.implementation.is_polars():
        return None
    if series.implementation.is_pyarrow() and not series.to_native().type.ordered:
        return None
    return series.cat.get_categories().to_list()


def _eager(frame: Data, name: str) -> Any:
    import narwhals.stable.v2 as nw

    table = nw.from_native(frame, pass_through=True)
    if isinstance(table, nw.LazyFrame):
        raise TypeError(
            f"{name} is a lazy frame; compute it first, as {name}.collect() does in Polars"
        )
    if not isinstance(table, nw.DataFrame):
        raise TypeError(
            f"{name} is a {type(frame).__name__}; pass a pandas, Polars or PyArrow table"
        )
    return table
