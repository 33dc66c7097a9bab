"""How far a curve may stray past its last knot, by its penalty read as a prior (Wahba, 1978).

Roughness makes the slope a random walk. A fit continues straight, so at a distance d the curve has
strayed from it with a variance that grows as d³. The walk's rate is read from the fit, as its
roughness for each degree of freedom (Wood and Fasiolo, 2017), so this serves any loss.
"""

from __future__ import annotations

import math

import numpy as np

from fastnp._regression.covariance import row_norms
from fastnp._regression.terms.penalties import DerivativePenalty
from fastnp._regression.terms.spline_expansion import SplineExpansion
from fastnp._regression.terms.term import Term
from fastnp._types import Floats

LEAST_DF = 0.1  # past a line's; with less, the fit's roughness is no guide to the rate


def distances_past(term: Term, x: Floats, column: int) -> Floats | None:
    """How far x lies outside a spline whose strength was chosen, if any does. Below is negative."""
    curve = term.expansion
    if not (isinstance(curve, SplineExpansion) and curve.period is None and curve.degree):
        return None
    if curve.extrapolate != "linear":
        return None
    if not any(
        b.open and b.bound is None and isinstance(b.given, DerivativePenalty)
        for b in term.penalties
    ):
        return None
    x, low, high = x[:, column], curve.breaks.item(0), curve.breaks.item(-1)
    if not np.count_nonzero((x < low / curve.factor) | (x > high / curve.factor)):
        return None
    with np.errstate(over="ignore"):
        return x * curve.factor - (x * curve.factor).clip(low, high)


def drift(term: Term, coef: Floats, df: float, past: Floats, derivative: int) -> Floats:
    """The standard deviation of a derivative at those distances. `df` counts the constant too."""
    curve, penalty = term.expansion, term.penalties[0].given
    assert isinstance(curve, SplineExpansion)
    assert isinstance(penalty, DerivativePenalty)
    order = min(penalty.order, curve.degree, 2)
    if derivative >= order:
        return np.zeros(past.size)
    own = term.coefficients(coef)
    roughness = row_norms(curve.roughness(order).rows.times(own - own[0])[None]).item()
    rates = roughness / np.sqrt(max(df - order, LEAST_DF) * curve.piece_stiffness()[[0, -1]])
    power = 2 * (order - derivative) - 1
    scale = curve.factor**derivative / math.sqrt(power)
    return scale * np.where(past < 0, rates[0], rates[1]) * np.abs(past) ** (power / 2)
