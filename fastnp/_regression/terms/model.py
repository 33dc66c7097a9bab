"""Terms put together on data: what every fit on a basis starts from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from fastnp._core.sample import Sample
from fastnp._regression.terms.additive import Additive, DepartureExpansion, SumExpansion
from fastnp._regression.terms.expansion import Basis, Expansion, Placement, TermBasis
from fastnp._regression.terms.penalties import Penalty, Quadratic, Roughness
from fastnp._regression.terms.term import (
    PenaltyBlock,
    Term,
    constant_in,
    embedded,
    needs_intercept,
)
from fastnp._types import Floats

# Caps on a spline's default pieces: alone under least squares and `Roughness`, where pieces are
# nearly free, and anywhere else.
_MOST_PIECES_BANDED, _MOST_PIECES = 200, 30
_EXTREME = 1e250
_FEW_COLUMNS = 32


class Model(NamedTuple):
    """Terms, with all their functions, all their penalties, and rows with `shape @ coef >= 0`."""

    terms: Sequence[Term]
    basis: Expansion
    penalties: Sequence[PenaltyBlock]
    shape: scipy.sparse.csr_array | None
    strength_by_term: bool

    @classmethod
    def of(cls, terms: Sequence[Term], basis: Expansion, strength_by_term: bool) -> Model:
        penalties = [block for term in terms for block in term.penalties]
        stack = [embedded(rows, t.place, basis.size) for t in terms for rows in t.constraints]
        shape = scipy.sparse.vstack(stack, format="csr") if any(s.nnz for s in stack) else None
        return cls(terms, basis, penalties, shape, strength_by_term)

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

        That is 0 without a penalty, and has one entry for each term of an `Additive`.
        """
        starts = [term.place.start for term in self.terms] if self.strength_by_term else [0]
        found = np.zeros((len(starts), *np.shape(strengths)[1:]))
        for block, strength in zip(self.penalties, strengths, strict=True):
            term = starts.index(block.place.start) if self.strength_by_term else 0
            found[term] = strength / np.float64(block.unit) if block.open else block.given.strength
        if self.strength_by_term:
            return found
        return found[0] if found.ndim > 1 else found.item()


def build_model(
    sample: Sample,
    basis: Basis,
    penalty: Any,
    shape: Any = None,
    *,
    robust: bool = False,
    fine_tails: bool = False,
) -> Model:
    """Check `basis`, `penalty` and `shape` against each other, and place them on the data.

    `robust` and `fine_tails` are as in `Placement`.
    """
    _check_magnitudes(sample)
    placement = Placement(robust, _MOST_PIECES, fine_tails)
    if isinstance(basis, Additive):
        return _sum_of_terms(sample, basis, penalty, shape, placement)
    if isinstance(basis, TermBasis):
        return _one_term(sample, basis, penalty, shape, placement)
    raise TypeError(
        "basis must be Linear(), BSpline(), Fourier(size), Legendre(size) or Additive(...); "
        f"got {basis!r}"
    )


def _one_term(
    sample: Sample, basis: TermBasis, penalty: Any, shape: Any, placement: Placement
) -> Model:
    penalty = _read_penalty(penalty, basis, placement.robust)
    if penalty is None:
        placement = placement._replace(most_pieces=None)
    elif isinstance(penalty, Roughness) and shape is None and not placement.robust:
        placement = placement._replace(most_pieces=_MOST_PIECES_BANDED)
    curve = basis.place(sample, placement)
    start = int(needs_intercept(curve, penalty))
    terms = [Term.of(curve, sample, penalty, shape, columns=slice(None), start=start)]
    if start == 0:
        return Model.of(terms, curve, False)
    whole = DepartureExpansion(curve.label, curve.low, curve.high, curve.size + 1, terms)
    return Model.of(terms, whole, False)


def _sum_of_terms(
    sample: Sample, basis: Additive, penalty: Any, shape: Any, placement: Placement
) -> Model:
    overall = penalty if isinstance(penalty, Quadratic) else None
    idle_on_lines = isinstance(penalty, Penalty) and penalty.zero_on_lines
    penalties = _per_term(None if overall else penalty, "penalty", basis, idle_on_lines)
    shapes = _per_term(shape, "shape", basis, idle_on_lines=shape in ("convex", "concave"))
    terms, size = [], 1
    for index, (term_basis, columns, data) in enumerate(basis.split(sample)):
        chosen = _read_penalty(penalties[index], term_basis, placement.robust)
        pieces = placement.most_pieces if chosen or overall else None
        curve = term_basis.place(data, placement._replace(most_pieces=pieces))
        terms.append(Term.of(curve, data, chosen, shapes[index], columns=columns, start=size))
        size = terms[-1].place.stop
    whole = SumExpansion("Additive", sample.low, sample.high, size, terms)
    model = Model.of(terms, whole, overall is None)
    if overall is None:
        return model
    blocks = PenaltyBlock.of(overall, overall.on(whole, sample), slice(0, size))
    return model._replace(penalties=blocks)


def _per_term(given: Any, name: str, basis: Additive, idle_on_lines: bool) -> Sequence[Any]:
    if not isinstance(given, list | tuple):
        return [given if term.curved or not idle_on_lines else None for term in basis.bases]
    if len(given) != len(basis.bases):
        raise ValueError(
            f"{name} has {len(given)} entries but the basis has {len(basis.bases)} terms; "
            "give one for each term, with None where there is none"
        )
    return given


def _read_penalty(penalty: Any, basis: TermBasis, robust: bool) -> Penalty | None:
    if penalty is None or isinstance(penalty, Penalty):
        return penalty
    if isinstance(penalty, str) and penalty == "auto":
        return basis.default_penalty(robust)
    raise (ValueError if isinstance(penalty, str | list | tuple) else TypeError)(
        "penalty must be 'auto', None, or one such as Ridge(1.0) or Roughness('gcv'), "
        f"or a list of those for Additive; got {penalty!r}"
    )


def _check_magnitudes(sample: Sample) -> None:
    """Refuse data whose coefficients or intervals might not fit in a float."""
    height = max(map(abs, sample.y_extremes))
    if height and not 1 / _EXTREME < height < _EXTREME:
        raise ValueError(f"y is of size {height:.0e}, too extreme for floating point; rescale it")
    lows, highs = sample.low, sample.high
    if lows.size > _FEW_COLUMNS:  # only the least and the greatest span matter
        halves = np.where(highs > lows, highs / 2 - lows / 2, np.where(highs, abs(highs), 1) / 2)
        lows, highs = (end[[halves.argmin(), halves.argmax()]] for end in (lows, highs))
    ends = zip(lows.tolist(), highs.tolist(), strict=True)
    spans = [high - low or abs(high) or 1.0 for low, high in ends]
    for span in {min(spans, default=1.0), max(spans, default=1.0)}:
        # Coefficients are of size y/span or, on an orthonormal basis, y√span.
        if not (
            1 / _EXTREME < span < _EXTREME and height * max(1 / span, span**0.5) < 1e30 * _EXTREME
        ):
            raise ValueError(
                f"x has a column that spans {span:.0e}, too extreme for floating point beside y; "
                "rescale it"
            )
