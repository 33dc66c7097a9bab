"""The two-piece Student law of Fernández and Steel (1998): skewed, heavy-tailed, or neither."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import scipy

from fastnp._types import Floats

SHARES = (np.arange(64) + 0.5) / 64  # a law is fitted to the sample's quantiles at these levels
_SKEWS, _TAILS = np.linspace(-0.9, 0.9, 19), np.array([0.01, 0.05, 0.1, 0.17, 0.25, 0.35, 0.5])
# The prior: the deviation of the skew, the log odds for none at all, and the mean of the tail.
_SKEW_DEVIATION, _SYMMETRY, _MEAN_TAIL = 0.35, 2.0, 0.12
# More observations would tell the candidates apart, and the fit would jump between them.
_MOST_OBSERVATIONS = 1000
_FENCE = 4.0  # times the distance between the outer octiles, past each of them
_LEAST_WIDTH = 0.05  # where most of the sample is tied
# The loss is smoothed over n^(-1/5) widths to each side, and at least this many, which spans atoms.
_LEAST_WINDOW = 0.25
_DOUBT = 0.5
# In weighing rows, a side is at least so many of the location's standard errors wide.
_NARROWEST, _MOST_WEIGHED_SKEW, _LIKELIHOOD_STEPS = 2.0, 0.75, 8


class Place(NamedTuple):
    """Where a law puts a quantile, in local scales, and how far to believe it."""

    height: float
    density: float
    window: float  # over which to smooth the check loss
    doubt: (
        float  # the size of a trend too small to be seen, in standard errors of a sample quantile
    )


def reach(level: float, size: float) -> float:
    """How far to each side of a level its density is read, at the rate of Bofinger (1975)."""
    tail = min(level, 1 - level)
    return float(tail * min(1.5 * (size * tail) ** -0.2, 0.9))


class NoiseLaw(NamedTuple):
    """Student's t on 1/`tail` degrees of freedom, times `width` (1 ± `skew`) on each side."""

    mode: Any = 0.0
    width: Any = 1.0
    skew: Any = 0.0
    tail: Any = _TAILS[0]

    def widths(self, about_mode: Any) -> Any:
        """The scale on the side of each value."""
        return self.width + np.copysign(self.width, about_mode) * self.skew

    def quantile(self, level: Any) -> Any:
        excess = level - (1 - self.skew) / 2
        widths = self.widths(excess)
        share = 0.5 + excess * self.width / widths
        return self.mode + widths * scipy.special.stdtrit(1 / self.tail, share)

    def at(self, level: float, size: float) -> Place:
        """The place of a `level`, for `size` observations."""
        height = float(self.quantile(level))
        density = float(np.exp(self.log_density(height)))
        window = 2 * self.width * max(size**-0.2, _LEAST_WINDOW)
        return Place(height, density, max(window, 2 * reach(level, size) / density), _DOUBT)

    def log_density(self, values: Any) -> Any:
        about, df = values - self.mode, 1 / self.tail
        constant = np.log(self.width * np.sqrt(df)) + scipy.special.betaln(0.5, df / 2)
        return -(df + 1) / 2 * np.log1p(np.square(about / self.widths(about)) / df) - constant


def fences(sample_quantiles: Floats) -> tuple[float, float]:
    """Past these a value is wild, by the sample's quantiles at `SHARES`."""
    low, high = sample_quantiles[[SHARES.size // 8, -1 - SHARES.size // 8]].tolist()
    reach = _FENCE * (high - low) or np.inf
    return low - reach, high + reach


def fit_law(sample_quantiles: Floats, size: float) -> NoiseLaw:
    """The posterior mean of the parameters, from the quantiles at `SHARES` of `size` values."""
    laws, fits, log_prior = _candidates()
    sample_quantiles = sample_quantiles.clip(*fences(sample_quantiles))
    modes, widths = (fits @ sample_quantiles)[..., None]
    laws = laws._replace(mode=modes, width=np.maximum(widths, _LEAST_WIDTH))
    likelihoods = laws.log_density(sample_quantiles).mean(axis=1)
    logs = min(size, _MOST_OBSERVATIONS) * likelihoods + log_prior
    chances = np.exp(logs - logs.max())
    return NoiseLaw(*(chances @ np.hstack(laws) / chances.sum()).tolist())


def tempered(law: NoiseLaw, sample_quantiles: Floats, leverage: float) -> NoiseLaw:
    """The law that weighs the rows, when the location has this mean `leverage`.

    A side narrower than the location's own error would make that error look like a signal. The
    mode and width are then those of greatest likelihood, to which the pilot's steps also lead.
    """
    most = min(max(1 - _NARROWEST * math.sqrt(leverage), 0.0), _MOST_WEIGHED_SKEW)
    mode, width, skew, tail = law.mode, law.width, min(max(law.skew, -most), most), law.tail
    for _ in range(_LIKELIHOOD_STEPS):
        about = sample_quantiles - mode
        squares = about**2
        weights = (1 + tail) / (NoiseLaw(mode, width, skew).widths(about) ** 2 + tail * squares)
        mode = weights @ sample_quantiles / weights.sum()
        width = max(width * math.sqrt(weights @ squares / squares.size), _LEAST_WIDTH)
    return NoiseLaw(mode, width, skew, tail)


@functools.cache
def _candidates() -> tuple[NoiseLaw, Floats, Floats]:
    """Laws on a grid, Lloyd's (1952) linear estimates of their modes and widths, and the prior."""
    skews, tails = (each.reshape(-1, 1) for each in np.meshgrid(_SKEWS.round(2), _TAILS))
    laws = NoiseLaw(0.0, 1.0, skews, tails)
    at = laws.quantile(SHARES)
    density = np.exp(laws.log_density(at))
    precision = np.linalg.inv(np.minimum.outer(SHARES, SHARES) - np.outer(SHARES, SHARES))
    design = np.stack([density, density * at], axis=1)
    fits = np.linalg.solve(design @ precision @ design.mT, design @ precision) * density[:, None]
    prior = _SYMMETRY * (skews == 0) - np.square(skews / _SKEW_DEVIATION) / 2 - tails / _MEAN_TAIL
    return laws, fits.transpose(1, 0, 2).copy(), prior.ravel()
