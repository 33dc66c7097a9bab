"""A term of a model: its columns of x, its functions, its penalties and its constraints.

As in Wood (2017, Generalized Additive Models), a smooth is a basis and a list of penalties.
"""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from fastnp._core.design import BandedDesign, DenseDesign, Design, SparseDesign
from fastnp._core.options import read_choice, require_memory
from fastnp._core.sample import Sample
from fastnp._regression.terms.expansion import Diagonalised, PenaltyMatrix, TermExpansion
from fastnp._regression.terms.penalties import Penalty
from fastnp._types import Floats, Ints

# The derivative that each shape holds, and its sign.
SHAPES = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}
# A null space holds the constant if it comes this close.
_CONSTANT_ERROR = 1e-10


class PenaltyBlock(NamedTuple):
    """A penalty in a model: the sum of (rows c)² or |rows c|, for c the working `coef[place]`.

    `strength` and `bound` go with that sum. The user's P(f) is `unit` times it.
    """

    rows: Design
    null: Floats  # its columns span the c on which the penalty is zero
    unit: float
    direction: int  # as in `PenaltyMatrix`, like the next
    spectrum: Diagonalised | None
    place: slice
    strength: float | str  # a number, or the rule that is to choose one
    bound: float | None
    squared: bool
    given: Penalty

    @classmethod
    def of(cls, penalty: Penalty, matrix: PenaltyMatrix, place: slice) -> list[PenaltyBlock]:
        """The penalty in working units, or nothing where it is zero on the whole basis."""
        strength, bound, unit = penalty.strength, penalty.bound, matrix.unit
        if matrix.null.shape[1] == matrix.rows.shape[1]:
            return []
        if penalty.df is not None:
            strength = "df"
        if (bound is not None or not isinstance(strength, str)) and not 0 < unit < math.inf:
            raise ValueError("penalty overflows in the units of x; rescale x")
        if not isinstance(strength, str):
            strength = min(strength * unit, sys.float_info.max)
        if bound is not None:
            bound /= unit
        return [cls(*matrix, place, strength, bound, penalty.squared, penalty)]

    @property
    def open(self) -> bool:
        """Whether a rule or a bound is still to set the strength."""
        return isinstance(self.strength, str)

    @property
    def penalised(self) -> Ints:
        """Coordinates of c on which the rows have full rank, when the others are zero."""
        size, nullity = self.null.shape
        if nullity == 0:
            return np.arange(size)
        directions = self.null / np.abs(self.null).max(axis=0)
        return np.sort(scipy.linalg.lapack.dgeqp3(directions.T)[1][nullity:] - 1)

    @property
    def is_diagonal(self) -> bool:
        """Whether each row is a multiple of one coefficient."""
        rows = self.rows
        if isinstance(rows, BandedDesign):
            return rows.values.shape[1] == 1
        return isinstance(rows, SparseDesign) and bool((np.diff(rows.matrix.indptr) <= 1).all())

    def diagonal(self, size: int) -> Floats:
        """That multiple, or 0, for each of all `size` working coefficients."""
        multiples = np.zeros(size)
        multiples[self.place] = np.abs(self.rows.transposed_times(np.ones(self.rows.shape[0])))
        return multiples

    def with_diagonal(self, multiples: Floats) -> PenaltyBlock:
        """A penalty of this kind on other coefficients, each times its multiple."""
        held, size = np.flatnonzero(multiples), multiples.size
        rows, null = (
            BandedDesign(multiples[held, None], held, size),
            np.eye(size)[:, multiples == 0],
        )
        return self._replace(rows=rows, null=null, place=slice(0, size))

    def embedded(self, size: int) -> scipy.sparse.csr_array:
        """The rows, as they act on all `size` working coefficients."""
        return embedded(self.rows.sparse(), self.place, size)


class Term(NamedTuple):
    """The working coefficients of `expansion`, from `skip` on, sit at `place` among the model's."""

    name: str
    columns: list[int]  # of x
    expansion: TermExpansion
    skip: int  # 1 if the model's intercept stands for the first function
    place: slice
    penalties: Sequence[PenaltyBlock]
    constraints: Sequence[scipy.sparse.csr_array]  # each with `rows @ coef[place] >= 0`

    @classmethod
    def of(
        cls,
        expansion: TermExpansion,
        sample: Sample,
        penalty: Any,
        shape: Any,
        *,
        name: str,
        columns: list[int],
        start: int,
    ) -> Term:
        """A term on the `sample` of its columns. If `start` is not 0, there is an intercept."""
        skip = int(start > 0 and not needs_intercept(expansion, penalty))
        place, penalties = slice(start, start + expansion.size - skip), []
        for each, matrix in () if penalty is None else expansion.penalty_matrices(penalty, sample):
            if skip:
                matrix = _without_first(matrix, np.asarray(expansion.constant))
            elif start == 0 and _charges_for_constant(expansion, each) and matrix.spectrum is None:
                matrix = with_free_constant(matrix, np.asarray(expansion.constant))
            penalties += PenaltyBlock.of(each, matrix, place)
        shapes = () if shape is None else shape if isinstance(shape, list | tuple) else [shape]
        constraints = []
        for wanted in shapes:
            derivative, sign = SHAPES[read_choice(wanted, "shape", SHAPES)]
            constraints.append(sign * expansion.shape_rows(derivative).sparse()[:, skip:])
        return cls(name, columns, expansion, skip, place, penalties, constraints)

    def coefficients(self, coef: Floats) -> Floats:
        """The working coefficients of `expansion`, from those of the model along the first axis."""
        return np.concatenate([np.zeros((self.skip, *coef.shape[1:])), coef[self.place]])


def needs_intercept(expansion: TermExpansion, penalty: Any) -> bool:
    """Whether the constant that a penalty leaves free has to be a coefficient of its own."""
    if not isinstance(penalty, Penalty) or not _charges_for_constant(expansion, penalty):
        return False
    return expansion.exchangeable or not penalty.squared


def _charges_for_constant(expansion: TermExpansion, penalty: Penalty) -> bool:
    """A penalty on each coefficient cannot skip a constant that is a sum of several functions."""
    constant = expansion.constant if penalty.on_coefficients else None
    return constant is not None and int(np.count_nonzero(constant)) > 1


def constant_in(null: Floats, constant: Floats) -> Floats | None:
    """The combination of a null space that is the constant, if there is one."""
    directions = null / np.linalg.norm(null, axis=0)
    shares = np.linalg.lstsq(directions, constant)[0]
    return shares if np.abs(directions @ shares - constant).max() < _CONSTANT_ERROR else None


def with_free_constant(matrix: PenaltyMatrix, constant: Floats) -> PenaltyMatrix:
    """The least that a squared penalty takes on f plus any constant."""
    require_memory(4 * constant.size**2, "this penalty", "use fewer basis functions")
    rows = matrix.rows.dense()
    image = rows @ constant
    rows = rows - np.outer(image, image @ rows / (image @ image))
    return matrix._replace(rows=DenseDesign(rows), null=np.column_stack([constant, matrix.null]))


def _without_first(matrix: PenaltyMatrix, constant: Floats) -> PenaltyMatrix:
    """A term's penalty once the intercept stands for its first function."""
    shares = constant_in(matrix.null, constant)
    if shares is None:
        matrix, dropped = with_free_constant(matrix, constant), 0
    else:
        dropped = int(np.abs(shares).argmax())

    def rebased(columns: Floats) -> Floats:
        return (columns - np.outer(constant, columns[0] / constant[0]))[1:]

    null, spectrum = rebased(np.delete(matrix.null, dropped, axis=1)), matrix.spectrum
    if spectrum is not None:  # its first direction is the constant
        spectrum = Diagonalised(rebased(spectrum.change[:, 1:]), spectrum.weights[1:])
    rows = SparseDesign(matrix.rows.sparse()[:, 1:])
    return matrix._replace(rows=rows, null=null, spectrum=spectrum)


def merged(blocks: Sequence[PenaltyBlock]) -> list[PenaltyBlock]:
    """Quadratic penalties of given strengths, with those of one term stacked into one."""
    found = []
    for _, group in itertools.groupby(blocks, lambda block: block.place.start):
        first, *others = members = list(group)
        if others:
            diagonals = [block.spectrum for block in members if block.spectrum is not None]
            null = diagonals[0].change[:, ~np.any([each.weights for each in diagonals], axis=0)]
            stack = [math.sqrt(float(block.strength)) * block.rows.sparse() for block in members]
            rows = SparseDesign(scipy.sparse.vstack(stack, format="csr"))
            first = first._replace(rows=rows, null=null, strength=1.0)
        found.append(first._replace(spectrum=None))
    return found


def embedded(rows: scipy.sparse.csr_array, place: slice, size: int) -> scipy.sparse.csr_array:
    """Rows that act on `coef[place]`, as they act on all `size` coefficients."""
    return scipy.sparse.csr_array(
        (rows.data, rows.indices + place.start, rows.indptr), shape=(rows.shape[0], size)
    )
