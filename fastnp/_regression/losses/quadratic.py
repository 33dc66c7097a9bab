"""The summed check loss near its minimum, as a quadratic (Koenker, 2005, chapter 3).

H is its curvature, J the covariance of its gradient, and P the curvature of the penalties.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fastnp._core.cholesky import Cholesky
from fastnp._core.result import Frozen
from fastnp._regression.covariance import row_norms
from fastnp._regression.losses.check import CheckLoss
from fastnp._regression.losses.sparsity import Noise
from fastnp._types import Bools, Floats

# A row with this many times the data's curvature is as good as a constraint.
_RIGID = 1e18


class QuadraticApproximation(Frozen):
    """One curve's loss, with coefficients in `noise.unit` and weights of `loss.weights`."""

    loss: CheckLoss
    level: float
    noise: Noise
    live: Bools  # the coefficients that are not aliased

    @cached_property
    def curvature(self) -> Floats:
        """H = Σ w f φφ', for f the density of y at the curve."""
        design, weights = self.loss.design, self.loss.weighted(self.noise.density)
        if 0 < self.noise.window.size >= np.count_nonzero(weights):  # no other row has a density
            design, weights = design.take(self.noise.window), weights[self.noise.window]
        return design.gram(weights)

    @cached_property
    def factor(self) -> Cholesky:
        """The factor of H, on the `live` coefficients."""
        return Cholesky.of(
            self.curvature if self.live.all() else self.curvature[self.live][:, self.live]
        )

    def bread(self, *roots: Floats) -> Floats:
        """B with BB' the inverse of H plus R'R for each of `roots`; aliased rows are zero."""
        if self.live.all():
            return self.factor.inverse_root(*roots)
        bread = np.zeros((self.live.size, np.count_nonzero(self.live)))
        bread[self.live] = self.factor.inverse_root(*(rows[:, self.live] for rows in roots))
        return bread

    @cached_property
    def meat_root(self) -> Floats:
        """R with R'R = J."""
        loss, level = self.loss, self.level
        if loss.clusters is None:
            return math.sqrt(level * (1 - level)) * loss.score_root
        return Cholesky.of(loss.cluster_sums(self.scores).gram()).root()

    @cached_property
    def scores(self) -> Floats:
        """The derivative of each row's loss. Rows on the curve share what balances the others."""
        weights, residuals = self.loss.row_weights, self.noise.residuals
        scores = weights * (self.level - (residuals < 0))
        on_curve = residuals == 0
        if on_curve.any():
            balance = -scores[~on_curve].sum() / weights[on_curve].sum()
            scores[on_curve] = weights[on_curve] * np.clip(balance, self.level - 1, self.level)
        return scores

    @cached_property
    def slope(self) -> Floats:
        """How fast the loss falls with each coefficient."""
        return self.loss.design.transposed_times(self.scores)

    @cached_property
    def height(self) -> float:
        """The loss at the curve."""
        return float(np.einsum("i,i", self.scores, self.noise.residuals))

    @cached_property
    def dispersion(self) -> float:
        """c: exp(-loss / c) is as wide as the sampling distribution."""
        meat, curvature = (
            np.square(root @ self.loss.whitener).sum()
            for root in (self.meat_root, Cholesky.of(self.curvature).root())
        )
        return max(float(meat / curvature), 1e-12) if curvature else 1.0

    def newton_step(self, bread: Floats) -> Floats:
        """The minimum of this quadratic plus the quadratic penalties that `bread` includes."""
        coef, constant = self.noise.coef, self.loss.model.free_constant()
        offset = 0.0 if constant is None else constant * (constant @ coef / (constant @ constant))
        pull = self.curvature @ (coef - offset)  # y may lie far from zero
        pull += self.noise.unit * self.slope
        return offset + bread @ (pull @ bread)

    def scaled_strengths(self, strengths: Sequence[float] | Floats) -> Floats:
        """The programme's strengths in the units used here."""
        units = [self.noise.unit if block.squared else 1.0 for block in self.loss.penalties]
        with np.errstate(over="ignore"):
            return np.minimum(np.multiply(strengths, units) / self.loss.weight_unit, 1e150)

    @cached_property
    def dispersions(self) -> list[Floats]:
        """c at each row of each penalty."""
        return [self._local_dispersions(rows) for rows in self.loss.penalty_rows]

    def _local_dispersions(self, rows: Floats) -> Floats:
        """c where each of a penalty's `rows` acts, since the noise may differ along the curve."""
        loss = self.loss
        whitener, bread = loss.whitener, self.bread()
        if loss.rank < len(self.factor.upper):
            # Where no data holds the curve, as between a few distinct x, rounding must not set c.
            bread = self.bread(_slight_ridge(self.curvature))
            whitener = loss.factor.inverse_root(_slight_ridge(loss.gram))
        spreads = row_norms(rows @ bread) / np.maximum(row_norms(rows @ whitener), 1e-200)
        meat = np.square(self.meat_root @ loss.whitener).sum() / max(loss.rank, 1)
        return np.maximum(meat * spreads**2, 1e-12)

    def penalty_roots(
        self, coef: Floats, strengths: Floats, dispersions: Sequence[Floats] | None = None
    ) -> list[Floats]:
        """For each penalty, R with R'R its share of P. An absolute value has no curvature.

        In its place stands that of the normal law in the mixture that makes exp(-λ|d|/c), at its
        mean variance given d (Park and Casella, 2008). Without `dispersions` c, only rows with
        d = 0 are held.
        """
        roots, loss = [], self.loss
        for index, strength in enumerate(self.scaled_strengths(strengths)):
            rows = loss.penalty_rows[index]
            sizes = np.abs(rows @ (coef / self.noise.unit))
            if loss.penalties[index].squared or not strength:
                curvatures = np.full(len(rows), 2 * strength)
            elif dispersions:
                curvatures = strength / (sizes + dispersions[index] / strength)
            else:
                curvatures = np.where(sizes <= 1e-6 * np.abs(rows).max(axis=1), np.inf, 0.0)
            roots.append(rows * np.sqrt(np.minimum(curvatures, self.most(rows, _RIGID)))[:, None])
        return roots

    def most(self, rows: Floats, ratio: float) -> Floats:
        """The weight at which each row has `ratio` times the curvature of the data."""
        data = self.curvature.max() or 1.0
        return ratio * data / np.maximum(np.square(rows).sum(axis=1), 1e-200)


def _slight_ridge(gram: Floats) -> Floats:
    return np.diag(0.01 * np.sqrt(gram.diagonal()))
