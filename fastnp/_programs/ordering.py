"""Rows that keep neighbouring curves in order (Bondell, Reich and Wang, 2010).

They are added where the curves are found to cross, as cutting planes are.
"""

from __future__ import annotations

import numpy as np

from fastnp._core.progress import batches
from fastnp._programs.rows import NO_ROWS, ROUNDING, Rows, constraints
from fastnp._programs.standardisation import Standardisation
from fastnp._types import Floats, Ints, Matrix

# Rows of the design that one round adds for a pair of curves, for each coefficient.
_ROWS_EACH = 4
# About how many margins are held at once, as nanoseconds of work for each.
_MARGIN_WORK = 25


def between(matrix: Matrix, pairs: Ints) -> Rows:
    """`matrix @ (c[j + 1] - c[j]) >= 0` for each j of `pairs`."""
    rows = _first_pair(matrix)
    return rows.take(np.flatnonzero(np.diff(rows.starts))).repeated(pairs, matrix.shape[1])


def crossing_rows(units: Standardisation, working: Floats, tolerance: float) -> tuple[Rows, Ints]:
    """Rows for the points of the data where curves cross most, and the places of those points."""
    count, columns = units.design.shape
    differences = np.diff(working, axis=0)
    limits = -tolerance - 4 * ROUNDING * np.abs(working).max()
    pairs, places = [], []
    for start, stop in batches(len(differences), _MARGIN_WORK * count):
        margins = units.design.times(differences[start:stop].T)
        if margins.min() >= limits:
            continue
        for pair, margin in enumerate(margins.T, start):
            crossed = np.flatnonzero(margin < limits)
            # Equal margins most likely belong to equal rows.
            worst_first = np.unique(margin[crossed], return_index=True)[1]
            places.append(crossed[worst_first[: _ROWS_EACH * columns]])
            pairs.append(np.full(places[-1].size, pair))
    if not places:
        return NO_ROWS, np.empty(0, dtype=np.int64)
    chosen, owners = np.concatenate(places), np.concatenate(pairs)
    rows = _first_pair(units.design.take(chosen).sparse()).moved_to(owners, columns)
    return violated(rows, working, tolerance), np.unique(chosen)


def _first_pair(matrix: Matrix) -> Rows:
    rows = constraints(matrix)[0]
    columns = rows.columns[:, None] + np.array([0, matrix.shape[1]], dtype=np.uint32)
    entries = np.outer(rows.entries, [-1, 1])
    return rows._replace(starts=2 * rows.starts, columns=columns.ravel(), entries=entries.ravel())


def violated(rows: Rows, working: Floats, tolerance: float) -> Rows:
    """The rows that `working` breaks by more than the tolerance and rounding."""
    margins, sizes = rows.times(working)
    return rows.take(np.flatnonzero(margins < -tolerance - 2 * ROUNDING * (1 + sizes)))


def widened(rows: Rows, columns: int, width: int) -> Rows:
    """The same rows, once each curve has `width` coefficients of which its margin come first."""
    extra = rows.columns // np.uint32(columns) * np.uint32(width - columns)
    return rows._replace(columns=rows.columns + extra)
