"""Bayesian quantile regression: the public function and its result."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from fastnp._core.blas import on_one_blas_thread
from fastnp._core.cholesky import Cholesky
from fastnp._core.options import (
    read_count,
    read_flag,
    read_fraction,
    read_positive,
    read_rng,
    require_memory,
)
from fastnp._groups.run import takes_by
from fastnp._regression.covariance import Covariance
from fastnp._regression.fits.groups import fit_by_group
from fastnp._regression.fits.quantile_shared import QuantileFit, about_data
from fastnp._regression.fits.result import Observed, PosteriorFit, name_aliased, unit_vectors
from fastnp._regression.inference import diagnostics
from fastnp._regression.inference.quantile_errors import at_most, quantile_covariance
from fastnp._regression.influence import Influence
from fastnp._regression.losses.check import CheckLoss, with_exact_ties
from fastnp._regression.losses.quadratic import QuadraticApproximation
from fastnp._regression.losses.sparsity import estimate_noise, thin_tail_notes
from fastnp._regression.row_order import in_canonical_order
from fastnp._regression.selection.quantile import quantile_strengths
from fastnp._regression.solvers.gibbs import WARM_UP, draw_posterior
from fastnp._regression.terms.build import build_model, read_data
from fastnp._regression.terms.expansion import Basis
from fastnp._regression.terms.linear import Linear
from fastnp._types import Data, Floats, NanPolicy, Seed, WeightType

_LEAST_DRAWS = 4  # diagnostics need two in each half of a chain
_MOST_R_HAT = 1.05


class BayesianQuantileRegression(QuantileFit, PosteriorFit):
    """The posterior of one conditional quantile, as `bayesian_quantile_regression` draws it.

    Attributes
    ----------
    quantile : float
        The level.
    scale : float
        The Laplace scale: as given, or its posterior mean.
    draws : ndarray
        The raw posterior's coefficients, by chain, draw and coefficient, as ArviZ reads them.
    calibrated : bool
        Whether the covariance, intervals, bands, `sample` and `probability` are calibrated.
    aliased : tuple of str
        The columns that earlier ones make redundant. Their coefficients are 0.
    """

    quantile: float
    scale: float
    draws: Floats
    calibrated: bool
    _working_draws: Floats  # (p, chain × draw)
    _effective_size: float

    @cached_property
    def r_hat(self) -> Floats:
        """Rank-normalised split R-hat of each coefficient: under 1.05 once the chains agree."""
        return diagnostics.r_hat(self.draws)

    @cached_property
    def effective_size(self) -> Floats:
        """How many independent draws the chains are worth, for each coefficient."""
        return diagnostics.effective_size(self.draws)

    def _df_of(self, place: slice) -> float:
        return self._influences[0].df(place)  # no draw lies on a kink

    def _draw(self, size: int, rng: np.random.Generator) -> Floats:
        if self.calibrated:
            return super()._draw(size, rng)
        return rng.choice(self._working_draws, size, axis=1)

    def _quantile_levels(self) -> list[float]:
        return [self.quantile]

    def _title(self) -> str:
        return "Bayesian quantile regression"

    def _describe(self) -> dict[str, Any]:
        facts = {"quantile": self.quantile, "basis": self._basis.label, "coef": self.coef}
        return facts | {"scale": self.scale} | super()._describe()

    def _facts(self) -> dict[str, Any]:
        return {
            "quantile": self.quantile,
            "scale": self.scale,
            "draws": f"{self.draws.shape[0]} chain(s) of {self.draws.shape[1]}",
            "largest R-hat": np.fmax.reduce(self.r_hat),
            "least effective size": np.fmin.reduce(self.effective_size).round(),
            "intervals": "calibrated" if self.calibrated else "raw",
        }

    def _inference(self, confidence_level: float) -> dict[str, Floats]:
        mixing = {"r_hat": self.r_hat, "effective_size": self.effective_size}
        return super()._inference(confidence_level) | mixing

    def _notes(self) -> list[str]:
        notes = super()._notes()
        if self.r_hat.max() > _MOST_R_HAT:
            notes.append("Note: the chains do not yet agree; raise n_draws.")
        return notes + thin_tail_notes([self.quantile], self._effective_size)


@takes_by
@on_one_blas_thread
def bayesian_quantile_regression(
    x: Data,
    y: Data,
    quantile: float = 0.5,
    *,
    basis: Basis = Linear(),  # noqa: B008 (it is frozen)
    penalty: Any = "auto",
    scale: float | None = None,
    n_draws: int = 1000,
    n_chains: int = 4,
    calibrate: bool = True,
    rng: Seed = None,
    progress: bool | None = None,
    weights: Data = None,
    weight_type: WeightType = "sampling",
    by: Data = None,
    nan_policy: NanPolicy = "raise",
) -> BayesianQuantileRegression:
    """Draw the posterior of a conditional quantile under the asymmetric Laplace likelihood.

    The density is proportional to ``exp(-(Σ w ρ(y - f(x)) + strength * P(f)) / scale)``, so its
    mode is `quantile_regression`'s fit. The Gibbs sampler starts there, runs its chains in
    parallel, and costs about √n for each draw.

    Parameters
    ----------
    x, y, basis, penalty, weights, weight_type, by, nan_policy
        As for `quantile_regression`. Without a penalty the prior is flat.
    quantile : float
        The level τ, strictly between 0 and 1.
    scale : float, optional
        The Laplace scale, in the units of y. By default it is inferred, with prior 1/scale,
        and no residual counts towards it for more than 50 times the median one.
    n_draws, n_chains : int
        The draws kept from each chain after its warm-up, and the number of chains.
    calibrate : bool
        The likelihood is a working one, and its raw posterior is too narrow. By default everything
        but `draws` takes the covariance that holds whatever the noise.
    rng : seed or Generator, optional
    progress : bool, optional

    Examples
    --------
    >>> import numpy as np
    >>> import fastnp as fnp
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> fit = fnp.bayesian_quantile_regression(x, 2 * x + noise, 0.9, rng=0)
    >>> fit.draws.shape, fit.probability(lambda coef: coef[1] > 1, rng=0)
    ((4, 1000, 2), 1.0)
    """
    if by is not None:
        return fit_by_group(bayesian_quantile_regression, locals())
    level = read_fraction(quantile, "quantile")
    scale = None if scale is None else read_positive(scale, "scale")
    n_draws = read_count(n_draws, "n_draws", least=_LEAST_DRAWS)
    n_chains = read_count(n_chains, "n_chains")
    calibrate, generator = read_flag(calibrate, "calibrate"), read_rng(rng)
    sample = read_data(x, y, basis, weights=weights, weight_type=weight_type, nan_policy=nan_policy)
    rows = with_exact_ties(in_canonical_order(sample))
    model = build_model(rows, basis, penalty, robust=True)
    values = 4 * n_chains * (WARM_UP + n_draws) * (model.basis.size + 1)
    require_memory(values, "n_draws × n_chains", "draw fewer")

    loss, levels = CheckLoss(rows, model), np.array([level])
    solution = loss.fit(levels, quantile_strengths(loss, levels))
    coef, strengths = solution.coef[0], solution.strengths[:, 0]
    noise = estimate_noise(loss, level, coef)
    if not noise.unit and scale is None and sample.effective_size <= loss.rank:
        raise ValueError(
            "scale cannot be inferred when the fit passes through every row; give scale, "
            "more rows or a penalty"
        )
    # With no noise at all the inferred scale is 0, and the posterior is a point.
    unit, relative_scale = noise.unit or scale or 0.0, 0.0
    live = ~solution.aliased
    local = QuadraticApproximation(loss, level, noise._replace(unit=unit), live)
    steps = np.zeros((n_chains * n_draws, coef.size))
    if unit and live.any():
        given = None if scale is None else _in_range(scale / unit)
        steps[:, live], relative_scale = draw_posterior(
            local, strengths, given, n_chains, n_draws, generator, progress
        )
    mean, working = coef + unit * steps.mean(axis=0), (coef + unit * steps).T
    if calibrate and noise.unit and relative_scale:
        # Under too large a scale the posterior is too wide, and its mean drifts from the mode.
        drift = max(0.0, 1 - local.dispersion / relative_scale) * steps.mean(axis=0)
        root = np.column_stack([quantile_covariance(local, strengths)[0].root, drift])
        if prior := _prior_precision(local, strengths, relative_scale):
            root = at_most(root, np.concatenate(prior))
    else:
        root = Cholesky.of(np.atleast_2d(np.cov(steps.T))).root().T
    return BayesianQuantileRegression(
        strength=model.reported(strengths),
        _model=model,
        _influences=[Influence.of_quantile(local, strengths, as_in_covariance=True)],
        **about_data(loss, local.noise.residuals, local.noise.unit),
        _coef=mean,
        _covariances=[Covariance(unit, root)],
        _residual_df=math.inf,
        _observed=Observed.of(sample),
        quantile=level,
        scale=scale or unit * relative_scale,
        draws=np.ascontiguousarray(model.basis.raw(working).T).reshape(n_chains, n_draws, -1),
        calibrated=calibrate,
        aliased=name_aliased(model.basis, unit_vectors(solution.aliased)),
        _working_draws=working[:, : 0 if calibrate else None].copy(),
        _effective_size=sample.effective_size,
    )


def _prior_precision(
    local: QuadraticApproximation, strengths: Floats, scale: float
) -> list[Floats]:
    """Its root for each penalty whose strength was given: a chosen one is no prior belief."""
    scales = [np.full(len(rows), scale) for rows in local.loss.penalty_rows]
    roots = local.penalty_roots(local.noise.coef, strengths, scales)
    # A Laplace law has twice the square of its scale for a variance.
    return [
        root / math.sqrt(scale * (1 if block.squared else 2))
        for root, block in zip(roots, local.loss.penalties, strict=True)
        if not block.open
    ]


def _in_range(relative_scale: float) -> float:
    if not 1e-50 < relative_scale < 1e50:
        raise ValueError("scale is out of all proportion to the residuals; give it in y's units")
    return relative_scale
