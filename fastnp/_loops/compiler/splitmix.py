"""SplitMix64 (Steele, Lea and Flood, 2014), written once for single words and for vectors."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.extending import intrinsic

STEP = np.uint64(0x9E3779B97F4A7C15)


def emit_mix(builder: Any, bits: Any) -> Any:
    """SplitMix64's output function in LLVM's language, for one word or a vector of them."""
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = builder.xor(bits, builder.lshr(bits, bits.type(shift)))
        bits = builder.mul(bits, bits.type(multiplier))
    return builder.xor(bits, builder.lshr(bits, bits.type(31)))


@intrinsic
def mix(typing: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, values: emit_mix(builder, values[0])
