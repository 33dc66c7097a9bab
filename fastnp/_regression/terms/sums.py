"""The functions of a sum of terms."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from fastnp._core.design import Design, SparseDesign
from fastnp._loops.linear_algebra.gram import copy_entries
from fastnp._regression.terms.expansion import Expansion, design_of_entries
from fastnp._regression.terms.term import Term
from fastnp._types import Floats, Ints, Matrix


@dataclass(eq=False)
class SumExpansion(Expansion):
    """Working functions 1, then those of each term."""

    terms: Sequence[Term]

    def __post_init__(self) -> None:
        self.nested = not any(term.expansion.smooth for term in self.terms)

    @property
    def names(self) -> list[str]:
        named = (term.expansion.names_in_sum(term.name)[1:] for term in self.terms)
        return ["intercept", *itertools.chain.from_iterable(named)]

    @property
    def raw_units(self) -> Floats:
        return np.concatenate([[1.0], *(t.expansion.raw_units[t.skip :] for t in self.terms)])

    @property
    def row_width(self) -> int:
        return 4 * self._stored

    @property
    def _stored(self) -> int:
        return 1 + sum(term.expansion.row_width for term in self.terms)

    def design(self, points: Matrix, derivative: int = 0, column: int = 0) -> Design:
        stored = self._stored
        values, columns = np.empty((len(points), stored)), np.empty((len(points), stored), np.int64)
        values[:, 0], columns[:, 0], start = derivative == 0, 0, 1
        for term in self.terms:
            along = term.columns.index(column) if column in term.columns else 0
            entries, places = term.expansion.entries(points[:, term.columns], derivative, along)
            if derivative and column not in term.columns:
                entries = 0.0 * entries
            given = entries, np.ascontiguousarray(places), term.skip, term.place.start, start
            copy_entries(*given, values, columns)
            start += entries.shape[1]
        return design_of_entries(values, columns, self.size)

    def raw(self, coef: Floats) -> Floats:
        pieces = [coef[:1].copy()]
        for term in self.terms:
            raw = term.expansion.raw(term.coefficients(coef))
            constant = term.expansion.raw(np.asarray(term.expansion.constant))
            share = raw[0] / constant[0]
            pieces[0] += share
            pieces.append((raw - np.multiply.outer(constant, share))[1:])
        return np.concatenate(pieces)

    def raw_rows(self) -> SparseDesign | None:
        if (factor := self.largest_factor) is None:
            return None
        # Each level after the first is one raw coefficient, in the same order.
        later = np.zeros(self.size)
        later[factor.place.start + 1 - factor.skip : factor.place.stop] = 1.0
        levels, others = np.flatnonzero(later), np.flatnonzero(later == 0)
        identity = scipy.sparse.eye_array(self.size, format="csr")
        moved = self.raw(later)
        rows = scipy.sparse.eye_array(moved.size, format="csc")[:, moved != 0] @ identity[levels]
        dense = scipy.sparse.csr_array(self.raw(identity[others].T.toarray()))
        return SparseDesign(scipy.sparse.csr_array(rows + dense @ identity[others]))

    @property
    def largest_factor(self) -> Term | None:
        """The factor with most levels, if there is any."""
        factors = [term for term in self.terms if term.expansion.exchangeable]
        return max(factors, key=lambda term: term.expansion.size, default=None)

    def without(self, dropped: Term) -> SumExpansion:
        """The working functions of the intercept and the other terms."""
        terms, size = [], 1
        for term in self.terms:
            if term is not dropped:
                place = slice(size, size := size + term.place.stop - term.place.start)
                terms.append(term._replace(place=place))
        return SumExpansion(self.label, self.low, self.high, size, terms)

    def design_matrix(self, points: Matrix) -> Matrix:
        blocks = [term.expansion.design_matrix(points[:, term.columns]) for term in self.terms]
        return np.hstack([np.ones((len(points), 1)), *(block[:, 1:] for block in blocks)])

    def points_at(self, shares: Floats) -> Floats:
        points = super().points_at(shares)
        for term in self.terms:
            for column, own in zip(term.columns, term.expansion.by_column, strict=True):
                points[:, column] = own.nearest(points[:, column])
        return points

    def grid(self) -> Floats | None:
        return self.terms[0].expansion.grid() if len(self.terms) == 1 else None

    def rounding(self, lengths: Floats) -> Floats:
        """Terms can also agree but for the rounding of x, as when one column is in two units."""
        errors = super().rounding(lengths)
        for term in self.terms:
            for low, high in zip(self.low[term.columns], self.high[term.columns], strict=True):
                if high > low:
                    errors[term.place] += lengths[0] * math.ulp(max(-low, high)) / (high - low)
        return errors

    def vanishing(self, x: Matrix) -> Ints:
        return np.concatenate(
            [t.expansion.vanishing(x[:, t.columns]) + t.place.start - t.skip for t in self.terms]
        )


class DepartureExpansion(SumExpansion):
    """One term, as a constant plus departures from it, so that a lasso leaves that free."""

    @property
    def names(self) -> list[str]:
        return self.terms[0].expansion.names

    def raw(self, coef: Floats) -> Floats:
        expansion = self.terms[0].expansion
        return expansion.raw(np.multiply.outer(np.asarray(expansion.constant), coef[0]) + coef[1:])

    def design_matrix(self, points: Matrix) -> Matrix:
        return self.terms[0].expansion.design_matrix(points)

    def ordering(self) -> Matrix | Literal["design"]:
        local = self.terms[0].expansion.local
        return scipy.sparse.csr_array(self.raw(np.eye(self.size))) if local else "design"


class CellMeansExpansion(SumExpansion):
    """A sum with no intercept: its first factor keeps every level, and so holds the constant."""

    @property
    def _factor(self) -> Term:
        return next(term for term in self.terms if term.expansion.exchangeable)

    @property
    def _start(self) -> int:
        """Where that factor's raw coefficients begin."""
        earlier = itertools.takewhile(lambda term: not term.expansion.exchangeable, self.terms)
        return sum(term.expansion.size - 1 for term in earlier)

    @property
    def names(self) -> list[str]:
        names = super().names[1:]
        names.insert(self._start, self._factor.expansion.names[0])
        return names

    def raw(self, coef: Floats) -> Floats:
        treatment, start = super().raw(coef), self._start
        raw = np.insert(treatment[1:], start, 0.0, axis=0)
        raw[start : start + self._factor.expansion.size] += treatment[0]
        return raw

    def design_matrix(self, points: Matrix) -> Matrix:
        reference = self._factor.expansion.design_matrix(points[:, self._factor.columns])[:, 0]
        return np.insert(super().design_matrix(points)[:, 1:], self._start, reference, axis=1)
