"""Drawing with replacement, tile by tile.

The units of a stratum are cut into tiles, in which a unit has one slot for each of its copies.
Binomials share the stratum's draws among its tiles, and a tile's draws are uniform on its slots,
so the whole is exactly multinomial. A tile fits in the cache, and a tile of one unit needs no
picks at all. Both loops give the same resamples, which they split into `shares` for the threads.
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
def tile_sums(tiles: Tiles, resamples: Ints, shares: int, terms: Floats, sums: Floats) -> None:
    """Add `terms[k, unit]`, over the units of each resample, to `sums[k, resample]`."""
    for share in prange(shares):
        _sum_share(tiles, resamples, np.int64(share), shares, terms, sums)


@helper()
def _sum_share(
    tiles: Tiles, resamples: Ints, share: Any, shares: int, terms: Floats, sums: Floats
) -> None:
    start, stop = share * resamples.size // shares, (share + 1) * resamples.size // shares
    left, members = np.empty(stop - start, np.int64), np.empty(MOST_SLOTS + 1, np.uint16)
    table = np.empty(MOST_LANES * members.size)
    for term in range(0, terms.shape[0], MOST_LANES):
        lanes = min(MOST_LANES, terms.shape[0] - term)
        for tile in range(tiles.slots.size):
            key, unit, slots, ahead, least = _open_tile(tiles, tile, left, members)
            for lane in range(lanes + (lanes == 3) if least >= 0 else 0):  # three are read as four
                first, stride = table_place(slots, lanes, lane)
                table[first], row = 0.0, term + min(lane, lanes - 1)
                for slot in range(1, slots + 1):
                    table[np.uint64(first + slot * stride)] = terms[row, unit + members[slot]]
            for place in range(start, stop):
                stream, turn = word(key, resamples[np.uint64(place)]), np.uint64(place - start)
                draws = _take_draws(stream, slots, ahead, left[turn])
                left[turn] -= draws
                if least >= 0:
                    sum_picks((stream, slots, least, draws), table, sums, (lanes, term, place))
                    continue
                for lane in range(term, term + lanes):
                    sums[lane, place] += draws * terms[lane, unit]


@loop(writes="out")
def tile_draws(tiles: Tiles, resamples: Ints, shares: int, listed: bool, out: Ints) -> None:
    """List each resample's units, or else add to `out` the times that each is drawn.

    Units that are listed have one copy each, and their tiles may be of any size.
    """
    for share in prange(shares):
        _draw_share(tiles, resamples, np.int64(share), shares, listed, out)


@helper()
def _draw_share(
    tiles: Tiles, resamples: Ints, share: Any, shares: int, listed: bool, out: Ints
) -> None:
    start, stop = share * resamples.size // shares, (share + 1) * resamples.size // shares
    left, members = np.empty(stop - start, np.int64), np.empty(MOST_SLOTS + 1, np.uint16)
    picks = np.empty(PICKS_A_STEP, np.uint16)
    for tile in range(tiles.slots.size):
        key, unit, slots, ahead, least = _open_tile(tiles, tile, left, members)
        for place in range(start, stop):
            stream = word(key, resamples[place])
            done, step = unit + ahead - left[place - start], 0
            draws = _take_draws(stream, slots, ahead, left[place - start])
            left[place - start] -= draws
            if least < 0 and not listed:
                out[place, unit] = draws
            for draw in range(draws if least < 0 and listed else 0):
                out[place, done + draw] = unit + index(stream, draw, slots)
            while least >= 0 and draws > 0:
                wanted, draws = draws, pick(stream, step, slots, least, draws, picks)
                step += 1
                if not listed:
                    for draw in range(PICKS_A_STEP):
                        out[place, np.uint64(unit + members[picks[draw]])] += picks[draw] > 0
                elif wanted - draws == PICKS_A_STEP:  # none was rejected, so none waits for another
                    for draw in range(PICKS_A_STEP):
                        out[place, np.uint64(done + draw)] = unit - 1 + picks[draw]
                    done += PICKS_A_STEP
                else:  # the next overwrites a rejected one
                    for draw in range(min(wanted, PICKS_A_STEP)):
                        out[place, np.uint64(done)] = unit - 1 + picks[draw]
                        done += picks[draw] > 0


@helper()
def _open_tile(
    tiles: Tiles, tile: int, left: Ints, members: Any
) -> tuple[np.uint64, int, int, int, int]:
    """Fill in each slot's unit, less the tile's first, and the draws left if a stratum begins.

    Returns the tile's key, first unit, slots, slots ahead, and `least` for `pick`, which is
    negative if the tile has one unit or too many slots to pick from.
    """
    first, last = tiles.edges[tile], tiles.edges[tile + 1]
    slots, ahead = tiles.slots[tile], tiles.ahead[tile]
    if tile == 0 or tiles.ahead[tile - 1] == tiles.slots[tile - 1]:
        for place in range(left.size):
            left[place] = ahead
    least, slot, members[0] = -1, 0, 0
    if last - first > 1 and slots <= MOST_SLOTS:
        least = (1 << 16) % slots
        for unit in range(first, last):
            for _ in range(tiles.copies[unit] if tiles.copies.size else 1):
                slot += 1
                members[slot] = unit - first
    return word(tiles.key, tile), first, slots, ahead, least


@helper(inline=True)
def _take_draws(stream: np.uint64, slots: int, ahead: int, left: int) -> int:
    """This tile's part of the draws left in its stratum. Picks take the draw numbers from 0 up."""
    return binomial(stream, np.int64(-2), left, slots / ahead) if slots < ahead else left
