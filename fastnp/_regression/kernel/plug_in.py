"""The risk of a local polynomial, were a pilot curve the truth.

This is a plug-in rule (Ruppert, Sheather and Wand, 1995), but with the finite-sample risk. Unlike
the asymptotic formula, that knows the bias at the edges and from an uneven design.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from fastnp._core.progress import batches
from fastnp._regression.kernel.observations import Observations
from fastnp._regression.kernel.periodic import make_smoother
from fastnp._regression.kernel.terms import exponents_up_to
from fastnp._smoothing.joint_search import systematic_sample
from fastnp._smoothing.kernels import Kernel
from fastnp._types import Floats

# The risk is averaged over this many points.
_RISK_POINTS = 400
_PILOT_DEGREE, _PILOT_TERMS = 40, 150
# Between Akaike's 2, which adds noise that looks like curvature, and Schwarz's, which misses peaks.
_PILOT_PENALTY = 3.0
# As shares of the total weight: a ridge for tied x, and the least sum of squared residuals.
_RIDGE, _LEAST_SQUARES = 1e-10, 1e-18


def plug_in_risk(
    data: Observations, kernel: Kernel, degree: int, weight_type: str
) -> Callable[[Floats], float]:
    """The mean squared error over the data, as a function of the bandwidths."""
    pilot, noise = _pilot(data, weight_type)
    ideal = data.replace(data.x, pilot, data.weights)
    groups = ideal.groups
    variances = groups.variances(1 / groups.weights if weight_type == "precision" else 1.0)
    chosen, repeats = systematic_sample(groups.totals, _RISK_POINTS)
    t, truth = groups.means.x[chosen], groups.means.y[chosen]

    def score(bandwidths: Floats) -> float:
        smoother = make_smoother(ideal, kernel, bandwidths, degree)
        fit = smoother.fit_with_rough_variances(t, (variances,))
        return float(
            (repeats * (np.square(fit.estimates - truth) + noise * fit.variances[0])).sum()
        )

    return score


def _pilot(data: Observations, weight_type: str) -> tuple[Floats, float]:
    """A global polynomial's values and residual variance, in units of the range of y.

    Its variables are arctangents of the columns, so that outliers do not squeeze the rest. A
    column of phases that goes most of the way round has harmonics in place of powers.
    """
    groups, rows = data.groups, len(data.x)
    y = data.y / (float(np.ptp(data.y)) or 1.0)
    weights = np.ones(rows) if data.weights is None else data.weights
    size = rows
    if weight_type != "precision":
        # Rounded, so that equal weights and counts give a whole number.
        size = round(weights.sum() ** 2 / (groups.weights * groups.observation_weights).sum(), 6)
    distinct = groups.means.x
    lower, centre, upper = np.quantile(distinct / 2, [0.25, 0.5, 0.75], axis=0)
    angles = np.arctan2(
        data.x / 2 - centre, np.where(upper > lower, upper - lower, data.scales) * 2
    )
    z = 2 * (angles - angles.min(axis=0)) / np.maximum(np.ptp(angles, axis=0), 1e-300) - 1
    most = tuple(_PILOT_DEGREE * (data.ranges > 0))
    count = max(1, min(_PILOT_TERMS, len(distinct), int(size / 2)))
    exponents = exponents_up_to(_PILOT_DEGREE, most, count)[:count]

    def design(part: slice) -> Floats:
        tables = np.polynomial.legendre.legvander(z[part].T, exponents.max()).transpose(0, 2, 1)
        for j, circle in enumerate(data.circles):
            if circle is not None and data.ranges[j] > circle.period / 2:
                tables[j] = _harmonics(data.x[part, j] / circle.period, len(tables[j]))
        factors = (table[powers] for table, powers in zip(tables, exponents.T, strict=True))
        return functools.reduce(np.multiply, factors)

    parts = [slice(*ends) for ends in batches(rows, 1000 * len(exponents))]
    gram, products = np.zeros((len(exponents),) * 2), np.zeros(len(exponents))
    for part in parts:
        terms = design(part)
        gram += (terms * weights[part]) @ terms.T
        products += terms @ (weights[part] * y[part])
    # One factorisation gives the residuals of every leading set of terms.
    factor = np.linalg.cholesky(gram + _RIDGE * gram[0, 0] * np.eye(len(gram)))
    scores = np.linalg.solve(factor, products)
    squares = np.maximum(
        (weights * y * y).sum() - np.cumsum(scores**2), _LEAST_SQUARES * gram[0, 0]
    )
    sizes = np.arange(1, len(gram) + 1)
    free = np.maximum(size - sizes, 0.5)
    best = int((np.log(squares) + _PILOT_PENALTY * sizes / free).argmin())
    coef = np.linalg.solve(factor.T, np.where(sizes <= best + 1, scores, 0.0))
    pilot = np.concatenate([coef @ design(part) for part in parts])
    return pilot, float(squares[best] / gram[0, 0] * size / free[best])


def _harmonics(turns: Floats, count: int) -> Floats:
    """1, sin θ, cos θ, sin 2θ, ..., one to a row."""
    orders = np.arange(count)[:, None]
    return np.cos(2 * np.pi * ((orders + 1) // 2 * turns - orders % 2 / 4))
