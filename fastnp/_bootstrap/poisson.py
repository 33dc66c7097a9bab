"""The tables by which `tallies` draws units that have many copies."""

from __future__ import annotations

import numpy as np
import scipy

from fastnp._loops.resampling.tallies import GUIDE_CELLS, Tallies
from fastnp._loops.resampling.tiles import MOST_SLOTS, Tiles
from fastnp._types import Ints

# A unit with more copies than have a table draws a binomial.
MOST_COPIES = 1 << 10
# A tile's units fit 16 bits, and a table of its slots' units stays in the cache.
_TILE_UNITS, _TILE_SLOTS = 1 << 15, 1 << 20
# Nanoseconds for a resample under which tables do not pay; for a Poisson number; and for a pick.
LEAST_WORK, _POISSON_WORK, _PICK_WORK = 2e4, 2.0, 3.0
# A tile of k slots leaves this many times √k to picks, and then 1 in 400 draws too many.
_SHORTFALL = 4.0
# Past so many standard deviations, a distribution function rounds to 1.
_TAIL = 9


def cuts(copies: Ints) -> Ints:
    """Edges of tiles that are alike in size, so that one shortfall suits them all."""
    is_alone = copies >= MOST_COPIES
    running = np.where(is_alone, 0, np.maximum(copies, _TILE_SLOTS // _TILE_UNITS)).cumsum()
    ends = np.linspace(0, running[-1], 2 + running[-1] // _TILE_SLOTS)[1:-1]
    alone = np.flatnonzero(is_alone)
    return np.concatenate([alone, alone + 1, running.searchsorted(ends)])


def work(units: int, slots: Ints) -> float:
    """Nanoseconds for a resample of tiles with these slots. Small ones are picked whole."""
    picks = np.where(slots > MOST_SLOTS, _SHORTFALL * np.sqrt(slots), slots / _PICK_WORK)
    return _POISSON_WORK * units + _PICK_WORK * float(picks.sum())


def tallies(tiles: Tiles, slots: Ints | None = None) -> Tallies:
    """`slots` are those of the tiles with several units, if any is too large to pick from."""
    if slots is None:
        return Tallies(*tiles, np.empty(0, np.uint16), np.empty((0, 0)), np.empty((0, 0), np.int16))
    slots = slots[slots > MOST_SLOTS]
    share = 1 - _SHORTFALL * np.sqrt(slots).sum() / slots.sum()
    copies, laws = np.unique(tiles.copies % MOST_COPIES, return_inverse=True)
    most = copies[-1] + _TAIL * (np.sqrt(copies[-1]) + _TAIL)
    cdfs = scipy.special.pdtr(np.arange(most), share * copies[:, None])
    cdfs[:, -1] = 1
    edges = np.arange(GUIDE_CELLS + 1) / GUIDE_CELLS
    least = np.array([cdf.searchsorted(edges) for cdf in cdfs], np.int16)
    guides = np.where(least[:, :-1] == least[:, 1:], least[:, :-1], ~least[:, :-1])
    return Tallies(*tiles, laws.astype(np.uint16), cdfs, guides)
