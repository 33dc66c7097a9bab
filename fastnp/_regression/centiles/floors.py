"""The pilot for y that often lies on its floor or ceiling, as rain and claims lie on zero.

It has two parts (Cragg, 1971): the chance of leaving the floor, and the mean amount by which y then
does. Amounts over that mean have the law of the sample. The chance stands where a location would.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import scipy

from fastnp._core.cholesky import triangular_inverse
from fastnp._core.errors import ConvergenceError
from fastnp._core.plotting import thinned
from fastnp._core.spread import quantiles
from fastnp._regression.centiles.components import Directions, RandomEffects, alike
from fastnp._regression.centiles.departures import Centre, Departures
from fastnp._regression.centiles.dependence import Dependence
from fastnp._regression.centiles.noise_law import SHARES, NoiseLaw, Place, fences, reach
from fastnp._regression.centiles.pilot import Part, Pilot, scale_effects
from fastnp._regression.losses.check import CheckLoss
from fastnp._types import Floats

_LEAST_SHARE = 0.3  # of the rows, on the floor
_MOST_STEPS, _TOLERANCE, _LONGEST_STEP = 20, 0.1, 2.0
_FIRM = 1e6  # the skewness is known as if from this many times the rows
_LEAST_WINDOW, _DOUBT = 0.3, 1.0  # as in `Place`
_ANGLES = 257  # levels of the amounts' law, evenly spaced in arcsin √τ
_ROUNDING = 1e-9
_CHECKED = 1000  # points across the range, at which a sum of terms is kept to the floor
_SPARSITY = 2.0  # how much more evidence than usual a bend in the chance must show

# From a function's values at the rows: each row's score, and its information.
Scoring = Callable[[Floats], tuple[Floats, Floats]]


def floor_of(marks: Floats, y: Floats) -> float | None:
    """The least or greatest y, if many of its quantiles `marks` lie there."""
    shares = {end: np.mean(marks == end) for end in (y.min(), y.max())}
    end = max(shares, key=shares.__getitem__)
    return float(end) if shares[end] >= _LEAST_SHARE else None


class FloorDepartures(Departures):
    """For a `y` of order one, on one side of its `floor`."""

    def __init__(
        self,
        loss: CheckLoss,
        directions: Directions,
        y: Floats,
        dependence: Dependence,
        floor: float,
    ) -> None:
        self._floor, self._side = floor, 1 if floor == y.min() else -1
        self._amounts = np.abs(y - floor)
        off = loss.row_weights * (self._amounts > 0)
        chance, excess = _chance(loss, directions, dependence, off)
        log_scale = _log_amount(loss, directions, dependence, off, self._amounts, chance)
        self._logits = loss.design.times(chance.posterior.coef)
        scales = np.exp(loss.design.times(log_scale.posterior.coef))
        self._law = _smooth_quantiles(self._amounts / scales, off)
        firm, nothing = _FIRM * loss.gram, np.zeros(len(loss.gram))
        still = Part(RandomEffects([alike(directions.constant)]).fit(firm, nothing), 0 * y)
        noise = NoiseLaw(), scales, (y - floor) / scales, excess, dependence
        super().__init__(loss, directions, y, Pilot(chance, log_scale, still, *noise))

    def _beyond(self, level: float) -> float:
        """The share of y that lies further from the floor than its quantile at `level`."""
        return 1 - level if self._side > 0 else level

    def _heights(self, beyond: float, logits: Floats) -> Floats:
        """Each row's quantile, in mean amounts from the floor."""
        return np.interp(1 - beyond * (1 + np.exp(-logits)), *self._law)

    def _centre(self, level: float, widened: float) -> Centre:
        loss, pilot, logits = self._loss, self.pilot, self._logits
        beyond, chances = self._beyond(widened), scipy.special.expit(logits)
        heights = self._side * self._heights(beyond, logits)
        # A curve leaves the floor at a kink, so its slope is taken over the error of the logits.
        information = loss.weighted(chances * (1 - chances)).sum() / pilot.excess
        step = 2 * math.sqrt(pilot.dependence.spent(pilot.location.posterior) / information)
        rise = self._heights(beyond, logits + step) - self._heights(beyond, logits - step)
        by_chance, by_amount = (
            np.linalg.solve(self.held, loss.design.gram(self.row_weights * np.abs(each)))
            for each in (rise / (2 * step), heights)
        )
        constant = self._directions.constant[:, 0]
        lift = self._side * self._never_negative(by_amount @ constant)
        misses = heights * pilot.scales - loss.design.times(lift)
        free = loss.row_weights[heights != 0].sum() / loss.size
        height = math.sqrt(loss.weighted(heights**2).sum() / loss.size)
        return Centre(
            self._floor * constant + lift,
            self._place(beyond, height, chances),
            lift / height if height else self.scale,
            (self._side * by_chance, self._side * by_amount, np.zeros_like(by_chance)),
            math.sqrt(loss.weighted(misses**2).sum() / loss.size),
            free,
        )

    def _never_negative(self, coef: Floats) -> Floats:
        """The nearest such function, by the dual problem. Beside a kink a projection dips."""
        loss = self._loss
        if loss.basis.local:
            rows = np.eye(coef.size)
        else:  # at the data, and between them; the arcsine law reaches the corners
            shares = np.random.default_rng(0).beta(0.5, 0.5, (_CHECKED, loss.basis.low.size))
            points = np.vstack([thinned(loss.sample.x), loss.basis.points_at(shares)])
            rows = loss.basis.design(points).dense()
        if (rows @ coef).min() >= 0:
            return coef
        root = scipy.linalg.cholesky(self.held)
        back = triangular_inverse(root)
        pushes = (rows @ back).T
        try:
            return coef + back @ (pushes @ scipy.optimize.nnls(pushes, -root @ coef)[0])
        except RuntimeError as error:  # its limit on steps
            raise ConvergenceError("the curves could not be kept to the floor of y") from error

    def _place(self, beyond: float, height: float, chances: Floats) -> Place:
        """The density is by Siddiqui's (1960) spacing, at the mean chance of rows off the floor."""
        loss = self._loss
        half, off = reach(beyond, loss.size), loss.row_weights * (chances > beyond)
        chance = max(off @ chances / off.sum() if off.any() else 0.0, beyond + half)
        far, near = np.interp(1 - np.array([beyond - half, beyond + half]) / chance, *self._law)
        window = max(float(far - near), _LEAST_WINDOW)
        return Place(height, 2 * half / window, window, _DOUBT)

    def _start(self, level: float, centre: Centre) -> Floats:
        return np.zeros(centre.coef.size)

    def _scores(self, level: float, coef: Floats, place: Place) -> tuple[Floats, float]:
        """No smoothing reaches across the floor. Where a curve is on it, scores have mean 0."""
        beyond, windows = self._beyond(level), place.window * self.pilot.scales
        heights = np.maximum(self._side * (self._loss.design.times(coef) - self._floor), _ROUNDING)
        ramp = (self._amounts - heights) / np.minimum(2 * heights, windows)
        resting = np.minimum((1 - beyond) * np.exp(self._logits), beyond)
        on_floor = -resting - (beyond - resting) * np.minimum(heights / windows, 1)
        scores = np.where(self._amounts > 0, ramp.clip(-0.5, 0.5) + 0.5 - beyond, on_floor)
        return self._side * scores, place.density


def _chance(
    loss: CheckLoss, directions: Directions, dependence: Dependence, off: Floats
) -> tuple[Part, float]:
    """Logistic regression. Half a row on each side keeps it finite where y never leaves."""
    outcomes = (off * loss.size + loss.row_weights / 2) / (loss.size + 1)

    def scoring(logits: Floats) -> tuple[Floats, Floats]:
        chances = scipy.special.expit(logits)
        return outcomes - loss.weighted(chances), loss.weighted(chances * (1 - chances))

    start = scipy.special.logit(outcomes.sum() / loss.size) * directions.constant[:, 0]
    return _maximum(loss, dependence, RandomEffects(directions.whole, _SPARSITY), scoring, start)


def _log_amount(
    loss: CheckLoss,
    directions: Directions,
    dependence: Dependence,
    off: Floats,
    amounts: Floats,
    chance: Part,
) -> Part:
    """By quasi-likelihood (Wedderburn, 1974), with a spread in proportion to the mean."""
    count = float(off.sum())
    amounts = amounts.clip(max=fences(quantiles(amounts, SHARES, off, max(count, 1.0)))[1])

    def scoring(logs: Floats) -> tuple[Floats, Floats]:
        misses = amounts * np.exp(-logs) - 1
        weights = off * (count + 1) / (off @ misses**2 + 1)  # one more row has an exponential law
        return weights * misses, weights

    start = math.log(off @ amounts / count) * directions.constant[:, 0]
    effects = scale_effects(directions, chance.posterior)
    return _maximum(loss, dependence, effects, scoring, start)[0]


def _maximum(
    loss: CheckLoss, dependence: Dependence, effects: RandomEffects, scoring: Scoring, coef: Floats
) -> tuple[Part, float]:
    """By Fisher's scoring; and the factor by which clusters raise its variance."""
    design, excess = loss.design, 1.0
    for _ in range(_MOST_STEPS):
        (scores, information), used = scoring(design.times(coef)), excess
        curvature = design.gram(information) / used
        pull = curvature @ coef + design.transposed_times(scores) / used
        fit = effects.fit(*dependence.discounted(curvature, pull))
        change, excess = fit.coef - coef, dependence.excess(scores, fit)
        coef = coef + change / max(1.0, np.abs(design.times(change)).max() / _LONGEST_STEP)
        if change @ curvature @ change + abs(excess / used - 1) < _TOLERANCE * fit.df:
            break
    return Part(fit._replace(coef=coef), scores / used), used


def _smooth_quantiles(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Levels, and the quantiles there smoothed over their own error (Harrell and Davis, 1982)."""
    angles, count = np.linspace(0, math.pi / 2, _ANGLES), max(float(weights.sum()), 1.0)
    levels = np.sin(angles) ** 2
    marks = quantiles(values, levels, weights, count)
    marks = scipy.ndimage.gaussian_filter1d(marks, 0.5 / math.sqrt(count) / angles[1])
    return levels, np.append(0.0, marks[1:])
