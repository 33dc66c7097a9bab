"""The sandwich of one quantile curve: A⁻¹(J + cP)A⁻¹, where A = H + P.

The dispersion c is the ratio of J to H near each row of P. Unless the textbook's is asked for, few
clusters, sharp bends and tied y each add to it.
"""

from __future__ import annotations

import numpy as np

from fastnp._core.cholesky import PIVOT_ROUNDING, Cholesky
from fastnp._loops.programs.sparsity import WIDENING
from fastnp._regression.covariance import Covariance, row_norms
from fastnp._regression.inference.across_quantiles import ClusterMoves
from fastnp._regression.inference.clusters import ClusterAdjustment
from fastnp._regression.inference.sandwich import sandwich
from fastnp._regression.inference.ties import ties_matter, widened_for_ties
from fastnp._regression.losses.quadratic import QuadraticApproximation
from fastnp._types import Floats

# A bend is sharp past this many times the mean one, along the curve and two or three knots away.
# The coefficients beside it are then taken to be biased by this many times its excess, up to this
# many of its standard errors.
_SHARP, _BEND_BIAS, _MOST_BIAS = 3.0, 2.5, 2.0


def quantile_covariance(
    local: QuadraticApproximation,
    strengths: Floats,
    resampled: Floats | None = None,
    *,
    textbook: bool = False,
) -> tuple[Covariance, ClusterMoves | None]:
    """The covariance of the curve's coefficients, and each cluster's part in its sandwich.

    `resampled` is a root of the bootstrap's variance, to take the place of A⁻¹JA⁻¹.
    """
    loss, noise = local.loss, local.noise
    if not (noise.unit and local.live.any()):
        # An exact fit, which says nothing if any y would have had one.
        known = loss.size > loss.rank
        return Covariance(1.0, np.full((local.live.size, 1), 0.0 if known else np.nan)), None
    dispersions = local.dispersions
    roots = local.penalty_roots(noise.coef, strengths, dispersions) if dispersions else []
    bread = local.bread(*roots)
    widening = 1.0 if textbook else 1 + WIDENING / noise.window_rows
    meat, adjustment = local.meat_root @ bread, None
    plain = np.linalg.norm(meat)
    if loss.clusters is not None:
        sums = loss.cluster_sums(local.scores)
        if not textbook:
            adjustment = ClusterAdjustment.of(loss, loss.weighted(noise.density), bread)
            meat = adjustment.meat(sums)

    def moves() -> Floats:
        whitened = adjustment.whitened(sums) if adjustment else sums.times(bread)
        return whitened @ (widening * bread.T)

    sampling = widening * sandwich(bread, meat)
    bias = [
        widening * sandwich(bread, rows @ bread * np.sqrt(c)[:, None])
        for rows, c in zip(roots, dispersions, strict=True)
    ]
    for block, rows, dispersion in zip(loss.penalties, loss.penalty_rows, dispersions, strict=True):
        if not (textbook or block.squared or block.given.on_coefficients):
            bias.append(_unresolved_bends(local, rows, dispersion))
    root = np.concatenate([sampling, *bias], axis=1)
    tied = not textbook and ties_matter(local)
    if tied:
        root = widened_for_ties(local, strengths, bread, root)
    covariance = Covariance(noise.unit, root, sampling.shape[1])
    if resampled is not None:
        growth = np.linalg.norm(meat) / plain if plain else 1.0  # what few clusters hide
        spread = np.concatenate([widening * growth * resampled / noise.unit, *bias], axis=1)
        # Resamples stick to an atom that other samples would leave.
        spread = at_least(spread, root) if tied else spread
        covariance = Covariance(noise.unit, spread, resampled.shape[1])
    covariance.clusters = adjustment.leverage if adjustment else None
    return covariance, moves if loss.clusters is not None and resampled is None else None


def at_least(root: Floats, floor: Floats) -> Floats:
    """`root`, with columns added so that no combination has less variance than under `floor`."""
    directions, shares = _shares(floor, root)
    return np.column_stack([root, directions * np.sqrt(np.maximum(2 * shares - 1, 0))])


def at_most(root: Floats, precision: Floats) -> Floats:
    """`root`, shrunk wherever it is wider than the law whose precision has this root."""
    _, sizes, axes = np.linalg.svd(precision @ root, full_matrices=False)
    return root - (root @ axes.T * (1 - 1 / np.maximum(sizes, 1))) @ axes


def _shares(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """A root of the sum of two covariances, and the share of each column that is the first's."""
    both = np.column_stack([first, second])
    factor = Cholesky.of(both @ both.T, PIVOT_ROUNDING * len(both))
    whitened = factor.solve_transposed(first)
    shares, axes = np.linalg.eigh(whitened @ whitened.T)
    return factor.root()[: factor.rank].T @ axes, shares


def _unresolved_bends(local: QuadraticApproximation, rows: Floats, dispersions: Floats) -> Floats:
    """The bias beside a corner or a jump, which the spline rounds off within a knot or two.

    The prior's allowance is an average along the curve, so it is too small at a lone sharp bend.
    Such a bend is told from steady curvature by the bends two and three knots to either side; its
    next neighbours share in it. The multiples were set by simulation, and have no derivation.
    """
    bends = np.abs(rows @ (local.noise.coef / local.noise.unit))
    errors = row_norms(rows @ local.bread()) * np.sqrt(dispersions)
    padded = np.pad(bends, 3, "reflect")
    nearby = np.mean([padded[3 + step :][: bends.size] for step in (-3, -2, 2, 3)], axis=0)
    excess = bends - _SHARP * np.maximum(nearby, bends.mean())
    biases = np.minimum(_BEND_BIAS * excess, _MOST_BIAS * errors)
    sharp = rows[biases > 0]
    return sharp.T * (biases[biases > 0] / np.square(sharp).sum(axis=1))
