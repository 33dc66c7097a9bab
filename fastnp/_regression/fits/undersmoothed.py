"""A rougher curve, about which a simultaneous band is laid (Hall, 1992).

A chosen strength balances bias and variance on average. Bias is then large at the sharpest turn,
and a band for the whole curve fails there. A weaker strength trades that bias for known variance.
"""

from __future__ import annotations

import math

import numpy as np
import scipy

from fastnp._core.cholesky import triangular_factor
from fastnp._core.design import DenseDesign
from fastnp._regression.covariance import Covariance
from fastnp._regression.fits.curves import Curves
from fastnp._regression.influence import Influence, weakening
from fastnp._regression.losses.squared import SquaredLoss
from fastnp._regression.solvers.banded import BandedCovariance
from fastnp._regression.solvers.solution import Solution
from fastnp._types import Floats

_MOST_FUNCTIONS = 400  # the cost is their cube
# With d degrees of freedom past a line's, a fit gains this many times √(d + 2).
_EXTRA_DF = 2.0
_MOST_FILLED = 0.9  # the share of the directions that the data see
_UNPENALISED = 1 - 1e-9  # a shrinkage past this is 1 but for rounding


def residual_sums(loss: SquaredLoss, solution: Solution) -> Floats | None:
    """Φ'W(y - Φc) in the units of y, if the fit is linear in y but for a smoothness it chose."""
    model = loss.model
    smooths = (term for term in model.terms if term.penalties and term.expansion.smooth)
    if not any(block.open and block.bound is None for term in smooths for block in term.penalties):
        return None
    if model.shape is not None or not all(block.squared for block in model.penalties):
        return None
    if model.basis.size > _MOST_FUNCTIONS:
        return None
    sums = loss.reduced.normal_equations(solution.coef)
    return (sums.right - sums.left) * loss.scale


def undersmoothed(fit: Curves, sums: Floats) -> Curves | None:
    """The fit at weaker strengths, from its `residual_sums`. Its bias is by the same prior."""
    (covariance,), (influence,) = fit._known_covariances(), fit._influences
    bread, curvature = influence.bread, influence.curvature
    if bread is None or curvature is None or type(bread) not in (Covariance, BandedCovariance):
        return None
    if not 0 < covariance.unit < math.inf:
        return None
    # In these directions the data and the penalty are both diagonal (Demmler and Reinsch, 1975).
    data = np.ascontiguousarray(triangular_factor(curvature.dense()))  # as a saved fit has it
    seen = data @ bread.root
    _, deviations, axes = np.linalg.svd(seen, full_matrices=len(seen) < seen.shape[1])
    directions = bread.root @ axes.T
    shrinkage = np.pad(deviations.clip(max=1) ** 2, (0, len(axes) - deviations.size))
    held = shrinkage[: np.linalg.matrix_rank(data)]
    held = held[held < _UNPENALISED]
    df = held.sum()
    factor = weakening(held, min(df + _EXTRA_DF * math.sqrt(df + 2), _MOST_FILLED * held.size))
    gains = 1 / (shrinkage + (1 - shrinkage) / factor)
    if covariance.sampling is None:
        # Turned back by `axes`, so that a seeded simulation does not depend on their signs.
        root = np.sqrt(shrinkage + (1 - shrinkage) / factor**2)[:, None] * axes
    else:
        root = scipy.linalg.lstsq(directions, covariance.with_scaled_bias(1 / factor).root)[0]
    rough = Covariance(covariance.unit, directions * gains @ root)
    rough.clusters = covariance.clusters
    bread = Covariance(1.0, directions * np.sqrt(gains))
    return Curves(
        _model=fit._model,
        _coef=fit._coef + (1 - 1 / factor) * (directions * gains) @ (sums @ directions),
        _covariances=[rough],
        _residual_df=fit._residual_df,
        _observed=fit._observed,
        _influences=[Influence(influence.live, bread, DenseDesign(data))],
    )
