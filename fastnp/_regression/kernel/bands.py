"""Critical values for a band around a local polynomial.

The band corrects its bias as in Calonico, Cattaneo and Farrell (2018), with Satterthwaite's (1946)
degrees of freedom. Simultaneous values are by the tube formula (Sun and Loader, 1994).
"""

from __future__ import annotations

import functools
import math

import numpy as np
import scipy

from fastnp._core.intervals import critical_value, tube_critical_value
from fastnp._regression.kernel.smoother import Smoother
from fastnp._smoothing.kernels import Kernel
from fastnp._types import Floats

# A sandwich variance has (Σl²)²/Σl⁴ degrees of freedom: about this share of 1/Σl².
_FREEDOM_PER_OBSERVATION = 0.6
# In bandwidths. The uniform kernel's estimates have no derivative, so speed is taken over a step.
_STEP = 0.05
# A box's length depends only weakly on the critical value, so this many rounds are plenty.
_TUBE_ITERATIONS = 3
_LARGEST_EXPONENT = 600


def band_degree(degree: int) -> int:
    """The least degree whose bias is of a higher order than that of `degree`."""
    return degree + 2 - degree % 2


def critical_values(
    smoother: Smoother, confidence_level: float, simultaneous: bool, squared_weights: Floats
) -> Floats:
    """Student's critical values, for queries with these sums of squared smoother weights."""
    normal = critical_value(confidence_level)
    if simultaneous:
        normal = _simultaneous(smoother, confidence_level)
    with np.errstate(divide="ignore"):
        freedom = np.maximum(_FREEDOM_PER_OBSERVATION / squared_weights, 1.0)
    # The quantile is smooth in 1/freedom, and far too slow to find for every query.
    grid = np.linspace(0, 1, 65) ** 2
    table = -scipy.special.stdtrit(1 / np.maximum(grid, 1e-9), scipy.special.ndtr(-normal))
    return np.exp(np.interp(1 / freedom, grid, np.log(table)))


def _simultaneous(smoother: Smoother, confidence_level: float) -> float:
    """The normal critical value over the data's range, from the tube formula for a box."""
    data = smoother.data
    # A fit turns faster at the edges, by about a radian for each degree; and whatever the
    # bandwidth, it cannot turn by more than a right angle from one point to the next.
    with np.errstate(over="ignore"):
        sides = _speed(smoother.kernel, smoother.degree) * (data.ranges / smoother.bandwidths)
    sides = sides[: data.width - data.carried]
    sides = np.minimum(
        np.where(sides > 0, sides + smoother.degree, 0), 2.0 * data.groups.totals.size
    )
    value = critical_value(confidence_level)
    for _ in range(_TUBE_ITERATIONS):
        # A face of k dimensions escapes as a curve of length volume·rate^(k-1) would.
        rate = value / math.sqrt(2 * math.pi)
        length = math.expm1(min(np.log1p(rate * sides).sum(), _LARGEST_EXPONENT)) / rate
        value = tube_critical_value(confidence_level, length)
    return value


@functools.cache
def _speed(kernel: Kernel, degree: int) -> float:
    """Radians that the smoother's weights turn through as the query moves one bandwidth."""
    u = np.arange(-200, 201) * _STEP
    terms = np.vander(u, degree + 1, increasing=True).T
    weights = np.linalg.solve((terms * kernel(u)) @ terms.T, terms * kernel(u))[0]
    return math.acos(weights[1:] @ weights[:-1] / (weights @ weights)) / _STEP
