"""A sum of curves, one for each column of x."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from fastnp._core.columns import Columns
from fastnp._core.design import BandedDesign, DenseDesign, Design, SparseDesign
from fastnp._core.sample import Sample
from fastnp._regression.terms.expansion import Basis, Expansion, TermBasis
from fastnp._regression.terms.term import Term
from fastnp._types import Floats, Ints, Matrix

# Where more than this share of a design is filled, dense products beat sparse ones.
_DENSE_SHARE = 0.4


class Additive(Basis):
    """One basis for each column of x, summed.

    The intercept comes first in ``coef``, then each term's coefficients without its first, for
    which the intercept stands. ``penalty`` and ``shape`` may be lists with one entry a term.

    Examples
    --------
    >>> import fastnp as fnp
    >>> fnp.Additive(fnp.BSpline(10), fnp.Linear())
    Additive(BSpline(size=10), Linear())
    """

    bases: tuple[TermBasis, ...]

    def __post_init__(self) -> None:
        if not self.bases or not all(isinstance(basis, TermBasis) for basis in self.bases):
            raise TypeError(
                "Additive takes one basis for each column, as in Additive(BSpline(), Linear()); "
                f"got {self.bases!r}"
            )

    def __repr__(self) -> str:
        return f"Additive({', '.join(map(repr, self.bases))})"

    def split(self, sample: Sample) -> list[tuple[TermBasis, slice, Sample]]:
        """Each term's basis, with its columns of x and a sample of those alone."""
        if not isinstance(sample.x, np.ndarray):
            raise TypeError("x is a sparse matrix, which only Linear takes; pass x.toarray()")
        if len(self.bases) != sample.columns.width:
            raise ValueError(
                f"basis has {len(self.bases)} term(s) but x has {sample.columns.width} column(s); "
                "give Additive one basis for each column"
            )
        terms = []
        for index, (basis, label) in enumerate(zip(self.bases, sample.columns.labels, strict=True)):
            columns = slice(index, index + 1)
            x, low, high = sample.x[:, columns].copy(), sample.low[columns], sample.high[columns]
            data = Sample(x, low, high, Columns(1, (label,)), weights=sample.weights)
            terms.append((basis.with_constant(), columns, data))
        return terms


def _init_from_bases(self: Additive, *bases: Any) -> None:
    self._set(bases=bases)
    self.__post_init__()


# A dataclass cannot declare variadic arguments.
Additive.__init__ = _init_from_bases  # type: ignore[method-assign,assignment]


@dataclass(eq=False)
class SumExpansion(Expansion):
    """Working functions 1, then those of each term."""

    terms: Sequence[Term]

    @property
    def names(self) -> list[str]:
        return ["intercept"] + [
            name if name == term.name else f"{term.name}:{name}"
            for term in self.terms
            for name in term.expansion.names[1:]
        ]

    @property
    def row_width(self) -> int:
        return 4 * self._stored

    @property
    def _stored(self) -> int:
        return 1 + sum(term.expansion.row_width for term in self.terms)

    def design(self, points: Matrix, derivative: int = 0, column: int = 0) -> Design:
        stored = self._stored
        values, columns = np.empty((len(points), stored)), np.zeros((len(points), stored), np.int64)
        values[:, 0], start = derivative == 0, 1
        for term in self.terms:
            block = term.expansion.design(points[:, term.columns], derivative)
            entries = block.values if isinstance(block, BandedDesign) else block.dense()
            places = (
                block.columns() if isinstance(block, BandedDesign) else np.arange(entries.shape[1])
            )
            held = (places >= term.skip) & (derivative == 0 or term.columns.start == column)
            span = slice(start, start := start + entries.shape[1])
            np.multiply(entries, held, out=values[:, span])
            np.add(places, term.place.start - term.skip, out=columns[:, span])
        starts = np.arange(0, values.size + 1, stored)
        matrix = scipy.sparse.csr_array(
            (values.ravel(), columns.ravel(), starts), shape=(len(points), self.size)
        )
        if stored > _DENSE_SHARE * self.size:
            return DenseDesign(matrix.toarray())
        matrix.eliminate_zeros()
        matrix.sum_duplicates()
        return SparseDesign(matrix)

    def raw(self, coef: Floats) -> Floats:
        pieces = [coef[:1].copy()]
        for term in self.terms:
            raw = term.expansion.raw(term.coefficients(coef))
            constant = term.expansion.raw(np.asarray(term.expansion.constant))
            share = raw[0] / constant[0]
            pieces[0] += share
            pieces.append((raw - np.multiply.outer(constant, share))[1:])
        return np.concatenate(pieces)

    def design_matrix(self, points: Matrix) -> Matrix:
        blocks = [term.expansion.design_matrix(points[:, term.columns]) for term in self.terms]
        return np.hstack([np.ones((len(points), 1)), *(block[:, 1:] for block in blocks)])

    def grid(self) -> Floats | None:
        return self.terms[0].expansion.grid() if len(self.terms) == 1 else None

    def rounding(self, lengths: Floats) -> Floats:
        """Terms can also agree but for the rounding of x, as when one column is in two units."""
        errors = super().rounding(lengths)
        for term in self.terms:
            low, high = self.low[term.columns].item(), self.high[term.columns].item()
            if high > low:
                errors[term.place] += lengths[0] * math.ulp(max(-low, high)) / (high - low)
        return errors

    def vanishing(self, x: Matrix) -> Ints:
        return np.concatenate(
            [t.expansion.vanishing(x[:, t.columns]) + t.place.start - t.skip for t in self.terms]
        )


class DepartureExpansion(SumExpansion):
    """One spline, as a constant plus departures from it, so that a lasso leaves that free."""

    @property
    def names(self) -> list[str]:
        return self.terms[0].expansion.names

    def raw(self, coef: Floats) -> Floats:
        return coef[0] + coef[1:]

    def design_matrix(self, points: Matrix) -> Matrix:
        return self.terms[0].expansion.design_matrix(points)

    def ordering(self) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array(self.raw(np.eye(self.size)))
