"""The covariance of a quantile fit over random re-weightings of its rows or clusters.

This is the perturbation of Jin, Ying and Wei (2001), with exponential weights.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastnp._core.progress import progress_bar
from fastnp._core.sample import Sample
from fastnp._regression.losses.check import CheckLoss
from fastnp._types import Floats


def bootstrap_roots(
    loss: CheckLoss,
    levels: Floats,
    strengths: Floats,
    coef: Floats,
    n_resamples: int,
    rng: np.random.Generator,
    progress: bool | None,
    **changes: Any,
) -> Floats:
    """For each curve, F (p, n_resamples) with FF' the covariance of its working coefficients."""
    weights = (random_weights(loss.sample, rng) for _ in range(n_resamples))
    refits = np.empty((n_resamples, *coef.shape))
    with progress_bar(n_resamples, progress, "fits") as advance:
        for index, refit in enumerate(loss.refits(levels, strengths, coef, weights, **changes)):
            refits[index] = refit - coef
            advance(1)
    return (refits - refits.mean(axis=0)).transpose(1, 2, 0) / math.sqrt(n_resamples - 1)


def random_weights(sample: Sample, rng: np.random.Generator) -> Floats:
    """Exponential multipliers have a resample's mean and variance, but never lose a rare level."""
    clusters = sample.labels.get("clusters")
    if clusters is not None:
        multipliers = rng.standard_exponential(clusters.max() + 1)[clusters]
    elif sample.weights is not None and sample.weight_type == "frequency":
        return rng.standard_gamma(sample.weights)  # the sum of a multiplier for each repeat
    else:
        multipliers = rng.standard_exponential(sample.n)
    return multipliers if sample.weights is None else multipliers * sample.weights
