"""The covariance of one curve's coefficients: A⁻¹(J + cP)A⁻¹, where A = H + P.

The term cP allows for smoothing bias, as the prior does in a Bayesian band; c is the ratio of J to
H near each row of P. Few clusters, sharp bends and tied y each add to it.
"""

from __future__ import annotations

import numpy as np

from fastnp._core.intervals import critical_value
from fastnp._regression.covariance import Covariance, row_norms
from fastnp._regression.penalties import TotalVariation
from fastnp._regression.quantile.local import LocalLoss
from fastnp._regression.quantile.problem import products
from fastnp._regression.quantile.ties import widened_for_ties
from fastnp._types import Floats

# A density from m observations is as uncertain as a standard deviation on m/2 degrees of freedom.
# Student's 95% point is then 1 + this / m times the normal's, and errors are widened to match.
_WIDENING = 2.4
# Among more clusters than this, none moves the fit enough to matter.
_MANY_CLUSTERS = 2000
_MOST_LEVERAGE = 0.9
# A bend is sharp past this many times the mean one, along the curve and two or three knots away.
# The coefficients beside it are then in doubt by this many times its excess, up to this many of
# its own errors.
_SHARP, _BEND_DOUBT, _MOST_DOUBT = 3.0, 2.5, 2.0


def sandwich(loss: LocalLoss, strengths: Floats, resampled: Floats | None = None) -> Covariance:
    """The covariance of the curve's coefficients.

    `resampled` is a root of the bootstrap's variance, to take the place of A⁻¹JA⁻¹.
    """
    problem, noise = loss.problem, loss.noise
    if not (noise.unit and loss.live.any()):
        # An exact fit, which says nothing if any y would have had one.
        known = problem.sample.effective_size > problem.rank
        return Covariance(1.0, np.full((loss.live.size, 1), 0.0 if known else np.nan))
    temperatures = [loss.local_temperatures(rows) for rows in problem.penalty_rows]
    roots = loss.penalty_roots(noise.coef, strengths, temperatures) if temperatures else []
    bread = loss.bread(*roots)
    scores = loss.slope_root @ bread
    adjusted = _allowing_for_few_clusters(loss, scores, bread)
    widening = 1 + _WIDENING / noise.window_rows
    if resampled is None:
        columns = [widening * bread @ adjusted.T]
    else:
        growth = np.linalg.norm(adjusted) / np.linalg.norm(scores) if scores.any() else 1.0
        columns = [growth * resampled / noise.unit]
    for index, (rows, own) in enumerate(zip(roots, temperatures, strict=True)):
        columns.append(widening * bread @ (rows @ bread).T * np.sqrt(own))
        if isinstance(problem.model.blocks[index].penalty, TotalVariation):
            columns.append(_unresolved_bends(loss, problem.penalty_rows[index], own))
    root = np.concatenate(columns, axis=1)
    if resampled is None:
        root = widened_for_ties(loss, strengths, bread, root)
    return Covariance(noise.unit, root)


def _unresolved_bends(loss: LocalLoss, rows: Floats, temperatures: Floats) -> Floats:
    """The bias beside a corner or a jump, which the spline rounds off within a knot or two."""
    bends = np.abs(rows @ (loss.noise.coef / loss.noise.unit))
    errors = row_norms(rows @ loss.bread()) * np.sqrt(temperatures)
    nearby = np.convolve(np.pad(bends, 3, "reflect"), [0.25, 0.25, 0, 0, 0, 0.25, 0.25], "valid")
    excess = bends - _SHARP * np.maximum(nearby, bends.mean())
    doubts = np.minimum(_BEND_DOUBT * excess, _MOST_DOUBT * errors)
    sharp = rows[doubts > 0]
    return sharp.T * (doubts[doubts > 0] / np.square(sharp).sum(axis=1))


def _allowing_for_few_clusters(loss: LocalLoss, scores: Floats, bread: Floats) -> Floats:
    """`scores`, a root of B'JB, enlarged for what the fit absorbs and for J's own error."""
    problem, clusters = loss.problem, loss.problem.sample.labels.get("clusters")
    if clusters is None or (count := int(clusters.max()) + 1) > _MANY_CLUSTERS:
        return scores
    sums = problem.design.cluster_sums(loss.slopes, clusters, count).times(bread)
    # The jackknife: leaving a cluster out moves the fit by its score over 1 - leverage, where
    # the leverage is the cluster's share of the curvature in the direction of that move.
    moves = np.concatenate(
        [
            np.einsum("ij,ij->i", whitened, sums[clusters[rows]])
            for rows, whitened in products(problem.design, bread)
        ]
    )
    own = np.bincount(clusters, problem.weights * loss.noise.density * moves**2)
    leverage = own / np.maximum(np.square(sums).sum(axis=1), 1e-300)
    sums /= 1 - leverage.clip(max=_MOST_LEVERAGE)[:, None]
    if not sums.any():
        return scores
    # In a tail a few clusters make up most of J. Satterthwaite's degrees of freedom count them.
    shares = np.square(sums).sum(axis=1)
    freedom = 2 / max(count * float(np.var(shares / shares.sum())), 2 / (count - 1))
    widening = critical_value(0.95, freedom) / critical_value(0.95, count - 1)
    return widening * np.asarray(np.linalg.qr(sums, mode="r"))
