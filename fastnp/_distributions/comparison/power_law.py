"""A function continued towards a singular point, from distances at which it can be computed."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastnp._types import Floats

# The relative error up to which a computed value is trusted.
TRUSTED = 2e-9
# The distances to try. They are not round numbers, so that rounding shows.
_RATIO = 3.7
RUNGS = _RATIO ** -np.arange(1.0, 520)
# Smooth functions give powers that are simple fractions, with this common denominator.
_POWER_STEPS = 60
# A function that falls more steeply has all but vanished.
_STEEPEST = 50


class PowerLaw(NamedTuple):
    """u^(power - bend × log u) × (limit + excess × u^decay), for u = distance / reach < 1."""

    reach: float = 0.0
    power: float = 0.0
    limit: float = 0.0
    excess: float = 0.0
    decay: float = 1.0
    bend: float = 0.0

    def at(self, distances: Floats) -> Floats:
        """The function at distances under `reach`, 0 included."""
        u = distances / self.reach
        with np.errstate(all="ignore"):
            power = self.power - (self.bend * np.log(u) if self.bend else 0)
            return np.fmax(u**power * (self.limit + self.excess * u**self.decay), 0)


def fit_power_law(distances: Floats, values: Floats, errors: Floats) -> PowerLaw:
    """The law through the four nearest `RUNGS` whose values have small relative `errors`."""
    # Where even the furthest has few digits, half of those must do.
    sound = errors < max(TRUSTED, math.sqrt(errors.min(initial=1)) / 100)
    rows = np.flatnonzero(sound[:-3] & sound[1:-2] & sound[2:-1] & sound[3:])
    if rows.size == 0:
        return PowerLaw()
    rows = rows[-1] + np.arange(4)
    reach, values, noise, step = distances[rows[-1]], values[rows], errors[rows[-1]], np.log(_RATIO)
    with np.errstate(all="ignore"):
        ratios = distances[rows] / reach
        powers = np.diff(np.log(values)) / np.diff(np.log(ratios))
        power, (old_drift, drift) = powers[-1], np.diff(powers)
        if not -1 < power < _STEEPEST:
            return PowerLaw(reach)
        if drift > max(0.97 * old_drift, 1e-3, 1000 * noise):  # log-normal: it ends at 0
            return PowerLaw(reach, power + drift / 2, values[-1], bend=drift / step / 2)
        simple = round(power * _POWER_STEPS) / _POWER_STEPS
        if abs(power - simple) > 3 * abs(drift) + 1000 * noise:
            return PowerLaw(reach, power, values[-1])
        # Aitken's method takes out the next term of the series, unless that is lost in noise.
        _, far, middle, near = values / ratios**simple
        growth = (far - middle) / (middle - near)
    if not 1.3 < growth < math.inf:
        return PowerLaw(reach, simple, near)
    excess = (middle - near) / (growth - 1)
    return PowerLaw(reach, simple, near - excess, excess, math.log(growth) / step)
