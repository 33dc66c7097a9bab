"""The step of the lattice that rounded or counted values lie on."""

from __future__ import annotations

import math

from fastnp._loops.compiler.build import loop
from fastnp._types import Floats

# Values closer than this share of their size are one value, reached by two roundings.
_SAME = 2.0**-46
# The closest pair may be this many steps apart.
_MOST_STEPS = 8
# The chance, for each trial step, that values from a continuum pass as a lattice.
_COINCIDENCE = 1e-6
# The furthest, in steps, that a value may lie from the lattice: float32 storage needs some room.
SLACK = 0.05


@loop()
def lattice_step(ordered: Floats, finest: float) -> float:
    """The largest step that divides all gaps between sorted values; 0 if none is over `finest`."""
    least, gaps = math.inf, 0
    for i in range(1, ordered.size):
        gap = ordered[i] - ordered[i - 1]
        if gap > _SAME * abs(ordered[i]):
            least, gaps = min(least, gap), gaps + 1
    if gaps == 0 or least <= finest:
        return 0.0
    slack = min(SLACK, _COINCIDENCE ** (1 / max(gaps - 1, 1)))
    for parts in range(1, _MOST_STEPS + 1):
        step, taken = least / parts, 0.0
        for i in range(1, ordered.size):
            steps = (ordered[i] - ordered[i - 1]) / step
            if not steps < 2.0**40 or abs(steps - round(steps)) > slack:
                break
            taken += round(steps)
            if taken:  # the whole distance so far gives the step more digits than one gap does
                step = (ordered[i] - ordered[0]) / taken
        else:
            return step
    return 0.0
