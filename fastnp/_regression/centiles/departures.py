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
from fastnp._core.errors import ConvergenceError
from fastnp._core.spread import quantiles
from fastnp._regression.centiles.components import Directions, Posterior, RandomEffects, alike, free
from fastnp._regression.centiles.noise_law import Place
from fastnp._regression.centiles.pilot import Part, Pilot, skew_response
from fastnp._regression.losses.check import CheckLoss
from fastnp._types import Floats

_MOST_STEPS = 8
_SPARSITY = 2.0  # how much more evidence than usual a departure must show
_TRUST = 600.0  # a pilot places a curve as well as at most this many observations would
_DENSITY_ROWS = 5.0  # beside the data, the law's density counts for this many
# No function's penalty has over this many times the data's curvature, which keeps solvers accurate.
_STIFFEST = 1e5
# What products are put on the basis under: this share of a penalty as firm as the data.
_SLIGHT, _RIDGE = 1e-3, 1e-10
# In normal scores, no level is corrected by more than this.
_MOST_CORRECTION = 1.0
_SCALE_ERROR = 0.35  # what a degree of freedom of the log scale widens by, over the rows


class Centre(NamedTuple):
    """The pilot's curve at one level."""

    coef: Floats
    place: Place
    lift: Floats  # the function by which its height is raised
    responses: tuple[Floats, ...]  # how it moves with the coefficients of each of the pilot's parts
    misfit: float = 0.0  # how far the basis falls short of it
    free_share: float = 1.0  # of the rows, at which it follows the pilot


class Departure(NamedTuple):
    """One curve's part of the programme, and what its errors need."""

    level: float  # as corrected
    centre: Centre
    rows: Floats  # the penalty is the sum of the squares of `rows @ (c - centre.coef)`
    part: Part  # the smoothed departure
    density: float  # of y at the curve, in local scales


class Departures:
    """What the curves share. `scaled @ c` has the coefficients of a function times the scale."""

    def __init__(self, loss: CheckLoss, directions: Directions, y: Floats, pilot: Pilot) -> None:
        if not np.isfinite(pilot.residuals).all():
            raise ConvergenceError("the location and scale of y could not be found")
        self._loss, self._directions, self._y, self.pilot = loss, directions, y, pilot
        self.row_weights = loss.row_weights / pilot.scales
        self.gram = loss.design.gram(self.row_weights / pilot.scales)
        self.held = _held(loss, self.gram)
        self.scaled = np.linalg.solve(self.held, loss.design.gram(self.row_weights))
        self.scale = self.scaled @ directions.constant[:, 0]

    def at(self, level: float) -> Departure:
        """The departure of the curve at `level`."""
        pilot, size, normal = self.pilot, self._loss.size / self.pilot.excess, NormalDist()
        # A fit with d degrees of freedom holds fewer new points than old ones (Bai and others,
        # 2021). The pilot's error widens the law of new points, and its own residuals are narrow.
        score, spent = normal.inv_cdf(level), pilot.dependence.spent
        location = spent(pilot.location.posterior) / size / 2
        wider = (
            location + _SCALE_ERROR * spent(pilot.log_scale.posterior) * (1 + score**2 / 2) / size
        )
        centre = self._centre(level, _corrected(score, score * wider))
        part, density = self._smoothed(level, centre)
        shift = score * (wider + location)
        shift += (level - 0.5) * spent(part.posterior) / size / normal.pdf(score)
        dispersion = level * (1 - level) / density * pilot.excess
        rows = self._penalty(part.posterior) * math.sqrt(dispersion / 2)
        return Departure(_corrected(score, shift), centre, rows, part, density)

    def _centre(self, level: float, widened: float) -> Centre:
        pilot = self.pilot
        place = pilot.law.at(widened, self._loss.size)
        skewing = skew_response(level) / place.density * self.scaled
        coef = pilot.location.posterior.coef + place.height * self.scale
        responses = np.eye(coef.size), place.height * self.scaled, skewing
        return Centre(coef + skewing @ pilot.skewness.posterior.coef, place, self.scale, responses)

    def _start(self, level: float, centre: Centre) -> Floats:
        seen = quantiles(self.pilot.residuals, [level], self._loss.weights, self._loss.size).item()
        return (seen - centre.place.height) * centre.lift

    def _scores(self, level: float, coef: Floats, place: Place) -> tuple[Floats, float]:
        """Each row's slope of the smoothed check loss, and the density of y at the curve."""
        loss, window = self._loss, place.window
        ramp = (self._y - loss.design.times(coef)) / (window * self.pilot.scales)
        inside = np.einsum("i,i", loss.row_weights, np.abs(ramp) < 0.5)
        density = (inside + _DENSITY_ROWS) / (window * loss.size + _DENSITY_ROWS / place.density)
        return ramp.clip(-0.5, 0.5) + (level - 0.5), float(density)

    def _smoothed(self, level: float, centre: Centre) -> tuple[Part, float]:
        """The departure by Fisher's scoring, and the density of y at the curve."""
        directions, pilot, place = self._directions, self.pilot, centre.place
        # With its own shape among them, a curve can also leave the pilot altogether.
        own = directions.orthonormal(centre.coef[:, None])
        trends = np.hstack([directions.constant, own, *directions.lines])
        groups = [alike(centre.lift[:, None]), alike(trends), *directions.bends]
        effects = RandomEffects([*groups, *map(free, directions.plain)], _SPARSITY)
        nominal, coef, found = level * (1 - level), self._start(level, centre), None
        for _ in range(_MOST_STEPS):
            scores, density = self._scores(level, centre.coef + coef, place)
            precision = density / nominal / pilot.excess
            scores *= precision * self.row_weights
            curvature = precision * density * self.gram
            pull = curvature @ coef + self._loss.design.transposed_times(scores)
            curvature, pull = pilot.dependence.discounted(curvature, pull)
            found = effects.fit(curvature, pull, found, _TRUST * place.density**2 / nominal)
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
        spread = seen @ self.pilot.dependence.stretched(posterior.curvature, spread, -0.5)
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
