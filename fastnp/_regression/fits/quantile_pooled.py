"""Quantile curves whose smoothing is left to fastnp, from their programme to their result."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastnp._core.design import DenseDesign
from fastnp._core.options import read_rng
from fastnp._core.plotting import thinned
from fastnp._core.sample import Sample
from fastnp._regression.centiles.dependence import Runs
from fastnp._regression.centiles.errors import PooledErrors
from fastnp._regression.centiles.mean_curve import MOST_FUNCTIONS
from fastnp._regression.centiles.programme import PooledProgramme
from fastnp._regression.fits.quantile_inference import ErrorOptions
from fastnp._regression.fits.quantile_result import QuantileRegression
from fastnp._regression.fits.quantile_shared import Residuals
from fastnp._regression.fits.result import Observed, name_aliased, unit_vectors
from fastnp._regression.inference.terms import TermInference
from fastnp._regression.losses.check import CheckLoss
from fastnp._regression.terms.build import build_model
from fastnp._regression.terms.expansion import Basis
from fastnp._regression.terms.linear import Linear
from fastnp._regression.terms.model import Model
from fastnp._regression.terms.penalties import Ridge, Roughness
from fastnp._types import Floats

_LEAST_ROWS = 12  # beside two for each unpenalised function; fewer show no law of the noise


def pooled_model(sample: Sample, basis: Basis, penalty: Any, shape: Any) -> Model | None:
    """The model under roughness penalties, if it has smooth terms and all are left to fastnp."""
    given = list(penalty.values()) if isinstance(penalty, Mapping) else penalty
    given = given if isinstance(given, list | tuple) else [given]
    low, high = sample.y_extremes
    if isinstance(basis, Linear) or low == high or not all(map(_is_open, given)):
        return None
    model = build_model(sample, basis, penalty, shape)
    smooth = any(isinstance(block.given, Roughness) for block in model.penalties)
    unpenalised = model.basis.size - sum(
        len(term.penalties[0].null) - term.penalties[0].null.shape[1]
        for term in model.terms
        if term.penalties
    )
    enough = sample.effective_size >= _LEAST_ROWS + 2 * unpenalised
    return model if smooth and enough and model.basis.size <= MOST_FUNCTIONS else None


def _is_open(penalty: Any) -> bool:
    if isinstance(penalty, Ridge):  # a random effect
        return penalty.strength == "auto" and penalty.bound is None and penalty.df is None
    return penalty is None or (isinstance(penalty, str) and penalty == "auto")


def pooled_fit(
    sample: Sample,
    loss: CheckLoss,
    joint: dict[str, Any],
    runs: Runs | None,
    given: Floats,
    level_weights: Floats,
    options: ErrorOptions,
    noncrossing: bool,
) -> QuantileRegression:
    """The curves at the `given` levels. `level_weights` and `joint` go with those once sorted."""
    order = np.argsort(given, axis=None)
    back = order.argsort().reshape(given.shape)
    programme = PooledProgramme(loss, given.ravel()[order], runs)
    solution = programme.optimum(joint)
    losses = programme.losses(solution.coef)
    errors, curves = PooledErrors(programme, solution.aliased), back.ravel().tolist()
    cluster_count = math.inf if loss.clusters is None else int(loss.clusters.max()) + 1
    across = resampled = None
    meat_df, method = cluster_count - 1, "none"
    if options.covariance == "bootstrap":
        count = options.n_resamples
        resampled = errors.bootstrap(joint, count, read_rng(options.rng), options.progress)
        meat_df = min(meat_df, count - 1)
    if options.covariance is not None:
        across = errors.covariances(curves, resampled)
        method = "sandwich" if resampled is None else "bootstrap"
        method += "" if loss.clusters is None else f", {cluster_count} clusters"
    residuals = thinned(loss.y - loss.design.times(solution.coef[curves[0]]))
    return QuantileRegression(
        strength=loss.model.reported(programme.strengths()),
        quantiles=given.copy() if given.ndim else float(given),
        loss=float(level_weights @ losses),
        losses=losses[back],
        duality_gap=float(solution.gap),
        aliased=name_aliased(loss.basis, unit_vectors(solution.aliased)),
        _pooling=programme.record(back),
        _model=loss.model,
        _coef=solution.coef[back],
        _covariances=across.curves if across else None,
        _joint=across,
        _influences=[errors.influence(programme.curves[j]) for j in curves],
        _inference_on_terms=TermInference.of(loss, DenseDesign(loss.factor.root())),
        _residuals=Residuals(residuals, None if loss.weights is None else thinned(loss.weights)),
        _residual_df=runs.df if runs else cluster_count - 1,
        _meat_df=meat_df,
        _observed=Observed.of(sample),
        _noncrossing=noncrossing,
        _errors_from=method,
        _effective_size=sample.effective_size,
    )
