"""Terms put together on data: what every fit on a basis starts from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from fastnp._regression.terms.additive import Additive
from fastnp._regression.terms.expansion import (
    Basis,
    Expansion,
    TermBasis,
)
from fastnp._regression.terms.linear import LinearExpansion
from fastnp._regression.terms.term import (
    PenaltyBlock,
    Term,
    constant_in,
    embedded,
)
from fastnp._types import Floats


class Model(NamedTuple):
    """Terms, with all their functions, all their penalties, and rows with `shape @ coef >= 0`."""

    terms: Sequence[Term]
    basis: Expansion
    penalties: Sequence[PenaltyBlock]
    shape: scipy.sparse.csr_array | None
    strength_by_term: bool
    given: Basis  # with one basis for each of `terms`

    @classmethod
    def of(
        cls, terms: Sequence[Term], basis: Expansion, strength_by_term: bool, given: Basis
    ) -> Model:
        penalties = [block for term in terms for block in term.penalties]
        stack = [embedded(rows, t.place, basis.size) for t in terms for rows in t.constraints]
        shape = scipy.sparse.vstack(stack, format="csr") if any(s.nnz for s in stack) else None
        return cls(terms, basis, penalties, shape, strength_by_term, given)

    def named_terms(self) -> Sequence[Term]:
        """The terms as the user counts them: each column of `Linear` is one."""
        basis = self.basis
        if not isinstance(basis, LinearExpansion):
            return self.terms
        return [
            Term(name, [index], basis.column(index), 1, slice(place, place + 1), (), ())
            for index, name in enumerate(basis.columns.labels)
            for place in [index + basis.intercept]
        ]

    def chosen_basis(self) -> Basis:
        """The basis as the user could have given it, with the knots and levels that were chosen."""
        given = self.given
        if not isinstance(given, Additive):
            return self.terms[0].expansion.chosen(given) if isinstance(given, TermBasis) else given
        pairs = zip(self.terms, given.bases, strict=True)
        return Additive.of([term.expansion.chosen(basis) for term, basis in pairs], given.columns)

    def penalties_on(self, place: slice) -> list[PenaltyBlock]:
        """The penalties that reach any of these coefficients, and have some strength."""
        return [
            block
            for block in self.penalties
            if block.place.start < place.stop and place.start < block.place.stop and block.strength
        ]

    def free_constant(self) -> Floats | None:
        """The coefficients of the constant 1, if the basis has it and no penalty sees it."""
        constant = self.basis.constant
        if constant is None or not self.penalties or self.penalties[0].place.start > 0:
            return constant  # the terms of a sum leave its intercept alone
        block = self.penalties[0]
        if block.given.on_all_terms:
            return None if constant_in(block.null, constant) is None else constant
        return constant if block.null.size else None

    @np.errstate(all="ignore")  # a strength may overflow in the units of x
    def reported(self, strengths: Sequence[Any] | Floats) -> Any:
        """Working strengths, one entry for each penalty, as the user's `.strength`.

        That is 0 without a penalty, and has one entry for each term of an `Additive` and for each
        direction of a `Tensor`.
        """
        slots, count = [0] * len(self.penalties), 1
        if self.strength_by_term:
            slots, count = [], 0
            for term in self.terms:
                slots += [count + block.direction for block in term.penalties]
                count += term.expansion.directions
        found = np.zeros((count, *np.shape(strengths)[1:]))
        for slot, block, strength in zip(slots, self.penalties, strengths, strict=True):
            found[slot] = strength / np.float64(block.unit) if block.open else block.given.strength
        if self.strength_by_term:
            return found
        return found[0] if found.ndim > 1 else found.item()
