"""Hesterberg's (2004) bootknife: set one of a stratum's m units aside, and draw m from the rest.

Ordinary draws make a variance too low by (m - 1)/m. These give the unbiased variance, as Rao and
Wu's (1988) rescaling does, and for m = 2 they are the same. Their weights are whole numbers, so
they also serve quantiles and functions of the rows.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastnp._loops.compiler.build import helper, lean, loop, prange
from fastnp._loops.resampling.draws import index, word
from fastnp._types import Floats, Ints

# Resamples that are drawn side by side, so that making their random numbers vectorises.
_BLOCK = 128


class SmallStrata(NamedTuple):
    """Stratum h holds `units[edges[h] : edges[h + 1]]`, where a unit stands once for each copy."""

    key: np.uint64
    edges: Ints
    units: Ints


@loop(writes="sums")
def bootknife_sums(
    strata: SmallStrata, resamples: Ints, shares: int, terms: Floats, sums: Floats
) -> None:
    """Add `terms[k, unit]`, over the units of each resample, to `sums[k, resample]`."""
    for share in prange(shares):
        _sum_share(strata, resamples, np.int64(share), shares, terms, sums)


@helper()
def _sum_share(
    strata: SmallStrata, resamples: Ints, share: Any, shares: int, terms: Floats, sums: Floats
) -> None:
    start, stop = share * resamples.size // shares, (share + 1) * resamples.size // shares
    for done in range(start, stop, _BLOCK):
        _, _, drawn = block = _block(strata, resamples[done : min(done + _BLOCK, stop)])
        for stratum in range(strata.edges.size - 1):
            first, size = _set_aside(strata, stratum, block)
            for draw in range(size):
                _draw(strata, first, size, draw, block)
                for term in range(terms.shape[0]):
                    for place in range(drawn.size):
                        sums[term, np.uint64(done + place)] += terms[term, drawn[place]]


@loop(writes="out")
def bootknife_draws(
    strata: SmallStrata, resamples: Ints, shares: int, listed: bool, out: Ints
) -> None:
    """List each resample's units, or else add to `out` the times that each is drawn."""
    for share in prange(shares):
        _draw_share(strata, resamples, np.int64(share), shares, listed, out)


@helper()
def _draw_share(
    strata: SmallStrata, resamples: Ints, share: Any, shares: int, listed: bool, out: Ints
) -> None:
    start, stop = share * resamples.size // shares, (share + 1) * resamples.size // shares
    for done in range(start, stop, _BLOCK):
        _, _, drawn = block = _block(strata, resamples[done : min(done + _BLOCK, stop)])
        for stratum in range(strata.edges.size - 1):
            first, size = _set_aside(strata, stratum, block)
            for draw in range(size):
                _draw(strata, first, size, draw, block)
                for place in range(drawn.size):
                    if listed:
                        out[done + place, strata.units[first] + draw] = drawn[place]
                    else:
                        out[done + place, drawn[place]] += 1


@helper()
def _block(strata: SmallStrata, resamples: Ints) -> tuple[Any, ...]:
    """For each resample: its stream, and room for the slot set aside and for the unit drawn."""
    streams = np.empty(resamples.size, np.uint64)
    for place in range(resamples.size):
        streams[place] = word(strata.key, resamples[place])
    return streams, np.empty_like(streams), np.empty_like(streams)


@lean(inline=True)
def _set_aside(strata: SmallStrata, stratum: int, block: Any) -> tuple[int, int]:
    """Also give the stratum's first slot and its size."""
    first = strata.edges[stratum]
    size = strata.edges[stratum + 1] - first
    _indices(block[0], -2 - stratum, size, block[1])
    return first, size


@lean(inline=True)
def _draw(strata: SmallStrata, first: int, size: int, draw: int, block: Any) -> None:
    """Draw a unit for each resample. It is a step of 1 to m - 1 round from the slot set aside."""
    (streams, asides, drawn), units, count = block, strata.units, np.uint64(size)
    if size == 2 and draw == 1:  # the same again
        return
    _indices(streams, first + draw, size - 1, drawn)
    for place in range(drawn.size):
        slot = asides[place] + np.uint64(1) + drawn[place]
        drawn[place] = units[np.uint64(first) + (slot - count if slot >= count else slot)]


@lean(inline=True)
def _indices(streams: Any, draw: int, size: int, out: Any) -> None:
    """`index` for each stream, or 0 if there is no choice."""
    if size < 2:
        for place in range(out.size):
            out[place] = 0
        return
    bound, doubts = np.uint64(np.uint32(size)), np.uint64(0)
    for place in range(out.size):
        product = (word(streams[place], draw) >> np.uint64(32)) * bound
        out[place] = product >> np.uint64(32)
        doubts |= (product & np.uint64(0xFFFFFFFF)) - bound
    if doubts >> np.uint64(63):  # one may have to be rejected
        for place in range(out.size):
            out[place] = index(streams[place], draw, size)
