"""Taylor series of kernels, and the moments that they are multiplied with."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastnp._loops.compiler.build import helper
from fastnp._loops.compiler.lanes import LANES, add_to, load, spread
from fastnp._types import Floats

FACTORIALS = np.array([float(math.factorial(k)) for k in range(3 * LANES)])
PER_FACTORIAL = 1 / FACTORIALS


class Profile(NamedTuple):
    """A derivative of a kernel, as a function of z = u / scale.

    Order -1 is the integral from the nearer end, so it is odd and jumps by -1 at 0.
    """

    order: int
    scale: float
    # The multiple of that derivative of exp(-z²/2).
    height: float
    # For a compact kernel, its left half in powers of 1 - |z|, which keeps the digits of the
    # small values at the window's edge. Empty for the Gaussian.
    polynomial: Floats


@helper()
def gaussian_series(profile: Profile, z: float, bell: float, step: float, series: Floats) -> None:
    """Write the coefficients in s of the profile at z + step·s. `bell` stands for exp(-z²/2)."""
    order, first, degree = profile.order, 0, 0
    before, term = 0.0, profile.height * bell
    if order < 0:
        tail = profile.height * math.sqrt(math.pi / 2) * math.erfc(abs(z) / math.sqrt(2))
        series[0] = tail if z < 0 else -tail
        first, term = 1, term * step
    while degree < order:  # Hermite's recurrence
        before, term = term, -z * term - degree * before
        degree += 1
    for k in range(first, series.size):
        series[k] = term
        shrink = step / (k + 1)
        before, term = term * shrink, (-z * term - degree * before) * shrink
        degree += 1


@helper()
def times_line(series: Floats, intercept: float, slope: float) -> None:
    """Multiply a series in s by intercept + slope·s, dropping the term that does not fit."""
    for k in range(series.size - 1, 0, -1):
        series[k] = intercept * series[k] + slope * series[k - 1]
    series[0] *= intercept


@helper()
def add_moved(moments: Floats, shift: float, stretch: float, spare: Floats, sums: Floats) -> None:
    """From the sums of powers of s, add those of shift + stretch·s to `sums`.

    Divided by factorials, that is a product of series. `spare` has a lane of zeros, and then room
    for one series, so that shifted loads give the product.
    """
    power = 1.0
    for k in range(sums.size):
        spare[np.uint64(LANES + k)] = power * PER_FACTORIAL[k]
        power *= shift
    for lowest in range(0, sums.size, LANES):
        part, power = spread(0.0), 1.0
        for k in range(lowest + LANES):
            part += load(spare, LANES + lowest - k) * (moments[k] * power * PER_FACTORIAL[k])
            power *= stretch
        add_to(sums, lowest, part * load(FACTORIALS, lowest))
