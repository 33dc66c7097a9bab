"""Tensor products of bases, with a penalty along each direction (Wood, 2006)."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import scipy

from fastnp._core.design import Design, SparseDesign
from fastnp._core.options import require_memory
from fastnp._core.sample import Sample
from fastnp._loops.linear_algebra.gram import multiply_entries
from fastnp._regression.terms.expansion import (
    Diagonalised,
    PenaltyMatrix,
    Placement,
    TermBasis,
    TermExpansion,
    design_of_entries,
    sample_of_columns,
)
from fastnp._regression.terms.penalties import Penalty
from fastnp._regression.terms.term import constant_in, with_free_constant
from fastnp._types import Floats, Ints, Matrix

# The default pieces of each spline, by how many of the bases are curves.
_MOST_PIECES = {1: 12, 2: 7, 3: 3}


class Tensor(TermBasis):
    """All products of the functions of two or three bases, given by column name or by position.

    Curves make a surface, and a curve with a `Categorical` makes a curve for each level. Each
    direction has its own strength. ``penalty`` may be a list with one entry a direction.

    Examples
    --------
    >>> import fastnp as fnp
    >>> fnp.Tensor(age=fnp.BSpline(), sex=fnp.Categorical())
    Tensor(age=BSpline(), sex=Categorical())
    """

    bases: tuple[TermBasis, ...]
    keys: tuple[str, ...]

    def __init__(self, /, *bases: Any, **named: Any) -> None:
        margins = (*bases, *named.values())
        single = all(isinstance(basis, TermBasis) and basis.width == 1 for basis in margins)
        if not (single and 2 <= len(margins) <= 3) or (bases and named):
            raise TypeError(
                "Tensor takes two or three bases of one column each, all by name or all by "
                f"position, as in Tensor(lon=BSpline(), lat=BSpline()); got {margins!r}"
            )
        self._set(bases=margins, keys=tuple(named))

    def __repr__(self) -> str:
        keywords = [f"{key}=" for key in self.keys] or [""] * self.width
        pairs = zip(keywords, self.bases, strict=True)
        return f"Tensor({', '.join(keyword + repr(basis) for keyword, basis in pairs)})"

    @property
    def names(self) -> tuple[str, ...] | None:
        return self.keys or None

    @property
    def width(self) -> int:
        return len(self.bases)

    @property
    def factors(self) -> tuple[int, ...]:
        return tuple(index for index, basis in enumerate(self.bases) if basis.factors)

    def default_penalty(self, robust: bool) -> list[Penalty | None]:
        return [basis.default_penalty(robust) for basis in self.bases]

    def takes(self, penalty: Penalty | None, shape: Any) -> bool:
        return any(basis.takes(penalty, shape) for basis in self.bases)

    def place(self, sample: Sample, placement: Placement) -> TensorExpansion:
        if sample.columns.width != self.width:
            raise ValueError(
                f"basis is a Tensor of {self.width} bases, but x has {sample.columns.width} "
                "column(s); name the columns, as in Tensor(lon=BSpline(), lat=BSpline())"
            )
        samples = [sample_of_columns(sample, (index,)) for index in range(self.width)]
        bases = [basis.in_sum(data) for basis, data in zip(self.bases, samples, strict=True)]
        curves = sum(basis.curved for basis in bases)
        pieces = placement.most_pieces and _MOST_PIECES.get(curves)
        placement = Placement(placement.robust, pieces, margin=True)
        margins = [basis.place(data, placement) for basis, data in zip(bases, samples, strict=True)]
        size = math.prod(margin.size for margin in margins)
        require_memory(8 * size**2, "this Tensor", "use fewer functions or levels")
        labels = sample.columns.labels
        return TensorExpansion("Tensor", sample.low, sample.high, size, bases, margins, labels)


@dataclass(eq=False)
class TensorExpansion(TermExpansion):
    """Products of the functions of the `margins`, with the last margin's index running fastest."""

    bases: Sequence[TermBasis]
    margins: Sequence[TermExpansion]
    columns: tuple[str, ...]

    def __post_init__(self) -> None:
        self.local = all(margin.local for margin in self.margins)
        self.directions = len(self.margins)

    @property
    def names(self) -> list[str]:
        pairs = zip(self.margins, self.columns, strict=True)
        parts = [margin.names_in_sum(column) for margin, column in pairs]
        return [" × ".join(names) for names in itertools.product(*parts)]

    @property
    def by_column(self) -> Sequence[TermExpansion]:
        return self.margins

    def names_in_sum(self, term: str) -> list[str]:
        return self.names

    @property
    def constant(self) -> Floats:
        return _kron([np.asarray(margin.constant) for margin in self.margins])

    @property
    def row_width(self) -> int:
        return math.prod(margin.row_width for margin in self.margins)

    def entries(self, points: Matrix, derivative: int = 0, column: int = 0) -> tuple[Floats, Ints]:
        values, places = np.ones((len(points), 1)), np.zeros((len(points), 1), dtype=np.int64)
        for index, margin in enumerate(self.margins):
            order = derivative if index == column else 0
            factors, offsets = map(np.ascontiguousarray, margin.entries(points[:, [index]], order))
            left, shape = (values, places), (len(points), values.shape[1] * factors.shape[1])
            values, places = np.empty(shape), np.empty(shape, dtype=np.int64)
            multiply_entries(left, (factors, offsets), margin.size, values, places)
        return values, places

    def design(self, points: Matrix, derivative: int = 0, column: int = 0) -> Design:
        return design_of_entries(*self.entries(points, derivative, column), self.size)

    def raw(self, coef: Floats) -> Floats:
        table = coef.reshape(*(margin.size for margin in self.margins), *coef.shape[1:])
        for axis, margin in enumerate(self.margins):
            moved = np.moveaxis(table, axis, 0)
            raw = margin.raw(moved.reshape(margin.size, -1)).reshape(moved.shape)
            table = np.moveaxis(raw, 0, axis)
        return table.reshape(coef.shape)

    def design_matrix(self, points: Matrix) -> Matrix:
        blocks = [margin.design_matrix(points[:, [j]]) for j, margin in enumerate(self.margins)]
        return functools.reduce(_row_products, blocks)

    def ordering(self) -> Matrix | Literal["design"]:
        return scipy.sparse.eye_array(self.size, format="csr") if self.local else "design"

    def chosen(self, basis: TermBasis) -> Tensor:
        bases = [margin.chosen(own) for margin, own in zip(self.margins, self.bases, strict=True)]
        return (
            Tensor(**dict(zip(basis.names, bases, strict=True))) if basis.names else Tensor(*bases)
        )

    def lines(self) -> Floats:
        return _kron([margin.lines() for margin in self.margins])

    def shape_rows(self, derivative: int) -> Design:
        """Along each curved direction, which is enough where no other function is negative."""
        stack = []
        for axis, (basis, margin) in enumerate(zip(self.bases, self.margins, strict=True)):
            if basis.curved:
                if not all(other.local for other in self.margins if other is not margin):
                    raise ValueError(
                        "shape on a Tensor needs its other bases to be BSpline or Categorical"
                    )
                stack.append(self._along(axis, margin.shape_rows(derivative).sparse()))
        if not stack:
            raise ValueError("shape on a Tensor needs a curve among its bases")
        return SparseDesign(scipy.sparse.vstack(stack, format="csr"))

    def penalty_matrices(self, penalty: Any, sample: Sample) -> list[tuple[Penalty, PenaltyMatrix]]:
        """A margin's penalty is summed over the coefficients of the other margins."""
        if isinstance(penalty, Penalty) and (penalty.on_coefficients or penalty.on_all_terms):
            return super().penalty_matrices(penalty, sample)
        chosen = self._by_direction(penalty)
        matrices = {axis: self._on_margin(axis, each, sample) for axis, each in chosen.items()}
        spectra = [
            _spectrum(margin, matrices.get(axis)) for axis, margin in enumerate(self.margins)
        ]
        change, found = _kron([vectors for vectors, _ in spectra]), []
        for axis, matrix in matrices.items():
            rows = SparseDesign(self._along(axis, matrix.rows.sparse()))
            null = self._along(axis, scipy.sparse.csr_array(matrix.null)).toarray()
            weights = _kron(
                [d if j == axis else np.ones(d.size) for j, (_, d) in enumerate(spectra)]
            )
            spectrum = Diagonalised(change, weights)
            found.append((chosen[axis], PenaltyMatrix(rows, null, matrix.unit, axis, spectrum)))
        if any(each.df is not None for each in chosen.values()):
            if not isinstance(penalty, Penalty):
                raise ValueError("df sets one strength for a whole Tensor; give it one penalty")
            return [(penalty, _one_for_all([matrix for _, matrix in found]))]
        return found

    def _by_direction(self, penalty: Any) -> dict[int, Penalty]:
        if isinstance(penalty, Penalty):
            return {axis: penalty for axis, basis in enumerate(self.bases) if basis.curved}
        if len(penalty) != len(self.margins):
            raise ValueError(
                f"penalty has {len(penalty)} entries but the Tensor has {len(self.margins)} "
                "directions; give one for each, with None where there is none"
            )
        return {axis: each for axis, each in enumerate(penalty) if each is not None}

    def _on_margin(self, axis: int, penalty: Penalty, sample: Sample) -> PenaltyMatrix:
        margin = self.margins[axis]
        matrix = penalty.on(margin, sample_of_columns(sample, (axis,)))
        constant = np.asarray(margin.constant)
        if constant_in(matrix.null, constant) is None:
            return with_free_constant(matrix, constant)
        return matrix

    def _along(self, axis: int, matrix: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
        """`matrix` in one direction, and the identity in the others."""
        factors = [scipy.sparse.eye_array(margin.size) for margin in self.margins]
        factors[axis] = matrix
        return functools.reduce(lambda a, b: scipy.sparse.kron(a, b, format="csr"), factors)


def _kron(factors: Sequence[Floats]) -> Floats:
    return functools.reduce(lambda left, right: np.asarray(np.kron(left, right), float), factors)


def _row_products(left: Floats, right: Floats) -> Floats:
    return (left[:, :, None] * right[:, None]).reshape(len(left), left.shape[1] * right.shape[1])


def _spectrum(margin: TermExpansion, matrix: PenaltyMatrix | None) -> tuple[Floats, Floats]:
    """Orthonormal eigenvectors of a margin's penalty, the constant first, and their eigenvalues."""
    null = np.eye(margin.size) if matrix is None else np.linalg.qr(matrix.null)[0]
    null = null @ scipy.linalg.qr((np.asarray(margin.constant) @ null)[:, None])[0]
    if matrix is None or null.shape[1] == margin.size:
        return null, np.zeros(margin.size)
    others = scipy.linalg.qr(null)[0][:, null.shape[1] :]
    _, values, turns = np.linalg.svd(matrix.rows.times(others), full_matrices=False)
    return np.hstack([null, others @ turns.T]), np.append(np.zeros(null.shape[1]), values**2)


def _one_for_all(matrices: Sequence[PenaltyMatrix]) -> PenaltyMatrix:
    """The directions' penalties as one, in which each weighs alike on its smoothest function."""
    diagonals = [matrix.spectrum for matrix in matrices if matrix.spectrum is not None]
    least = [each.weights.min(where=each.weights > 0, initial=np.inf) for each in diagonals]
    stack = [m.rows.sparse() / math.sqrt(size) for m, size in zip(matrices, least, strict=True)]
    null = diagonals[0].change[:, ~np.any([each.weights for each in diagonals], axis=0)]
    return PenaltyMatrix(SparseDesign(scipy.sparse.vstack(stack, format="csr")), null)
