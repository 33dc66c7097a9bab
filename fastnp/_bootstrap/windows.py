"""Quantiles of many rows, in strata or in several columns, at O(√n) for a replicate.

A resample's quantile lies in a window of ranks about the data's. Rows outside every window matter
only by their stratum and by their side of each window, so one of each kind stands for the rest.
"""

from __future__ import annotations

import numpy as np

from fastnp._bootstrap.inputs import Dataset
from fastnp._types import Floats

# By Bernstein's bound, a quantile leaves a window of so many standard errors with a chance under
# 2⁻⁵², which is less than a random number resolves.
_REACH = 8.5
_MOST_KEPT = 0.5  # of the rows, for the search to pay


def merge_far_rows(rows: Dataset, levels: Floats) -> Dataset:
    """Fewer rows, with counts, whose quantiles at these levels have the same bootstrap law."""
    size = len(rows.arrays[0])
    columns = [column for array in rows.arrays for column in array.reshape(size, -1).T]
    margins = _REACH * np.sqrt(size * levels * (1 - levels)) + _REACH**2
    reach = (size * levels + np.multiply.outer([-1, 1], margins)).reshape(2, -1)
    ranks = reach.clip(0, size - 1).astype(np.int64)
    if len(columns) * (ranks[1] - ranks[0]).sum() > _MOST_KEPT * size:
        return rows
    kinds = rows.labels.get("strata", np.zeros(size, np.int64))
    is_near = np.zeros(size, bool)
    for column in map(np.ascontiguousarray, columns):
        lows, highs = np.sort(column)[ranks]
        for low, high in zip(lows, highs, strict=True):
            is_near |= (low < column) & (column < high)
        # A row lies between two ends, or is tied with one.
        zones, ends = np.zeros(size, np.int16), np.unique([lows, highs])
        for end in ends:
            zones += column >= end
            zones += column > end
        kinds = kinds * (2 * ends.size + 1) + zones
        if kinds.max() >= size:  # renumbered, lest they overflow
            kinds = np.unique(kinds, return_inverse=True)[1]
    near, far = np.flatnonzero(is_near), np.flatnonzero(~is_near)
    counts = np.bincount(kinds := kinds[far])
    first = np.full(counts.size, size)
    np.minimum.at(first, kinds, far)
    merged = rows.take(np.concatenate([near, first[counts > 0]]))
    return merged._replace(counts=np.concatenate([np.ones_like(near), counts[counts > 0]]))
