"""The jackknife: Efron's (1987) acceleration for BCa, and how well the standard error is known.

A named statistic deletes each unit in turn. A function deletes folds of units, as in Kott's (2001)
delete-a-group jackknife, and a time series deletes blocks, as in Künsch's (1989).
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fastnp._bootstrap.expansion import degrees_of_freedom
from fastnp._bootstrap.schemes import Stationary, starts_of
from fastnp._bootstrap.statistic import Statistic
from fastnp._loops.resampling.influence import jackknife_moments
from fastnp._types import Floats, Ints

# A function's jackknife costs a fiftieth of its resampling, within these numbers of calls. With g
# folds the acceleration is off by about 0.4 / g, which moves an end less than resampling does.
_LEAST_CALLS, _MOST_CALLS = 200, 2000
# The fewest folds whose skewness is not always zero.
_LEAST_FOLDS = 3
# A block is deleted in this many pieces, whose correlation tells what blocks miss of the variance.
_PIECES = 4
# Blocks are taken to catch at least this share of the variance.
_LEAST_CAUGHT = 0.25


class Spread(NamedTuple):
    """What the jackknife says of each value of a statistic."""

    acceleration: Floats
    shared_acceleration: Floats  # of a contrast, if its two samples had one law
    error: Floats  # the standard error
    widening: Floats  # the same, over the standard deviation of the replicates
    df: Floats
    normal_df: Floats  # if influence values had no excess kurtosis
    units: float  # rows, clusters or blocks, in all


class _Folds(NamedTuple):
    strata: Ints  # stratum h has the folds from `strata[h]` to `strata[h + 1]`
    of_unit: Ints | None = None  # as `Statistic.deleted` takes them
    kept: Any = slice(None)  # which of the scheme's strata these are
    stratum_weights: Any = 1.0  # inverse inclusion probabilities


@np.errstate(all="ignore")
def jackknife(statistic: Statistic, n_resamples: int) -> Spread:
    """From the influence values u of all strata and samples; a is Σu³ / (6 (Σu²)^1.5)."""
    calls = min(max((n_resamples + 1) // 50, _LEAST_CALLS), _MOST_CALLS)
    each = [_moments(statistic, scheme, calls) for scheme in statistic.schemes]
    units, free = np.array([sizes for _, *sizes in each]).T[..., None]
    moments, apart = np.stack([m for m, _, _ in each], 1), len(each) == len(statistic.sides) == 2
    return spread_of(moments, units, free, statistic.rounding, apart)


@np.errstate(all="ignore")
def spread_of(
    moments: Floats, units: Floats, free: Floats, rounding: Floats, apart: bool = False
) -> Spread:
    """From `_moments`, with a row for each scheme. `apart` is for a contrast of two samples."""
    largest, squares, cubes, drawn, unbiased, welch, fourths = moments
    # Welch's (1947) degrees of freedom, which allow for the noise in the strata's variances.
    normal_df = np.maximum(np.fmin(unbiased**2 / welch - 2, free), 1)
    df = degrees_of_freedom(units, normal_df, np.fmax(fourths / unbiased**2, 0))
    skews = np.where(squares > 0, cubes / squares**1.5, 0)

    unit = largest.max(axis=0)
    scales = np.square(largest / unit)
    variance = (scales * unbiased).sum(axis=0)
    # Where no deletion changes the value, as with a tied median, the design alone decides.
    varies = (unit > rounding / 2) & (variance > 0)
    shares = np.where(varies, scales * unbiased / variance, 1 / len(units))
    caught = np.where(varies & (unbiased > 0), drawn / unbiased, free / units)
    parts = scales * squares / (scales * squares).sum(axis=0)
    shared = np.zeros(unit.size)
    if apart:
        signed = np.array([[1], [-1]]) * units**1.5
        skewness = (signed * skews).sum(axis=0) / units.sum()
        shared = skewness * (signed / units**3.5).sum() / (6 * (1 / units).sum() ** 1.5)
    return Spread(
        np.where(varies, (parts**1.5 * skews).sum(axis=0) / 6, 0),
        shared,
        np.where(varies, unit * np.sqrt(variance), 0),
        (shares * caught).sum(axis=0) ** -0.5,
        1 / (shares**2 / df).sum(axis=0),
        1 / (shares**2 / normal_df).sum(axis=0),
        float(units.sum()),
    )


def _moments(statistic: Statistic, scheme: Any, calls: int) -> tuple[Floats, float, float]:
    """The columns of `jackknife_moments`, the units, and those that the strata leave free."""
    is_function = statistic.work == math.inf  # the others delete every unit in linear time
    most, estimate = calls if is_function else scheme.size, statistic.estimate
    if isinstance(scheme, Stationary):
        deleted, caught = _without_blocks(statistic, scheme, most)
        units = max(2.0, scheme.size / scheme.block_length)
        strata, design, free = np.array([0, len(deleted)]), np.array([[units, 1, 1]]), units - 1
    else:
        folds = _folds(scheme, most)
        strata, deleted = folds.strata, statistic.deleted(scheme, folds.of_unit)
        edges = starts_of(scheme.copies)[scheme.strata] if scheme.copies.size else scheme.strata
        design = np.ones((edges.size - 1, 3))
        design[:, 0] = edges[1:] - edges[:-1]
        if scheme.small_strata:  # the bootknife's variance is already unbiased
            small = design[-scheme.small_strata :]
            small[:, 2] = small[:, 0] / (small[:, 0] - 1)
        units, free = float(scheme.draws), float(scheme.draws - len(design))
        design = design[folds.kept]
        design[:, 1] = folds.stratum_weights
    moments, table = np.zeros((estimate.size, 7)), np.ascontiguousarray(deleted.T)
    jackknife_moments(table, estimate, strata, scheme.copies, design, moments)
    if isinstance(scheme, Stationary):
        moments[:, 3] = moments[:, 4] * caught
    return moments.T, units, free


def _without_blocks(statistic: Statistic, scheme: Stationary, most: int) -> tuple[Floats, Floats]:
    """The values without each block, and the share of the variance that resamples catch.

    Resamples keep a covariance at lag k with chance (1 - 1/length)^k. What that loses is found
    for an AR(1) fit to the pieces, as in Andrews and Monahan's (1992) prewhitening.
    """
    size, length = scheme.size, scheme.block_length
    blocks = min(most, max(2, round(size / length)))
    pieces = min(_PIECES, most // blocks, size // blocks)
    count = blocks * pieces
    changes = statistic.deleted(scheme, np.arange(size) * count // size) - statistic.estimate
    centred = changes - changes.mean(axis=0)
    centred /= np.abs(centred).max(axis=0)
    correlation = np.fmax((centred[1:] * centred[:-1]).sum(axis=0) / (centred**2).sum(axis=0), 0)
    kept = correlation * (1 - 1 / length) ** (size / count)
    caught = (1 + kept) / (1 - kept) * (1 - correlation) / (1 + correlation)
    caught -= (2 * length - 1) / size  # for centring on the sample's own mean
    deleted = statistic.estimate + changes.reshape(blocks, pieces, -1).sum(axis=1)
    return deleted, np.maximum(caught, _LEAST_CAUGHT)


def _folds(scheme: Any, most: int) -> _Folds:
    size = scheme.size
    if size <= most:
        return _Folds(scheme.strata)
    sizes = np.diff(scheme.strata)
    counts = np.minimum(sizes, np.maximum(_LEAST_FOLDS, sizes * most // size))
    # Where small strata are too many to delete from each, every so many stand for the rest.
    is_small = counts <= _LEAST_FOLDS
    step = 1 + counts[is_small].sum() // most
    is_kept = ~is_small | (np.cumsum(is_small) % step == 0)
    stratum = np.repeat(np.arange(sizes.size), sizes)
    # Folds are dealt at random, since neighbouring rows may be alike.
    dealt = np.argsort(stratum + np.random.default_rng(scheme.key).random(size) / 2)
    of_unit = starts_of(np.where(is_kept, counts, 0))[stratum] + dealt % counts[stratum]
    return _Folds(
        starts_of(counts[is_kept]),
        np.where(is_kept[stratum], of_unit, -1),
        is_kept,
        np.where(is_small[is_kept], float(step), 1.0),
    )
