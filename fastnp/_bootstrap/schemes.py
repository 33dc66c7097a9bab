"""Ways to draw units (rows or clusters): Efron's (1979), and Politis and Romano's (1994) blocks.

A resample is known by its number. A scheme gives the same resample as sums over its units, as the
number of times each unit is drawn, or as a list of units. In place of numbers, `None` stands for
the data itself.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np

from fastnp._bootstrap import poisson
from fastnp._loops.compiler.build import MOST_THREADS
from fastnp._loops.compiler.picks import MOST_LANES
from fastnp._loops.resampling.blocks import Blocks, block_draws, block_sums, running_sums
from fastnp._loops.resampling.bootknife import SmallStrata, bootknife_draws, bootknife_sums
from fastnp._loops.resampling.influence import block_variances, stratified_variances
from fastnp._loops.resampling.tallies import Tallies, tally_draws, tally_sums
from fastnp._loops.resampling.tiles import MOST_SLOTS, Tiles, tile_draws, tile_sums
from fastnp._types import Floats, Ints

Resamples: TypeAlias = Ints | None

# A tile of this many floats fills the L1 cache, and as a power of two it rejects no pick.
_TILE_SLOTS = 4096
# A unit with this many copies is quicker to draw by one binomial than pick by pick.
MANY_COPIES = 128
# Nanoseconds for a pick, for a tile's binomial, for a block and for a draw of the bootknife.
_PICK_WORK, _TILE_WORK, _BLOCK_WORK, _BOOTKNIFE_WORK = 0.6, 100.0, 6.0, 1.5
# Starting a resample takes as long as this many picks.
_IDLE_PICKS = 40
# Enough cells that a block's length seldom needs a logarithm.
_LENGTH_CELLS = 1024
_NO_COPIES = np.empty(0, dtype=np.int64)
_SUM_LOOPS = {
    Tiles: tile_sums,
    Tallies: tally_sums,
    SmallStrata: bootknife_sums,
    Blocks: block_sums,
}
_DRAW_LOOPS = {
    Tiles: tile_draws,
    Tallies: tally_draws,
    SmallStrata: bootknife_draws,
    Blocks: block_draws,
}


class Scheme(ABC):
    """What the two schemes share."""

    key: np.uint64
    size: int  # the number of units
    draws: int  # the number of units in a resample
    copies: Ints = _NO_COPIES  # how many equal units each one stands for; empty if all are 1
    work: float  # rough nanoseconds to draw one resample
    small_strata = 0  # how many strata, the last ones, are drawn by the bootknife
    _plans: list[Tiles | Tallies | SmallStrata | Blocks]  # each draws its own run of the units

    def prepare(self, terms: Floats) -> Floats:
        """`terms[k, unit]` in the form that `sums` takes."""
        return terms

    def sums(self, resamples: Ints, prepared: Floats) -> Floats:
        """The sum of each term over each resample, as `(terms, resamples)`."""
        sums = np.zeros((len(prepared), resamples.size))
        plans = self._plans
        if len(sums) > MOST_LANES:  # each pass of picks serves no more
            plans = [poisson.tallies(each) if type(each) is Tiles else each for each in plans]
        _run(plans, _SUM_LOOPS, resamples, prepared, sums, self.work * (1 + len(sums) // 4))
        return sums

    def weights(self, resamples: Resamples) -> Ints:
        """How often each unit is drawn, as `(resamples, units)`."""
        kind = index_type(self.draws)
        if resamples is None:
            return np.full((1, self.size), self.copies if self.copies.size else 1, dtype=kind)
        weights: Ints = np.zeros((resamples.size, self.size), dtype=kind)
        _run(self._plans, _DRAW_LOOPS, resamples, False, weights, self.work + self.size)
        return weights

    def units(self, resamples: Ints) -> Ints:
        """The units drawn, by stratum or by block, for units without copies."""
        units: Ints = np.empty((resamples.size, self.size), dtype=index_type(self.size))
        _run(self._plans, _DRAW_LOOPS, resamples, True, units, self.work + self.size)
        return units

    @abstractmethod
    def variances(self, resamples: Resamples, weights: Ints, influence: Floats) -> Floats:
        """Estimate within each resample the variance of the sum of `influence[resample, unit]`."""


class Independent(Scheme):
    """Each stratum draws as many units as it has, with replacement.

    Stratum h has the units from `strata[h]` to `strata[h + 1]`. Tiles are faster on large data,
    but they list a resample's units tile by tile.
    """

    def __init__(
        self, key: np.uint64, strata: Ints, copies: Ints | None, *, tiled: bool, small_strata: int
    ) -> None:
        self.key, self.strata, self.small_strata = key, strata, small_strata
        self.size = self.draws = int(strata[-1])
        if copies is not None:
            self.copies, self.draws = copies, int(copies.sum())
        self._plans, self.work = [], _PICK_WORK * _IDLE_PICKS
        large = strata.size - 1 - small_strata
        if large:
            self._plan_tiles(strata[: large + 1], tiled)
        if small_strata:
            self._plan_bootknife(strata[large:])

    def _plan_tiles(self, strata: Ints, tiled: bool) -> None:
        size = int(strata[-1])
        if not self.copies.size:
            cuts = np.arange(0, size, _TILE_SLOTS) if tiled and size > MOST_SLOTS else None
            tiles = self._tiles(strata, cuts)
            self._plans.append(tiles)
            self.work += _PICK_WORK * size + _TILE_WORK * (tiles.slots.size - 1)
            return
        copies = self.copies[:size]
        tiles = self._tiles(strata, _cuts(copies))
        work = _PICK_WORK * _shared_slots(tiles).sum() + _TILE_WORK * (tiles.slots.size - 1)
        plan: Tiles | Tallies = tiles
        if work > poisson.LEAST_WORK:
            large = self._tiles(strata, poisson.cuts(copies))
            slots = _shared_slots(large)
            quicker = poisson.work(size, slots) + _TILE_WORK * (large.slots.size - 1)
            if quicker < work and slots.max(initial=0) > MOST_SLOTS:
                plan, work = poisson.tallies(large, slots), quicker
        self._plans.append(plan)
        self.work += work

    def _tiles(self, strata: Ints, cuts: Ints | None) -> Tiles:
        edges = before = strata if cuts is None else np.union1d(strata, cuts)
        strata_before = strata
        if self.copies.size:
            running = starts_of(self.copies)
            before, strata_before = running[edges], running[strata]
        ahead = strata_before[strata.searchsorted(edges[1:])] - before[:-1]
        return Tiles(self.key, edges, before[1:] - before[:-1], ahead, self.copies)

    def _plan_bootknife(self, strata: Ints) -> None:
        units = np.arange(strata[0], self.size)
        if self.copies.size:
            units = units.repeat(self.copies[units])
        edges = units.searchsorted(strata)
        # The complement of the key gives streams that no tile has.
        self._plans.append(SmallStrata(~self.key, edges, units))
        self.work += _BOOTKNIFE_WORK * units.size

    def variances(self, resamples: Resamples, weights: Ints, influence: Floats) -> Floats:
        variances = np.empty(len(weights))
        stratified_variances(self.strata, weights, influence, variances, work=influence.size)
        return variances


class Stationary(Scheme):
    """Politis and Romano's scheme: blocks of consecutive rows, of geometric length."""

    def __init__(self, key: np.uint64, size: int, block_length: float) -> None:
        self.key, self.size, self.draws, self.block_length = key, size, size, block_length
        scale = 1 / math.log1p(-1 / block_length) if block_length > 1 else 0.0
        at_edges = 1 + np.floor(scale * np.log(np.arange(1, _LENGTH_CELLS + 1) / _LENGTH_CELLS))
        lengths = np.where(np.diff(at_edges, prepend=0) == 0, at_edges, 0).astype(np.int64)
        self._plans = [Blocks(key, size, scale, lengths)]
        self.work = _BLOCK_WORK * (2 + size / block_length)

    def prepare(self, terms: Floats) -> Floats:
        running = np.empty((len(terms), self.size + 1, 2))
        running_sums(terms, running)
        return running

    def variances(self, resamples: Resamples, weights: Ints, influence: Floats) -> Floats:
        """The sum of the squared block sums, as Götze and Künsch (1996) advise.

        For the data itself, the exact variance over resamples, from the circular autocovariances.
        """
        if resamples is not None:
            variances = np.empty(resamples.size)
            block_variances(self.units(resamples), influence, variances, work=2 * influence.size)
            return variances
        spectrum = np.fft.rfft(influence - influence.mean())
        products = np.fft.irfft(np.square(np.abs(spectrum)), self.size)
        lag = np.arange(self.size)
        same_block = (1 - lag / self.size) * (1 - 1 / self.block_length) ** lag
        return np.maximum(2 * (products * same_block).sum(axis=1) - products[:, 0], 0)


def _run(plans: Any, loops: Any, resamples: Ints, given: Any, out: Any, work: float) -> None:
    shares = min(resamples.size, MOST_THREADS)
    for plan in plans:
        loops[type(plan)](plan, resamples, shares, given, out, work=work * resamples.size)


def index_type(size: int) -> type:
    """The type for weights and rows: reading them is bound by memory, so narrow is quick."""
    return np.int32 if size < 2**31 else np.int64


def starts_of(sizes: Ints) -> Ints:
    """Where each of consecutive runs of these sizes starts, and where the last one ends."""
    starts = np.zeros(sizes.size + 1, dtype=np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def _cuts(copies: Ints) -> Ints:
    """Edges that give each unit with many copies its own tile, and keep the other tiles small."""
    is_alone = copies >= MANY_COPIES
    alone, running = np.flatnonzero(is_alone), starts_of(np.where(is_alone, 0, copies))
    step = _TILE_SLOTS if running[-1] > MOST_SLOTS else MOST_SLOTS
    return np.concatenate(
        [alone, alone + 1, np.searchsorted(running, np.arange(0, running[-1], step))]
    )


def _shared_slots(tiles: Tiles) -> Ints:
    """The slots of each tile that has several units."""
    return tiles.slots[np.diff(tiles.edges) > 1]
