"""From solved quantile curves to their result: covariances and degrees of freedom."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fastnp._core.options import read_rng
from fastnp._core.sample import Sample
from fastnp._programs.program import Solution
from fastnp._regression.chunked.quantile import ChunkedCheckLoss
from fastnp._regression.fits.quantile_result import QuantileRegression
from fastnp._regression.fits.quantile_shared import about_data
from fastnp._regression.fits.result import Observed, name_aliased, unit_vectors
from fastnp._regression.inference.across_quantiles import ClusterMoves, JointCovariance
from fastnp._regression.inference.quantile_errors import quantile_covariance
from fastnp._regression.inference.resampling import bootstrap_roots
from fastnp._regression.inference.small_errors import small_covariances
from fastnp._regression.influence import Influence
from fastnp._regression.losses.check import CheckLoss
from fastnp._regression.losses.quadratic import QuadraticApproximation
from fastnp._regression.losses.sparsity import estimate_noise, textbook_noise
from fastnp._types import Floats, Seed


class ErrorOptions(NamedTuple):
    """The arguments of `quantile_regression` that say how errors are found."""

    covariance: str | None
    n_resamples: int
    rng: Seed
    progress: bool | None


def with_inference(
    sample: Sample,
    loss: CheckLoss,
    solution: Solution,
    given: Floats,
    strengths: Any,
    joint: dict[str, Any],
    options: ErrorOptions,
    /,
    **fields: Any,
) -> QuantileRegression:
    """The result for `solution`, which is `loss.fit(sorted(given), strengths, **joint)`.

    `fields` are those of the result that do not come from inference.
    """
    covariance, n_resamples, rng, progress = options
    order = np.argsort(given, axis=None)
    levels, back = given.ravel()[order], order.argsort().reshape(given.shape)
    model, clusters = loss.model, loss.clusters
    cluster_count = math.inf if clusters is None else int(clusters.max()) + 1
    roots: Any = [None] * levels.size
    if covariance == "bootstrap":
        roots = bootstrap_roots(
            loss, levels, strengths, solution.coef, n_resamples, read_rng(rng), progress, **joint
        )

    textbook, residual_df = covariance == "kernel", cluster_count - 1
    if textbook and clusters is None:
        observations = loss.size if loss.counted else sample.n
        residual_df = max(observations - int((~solution.aliased).sum()), 1)

    def approximation(j: int) -> QuadraticApproximation:
        if isinstance(loss, ChunkedCheckLoss):
            return loss.approximation(j, ~solution.aliased)
        noise = estimate_noise(loss, levels[j], solution.coef[j])
        if textbook:
            noise = textbook_noise(loss, levels[j], noise)
        return QuadraticApproximation(loss, levels[j], noise, ~solution.aliased)

    curves, covariances, influences = back.ravel().tolist(), [], []
    moves: list[ClusterMoves | None] = []
    kept: dict[str, Any] = {"_inference_on_terms": None, "_residuals": None}
    smoothed = any(block.squared for block in model.penalties)
    if covariance == "sandwich" and (small := small_covariances(loss, levels, solution.coef)):
        covariances = [small[j] for j in curves]
        influences = [Influence(~solution.aliased)] * len(curves)
        kept, curves = about_data(loss, loss.residuals(solution.coef[curves[0]])), []
    for j in curves:  # one at a time, as each holds arrays as long as the data
        found = solution.strengths[:, j]
        if covariance is None:
            local = approximation(j) if smoothed else None
            influences.append(
                Influence(~solution.aliased)
                if local is None
                else Influence.of_quantile(local, found)
            )
            continue
        local = approximation(j)
        errors, by_cluster = quantile_covariance(local, found, roots[j], textbook=textbook)
        covariances.append(errors)
        moves.append(by_cluster)
        influences.append(Influence.of_quantile(local, found, as_in_covariance=True))
        if j == curves[0]:
            own = local.loss is loss  # or else it has other rows
            residuals = local.noise.residuals if own else loss.residuals(solution.coef[j])
            kept = about_data(loss, residuals, local.noise.unit if own else 1.0)

    across = None
    if clusters is not None and len(moves) > 1 and any(moves):
        across = JointCovariance.of_clusters(covariances, moves)
    elif covariances:
        across = JointCovariance(covariances, None if covariance == "bootstrap" else given.ravel())
    resamples = n_resamples if covariance == "bootstrap" else math.inf
    clustered = "" if clusters is None or covariance is None else f", {cluster_count} clusters"
    return QuantileRegression(
        **fields,
        _model=model,
        _influences=influences,
        **kept,
        _coef=solution.coef[back],
        _covariances=covariances or None,
        _residual_df=residual_df,
        _observed=Observed.of(sample),
        quantiles=given.copy() if given.ndim else float(given),
        losses=solution.loss[back],
        duality_gap=float(solution.gap),
        aliased=name_aliased(model.basis, unit_vectors(solution.aliased)),
        _joint=across,
        _meat_df=min(cluster_count, resamples) - 1,
        _errors_from=f"{covariance or 'none'}{clustered}",
        _effective_size=sample.effective_size,
    )
