"""Tiles drawn as a tally of each unit, which pays with many terms or with many copies.

Many terms are then summed as a matrix product. Units with many copies each draw a Poisson number,
at a rate a little under their copies, and picks make up the tile's remaining draws. Given their
sum, Poisson numbers are multinomial, so the whole is exactly so (Devroye, 1986, chapter 11).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastnp._loops.compiler.build import helper, lean, loop, prange
from fastnp._loops.compiler.picks import PICKS_A_STEP, pick
from fastnp._loops.compiler.products import LANES, ROWS, add_products
from fastnp._loops.resampling.draws import index, uniform, word
from fastnp._loops.resampling.tiles import MOST_SLOTS, NO_PICKS, open_tile, tile_scratch
from fastnp._types import Floats, Ints

GUIDE_CELLS = 1 << 12
# Resamples and units whose tallies are multiplied together, from the L1 cache.
_BLOCK, _CHUNK = 2 * ROWS, 256
# Picks that are made before any is used, since a vector just stored is slow to read in pieces.
_PICKS_AHEAD = 32 * PICKS_A_STEP


class Tallies(NamedTuple):
    """`Tiles` of under 2¹⁶ units. Those with too many slots to pick from need `laws`."""

    key: np.uint64
    edges: Ints
    slots: Ints
    ahead: Ints
    copies: Ints
    laws: Any  # each unit's row in `cdfs` and `guides`, as uint16
    cdfs: Floats
    guides: Any  # the draw for each of `GUIDE_CELLS` parts of (0, 1); or if several, ~ the least


@loop(writes="sums")
def tally_sums(plan: Tallies, resamples: Ints, shares: int, terms: Floats, sums: Floats) -> None:
    """As `tile_sums`."""
    for share in prange(shares):
        _sum_share(plan, resamples, np.int64(share), shares, terms, sums)


@helper()
def _sum_share(
    plan: Tallies, resamples: Ints, share: Any, shares: int, terms: Floats, sums: Floats
) -> None:
    start, stop = share * resamples.size // shares, (share + 1) * resamples.size // shares
    scratch, room = tile_scratch(stop - start), _room(plan)
    tallies = np.zeros((_BLOCK, room[0].size + 1), np.int32)
    times, lanes = np.empty((_BLOCK, _CHUNK)), np.empty((len(terms), _BLOCK, LANES))
    for tile in range(plan.slots.size):
        unit, units, _, _ = opened = _open(plan, tile, resamples, start, scratch, room)
        for first in range(0, stop - start, _BLOCK):
            block = min(_BLOCK, stop - start - first)
            if units > 1:
                for row in range(block):
                    _tally(plan, opened, first + row, scratch, room, tallies[row])
                _multiply(tallies, terms, unit, units, times, lanes)
            for term in range(len(terms)):
                for row in range(block):
                    total = scratch[1][first + row] * terms[term, unit] if units == 1 else 0.0
                    for lane in range(LANES if units > 1 else 0):
                        total += lanes[term, row, lane]
                    sums[term, start + first + row] += total


@lean()
def _multiply(
    tallies: Ints, terms: Floats, unit: int, units: int, times: Floats, lanes: Floats
) -> None:
    """Fill `lanes[term, row]` with parts of the sum of tallies times terms."""
    for term in range(len(terms)):
        for row in range(_BLOCK):
            for lane in range(LANES):
                lanes[term, row, lane] = 0.0
    for done in range(0, units, _CHUNK):
        count = min(_CHUNK, units - done)
        whole = count - count % LANES
        for row in range(_BLOCK):
            for j in range(count):
                times[row, j] = tallies[row, np.uint64(1 + done + j)]
            for j in range(whole, count):
                for term in range(len(terms)):
                    lanes[term, row, 0] += times[row, j] * terms[term, unit + done + j]
        for term in range(0, len(terms), 2):
            pair = term, min(term + 1, len(terms) - 1)
            for row in range(0, _BLOCK, ROWS):
                add_products(times, row, terms, pair, (unit + done, whole), lanes)


@loop(writes="out")
def tally_draws(plan: Tallies, resamples: Ints, shares: int, listed: bool, out: Ints) -> None:
    """As `tile_draws`. Units with copies are never `listed`."""
    for share in prange(shares):
        _draw_share(plan, resamples, np.int64(share), shares, out)


@helper()
def _draw_share(plan: Tallies, resamples: Ints, share: Any, shares: int, out: Ints) -> None:
    start, stop = share * resamples.size // shares, (share + 1) * resamples.size // shares
    scratch, room = tile_scratch(stop - start), _room(plan)
    tally = np.empty(room[0].size + 1, np.int32)
    for tile in range(plan.slots.size):
        unit, units, _, _ = opened = _open(plan, tile, resamples, start, scratch, room)
        for place in range(stop - start):
            if units == 1:
                out[start + place, unit] = scratch[1][place]
                continue
            _tally(plan, opened, place, scratch, room, tally)
            for j in range(units):
                out[start + place, np.uint64(unit + j)] = tally[j + 1]


@helper()
def _room(tiles: Tallies) -> tuple[Any, ...]:
    """16 random bits for each unit of a tile, and the same as words; each slot's unit; picks."""
    most_units = most_slots = 0
    for tile in range(tiles.slots.size):
        units = tiles.edges[tile + 1] - tiles.edges[tile]
        if units > 1:
            most_units, most_slots = max(most_units, units), max(most_slots, tiles.slots[tile])
    words = np.empty(most_units // 4 + 1, np.uint64)
    owners = np.empty(most_slots if most_slots > MOST_SLOTS else 0, np.uint16)
    return words.view(np.uint16), words, owners, np.empty(_PICKS_AHEAD, np.uint16)


@helper()
def _open(
    tiles: Tallies, tile: int, resamples: Ints, start: int, scratch: Any, room: Any
) -> tuple[int, ...]:
    """As `open_tile`, with the number of units after the first of them."""
    unit, slots, threshold = open_tile(tiles, tile, resamples, start, scratch)
    units, owners, slot = tiles.edges[tile + 1] - unit, room[2], 0
    for j in range(units if threshold == NO_PICKS and units > 1 else 0):
        copies = tiles.copies[unit + j]
        for copy in range(copies):
            owners[np.uint64(slot + copy)] = j + 1
        slot += copies
    return unit, units, slots, threshold


@lean()
def _tally(plan: Tallies, opened: Any, place: int, scratch: Any, room: Any, tally: Ints) -> None:
    """How often each unit of a tile is drawn, from `tally[1]` on."""
    (unit, units, slots, threshold), (streams, counts, _, members) = opened, scratch
    stream, draws, owners, picks = np.uint64(streams[place]), counts[place], room[2], room[3]
    drawn = _poissons(plan, unit, units, stream, room, tally) if threshold == NO_PICKS else 0
    if threshold != NO_PICKS or drawn > draws:  # after too many, picks make all the draws
        drawn = 0
        for j in range(units + 1):
            tally[j] = 0
    if threshold == NO_PICKS:
        for draw in range(draws - drawn):
            tally[owners[np.uint64(index(stream, draw, slots))]] += 1
        return
    step = 0
    while draws > 0:  # a rejected pick is 0
        # Steps that are surely wanted whole need not wait for the count of the last.
        made = min(draws - draws % PICKS_A_STEP, picks.size)
        for done in range(0, made, PICKS_A_STEP):
            rejected = pick(stream, step, slots, threshold, PICKS_A_STEP, picks[np.uint64(done) :])
            draws, step = draws - PICKS_A_STEP + rejected, step + 1
        if made == 0:
            draws = pick(stream, step, slots, threshold, draws, picks)
            step, made = step + 1, PICKS_A_STEP
        if slots == units:
            for draw in range(made):
                tally[picks[draw]] += 1
        else:
            for draw in range(made):
                tally[np.uint64(1 + members[picks[draw]])] += picks[draw] > 0


@lean()
def _poissons(plan: Tallies, unit: int, units: int, stream: Any, room: Any, tally: Ints) -> int:
    """Draw each unit's number by Chen and Asau's (1974) guide table, and give their sum."""
    pieces, words, laws, guides, cdfs = room[0], room[1], plan.laws, plan.guides, plan.cdfs
    coarse, fine, total = word(stream, -3), word(stream, -4), np.int64(0)
    for j in range(units // 4 + 1):
        words[j] = word(coarse, j)
    for j in range(units):
        law, cell = laws[np.uint64(unit + j)], np.uint64(pieces[j] & (GUIDE_CELLS - 1))
        drawn = np.int64(guides[law, cell])
        if drawn < 0:
            drawn, level = ~drawn, (cell + uniform(fine, j)) / GUIDE_CELLS
            while cdfs[law, drawn] < level:
                drawn += 1
        tally[j + 1], total = drawn, total + drawn
    return int(total)
