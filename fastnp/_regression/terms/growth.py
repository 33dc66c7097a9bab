"""A default spline takes more knots while its curve needs them (Ruppert, 2002).

Nothing here knows the loss. A fit brings residuals or scores, and judges each basis that it gets.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from fastnp._core.design import ABSENT
from fastnp._core.sample import Sample
from fastnp._loops.splines.knots import short_tails
from fastnp._loops.splines.residuals import residual_pattern
from fastnp._regression.terms.additive import Additive
from fastnp._regression.terms.expansion import Basis, TermBasis, sample_of_columns
from fastnp._regression.terms.model import Model
from fastnp._regression.terms.spline import BSpline
from fastnp._regression.terms.spline_expansion import SplineExpansion
from fastnp._regression.terms.term import Term
from fastnp._types import Floats

# A normal score past which residuals hold a pattern. A false alarm costs only time.
PATTERN = 2.0
CROWDED = 0.7  # the share of its functions past which a fit is short of them
GROWTH = 3  # in pieces, at each step


def automatic_splines(model: Model) -> list[int]:
    """The terms that are one `BSpline`, with a strength that is left wholly to the fit."""
    return [
        index
        for index, term in enumerate(model.terms)
        if isinstance(term.expansion, SplineExpansion)
        and len(term.penalties) == 1
        and term.penalties[0].strength == "auto"
        and term.penalties[0].bound is None
        and not term.penalties[0].given.on_coefficients
    ]


def spline_of(model: Model, index: int) -> tuple[BSpline, SplineExpansion]:
    """One of those terms, as given and as placed."""
    given = model.given.bases[index] if isinstance(model.given, Additive) else model.given
    placed = model.terms[index].expansion
    assert isinstance(given, BSpline)
    assert isinstance(placed, SplineExpansion)
    return given, placed


def with_bases(model: Model, bases: Mapping[int, TermBasis]) -> Basis:
    """The model's basis with some terms' replaced, for `build_model`."""
    given = model.given
    if not isinstance(given, Additive):
        return bases.get(0, given)
    return Additive.of([bases.get(j, each) for j, each in enumerate(given.bases)], given.columns)


def has_pattern(
    term: Term, x: Floats, residuals: Floats, weights: Floats | None, df: float = 0.0
) -> bool:
    """Whether `residuals` are correlated along a spline's column of x.

    `weights` count rows, and `df` is about what the spline has used.
    """
    placed = term.expansion
    assert isinstance(placed, SplineExpansion)
    size = float(residuals.size if weights is None else weights.sum())
    data = placed.phases(x[:, term.columns[0]]), residuals, ABSENT if weights is None else weights
    return residual_pattern(placed.breaks, placed.factor, *data, size, df) > PATTERN


def finer(model: Model, index: int, sample: Sample, pieces: int) -> BSpline | None:
    """A term's spline on so many pieces, or one for two values of x, with any wide ones cut up.

    None if that is no more than it has.
    """
    given, placed = spline_of(model, index)
    given = given.like(size=None, knots=None, period=placed.period)
    sites = given.sites(sample_of_columns(sample, model.terms[index].columns))
    breaks = short_tails(sites, pieces)
    if breaks.size <= placed.breaks.size or not np.diff(breaks).all():
        return None
    return given.like(knots=breaks) if placed.period is None else given.like(size=breaks.size - 1)
