"""The summed check loss near its minimum, as a quadratic, and the covariance that follows.

With H its curvature, J the covariance of its slope and P the curvature of the penalties, the
coefficients have covariance A⁻¹(J + cP)A⁻¹, where A = H + P. The term cP allows for smoothing
bias, as the prior does in a Bayesian band; c is the ratio of J to H near each row of P.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from fastnp._core.intervals import critical_value
from fastnp._core.result import Frozen
from fastnp._regression.covariance import RootCovariance, row_norms
from fastnp._regression.quantile.noise import Noise
from fastnp._regression.quantile.problem import Problem
from fastnp._regression.quantile.roots import gram_root, inverse_root
from fastnp._regression.quantile.ties import widened_for_ties
from fastnp._types import Bools, Floats

# A row with this many times the data's curvature is as good as a constraint.
_RIGID = 1e18
# A density from m observations is as uncertain as a standard deviation on m/2 degrees of freedom.
# Student's 95% point is then 1 + this / m times the normal's, and errors are widened to match.
_WIDENING = 2.4
# Among more clusters than this, none moves the fit enough to matter.
_MANY_CLUSTERS = 2000
_MOST_LEVERAGE = 0.9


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
        return gram_root(problem.design.filling(self.slopes, clusters))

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

    def local_temperatures(self, rows: Floats) -> Floats:
        """c where each of a penalty's `rows` acts, since the noise may differ along the curve."""
        whitener = self.problem.whitener
        spreads = row_norms(rows @ inverse_root(self.curvature))
        spreads /= np.maximum(row_norms(rows @ whitener), 1e-200)
        slope = np.square(self.slope_root @ whitener).sum() / max(self.problem.rank, 1)
        return np.maximum(slope * spreads**2, 1e-12)

    def penalty_roots(
        self, coef: Floats, strengths: Floats, temperatures: Sequence[Floats] | None = None
    ) -> list[Floats]:
        """For each penalty, R with R'R its share of P. An absolute value has no curvature.

        In its place stands that of the normal law in the mixture that makes exp(-λ|d|/c), at its
        mean variance given d. Without `temperatures` c, only rows with d = 0 are held.
        """
        roots, problem = [], self.problem
        for index, strength in enumerate(self.own_strengths(strengths)):
            rows = problem.penalty_rows[index]
            sizes = np.abs(rows @ (coef / self.noise.unit))
            if problem.model.blocks[index].squared or not strength:
                curvatures = np.full(len(rows), 2 * strength)
            elif temperatures:
                curvatures = strength / (sizes + temperatures[index] / strength)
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
        temperatures = [self.local_temperatures(rows) for rows in self.problem.penalty_rows]
        roots = self.penalty_roots(coef, strengths, temperatures)
        bread = np.zeros((live.size, np.count_nonzero(live)))
        bread[live] = inverse_root(
            self.curvature[live][:, live], *(rows[:, live] for rows in roots)
        )
        scores = self.slope_root @ bread
        adjusted = self._allowing_for_few_clusters(scores, bread)
        widening = 1 + _WIDENING / self.noise.window_rows
        if resampled is None:
            variance = widening * bread @ adjusted.T
        else:
            growth = np.linalg.norm(adjusted) / np.linalg.norm(scores) if scores.any() else 1.0
            variance = growth * resampled / self.noise.unit
        bias = [
            widening * bread @ (rows @ bread).T * np.sqrt(own)
            for rows, own in zip(roots, temperatures, strict=True)
        ]
        root = np.hstack([variance, *bias])
        problem, noise = self.problem, self.noise

        def refit(weights: Iterable[Floats]) -> Floats:
            fits = problem.refits(np.array([self.level]), strengths, noise.coef[None], weights)
            return (np.vstack(list(fits)) - coef) / noise.unit

        if resampled is None and noise.window is not None:
            root = widened_for_ties(problem, noise.window, self.slopes, bread, root, refit)
        return RootCovariance(noise.unit, root)

    def _allowing_for_few_clusters(self, scores: Floats, bread: Floats) -> Floats:
        """`scores`, a root of B'JB, enlarged for what the fit absorbs and for J's own error."""
        problem, clusters = self.problem, self.problem.sample.labels.get("clusters")
        if clusters is None or (count := int(clusters.max()) + 1) > _MANY_CLUSTERS:
            return scores
        sums = problem.design.cluster_sums(self.slopes, clusters, count).times(bread)
        # The jackknife: leaving a cluster out moves the fit by its score over 1 - leverage, where
        # the leverage is the cluster's share of the curvature in the direction of that move.
        moves = np.concatenate(
            [
                np.einsum("ij,ij->i", whitened, sums[clusters[rows]])
                for rows, whitened in problem.products(bread)
            ]
        )
        own = np.bincount(clusters, problem.weights * self.noise.density * moves**2)
        leverage = own / np.maximum(np.square(sums).sum(axis=1), 1e-300)
        sums /= 1 - leverage.clip(max=_MOST_LEVERAGE)[:, None]
        if not sums.any():
            return scores
        # In a tail a few clusters make up most of J. Satterthwaite's degrees of freedom count them.
        shares = np.square(sums).sum(axis=1)
        freedom = 2 / max(count * float(np.var(shares / shares.sum())), 2 / (count - 1))
        widening = critical_value(0.95, freedom) / critical_value(0.95, count - 1)
        return widening * np.asarray(np.linalg.qr(sums, mode="r"))
