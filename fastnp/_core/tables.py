"""Tables for the user, in the library of their choice."""

from __future__ import annotations

from typing import Any

import numpy as np


def make_frame(columns: dict[str, Any], backend: Any = None) -> Any:
    """A frame of `backend`, which is a library or its name, or else of pandas.

    `dict` leaves the columns as they are, for a caller that joins many tables.
    """
    if backend is dict:
        return columns
    import narwhals.stable.v2 as nw

    library = nw.Implementation.from_backend("pandas" if backend is None else backend)
    if not (library.is_pandas_like() or library.is_polars() or library.is_pyarrow()):
        raise ValueError(f"backend must be 'pandas', 'polars' or 'pyarrow'; got {backend!r}")
    try:
        library.to_native_namespace()
    except ImportError as error:
        raise ImportError(
            f"this table needs {library.value}; install it, or name another library as backend"
        ) from error
    portable = {name: _portable(values) for name, values in columns.items()}
    return nw.from_dict(portable, backend=library).to_native()


def _portable(values: Any) -> Any:
    """A column in a form that every library reads."""
    dtype = getattr(values, "dtype", None)
    if dtype is None:
        return list(values)
    if not isinstance(dtype, np.dtype) or dtype.kind == "O":  # labels, or dates with a zone
        return [None if item != item else item for item in values]
    if dtype.kind in "Mm" and np.datetime_data(dtype)[0] not in ("ms", "us", "ns"):
        return np.asarray(values).astype(f"{dtype.kind}8[us]")
    return np.array(values)  # a copy, since a result's arrays are read-only
