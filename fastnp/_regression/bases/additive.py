"""A sum of curves, one for each column of x."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from fastnp._core.columns import Columns
from fastnp._core.design import BandedDesign, DenseDesign, Design, SparseDesign
from fastnp._core.sample import Sample
from fastnp._regression.bases.expansion import Basis, Expansion, TermBasis, TermExpansion
from fastnp._regression.bases.linear import Linear
from fastnp._types import Floats, Matrix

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

    def split(self, sample: Sample) -> list[tuple[TermBasis, Sample]]:
        """Each term's basis, with its own column of the data."""
        if not isinstance(sample.x, np.ndarray):
            raise TypeError("x is a sparse matrix, which only Linear takes; pass x.toarray()")
        if len(self.bases) != sample.columns.width:
            raise ValueError(
                f"basis has {len(self.bases)} term(s) but x has {sample.columns.width} column(s); "
                "give Additive one basis for each column"
            )
        return [
            (
                Linear() if isinstance(basis, Linear) else basis,  # the intercept is shared
                Sample(
                    sample.x[:, [j]].copy(), sample.low[j : j + 1], sample.high[j : j + 1],
                    Columns(1, (label,)), weights=sample.weights,
                ),
            )
            for j, (basis, label) in enumerate(zip(self.bases, sample.columns.labels, strict=True))
        ]  # fmt: skip


def _init_from_bases(self: Additive, *bases: Any) -> None:
    self._set(bases=bases)
    self.__post_init__()


# A dataclass cannot declare variadic arguments.
Additive.__init__ = _init_from_bases  # type: ignore[method-assign,assignment]


class Part(NamedTuple):
    """One term. Its working coefficients from `skip` on sit at `columns` among those of the sum."""

    curve: TermExpansion
    name: str
    skip: int
    columns: slice


@dataclass(eq=False)
class SumExpansion(Expansion):
    """Working functions 1, then those of each term."""

    parts: Sequence[Part]

    @property
    def names(self) -> list[str]:
        return ["intercept"] + [
            name if name == part.name else f"{part.name}:{name}"
            for part in self.parts
            for name in part.curve.names[1:]
        ]

    @property
    def row_width(self) -> int:
        return 4 * self._stored

    @property
    def _stored(self) -> int:
        return 1 + sum(part.curve.row_width for part in self.parts)

    def design(self, points: Matrix, derivative: int = 0, column: int = 0) -> Design:
        stored = self._stored
        values, columns = np.empty((len(points), stored)), np.zeros((len(points), stored), np.int64)
        values[:, 0], start = derivative == 0, 1
        for j, part in enumerate(self.parts):
            block = part.curve.design(points[:, [j]], derivative)
            own = block.values if isinstance(block, BandedDesign) else block.dense()
            places = block.columns() if isinstance(block, BandedDesign) else np.arange(own.shape[1])
            held = (places >= part.skip) & (derivative == 0 or j == column)
            span = slice(start, start := start + own.shape[1])
            np.multiply(own, held, out=values[:, span])
            np.add(places, part.columns.start - part.skip, out=columns[:, span])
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
        for part in self.parts:
            own = part.curve.raw(self._own(part, coef))
            level = part.curve.raw(np.asarray(part.curve.level))
            share = own[0] / level[0]
            pieces[0] += share
            pieces.append((own - np.multiply.outer(level, share))[1:])
        return np.concatenate(pieces)

    def design_matrix(self, points: Matrix) -> Matrix:
        blocks = [part.curve.design_matrix(points[:, [j]]) for j, part in enumerate(self.parts)]
        return np.hstack([np.ones((len(points), 1)), *(block[:, 1:] for block in blocks)])

    def grid(self) -> Floats | None:
        return self.parts[0].curve.grid() if len(self.parts) == 1 else None

    @staticmethod
    def _own(part: Part, coef: Floats) -> Floats:
        return np.concatenate([np.zeros((part.skip, *coef.shape[1:])), coef[part.columns]])


class LevelledExpansion(SumExpansion):
    """One spline, worked as a level plus departures from it, so that a lasso leaves that free."""

    @property
    def names(self) -> list[str]:
        return self.parts[0].curve.names

    def raw(self, coef: Floats) -> Floats:
        return coef[0] + coef[1:]

    def design_matrix(self, points: Matrix) -> Matrix:
        return self.parts[0].curve.design_matrix(points)

    def order_rows(self) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array(self.raw(np.eye(self.size)))
