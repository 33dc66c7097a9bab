"""Efron's (1987) acceleration for BCa, by the jackknife.

A named statistic deletes each unit in turn. A function deletes folds of units, as in Kott's (2001)
delete-a-group jackknife, and a time series deletes blocks, as in Künsch's (1989).
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fastnp._bootstrap.schemes import Stationary, starts_of
from fastnp._bootstrap.statistic import Statistic
from fastnp._loops.resampling.influence import add_jackknife_moments
from fastnp._types import Floats, Ints

# A function's jackknife costs a fiftieth of its resampling, within these numbers of calls. With g
# folds the acceleration is off by about 0.4 / g, which moves an end less than resampling does.
_LEAST_CALLS, _MOST_CALLS = 200, 2000
# The fewest folds whose skewness is not always zero.
_LEAST_FOLDS = 3


class _Folds(NamedTuple):
    strata: Ints  # stratum h has the folds from `strata[h]` to `strata[h + 1]`
    of_unit: Ints | None = None  # as `Statistic.deleted` takes them
    stratum_weights: Floats = np.empty(0)  # inverse inclusion probabilities, if not 1


def acceleration(statistic: Statistic, n_resamples: int) -> list[float]:
    """Σu³ / (6 (Σu²)^1.5), for the jackknife's influence values u over all strata and samples."""
    calls = min(max((n_resamples + 1) // 50, _LEAST_CALLS), _MOST_CALLS)
    moments = np.zeros((statistic.estimate.size, 3))
    for scheme in statistic.schemes:
        is_function = statistic.work == math.inf  # the others delete every unit in linear time
        folds = _folds(scheme, calls if is_function else scheme.size)
        deleted = np.ascontiguousarray(statistic.deleted(scheme, folds.of_unit).T)
        add_jackknife_moments(
            deleted, statistic.estimate, folds.strata, scheme.copies, folds.stratum_weights, moments
        )
    each = zip(moments.tolist(), statistic.rounding.tolist(), strict=True)
    return [
        cubes / (6 * squares**1.5) if largest > rounding / 2 else 0.0
        for (largest, squares, cubes), rounding in each
    ]


def _folds(scheme: Any, most: int) -> _Folds:
    size = scheme.size
    if isinstance(scheme, Stationary):
        count = min(most, max(2, round(size / scheme.block_length)))
        return _Folds(np.array([0, count]), np.arange(size) * count // size)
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
        np.where(is_small[is_kept], float(step), 1.0),
    )
