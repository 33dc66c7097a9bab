"""Sums over the units of a mask, by the method of the Four Russians (Arlazarov and others, 1970).

The 16 sums that four units can make are tabled once for many masks. One look-up then adds four
units of a dozen terms, so further metrics cost little.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.compiler.build import loop
from fastnp._loops.compiler.lanes import LANES, add_to, load, spread, store
from fastnp._loops.permutations.masks import WORD, Words
from fastnp._types import Floats

_UNITS, _ENTRIES = 4, 16
_TABLES = WORD // _UNITS


@loop(writes="sums")
def masked_sums(
    part: int,
    start: int,
    stop: int,
    masks: Words,
    terms: Floats,
    width: int,
    size: int,
    sums: Floats,
) -> None:
    """For these tiles of `size` masks, add the units' terms to `sums`, in rows of whole lanes.

    `terms` is flat, with `width` for each unit, and is padded to whole words and one set of lanes.
    """
    table, stride = np.zeros(_TABLES * _ENTRIES * LANES), sums.shape[1]
    for tile in range(start, stop):
        for w in range(masks.shape[1]):
            for lane in range(0, width, LANES):
                for group in range(_TABLES):
                    base = group * _ENTRIES
                    for bit in range(_UNITS):
                        term = load(terms, (w * WORD + group * _UNITS + bit) * width + lane)
                        for entry in range(base, base + (1 << bit)):
                            added = load(table, entry * LANES) + term
                            store(table, (entry + (1 << bit)) * LANES, added)
                for place in range(tile * size, min((tile + 1) * size, masks.shape[0])):
                    bits, total = masks[np.uint64(place), w], spread(0.0)
                    for group in range(_TABLES):
                        entry = int(np.int64(bits >> np.uint64(_UNITS * group))) & (_ENTRIES - 1)
                        total += load(table, (group * _ENTRIES + entry) * LANES)
                    add_to(sums, place * stride + lane, total)
