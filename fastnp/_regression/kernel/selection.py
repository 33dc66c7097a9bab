"""Bandwidths for regression: by cross-validation, or by plugging a pilot curve into the risk."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from fastnp._core.progress import batches
from fastnp._regression.kernel.observations import Observations
from fastnp._regression.kernel.smoother import Smoother
from fastnp._regression.kernel.terms import exponents_up_to
from fastnp._smoothing.joint_search import (
    affordable_rows,
    evenly_drawn,
    refine_bandwidths,
    search_bandwidths,
)
from fastnp._smoothing.kernels import Kernel
from fastnp._smoothing.tree import pair_work
from fastnp._types import Floats

Score = Callable[[Floats], float]

# The share of distinct values on each side that does not count towards a column's extent.
_TRIMMED = 0.02
# A bandwidth of this many extents gives nearly the global polynomial.
_WIDEST = 3.0
# A bandwidth of this share of the spacing of x nearly interpolates.
_NARROWEST = 0.3
# At this share, neighbours weigh 2e-10, so even a rare level of a discrete column stands alone.
_SEPARATING = 0.15
# Copies start to shrink h, by a sixth, when only this share of the rows is distinct.
_MOSTLY_DISTINCT = 0.9
# Fewer distinct rows are the levels of a design, whose repeats are real observations.
_FEWEST_MERGED = 10
# With more distinct rows than this, the dips of cross-validation are wide.
_SMOOTH_SCORE_ROWS = 5000
# The last steps of a search are few, so they can afford this many times the rows of the rest.
_REFINED = 6
# The risk is averaged over this many points, and in one dimension summed over this many rows.
_RISK_POINTS, _RISK_ROWS = 400, 30_000
_PILOT_DEGREE, _PILOT_TERMS = 40, 150
# Between Akaike's 2, which adds noise that looks like curvature, and Schwarz's, which misses peaks.
_PILOT_PENALTY = 3.0


def select_bandwidths(
    data: Observations, kernel: Kernel, degree: int, rule: str, weight_type: str
) -> Floats:
    """The bandwidth of each column by `rule`, which is "cv" or "plugin"."""
    low, high, start = _limits(data)
    data = dataclasses.replace(data, scales=start)
    if rule == "plugin":
        risk = _plug_in_risk(data, kernel, degree, weight_type)
        return search_bandwidths(risk, start, low, high, coarse=True)
    data = _without_copies(data)
    distinct, score = data.groups.totals.size, _prediction_error(data, kernel, degree)
    sums = 2 * len(Smoother(data, kernel, start, degree).terms.products.exponents)
    rows = affordable_rows(data.width, _REFINED * pair_work(data.width, sums))
    if data.width == 1 or distinct <= rows:
        return search_bandwidths(score, start, low, high, coarse=distinct > _SMOOTH_SCORE_ROWS)
    # Most steps are taken on a few rows, and only the last on as many as can be afforded.
    final = int(_REFINED * rows) if distinct > _REFINED * rows else data.count
    if final < data.count:
        score = _prediction_error(_thinned(data, int(final)), kernel, degree)
    rough_score = _prediction_error(_thinned(data, rows), kernel, degree)
    # The best bandwidth falls as this power of the number of rows.
    power = 1 / (data.width + 4 * (degree // 2 + 1))
    rough = search_bandwidths(rough_score, start, low, high) * (rows / final) ** power
    refined = refine_bandwidths(score, np.maximum(rough, low), low, high)
    return np.maximum(refined * (final / data.count) ** power, low)


def _limits(data: Observations) -> tuple[Floats, Floats, Floats]:
    """For each column, the least and greatest bandwidth worth trying, and a first guess."""
    limits = np.ones((3, data.width))  # any bandwidth suits a constant column
    for column, values in enumerate(data.x.T):
        halves = np.unique(values) / 2  # whose differences cannot overflow
        if halves[-1] > halves[0]:
            trim = int(_TRIMMED * halves.size + 0.9) * (halves.size > 5)
            extent = min(2 * float(halves[-1 - trim] - halves[trim]), 1e290)
            # The usual gap if x is continuous; the more of it is tied, the nearer the least gap.
            distinct = halves.size / data.count
            spacing = min(2 * float(np.quantile(np.diff(halves), distinct / 2)), extent)
            guess = extent / 4 * halves.size ** (-1 / (4 + data.width))
            least = max((_NARROWEST if distinct > 0.5 else _SEPARATING) * spacing, 1e-290)
            limits[:, column] = least, max(_WIDEST * extent, least), max(guess, least)
    return limits[0], limits[1], limits[2]


def _without_copies(data: Observations) -> Observations:
    """One weighted row for each x, if many rows are copies and no others are tied.

    A copy predicts its original perfectly, so on a bootstrap resample, or with counts on
    continuous data, leaving out one row at a time would choose to interpolate.
    """
    groups = data.groups
    if not _FEWEST_MERGED <= groups.totals.size <= _MOSTLY_DISTINCT * data.count:
        return data
    if np.diff(groups.y)[np.diff(groups.labels) == 0].any():
        return data
    return dataclasses.replace(groups.means, weights=groups.totals, count_weight=None)


def _thinned(data: Observations, rows: int) -> Observations:
    """`rows` observations spread evenly through the data."""
    groups = data.groups
    chosen, repeats = evenly_drawn(groups.weights / groups.single, rows)
    weights = None if data.weights is None else repeats * groups.single[chosen]
    return data.replace(groups.means.x[groups.labels[chosen]], groups.y[chosen], weights)


def _prediction_error(data: Observations, kernel: Kernel, degree: int) -> Score:
    groups = data.groups
    span = float(np.ptp(data.y)) or 1.0
    deviations = groups.y - np.average(groups.y, weights=groups.weights)

    def score(bandwidths: Floats) -> float:
        residuals = Smoother(data, kernel, bandwidths, degree).leave_one_out().residuals
        # Neither a point with an empty window nor one wild extrapolation should decide alone.
        np.copyto(residuals, deviations, where=np.isnan(residuals))
        errors = np.square(np.clip(residuals, -span, span, out=residuals) / span)
        return float(np.einsum("i,i", errors, groups.weights))

    return score


def _plug_in_risk(data: Observations, kernel: Kernel, degree: int, weight_type: str) -> Score:
    """The mean squared error over the data, were the pilot the truth.

    Unlike the asymptotic formula, it knows the bias at the edges and from an uneven design.
    """
    pilot, noise = _pilot(data, weight_type)
    ideal = data.replace(data.x, pilot, data.weights)
    groups = ideal.groups
    variances = groups.variances(1 / groups.weights if weight_type == "precision" else 1.0)
    if data.width == 1 and groups.totals.size > _RISK_ROWS:
        # The pilot is smooth, so a row can stand for its neighbours, with their mean's variance.
        chosen, repeats = evenly_drawn(groups.totals, _RISK_ROWS)
        weights = repeats * groups.totals.sum() / _RISK_ROWS
        variances = (variances * groups.totals)[chosen] / weights
        ideal = ideal.replace(groups.means.x[chosen], groups.means.y[chosen], weights)
        groups = ideal.groups
    chosen, repeats = evenly_drawn(groups.totals, _RISK_POINTS)
    t, truth = groups.means.x[chosen], groups.means.y[chosen]

    def score(bandwidths: Floats) -> float:
        fit = Smoother(ideal, kernel, bandwidths, degree).fit_with_variances(t, (variances,))
        return float(
            (repeats * (np.square(fit.estimates - truth) + noise * fit.variances[0])).sum()
        )

    return score


def _pilot(data: Observations, weight_type: str) -> tuple[Floats, float]:
    """A global polynomial's values and residual variance, in units of the range of y.

    Its variables are arctangents of the columns, so that outliers do not squeeze the rest.
    """
    groups, rows = data.groups, len(data.x)
    y = data.y / (float(np.ptp(data.y)) or 1.0)
    weights = np.ones(rows) if data.weights is None else data.weights
    size = rows
    if weight_type != "precision":
        # Rounded, so that equal weights and counts give a whole number.
        size = round(weights.sum() ** 2 / (groups.weights * groups.single).sum(), 6)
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
        return math.prod(table[powers] for table, powers in zip(tables, exponents.T, strict=True))  # type: ignore[return-value]

    parts = [slice(*ends) for ends in batches(rows, 1000 * len(exponents))]
    gram, products = np.zeros((len(exponents),) * 2), np.zeros(len(exponents))
    for part in parts:
        terms = design(part)
        gram += (terms * weights[part]) @ terms.T
        products += terms @ (weights[part] * y[part])
    # One factorisation gives the residuals of every leading set of terms. The ridge is for ties.
    factor = np.linalg.cholesky(gram + 1e-10 * gram[0, 0] * np.eye(len(gram)))
    scores = np.linalg.solve(factor, products)
    squares = np.maximum((weights * y * y).sum() - np.cumsum(scores**2), 1e-18 * gram[0, 0])
    sizes = np.arange(1, len(gram) + 1)
    free = np.maximum(size - sizes, 0.5)
    best = int((np.log(squares) + _PILOT_PENALTY * sizes / free).argmin())
    coef = np.linalg.solve(factor.T, np.where(sizes <= best + 1, scores, 0.0))
    pilot = np.concatenate([coef @ design(part) for part in parts])
    return pilot, float(squares[best] / gram[0, 0] * size / free[best])
