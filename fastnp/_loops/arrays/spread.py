"""The passes over the data behind a standard deviation and a quantile."""

from __future__ import annotations

import numpy as np

from fastnp._loops.compiler.build import PARALLEL_WORK, helper, loop, prange
from fastnp._loops.compiler.parts import run_in_parts
from fastnp._types import Floats, Ints

# Few enough values that a second pass over them finds them in the cache.
_BLOCK = 1 << 14


def variance(values: Floats, weights: Floats | None, scale: float, weight_scale: float) -> float:
    """The weighted variance, with `ddof=0`, of `scale` × `values`. The scales prevent overflow."""
    sums = np.empty((-(-values.size // _BLOCK), 3))
    blocks, work = len(sums), 0.5 * values.size
    given = values, weights, scale, weight_scale, sums
    run_in_parts(_block_moments, (0, blocks), blocks if work >= PARALLEL_WORK else 1, work, *given)
    if len(sums) == 1:
        return float(sums[0, 2] / sums[0, 0])
    totals, means, squares = sums.T
    mean = (totals * means).sum() / totals.sum()
    return float((squares + totals * (means - mean) ** 2).sum() / totals.sum())


def between(values: Floats, weights: Floats | None, low: float, high: float) -> tuple[float, Ints]:
    """The weight below `low`, and the rows whose values lie from `low` to `high`."""
    blocks = -(-values.size // _BLOCK)
    below, found = np.empty(blocks), np.empty(blocks, dtype=np.int64)
    places = np.empty((blocks, _BLOCK), dtype=np.uint16)
    _select(values, weights, low, high, below, found, places, work=values.size)
    offsets = np.concatenate([row[:size] for row, size in zip(places, found.tolist(), strict=True)])
    return float(below.sum()), np.repeat(np.arange(blocks) * _BLOCK, found) + offsets


@loop(writes="sums")
def _block_moments(
    part: int,
    start: int,
    stop: int,
    values: Floats,
    weights: Floats | None,
    scale: float,
    weight_scale: float,
    sums: Floats,
) -> None:
    for block in range(start, stop):
        _moments(values, weights, np.int64(block) * _BLOCK, scale, weight_scale, sums[block])


@helper(reorder=True)
def _moments(
    values: Floats, weights: Floats | None, start: np.int64, scale: float, unit: float, sums: Floats
) -> None:
    """Write a block's weight, its mean about the data's first value, and its sum of squares."""
    part, origin = values[start : start + _BLOCK], values[0] * scale
    total = first = squares = 0.0
    for i in range(part.size):
        weight = _product(weight_of(weights, start + i), unit)
        total += weight
        first += weight * _offset(part[i], scale, origin)
    mean = first / total if total else 0.0
    for i in range(part.size):
        deviation = _offset(part[i], scale, origin + mean)
        squares += _product(weight_of(weights, start + i), unit) * deviation * deviation
    sums[0], sums[1], sums[2] = total, mean, squares


@helper(inline=True)
def _offset(value: float, scale: float, origin: float) -> float:
    """Compiled apart from the sums, so that it is not reordered into a cancellation."""
    return value * scale - origin


@helper(inline=True)
def _product(weight: float, unit: float) -> float:
    """Compiled apart from the sums, so that it is not reordered into an overflow."""
    return weight * unit


@helper(inline=True)
def weight_of(weights: Floats | None, row: int | np.int64) -> float:
    """A row's weight, which is 1 when there are none."""
    if weights is None:
        return 1
    return weights[np.uint64(row)]


@loop(writes="below found places")
def _select(
    values: Floats,
    weights: Floats | None,
    low: float,
    high: float,
    below: Floats,
    found: Ints,
    places: Ints,
) -> None:
    for block in prange(below.size):
        start = np.int64(block) * _BLOCK
        below[block], found[block] = _select_block(values, weights, start, low, high, places[block])


@helper()
def _select_block(
    values: Floats, weights: Floats | None, start: np.int64, low: float, high: float, places: Ints
) -> tuple[float, int]:
    part = values[start : start + _BLOCK]
    below, found = 0, 0
    for i in range(part.size):
        value = part[i]
        below += weight_of(weights, start + i) * (value < low)
        places[np.uint64(found)] = i
        found += (low <= value) & (value <= high)
    return below, found
