"""The columns of the data, and query points read to match them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from fastnp._core.arrays import as_array, as_floats, check_indexes, is_sparse
from fastnp._core.encoding import Encoding, decode_columns, decode_position, listed, read_position
from fastnp._core.frames import frame_columns, frame_names, has_index, in_memory, is_frame
from fastnp._core.tables import make_frame
from fastnp._types import Data, Floats, Matrix


class Queries(NamedTuple):
    """Query points, one to a row, and the shape that answers go back in."""

    points: Matrix
    shape: tuple[int, ...]

    @property
    def values(self) -> Floats:
        """The points of one-dimensional data, as a vector."""
        return self.points.reshape(-1)

    def shaped(self, answers: NDArray[Any]) -> Any:
        """Answers, one to a row, in the shape of the query: a scalar for a scalar."""
        return answers.reshape(self.shape + answers.shape[1:])[()]


class Columns(NamedTuple):
    """How many columns the data has, and their names, encodings and library if it had any."""

    width: int
    names: tuple[str, ...] | None = None
    encodings: tuple[Encoding, ...] | None = None  # `None` if every column is numbers
    backend: str | None = None

    def encoding(self, column: int = 0) -> Encoding:
        """How one column became numbers, or `None` if it was numbers."""
        return None if self.encodings is None else self.encodings[column]

    @property
    def labels(self) -> tuple[str, ...]:
        """A name for each column, for messages, summaries and plots."""
        if self.names is not None:
            return self.names
        return ("x",) if self.width == 1 else tuple(f"x{j}" for j in range(self.width))

    def read(self, t: Data, name: str = "t", *, sparse: bool = False) -> Queries:
        """Read query points, matching a frame's columns by name. NaN and infinity pass through."""
        if sparse and is_sparse(t) and t.shape[1:] == (self.width,):
            return Queries(as_sparse(t, name), t.shape[:1])
        is_plain = self.encodings is None and (type(t) is np.ndarray or type(t) is float)
        points = as_floats(t, name) if is_plain else self._encode(in_memory(t), name)
        if self.width == 1:
            is_column = points.ndim == 2 and points.shape[1] == 1
            if points.ndim == 2 and not is_column and is_frame(t):
                raise self._wrong_width(points.shape, name)
            return Queries(points.reshape(-1, 1), points.shape[:1] if is_column else points.shape)
        if points.shape[-1:] != (self.width,):
            raise self._wrong_width(points.shape, name)
        shape = points.shape[:-1]
        return Queries(points.reshape(math.prod(shape), self.width), shape)

    def decode(self, points: Floats) -> Any:
        """Points in the data's types: a vector for one column, or else rows.

        Rows with dates or durations are a frame if the data was one.
        """
        if self.encodings is None or self.width == 1:
            return decode_position(points, self.encoding())
        if self.backend is None or len(set(self.labels)) < self.width:
            return decode_columns(points, self.encodings)
        columns = map(decode_position, points.T, self.encodings)
        return make_frame(dict(zip(self.labels, columns, strict=True)), self.backend)

    def _encode(self, t: Data, name: str) -> Floats:
        """The queries as floats, with the columns along the last axis if there are several."""
        if is_frame(t):
            given = frame_names(t, name)
            in_order = self.names is None or given == self.names
            if in_order and self.encodings is None:
                return as_floats(t, name)
            positions = None if in_order else find_columns(self.labels, given, name, True)
            return self._stack(frame_columns(t, name, positions), name)
        if isinstance(t, Mapping) or self._is_row(t):
            keys, values = tuple(map(str, t.keys())), [value for _, value in t.items()]
            if keys != self.names:
                values = [values[j] for j in find_columns(self.labels, keys, name, True)]
            check_indexes(
                {f"column {k!r} of {name}": v for k, v in zip(self.labels, values, strict=True)}
            )
            points = self._stack(values, name)
            return points[..., 0] if self.width == 1 else points
        if self.encodings is None or self.width == 1:
            return read_position(t, self.encoding(), name)
        array = as_array(t, name, exact=True)
        if array.shape[-1:] != (self.width,):
            raise self._wrong_width(array.shape, name)
        return self._stack([array[..., j] for j in range(self.width)], name)

    def _is_row(self, t: Data) -> bool:
        """Whether `t` is one row of a pandas frame, rather than one of its columns."""
        if self.names is None or not has_index(t):
            return False
        return self.width > 1 or (len(t) > 1 and t.index.dtype.kind == "O" and self.names[0] in t)

    def _stack(self, columns: list[Data], name: str) -> Floats:
        """One value stands for a whole column of itself."""
        if len(columns) != self.width:
            raise self._wrong_width((len(columns[0]) if columns else 0, len(columns)), name)
        encoded = [
            read_position(column, self.encoding(j), f"column {label!r} of {name}")
            for j, (label, column) in enumerate(zip(self.labels, columns, strict=True))
        ]
        try:
            return np.stack(np.broadcast_arrays(*encoded), axis=-1)
        except ValueError as error:
            raise ValueError(f"the columns of {name} differ in length; make them equal") from error

    def _wrong_width(self, shape: tuple[int, ...], name: str) -> ValueError:
        return ValueError(
            f"{name} must have one row for each point and {self.width} column(s), as the data "
            f"had; got shape {shape}"
            + (f". Pass its transpose, {name}.T" if shape[:-1] == (self.width,) else "")
        )


def find_columns(
    wanted: Sequence[str], given: Sequence[str], name: str, is_query: bool = False
) -> list[int]:
    """The position of each wanted name among those that argument `name` has."""
    had = f", and the data had {listed(wanted)}" if is_query else ""
    positions = {label: j for j, label in enumerate(given)}
    for label in wanted:
        if not given:
            raise ValueError(f"{name} has no column names, so none is {label!r}; pass a frame")
        if label not in positions:
            raise ValueError(f"{name} has no column {label!r}; it has {listed(given)}{had}")
        repeated = len(positions) < len(given) and given.count(label) > 1
        if repeated or (is_query and wanted.count(label) > 1):
            raise ValueError(f"{name} has {listed(given)}{had}; give only one the name {label!r}")
    return [positions[label] for label in wanted]


def read_probabilities(p: Data, name: str = "p") -> Queries:
    """Read the levels at which a quantile function is wanted. NaN passes through."""
    levels = Columns(1).read(p, name)
    if ((levels.values < 0) | (levels.values > 1)).any():
        raise ValueError(f"{name} must lie between 0 and 1; divide percentages by 100")
    return levels


def as_sparse(matrix: Data, name: str) -> scipy.sparse.csr_array:
    """A private float64 CSR copy of a sparse matrix, with sorted indices and no duplicates."""
    rows = scipy.sparse.csr_array(matrix, copy=True)
    rows.data = as_floats(rows.data, name)
    rows.sum_duplicates()
    return rows
