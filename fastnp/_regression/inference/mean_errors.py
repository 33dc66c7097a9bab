"""The sandwich of least squares, with MacKinnon and White's (1985) HC1 factor, or by clusters."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from fastnp._core.cholesky import Cholesky
from fastnp._core.design import BandedDesign, DenseDesign, Design, SparseDesign
from fastnp._core.options import require_memory
from fastnp._regression.covariance import Covariance
from fastnp._regression.inference.clusters import OWN, ClusterAdjustment
from fastnp._regression.inference.sandwich import sandwich, whitened_meat
from fastnp._regression.losses.squared import SquaredLoss
from fastnp._regression.solvers.banded import BandedCovariance
from fastnp._regression.solvers.dual import DualCovariance
from fastnp._regression.solvers.level_covariance import LevelCovariance, LevelSandwich
from fastnp._regression.solvers.solution import Solution
from fastnp._types import Floats

_MOST_DENSE_COEFFICIENTS = 400


def robust_covariance(
    loss: SquaredLoss, solution: Solution, sigma: float, *, textbook: bool
) -> Covariance:
    """With the factor n/(n - df). Clusters get CR2, or the `textbook`'s G/(G - 1) (n - 1)/(n - df).

    So do the two kinds of fit whose bread is too large to hold.
    """
    count = loss.size if loss.counted else loss.sample.count
    if loss.clusters is None:
        meat = loss.meat(solution.coef)
        unit = math.sqrt(count / (count - solution.df))
    else:
        meat = loss.cluster_sums(loss.weighted(loss.residuals(solution.coef)))
        if not (textbook or _has_no_root(solution.covariance)):
            return _adjusted(loss, solution, meat, sigma, count)
        groups = meat.shape[0]
        unit = math.sqrt(groups / (groups - 1) * (count - 1) / (count - solution.df))
    return _sandwiched(solution, meat, unit, sigma / unit)


def serial_covariance(loss: SquaredLoss, solution: Solution, sigma: float) -> Covariance:
    """The model's, when the noise is correlated along one spline.

    For that spline alone, it is as if the rows were independent and had the long-run variance.
    """
    assert solution.serial is not None
    (noise, block), bread = solution.serial, solution.covariance
    if isinstance(bread, BandedCovariance):
        return replace(bread, unit=math.sqrt(noise.long_run))
    sums = loss.function_sums(noise.cells).dense()
    rows = [noise.coloured(sums)]
    strength = solution.strengths[[each.place for each in loss.penalties].index(block.place)]
    extra = math.sqrt(strength * max(noise.long_run - sigma**2, 0.0))
    rows += [
        math.sqrt(noise.within) * loss.reduced.design.sparse(),
        extra * block.embedded(sums.shape[1]),
    ]
    meat = scipy.sparse.vstack([scipy.sparse.csr_array(each) for each in rows], format="csr")
    return _sandwiched(solution, SparseDesign(meat), 1.0, sigma)


def spread_covariance(
    loss: SquaredLoss, solution: Solution, sigma: float, variances: Floats
) -> Covariance:
    """The sandwich with those `variances`, which are steadier than squared residuals."""
    design = loss.reduced.design
    assert isinstance(design, BandedDesign)
    return _sandwiched(solution, design.scaled(np.sqrt(variances)[design.first]), 1.0, sigma)


def _has_no_root(bread: Covariance) -> bool:
    many = isinstance(bread, BandedCovariance) and len(bread.band) > _MOST_DENSE_COEFFICIENTS
    return many or isinstance(bread, DualCovariance)


def _adjusted(
    loss: SquaredLoss, solution: Solution, sums: Design, sigma: float, count: float
) -> Covariance:
    """CR2. Levels within one cluster add nothing to it (Pustejovsky and Tipton, 2018)."""
    bread, weights = solution.covariance, loss.weighted(np.ones(loss.sample.n))
    covariance: Covariance
    if isinstance(bread, LevelCovariance):
        adjustment = ClusterAdjustment.of(loss, weights, bread.shared)
        # Each level has its own leverage in each cluster. It is taken apart from that on `shared`.
        shares = loss.cluster_sums(weights).sparse() @ bread.sparse_part.power(2)
        sizes, crossing = shares.sum(axis=0), np.diff(shares.tocsc().indptr) > 1
        shares.data = np.where(shares.data < 1 - OWN, 1 - shares.data, np.inf) ** -0.5
        own = scipy.sparse.csr_array((sums.sparse() @ bread.sparse_part) * shares)
        shared = adjustment.whitened(sums) * math.sqrt(
            count / max(count - sizes[crossing].sum(), 1)
        )
        covariance = LevelSandwich(1.0, bread, shared, own, sigma)
    else:
        adjustment = ClusterAdjustment.of(loss, weights, bread.root)
        meat = adjustment.meat(sums)
        bias = [] if solution.prior is None else [sigma * solution.prior()]
        covariance = Covariance(1.0, sandwich(bread.root, meat, *bias), len(meat))
    covariance.clusters = adjustment.leverage
    return covariance


def _sandwiched(solution: Solution, meat: Design, unit: float, sigma: float) -> Covariance:
    """In `unit`, for rows `meat` whose cross-products are M."""
    bread = solution.covariance
    if isinstance(bread, BandedCovariance) and _has_no_root(bread):
        return BandedSandwich(unit, bread, meat, sigma)
    if isinstance(bread, LevelCovariance):
        return LevelSandwich(
            unit, bread, meat.times(bread.shared), meat.sparse() @ bread.sparse_part, sigma
        )
    if isinstance(bread, DualCovariance):  # the meat lies in the span of the rows
        inside = DenseDesign(bread.system.space.coordinates(meat)[0])
        whole = replace(bread, unit=unit, spread=sigma * bread.spread)
        whole.inner = replace(bread.inner, covariance=_sandwiched(bread.inner, inside, 1.0, sigma))
        return whole
    bias = []
    if solution.prior is not None:
        bias.append(sigma * solution.prior())
        if isinstance(meat, SparseDesign):  # many clusters become a few rows
            meat = DenseDesign(Cholesky.of(meat.gram()).root())
    whitened = whitened_meat(meat, bread.root)
    return Covariance(unit, sandwich(bread.root, whitened, *bias), len(whitened))


@dataclass(eq=False)
class BandedSandwich(Covariance):
    """The sandwich on many knots. Each point costs two banded solves, and nothing is dense."""

    unit: float
    bread: BandedCovariance
    meat: Design  # rows whose cross-products are M
    sigma: float  # in `unit`

    def __post_init__(self) -> None:
        self.sampling = self.meat.shape[0]

    @cached_property
    def root(self) -> Floats:  # type: ignore[override]
        size = self.meat.shape[1]
        require_memory(3 * size * self.width, "the covariance", "use standard_error(t)")
        return self.loadings(BandedDesign(np.ones((size, 1)), np.arange(size), size))

    @property
    def width(self) -> int:
        return self.meat.shape[0] + len(self.bread.penalty[0])

    def loadings(self, design: Design) -> Floats:
        noise = self.bread.whitened(design.dense().T)
        meat = self.meat.times(self.bread.coloured(noise)[0])
        return np.vstack([meat, self.sigma * self.bread.prior(noise)]).T
