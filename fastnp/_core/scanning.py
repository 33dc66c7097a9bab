"""One argument as a table of floats, with the extremes of its columns."""

from __future__ import annotations

import math
import sys
from typing import NamedTuple

import numpy as np

from fastnp._core.errors import NoRowsError
from fastnp._core.variables import Variables
from fastnp._loops.arrays.extremes import column_extremes
from fastnp._types import Bools, Data, Floats, Matrix

# A column whose range is within this share of its size is constant but for rounding. Float32 is
# allowed fewer roundings, since real differences come closer to its last digit.
_DOUBLE_ROUNDING = 8 * sys.float_info.epsilon
_SINGLE_ROUNDING = 4 * 2.0**-23
_FEW_COLUMNS = 32  # up to which Python's own loops are quicker than NumPy's calls
_FLOAT, _FEW_VALUES = np.dtype(np.float64), 10_000


class Scanned(NamedTuple):
    """One argument, with the extremes of each column."""

    values: Matrix
    low: Floats
    high: Floats
    finite: bool
    resolution: Floats | None


def differ_by_rounding(low: float, high: float, epsilon: float = sys.float_info.epsilon) -> bool:
    """Whether a column with these extremes and this resolution varies by rounding alone.

    Whole numbers, such as identifiers and timestamps, are taken to be exact.
    """
    share = _SINGLE_ROUNDING if epsilon > sys.float_info.epsilon else _DOUBLE_ROUNDING
    return 0 < high - low <= share * abs(high) < math.inf and bool(low % 1 or high % 1)


def may_differ_by_rounding(low: Floats, high: Floats) -> Bools:
    """A quick screen for `differ_by_rounding` on many finite columns, at any resolution."""
    halves = high / 2 - low / 2
    return (halves > 0) & (halves <= _SINGLE_ROUNDING * abs(high))


def scan_variables(
    variables: Variables, name: str, one_column: bool, own: bool, no_columns: bool = False
) -> Scanned:
    values = variables.values
    if isinstance(values, np.ndarray):
        values = np.asarray(values, dtype=np.float64, order="C")
    shape = values.shape
    if len(shape) != 1 and (len(shape) != 2 or (one_column and shape[1] != 1)):
        wanted = "(n,)" if one_column else "(n,) or (n, d)"
        raise ValueError(
            f"{name} must have shape {wanted}, one row for each observation; got {shape}"
            + (f". Pass its transpose, {name}.T" if len(shape) == 2 and shape[0] == 1 else "")
        )
    if no_columns and shape[0] > 0 and shape[1:] == (0,):
        return scan(np.empty(shape), None)
    if 0 in shape:
        raise NoRowsError(f"{name} is empty; pass at least one observation")
    return scan(values.reshape(shape[0], -1), variables.resolution, own)


def scan(values: Matrix, epsilons: Floats | None, own: bool = False) -> Scanned:
    if values.shape[1] == 0:
        low = high = np.empty(0)
    elif isinstance(values, np.ndarray):
        copy = np.empty(values.shape) if own else None
        low, high = column_extremes(values, copy)
        values = values if copy is None else copy
    else:
        low, high = values.min(axis=0).toarray().ravel(), values.max(axis=0).toarray().ravel()
    if low.size > _FEW_COLUMNS:
        finite = bool(np.isfinite(low).all() and np.isfinite(high).all())
    else:
        finite = all(map(math.isfinite, low.tolist() + high.tolist()))
    return Scanned(values, low, high, finite, epsilons)


def flatten_rounding(table: Scanned) -> Scanned:
    """The table, with each column that varies by rounding alone set to the middle of its range."""
    is_wide = table.low.size > _FEW_COLUMNS and table.finite
    if is_wide and not may_differ_by_rounding(table.low, table.high).any():
        return table
    epsilons = () if table.resolution is None else (table.resolution.tolist(),)
    flags = list(map(differ_by_rounding, table.low.tolist(), table.high.tolist(), *epsilons))
    if not any(flags):
        return table
    constant, values = np.array(flags), table.values.copy()
    middles = table.high.copy()
    middles[constant] -= (table.high[constant] - table.low[constant]) / 2
    if isinstance(values, np.ndarray):
        values[:, constant] = middles[constant]
    else:
        values.data = np.where(constant[values.indices], middles[values.indices], values.data)
    return table._replace(values=values, low=np.where(constant, middles, table.low), high=middles)


def scan_short(data: Data, one_column: bool, own: bool) -> tuple[Floats, Floats, Floats] | None:
    if type(data) is not np.ndarray or data.dtype != _FLOAT or not 0 < data.size <= _FEW_VALUES:
        return None
    if data.ndim != 1 and (one_column or data.ndim != 2):
        return None
    rows = (data.copy() if own else np.ascontiguousarray(data)).reshape(len(data), -1)
    low, high = column_extremes(rows)
    for least, most in zip(low.tolist(), high.tolist(), strict=True):
        if not _DOUBLE_ROUNDING * abs(most) < most - least < math.inf:
            return None
    return rows, low, high
