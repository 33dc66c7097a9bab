"""The door that data comes in by: shapes, weights, missing values and infinities."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastnp._core.arrays import check_indexes, is_sparse, resolution
from fastnp._core.columns import Columns, as_sparse
from fastnp._core.encoding import Encoding, Levels, Time
from fastnp._core.errors import NoRowsError
from fastnp._core.frames import backend_of
from fastnp._core.labels import as_labels
from fastnp._core.options import read_choice
from fastnp._core.scanning import Scanned, flatten_rounding, scan, scan_short, scan_variables
from fastnp._core.variables import Variables, read_variables
from fastnp._types import Bools, Data, Floats, Ints, Matrix

WEIGHT_TYPES = ("sampling", "frequency")
_WITH_PRECISION = (*WEIGHT_TYPES, "precision")


class Distinct(NamedTuple):
    """A random `share` of a column's distinct values, in order, and always the two extremes."""

    values: Floats
    share: float


@dataclass(eq=False, repr=False)
class Sample:
    """Clean data with at least one row, no missing value and no zero weight.

    The arrays may be the user's own, so they are never written to.
    """

    x: Matrix  # (n, d), C-ordered
    low: Floats  # the extremes of each column of x
    high: Floats
    columns: Columns
    y: Floats | None = None
    y_extremes: tuple[float, float] = (0.0, 0.0)
    y_label: str = "y"
    weights: Floats | None = None
    weight_type: str = "sampling"
    labels: dict[str, Ints] = field(default_factory=dict)  # from 0, in declared or sorted order
    kept: Bools | None = None  # which of the given rows remain, if any was dropped
    resolution: Floats | None = None  # each column's relative epsilon, if any was float32 or less
    y_encoding: Time | None = None
    distinct: tuple[Distinct | None, ...] | None = None  # of each column, if x lacks some rows

    @property
    def count(self) -> int:
        """The number of rows that it stands for."""
        return self.x.shape[0]

    @property
    def n(self) -> int:
        """The number of rows."""
        return self.x.shape[0]

    @property
    def values(self) -> Floats:
        """One-dimensional x, as a vector."""
        return self.x.reshape(-1)

    @property
    def sites(self) -> Distinct:
        """What is known of the values that one-dimensional x takes. They may repeat."""
        return (self.distinct and self.distinct[0]) or Distinct(self.values, 1.0)

    @cached_property
    def total_weight(self) -> float:
        """The sum of the weights."""
        return float(self.n if self.weights is None else self.weights.sum())

    @cached_property
    def effective_size(self) -> float:
        """The number of observations that smoothing rules and standard errors go by."""
        if self.weights is None or self.weight_type == "precision":
            return float(self.n)
        if self.weight_type == "frequency":
            return self.total_weight
        return 1 / float(np.square(self.weights / self.total_weight).sum())  # Kish's


@dataclass(eq=False, repr=False, kw_only=True)
class StandIn(Sample):
    """A few rows in the place of many that are not in memory, with their totals and extremes."""

    rows: int
    total: float
    size: float
    # Points and weights that stand in likewise for the squares of sampling weights.
    squares: tuple[Floats, Floats] | None = None

    @property
    def count(self) -> int:
        return self.rows

    @cached_property
    def total_weight(self) -> float:
        return self.total

    @cached_property
    def effective_size(self) -> float:
        return self.size


def read_sample(
    x: Data,
    y: Data = ...,
    *,
    weights: Data = None,
    weight_type: str = "sampling",
    nan_policy: str = "raise",
    labels: Mapping[str, Data] | None = None,
    name: str = "x",
    weights_name: str = "weights",
    one_column: bool = False,
    own: bool = False,
    infinite: bool = False,
    sparse: bool = False,
    precision: bool = False,
    no_columns: bool = False,
    exact: bool = False,
    select: tuple[str, ...] | None = None,
    factors: bool | Collection[int] = False,
    times: bool = False,
) -> Sample:
    """Validate a public function's data, once.

    `labels` holds arguments with one label a row, by name; those that are `None` are left out.
    `own` makes the arrays private copies, for a result that keeps them. `infinite`, `sparse`,
    `precision` and `no_columns` admit infinite x, a sparse x, precision weights and an x of shape
    (n, 0). A column that is constant but for rounding is made constant, unless `exact`. `name` and
    `weights_name` are what messages call x and the weights.

    `select` names the only columns of x to read, in order. `factors` turns categories and text into
    codes; a collection does so too, and for the columns at those positions whatever they hold.
    `times` turns the dates and durations of x and y into days.
    """
    read_choice(nan_policy, "nan_policy", ("raise", "omit"))
    read_choice(weight_type, "weight_type", _WITH_PRECISION if precision else WEIGHT_TYPES)
    is_plain = weights is None and select is None and type(factors) is bool
    is_plain = is_plain and not (labels and any(each is not None for each in labels.values()))
    if is_plain and (short := _short_sample(x, y, weight_type, one_column, own)):
        return short
    if sparse and is_sparse(x):
        variables = _sparse_variables(x, name, select, factors)
    else:
        variables = read_variables(x, name, select, factors, times)
    table = scan_variables(variables, name, one_column, own, no_columns)
    shape = rows, width = table.values.shape
    backend = _backend(x) or _backend(y)
    columns = variables.columns(width, backend)
    codes: dict[str, Ints] = {}

    tables = {name: table}
    clean = table.finite
    if y is not ...:
        response = read_variables(y, "y", None, False, times)
        tables["y"] = table = scan_variables(response, "y", True, own)
        _check_rows(table.values, "y", shape, name)
        clean &= table.finite
    if weights is not None:
        table = scan_variables(read_variables(weights, weights_name), weights_name, True, own)
        tables[weights_name] = table
        _check_rows(table.values, weights_name, shape, name)
        clean &= table.finite and table.low.item() != 0
    for key, given in labels.items() if labels else ():
        if given is not None:
            codes[key] = as_labels(given, key)
            _check_rows(codes[key], key, shape, name)
            clean &= bool(codes[key].min() >= 0)
    if codes or (weights is not None and y is not ...) or (backend and len(tables) > 1):
        check_indexes({name: x, "y": y, weights_name: weights, **(labels or {})})
    if isinstance(x, dict):
        given = {f"column {k!r} of {name}": v for k, v in x.items() if str(k) in columns.labels}
        check_indexes({**given, "y": y, weights_name: weights, **(labels or {})})

    kept = None
    if not clean:
        kept = _weighted_rows(tables.get(weights_name), weights_name, rows)
        _drop_missing(kept, tables, codes, nan_policy, name, columns)
        if kept.all():
            kept = None
        else:
            remaining = {key: each.values[kept] for key, each in tables.items()}
            if type(x) is not Variables:
                columns = _drop_unused_levels(remaining[name], columns)
            tables = {key: scan(remaining[key], tables[key].resolution) for key in tables}
            codes = {key: np.unique(codes[key][kept], return_inverse=True)[1] for key in codes}
        for key, table in tables.items():
            if key != name:
                _refuse_infinite(table, key, None)
            elif not infinite:
                _refuse_infinite(table, key, columns)

    if type(x) is Variables:
        columns = _mark_unseen_levels(tables[name].values, columns)
    table = tables[name] if exact else flatten_rounding(tables[name])
    sample = Sample(table.values, table.low, table.high, columns, weight_type=weight_type)
    sample.labels, sample.kept, sample.resolution = codes, kept, table.resolution
    if y is not ...:
        table = flatten_rounding(tables["y"])
        sample.y, sample.y_extremes = table.values.ravel(), (table.low.item(), table.high.item())
        sample.y_label = (response.names or ("y",))[0]
        if response.encodings and isinstance(response.encodings[0], Time):
            sample.y_encoding = response.encodings[0]
    if weights is not None:
        _check_weights(tables[weights_name], weight_type, weights_name)
        sample.weights = tables[weights_name].values.ravel()
    return sample


def without_rounding(sample: Sample) -> Sample:
    """An `exact` sample, with each column of x that varies by rounding alone made constant."""
    table = flatten_rounding(Scanned(sample.x, sample.low, sample.high, True, sample.resolution))
    return replace(sample, x=table.values, low=table.low, high=table.high)


def _short_sample(x: Data, y: Data, weight_type: str, one_column: bool, own: bool) -> Sample | None:
    """A little clean float64, whose work the full checks would outlast. Otherwise `None`."""
    if (scanned := scan_short(x, one_column, own)) is None:
        return None
    rows, low, high = scanned
    sample = Sample(rows, low, high, Columns(low.size), weight_type=weight_type)
    if y is not ...:
        if (scanned := scan_short(y, True, own)) is None or len(y) != len(x):
            return None
        rows, low, high = scanned
        sample.y, sample.y_extremes = rows.ravel(), (low.item(), high.item())
    return sample


def _sparse_variables(
    x: Data, name: str, select: tuple[str, ...] | None, factors: bool | Collection[int]
) -> Variables:
    if select is not None or (not isinstance(factors, bool) and len(factors)):
        raise TypeError(f"{name} is sparse, so it has no named columns or factors; pass a frame")
    return Variables(as_sparse(x, name), resolution=resolution(x, x))


def _drop_unused_levels(x: Matrix, columns: Columns) -> Columns:
    """Recode the factors of `x` in place, so that each level occurs."""
    if columns.encodings is None:
        return columns
    encodings: list[Encoding] = list(columns.encodings)
    for j, levels in enumerate(encodings):
        if isinstance(levels, Levels):
            used, x[:, j] = np.unique(x[:, j], return_inverse=True)
            encodings[j] = Levels(tuple(levels.decode(used)))
    return columns._replace(encodings=tuple(encodings))


def _mark_unseen_levels(x: Matrix, columns: Columns) -> Columns:
    """A group keeps the levels of all the groups, but has no answer at those that it lacks."""
    if columns.encodings is None:
        return columns
    encodings: list[Encoding] = list(columns.encodings)
    for j, levels in enumerate(encodings):
        if isinstance(levels, Levels):
            counts = np.bincount(x[:, j].astype(np.intp), minlength=len(levels.labels))
            encodings[j] = Levels(levels.labels, tuple(np.flatnonzero(counts == 0).tolist()))
    return columns._replace(encodings=tuple(encodings))


def _backend(data: Data) -> str | None:
    if data is ... or type(data) is np.ndarray:
        return None
    return data.backend if type(data) is Variables else backend_of(data)


def _check_rows(array: Matrix, key: str, shape: tuple[int, int], name: str) -> None:
    rows = array.shape[0]
    if rows != shape[0]:
        raise ValueError(
            f"{key} has {rows} rows but {name} has {shape[0]}; give one for each row"
            + (f", or pass the transpose of {name}" if rows == shape[1] > 1 else "")
        )


def _weighted_rows(weights: Scanned | None, name: str, rows: int) -> Bools:
    """A zero weight deletes its row, whatever else the row holds."""
    kept = np.ones(rows, dtype=bool) if weights is None else weights.values[:, 0] != 0
    if not kept.any():
        raise NoRowsError(f"{name} are all zero; make at least one positive")
    return kept


def _drop_missing(
    kept: Bools,
    tables: dict[str, Scanned],
    codes: dict[str, Ints],
    nan_policy: str,
    name: str,
    columns: Columns,
) -> None:
    places = {
        key: (table.values != table.values).nonzero()
        for key, table in tables.items()
        if np.isnan(table.high).any()
    }
    places |= {key: (code[:, None] < 0).nonzero() for key, code in codes.items()}
    for key, (row, column) in places.items():
        if nan_policy == "raise" and kept[row].any():
            flags = np.bincount(column[kept[row]]) > 0
            raise ValueError(
                f"{_locate(key, flags, columns if key == name else None)} has missing values, "
                f"first in row {row[kept[row]][0]}; pass nan_policy='omit' to drop those rows"
            )
        kept[row] = False
    if not kept.any():
        raise NoRowsError(f"{name} is empty once missing rows are dropped; pass complete rows")


def _refuse_infinite(table: Scanned, name: str, columns: Columns | None) -> None:
    if not table.finite:
        where = _locate(name, np.isinf(table.low) | np.isinf(table.high), columns)
        raise ValueError(f"{where} holds infinite values; remove those rows, or clip them")


def _locate(name: str, flags: Bools, columns: Columns | None) -> str:
    """The argument, with its first flagged column where that says more."""
    if columns is None or (columns.width == 1 and columns.names is None):
        return name
    column = int(flags.argmax())
    return f"column {columns.names[column] if columns.names else column!r} of {name}"


def _check_weights(table: Scanned, weight_type: str, name: str) -> None:
    weights = table.values
    if table.low.item() < 0:
        raise ValueError(f"{name} holds negative values; each must be zero or more")
    if table.high.item() > sys.float_info.max / weights.size:
        raise ValueError(f"{name} are too large to add up; divide them by a constant")
    if weight_type == "frequency" and (weights != np.rint(weights)).any():
        raise ValueError(
            f"{name} must be whole numbers when they are frequencies; for fractional weights use "
            "weight_type='sampling'"
        )
