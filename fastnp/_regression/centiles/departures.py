"""Each curve's departure from the pilot: how far the data say that it may go.

The variances of the departure are chosen on a smoothed check loss (Fasiolo and others, 2021), with
residuals in units of the local scale. They then make the penalty of the exact programme.
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fastnp._core.cholesky import triangular_factor, triangular_inverse
from fastnp._core.spread import quantiles
from fastnp._regression.centiles.components import Directions, Posterior, RandomEffects, alike, free
from fastnp._regression.centiles.noise_law import Place
from fastnp._regression.centiles.pilot import Part, Pilot, skew_response
from fastnp._regression.losses.check import CheckLoss
from fastnp._types import Floats

_MOST_STEPS = 8
_SPARSITY = 2.0  # how much more evidence than usual a departure must show
_DENSITY_ROWS = 5.0  # beside the data, the law's density counts for this many
# No function's penalty has over this many times the data's curvature, which keeps solvers accurate.
_STIFFEST = 1e5
# What products are put on the basis under: this share of a penalty as firm as the data.
_SLIGHT, _RIDGE = 1e-3, 1e-10
# In normal scores, no level is corrected by more than this.
_MOST_CORRECTION = 1.0
_SCALE_ERROR = 0.35  # what a degree of freedom of the log scale widens by, over the rows


class Departure(NamedTuple):
    """One curve's part of the programme, and what its errors need."""

    level: float  # as corrected
    centre: Floats  # the pilot's curve
    rows: Floats  # the penalty is the sum of the squares of `rows @ (c - centre)`
    part: Part  # the smoothed departure
    loadings: tuple[float, float]  # of the centre on the log scale and on the skewness
    density: float  # of y at the curve, in local scales
    doubt: float  # as in `Place`


class Departures:
    """What the curves share. `scaled @ c` has the coefficients of a function times the scale."""

    def __init__(self, loss: CheckLoss, directions: Directions, y: Floats, pilot: Pilot) -> None:
        self._loss, self._directions, self._y, self._pilot = loss, directions, y, pilot
        self.row_weights = loss.row_weights / pilot.scales
        self.gram = loss.design.gram(self.row_weights / pilot.scales)
        self.held = _held(loss, self.gram)
        self.scaled = np.linalg.solve(self.held, loss.design.gram(self.row_weights))
        self.scale = self.scaled @ directions.constant[:, 0]

    def at(self, level: float) -> Departure:
        """The departure of the curve at `level`."""
        pilot, size, normal = self._pilot, self._loss.size / self._pilot.excess, NormalDist()
        # A fit with d degrees of freedom holds fewer new points than old ones (Bai and others,
        # 2021). The pilot's error widens the law of new points, and its own residuals are narrow.
        score, spent = normal.inv_cdf(level), pilot.dependence.spent
        location = spent(pilot.location.posterior) / size / 2
        wider = (
            location + _SCALE_ERROR * spent(pilot.log_scale.posterior) * (1 + score**2 / 2) / size
        )
        place = pilot.law.at(_corrected(score, score * wider), self._loss.size)
        loadings = place.height, skew_response(level) / place.density
        centre = pilot.location.posterior.coef + place.height * self.scale
        centre += loadings[1] * (self.scaled @ pilot.skewness.posterior.coef)
        part, density = self._smoothed(level, centre, place)
        shift = score * (wider + location)
        shift += (level - 0.5) * spent(part.posterior) / size / normal.pdf(score)
        dispersion = level * (1 - level) / density * pilot.excess
        rows = self._penalty(part.posterior) * math.sqrt(dispersion / 2)
        return Departure(
            _corrected(score, shift), centre, rows, part, loadings, density, place.doubt
        )

    def _smoothed(self, level: float, centre: Floats, place: Place) -> tuple[Part, float]:
        """The departure by Fisher's scoring, and the density of y at the curve."""
        loss, directions, pilot, size = self._loss, self._directions, self._pilot, self._loss.size
        # With its own shape among them, a curve can also leave the pilot altogether.
        trends = directions.constant, directions.orthonormal(centre[:, None]), *directions.lines
        groups = [alike(self.scale[:, None]), alike(np.hstack(trends)), *directions.bends]
        effects = RandomEffects([*groups, *map(free, directions.plain)], _SPARSITY)
        seen = quantiles(pilot.residuals, [level], loss.weights, size).item()
        nominal, coef, found = level * (1 - level), (seen - place.height) * self.scale, None
        window, expected = place.window, place.density
        for _ in range(_MOST_STEPS):
            ramp = (self._y - loss.design.times(centre + coef)) / (window * pilot.scales)
            inside = np.einsum("i,i", loss.row_weights, np.abs(ramp) < 0.5)
            density = float(inside + _DENSITY_ROWS) / (window * size + _DENSITY_ROWS / expected)
            scores = ramp.clip(-0.5, 0.5) + (level - 0.5)
            precision = density / nominal / pilot.excess
            scores *= precision * self.row_weights
            curvature = precision * density * self.gram
            pull = curvature @ coef + loss.design.transposed_times(scores)
            curvature, pull = pilot.dependence.discounted(curvature, pull)
            found = effects.fit(curvature, pull, found, place.trust * expected**2 / nominal)
            change, coef = found.coef - coef, found.coef
            if change @ curvature @ change < 1 + found.df:
                break
        assert found is not None
        return Part(found, scores), density

    def _penalty(self, posterior: Posterior) -> Floats:
        """A root of the prior precision, which is blind to the centred terms without a penalty."""
        directions, held = self._directions, posterior.precisions > 0
        seen = np.eye(directions.means.size)
        seen += directions.constant * (directions.means * directions.is_plain)
        seen = seen[~directions.is_plain]
        spread = posterior.columns[:, held] / np.sqrt(posterior.precisions[held])
        spread = seen @ self._pilot.dependence.stretched(posterior.curvature, spread, -0.5)
        data = posterior.curvature.diagonal()[~directions.is_plain]
        least = np.diag((_STIFFEST * np.maximum(data, data.mean())) ** -0.5)
        return triangular_inverse(triangular_factor(np.vstack([spread.T, least]))).T @ seen


def _held(loss: CheckLoss, gram: Floats) -> Floats:
    """`gram`, with enough of each penalty to bridge gaps in the data."""
    held, data = gram.copy(), gram.diagonal()
    for rows in loss.penalty_rows:
        penalty = rows.T @ rows
        if (both := (penalty.diagonal() > 0) & (data > 0)).any():
            held += _SLIGHT * np.median(data[both] / penalty.diagonal()[both]) * penalty
    return held + np.diag(_RIDGE * np.where(data > 0, data, data.max()))


def _corrected(score: float, shift: float) -> float:
    """The level whose normal score is `score + shift`."""
    level = NormalDist().cdf(score + max(min(shift, _MOST_CORRECTION), -_MOST_CORRECTION))
    return min(max(level, 1e-15), 1 - 1e-15)
