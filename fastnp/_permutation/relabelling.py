"""The ways in which two samples' units could have been labelled, listed or drawn at random."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import scipy

from fastnp._core.parts import fill_in_parts
from fastnp._loops.permutations.masks import WORD, Words, draw_masks, list_masks
from fastnp._types import Bools, Floats, Ints

# Rough nanoseconds to relabel a unit at random, and to start on a stratum or to list a unit.
_UNIT_WORK, _STRATUM_WORK, _LISTING_WORK = 0.1, 30.0, 5.0


class Relabellings(NamedTuple):
    """Stratum s holds the units `bounds[s] : bounds[s + 1]`, `chosen[s]` in the first sample.

    For pairs that is -1: each is swapped or not on its own.
    """

    bounds: Ints
    chosen: Ints
    observed: Words  # as one row of masks
    key: np.uint64
    counts: Ints | None  # the arrangements of each stratum, if all are to be listed

    @property
    def total(self) -> int | None:
        """The number of arrangements, if all are to be listed."""
        return None if self.counts is None else math.prod(self.counts.tolist())

    @property
    def work(self) -> float:
        """Rough nanoseconds for one mask."""
        each = _UNIT_WORK if self.counts is None else _LISTING_WORK
        return each * self.bounds.item(-1) + _STRATUM_WORK * self.chosen.size

    def masks(self, resamples: Ints) -> Words:
        """A row of words for each of these relabellings."""
        masks = np.zeros((resamples.size, self.observed.size), np.uint64)
        body, source = (draw_masks, self.key) if self.counts is None else (list_masks, self.counts)
        given = source, resamples, self.bounds, self.chosen, masks
        fill_in_parts(body, resamples.size, self.work, *given)
        return masks


def relabellings(is_first: Bools, bounds: Ints | None, most: int, key: np.uint64) -> Relabellings:
    """Those within strata, or without `bounds` the swaps of pairs. Up to `most` are all listed."""
    observed = np.zeros(-(-is_first.size // WORD) * WORD, dtype=bool)
    observed[: is_first.size] = is_first
    mask = np.packbits(observed, bitorder="little").view("<u8").astype(np.uint64)[None]
    if bounds is None:
        counts = np.array([2**is_first.size]) if is_first.size < most.bit_length() else None
        return Relabellings(np.array([0, is_first.size]), np.array([-1]), mask, key, counts)
    chosen, sizes = np.add.reduceat(is_first, bounds[:-1], dtype=np.int64), np.diff(bounds)
    counts = None
    if _may_fit(
        _log_factorial(sizes) - _log_factorial(chosen) - _log_factorial(sizes - chosen), most
    ):
        counts = np.array(list(map(math.comb, sizes.tolist(), chosen.tolist())))
        counts = counts if math.prod(counts.tolist()) <= most else None
    return Relabellings(bounds, chosen, mask, key, counts)


def count_orders(bounds: Ints, most: int) -> int | None:
    """The number of ways to reorder each stratum, unless it is over `most`."""
    sizes = np.diff(bounds)
    if not _may_fit(_log_factorial(sizes), most):
        return None
    count = math.prod(map(math.factorial, sizes.tolist()))
    return count if count <= most else None


def _log_factorial(sizes: Ints) -> Floats:
    return scipy.special.gammaln(sizes + 1)


def _may_fit(log_counts: Floats, most: int) -> bool:
    """By logarithms, since the exact count of a large sample has millions of digits."""
    return bool(log_counts.sum() < math.log(2 * most))
