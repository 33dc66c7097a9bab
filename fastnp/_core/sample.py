"""The door that data comes in by: shapes, weights, missing values and infinities."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import field
from functools import cached_property

import numpy as np

from fastnp._core.arrays import as_floats, as_labels, column_names, is_sparse
from fastnp._core.columns import Columns, as_sparse
from fastnp._core.options import read_choice
from fastnp._core.result import Frozen
from fastnp._loops.extremes import column_extremes
from fastnp._types import Bools, Data, Floats, Ints, Matrix


class Sample(Frozen):
    """Clean, read-only data with at least one row, no missing value and no zero weight."""

    x: Matrix  # (n, d), C-ordered
    low: Floats  # the extremes of each column of x
    high: Floats
    columns: Columns
    y: Floats | None = None
    y_extremes: tuple[float, float] = (0.0, 0.0)
    y_label: str = "y"
    weights: Floats | None = None
    weight_type: str = "sampling"
    labels: Mapping[str, Ints] = field(default_factory=dict)  # codes from 0, in sorted order
    kept: Bools | None = None  # which of the given rows remain, if any was dropped

    @property
    def n(self) -> int:
        """The number of rows."""
        return self.x.shape[0]

    @property
    def values(self) -> Floats:
        """One-dimensional x, as a vector."""
        return self.x.reshape(-1)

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
) -> Sample:
    """Validate a public function's data, once.

    `labels` holds arguments with one label a row, by name; those that are `None` are left out.
    `own` makes the arrays private copies, for a result that keeps them. `infinite`, `sparse` and
    `precision` admit infinite x, a sparse x and precision weights. `name` and `weights_name` are
    what messages call x and the weights.
    """
    read_choice(nan_policy, "nan_policy", ("raise", "omit"))
    read_choice(weight_type, "weight_type", ("sampling", "frequency", "precision")[: 2 + precision])
    table = _read_table(x, name, one_column, sparse)
    rows, width = table.shape
    names = column_names(x)
    columns = Columns(width, names if names and len(names) == width else None)

    tables = {name: table}
    if y is not ...:
        tables["y"] = _read_table(y, "y", one_column=True)
    if weights is not None:
        tables[weights_name] = _read_table(weights, weights_name, one_column=True)
    codes = {
        key: as_labels(given, key) for key, given in (labels or {}).items() if given is not None
    }
    for key, array in (*tables.items(), *codes.items()):
        if array.shape[0] != rows:
            raise ValueError(
                f"{key} has {array.shape[0]} rows but {name} has {rows}; give one for each row"
            )

    extremes = {}
    for key in tables:
        tables[key], extremes[key] = _scan(tables[key], own)
    kept = None
    finite = all(map(_is_finite, extremes.values()))
    has_zeros = weights is not None and extremes[weights_name][0][0] == 0
    if has_zeros or _has_missing(extremes, codes, finite):
        kept = _weighted_rows(tables.get(weights_name), weights_name, rows)
        _drop_missing(kept, tables, codes, nan_policy, name, columns)
        codes = {key: np.unique(code[kept], return_inverse=True)[1] for key, code in codes.items()}
        for key in tables:
            tables[key], extremes[key] = _scan(tables[key][kept], own=False)
    for key, (low, high) in extremes.items():
        if not (finite or _is_finite((low, high)) or (infinite and key == name)):
            where = _locate(key, np.isinf(low) | np.isinf(high), columns if key == name else None)
            raise ValueError(f"{where} holds infinite values; remove those rows, or clip them")

    vectors = {key: tables[key].reshape(-1) for key in tables if key != name}
    if weights is not None:
        _check_weights(vectors[weights_name], extremes[weights_name], weight_type, weights_name)
    return Sample(
        x=tables[name],
        low=extremes[name][0],
        high=extremes[name][1],
        columns=columns,
        y=vectors.get("y"),
        y_extremes=(0.0, 0.0) if y is ... else (extremes["y"][0].item(), extremes["y"][1].item()),
        y_label=(column_names(y) or ("y",))[0],
        weights=vectors.get(weights_name),
        weight_type=weight_type,
        labels=codes,
        kept=kept,
    )


def _read_table(data: Data, name: str, one_column: bool, sparse: bool = False) -> Matrix:
    if data is None:
        raise TypeError(f"{name} is None; pass an array of numbers")
    table = as_sparse(data, name) if sparse and is_sparse(data) else as_floats(data, name)
    if table.ndim not in (1, 2) or (one_column and table.shape[1:] not in ((), (1,))):
        wanted = "(n,)" if one_column else "(n,) or (n, d)"
        raise ValueError(
            f"{name} must have shape {wanted}, one row for each observation; got {table.shape}"
        )
    if 0 in table.shape:
        raise ValueError(f"{name} is empty; pass at least one observation")
    return table.reshape(table.shape[0], -1)


def _scan(table: Matrix, own: bool) -> tuple[Matrix, tuple[Floats, Floats]]:
    if not isinstance(table, np.ndarray):
        return table, (table.min(axis=0).toarray().ravel(), table.max(axis=0).toarray().ravel())
    copy = np.empty_like(table) if own else None
    return table if copy is None else copy, column_extremes(table, copy)


def _is_finite(extremes: tuple[Floats, Floats]) -> bool:
    return all(map(math.isfinite, extremes[0].tolist() + extremes[1].tolist()))


def _has_missing(
    extremes: dict[str, tuple[Floats, Floats]], codes: dict[str, Ints], finite: bool
) -> bool:
    return (not finite and any(np.isnan(high).any() for _, high in extremes.values())) or any(
        code.min() < 0 for code in codes.values()
    )


def _weighted_rows(weights: Floats | None, name: str, rows: int) -> Bools:
    """A zero weight deletes its row, whatever else the row holds."""
    kept = np.ones(rows, dtype=bool) if weights is None else weights[:, 0] != 0
    if not kept.any():
        raise ValueError(f"{name} are all zero; make at least one positive")
    return kept


def _drop_missing(
    kept: Bools,
    tables: dict[str, Matrix],
    codes: dict[str, Ints],
    nan_policy: str,
    name: str,
    columns: Columns,
) -> None:
    places = {key: (table != table).nonzero() for key, table in tables.items()}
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
        raise ValueError(f"{name} is empty once missing rows are dropped; pass complete rows")


def _locate(name: str, flags: Bools, columns: Columns | None) -> str:
    """The argument, with its first flagged column where that says more."""
    if columns is None or (columns.width == 1 and columns.names is None):
        return name
    column = int(flags.argmax())
    return f"column {columns.names[column] if columns.names else column!r} of {name}"


def _check_weights(
    weights: Floats, extremes: tuple[Floats, Floats], weight_type: str, name: str
) -> None:
    if extremes[0][0] < 0:
        raise ValueError(f"{name} holds negative values; each must be zero or more")
    if extremes[1][0] > np.finfo(np.float64).max / weights.size:
        raise ValueError(f"{name} are too large to add up; divide them by a constant")
    if weight_type == "frequency" and (weights != np.rint(weights)).any():
        raise ValueError(
            f"{name} must be whole numbers when they are frequencies; for fractional weights use "
            "weight_type='sampling'"
        )
