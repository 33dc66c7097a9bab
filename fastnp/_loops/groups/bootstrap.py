"""The mean or one quantile of each sorted group, in resamples and without each row.

A `level` of NaN stands for the mean. Each group's random numbers come from `word(key, group)`.
"""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.compiler.build import as_helper, helper, loop
from fastnp._loops.resampling.draws import word
from fastnp._loops.resampling.influence import jackknife_moments
from fastnp._loops.resampling.ranks import uniform_order_statistics
from fastnp._loops.resampling.tiles import Tiles, tile_sums
from fastnp._types import Floats, Ints

_jackknife_moments = as_helper(jackknife_moments)
_uniform_order_statistics = as_helper(uniform_order_statistics)
_tile_sums = as_helper(tile_sums)


@loop(writes="estimates moments")
def jackknife_groups(
    part: int, start: int, stop: int, ends: Ints, values: Floats, offsets: Ints, sizes: Ints,
    level: float, estimates: Floats, moments: Floats,
) -> None:  # fmt: skip
    """Each group's estimate, and its row of `jackknife_moments`."""
    strata, design = np.zeros(2, np.int64), np.ones((1, 3))
    for group in range(ends[start], ends[stop]):
        x = values[offsets[group] : offsets[group] + sizes[group]]
        if x.size < 2:
            continue
        deleted = np.empty((1, x.size))
        if math.isnan(level):
            centre, total = _centre(x), 0.0
            for value in x:
                total += value - centre
            estimates[group] = centre + total / x.size
            for row in range(x.size):
                deleted[0, row] = centre + (total - (x[row] - centre)) / (x.size - 1)
        else:
            below, above, share = _ranks(x.size, level)
            estimates[group] = _between(x[below], x[above], share)
            below, above, share = _ranks(x.size - 1, level)
            for row in range(x.size):
                low, high = x[below + (row <= below)], x[above + (row <= above)]
                deleted[0, row] = _between(low, high, share)
        strata[1] = design[0, 0] = x.size
        own = slice(group, group + 1)
        _jackknife_moments(deleted, estimates[own], strata, strata[:0], design, moments[own])


@loop(writes="out")
def resample_means(
    key: np.uint64, first: int, values: Floats, offsets: Ints, sizes: Ints, out: Floats
) -> None:
    """Fill zeroed `out[i]` with the replicates of group `first + i`."""
    resamples, edges = np.arange(out.shape[1]), np.zeros(2, np.int64)
    for i in range(len(out)):
        x = values[offsets[first + i] : offsets[first + i] + sizes[first + i]]
        if x.size == 0:
            continue
        centre, terms, edges[1] = _centre(x), np.empty((1, x.size)), x.size
        for row in range(x.size):
            terms[0, row] = x[row] - centre
        tiles = Tiles(word(key, first + i), edges, edges[1:], edges[1:], edges[:0])
        _tile_sums(tiles, resamples, 1, terms, out[i : i + 1])
        for place in range(resamples.size):
            out[i, place] = centre + out[i, place] / x.size


@loop(writes="out")
def resample_quantiles(
    key: np.uint64,
    first: int,
    values: Floats,
    offsets: Ints,
    sizes: Ints,
    level: float,
    out: Floats,
) -> None:
    """As `resample_means`. The k-th of n draws is the row at rank nU, for the k-th uniform U."""
    resamples, ranks = np.arange(out.shape[1]), np.empty(2, np.int64)
    places = np.empty((resamples.size, 2))
    for i in range(len(out)):
        x = values[offsets[first + i] : offsets[first + i] + sizes[first + i]]
        if x.size == 0:
            continue
        ranks[0], ranks[1], share = _ranks(x.size, level)
        last = ranks[1] - ranks[0]
        _uniform_order_statistics(
            word(key, first + i), resamples, ranks[: last + 1], x.size, places
        )
        for place in range(resamples.size):
            low = x[min(int(places[place, 0] * x.size), x.size - 1)]
            high = x[min(int(places[place, last] * x.size), x.size - 1)]
            out[i, place] = _between(low, high, share)


@helper()
def _centre(x: Floats) -> float:
    """As near 0 as the data is, so that neither an offset nor an exact zero is lost."""
    return min(max(x[0], 0.0), x[-1])


@helper()
def _ranks(size: int, level: float) -> tuple[int, int, float]:
    place = (size - 1) * level
    return int(place), math.ceil(place), place - int(place)


@helper()
def _between(low: float, high: float, share: float) -> float:
    return min(max(low * (1 - share) + high * share, low), high)
