"""The plain lasso, which coordinate descent solves far faster than an interior point method.

Descent is by the covariance updates of Friedman, Hastie and Tibshirani (2010).
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import scipy

from fastnp._loops.linear_algebra.lasso import descend
from fastnp._programs.program import Term
from fastnp._types import Floats

# Descent only has to find which coefficients are zero. These are shares of the sum of squares.
_TOLERANCES = (1e-9, 1e-15)
_SWEEPS = 1000
_MOST_WORK = 10**9
_SLACK = 1e-10


def solve_lasso(
    gram: Floats, moment: Floats, total: float, terms: Sequence[Term], start: Floats
) -> Floats | None:
    """The exact minimum, or `None` if the terms are no plain lasso or optimality is not proved."""
    thresholds = np.zeros(moment.size)
    for term in terms:
        sizes = abs(term.rows)
        if term.squared or term.bound or (sizes > 0).sum(axis=1).max() > 1:
            return None
        sizes = sizes.sum(axis=0)
        held = sizes > 0
        thresholds[held] += sizes[held] / 2 * (term.strength if term.bound is None else math.inf)
    coef, free = start.copy(), thresholds == 0
    most_updates = min(_SWEEPS * coef.size, _MOST_WORK // coef.size)
    noise = _SLACK * np.sqrt(gram.diagonal() * total)
    for tolerance in _TOLERANCES:
        descend(
            gram, thresholds, tolerance * total + 1e-300, most_updates, coef, moment - gram @ coef
        )
        live, exact = np.flatnonzero((coef != 0) | free), np.zeros(coef.size)
        signs = np.sign(coef[live])
        if live.size:
            pushed = moment[live] - thresholds[live] * signs
            _, exact[live], failed = scipy.linalg.lapack.dposv(gram[live[:, None], live], pushed)
            if failed:
                continue
        agrees = (exact[live] * signs > 0) | free[live]
        if agrees.all() and (np.abs(moment - gram @ exact) <= thresholds + noise).all():
            return exact
    return None
