"""Whether Markov chains have mixed: rank-normalised split R-hat and bulk effective size.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner. Draws have shape
(chain, draw, parameter). A parameter that never moves counts as perfectly mixed.
"""

from __future__ import annotations

import math

import numpy as np
import scipy

from fastnp._types import Floats


def r_hat(draws: Floats) -> Floats:
    """How much wider all the draws are than one half-chain, in location or in spread."""
    folded = np.abs(draws - np.median(draws, axis=(0, 1)))
    ratios = [np.divide(*_variances(_normal_scores(values))) for values in (draws, folded)]
    return np.sqrt(np.maximum(*ratios))


def effective_size(draws: Floats) -> Floats:
    """How many independent draws would locate each parameter as well."""
    scores = _normal_scores(draws)
    chains, length, _ = scores.shape
    pooled, within = _variances(scores)
    spectrum = np.fft.rfft(scores - scores.mean(axis=1, keepdims=True), 2 * length, axis=1)
    power = np.square(np.abs(spectrum)).mean(axis=0)
    autocovariance = np.fft.irfft(power, axis=0)[: length // 2 * 2] / length
    correlation = 1 - (within - autocovariance) / pooled
    correlation[0] = 1
    # Geyer: true sums of neighbouring lags are positive and fall, so noise begins where they don't.
    pairs = np.minimum.accumulate(correlation[::2] + correlation[1::2]).clip(min=0)
    count = chains * length
    return count / np.maximum(2 * pairs.sum(axis=0) - 1, 1 / math.log10(count))


def _normal_scores(draws: Floats) -> Floats:
    """Each chain cut in two, with each draw replaced by the normal quantile of its mid-rank."""
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    ranks = np.empty((draws.shape[2], halves.shape[0] * half))
    for rank, values in zip(ranks, halves.reshape(ranks.shape[::-1]).T, strict=True):
        _, places, ties = np.unique(values, return_inverse=True, return_counts=True)
        rank[:] = (ties.cumsum() - (ties - 1) / 2)[places]
    return scipy.special.ndtri((ranks.T - 3 / 8) / (ranks.shape[1] + 1 / 4)).reshape(halves.shape)


def _variances(scores: Floats) -> tuple[Floats, Floats]:
    """The variance over all chains, and within one."""
    length = scores.shape[1]
    within = scores.var(axis=1, ddof=1).mean(axis=0)
    pooled = within * (length - 1) / length + scores.mean(axis=1).var(axis=0, ddof=1)
    tiny = np.finfo(np.float64).eps
    return np.maximum(pooled, tiny), np.maximum(within, tiny)
