"""Ways to draw units (rows or clusters) with replacement.

A resample is known by its number. A scheme gives the same resample as sums over its units, as the
number of times each unit is drawn, or as a list of units.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from fastnp._loops.bootstrap_blocks import Blocks, block_rows, block_sums, running_sums
from fastnp._loops.bootstrap_tiles import MOST_SLOTS, Tiles, tile_sums, tile_units, tile_weights
from fastnp._loops.bootstrap_variance import stratified_variances
from fastnp._loops.build import MOST_THREADS
from fastnp._types import Bools, Floats, Ints

# A tile of this many floats fills the L1 cache, and as a power of two it rejects no pick.
_TILE_SLOTS = 4096
# A unit with this many copies is quicker to draw by one binomial than pick by pick.
MANY_COPIES = 128
# Nanoseconds for a pick, for a tile's binomial and for a block.
_PICK_WORK, _TILE_WORK, _BLOCK_WORK = 0.6, 100.0, 6.0
# Starting a resample takes as long as this many picks.
_IDLE_PICKS = 40
# Enough cells that a block's length seldom needs a logarithm.
_LENGTH_CELLS = 1024
_NO_COPIES = np.empty(0, dtype=np.int64)


@dataclass(eq=False)
class Independent:
    """Each stratum draws as many units as it has, independently."""

    key: np.uint64
    strata: Ints  # stratum h has the units from `strata[h]` to `strata[h + 1]`
    copies: Ints  # how many equal units each one stands for; empty if all are 1
    edges: Ints  # with the next two: see `Tiles`
    slots: Ints
    ahead: Ints

    @classmethod
    def of(cls, key: np.uint64, strata: Ints, copies: Ints | None, *, tiled: bool) -> Independent:
        """Tiles are faster on large data, but they list a resample's units tile by tile."""
        size = int(strata[-1])
        if copies is None and (size <= MOST_SLOTS or not tiled):
            slots = strata[1:] - strata[:-1]
            return cls(key, strata, _NO_COPIES, strata, slots, slots)
        if copies is None:
            edges = before = np.union1d(strata, np.arange(0, size, _TILE_SLOTS))
            copies, ends = _NO_COPIES, strata
        else:
            edges = np.union1d(strata, _cuts(copies))
            running = starts_of(copies)
            before, ends = running[edges], running[strata]
        ahead = ends[np.searchsorted(strata, edges[1:])] - before[:-1]
        return cls(key, strata, copies, edges, np.diff(before), ahead)

    @property
    def size(self) -> int:
        """The number of units."""
        return int(self.strata[-1])

    @property
    def draws(self) -> int:
        """The number of units in a resample."""
        return int(self.slots.sum()) if self.copies.size else self.size

    @property
    def work(self) -> float:
        """Rough nanoseconds to draw one resample."""
        picks = self.slots[np.diff(self.edges) > 1].sum() if self.copies.size else self.size
        return _PICK_WORK * (float(picks) + _IDLE_PICKS) + _TILE_WORK * (self.slots.size - 1)

    def prepare(self, terms: Floats) -> Floats:
        """`terms[k, unit]` in the form that `sums` takes."""
        return terms

    def sums(self, resamples: Ints, terms: Floats) -> Floats:
        """The sum of each term over each resample, as `(terms, resamples)`."""
        sums = np.zeros((len(terms), resamples.size))
        work = self.work * resamples.size * (1 + len(terms) // 4)
        tile_sums(self._tiles, resamples, _shares(resamples), terms, sums, work=work)
        return sums

    def weights(self, resamples: Ints) -> Ints:
        """How often each unit is drawn, as `(resamples, units)`."""
        weights = np.zeros((resamples.size, self.size), dtype=np.int64)
        work = 3 * self.work * resamples.size
        tile_weights(self._tiles, resamples, _shares(resamples), weights, work=work)
        return weights

    def units(self, resamples: Ints) -> Ints:
        """The units drawn, stratum by stratum, for units without copies."""
        units: Ints = np.empty((resamples.size, self.size), dtype=index_type(self.size))
        work = 2 * self.work * resamples.size
        tile_units(self._tiles, resamples, _shares(resamples), units, work=work)
        return units

    def variances(self, drawn: Drawn, influence: Floats) -> Floats:
        """Estimate within each resample the variance of the sum of `influence[k, resample]`."""
        variances = np.empty((len(drawn.weights), len(influence)))
        stratified_variances(self.strata, drawn.weights, influence, variances, work=influence.size)
        return variances

    @property
    def _tiles(self) -> Tiles:
        return Tiles(self.key, self.edges, self.slots, self.ahead, self.copies)


@dataclass(eq=False)
class Stationary:
    """Politis and Romano's scheme: blocks of consecutive rows, of geometric length."""

    key: np.uint64
    size: int
    block_length: float
    scale: float  # with `lengths`: see `Blocks`
    lengths: Ints
    copies = _NO_COPIES

    @classmethod
    def of(cls, key: np.uint64, size: int, block_length: float) -> Stationary:
        """Blocks have a mean length of `block_length`."""
        scale = 1 / math.log1p(-1 / block_length) if block_length > 1 else 0.0
        at_edges = 1 + np.floor(scale * np.log(np.arange(1, _LENGTH_CELLS + 1) / _LENGTH_CELLS))
        lengths = np.where(np.diff(at_edges, prepend=0) == 0, at_edges, 0).astype(np.int64)
        return cls(key, size, block_length, scale, lengths)

    @property
    def draws(self) -> int:
        """The number of rows in a resample."""
        return self.size

    @property
    def work(self) -> float:
        """Rough nanoseconds to draw one resample."""
        return _BLOCK_WORK * (2 + self.size / self.block_length)

    def prepare(self, terms: Floats) -> Floats:
        """`terms[k, unit]` in the form that `sums` takes."""
        running = np.empty((len(terms), self.size + 1, 2))
        running_sums(terms, running)
        return running

    def sums(self, resamples: Ints, running: Floats) -> Floats:
        """The sum of each term over each resample, as `(terms, resamples)`."""
        sums = np.empty((len(running), resamples.size))
        work = self.work * resamples.size
        block_sums(self._blocks, resamples, _shares(resamples), running, sums, work=work)
        return sums

    def weights(self, resamples: Ints) -> Ints:
        """How often each row is drawn, as `(resamples, rows)`."""
        return self._rows(resamples, listed=False)

    def units(self, resamples: Ints) -> Ints:
        """The rows drawn, in order."""
        return self._rows(resamples, listed=True)

    def variances(self, drawn: Drawn, influence: Floats) -> Floats:
        """Estimate within each resample the variance of the sum of `influence[k, resample]`.

        That is the sum of its squared block sums, as Götze and Künsch advise. For the data itself
        it is the exact variance over resamples, from the circular autocovariances.
        """
        if drawn.resamples is None:
            spectrum = np.fft.rfft(influence - influence.mean(axis=-1, keepdims=True))
            products = np.fft.irfft(np.square(np.abs(spectrum)), self.size)
            lag = np.arange(self.size)
            same_block = (1 - lag / self.size) * (1 - 1 / self.block_length) ** lag
            return np.maximum(2 * (products * same_block).sum(axis=-1) - products[..., 0], 0).T
        rows = self.units(drawn.resamples)
        in_order = np.take_along_axis(influence, rows[None], axis=-1)
        in_order -= in_order[..., :1].copy()  # so that a constant resample gives exactly 0
        in_order -= in_order.mean(axis=-1, keepdims=True)
        opens = np.ones(rows.shape, dtype=bool)
        steps = np.diff(rows)
        opens[:, 1:] = (steps != 1) & (steps != 1 - self.size)
        sums = np.add.reduceat(in_order.reshape(len(influence), -1), np.flatnonzero(opens), axis=1)
        return np.add.reduceat(np.square(sums), starts_of(opens.sum(axis=1))[:-1], axis=1).T

    def _rows(self, resamples: Ints, *, listed: bool) -> Ints:
        out: Ints = np.zeros(
            (resamples.size, self.size), index_type(self.size) if listed else np.int64
        )
        work = (self.work + self.size) * resamples.size
        block_rows(self._blocks, resamples, _shares(resamples), listed, out, work=work)
        return out

    @property
    def _blocks(self) -> Blocks:
        return Blocks(self.key, self.size, self.scale, self.lengths)


Scheme: TypeAlias = Independent | Stationary


class Drawn(NamedTuple):
    """Some resamples with the weights of their units, or (`None`) the data itself."""

    resamples: Ints | None
    weights: Ints


def undrawn(scheme: Scheme) -> Drawn:
    """The data itself."""
    weights = scheme.copies if scheme.copies.size else np.ones(scheme.size, dtype=np.int64)
    return Drawn(None, weights[None])


def index_type(size: int) -> type:
    """The type for listed rows: reading the lists back is bound by memory, so narrow is quick."""
    return np.int32 if size < 2**31 else np.int64


def starts_of(sizes: Ints | Bools) -> Ints:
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


def _shares(resamples: Ints) -> Ints:
    """Split resamples among threads, in shares large enough to repay loading each tile."""
    count = resamples.size
    shares = min(count, MOST_THREADS * min(8, 1 + count // (512 * MOST_THREADS)))
    return np.arange(0, count * shares + 1, count) // shares
