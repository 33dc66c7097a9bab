"""The influence of units on a statistic: its skewness for BCa, and its variance to studentize."""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.compiler.build import helper, loop, prange
from fastnp._types import Floats, Ints


@loop(writes="out")
def add_jackknife_moments(
    deleted: Floats,
    estimate: Floats,
    strata: Ints,
    copies: Ints,
    stratum_weights: Floats,
    out: Floats,
) -> None:
    """Update max|u|, Σ(u/max|u|)² and Σ(u/max|u|)³ with each row of `deleted[value, fold]`.

    In a stratum of m folds, u = (1 - 1/m)(mean - deleted). `copies` and `stratum_weights` are
    empty if all are 1. A fold whose deletion is undefined is passed over.
    """
    for value in range(estimate.size):
        largest, squares, cubes = out[value, 0], out[value, 1], out[value, 2]
        for stratum in range(strata.size - 1):
            count = total = 0.0
            for fold in range(strata[stratum], strata[stratum + 1]):
                change = deleted[value, fold] - estimate[value]
                if math.isfinite(change):
                    repeats = copies[fold] if copies.size else 1
                    count, total = count + repeats, total + repeats * change
            mean, shrinkage = total / count, 1 - 1 / count
            factor = stratum_weights[stratum] if stratum_weights.size else 1.0
            for fold in range(strata[stratum], strata[stratum + 1]):
                influence = shrinkage * (mean - (deleted[value, fold] - estimate[value]))
                if influence == 0 or not math.isfinite(influence):
                    continue
                if abs(influence) > largest:  # so that no unit of measure overflows a cube
                    ratio, largest = largest / abs(influence), abs(influence)
                    squares, cubes = squares * ratio * ratio, cubes * ratio * ratio * ratio
                share = influence / largest
                term = factor * (copies[fold] if copies.size else 1) * share * share
                squares, cubes = squares + term, cubes + term * share
        out[value, 0], out[value, 1], out[value, 2] = largest, squares, cubes


@loop(writes="out")
def add_outer(slopes: Floats, terms: Floats, out: Floats) -> None:
    """Add `slopes[resample] * terms[unit]` to `out[resample, unit]`."""
    for place in range(slopes.size):
        slope = slopes[place]
        for unit in range(terms.size):
            out[place, unit] += slope * terms[unit]


@loop(writes="out")
def add_scores(
    values: Floats, units: Ints, copies: Ints, limits: Floats, slopes: Floats, out: Floats
) -> None:
    """Add to `out[resample, unit]` a slope times the scores of its rows.

    A score is the side of one limit that a value lies on, or the value clipped to two limits.
    """
    for place in prange(slopes.size):
        low, high, slope = limits[place, 0], limits[place, -1], slopes[place]
        for row in range(values.size):
            if limits.shape[1] == 1:
                score = float((values[row] > low) - (values[row] < low))
            else:
                score = min(max(values[row], low), high) - low
            out[place, np.uint64(units[row])] += slope * copies[row] * score


@loop(writes="variances")
def stratified_variances(strata: Ints, weights: Ints, influence: Floats, variances: Floats) -> None:
    """Estimate from `weights[resample]` the variance of the sum of `influence[resample]`."""
    for place in prange(weights.shape[0]):
        variances[place] = _stratified(strata, weights[place], influence[place])


@helper()
def _stratified(strata: Ints, weights: Ints, values: Floats) -> float:
    variance = 0.0
    for stratum in range(strata.size - 1):
        first, end = strata[stratum], strata[stratum + 1]
        while first < end - 1 and weights[first] == 0:
            first += 1
        # About a value that was drawn, so that a constant resample gives exactly 0.
        origin, draws, total, squares = values[first], 0, 0.0, 0.0
        for unit in range(np.uint64(first), np.uint64(end)):
            deviation = values[unit] - origin
            draws += weights[unit]
            total += weights[unit] * deviation
            squares += weights[unit] * deviation * deviation
        variance += max(draws * squares - total * total, 0.0) / max(draws - 1.0, 1.0)
    return variance


@loop(writes="variances")
def block_variances(rows: Ints, influence: Floats, variances: Floats) -> None:
    """The same from `rows[resample]`: the squares of the centred sums over runs of rows."""
    size = rows.shape[1]
    for place in prange(rows.shape[0]):
        origin, mean = influence[place, rows[place, 0]], 0.0
        for draw in range(size):
            mean += influence[place, np.uint64(rows[place, draw])] - origin
        mean, run, squares, last = mean / size, 0.0, 0.0, np.int64(-1)
        for draw in range(size):
            row = np.int64(rows[place, draw])
            if row != last + 1 and row != last + 1 - size:
                squares, run = squares + run * run, 0.0
            run, last = run + (influence[place, np.uint64(row)] - origin - mean), row
        variances[place] = squares + run * run
