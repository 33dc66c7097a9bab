"""An exponential that vectorises, as Numba's own does not."""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.build import helper

# 2**f on [-1/2, 1/2], highest power first: exact at 0 and at ten Chebyshev nodes.
_POWER_OF_TWO = (
    7.070977866508139e-09, 1.0205905413765595e-07, 1.3215451633221434e-06, 1.5252672924850737e-05,
    0.00015403530424776529, 0.0013333558200794592, 0.009618129107618665, 0.05550410866465167,
    0.24022650695910075, 0.6931471805599462, 1.0,
)  # fmt: skip
_LOG2_E = 1 / math.log(2)
# Adding this to a whole number leaves it, plus the exponent's bias, in the float's lowest bits.
_TO_EXPONENT = 2.0**52 + 1023
UNDERFLOW = -708.0


@helper(reorder=True, inline=True)
def exponential(x: float) -> float:
    """exp(x) for x <= 709, to a relative error of 1e-15 * (1 + |x|); 0 below `UNDERFLOW`."""
    exponent = x * _LOG2_E
    whole = np.rint(exponent)
    fraction = exponent - whole
    power = _POWER_OF_TWO[0]
    for index in range(1, len(_POWER_OF_TWO)):
        power = power * fraction + _POWER_OF_TWO[index]
    scale = np.int64(np.float64(whole + _TO_EXPONENT).view(np.int64) << 52).view(np.float64)
    return 0.0 if x < UNDERFLOW else power * scale
