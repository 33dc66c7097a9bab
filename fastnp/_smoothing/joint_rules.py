"""Rules that choose one bandwidth for each column of a density's data.

The rules for one column are rescaled by the normal reference rule (Wand and Jones, 1995), or are
the start of a cross-validation of all columns together (Sain, Baggerly and Scott, 1994).
"""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from fastnp._core.columns import Columns
from fastnp._core.sample import Sample
from fastnp._core.spread import NORMAL_IQR, quantiles, standard_deviation
from fastnp._smoothing.bandwidth import checked_bandwidth
from fastnp._smoothing.circle import Circles, cut_at_gaps, cycle_shifts
from fastnp._smoothing.joint_search import affordable_rows, search_bandwidths, systematic_sample
from fastnp._smoothing.kernels import GAUSSIAN
from fastnp._smoothing.points import Points
from fastnp._smoothing.rules import rule_bandwidth
from fastnp._smoothing.ties import resolution
from fastnp._smoothing.tree import PointTree, pair_work
from fastnp._types import Floats

# Values are clipped at this many robust scales before their correlations are taken.
_CLIP = 4.0
# Collinear columns have no density, so correlations count only up to about 0.999.
_LEAST_EIGENVALUE = 1e-3
# Cross-validation stays within this factor of the plug-in bandwidths.
_SEARCH_SPAN = 20.0
_WIDEST_IN_PERIODS = 0.25
# A leave-one-out sum under this share of the row's own term is rounding.
_ROUNDING = 1e-10
# The most nats that an isolated row can cost the likelihood, beyond being its own neighbour.
_MOST_SURPRISE = 20.0


def column_bandwidths(sample: Sample, rule: str, circles: Circles = ()) -> Floats:
    """The standard deviations that one of `RULES` gives, for any number of columns."""
    sample, circles = cut_at_gaps(sample, circles), circles or (None,) * sample.columns.width
    width, size = sample.columns.width, sample.effective_size
    if width == 1:
        return np.array([rule_bandwidth(sample, rule, Points.of(sample), circles[0])])
    if (sample.low == sample.high).any():
        label = sample.columns.labels[int((sample.low == sample.high).argmax())]
        raise ValueError(
            f"column {label!r} of x has only one distinct value, so bandwidth={rule!r} has no "
            "spread to go by; drop the column, or give bandwidth as numbers"
        )
    columns = [columns_of(sample, column) for column in range(width)]
    marginal = "auto" if rule in ("lscv", "mlcv") else rule
    bandwidths = np.array(
        [
            rule_bandwidth(one, marginal, Points.of(one), circle)
            for one, circle in zip(columns, circles, strict=True)
        ]
    )
    bandwidths *= _normal_reference(size, np.ones(width)) / _normal_reference(size, np.ones(1))
    if marginal == "auto":
        # A column alone shows several modes, but not a narrow ridge; correlations show the ridge.
        ridge = map(_resolved, columns, _allowing_for_correlation(columns))
        bandwidths = np.minimum(bandwidths, list(ridge))
    if rule in ("lscv", "mlcv"):
        bandwidths = _cross_validate(sample, columns, rule, bandwidths, circles)
    return np.array([checked_bandwidth(value) for value in bandwidths])


def columns_of(sample: Sample, first: int, count: int = 1) -> Sample:
    """Some adjacent columns, as a sample."""
    part = slice(first, first + count)
    x, low, high = np.ascontiguousarray(sample.x[:, part]), sample.low[part], sample.high[part]
    return dataclasses.replace(sample, x=x, low=low, high=high, columns=Columns(count))


def _resolved(column: Sample, bandwidth: float) -> float:
    """`bandwidth`, or half the step that the column was rounded to if that is more."""
    return max(bandwidth, resolution(column, Points.of(column)) / 2)


def _normal_reference(size: float, eigenvalues: Floats) -> float:
    """The best bandwidth, in standard deviations, for normal data with these correlations."""
    width, precisions = eigenvalues.size, 1 / eigenvalues
    curvature = 2 * np.square(precisions).sum() + precisions.sum() ** 2
    log_power = math.log(4 * width / size / curvature) + np.log(eigenvalues).sum() / 2
    return math.exp(log_power / (width + 4))


def _allowing_for_correlation(columns: list[Sample]) -> Floats:
    weights, size = columns[0].weights, columns[0].effective_size
    scores, scales = np.empty((len(columns), columns[0].n)), np.empty(len(columns))
    for place, column in enumerate(columns):
        lower, median, upper = quantiles(column.values, (0.25, 0.5, 0.75), weights, size)
        deviation = standard_deviation(column)
        scales[place] = scale = min(deviation, (upper - lower) / NORMAL_IQR) or deviation
        row = np.clip(column.values, median - _CLIP * scale, median + _CLIP * scale)
        row -= median
        row /= scale
        np.subtract(row, np.average(row, weights=weights), out=scores[place])
    weighted = scores if weights is None else scores * (weights / weights.max())
    covariance = np.einsum("ji,ki->jk", weighted, scores)
    deviations = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    eigenvalues = np.linalg.eigvalsh(covariance / deviations / deviations[:, None])
    return scales * _normal_reference(size, np.maximum(eigenvalues, _LEAST_EIGENVALUE + 1 / size))


def _cross_validate(
    sample: Sample, columns: list[Sample], rule: str, guess: Floats, circles: Circles
) -> Floats:
    x, width = sample.x, len(columns)
    weights = np.ones(sample.n) if sample.weights is None else sample.weights
    left_out = np.ones(sample.n) if sample.weight_type == "frequency" else weights
    counts, rows = weights / left_out, affordable_rows(width, 2 * pair_work(width, 1))
    shrinkage = min(rows / counts.sum(), 1.0) ** (1 / (width + 4))
    if shrinkage < 1:
        order = np.lexsort((weights, *x.T))
        chosen, repeats = systematic_sample(counts[order], rows)
        x, left_out = x[order[chosen]], left_out[order[chosen]]
        weights = repeats * left_out
    weights, left_out = weights / weights.sum(), left_out / weights.sum()
    start = guess / shrinkage
    tree = PointTree(x, weights, start)
    values = tree.arrange(weights)

    # The search stays narrow enough for the next cycles to be all that count.
    shifts = cycle_shifts(circles, np.zeros(width))
    widest = np.array(
        [circle.period * _WIDEST_IN_PERIODS if circle else np.inf for circle in circles]
    )

    def sums(bandwidths: Floats) -> Floats:
        parts = (tree.sums(GAUSSIAN, bandwidths, values, x + shift) for shift in shifts)
        return np.sum([relative[:, 0, 0] * np.exp(logs) for relative, logs in parts], axis=0)

    def score(bandwidths: Floats) -> float:
        log_volume = np.log(bandwidths / start).sum()
        own = (GAUSSIAN(shifts / bandwidths) / GAUSSIAN.height).prod(axis=1).sum()
        others = sums(bandwidths) - own * left_out
        others = np.where(others > _ROUNDING * left_out, others, 0.0) / np.maximum(
            1 - left_out, _ROUNDING
        )
        if rule == "lscv":
            square = sums(math.sqrt(2) * bandwidths) * 2 ** (-width / 2)
            return float((weights * (square - 2 * others)).sum() * np.exp(-log_volume))
        with np.errstate(divide="ignore"):
            logs = np.maximum(np.log(others) - log_volume, -math.log(rows) - _MOST_SURPRISE)
        return -float((weights * logs).sum())

    floor = np.array(list(map(_resolved, columns, guess / _SEARCH_SPAN)))
    low, high = np.maximum(start / _SEARCH_SPAN, floor), np.maximum(start * _SEARCH_SPAN, floor)
    low, high = np.minimum(low, widest), np.minimum(high, widest)
    best = search_bandwidths(score, np.clip(start, low, high), low, high)
    # Copies of rows make a score fall without end as every bandwidth shrinks.
    return guess if np.allclose(best / low, 1) else np.maximum(shrinkage * best, floor)
