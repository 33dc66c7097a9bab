"""Designs whose true mean and quantiles are known. Defaults are tuned on one half alone."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

SIZES = (50, 100, 300, 1000, 10_000)


@dataclass(frozen=True)
class Design:
    """y given x follows `law(x)`, which has `ppf`, `cdf` and `mean` as SciPy's laws do."""

    name: str
    law: Callable
    # The quantile function of x.
    x_at: Callable = lambda share: share
    evenly: bool = False
    least: int = SIZES[0]

    def sample(self, n, replicate):
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), n, replicate])
        x = self.x_at((np.arange(n) + 0.5) / n if self.evenly else rng.random(n))
        return x, self.law(x).ppf(rng.random(n))

    def grid(self, count=400):
        """Points that stand for new values of x."""
        return self.x_at(np.linspace(0.01, 0.99, count))


@dataclass(frozen=True)
class MostlyZero:
    """Zero, but with chance `wet` a draw from `amount`."""

    wet: np.ndarray
    amount: object

    def ppf(self, level):
        return self.amount.ppf(np.maximum(1 - (1 - level) / self.wet, 0))

    def cdf(self, y):
        return np.where(y < 0, 0, 1 - self.wet * self.amount.sf(y))

    def mean(self):
        return self.wet * self.amount.mean()


def wave(x, turns=1):
    return np.sin(2 * np.pi * turns * x)


def bump(x, centre, width):
    return np.exp(-(((x - centre) / width) ** 2))


def lognormal(spread):
    return stats.lognorm(spread).ppf


HALVES = {
    "tuning": (
        Design("One wave, growing spread", lambda x: stats.norm(wave(x), 0.2 + 0.5 * x)),
        Design("Line", lambda x: stats.norm(2 * x, 0.5)),
        Design("Peak", lambda x: stats.norm(x + 2 * bump(x, 0.5, 0.08), 0.35)),
        Design("Steep start", lambda x: stats.norm(4 * x**0.3, 0.15 + 0.2 * x**0.3)),
        Design("Decay, skewed noise", lambda x: stats.gamma(4, scale=0.1 + np.exp(-4 * x))),
        Design("Wave, heavy tails", lambda x: stats.t(3, wave(x, 1.5), 0.4)),
        Design("Skew that turns over", lambda x: stats.skewnorm(10 * x - 5, wave(x, 0.5), 0.7)),
        Design("Rain", lambda x: MostlyZero(0.3 + 0.25 * wave(x), stats.gamma(0.8, scale=10))),
        Design("Counts on a wave", lambda x: stats.poisson(8 + 5 * wave(x))),
        Design("Ten seasons", lambda x: stats.norm(10 * wave(x, 10), 2), evenly=True, least=100),
        Design("Logarithm of skewed x", lambda x: stats.norm(np.log(x), 0.4), lognormal(1)),
    ),
    "reported": (
        Design("Two waves", lambda x: stats.norm(wave(x, 2), 0.45)),
        Design("Line, fanning out", lambda x: stats.norm(1 + 3 * x, 0.2 + x)),
        Design("Flat, skewed noise", lambda x: stats.expon(0 * x)),
        Design(
            "Two peaks",
            lambda x: stats.norm(2 * bump(x, 0.3, 0.06) + 1.5 * bump(x, 0.7, 0.15), 0.3),
        ),
        Design("Growth", lambda x: stats.lognorm(0.12, scale=3 + 5 * x / (x + 0.06) + 6 * x)),
        Design("Decay to a floor", lambda x: stats.norm(5 * np.exp(-7 * x), 0.55 - 0.35 * x)),
        Design("Step-like rise, skewed", lambda x: stats.lognorm(0.6, np.tanh(10 * x - 5), 0.6)),
        Design("Parabola, heavy tails", lambda x: stats.t(4, 8 * (x - 0.4) ** 2, 0.3 + 0.3 * x)),
        Design("Spread in waves", lambda x: stats.norm(x, 0.6 + 0.35 * wave(x, 1.5))),
        Design("Skew that fades", lambda x: stats.gamma(1 + 9 * x, scale=0.4)),
        Design("Claims", lambda x: MostlyZero(0.2 + 0.5 * x, stats.lognorm(0.7, scale=1 + x))),
        Design("Rising counts", lambda x: stats.nbinom(6, 6 / (6 + np.exp(1 + 2 * x)))),
        Design(
            "Twenty seasons and a trend",
            lambda x: stats.norm(4 * wave(x, 20) + 6 * x, 1),
            evenly=True,
            least=300,
        ),
        Design("Power of skewed x", lambda x: stats.gamma(12, scale=x**0.6 / 12), lognormal(0.8)),
        Design(
            "Saturation on skewed x", lambda x: stats.norm(x / (1 + x), 0.12), stats.expon(0, 3).ppf
        ),
    ),
}


def cells(half, sizes=SIZES):
    """Each design of a half, with each size that can show its shape."""
    return [(design, n) for design in HALVES[half] for n in sizes if n >= design.least]
