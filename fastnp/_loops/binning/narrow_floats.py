"""Float32 and float16 values, set against the edges and decimals that they stand for.

`epsilon` names the type by its resolution.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastnp._loops.compiler.build import helper, loop
from fastnp._types import Floats

SINGLE, HALF = 2.0**-23, 2.0**-10
_LEAST_HALF, _GREATEST_HALF = 2.0**-24, 65504.0
# Knuth's multiplicative hash, into a table that stays in the processor's cache.
_HASH_FACTOR, _HASH_BITS = 2654435761, 13


@loop()
def round_outwards(edges: Floats, epsilon: float) -> Floats:
    """Edges moved so that each one, once stored, lies in the bin where it belongs.

    If the type cannot tell the edges apart, only the outer two move.
    """
    stored = np.array([_stored(edge, epsilon) for edge in edges])
    moved = np.minimum(edges, stored) if (stored[1:] > stored[:-1]).all() else edges.copy()
    moved[0], moved[-1] = min(edges[0], stored[0]), max(edges[-1], stored[-1])
    return moved


@loop(writes="edges")
def move_occupied(edges: Floats, moved: Floats, values: NDArray[Any]) -> int:
    """Move each edge to its place in `moved` if a value lies there; return how many moved."""
    waiting, count = np.zeros(1 << _HASH_BITS, np.int32), 0
    for k in range(edges.size):
        waiting[_hash(moved[k])] += moved[k] != edges[k]
    for value in values:
        if waiting[_hash(value)]:
            k = int(np.searchsorted(moved[:-1], value))
            if moved[k] == value and edges[k] != value:
                edges[k] = value
                waiting[_hash(value)] -= 1
                count += 1
    return count


@loop()
def lowered_to_decimals(ordered: Floats, epsilon: float) -> Floats:
    """Sorted values, each lowered to the short decimal that it prints as, if that is below it."""
    lowered, digits = ordered.copy(), int(-math.log10(epsilon))
    decade = shift = math.inf
    for i, value in enumerate(ordered):
        if value == 0 or math.isinf(value):
            continue
        if not decade <= abs(value) < 10 * decade:
            exponent = np.floor(np.log10(abs(value)))
            decade, shift = 10**exponent, 10 ** (digits - 1 - exponent)
        # With one digit more than the type always keeps, unless fewer give the same value.
        printed = np.rint(value * shift) / shift
        if _stored(printed, epsilon) != value:
            printed = np.rint(value * 10 * shift) / (10 * shift)
        lowered[i] = min(printed, value) if _stored(printed, epsilon) == value else value
    return lowered


@helper(inline=True)
def _stored(x: float, epsilon: float) -> float:
    """The nearest value of the type, or `x` itself if it is out of range."""
    if epsilon == SINGLE:
        single = np.float64(np.float32(x))
        return single if math.isfinite(single) else x
    spacing = max(math.ldexp(HALF, math.frexp(x)[1] - 1), _LEAST_HALF)  # Numba has no float16
    half = np.rint(x / spacing) * spacing
    return half if abs(half) <= _GREATEST_HALF else x


@helper(inline=True)
def _hash(value: Any) -> Any:
    bits = np.float32(value + np.float32(0)).view(np.uint32)  # the sum turns -0 into 0
    return np.uint32(bits * np.uint32(_HASH_FACTOR)) >> np.uint32(32 - _HASH_BITS)
