"""Tied values, which a bandwidth rule would take for fine detail: rounding, and point masses."""

from __future__ import annotations

import dataclasses
import functools
import math
import sys

import numpy as np

from fastnp._core.sample import Sample
from fastnp._core.spread import quantiles
from fastnp._loops.arrays.search import step_function
from fastnp._loops.kernels.plug_in import ARITHMETIC_NOISE, LEAST_MASS, PAIRS_A_ROW
from fastnp._smoothing.points import Points
from fastnp._types import Bools, Floats, Ints

# A few operations round a value by at most this share of itself.
_ROUNDING = 8 * sys.float_info.epsilon
# With fewer distinct values, the data is discrete, and has no smooth part to choose h for.
_FEWEST_VALUES = 10
# A point mass has twice its neighbours' count and this many standard errors more. It is no whole
# number, so that no rounding of counts can decide.
_STANDARD_ERRORS = 3.1
# A subsample of 16·√n rows holds about 32 rows of such a mass, so it is sure to have 12 ties.
_SUBSAMPLE, _FEWEST_TIES = 16, 12


def smooth_part(sample: Sample, points: Points) -> tuple[Sample, Points, float]:
    """The sample and its points with no point masses, and their `resolution`."""
    if not _has_ties(sample):
        return sample, points, 0.0
    if rest := _without_point_masses(sample, points):
        sample, points = rest, Points.of(rest)
    return sample, points, resolution(sample, points)


def resolution(sample: Sample, points: Points) -> float:
    """The step that tied data was rounded to, or 0 if few values are tied.

    It is the median gap between distinct values. A gap weighs as its lighter end does, so that
    neither a sparse tail nor one heavy value decides it.
    """
    if points.low == points.high or not _has_ties(sample):
        return 0.0
    values, mass = _distinct(points)
    # The level and size pick the lower of two middle gaps, which an outlier cannot be.
    half_gaps, weights = np.diff(values / 2), np.minimum(mass[1:], mass[:-1])
    return 2 * float(quantiles(half_gaps, [0.5 - 1e-9], weights, size=1e12)[0])


@np.errstate(over="ignore")
def with_exact_ties(sample: Sample) -> Sample:
    """The sample with values that only rounding tells apart, such as 0.1 + 0.2 and 0.3, made equal.

    A polynomial would otherwise take its slope from the difference between them.
    """
    some, _ = _subsample(sample.x)
    noise = ARITHMETIC_NOISE * sample.high - ARITHMETIC_NOISE * sample.low

    def differ_by_rounding(lower: Floats, upper: Floats, noise: Floats) -> Bools:
        return upper - lower <= np.minimum(_ROUNDING * np.abs(upper), noise)

    blurred = (differ_by_rounding(some[:-1], some[1:], noise) & (some[:-1] < some[1:])).any(axis=0)
    if not blurred.any():
        return sample
    x = sample.x.copy()
    for column in np.flatnonzero(blurred):
        values, places = np.unique(x[:, column], return_inverse=True)
        starts = np.append(True, ~differ_by_rounding(values[:-1], values[1:], noise[column]))
        least = values[starts][starts.cumsum() - 1]
        near = differ_by_rounding(least, values, noise[column])
        x[:, column] = np.where(near, least, values)[places]
    return dataclasses.replace(sample, x=x, high=x.max(axis=0))


def point_masses(counts: Floats | Ints) -> tuple[Ints, Floats]:
    """Which counts, of distinct values in order, tower over their neighbours; and those heights."""
    heavy = np.flatnonzero(counts > LEAST_MASS)
    # The second heaviest of four neighbours, so that two masses side by side hide neither.
    beside = np.sort(np.pad(counts, 2)[np.add.outer(heavy, (0, 1, 3, 4))])[:, -2].astype(float)
    towers = counts[heavy] > 2 * beside + _STANDARD_ERRORS * np.sqrt(beside)
    return heavy[towers], beside[towers]


def masses_matter(shares: Floats, size: float) -> bool:
    """Whether point masses with these shares of `size` observations would mislead a rule."""
    return bool(np.square(shares).sum() >= PAIRS_A_ROW / size)


def _without_point_masses(sample: Sample, points: Points) -> Sample | None:
    """The sample with each value that towers over its neighbours cut down to their height.

    Exact zeros, a cap, a code for "missing" and heaps on round numbers are such values. The answer
    is `None` if they are too light to matter.
    """
    (values, mass), size = _distinct(points), sample.effective_size
    per_row = points.mass / size
    places, beside = point_masses(mass / per_row)
    if values.size < _FEWEST_VALUES or not masses_matter(mass[places] / points.mass, size):
        return None
    edges = np.append(values, np.inf)[np.add.outer(places, (0, 1)).ravel()]
    kept = step_function(edges, np.resize([1.0, 0.0], edges.size + 1), points.x) > 0
    # A count stands for its rows, but Kish's size needs the rows themselves.
    rows = np.maximum(np.rint(beside * (not _is_counted(sample))), 1).astype(np.int64)
    x, weights = np.append(points.x[kept], values[places].repeat(rows)), points.vectors[0]
    if weights is not None:
        weights = np.append(weights[kept] / per_row, (beside / rows).repeat(rows))
    return dataclasses.replace(sample, x=x[:, None], weights=weights)


def _is_counted(sample: Sample) -> bool:
    return sample.weight_type == "frequency" and sample.total_weight > sample.n


def _has_ties(sample: Sample) -> bool:
    """Whether there may be enough to affect a rule. Large data is not sorted to learn that."""
    if _is_counted(sample):
        return True
    some, stride = _subsample(sample.values)
    return bool(some.size - 1 - np.count_nonzero(_rises(some)) >= min(stride, _FEWEST_TIES))


def _subsample(x: Floats) -> tuple[Floats, int]:
    """Sorted values of each column from about one row in `stride`, and that stride."""
    stride = max(1, math.isqrt(len(x)) // _SUBSAMPLE)
    return np.sort(x if stride == 1 else x[_random_rows(len(x), stride)], axis=0), stride


@functools.lru_cache(maxsize=8)
def _random_rows(size: int, stride: int) -> Ints:
    """About one row in `stride`. Even steps would miss the ties of sorted or periodic data."""
    rows = np.random.default_rng(0).geometric(1 / stride, size // stride).cumsum() - 1
    return rows[rows < size]


def _distinct(points: Points) -> tuple[Floats, Floats]:
    """The values that differ by more than noise, in order, and the mass at each."""
    points.prefers_sorted = True
    x, mass = points.sorted.x, points.sorted.vectors()[0]
    if (rises := _rises(x)).all():
        return x, mass
    starts = np.flatnonzero(np.append(True, rises))
    return x[starts], np.add.reduceat(mass, starts)


def _rises(ordered: Floats) -> Bools:
    last = ordered.size - 1
    noise = ARITHMETIC_NOISE * ordered[3 * last // 4] - ARITHMETIC_NOISE * ordered[last // 4]
    with np.errstate(over="ignore"):
        return ordered[1:] - ordered[:-1] > noise
