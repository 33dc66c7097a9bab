"""Inference across the curves of a quantile fit (Koenker and Bassett, 1982).

Curves share their sampling variation. For independent rows the meat between levels τ and τ' is
(min(τ, τ') - ττ')Φ'Φ; clusters and resamples move all the curves at once. What a covariance adds
for smoothing bias or ties is each curve's own.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from fastnp._core.cholesky import Cholesky
from fastnp._core.design import DenseDesign, Design, SparseDesign
from fastnp._regression.covariance import Covariance
from fastnp._regression.inference.terms import TermTest, _component_test
from fastnp._types import Floats


class ClusterMoves(NamedTuple):
    """How far each cluster moves one curve's coefficients: the rows of `sums @ transform`."""

    sums: Design
    transform: Floats


@dataclass(eq=False)
class JointCovariance:
    """The covariances of several curves, and how their `sampling` columns go together."""

    curves: Sequence[Covariance]
    levels: Floats | None = None  # if rows are independent, and the errors are a sandwich
    # With clusters: rows whose cross-products are the meat of all the curves, and `transform`s.
    meat: Design | None = None
    transforms: Sequence[Floats] = ()

    @classmethod
    def of_clusters(
        cls, curves: Sequence[Covariance], found: Sequence[ClusterMoves | None]
    ) -> JointCovariance:
        """It keeps no more rows than there are coefficients, however many the clusters."""
        some = next(filter(None, found))  # a curve with no noise has none
        moves = [each or some._replace(transform=0 * some.transform) for each in found]
        sums = [each.sums.stored() for each in moves]
        meat: Design = (
            DenseDesign(np.hstack(sums))
            if all(isinstance(each, np.ndarray) for each in sums)
            else SparseDesign(scipy.sparse.hstack(list(map(scipy.sparse.csr_array, sums)), "csr"))
        )
        if meat.shape[0] > meat.shape[1]:
            meat = DenseDesign(Cholesky.of(meat.gram()).root())
        return cls(curves, None, meat, [each.transform for each in moves])

    @property
    def unit(self) -> float:
        """That of both roots."""
        return max(each.unit for each in self.curves)

    def sampling_root(self) -> Floats:
        """(curve, coefficient, column): a root of the covariance between samples."""
        count = len(self.curves)
        if self.meat is not None:
            roots = np.split(self.meat.times(scipy.linalg.block_diag(*self.transforms)).T, count)
        else:
            roots = [each.root[:, : each.sampling or 0] for each in self.curves]
        root = self._stacked(roots)
        if self.levels is None:
            return root
        mixing = Cholesky.of(level_correlations(self.levels)).root().T
        return np.einsum("jk,jpc->jpkc", mixing, root).reshape(*root.shape[:2], -1)

    def root(self) -> Floats:
        """The same, with columns for what is each curve's own."""
        shared = self.sampling_root()
        own = self._stacked([each.root[:, each.sampling or 0 :] for each in self.curves])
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

    def _stacked(self, roots: Sequence[Floats]) -> Floats:
        """In one unit and of one width. A curve with no noise has fewer columns."""
        stack = np.zeros((len(roots), len(roots[0]), max(root.shape[1] for root in roots)))
        for place, root, curve in zip(stack, roots, self.curves, strict=True):
            place[:, : root.shape[1]] = root * (curve.unit / self.unit)
        return stack


def level_correlations(levels: Floats) -> Floats:
    """Those of sample quantiles: the root of the lesser odds over the greater."""
    logits = scipy.special.logit(levels)
    return np.exp(-np.abs(logits[:, None] - logits) / 2)
