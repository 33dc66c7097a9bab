"""Centres and scales that bring columns to order one without rounding them."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from fastnp._types import Floats, Ints, Matrix

_MANY_COLUMNS = 500
_GOLDEN = (5**0.5 - 1) / 2
_CENTRING_ROWS, _ROBUST_ROWS = 31, 63
# A column's entries under this share of its large ones are zeros but for rounding, as sin(kπ) is,
# and do not set its scale. Large entries are outliers if they are fewer than the second share.
_ROUNDED_ZERO, _OUTLIERS = 2.0**-36, 0.1


def standardisation(
    values: Matrix, low: Floats | float, high: Floats | float, *, centred: bool = True
) -> tuple[Floats, Floats]:
    """A centre and a factor for each column, with extremes `low` and `high`.

    (values - centre) × factor lies within ±1. The centre is one of the values, so a constant column
    becomes exactly zero, and the factor is a power of two, which scales exactly.
    """
    if not centred:
        centre = np.zeros(np.shape(low))
    elif isinstance(values, np.ndarray) and values[0].size > max(len(values), _MANY_COLUMNS):
        # On so many columns, sorting would be much of a fit's cost: the median of three rows.
        first, middle, last = values[0], values[len(values) // 2], values[-1]
        centre = np.clip(middle, np.minimum(first, last), np.maximum(first, last))
    elif isinstance(values, np.ndarray):
        # The median of a few rows will do: a centre only has to lie in the bulk.
        some = values[:: 1 + len(values) // _CENTRING_ROWS].copy()
        some.sort(0)
        centre = some[len(some) // 2]
    else:
        centre = np.clip(0.0, low, high)  # moves only the sparse columns that store every row
    return centre, np.ldexp(1.0, -np.frexp(np.maximum(high - centre, centre - low))[1])


def robust_standardisation(
    values: Matrix, *, centred: bool = True, rounded_zeros: bool = True
) -> tuple[Floats, Floats]:
    """A centre and a factor for each column that no outlier sets, for a loss that ignores them.

    The centre is a median, and the factor a power of two that brings the median distance near 1.
    """
    if not isinstance(values, np.ndarray):
        return _of_sparse_columns(values, centred)
    few = values.take(spread_rows(len(values), _ROBUST_ROWS), axis=0)
    few.sort(0)
    centre = few[len(few) // 2] if centred else np.zeros(values.shape[1])
    halves = np.abs(few / 2 - centre / 2)  # halves cannot overflow
    halves.sort(0)
    # The median of the distances that are not zero, as most of a dummy's are.
    zero = _ROUNDED_ZERO * halves[int((1 - _OUTLIERS) * (len(few) - 1))] if rounded_zeros else 0.0
    middle = (len(few) + (halves <= zero).sum(axis=0)) // 2
    spread = halves[np.minimum(middle, len(few) - 1), np.arange(values.shape[1])]
    for column in (spread == 0).nonzero()[0].tolist():
        spread[column] = np.abs(values[:, column] - centre[column]).max() or abs(centre[column])
    return centre, np.ldexp(0.5, np.minimum(np.maximum(-np.frexp(spread)[1], -1000), 1000))


def _of_sparse_columns(values: Any, centred: bool) -> tuple[Floats, Floats]:
    by_column, centre = values.tocsc(), np.zeros(values.shape[1])
    counts, factor = np.diff(by_column.indptr), np.ones(values.shape[1])
    used = np.flatnonzero(counts)
    # Each column's entries, repeated if they are few.
    steps = np.arange(_ROBUST_ROWS)[:, None] * counts[used] // _ROBUST_ROWS
    entries = by_column.data[by_column.indptr[used] + steps]
    factor[used] = robust_standardisation(entries, centred=False)[1]
    if centred:  # only a column without zeros can lie far from zero, and centring it fills nothing
        full = np.flatnonzero(counts == values.shape[0])
        centre[full], factor[full] = robust_standardisation(by_column[:, full].toarray())
    return centre, factor


def spread_rows(rows: int, count: int) -> Ints:
    """About `count` of the rows, one from each equal stretch, in step with no period."""
    if count >= rows:
        return np.arange(rows)
    return (_stretches(count) * (rows / count)).astype(np.int64)


@functools.lru_cache(maxsize=4)
def _stretches(count: int) -> Floats:
    index = np.arange(count, dtype=float)
    turns = index * _GOLDEN
    return index + (turns - np.floor(turns))
