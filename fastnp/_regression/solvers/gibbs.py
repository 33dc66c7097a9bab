"""Draws from the posterior exp(-(check loss + penalties) / s), with prior 1/s on the scale s.

The sampler is Kozumi and Kobayashi's (2011), for the likelihood of Yu and Moyeed (2001).
A row that no plausible curve crosses adds only a linear term, so sweeps visit the rows near the
optimum alone: about √n of them. Every draw is checked to lie where that is exact.
"""

from __future__ import annotations

import math

import numpy as np
import scipy

from fastnp._core.progress import batches, progress_bar
from fastnp._loops.compiler.parts import run_in_parts
from fastnp._loops.programs.gibbs import Energy, run_chains
from fastnp._regression.losses.quadratic import QuadraticApproximation
from fastnp._types import Bools, Floats

WARM_UP = 200
# Each sweep factors normal equations, so a penalty's rows are held to this times the data's
# curvature. The mixture's precisions vary widely about their mean, so theirs is lower.
_RIGID_SQUARED, _RIGID_ABSOLUTE = 1e12, 1e8
# Chains move at a pace proportional to τ(1 - τ), so extreme levels take more sweeps to a draw.
_PACE, _MOST_SWEEPS = 0.1, 20
# The first guess of the furthest draw: √p plus this many standard deviations, with room to spare.
_DEVIATIONS, _SPARE = 4.5, 1.25
# Towards the scale, a residual counts for at most this many typical ones. One wild y would
# otherwise flatten the whole posterior.
_WILD = 50.0


def draw_posterior(
    local: QuadraticApproximation,
    strengths: Floats,
    scale: float | None,
    n_chains: int,
    n_draws: int,
    rng: np.random.Generator,
    progress: bool | None,
) -> tuple[Floats, float]:
    """Steps from the mode, one chain's after another's, and the mean scale; in the noise's unit."""
    loss = local.loss
    level, size = local.level, loss.size
    start = scale or float((local.scores * local.noise.residuals.clip(-_WILD, _WILD)).sum()) / size
    start = start or 1.0
    density = loss.weighted(local.noise.density).sum() / size
    radius = _SPARE * (math.sqrt(loss.rank) + _DEVIATIONS) * math.sqrt(start / density)
    metric = loss.factor.root()[:, local.live]
    sweeps = min(math.ceil(_PACE / (level * (1 - level))), _MOST_SWEEPS)
    streams = rng.integers(2**64, size=n_chains, dtype=np.uint64)
    width = metric.shape[1]
    draws = np.empty((n_chains, WARM_UP + n_draws, width + 1))

    def stays_within(radius: float) -> bool:
        # By Cauchy and Schwarz, a step of this length in the metric Φ'WΦ crosses no other row.
        near = np.abs(local.noise.residuals) <= radius * np.sqrt(loss.leverage)
        energy = _energy(local, strengths, near, start, inferred=scale is None)
        entries = np.diff(energy.starts)
        work = float((15 + entries * (2 + 0.4 * entries)).sum()) + 200 + width**3 / 10
        work *= sweeps * n_chains
        states = np.zeros((n_chains, width))
        with progress_bar(WARM_UP + n_draws, progress, "draws") as advance:
            for span in batches(WARM_UP + n_draws, work):
                count = span[1] - span[0]
                given = energy, streams, sweeps, span, start, states, draws
                run_in_parts(run_chains, (0, n_chains), n_chains, work * count, *given)
                with np.errstate(over="ignore", invalid="ignore"):
                    lengths = np.linalg.norm(draws[:, slice(*span), :-1] @ metric.T, axis=-1)
                if not (near.all() or (lengths <= radius).all()):
                    return False
                advance(count)
        return True

    while not stays_within(radius):
        radius = 2 * radius if radius < 1e100 else math.inf
    kept = draws[:, WARM_UP:].reshape(-1, width + 1)
    return kept[:, :-1], float(kept[:, -1].mean())


def _energy(
    local: QuadraticApproximation, strengths: Floats, near: Bools, scale: float, inferred: bool
) -> Energy:
    """The loss and penalties as a function of the step, if no row beyond `near` changes side."""
    loss, live = local.loss, local.live
    weights, residuals, coef = (
        loss.row_weights,
        local.noise.residuals,
        local.noise.coef / local.noise.unit,
    )
    # ρ(r) = |r|/2 + (τ - 1/2) r.
    scores = np.where(near, weights * (local.level - 0.5), local.scores)
    slope = -loss.design.transposed_times(scores)
    tame = residuals.clip(-_WILD, _WILD)
    constant = float((scores * tame).sum() - (weights * np.abs(residuals - tame))[near].sum() / 2)
    shape = loss.size
    curvature = np.zeros((live.size, live.size))
    rows, targets = [loss.design.take(near).sparse()], [residuals[near]]
    rates = [weights[near] / 2]
    penalties = loss.penalties, loss.penalty_rows, local.scaled_strengths(strengths)
    for block, matrix, strength in zip(*penalties, strict=True):
        if not strength:
            continue
        # The prior's normalising constant is a power of s.
        shape += (block.null.shape[0] - block.null.shape[1]) / (1 + block.squared)
        values = matrix @ coef
        if block.squared:
            held = np.minimum(2 * strength, local.most(matrix, _RIGID_SQUARED))
            curvature += matrix.T * held @ matrix
            slope += held * values @ matrix
            constant += float(held * values @ values) / 2
        else:
            rows.append(scipy.sparse.csr_array(matrix))
            targets.append(-values)
            rates.append(np.minimum(strength, np.sqrt(scale * local.most(matrix, _RIGID_ABSOLUTE))))
    stack = scipy.sparse.vstack(rows, format="csr")[:, live].sorted_indices()
    return Energy(
        stack.indptr.astype(np.int64), stack.indices.astype(np.int64), stack.data,
        np.concatenate(targets), np.concatenate(rates),
        np.ascontiguousarray(curvature[np.ix_(live, live)]), slope[live], constant,
        shape if inferred else 0.0,
    )  # fmt: skip
