"""The summed check loss near its minimum, as a quadratic, and the covariance that follows.

With H its curvature, J the covariance of its slope and P the curvature of the penalties, the
coefficients have covariance A⁻¹(J + cP)A⁻¹, where A = H + P. The term cP allows for smoothing
bias, as the prior does in a Bayesian band; c is the ratio of J to H.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fastnp._core.result import Frozen
from fastnp._regression.covariance import RootCovariance
from fastnp._regression.quantile.noise import Noise
from fastnp._regression.quantile.problem import Problem
from fastnp._regression.quantile.roots import gram_root, inverse_root
from fastnp._types import Bools, Floats

# A row with this many times the data's curvature is as good as a constraint.
_RIGID = 1e18
# A density from m observations is as uncertain as a standard deviation on m/2 degrees of freedom.
# Student's 95% point is then 1 + this / m times the normal's, and errors are widened to match.
_WIDENING = 2.4


class LocalLoss(Frozen):
    """One curve's loss, with coefficients in `noise.unit` and weights of `problem.weights`."""

    problem: Problem
    level: float
    noise: Noise

    @cached_property
    def curvature(self) -> Floats:
        """H = Σ w f φφ', for f the density of y at the curve."""
        return self.problem.design.gram(self.problem.weights * self.noise.density)

    @cached_property
    def curvature_root(self) -> Floats:
        """R with R'R = H."""
        return gram_root(self.curvature)

    @cached_property
    def slope_root(self) -> Floats:
        """R with R'R = J."""
        problem, level = self.problem, self.level
        clusters = problem.sample.labels.get("clusters")
        if clusters is None:
            return math.sqrt(level * (1 - level)) * gram_root(problem.score_gram)
        count = int(clusters.max()) + 1
        return gram_root(problem.design.filling(self.slopes, clusters) * count / (count - 1))

    @cached_property
    def slopes(self) -> Floats:
        """The slope of each row's loss. Rows on the curve share what balances the others."""
        weights, residuals = self.problem.weights, self.noise.residuals
        slopes = weights * (self.level - (residuals < 0))
        on_curve = residuals == 0
        if on_curve.any():
            balance = -slopes[~on_curve].sum() / weights[on_curve].sum()
            slopes[on_curve] = weights[on_curve] * np.clip(balance, self.level - 1, self.level)
        return slopes

    @cached_property
    def temperature(self) -> float:
        """c: exp(-loss / c) is as wide as the sampling distribution."""
        slope, curvature = (
            np.square(root @ self.problem.whitener).sum()
            for root in (self.slope_root, self.curvature_root)
        )
        return max(float(slope / curvature), 1e-12) if curvature else 1.0

    def own_strengths(self, strengths: Sequence[float] | Floats) -> Floats:
        """The programme's strengths in the units used here."""
        units = [self.noise.unit if block.squared else 1.0 for block in self.problem.model.blocks]
        with np.errstate(over="ignore"):
            return np.minimum(np.multiply(strengths, units) / self.problem.weight_unit, 1e150)

    def penalty_roots(self, coef: Floats, strengths: Floats, temperature: float) -> list[Floats]:
        """For each penalty, R with R'R its share of P. An absolute value has no curvature.

        In its place stands that of the normal law in the mixture that makes exp(-λ|d|/temperature),
        at its mean variance given d. At a temperature of 0, only rows with d = 0 are held.
        """
        roots = []
        blocks, own = self.problem.model.blocks, self.own_strengths(strengths)
        for block, rows, strength in zip(blocks, self.problem.penalty_rows, own, strict=True):
            sizes = np.abs(rows @ (coef / self.noise.unit))
            if block.squared or not strength:
                curvatures = np.full(len(rows), 2 * strength)
            elif temperature:
                curvatures = strength / (sizes + temperature / strength)
            else:
                curvatures = np.where(sizes <= 1e-6 * np.abs(rows).max(axis=1), np.inf, 0.0)
            roots.append(rows * np.sqrt(np.minimum(curvatures, self.most(rows, _RIGID)))[:, None])
        return roots

    def most(self, rows: Floats, ratio: float) -> Floats:
        """The weight at which each row has `ratio` times the curvature of the data."""
        data = self.curvature.max() or 1.0
        return ratio * data / np.maximum(np.square(rows).sum(axis=1), 1e-200)

    def covariance(
        self, coef: Floats, strengths: Floats, live: Bools, resampled: Floats | None = None
    ) -> RootCovariance:
        """The covariance of `coef`, of which only the `live` ones were estimated.

        `resampled` is a root of the bootstrap's variance, to take the place of A⁻¹JA⁻¹.
        """
        if not (self.noise.unit and live.any()):
            # An exact fit, which says nothing if any y would have had one.
            known = self.problem.sample.effective_size > self.problem.rank
            return RootCovariance(1.0, np.full((coef.size, 1), 0.0 if known else np.nan))
        roots = self.penalty_roots(coef, strengths, self.temperature) if strengths.any() else []
        stiff = [rows[:, live] for rows in roots]
        bread = np.zeros((live.size, np.count_nonzero(live)))
        bread[live] = inverse_root(self.curvature[live][:, live], *stiff)
        if resampled is None:
            widening = 1 + _WIDENING / self.noise.window_rows
            variance = widening * bread @ (self.slope_root @ bread).T
        else:
            variance = resampled / self.noise.unit
        bias = [math.sqrt(self.temperature) * bread @ (rows @ bread[live]).T for rows in stiff]
        return RootCovariance(self.noise.unit, np.hstack([variance, *bias]))
