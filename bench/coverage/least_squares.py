"""How often the 95% bands of a penalised curve, with its default strength, hold the truth."""

import numpy as np
import scipy.special

import fastnp as fnp

SAMPLES = 300
SIZES = (200, 2000)
LEVELS = np.linspace(0.02, 0.98, 97)


def wave(x):
    return np.sin(2 * np.pi * x)


def bump(x):
    return x + 1.5 * np.exp(-((10 * (x - 0.4)) ** 2))


def cauchy(levels):
    return np.tan(np.pi * (levels - 0.5))


def lognormal(levels):
    return np.exp(2 * scipy.special.ndtri(levels))


def posterior(basis, **options):
    return lambda x, y: fnp.bayesian_regression(x, y, basis=basis, **options)


def least_squares(**options):
    return lambda x, y: fnp.least_squares(x, y, basis=fnp.BSpline(), **options)


def even_noise(x, rng):
    return 0.3 * rng.normal(size=x.size)


def growing_noise(x, rng):
    return (0.1 + 0.5 * x) * rng.normal(size=x.size)


DESIGNS = {
    "Posterior, `BSpline`, wave": (wave, even_noise, posterior(fnp.BSpline())),
    "Posterior, `BSpline`, bump": (bump, even_noise, posterior(fnp.BSpline())),
    "Posterior, `BSpline`, bump, σ given": (bump, even_noise, posterior(fnp.BSpline(), sigma=0.3)),
    "Posterior, periodic `BSpline`, wave": (wave, even_noise, posterior(fnp.BSpline(20, period=1))),
    "Posterior, `Fourier(25)`, bump": (bump, even_noise, posterior(fnp.Fourier(25))),
    "Posterior, `Legendre(25)`, bump": (bump, even_noise, posterior(fnp.Legendre(25))),
    "Sandwich, bump, unequal variance": (bump, growing_noise, least_squares(covariance="sandwich")),
    "`BSpline`, Cauchy x, tanh": (np.tanh, even_noise, least_squares(), cauchy),
    "`BSpline`, Cauchy x, sine": (np.sin, even_noise, least_squares(), cauchy),
    "`BSpline`, lognormal x (σ = 2), log": (np.log, even_noise, least_squares(), lognormal),
    "`BSpline`, lognormal x (σ = 2), root": (np.sqrt, even_noise, least_squares(), lognormal),
}


def coverage(n, rng, truth, noise, estimator, quantile=np.asarray):
    """On average across the curve, of the whole curve at once, and of a new observation."""
    held, t = np.zeros(3), quantile(LEVELS)
    for _ in range(SAMPLES):
        x = quantile(rng.random(n))
        fit = estimator(x, truth(x) + noise(x, rng))
        checks = [
            (fit.confidence_band(t), truth(t), np.mean),
            (fit.confidence_band(t, simultaneous=True), truth(t), np.all),
            (fit.prediction_interval(t), truth(t) + noise(t, rng), np.mean),
        ]
        held += [over((low <= goal) & (goal <= high)) for (low, high), goal, over in checks]
    return held / SAMPLES


if __name__ == "__main__":
    print(
        "| Fit and truth | n | Pointwise | Simultaneous | New observation |\n|---|--:|--:|--:|--:|"
    )
    for name, design in DESIGNS.items():
        for n in SIZES:
            shares = coverage(n, np.random.default_rng(n), *design)
            print(f"| {name} | {n:,} | {' | '.join(f'{share:.1%}' for share in shares)} |")
