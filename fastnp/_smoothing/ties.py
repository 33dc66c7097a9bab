"""Tied values, which a bandwidth rule would take for fine detail: rounding, and point masses."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from fastnp._core.sample import Sample
from fastnp._smoothing.points import Points
from fastnp._types import Floats, Ints

# Values this close, as a share of their spread, differ only as 0.1 + 0.2 does from 0.3.
_ARITHMETIC_NOISE = 1e-11
# With fewer distinct values, the data is discrete, and has no smooth part to choose h for.
_FEWEST_VALUES = 10
# Point masses start to shrink h, by a tenth, once they hold this many pairs for each row.
_PAIRS_A_ROW = 4.0
# A subsample of 16·√n rows holds about 32 rows of such a mass, so it cannot have under 6 ties.
_SUBSAMPLE, _FEWEST_TIES = 16, 6


def resolution(points: Points, repeated: bool = False) -> float:
    """The step that tied data was rounded to, or 0 if no value is tied or `repeated` by a count.

    It is the median gap between distinct values. A gap weighs as its lighter end does, so that
    neither a sparse tail nor one heavy value decides it.
    """
    values, mass = _distinct(points)
    if values.size == 1 or (values.size == points.x.size and not repeated):
        return 0.0
    half_gaps = np.diff(values / 2)
    order = half_gaps.argsort()
    weight = np.minimum(mass[1:], mass[:-1])[order].cumsum()
    return 2 * float(half_gaps[order[weight.searchsorted(weight[-1] * (0.5 - 1e-9))]])


def without_point_masses(sample: Sample, points: Points) -> Sample | None:
    """The sample with each value that towers over its neighbours cut down to the heavier of them.

    Exact zeros, a cap, a code for "missing" and heaps on round numbers are such values. The answer
    is `None` if they are too light to matter, and clean data is not sorted to learn that.
    """
    counted = sample.weight_type == "frequency"
    some = np.sort(points.x[:: max(1, math.isqrt(sample.n) // _SUBSAMPLE)])
    if not counted and some.size - _run_starts(some).size < _FEWEST_TIES:
        return None
    (values, mass), size = _distinct(points), sample.effective_size
    per_row = points.mass / size
    counts = np.concatenate(([0.0], mass / per_row, [0.0]))
    counts, beside = counts[1:-1], np.maximum(counts[:-2], counts[2:])
    towers = np.flatnonzero(counts > 2 * beside + 3.1 * np.sqrt(np.maximum(beside, 1)))
    if values.size < _FEWEST_VALUES or np.square(counts[towers] / size).sum() < _PAIRS_A_ROW / size:
        return None
    edges = np.append(values, np.inf)[np.add.outer(towers, (0, 1)).ravel()]
    kept = edges.searchsorted(points.x, "right") & 1 == 0
    weights = np.ones(sample.n) if points.vectors[0] is None else points.vectors[0] / per_row
    rows = np.maximum(np.rint(beside[towers] * (not counted)), 1).astype(np.int64)
    return dataclasses.replace(
        sample,
        x=np.append(points.x[kept], values[towers].repeat(rows))[:, None],
        weights=np.append(weights[kept], (beside[towers] / rows).repeat(rows)),
    )


def _distinct(points: Points) -> tuple[Floats, Floats]:
    """The values that differ by more than noise, in order, and the mass at each."""
    starts = _run_starts(points.sorted.x)
    return points.sorted.x[starts], np.add.reduceat(points.sorted.vectors()[0], starts)


def _run_starts(ordered: Floats) -> Ints:
    halves, last = ordered / 2, ordered.size - 1  # so that no difference overflows
    noise = _ARITHMETIC_NOISE * (halves[3 * last // 4] - halves[last // 4])
    return np.flatnonzero(np.append(True, halves[1:] - halves[:-1] > noise))
