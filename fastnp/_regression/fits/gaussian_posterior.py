"""The Gaussian posterior: noise N(0, σ²/w), and the penalty as a prior of precision λP/σ²."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from fastnp._core.blas import on_one_blas_thread
from fastnp._core.options import read_positive
from fastnp._groups.run import takes_by
from fastnp._regression.estimate import estimate
from fastnp._regression.fits.gaussian import GaussianFit, in_raw_units
from fastnp._regression.fits.groups import fit_by_group
from fastnp._regression.fits.result import PosteriorFit
from fastnp._regression.inference.mean_errors import serial_covariance
from fastnp._regression.terms.build import read_data
from fastnp._regression.terms.expansion import Basis
from fastnp._regression.terms.linear import Linear
from fastnp._regression.terms.penalties import Penalty
from fastnp._types import Data, NanPolicy, WeightType


class BayesianRegression(GaussianFit, PosteriorFit):
    """The result of `bayesian_regression`. Its intervals and bands are credible ones.

    Attributes
    ----------
    coef, coef_covariance, coef_standard_error
        The posterior's mean, covariance and standard deviations.
    sigma : float
        As given, or the scale of the Student t posterior.
    strength, df, aliased, coef_names
        As for `LeastSquares`.
    """

    @property
    def _excess(self) -> float:
        return 1 + 2 / (self._residual_df - 2) if self._residual_df > 2 else math.inf

    def _title(self) -> str:
        return "Gaussian posterior"

    def _facts(self) -> dict[str, Any]:
        law = f"Student t, {self._residual_df:.5g} degrees of freedom"
        return super()._facts() | {"posterior": "normal" if self._residual_df == math.inf else law}


@takes_by
@on_one_blas_thread
def bayesian_regression(
    x: Data,
    y: Data,
    *,
    basis: Basis = Linear(),  # noqa: B008 (frozen)
    penalty: Any = "auto",
    sigma: float | None = None,
    weights: Data = None,
    weight_type: WeightType = "sampling",
    by: Data = None,
    nan_policy: NanPolicy = "raise",
) -> BayesianRegression:
    """The exact posterior of a curve under Gaussian noise, with a quadratic penalty as its prior.

    The coefficients are ``N(c, σ² (Φ'WΦ + λP)⁻¹)``, where c is the fit of `least_squares`, whose
    cost and choice of strength this shares. The prior is flat wherever the penalty is zero. An
    unknown σ has the prior 1/σ, which makes the posterior Student's t.

    Parameters
    ----------
    x, y, basis, penalty, weights, weight_type, by, nan_policy
        As for `least_squares`. The penalty is `Ridge`, `Roughness` or `Quadratic`.
    sigma : float, optional
        The noise's standard deviation, if it is known.

    Examples
    --------
    >>> import fastnp as fnp
    >>> posterior = fnp.bayesian_regression([0, 1, 2, 3], [1.0, 3.1, 4.9, 7.0], sigma=0.1)
    >>> posterior.probability(lambda coef: coef[1] > 1.5, rng=0)
    1.0
    """
    if by is not None:
        return fit_by_group(bayesian_regression, locals())
    sigma = None if sigma is None else read_positive(sigma, "sigma")
    sample = read_data(
        x, y, basis, weights=weights, weight_type=weight_type, nan_policy=nan_policy, precision=True
    )
    if _any_absolute(penalty):
        raise ValueError(
            "penalty Lasso or TotalVariation is not a Gaussian prior, so the posterior has no "
            "closed form; use Ridge or Roughness, or least_squares"
        )
    loss, solution = estimate(sample, basis, penalty)
    residual_df = loss.residual_df(solution.nullity) if sigma is None else math.inf
    if math.isnan(residual_df):
        raise ValueError("x has too few rows to infer the noise; give sigma, or a penalty")
    if (
        sigma is None
    ):  # under correlated noise, the penalty is on the scale of the long-run variance
        squares = solution.squares + (0.0 if solution.serial else solution.penalty)
        sigma = math.sqrt(squares / residual_df) * loss.noise_unit
    solution.covariance.unit, serial = sigma / loss.noise_unit, None
    if solution.serial:
        serial = serial_covariance(loss, solution, solution.covariance.unit)
        residual_df = min(residual_df, solution.serial[0].df)
    return BayesianRegression(**in_raw_units(loss, solution, residual_df, serial), sigma=sigma)


def _any_absolute(penalty: Any) -> bool:
    if isinstance(penalty, Mapping | list | tuple):
        return any(
            map(_any_absolute, penalty.values() if isinstance(penalty, Mapping) else penalty)
        )
    return isinstance(penalty, Penalty) and not penalty.squared
