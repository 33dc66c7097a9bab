"""Centres and scales that bring columns to order one without rounding them."""

from __future__ import annotations

import numpy as np

from fastnp._types import Floats, Matrix

_CENTRING_ROWS = 31
_MANY_COLUMNS = 500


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
