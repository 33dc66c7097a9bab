"""The solver's units, in which y is centred and of order one, and no column is redundant.

The columns arrive standardised.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import scipy

from fastnp._core.design import DenseDesign, Design, SparseDesign
from fastnp._core.standardisation import robust_standardisation
from fastnp._loops.arrays.extremes import column_extremes
from fastnp._loops.compiler.threads import map_in_threads
from fastnp._programs.aliasing import examine, probe_rows
from fastnp._programs.program import QuantileProgram
from fastnp._programs.rows import ROUNDING, largest_entries
from fastnp._types import Bools, Floats, Matrix

# The largest working y, which leaves room to add up.
_LARGEST = 1e290
# The least weight of a penalty's row in the test of rank, beside a row of data's 1.
_LEAST_FIRMNESS = 1e-3
_BLOCK = 1 << 17  # values of y for one thread


class Standardisation(NamedTuple):
    """A programme's data in working units, and the way to and from them.

    Working coefficients c stand for `unit × (whitener @ c) + shift × level`. Without a whitener,
    they belong to the columns that are not aliased.
    """

    design: Design
    y: Floats
    is_zero: bool  # whether all of y is
    unit: float
    shift: float
    level: Floats | None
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
        if self.whitener is not None:
            return scipy.sparse.csr_array(matrix @ self.whitener), response
        return (matrix[:, ~self.aliased] if self.aliased.any() else matrix), response

    def working(self, coef: Floats) -> Floats:
        """The programme's coefficients `(q, p)` as working ones."""
        scaled: Floats = ((coef - self._offset()) / self.unit)[:, ~self.aliased]
        if self.whitener is None:
            return np.ascontiguousarray(scaled)
        return np.ascontiguousarray(
            scipy.linalg.solve_triangular(
                self.whitener[~self.aliased], scaled.T, check_finite=False
            ).T
        )

    def users(self, working: Floats, zeros: Bools | None = None) -> Floats:
        """Working coefficients as the programme's, with exact zeros where `zeros` says so."""
        coef = np.zeros((len(working), self.aliased.size))
        if self.whitener is None:
            coef[:, ~self.aliased] = working
        else:
            coef = working @ self.whitener.T
        coef *= self.unit
        coef += self._offset()
        return coef if zeros is None else np.where(zeros, 0.0, coef)

    def _offset(self) -> Floats | float:
        return 0.0 if self.level is None else self.shift * self.level


def standardise(program: QuantileProgram, weight: float) -> Standardisation:
    """The working units of a programme whose mean weight is `weight`."""
    # However many of y are wild, the others decide where the curve lies.
    found = robust_standardisation(program.y[:, None], rounded_zeros=False)
    shift, stretch = (float(part[0]) for part in found)
    unit = 1 / stretch
    low, high = (end.item() for end in column_extremes(program.y[:, None]))
    if max(-low, high) > _LARGEST * unit:
        raise ValueError("y spans too many orders of magnitude; clip its extreme values")
    design, level = program.design, program.level
    aliased, whitener = examine(design, _anchors(program, unit, weight), program.offsets)
    if level is not None and aliased.any():
        level = None if design.times(level * aliased).any() else np.where(aliased, 0, level)
    if level is None:
        unit = max(unit, math.ldexp(0.5, math.frexp(shift)[1])) if shift else unit
        shift = 0.0
    y, is_zero = _rescaled(program.y, unit, shift), low / unit == high / unit == shift / unit
    if whitener is not None:
        design = DenseDesign(design.times(whitener))
    elif aliased.any():
        design = _without(design, aliased)
    return Standardisation(design, y, is_zero, unit, shift, level, aliased, whitener)


def _rescaled(y: Floats, unit: float, shift: float) -> Floats:
    """(y - shift) / unit, in an order that cannot overflow."""
    out = np.empty(y.size)

    def fill(start: int) -> None:
        rows = slice(start, start + _BLOCK)
        np.multiply(y[rows], 1 / unit, out=out[rows])
        out[rows] -= shift / unit

    map_in_threads(fill, range(0, y.size, _BLOCK))
    return out


def _anchors(program: QuantileProgram, unit: float, weight: float) -> scipy.sparse.csr_array | None:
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
    sizes = largest_entries(rows.indptr, rows.data)
    firmness = np.concatenate([np.full(rows.shape[0], firm) for rows, firm in blocks]) * sizes
    firmest = math.sqrt(probe_rows(*program.design.shape).size / program.design.shape[1])
    rows.data *= (firmness.clip(_LEAST_FIRMNESS, max(firmest, 1)) / sizes).repeat(
        np.diff(rows.indptr)
    )
    return rows


def _without(design: Design, aliased: Bools) -> Design:
    if not isinstance(design, DenseDesign):
        return SparseDesign(design.sparse()[:, ~aliased])
    kept = np.flatnonzero(~aliased[int(design.intercept) :])
    centre, factor = (part[kept] for part in design.standard())
    return DenseDesign(design.values.take(kept, axis=1), design.intercept, centre, factor)
