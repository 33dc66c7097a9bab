"""How often quantile regression's 95% intervals hold the truth where its usual theory fails."""

import numpy as np

import fastnp as fnp
from bench.coverage.quantile import GRID, SHORT, N, holds

SAMPLES, CURVE_SAMPLES, POPULATION = 200, 60, 10**6


def counts(x, rng):
    return rng.poisson(np.exp(0.5 + 0.5 * x[:, 0]))


def ratings(x, rng):
    return np.clip(np.round(3 + x @ [0.5, 0.4] + rng.normal(size=len(x))), 1, 5)


def rounded(x, rng):
    return np.round(0.3 * x[:, 0] + rng.normal(size=len(x)))


def often_zero(x, rng):
    spends = rng.logistic(size=len(x)) < 0.7 + x[:, 0]
    return spends * rng.lognormal(0.3 * x[:, 1], 0.7)


def floored(x, rng):
    return np.maximum(0, 0.3 + x @ [0.7, 0.3] + rng.normal(size=len(x)))


def counts_by_dummies(x, rng):
    return rng.poisson(np.exp(1 + x @ [0.3, 0.2, 0]))


def noisy_group(x, rng):
    return (1 + 4 * x[:, 0]) * rng.normal(size=len(x))


def normal_columns(n, rng):
    return rng.normal(size=(n, 2))


def dummies(n, rng):
    return rng.integers(2, size=(n, 3))


def rare_dummy(n, rng):
    return np.column_stack([np.arange(n) < 0.03 * n, rng.normal(size=n)])


LINES = {
    "Poisson counts": (normal_columns, counts, 0.25),
    "Ratings from 1 to 5": (normal_columns, ratings, 0.5),
    "Rounded to one standard deviation": (normal_columns, rounded, 0.75),
    "A third zero, or else lognormal": (normal_columns, often_zero, 0.25),
    "Censored at a floor": (normal_columns, floored, 0.25),
    "Poisson counts on three dummies": (dummies, counts_by_dummies, 0.5),
    "A group of 15 with five times the noise": (rare_dummy, noisy_group, 0.5),
}
# The true median and the spread of normal noise.
CURVES = {
    "A sharp peak": (lambda x: 3 * x + 6 * np.exp(-((12 * x - 6) ** 2)), np.ones_like),
    "A corner": (lambda x: 50 * np.abs(x - 0.5), np.ones_like),
    "A jump of 4 standard deviations": (lambda x: 4 * (x > 0.51), np.ones_like),
    "A jump of 1.5": (lambda x: 1.5 * (x > 0.51), np.ones_like),
    "Noise that jumps 100-fold": (lambda x: np.sin(6 * x), lambda x: np.where(x > 0.51, 1, 0.01)),
}


def line_row(name, rng):
    """Each method's coverage of its worst coefficient, and sandwich errors over the bootstrap's."""
    columns, response, level = LINES[name]
    x = columns(POPULATION, rng)
    truth = fnp.quantile_regression(x, response(x, rng), level, covariance=None).coef
    held, variances = np.zeros((2, 3, truth.size))
    for _ in range(SAMPLES):
        x = columns(N, rng)
        y = response(x, rng)
        fits = (
            fnp.quantile_regression(x, y, level),
            fnp.bayesian_quantile_regression(x, y, level, rng=rng, **SHORT),
            fnp.quantile_regression(x, y, level, covariance="bootstrap", n_resamples=50, rng=rng),
        )
        # An interval of no width holds a value that it misses only by rounding.
        held += [holds(fit.coef_interval(), truth) | np.isclose(fit.coef, truth) for fit in fits]
        variances += [fit.coef_standard_error**2 for fit in fits]
    shares = " | ".join(f"{100 * share:.0f}" for share in held.min(axis=1) / SAMPLES)
    ratio = np.median(np.sqrt(variances[0] / variances[2]))
    return f"| {name} | {level} | {shares} | {ratio:.1f} |"


def curve_row(name, rng):
    """Coverage along the whole curve, and in the sixth of it about the feature."""
    (curve, spread), held = CURVES[name], np.zeros(GRID.size)
    for _ in range(CURVE_SAMPLES):
        x = rng.uniform(size=N)
        y = curve(x) + spread(x) * rng.normal(size=N)
        fit = fnp.quantile_regression(x, y, basis=fnp.BSpline())
        held += holds(fit.confidence_band(GRID), curve(GRID)) * (100 / CURVE_SAMPLES)
    return f"| {name} | {held.mean():.0f} | {held[np.abs(GRID - 0.51) < 0.08].mean():.0f} |"


def main():
    print("| y | τ | Sandwich | Posterior | Bootstrap | Error over the bootstrap's |")
    print("|---" * 6 + "|")
    for seed, name in enumerate(LINES):
        print(line_row(name, np.random.default_rng(seed)), flush=True)
    print("\n| Median curve | Overall | Beside the feature |\n|---|---|---|")
    for seed, name in enumerate(CURVES):
        print(curve_row(name, np.random.default_rng(seed)), flush=True)


if __name__ == "__main__":
    main()
