"""Inference across the curves of a quantile fit (Koenker and Bassett, 1982).

Curves share their sampling variation. For independent rows the meat between levels τ and τ' is
(min(τ, τ') - ττ')Φ'Φ; clusters and resamples move all the curves at once. What a covariance adds
for smoothing bias or ties is each curve's own.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from fastnp._core.cholesky import Cholesky
from fastnp._core.design import DenseDesign
from fastnp._regression.covariance import Covariance
from fastnp._regression.inference.terms import TermTest, _component_test
from fastnp._types import Floats

# How far each cluster moves one curve's coefficients, a row for each. It is made only if needed.
ClusterMoves = Callable[[], Floats]


@dataclass(eq=False)
class JointCovariance:
    """The covariances of several curves, and how their `sampling` columns go together."""

    curves: Sequence[Covariance]
    levels: Floats | None = None  # if rows are independent, and the errors are a sandwich
    clustered: Floats | None = None  # with clusters, what `sampling_root` gives

    @classmethod
    def of_clusters(
        cls, curves: Sequence[Covariance], moves: Sequence[ClusterMoves | None]
    ) -> JointCovariance:
        """It keeps no more columns than there are coefficients, however many the clusters."""
        size = len(curves[0].root)
        # A curve with no noise has no moves.
        roots = _stacked([each().T if each else np.zeros((size, 0)) for each in moves], curves)
        if roots.shape[2] > len(curves) * size:
            gram = DenseDesign(np.concatenate(roots).T.copy()).gram()
            roots = Cholesky.of(gram).root().T.reshape(len(curves), size, -1)
        return cls(curves, clustered=roots)

    @property
    def unit(self) -> float:
        """That of both roots."""
        return max(each.unit for each in self.curves)

    def sampling_root(self) -> Floats:
        """(curve, coefficient, column): a root of the covariance between samples."""
        if self.clustered is not None:
            return self.clustered
        root = _stacked([each.root[:, : each.sampling or 0] for each in self.curves], self.curves)
        if self.levels is None:
            return root
        mixing = Cholesky.of(level_correlations(self.levels)).root().T
        return np.einsum("jk,jpc->jpkc", mixing, root).reshape(*root.shape[:2], -1)

    def root(self) -> Floats:
        """The same, with columns for what is each curve's own."""
        shared = self.sampling_root()
        own = _stacked([each.root[:, each.sampling or 0 :] for each in self.curves], self.curves)
        return np.dstack([shared, scipy.linalg.block_diag(*own).reshape(*shared.shape[:2], -1)])

    def test_equal(self, contrasts: Floats, coef: Floats, penalised: bool) -> TermTest:
        """Wald's test that `contrasts` of the coefficients are the same for every curve."""

        def differences(columns: Floats) -> Floats:
            return np.concatenate(np.diff(contrasts @ columns, axis=0))

        root = differences(self.root())
        if not np.isfinite(root).all():
            return TermTest(math.nan, math.nan, math.nan)
        sampling = differences(self.sampling_root()) if penalised else None
        return _component_test(math.inf, differences(coef[..., None]) / self.unit, root, sampling)


def _stacked(roots: Sequence[Floats], curves: Sequence[Covariance]) -> Floats:
    """In the largest of the curves' units, and of one width."""
    unit = max(each.unit for each in curves)
    stack = np.zeros((len(roots), len(roots[0]), max(root.shape[1] for root in roots)))
    for place, root, curve in zip(stack, roots, curves, strict=True):
        place[:, : root.shape[1]] = root * (curve.unit / unit)
    return stack


def level_correlations(levels: Floats) -> Floats:
    """Those of sample quantiles: the root of the lesser odds over the greater."""
    logits = scipy.special.logit(levels)
    return np.exp(-np.abs(logits[:, None] - logits) / 2)
