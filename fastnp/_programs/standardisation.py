"""Standardisation: working units in which columns and y are centred and of order one.

Centres and scales are medians, so that no outlier sets them, and scales are powers of two.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import scipy

from fastnp._core.design import DenseDesign, Design, SparseDesign
from fastnp._programs.aliasing import examine, probe_rows
from fastnp._programs.program import QuantileProgram
from fastnp._programs.rows import ROUNDING, largest_entries
from fastnp._programs.screening import spread_rows
from fastnp._types import Bools, Floats, Matrix

# Rows that robust centres and scales are read from.
_FEW = 63
# The largest working y, which leaves room to add up.
_LARGEST = 1e290
# A column's entries under this share of its large ones are zeros but for rounding, as sin(kπ) is,
# and do not set its scale. Large entries are outliers if they are fewer than the second share.
_ROUNDED_ZERO, _OUTLIERS = 2.0**-36, 0.1
# The least weight of a penalty's row in the test of rank, beside a row of data's 1.
_LEAST_FIRMNESS = 1e-3


class Standardisation(NamedTuple):
    """A programme's data in working units, and the way to and from them.

    Working coefficients c stand for `unit × factor × (whitener @ c)` on the centred columns, plus
    `shift × level`. Without a whitener, they belong to the columns that are not aliased.
    """

    design: Design
    y: Floats
    unit: float
    shift: float
    level: Floats | None
    centre: Floats
    factor: Floats
    aliased: Bools
    whitener: Floats | None

    def rows(self, matrix: Matrix) -> tuple[scipy.sparse.csr_array, Floats]:
        """Working rows and responses, with `matrix @ coef = unit × (rows @ c - response)`."""
        matrix = scipy.sparse.csr_array(matrix)
        response = np.zeros(matrix.shape[0])
        if self.level is not None:
            image = matrix @ self.level
            # Rows that are blind to the level must stay so, however far y lies from zero.
            seen = np.abs(image) > 32 * ROUNDING * (abs(matrix) @ np.abs(self.level))
            response[seen] = -self.shift / self.unit * image[seen]
        rows = _standardised(matrix, self.centre, self.factor)
        if self.whitener is not None:
            return scipy.sparse.csr_array(rows @ self.whitener), response
        return (rows[:, ~self.aliased] if self.aliased.any() else rows), response

    def working(self, coef: Floats) -> Floats:
        """The user's coefficients `(q, p)` as working ones."""
        centred = coef - self._offset()
        centred[:, 0] += centred @ self.centre
        scaled: Floats = (centred / self.unit / self.factor)[:, ~self.aliased]
        if self.whitener is None:
            return np.ascontiguousarray(scaled)
        return np.ascontiguousarray(
            scipy.linalg.solve_triangular(
                self.whitener[~self.aliased], scaled.T, check_finite=False
            ).T
        )

    def users(self, working: Floats, zeros: Bools | None = None) -> Floats:
        """Working coefficients as the user's, with exact zeros where `zeros` says so."""
        coef = np.zeros((len(working), self.factor.size))
        if self.whitener is None:
            coef[:, ~self.aliased] = working
        else:
            coef = working @ self.whitener.T
        coef *= self.factor
        coef *= self.unit
        if zeros is not None:
            coef[zeros & (self._offset() == 0)] = 0
        coef[:, 0] -= coef @ self.centre
        coef += self._offset()
        return coef if zeros is None else np.where(zeros, 0.0, coef)

    def _offset(self) -> Floats | float:
        return 0.0 if self.level is None else self.shift * self.level


def standardise(program: QuantileProgram, weight: float) -> Standardisation:
    """The working units of a programme whose mean weight is `weight`."""
    # However many of y are wild, the others decide where the curve lies.
    found = _centres_and_factors(program.y[:, None], True, rounding=0.0)
    shift, stretch = (float(part[0]) for part in found)
    unit = 1 / stretch
    if max(-program.y.min(), program.y.max()) > _LARGEST * unit:
        raise ValueError("y spans too many orders of magnitude; clip its extreme values")
    design, centre, factor = _standard_design(program)
    anchors = _anchors(program, centre, factor, unit, weight)
    aliased, whitener = examine(design, anchors, centre * factor)

    level = np.eye(1, factor.size)[0] if program.intercept else program.level
    if level is not None and aliased.any():
        level = (
            None if design.times(level * aliased / factor).any() else np.where(aliased, 0, level)
        )
    if level is None:
        unit = max(unit, math.ldexp(0.5, math.frexp(shift)[1])) if shift else unit
        shift = 0.0
    y = program.y * (1 / unit)
    y -= shift / unit
    if whitener is not None:
        width = whitener.shape[1]
        design = DenseDesign(design.times(whitener), False, np.zeros(width), np.ones(width))
    elif aliased.any():
        design = _without(design, aliased)
    return Standardisation(design, y, unit, shift, level, centre, factor, aliased, whitener)


def _centres_and_factors(
    table: Floats, centred: bool, rounding: float = _ROUNDED_ZERO
) -> tuple[Floats, Floats]:
    """A middle value of each column, and a power of two that brings its spread near 1."""
    few = np.sort(table[spread_rows(len(table), _FEW)], axis=0)
    centre = few[len(few) // 2] if centred else np.zeros(table.shape[1])
    halves = np.sort(np.abs(few / 2 - centre / 2), axis=0)  # halves cannot overflow
    # The median of the distances that are not zero, as most of a dummy's are.
    zero = rounding * halves[int((1 - _OUTLIERS) * (len(few) - 1))]
    middle = (len(few) + (halves <= zero).sum(axis=0)) // 2
    spread = halves[np.minimum(middle, len(few) - 1), np.arange(table.shape[1])]
    for column in np.flatnonzero(spread == 0):
        spread[column] = np.abs(table[:, column] - centre[column]).max() or abs(centre[column])
    return centre, np.ldexp(0.5, np.minimum(np.maximum(-np.frexp(spread)[1], -1000), 1000))


def _standard_design(program: QuantileProgram) -> tuple[Design, Floats, Floats]:
    """Columns `(x - centre) × factor`, with those two for every column, the intercept too."""
    x, intercept = program.design, program.intercept
    if program.level is not None and not intercept:
        # A basis is of order one as it is, though a function may be tiny at all but a few rows.
        plain = np.zeros(x.shape[1]), np.ones(x.shape[1])
        if isinstance(x, np.ndarray):
            return DenseDesign(np.ascontiguousarray(x), False, *plain), *plain
        return SparseDesign(scipy.sparse.csr_array(x)), *plain
    if isinstance(x, np.ndarray):
        x = np.ascontiguousarray(x)
        centre, factor = _centres_and_factors(x, intercept)
        design = DenseDesign(x, intercept, centre, factor)
        first = np.ones(int(intercept))
        return design, np.concatenate([0 * first, centre]), np.concatenate([first, factor])

    x = scipy.sparse.csr_array(x)
    if intercept:
        x = scipy.sparse.hstack([scipy.sparse.csr_array(np.ones((x.shape[0], 1))), x], format="csr")
    x = x.copy()
    x.sum_duplicates()
    by_column, centre = x.tocsc(), np.zeros(x.shape[1])
    # Each column's entries, repeated if they are few, or zeros if it has none.
    counts, entries = np.diff(by_column.indptr), np.append(by_column.data, 0.0)
    places = by_column.indptr[:-1] + np.arange(_FEW)[:, None] * counts // _FEW
    factor = _centres_and_factors(entries[np.where(counts > 0, places, -1)], False)[1]
    # Only a column without zeros can lie far from zero, and centring it fills nothing in.
    full = np.flatnonzero(counts == x.shape[0])[1:]
    if intercept:
        factor[0] = 1
        centre[full], factor[full] = _centres_and_factors(by_column[:, full].toarray(), True)
    x.data = (x.data - centre[x.indices]) * factor[x.indices]
    return SparseDesign(x), centre, factor


def _standardised(
    matrix: scipy.sparse.csr_array, centre: Floats, factor: Floats
) -> scipy.sparse.csr_array:
    """Rows that act on the user's coefficients, as they act on those of the standard columns."""
    if centre.any() and not matrix.indices.all():
        matrix = matrix - matrix[:, :1] @ scipy.sparse.csr_array(centre[None])
    entries = matrix.data * factor[matrix.indices]
    return scipy.sparse.csr_array((entries, matrix.indices, matrix.indptr), shape=matrix.shape)


def _anchors(
    program: QuantileProgram, centre: Floats, factor: Floats, unit: float, weight: float
) -> scipy.sparse.csr_array | None:
    """The rows that are not data, each about as large as its hold on the coefficients is firm."""
    blocks = []
    for term in program.penalties:
        strength = math.inf if term.bound is not None else float(np.max(term.strength)) / weight
        if strength > 0:
            blocks.append((term.rows, math.sqrt(strength * unit) if term.squared else strength))
    if program.shape is not None:
        blocks.append((program.shape, math.inf))
    ordering = program.ordering if program.quantiles.size > 1 else None
    if not (ordering is None or isinstance(ordering, str) or callable(ordering)):
        blocks.append((ordering, 0))
    if not blocks:
        return None
    rows = scipy.sparse.vstack([scipy.sparse.csr_array(rows) for rows, _ in blocks], format="csr")
    rows = _standardised(rows, centre, factor)
    sizes = largest_entries(rows.indptr, rows.data)
    firmness = np.concatenate([np.full(rows.shape[0], firm) for rows, firm in blocks]) * sizes
    firmest = math.sqrt(probe_rows(program.y.size, factor.size).size / factor.size)
    rows.data *= (firmness.clip(_LEAST_FIRMNESS, max(firmest, 1)) / sizes).repeat(
        np.diff(rows.indptr)
    )
    return rows


def _without(design: Design, aliased: Bools) -> Design:
    if not isinstance(design, DenseDesign):
        return SparseDesign(design.sparse()[:, ~aliased])
    kept = np.flatnonzero(~aliased[int(design.intercept) :])
    centre, factor = (np.asarray(part)[kept] for part in (design.centre, design.factor))
    return DenseDesign(design.values.take(kept, axis=1), design.intercept, centre, factor)
