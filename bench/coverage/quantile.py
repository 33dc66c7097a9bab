"""How often the 95% intervals and bands of quantile regression hold the truth."""

import numpy as np
from scipy import stats

import fastnp as fnp

N = 500
LEVELS = (0.5, 0.9, 0.99)
LINE_SAMPLES, CURVE_SAMPLES = 500, 40
GRID = np.linspace(0.02, 0.98, 49)
# The law of the noise, and how fast its spread grows as x goes from 0 to 1.
NOISES = {
    "Normal": (stats.norm(), 0),
    "Student's t, 3 degrees": (stats.t(3), 0),
    "Normal, spread 1 to 4": (stats.norm(), 3),
}
# One chain is enough: only the mean and the raw spread come from the draws.
SHORT = {"n_chains": 1, "n_draws": 300}


def holds(interval, truth):
    return (interval.low <= truth) & (truth <= interval.high)


def line_coverage(law, growth, level, rng):
    """For the intercept and the slope: the sandwich, the posterior, and the raw posterior."""
    truth, held = np.array([1, 2]) + law.ppf(level) * np.array([1, growth]), np.zeros((3, 2))
    for _ in range(LINE_SAMPLES):
        x = rng.uniform(size=N)
        y = 1 + 2 * x + (1 + growth * x) * law.rvs(N, random_state=rng)
        posterior = fnp.bayesian_quantile_regression(x, y, level, rng=rng, **SHORT)
        low, high = np.quantile(posterior.draws, [0.025, 0.975], axis=(0, 1))
        held += (
            holds(fnp.quantile_regression(x, y, level).coef_interval(), truth),
            holds(posterior.coef_interval(), truth),
            (low <= truth) & (truth <= high),
        )
    return held / LINE_SAMPLES


def curve_coverage(law, growth, level, rng):
    """On average along a sine with the default penalty: the sandwich, and the posterior."""
    truth = 4 * np.sin(2 * np.pi * GRID) + (1 + growth * GRID) * law.ppf(level)
    held, basis = np.zeros((2, 1)), fnp.BSpline()
    for _ in range(CURVE_SAMPLES):
        x = rng.uniform(size=N)
        y = 4 * np.sin(2 * np.pi * x) + (1 + growth * x) * law.rvs(N, random_state=rng)
        fit = fnp.quantile_regression(x, y, level, basis=basis)
        posterior = fnp.bayesian_quantile_regression(
            x, y, level, basis=basis, penalty=fnp.TotalVariation(fit.strength), rng=rng, **SHORT
        )
        held[:, 0] += [holds(each.confidence_band(GRID), truth).mean() for each in (fit, posterior)]
    return held / CURVE_SAMPLES


def row(name, level):
    rng = np.random.default_rng([list(NOISES).index(name), LEVELS.index(level)])
    shares = *line_coverage(*NOISES[name], level, rng), *curve_coverage(*NOISES[name], level, rng)
    cells = (" / ".join(f"{100 * share:.0f}" for share in cell) for cell in shares)
    return f"| {name} | {level} | {' | '.join(cells)} |"


def main():
    print("| Noise | τ | Sandwich | Posterior | Raw draws | Curve, sandwich | Curve, posterior |")
    print("|---" * 7 + "|")
    for name in NOISES:
        for level in LEVELS:
            print(row(name, level), flush=True)


if __name__ == "__main__":
    main()
