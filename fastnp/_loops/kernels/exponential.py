"""An exponential that vectorises, as Numba's own does not."""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.compiler.build import helper, multiply_add

# 2**f on [-1/2, 1/2], highest power first: exact at 0 and at ten Chebyshev nodes.
_POWER_OF_TWO = (
    7.070977866508139e-09, 1.0205905413765595e-07, 1.3215451633221434e-06, 1.5252672924850737e-05,
    0.00015403530424776529, 0.0013333558200794592, 0.009618129107618665, 0.05550410866465167,
    0.24022650695910075, 0.6931471805599462, 1.0,
)  # fmt: skip
# The same at eight nodes.
_ROUGH_POWER_OF_TWO = (
    1.3255222298226152e-06, 1.531007955350651e-05, 0.00015403455866432934, 0.001333345056789174,
    0.009618129159378359, 0.055504109412057606, 0.24022650695813128, 0.6931471805459336, 1.0,
)  # fmt: skip
LOG2_E = 1 / math.log(2)
# Adding this to a whole number leaves it in the float's lowest bits.
_TO_EXPONENT = 1.5 * 2.0**52
UNDERFLOW = -708.0


@helper(inline=True)
def exponential(x: float) -> float:
    """exp(x) for x <= 709, to a relative error of 1e-15 * (1 + |x|); 0 below `UNDERFLOW`."""
    return 0.0 if x < UNDERFLOW else _power_of_two(x * LOG2_E, _POWER_OF_TWO)


@helper(inline=True)
def rough_power_of_two(x: float) -> float:
    """2**x for x <= 1023, to a relative error of 2e-12; 0 below -1021. It is a fifth quicker."""
    return 0.0 if x < UNDERFLOW * LOG2_E else _power_of_two(x, _ROUGH_POWER_OF_TWO)


@helper(inline=True)
def _power_of_two(x: float, coefficients: tuple[float, ...]) -> float:
    whole = np.rint(x)
    power = coefficients[0]
    for index in range(1, len(coefficients)):
        power = multiply_add(power, x - whole, coefficients[index])
    shift = np.float64(whole + _TO_EXPONENT).view(np.int64) << 52
    return np.int64(np.float64(power).view(np.int64) + shift).view(np.float64)
