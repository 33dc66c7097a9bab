"""Politis and Romano's (1994) stationary bootstrap.

Blocks have geometric lengths and uniform starts, and wrap around at the end of the series.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fastnp._loops.compiler.build import helper, loop, prange
from fastnp._loops.resampling.draws import index, uniform, word
from fastnp._types import Floats, Ints

_RUNS_AT_ONCE = 1024


class Blocks(NamedTuple):
    """A block's length is `1 + floor(scale * log(u))`, for a uniform u."""

    key: np.uint64
    size: int
    scale: float
    lengths: Ints  # for equal cells of u, to spare the logarithm; 0 where a cell holds several


@loop(writes="running")
def running_sums(terms: Floats, running: Floats) -> None:
    """Write the sum of `terms[k, :i]`, and its rounding error, to `running[k, i]`.

    With the error kept, an outlier does not spoil the sums of the blocks that come after it.
    """
    for term in range(terms.shape[0]):
        total = error = running[term, 0, 0] = running[term, 0, 1] = 0.0
        for row in range(terms.shape[1]):
            before, value = total, terms[term, row]
            total += value
            added = total - before
            error += (before - (total - added)) + (value - added)
            running[term, row + 1, 0], running[term, row + 1, 1] = total, error


@loop(writes="sums")
def block_sums(blocks: Blocks, resamples: Ints, shares: int, running: Floats, sums: Floats) -> None:
    """Add each resample's sum of term k to `sums[k, resample]`, in O(1) for each block."""
    for share in prange(shares):
        _sum_share(blocks, resamples, np.int64(share), shares, running, sums)


@helper()
def _sum_share(
    blocks: Blocks, resamples: Ints, share: Any, shares: int, running: Floats, sums: Floats
) -> None:
    runs = np.empty((_RUNS_AT_ONCE, 2), dtype=np.uint32)
    for place in range(share * resamples.size // shares, (share + 1) * resamples.size // shares):
        stream, draw, left = word(blocks.key, resamples[place]), np.int64(0), blocks.size
        while left > 0:
            count, draw, left = _draw_runs(blocks, stream, draw, left, runs)
            for term in range(running.shape[0]):
                total = 0.0
                for run in range(count):
                    first, last = runs[run, 0], runs[run, 1]
                    error = running[term, last, 1] - running[term, first, 1]
                    total += (running[term, last, 0] - running[term, first, 0]) + error
                sums[term, place] += total


@loop(writes="out")
def block_draws(blocks: Blocks, resamples: Ints, shares: int, listed: bool, out: Ints) -> None:
    """List each resample's rows in order, or else add to `out` the times that each is drawn."""
    for share in prange(shares):
        _draw_share(blocks, resamples, np.int64(share), shares, listed, out)


@helper()
def _draw_share(
    blocks: Blocks, resamples: Ints, share: Any, shares: int, listed: bool, out: Ints
) -> None:
    runs = np.empty((_RUNS_AT_ONCE, 2), dtype=np.uint32)
    for place in range(share * resamples.size // shares, (share + 1) * resamples.size // shares):
        stream, draw, left = word(blocks.key, resamples[place]), np.int64(0), blocks.size
        while left > 0:
            filled = np.uint32(blocks.size - left)
            count, draw, left = _draw_runs(blocks, stream, draw, left, runs)
            for run in range(count):
                for row in range(runs[run, 0], runs[run, 1]):
                    if listed:
                        out[place, filled] = row
                        filled += np.uint32(1)
                    else:
                        out[place, row] += 1


@helper(inline=True)
def _draw_runs(
    blocks: Blocks, stream: np.uint64, draw: Any, left: int, runs: Any
) -> tuple[int, Any, int]:
    """Draw blocks until `runs` is full or no rows are `left`.

    A run is a first row and an end, and a block that wraps is two runs. Returns the number of
    runs, the next draw number and the rows left.
    """
    size, count = blocks.size, 0
    while left > 0 and count < _RUNS_AT_ONCE - 1:
        first, u = index(stream, draw, size), uniform(stream, draw + 1)
        length = blocks.lengths[np.uint32(u * blocks.lengths.size)]
        if length == 0:
            length = 1 + int(blocks.scale * math.log(u))
        length = min(length, left)
        if first + length > size:
            runs[count, 0], runs[count, 1] = first, size
            first, length, left, count = 0, first + length - size, left - size + first, count + 1
        runs[np.uint64(count), 0], runs[np.uint64(count), 1] = first, first + length
        left, draw, count = left - length, draw + 2, count + 1
    return count, draw, left
