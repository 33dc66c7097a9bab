"""A function continued towards a singular point, from distances at which it can be computed.

Its power comes from the slope of its logarithm, and its limit from Aitken's (1926) extrapolation.
"""

from __future__ import annotations

import numpy as np

from fastnp._types import Floats, Ints

# The distances to try. They are not round numbers, so that rounding shows.
_RATIO = 3.7
RUNGS = _RATIO ** -np.arange(1.0, 520)
# Smooth functions give powers that are simple fractions, with this common denominator.
_POWER_STEPS = 60
# A function that falls more steeply has all but vanished.
_STEEPEST = 50


def continued(
    rungs: Floats, values: Floats, errors: Floats, trusted: float, which: Ints, distances: Floats
) -> Floats:
    """The functions numbered `which` at `distances`, 0 included; NaN where no rung lies beyond.

    Each has a row of `values` at `rungs`, with relative `errors`. Through the nearest four that are
    sound goes u^(power - bend × log u) × (limit + excess × u^decay), with u = 1 at the nearest.
    """
    # Where even the furthest has few digits, two thirds of those must do.
    sound = errors < np.maximum(trusted, errors.min(axis=1, keepdims=True, initial=1) ** (2 / 3))
    fours = sound[:, :-3] & sound[:, 1:-2] & sound[:, 2:-1] & sound[:, 3:]
    picked = np.arange(len(fours)), np.arange(-4, 0)[:, None] - fours[:, ::-1].argmax(axis=1)
    rungs, values, noise, step = rungs[picked], values[picked], errors[picked][3], np.log(_RATIO)
    powers = np.diff(np.log(values), axis=0) / np.diff(np.log(rungs / rungs[3]), axis=0)
    power, (old_drift, drift) = powers[2], np.diff(powers, axis=0)
    alive = (power > -1) & (power < _STEEPEST)
    bent = drift > np.maximum(0.97 * old_drift, np.maximum(1e-3, 1000 * noise))  # as a log-normal
    fraction = np.round(power * _POWER_STEPS) / _POWER_STEPS
    simple = ~bent & (abs(power - fraction) <= 3 * abs(drift) + 1000 * noise)
    power = np.where(simple, fraction, power + bent * drift / 2)
    # Aitken's method takes out the next term of the series, unless that is lost in noise.
    _, far, middle, near = values / (rungs / rungs[3]) ** power
    growth = np.fmax((far - middle) / (middle - near), 1)
    excess = np.where(simple & (growth > 1.3), (middle - near) / (growth - 1), 0)

    u = distances / (rungs[3] * fours.any(axis=1))[which]
    power = power[which] - np.where(bent[which], drift[which] / step / 2 * np.log(u), 0)
    series = near[which] + excess[which] * (u ** (np.log(growth) / step)[which] - 1)
    return np.where(u < 1, np.fmax(u**power * series * alive[which], 0), np.nan)
