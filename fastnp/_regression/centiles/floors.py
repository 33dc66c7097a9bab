"""The pilot for y that often lies on its floor or ceiling, as rain and claims lie on zero.

No smooth law fits such noise. The location is the floor, the scale is the mean distance from it, by
quasi-likelihood (Wedderburn, 1974), and the law is that of the sample.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastnp._core.spread import quantiles
from fastnp._regression.centiles.components import Directions, RandomEffects, alike
from fastnp._regression.centiles.dependence import Dependence
from fastnp._regression.centiles.noise_law import SHARES, Place, fences, reach
from fastnp._regression.centiles.pilot import Part, Pilot
from fastnp._regression.losses.check import CheckLoss
from fastnp._types import Floats

_LEAST_SHARE = 0.3  # of the rows, on the floor
_OFFSET = 1.0  # of the mean distance; added to each, so that a dry stretch keeps some scale
_MOST_STEPS, _TOLERANCE = 20, 0.1
_FIRM = 1e6  # the location is known as if from this many times the rows
_LEAST_WINDOW, _TRUST, _DOUBT = 0.3, 5.0, 2.0  # as in `Place`


class SampleLaw(NamedTuple):
    """The quantiles of `values`, and densities from their spacings (Siddiqui, 1960)."""

    values: Floats
    weights: Floats | None

    def at(self, level: float, size: float) -> Place:
        """The place of a `level`, for `size` observations."""
        half = reach(level, size)
        levels = level - half, level, level + half
        low, height, high = quantiles(self.values, levels, self.weights, size).tolist()
        window = max(high - low, _LEAST_WINDOW)
        return Place(height, 2 * half / window, window, _TRUST, _DOUBT)


def floor_of(marks: Floats, y: Floats) -> float | None:
    """The least or greatest y, if many of its quantiles `marks` lie there."""
    shares = {end: np.mean(marks == end) for end in (y.min(), y.max())}
    end = max(shares, key=shares.__getitem__)
    return float(end) if shares[end] >= _LEAST_SHARE else None


def fit_floor_pilot(
    loss: CheckLoss, directions: Directions, y: Floats, dependence: Dependence, floor: float
) -> Pilot:
    """The pilot for a `y` of order one, on one side of its `floor`."""
    design, size, constant = loss.design, loss.size, directions.constant[:, 0]
    distances = np.abs(y - floor)
    off = loss.row_weights * (distances > 0)
    marks = quantiles(distances, SHARES, off, max(float(off.sum()), 1.0))
    distances = distances.clip(max=fences(marks)[1])
    mean = float(loss.weighted(distances).sum()) / size
    distances += _OFFSET * mean
    effects = RandomEffects(directions.whole)
    coef, excess, fit = constant * math.log(mean * (1 + _OFFSET)), 1.0, None
    scales = np.exp(design.times(coef))
    for _ in range(_MOST_STEPS):
        # The variance is taken as proportional to the mean.
        misses = loss.weighted(distances - scales)
        dispersion = np.einsum("i,i", misses, distances / scales - 1) / size * excess
        scores, curvature = misses / dispersion, design.gram(loss.weighted(scales)) / dispersion
        pull = curvature @ coef + design.transposed_times(scores)
        fit = effects.fit(*dependence.discounted(curvature, pull), fit)
        change = fit.coef - coef
        coef = coef + change / max(1.0, np.abs(design.times(change)).max())  # by at most e
        scales = np.exp(design.times(coef))
        if change @ curvature @ change < _TOLERANCE * fit.df:
            break
        excess = dependence.excess(scores, fit)
    assert fit is not None
    firm = _FIRM * loss.gram
    still = RandomEffects([alike(directions.constant)]).fit(firm, np.zeros(coef.size))
    nothing, residuals = np.zeros(y.size), (y - floor) / scales
    location = Part(still._replace(coef=floor * constant, strengths=fit.strengths), nothing)
    law = SampleLaw(residuals, loss.weights)
    return Pilot(
        location,
        Part(fit._replace(coef=coef), scores),
        Part(still, nothing),
        law,
        scales,
        residuals,
        excess,
        dependence,
    )
