"""Bandwidths for regression, by leave-one-out cross-validation (Härdle and Marron, 1985)."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

from fastnp._regression.kernel.observations import Observations
from fastnp._regression.kernel.periodic import WIDEST_IN_PERIODS, make_smoother
from fastnp._regression.kernel.plug_in import plug_in_risk
from fastnp._smoothing.bandwidth import LEAST_BANDWIDTH, MOST_BANDWIDTH
from fastnp._smoothing.joint_search import (
    affordable_rows,
    refine_bandwidths,
    search_bandwidths,
    systematic_sample,
)
from fastnp._smoothing.kernels import Kernel
from fastnp._smoothing.tree import pair_work
from fastnp._types import Floats

Score = Callable[[Floats], float]

# The share of distinct values on each side that does not count towards a column's extent,
# when there are at least so many.
_TRIMMED, _FEWEST_TRIMMED = 0.02, 6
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


def select_bandwidths(
    data: Observations, kernel: Kernel, degree: int, rule: str, weight_type: str
) -> Floats:
    """The bandwidth of each column by `rule`, which is "cv" or "plugin"."""
    low, high, start = _limits(data)
    if data.circles:
        periods = np.array([circle.period if circle else np.inf for circle in data.circles])
        low, high, start = np.minimum((low, high, start), WIDEST_IN_PERIODS[degree] * periods)
    data = dataclasses.replace(data, scales=start)
    if rule == "plugin":
        risk = plug_in_risk(data, kernel, degree, weight_type)
        return search_bandwidths(risk, start, low, high, coarse=True)
    data = _without_copies(data)
    distinct, score = data.groups.totals.size, _prediction_error(data, kernel, degree)
    sums = 2 * len(make_smoother(data, kernel, start, degree).terms.products.exponents)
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
            trim = int(_TRIMMED * halves.size + 0.9) if halves.size >= _FEWEST_TRIMMED else 0
            extent = min(2 * float(halves[-1 - trim] - halves[trim]), MOST_BANDWIDTH)
            # The usual gap if x is continuous; the more of it is tied, the nearer the least gap.
            distinct = halves.size / data.count
            spacing = min(2 * float(np.quantile(np.diff(halves), distinct / 2)), extent)
            guess = extent / 4 * halves.size ** (-1 / (4 + data.width))
            least = max((_NARROWEST if distinct > 0.5 else _SEPARATING) * spacing, LEAST_BANDWIDTH)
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
    chosen, repeats = systematic_sample(groups.weights / groups.observation_weights, rows)
    weights = None if data.weights is None else repeats * groups.observation_weights[chosen]
    return data.replace(groups.means.x[groups.labels[chosen]], groups.y[chosen], weights)


def _prediction_error(data: Observations, kernel: Kernel, degree: int) -> Score:
    groups = data.groups
    span = float(np.ptp(data.y)) or 1.0
    deviations = groups.y - np.average(groups.y, weights=groups.weights)

    def score(bandwidths: Floats) -> float:
        residuals = make_smoother(data, kernel, bandwidths, degree).leave_one_out().residuals
        # Neither a point with an empty window nor one wild extrapolation should decide alone.
        np.copyto(residuals, deviations, where=np.isnan(residuals))
        errors = np.square(np.clip(residuals, -span, span, out=residuals) / span)
        return float(np.einsum("i,i", errors, groups.weights))

    return score
