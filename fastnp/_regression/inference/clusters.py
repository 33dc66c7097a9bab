"""Bell and McCaffrey's (2002) CR2 meat, with Satterthwaite's (1946) degrees of freedom.

Write BB' for the bread, and G = B'HB for one cluster's share of the loss's curvature. The fit takes
up some of that cluster's error, and (I - G)^-½ times its whitened score puts it back. That needs
only scores and curvatures, so it serves any loss.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from fastnp._core.cholesky import Cholesky, triangular_factor
from fastnp._core.design import DenseDesign, Design
from fastnp._regression.inference.sandwich import whitened_meat
from fastnp._regression.losses.loss import Loss
from fastnp._regression.terms.expansion import chunk_slices
from fastnp._types import Floats, Ints

# So many clusters, or values of their G, are kept. Leverages sum to the fit's degrees of freedom,
# so those of the clusters left are small, and one number for each is enough.
_MOST_CLUSTERS, _MOST_VALUES = 500, 1 << 21
# A direction with a share this close to 1 is the cluster's own, as its fixed effect is.
OWN = 1e-8
_FEW = 20  # degrees of freedom; past them the two 95% points differ by under 1%
_ANGLES, _NEWTON_STEPS = 24, 4  # these give ten digits
_MOST_CONTRASTS = 20  # of a joint test, from which its degrees of freedom are found


@dataclass(eq=False)
class ClusterLeverage:
    """The eigenvectors and eigenvalues of G, for the clusters of most leverage."""

    bread: Floats
    vectors: Floats
    shares: Floats
    others: Floats  # the sum of G over the other clusters
    count: int  # of all the clusters

    def df(self, whitened: Floats) -> Floats:
        """For each row of Φ @ `bread`: those of its variance, if errors were alike and independent.

        That variance is a sum of squares of one normal variable for each cluster. With Ω their
        covariance, Satterthwaite's answer is trace(Ω)² / trace(Ω²). Where that is small it is too
        cautious, and gives way to the answer whose 95% point is that of the exact law.
        """
        found = np.empty(len(whitened))
        for rows in chunk_slices(found.size, 1 + self.shares.size + self.shares.shape[1] ** 2):
            found[rows] = self._df(whitened[rows])
        return np.fmin(found, self.count - 1).clip(1)

    def hotelling(self, whitened: Floats, statistic: float, rank: float) -> tuple[float, float]:
        """The F statistic of several such rows, corrected, and its denominator's freedom.

        This is the approximate T² of Pustejovsky and Tipton (2018).
        """
        count = min(int(np.ceil(rank)), _MOST_CONTRASTS)
        rows = np.linalg.svd(whitened, full_matrices=False)[2][:count]
        if len(rows) == 1:
            return statistic, self.df(rows).item()
        along, shares = rows @ self.vectors, self.shares[:, None]
        own, others = (along * shares) @ along.mT, rows @ self.others @ rows.T
        # Scaled to a mean of the identity, as a Wishart matrix is.
        scale = np.linalg.pinv(Cholesky.of(own.sum(axis=0) + others).root())
        own, others = scale.T @ own @ scale, scale.T @ others @ scale
        pulls = scale.T @ (along * shares / np.sqrt(1 - shares)) @ self.vectors.mT
        variance = _wishart_variance(others[None]) / max(self.count - len(own), 1)
        for cluster, pull in enumerate(pulls):
            blocks = (pulls.reshape(-1, pull.shape[1]) @ pull.T).reshape(own.shape)
            blocks[cluster] = own[cluster]
            variance += _wishart_variance(blocks)
        df = min(len(rows) * (len(rows) + 1) / max(variance, OWN), self.count - 1)
        spent = max(rank - 1, 0)
        left = max(df - spent, 1.0)
        return statistic * left / (left + spent), left

    @np.errstate(invalid="ignore", divide="ignore", over="ignore")
    def _df(self, rows: Floats) -> Floats:
        rows = rows / np.abs(rows).max(axis=1, keepdims=True, initial=0)
        kept, size = self.shares.shape
        along, shares = rows @ self.vectors, self.shares[:, None]
        own = (shares * along**2).sum(axis=2)
        pulls = ((along * shares / np.sqrt(1 - shares)) @ self.vectors.mT).swapaxes(0, 1)
        if kept <= size:
            between = np.square(pulls @ pulls.mT * (1 - np.eye(kept))).sum(axis=(1, 2))
        else:
            between = np.square(pulls.mT @ pulls).sum(axis=(1, 2))
            between -= np.square(np.vecdot(pulls, pulls)).sum(axis=1)
        others = np.vecdot(rows @ self.others, rows)
        squares = np.square(own).sum(axis=0) + others**2 / max(self.count - kept, 1)
        total = own.sum(axis=0) + others
        df = total**2 / (squares + between.clip(0))
        if kept and (few := np.flatnonzero(df < _FEW)).size:
            largest = few[:, None], np.argsort(-own.T[few], kind="stable")[:, : 2 * _FEW]
            omega, places = -pulls[largest] @ pulls[largest].mT, np.arange(largest[1].shape[1])
            omega[:, places, places] = own.T[largest]
            df[few] = _exact_df(np.linalg.eigvalsh(omega).clip(0) / total[few, None], df[few])
        return df


@dataclass(eq=False)
class ClusterAdjustment:
    """What makes the clusters' scores unbiased. A fit keeps only `leverage`."""

    leverage: ClusterLeverage
    kept: Ints  # the clusters that `leverage` describes
    factors: Floats  # for each of the other clusters, and 0 for those

    @classmethod
    def of(cls, loss: Loss, curvatures: Floats, bread: Floats) -> ClusterAdjustment:
        """The loss's curvature is Σ `curvatures` φφ', over the rows."""
        clusters, size = np.asarray(loss.clusters), bread.shape[1]
        count = int(clusters.max()) + 1
        most = min(_MOST_CLUSTERS, _MOST_VALUES // max(size, 1) ** 2)
        kept, factors = np.arange(count), np.zeros(count)
        if count > most:
            traces = _traces(loss, curvatures, bread, count)
            kept = np.sort(np.argsort(-traces, kind="stable")[:most])
            means = traces / np.bincount(clusters).clip(1, size)
            factors = np.maximum(1 - means, OWN) ** -0.5
            factors[kept] = 0.0
        slots = np.full(count, kept.size)
        slots[kept] = np.arange(kept.size)
        grams = _whitened_grams(loss, curvatures, bread, slots[clusters], kept.size + 1)
        shares, vectors = np.linalg.eigh(grams[:-1])
        shares = np.where(shares < 1 - OWN, shares.clip(0), 0.0)
        return cls(ClusterLeverage(bread, vectors, shares, grams[-1], count), kept, factors)

    def whitened(self, sums: Design) -> Floats:
        """The adjusted rows of `sums @ bread`, one for each cluster."""
        rows = sums.times(self.leverage.bread)
        adjusted = rows * self.factors[:, None]
        adjusted[self.kept] = self._restored(rows[self.kept])
        return adjusted

    def meat(self, sums: Design) -> Floats:
        """A few rows with the cross-products of those: a root of B'MB."""
        bread = self.leverage.bread
        rows = self._restored(sums.take(self.kept).times(bread))
        if self.kept.size < self.factors.size:
            rows = np.concatenate([rows, whitened_meat(sums.scaled(self.factors), bread)])
        return triangular_factor(rows) if len(rows) > rows.shape[1] else rows

    def _restored(self, rows: Floats) -> Floats:
        vectors, shares = self.leverage.vectors, self.leverage.shares
        return ((rows[:, None] @ vectors / np.sqrt(1 - shares[:, None])) @ vectors.mT)[:, 0]


def _exact_df(weights: Floats, rough: Floats) -> Floats:
    """Those of the t with the 95% point of Z / √(Σ `weights` χ²₁ + the rest of 1).

    The chance of an escape is an integral over an angle (Craig, 1991). Newton's method solves it.
    """
    nodes, shares = np.polynomial.legendre.leggauss(_ANGLES)
    cosecants = np.sin((nodes + 1) * np.pi / 4) ** -2
    rest = (1 - weights.sum(axis=1, keepdims=True)).clip(0)
    point = scipy.special.stdtrit(rough, 0.975)
    for _ in range(_NEWTON_STEPS):
        squares = point[:, None] ** 2 * cosecants
        terms = squares[:, :, None] * weights[:, None]
        chances = shares / 2 * np.exp(-(np.log1p(terms).sum(axis=2) + squares * rest) / 2)
        slopes = (terms / (1 + terms)).sum(axis=2) + squares * rest
        chance = chances.sum(axis=1)
        point *= np.exp(np.log(chance / 0.05) * chance / np.vecdot(chances, slopes))
    return scipy.special.stdtridf(0.975, point)


def _wishart_variance(blocks: Floats) -> float:
    return float(np.square(np.trace(blocks, axis1=1, axis2=2)).sum() + (blocks * blocks.mT).sum())


def _traces(loss: Loss, curvatures: Floats, bread: Floats, count: int) -> Floats:
    traces, clusters = np.zeros(count), np.asarray(loss.clusters)
    for rows, design in loss.chunks(bread.shape[1] + 1):
        whitened = design.times(bread)
        leverages = curvatures[rows] * np.einsum("ij,ij->i", whitened, whitened)
        traces += np.bincount(clusters[rows], leverages, count)
    return traces


def _whitened_grams(loss: Loss, weights: Floats, bread: Floats, slots: Ints, count: int) -> Floats:
    """G for each slot. Sparse rows are summed before they are whitened, which would fill them."""
    size = bread.shape[1]
    sparse = not loss.basis.parametric and loss.basis.row_width < loss.basis.size <= 2 * size
    grams = np.zeros((count, len(bread), len(bread)) if sparse else (count, size, size))
    for rows, design in loss.chunks(1 if sparse else 2 * size + 1):
        design = design if sparse else DenseDesign(design.times(bread))
        design.add_grams_by_group(weights[rows], slots[rows], grams)
    return bread.T @ grams @ bread if sparse else grams
