"""The columns of the data, and query points read to match them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from fastnp._core.arrays import as_floats, column_names, frame_columns, is_frame, is_sparse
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
    """How many columns the data has, and their names if it had any."""

    width: int
    names: tuple[str, ...] | None = None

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
        points = as_floats(t if self.names is None else self._in_order(self.names, t, name), name)
        if self.width == 1:
            is_column = points.ndim == 2 and points.shape[1] == 1
            if points.ndim == 2 and not is_column and is_frame(t):
                raise self._wrong_width(points.shape, name)
            return Queries(points.reshape(-1, 1), points.shape[:1] if is_column else points.shape)
        if points.shape[-1:] != (self.width,):
            raise self._wrong_width(points.shape, name)
        shape = points.shape[:-1]
        return Queries(points.reshape(math.prod(shape), self.width), shape)

    def _in_order(self, names: tuple[str, ...], t: Data, name: str) -> Data:
        if is_frame(t):
            given = column_names(t) or ()
        elif self.width > 1 and hasattr(type(t), "iloc"):  # one row of a pandas frame
            given = tuple(map(str, t.index))
        else:
            return t
        if given == names:
            return t
        if any(given.count(label) != 1 or names.count(label) != 1 for label in names):
            raise ValueError(
                f"{name} has columns {list(given)}, but the data had {list(names)}; give "
                "each of those once, or pass an array in that order"
            )
        parts = frame_columns(t) if is_frame(t) else list(t)
        chosen = [
            as_floats(parts[given.index(label)], f"column {label!r} of {name}") for label in names
        ]
        return np.stack(chosen, axis=-1)

    def _wrong_width(self, shape: tuple[int, ...], name: str) -> ValueError:
        return ValueError(
            f"{name} must have one row for each point and {self.width} column(s), as the data "
            f"had; got shape {shape}"
            + (f". Pass its transpose, {name}.T" if shape[:-1] == (self.width,) else "")
        )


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
