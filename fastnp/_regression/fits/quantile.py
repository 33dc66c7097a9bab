"""Quantile regression: the public function."""

from __future__ import annotations

import contextlib
from typing import Any, Literal

import numpy as np

from fastnp._core.arrays import as_floats
from fastnp._core.blas import on_one_blas_thread
from fastnp._core.errors import ConvergenceError
from fastnp._core.options import (
    read_choice,
    read_count,
    read_flag,
    require_memory,
)
from fastnp._core.survey import as_plain
from fastnp._groups.batch import Batch
from fastnp._groups.calls import GroupedCall
from fastnp._groups.run import takes_by
from fastnp._programs.program import SOLVERS, Solver
from fastnp._regression.centiles.mean_curve import as_the_mean_needs
from fastnp._regression.chunked.quantile import ChunkedCheckLoss
from fastnp._regression.chunked.reading import penalties_in, read_rows
from fastnp._regression.fits.groups import fit_by_group
from fastnp._regression.fits.quantile_inference import ErrorOptions, with_inference
from fastnp._regression.fits.quantile_pooled import pooled_fit, pooled_model
from fastnp._regression.fits.quantile_result import QuantileRegression
from fastnp._regression.grouped.quantile import quantile_lines
from fastnp._regression.losses.check import CheckLoss, with_exact_ties
from fastnp._regression.row_order import in_canonical_order
from fastnp._regression.selection.quantile import quantile_strengths
from fastnp._regression.terms.build import build_model
from fastnp._regression.terms.expansion import Basis
from fastnp._regression.terms.linear import Linear
from fastnp._regression.terms.model import Model
from fastnp._types import Data, Floats, NanPolicy, Seed, WeightType


@takes_by
@on_one_blas_thread
def quantile_regression(
    x: Data,
    y: Data,
    quantiles: Data = 0.5,
    *,
    basis: Basis = Linear(),  # noqa: B008 (it is frozen)
    penalty: Any = "auto",
    shape: Any = None,
    noncrossing: bool = True,
    quantile_weights: Data = None,
    solver: Solver = "auto",
    covariance: Literal["sandwich", "kernel", "bootstrap"] | None = "sandwich",
    clusters: Data = None,
    n_resamples: int = 200,
    rng: Seed = None,
    progress: bool | None = None,
    weights: Data = None,
    weight_type: WeightType = "sampling",
    by: Data = None,
    nan_policy: NanPolicy = "raise",
) -> QuantileRegression:
    """Fit conditional quantiles of y, exactly.

    Each curve f minimises ``Σ w ρ(y - f(x)) + strength * P(f)``, where ρ(u) = u(τ - [u < 0]).
    The optimum is certified by its duality gap. Time is near linear in the rows.

    Parameters
    ----------
    x, y : array-like
        One row for each observation. With `Linear`, x may be a SciPy sparse matrix.
    quantiles : float or sequence of float
        Levels τ, strictly between 0 and 1. A sequence gives `coef` of shape (q, p) and
        predictions of shape (m, q).
    basis : Linear, BSpline, Fourier, Legendre, Categorical, Tensor or Additive
    penalty : "auto", None, a penalty, or a dict or list of those by term
        "auto" is none for `Linear`. Curves are drawn towards a smooth fit of location and scale,
        and `pooling` has the programme.
        A strength may be a number, or the rule "auto", "cv", "gcv" or "sic".
    shape : {"increasing", "decreasing", "convex", "concave"}, optional
    noncrossing : bool
        Whether to fit the curves jointly, each at or above the one before.
    quantile_weights : sequence of float, optional
        What each curve's objective counts for in the joint fit.
    solver : {"auto", "highs"}
        "highs" hands the whole sparse programme to HiGHS, with no screening. It is far slower, and
        reaches the same optimum. Under a squared penalty an interior point takes the whole of it.
    covariance : {"sandwich", "kernel", "bootstrap", None}
        Where y is often tied near a curve, the sandwich is checked by a few refits. "kernel" is
        Powell's sandwich with no allowance for small samples or ties: R's ``summary(se="ker")``.
    clusters : array-like, optional
        A label for each row. Rows that share one may be dependent.
    n_resamples, rng, progress
        The size, seed and progress bar of the bootstrap.
    weights : array-like, optional
    weight_type : {"sampling", "frequency"}
    by : array_like or frame, optional
        A label for each row. Each group gets its own result, and they come as one `Grouped`.
    nan_policy : {"raise", "omit"}

    Examples
    --------
    >>> import fastnp as fnp
    >>> fit = fnp.quantile_regression([0, 1, 2, 3, 4], [1, 3, 5, 7, 100])
    >>> fit.coef.round(9)
    array([1., 2.])
    """
    if by is not None:
        return fit_by_group(quantile_regression, locals(), _batch)
    given = _read_levels(quantiles)
    order = np.argsort(given, axis=None)
    levels, back = given.ravel()[order], order.argsort().reshape(given.shape)
    level_weights = _read_level_weights(quantile_weights, given.size)[order]
    noncrossing = read_flag(noncrossing, "noncrossing")
    read_choice(solver, "solver", SOLVERS)
    if covariance is not None:
        read_choice(covariance, "covariance", ("sandwich", "kernel", "bootstrap"))
    n_resamples = read_count(n_resamples, "n_resamples", least=2)
    sample, chunks = read_rows(
        x, y, basis, penalty, weights, clusters, weight_type=weight_type, nan_policy=nan_policy,
        obstacles=lambda: _obstacles(penalty, solver, covariance),
    )  # fmt: skip
    if clusters is not None and not sample.labels["clusters"].any():
        raise ValueError("clusters has a single label; give two or more, or leave it out")
    rows = with_exact_ties(in_canonical_order(sample))
    options = ErrorOptions(covariance, n_resamples, rng, progress)

    def posed(model: Model) -> tuple[CheckLoss, dict[str, Any]]:
        if covariance == "bootstrap":
            refit_values = 3 * n_resamples * levels.size * model.basis.size
            require_memory(refit_values, "n_resamples", "use fewer")
        joint: dict[str, Any] = {}
        if noncrossing and levels.size > 1:
            joint = {"ordering": model.basis.ordering(), "quantile_weights": level_weights}
        if chunks is not None:
            return ChunkedCheckLoss(chunks, rows, model), joint
        return CheckLoss(rows, model, solver), joint

    # Chunks get the knots of pooled curves, but each curve is fitted to the data alone.
    model = pooled_model(rows if chunks is None else as_plain(rows), basis, penalty, shape)
    if model and chunks is None:
        with contextlib.suppress(ConvergenceError, np.linalg.LinAlgError):  # then one by one
            model, runs = as_the_mean_needs(rows, model, penalty, shape)
            return pooled_fit(
                sample, *posed(model), runs, given, level_weights, options, noncrossing
            )

    if model is None or chunks is None:
        model = build_model(rows, basis, penalty, shape, robust=True)
    loss, joint = posed(model)
    if isinstance(loss, ChunkedCheckLoss):
        strengths = quantile_strengths(loss.pilot, levels)
        solution = loss.minimise(levels, strengths, joint)
    else:
        strengths = quantile_strengths(loss, levels)
        solution = loss.fit(levels, strengths, **joint)

    bounded = any(block.bound is not None for block in model.penalties)
    return with_inference(
        sample,
        loss,
        solution,
        given,
        strengths,
        joint,
        options,
        strength=model.reported(solution.strengths[:, back] if bounded else strengths),
        loss=float(level_weights @ solution.loss),
        _noncrossing=noncrossing,
        _pooling=None,
    )


def _obstacles(penalty: Any, solver: str, covariance: str | None) -> dict[str, bool]:
    return {
        "solver='highs'": solver == "highs",
        f"covariance={covariance!r}": covariance in ("kernel", "bootstrap"),
        "a penalty's df": any(each.df is not None for each in penalties_in(penalty)),
    }


def _batch(call: GroupedCall) -> Batch | None:
    options = call.options
    given = _read_levels(options["quantiles"])
    read_flag(options["noncrossing"], "noncrossing")
    read_count(options["n_resamples"], "n_resamples", least=2)
    level_weights = _read_level_weights(options["quantile_weights"], given.size)
    return quantile_lines(call, QuantileRegression, given, level_weights)


def _read_levels(quantiles: Data) -> Floats:
    levels = as_floats(quantiles, "quantiles")
    if levels.ndim > 1 or levels.size == 0:
        raise ValueError(f"quantiles must be a number or a flat sequence; got shape {levels.shape}")
    listed = levels.ravel().tolist()
    if not all(0 < level < 1 for level in listed):
        raise ValueError("quantiles must lie strictly between 0 and 1; divide percentages by 100")
    if len(set(listed)) < levels.size:
        raise ValueError("quantiles repeats a level; give each once")
    return levels


def _read_level_weights(quantile_weights: Data, count: int) -> Floats:
    if quantile_weights is None:
        return np.ones(count)
    weights = as_floats(quantile_weights, "quantile_weights")
    if weights.ndim > 1 or weights.size != count or not ((weights > 0) & (weights < np.inf)).all():
        raise ValueError(
            f"quantile_weights must hold {count} positive number(s), one for each quantile"
        )
    return weights.ravel()
