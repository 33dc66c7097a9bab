"""The influence of units on a statistic: its skewness for BCa, and its variance to studentize."""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.compiler.build import helper, loop, prange
from fastnp._types import Floats, Ints


@loop(writes="out")
def jackknife_moments(
    deleted: Floats, estimate: Floats, strata: Ints, copies: Ints, design: Floats, out: Floats
) -> None:
    """Fill `out[value]` from `deleted[value, fold]`, with the largest change and sums in its units.

    In a stratum of g folds, u = (1 - 1/g)(mean - deleted) and v = Σu². `design[stratum]` holds its
    units m, the strata that it stands for, and the multiple of v by which its resamples vary.
    With k = m/(m - 1), the sums are of v, Σu³, that variance, kv, (kv)²/(m + 1) and
    k²(Σu⁴ - 3v²/g). `copies` is empty if all are 1. An undefined deletion is passed over.
    """
    for value in range(estimate.size):
        largest = 0.0
        for fold in range(deleted.shape[1]):
            change = abs(deleted[value, fold] - estimate[value])
            largest = max(largest, change) if math.isfinite(change) else largest
        for stratum in range(strata.size - 1 if largest > 0 else 0):
            count = total = squares = cubes = fourths = 0.0
            for fold in range(strata[stratum], strata[stratum + 1]):
                change = deleted[value, fold] - estimate[value]
                if math.isfinite(change):
                    repeats = copies[fold] if copies.size else 1
                    count, total = count + repeats, total + repeats * (change / largest)
            if count < 2:
                continue
            mean, shrinkage = total / count, 1 - 1 / count
            for fold in range(strata[stratum], strata[stratum + 1]):
                u = shrinkage * (mean - (deleted[value, fold] - estimate[value]) / largest)
                if math.isfinite(u):
                    term = (copies[fold] if copies.size else 1) * u * u
                    squares, cubes, fourths = (
                        squares + term,
                        cubes + term * u,
                        fourths + term * u * u,
                    )
            units, weight = design[stratum, 0], design[stratum, 1]
            k = units / (units - 1)
            out[value, 1] += weight * squares
            out[value, 2] += weight * cubes
            out[value, 3] += weight * squares * design[stratum, 2]
            out[value, 4] += weight * squares * k
            out[value, 5] += weight * (squares * k) ** 2 / (units + 1)
            out[value, 6] += weight * k * k * (fourths - 3 * squares * squares / count)
        out[value, 0] = largest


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
