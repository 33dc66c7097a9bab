"""Penalised least squares: minimise Σ w (y - f(x))² + strength P(f) over a basis."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, Literal

import numpy as np

from fastnp._core.blas import on_one_blas_thread
from fastnp._core.options import read_choice
from fastnp._core.sample import Sample
from fastnp._groups.batch import Batch
from fastnp._groups.calls import GroupedCall
from fastnp._groups.run import takes_by
from fastnp._regression.chunked.reading import penalties_in, read_rows
from fastnp._regression.chunked.squared import estimate_on_chunks
from fastnp._regression.estimate import estimate
from fastnp._regression.fits.curves import Curves
from fastnp._regression.fits.gaussian import GaussianFit, in_raw_units
from fastnp._regression.fits.groups import fit_by_group
from fastnp._regression.fits.result import TestedFit
from fastnp._regression.fits.undersmoothed import residual_sums, undersmoothed
from fastnp._regression.grouped.least_squares import least_squares_lines
from fastnp._regression.grouped.splines import least_squares_splines
from fastnp._regression.inference.mean_errors import (
    robust_covariance,
    serial_covariance,
    spread_covariance,
)
from fastnp._regression.losses.squared import SquaredLoss
from fastnp._regression.terms.expansion import Basis
from fastnp._regression.terms.growth import spline_of
from fastnp._regression.terms.linear import Linear
from fastnp._types import Data, Floats, Matrix, NanPolicy, WeightType


class LeastSquares(GaussianFit, TestedFit):
    """The result of `least_squares`.

    Attributes
    ----------
    coef, coef_covariance, coef_standard_error, coef_pvalue, coef_names
        With `Linear`, the intercept comes first.
    strength : float or ndarray
        As given or chosen: 0 without a penalty, and one for each term of an `Additive`.
    df : float
        The effective number of parameters: the trace of the hat matrix.
    sigma : float
        The noise's standard deviation, √(RSS / (n - df)).
    log_likelihood : float
        Gaussian, at the fit and the variance RSS / n.
    covariance : {"model", "sandwich", "clustered", "changing spread", "serially correlated"}
        The kind of standard errors.
    aliased : tuple of str
        Columns that earlier ones make redundant.
    """

    log_likelihood: float
    covariance: str
    _spreads: Floats | None  # the noise on each piece of a lone spline, over `sigma`
    _residual_sums: Floats | None  # Φ'W(y - Φc), if a smoothness was chosen

    @cached_property
    def _cautious(self) -> Curves | None:
        return None if self._residual_sums is None else undersmoothed(self, self._residual_sums)

    def _noise_at(self, points: Matrix) -> Floats | float:
        if self._spreads is None:
            return self.sigma
        curve = spline_of(self._model, 0)[1]
        middles = (curve.breaks[:-1] / 2 + curve.breaks[1:] / 2) / curve.factor
        return self.sigma * np.interp(curve.phases(points[:, 0]), middles, self._spreads)

    @property
    def aic(self) -> float:
        """Akaike's criterion, 2 `df` - 2 `log_likelihood`. As in statsmodels, σ is not counted."""
        return 2 * (self.df - self.log_likelihood)

    def _title(self) -> str:
        return "Least squares"

    def _facts(self) -> dict[str, Any]:
        return super()._facts() | {
            "log-likelihood": self.log_likelihood,
            "standard errors": self.covariance,
        }


@takes_by
@on_one_blas_thread
def least_squares(
    x: Data,
    y: Data,
    *,
    basis: Basis = Linear(),  # noqa: B008 (frozen)
    penalty: Any = "auto",
    shape: Any = None,
    covariance: Literal["auto", "model", "sandwich", "cr1"] = "auto",
    clusters: Data = None,
    weights: Data = None,
    weight_type: WeightType = "sampling",
    by: Data = None,
    nan_policy: NanPolicy = "raise",
) -> LeastSquares:
    """Fit the mean of y by a combination of basis functions of x.

    Minimises ``Σ w (y - f(x))² + strength * P(f)``. With the defaults this is linear regression.
    One pass over the data costs O(np²) for p dense columns, and O(n) for a `BSpline`; no rule
    for the strength but "cv" reads the data again.

    Parameters
    ----------
    x : array_like or frame of shape (n,) or (n, d), or a SciPy sparse matrix for `Linear`
        Text and categorical columns are factors. Dates and durations count in days.
    y : array_like of shape (n,)
    basis : Linear, BSpline, Fourier, Legendre, Categorical, Tensor or Additive
    penalty : "auto", None, Ridge, Lasso, Roughness, TotalVariation or Quadratic
        "auto" is none for `Linear`, and roughness with its strength chosen by REML for a curve,
        which allows for correlated noise and lets the smoothness vary. Several terms also take a
        dict or a list, by term.
    shape : {"increasing", "decreasing", "convex", "concave"}, optional
        Held over the whole range of the data. Several terms also take a dict or a list.
    covariance : {"auto", "model", "sandwich", "cr1"}
        "auto" is the sandwich with sampling weights (HC1) or clusters (CR2, with Satterthwaite's
        degrees of freedom), and the model's otherwise. There a default `BSpline` lets the noise's
        spread change along x, which "model" does not.
        "cr1" needs `clusters`, and gives the clustered errors of statsmodels and Stata.
    clusters : array_like of shape (n,), optional
        Labels of groups within which errors may be correlated.
    weights : array_like of shape (n,), optional
    weight_type : {"sampling", "frequency", "precision"}
    by : array_like or frame, optional
        A label for each row. Each group gets its own result, and they come as one `Grouped`.
    nan_policy : {"raise", "omit"}

    Examples
    --------
    >>> import fastnp as fnp
    >>> fit = fnp.least_squares([0, 1, 2, 3], [1.0, 3.1, 4.9, 7.0])
    >>> fit.coef.round(2)
    array([1.03, 1.98])
    """
    if by is not None:
        return fit_by_group(least_squares, locals(), _batch)
    read_choice(covariance, "covariance", ("auto", "model", "sandwich", "cr1"))
    sample, chunks = read_rows(
        x, y, basis, penalty, weights, clusters, weight_type=weight_type, nan_policy=nan_policy,
        precision=True, obstacles=lambda: _obstacles(penalty),
    )  # fmt: skip
    kind, codes = _covariance_kind(covariance, sample), sample.labels.get("clusters")
    if chunks is None:
        loss, solution = estimate(sample, basis, penalty, shape)
    else:
        loss, solution = estimate_on_chunks(chunks, sample, basis, penalty, shape)
    residual_df = loss.residual_df(solution.df)
    noise = math.sqrt(solution.squares / residual_df)
    sandwich, plain = None, covariance == "auto" and sample.weight_type != "precision"
    spread = solution.spread if plain and kind == "model" else None
    if solution.serial and codes is None:
        kind, residual_df = "serially correlated", min(residual_df, solution.serial[0].df)
        sandwich = serial_covariance(loss, solution, noise)
    elif spread:
        residual_df = spread.df
        kind, sandwich = (
            "changing spread",
            spread_covariance(loss, solution, noise, spread.variances),
        )
    elif kind == "model" or math.isnan(residual_df):
        solution.covariance.unit = noise
    else:
        sandwich = robust_covariance(loss, solution, noise, textbook=covariance == "cr1")
        residual_df = residual_df if codes is None else float(codes.max())
    return LeastSquares(
        **in_raw_units(loss, solution, residual_df, sandwich),
        sigma=noise * loss.noise_unit,
        log_likelihood=_log_likelihood(loss, solution.squares),
        covariance=kind,
        _spreads=None if spread is None else np.sqrt(spread.variances) / noise,
        _residual_sums=residual_sums(loss, solution),
    )


def _obstacles(penalty: Any) -> dict[str, bool]:
    return {"the strength 'cv'": any(each.strength == "cv" for each in penalties_in(penalty))}


def _batch(call: GroupedCall) -> Batch | None:
    return least_squares_lines(call, LeastSquares) or least_squares_splines(call, LeastSquares)


def _covariance_kind(covariance: str, sample: Sample) -> str:
    if "clusters" in sample.labels:
        if covariance == "model":
            raise ValueError("covariance='model' ignores clusters; leave one of the two out")
        if sample.labels["clusters"].max() == 0:
            raise ValueError("clusters has one label; standard errors need at least two clusters")
        return "clustered"
    if covariance == "cr1":
        raise ValueError("covariance='cr1' needs clusters; without them, use 'sandwich'")
    if covariance != "auto":
        return covariance
    return (
        "sandwich" if sample.weights is not None and sample.weight_type == "sampling" else "model"
    )


def _log_likelihood(loss: SquaredLoss, squares: float) -> float:
    if squares == 0:
        return math.inf
    log_variance = math.log(squares / loss.size) + 2 * math.log(loss.scale)
    return -loss.size / 2 * (math.log(2 * math.pi) + log_variance + 1) + loss.log_weights() / 2
