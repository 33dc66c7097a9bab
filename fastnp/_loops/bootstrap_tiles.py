"""Drawing with replacement, tile by tile.

The units of a stratum are cut into tiles, in which a unit has one slot for each of its copies.
Binomials share the stratum's draws among its tiles, and a tile's draws are uniform on its slots,
so the whole is exactly multinomial. A tile fits in the cache, and a tile of one unit needs no
picks at all. The three loops give the same resamples as sums, as weights and as lists.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastnp._loops.bootstrap_vectors import MOST_LANES, PICKS_A_STEP, pick, sum_picks, table_place
from fastnp._loops.build import helper, loop, prange
from fastnp._loops.draws import binomial, index, word
from fastnp._types import Floats, Ints

# Up to this many slots, 16 random bits pick one with at most a fifth of the picks rejected.
MOST_SLOTS = 1 << 14


class Tiles(NamedTuple):
    """Tile t holds the units from `edges[t]` to `edges[t + 1]`."""

    key: np.uint64
    edges: Ints
    slots: Ints
    ahead: Ints  # the slots in this tile and in the later tiles of its stratum
    copies: Ints  # of each unit; empty if all are 1


@loop(writes="sums")
def tile_sums(tiles: Tiles, resamples: Ints, shares: Ints, terms: Floats, sums: Floats) -> None:
    """Add `terms[k, unit]`, over the units of each resample, to `sums[k, resample]`.

    In each of these loops, a thread takes the resamples between two neighbouring `shares`.
    """
    for share in prange(shares.size - 1):
        _sum_share(tiles, resamples, shares[share], shares[share + 1], terms, sums)


@helper()
def _sum_share(
    tiles: Tiles, resamples: Ints, start: int, stop: int, terms: Floats, sums: Floats
) -> None:
    left, members = _scratch(tiles, stop - start)
    table, found = np.zeros(members.size * MOST_LANES), np.zeros(MOST_LANES)
    for term in range(0, terms.shape[0], MOST_LANES):
        lanes = min(MOST_LANES, terms.shape[0] - term)
        for tile in range(tiles.slots.size):
            key, unit, slots, ahead, least = _open_tile(tiles, tile, left, members)
            for lane in range(lanes if least >= 0 else 0):
                first, stride = table_place(slots, lanes, lane)
                table[first] = 0.0
                for slot in range(1, slots + 1):
                    table[np.uint64(first + slot * stride)] = terms[term + lane, members[slot]]
            for place in range(start, stop):
                stream = word(key, resamples[place])
                draws = _take_draws(stream, slots, ahead, left, place - start)
                if least >= 0:
                    sum_picks(stream, slots, least, draws, table, lanes, found)
                for lane in range(lanes):
                    total = found[lane] if least >= 0 else draws * terms[term + lane, unit]
                    sums[term + lane, place] += total


@loop(writes="weights")
def tile_weights(tiles: Tiles, resamples: Ints, shares: Ints, weights: Ints) -> None:
    """Add to `weights[resample, unit]` the number of times that the unit is drawn."""
    for share in prange(shares.size - 1):
        _weigh_share(tiles, resamples, shares[share], shares[share + 1], weights)


@helper()
def _weigh_share(tiles: Tiles, resamples: Ints, start: int, stop: int, weights: Ints) -> None:
    left, members = _scratch(tiles, stop - start)
    picks = np.empty(PICKS_A_STEP, dtype=np.uint16)
    tally = np.zeros(members.size, dtype=np.uint32)
    for tile in range(tiles.slots.size):
        key, unit, slots, ahead, least = _open_tile(tiles, tile, left, members)
        for place in range(start, stop):
            stream = word(key, resamples[place])
            draws = _take_draws(stream, slots, ahead, left, place - start)
            if least < 0:
                weights[place, unit] = draws
                continue
            step = 0
            while draws > 0:
                draws = pick(stream, step, slots, least, draws, picks)
                step += 1
                for draw in range(PICKS_A_STEP):
                    tally[picks[draw]] += 1
            for slot in range(1, slots + 1):
                weights[place, members[slot]] += tally[slot]
            for slot in range(slots + 1):
                tally[slot] = 0


@loop(writes="units")
def tile_units(tiles: Tiles, resamples: Ints, shares: Ints, units: Ints) -> None:
    """List each resample's units in the order drawn, for units of one copy and any tile size."""
    for share in prange(shares.size - 1):
        _list_share(tiles, resamples, shares[share], shares[share + 1], units)


@helper()
def _list_share(tiles: Tiles, resamples: Ints, start: int, stop: int, units: Ints) -> None:
    left, members = _scratch(tiles, stop - start)
    picks = np.empty(PICKS_A_STEP, dtype=np.uint16)
    filled = np.zeros(stop - start, dtype=np.int64)
    for tile in range(tiles.slots.size):
        key, unit, slots, ahead, least = _open_tile(tiles, tile, left, members)
        for place in range(start, stop):
            stream = word(key, resamples[place])
            draws = _take_draws(stream, slots, ahead, left, place - start)
            done, step = filled[place - start], 0
            filled[place - start] += draws
            for draw in range(draws if least < 0 else 0):
                units[place, done + draw] = unit + index(stream, draw, slots)
            while least >= 0 and draws > 0:
                wanted, draws = draws, pick(stream, step, slots, least, draws, picks)
                step += 1
                if wanted - draws == PICKS_A_STEP:  # none was rejected, so none waits for another
                    for draw in range(PICKS_A_STEP):
                        units[place, np.uint64(done + draw)] = unit - 1 + picks[draw]
                    done += PICKS_A_STEP
                    continue
                for draw in range(min(wanted, PICKS_A_STEP)):  # the next overwrites a rejected one
                    units[place, np.uint64(done)] = unit - 1 + picks[draw]
                    done += picks[draw] > 0


@helper()
def _scratch(tiles: Tiles, resamples: int) -> tuple[Ints, Any]:
    widest = 0
    for slots in tiles.slots:
        widest = max(widest, min(slots, MOST_SLOTS))
    return np.empty(resamples, dtype=np.int64), np.empty(widest + 1, dtype=np.uint64)


@helper()
def _open_tile(
    tiles: Tiles, tile: int, left: Ints, members: Any
) -> tuple[np.uint64, int, int, int, int]:
    """Fill in the unit of each slot, and the draws left if the tile begins a stratum.

    Returns the tile's key, first unit, slots, slots ahead, and `least` for `pick`, which is
    negative if the tile has one unit or too many slots to pick from.
    """
    first, last = tiles.edges[tile], tiles.edges[tile + 1]
    slots, ahead = tiles.slots[tile], tiles.ahead[tile]
    if tile == 0 or tiles.ahead[tile - 1] == tiles.slots[tile - 1]:
        for place in range(left.size):
            left[place] = ahead
    least, slot = -1, 0
    if last - first > 1 and slots <= MOST_SLOTS:
        least = (1 << 16) % slots
        for unit in range(first, last):
            for _ in range(tiles.copies[unit] if tiles.copies.size else 1):
                slot += 1
                members[slot] = unit
    return word(tiles.key, tile), first, slots, ahead, least


@helper(inline=True)
def _take_draws(stream: np.uint64, slots: int, ahead: int, left: Ints, place: int) -> int:
    """This tile's part of the draws left in its stratum."""
    draws = left[place]
    if slots < ahead:  # picks take the draw numbers from 0 up
        draws = binomial(stream, np.int64(-2), draws, slots / ahead)
        left[place] -= draws
    return draws
