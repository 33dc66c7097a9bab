"""Hesterberg's (2004) bootknife: set one of a stratum's m units aside, and draw m from the rest.

Ordinary draws make a variance too low by (m - 1)/m. These give the unbiased variance, as Rao and
Wu's (1988) rescaling does, and for m = 2 they are the same. Their weights are whole numbers, so
they also serve quantiles and functions of the rows.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastnp._loops.compiler.build import helper, loop, prange
from fastnp._loops.resampling.draws import index, word
from fastnp._types import Floats, Ints


class SmallStrata(NamedTuple):
    """Stratum h holds `units[edges[h] : edges[h + 1]]`, where a unit stands once for each copy."""

    key: np.uint64
    edges: Ints
    units: Ints
    largest: int  # of the strata's sizes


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
    drawn = np.empty(strata.largest, dtype=np.uint64)
    for place in range(share * resamples.size // shares, (share + 1) * resamples.size // shares):
        for stratum in range(strata.edges.size - 1):
            size = _draw_stratum(strata, stratum, resamples[place], drawn)
            for term in range(terms.shape[0]):
                total = 0.0
                for draw in range(size):
                    total += terms[term, drawn[draw]]
                sums[term, place] += total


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
    drawn = np.empty(strata.largest, dtype=np.uint64)
    for place in range(share * resamples.size // shares, (share + 1) * resamples.size // shares):
        for stratum in range(strata.edges.size - 1):
            first = strata.units[strata.edges[stratum]]
            for draw in range(_draw_stratum(strata, stratum, resamples[place], drawn)):
                if listed:
                    out[place, first + draw] = drawn[draw]
                else:
                    out[place, drawn[draw]] += 1


@helper(inline=True)
def _draw_stratum(strata: SmallStrata, stratum: int, resample: int, drawn: Any) -> int:
    """Write a stratum's draws to the start of `drawn`, and count them."""
    first, stream = strata.edges[stratum], word(word(strata.key, stratum), resample)
    size = strata.edges[stratum + 1] - first
    set_aside = index(stream, size, size) if size > 1 else size
    for draw in range(size):
        slot = index(stream, draw, size - 1) if size > 2 else 0
        drawn[draw] = strata.units[np.uint64(first + (slot + 1 if slot >= set_aside else slot))]
    return size
