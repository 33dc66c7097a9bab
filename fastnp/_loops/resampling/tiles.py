"""Drawing with replacement, tile by tile, by Davis's (1993) conditional binomials.

The units of a stratum are cut into tiles, in which a unit has one slot for each of its copies.
Binomials share the stratum's draws among its tiles, and a tile's draws are uniform on its slots,
so the whole is exactly multinomial. A tile fits in the cache, and a tile of one unit needs no
picks at all. Both loops give the same resamples, which they split into `shares` for the threads.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastnp._loops.compiler.build import helper, loop, prange
from fastnp._loops.compiler.picks import (
    LAG,
    MOST_LANES,
    PICKS_A_STEP,
    pick,
    sum_picks,
    table_place,
)
from fastnp._loops.resampling.draws import binomial, index, word
from fastnp._types import Floats, Ints

# Up to this many slots, 16 random bits pick one with at most a fifth of the picks rejected.
MOST_SLOTS = 1 << 14
# In place of a rejection threshold, for a tile that has one unit or too many slots to pick from.
NO_PICKS = -1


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
    streams, draws, _, members = scratch = tile_scratch(stop - start)
    table = np.empty(MOST_LANES * (1 + _most_picked_slots(tiles)))
    for term in range(0, terms.shape[0], MOST_LANES):
        lanes = min(MOST_LANES, terms.shape[0] - term)
        for tile in range(tiles.slots.size):
            unit, slots, threshold = open_tile(tiles, tile, resamples, start, scratch)
            if threshold == NO_PICKS:
                for lane in range(term, term + lanes):
                    value = terms[lane, unit]
                    for place in range(stop - start):
                        sums[lane, np.uint64(start + place)] += draws[place] * value
                continue
            for lane in range(4 if lanes == 3 else lanes):  # three are read as four
                first, stride = table_place(slots, lanes, lane)
                table[first], row = 0.0, term + min(lane, lanes - 1)
                for slot in range(1, slots + 1):
                    member = np.uint64(unit + members[np.uint64(slot)])
                    table[np.uint64(first + slot * stride)] = terms[row, member]
            sum_picks(streams, draws, (slots, threshold, lanes), table, sums, (term, start))


@helper(inline=True)
def _most_picked_slots(tiles: Tiles) -> int:
    most = 0
    for slots in tiles.slots:
        most = max(most, min(slots, MOST_SLOTS))
    return most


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
    streams, counts, left, members = scratch = tile_scratch(stop - start)
    picks = np.empty(PICKS_A_STEP, np.uint16)
    for tile in range(tiles.slots.size):
        unit, slots, threshold = open_tile(tiles, tile, resamples, start, scratch)
        for place in range(start, stop):
            stream, draws, step = np.uint64(streams[place - start]), counts[place - start], 0
            done = unit + tiles.ahead[tile] - left[place - start] - draws
            if threshold == NO_PICKS:
                if listed:
                    for draw in range(draws):
                        out[place, done + draw] = unit + index(stream, draw, slots)
                else:
                    out[place, unit] = draws
                continue
            # A rejected pick is 0. It is handled without a branch, which would be mispredicted.
            while draws > 0:
                wanted, draws = draws, pick(stream, step, slots, threshold, draws, picks)
                step += 1
                if listed and wanted - draws == PICKS_A_STEP:  # none waits for another's place
                    for draw in range(PICKS_A_STEP):
                        out[place, np.uint64(done + draw)] = unit - 1 + picks[draw]
                    done += PICKS_A_STEP
                elif listed:  # the next pick overwrites a rejected one
                    for draw in range(min(wanted, PICKS_A_STEP)):
                        out[place, np.uint64(done)] = unit - 1 + picks[draw]
                        done += picks[draw] > 0
                else:
                    for draw in range(PICKS_A_STEP):
                        out[place, np.uint64(unit + members[picks[draw]])] += picks[draw] > 0


@helper()
def tile_scratch(count: int) -> tuple[Any, ...]:
    """Each resample's stream, draws in the tile and draws left after it; each slot's unit."""
    streams, draws = np.empty(count + LAG, np.int64), np.empty(count + LAG, np.int64)
    for place in range(count, count + LAG):
        streams[place] = draws[place] = 0
    return streams, draws, np.empty(count, np.int64), np.empty(MOST_SLOTS + 1, np.uint16)


@helper()
def open_tile(tiles: Any, tile: int, resamples: Ints, start: int, scratch: Any) -> tuple[int, ...]:
    """Fill in `scratch` for a tile, and give its first unit, slots and rejection threshold."""
    streams, draws, left, members = scratch
    first, last, key = tiles.edges[tile], tiles.edges[tile + 1], word(tiles.key, tile)
    slots, ahead = tiles.slots[tile], tiles.ahead[tile]
    begins_stratum = tile == 0 or tiles.ahead[tile - 1] == tiles.slots[tile - 1]
    for place in range(left.size):
        streams[place] = stream = word(key, resamples[np.uint64(start + place)])
        draws[place] = trials = ahead if begins_stratum else left[place]
        if slots < ahead:  # picks take the draw numbers from 0 up
            draws[place] = binomial(stream, np.int64(-2), trials, slots / ahead)
        left[place] = trials - draws[place]
    threshold, members[0] = NO_PICKS, 0
    if last - first > 1 and slots <= MOST_SLOTS:
        threshold = (1 << 16) % slots
        unit = copies = 0  # from the tile's first, to fit 16 bits
        for slot in range(1, slots + 1):
            members[np.uint64(slot)], copies = unit, copies + 1
            if tiles.copies.size == 0 or copies == tiles.copies[np.uint64(first + unit)]:
                unit, copies = unit + 1, 0
    return first, slots, threshold
