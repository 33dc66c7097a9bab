"""How close each rule for the strength brings a penalised quantile curve to the true one."""

import itertools

import numpy as np

import fastnp as fnp
from bench.judge.quantile_errors import GRID, NOISES

SAMPLES = 6  # for each curve and noise
RULES = ("gcv", "cv", "sic")
DESIGNS = ((60, 0.5), (60, 0.9), (500, 0.5), (500, 0.9), (500, 0.98))
CURVES = (
    lambda x: 3 * x,
    lambda x: 3 * np.sin(2 * np.pi * x),
    lambda x: 3 * x + 6 * np.exp(-((12 * x - 6) ** 2)),
)


def errors(n, level, rng):
    """Each rule's root mean squared error, as a geometric mean over samples, curves and noises."""
    logs = []
    for curve, (law, growth), _ in itertools.product(CURVES, NOISES.values(), range(SAMPLES)):
        x = rng.uniform(size=n)
        y = curve(x) + (1 + growth * x) * law.rvs(n, random_state=rng)
        truth = curve(GRID) + (1 + growth * GRID) * law.ppf(level)
        for rule in RULES:
            fit = fnp.quantile_regression(
                x, y, level, basis=fnp.BSpline(), penalty=fnp.TotalVariation(rule), covariance=None
            )
            logs.append(np.log(np.mean((fit.predict(GRID) - truth) ** 2)) / 2)
    return np.exp(np.reshape(logs, (-1, len(RULES))).mean(axis=0))


def main():
    rng = np.random.default_rng(0)
    print("| n | τ |", " | ".join(f'`"{rule}"`' for rule in RULES), "|")
    print("|---" * (len(RULES) + 2) + "|")
    for n, level in DESIGNS:
        print(f"| {n} | {level} |", " | ".join(f"{e:.2f}" for e in errors(n, level, rng)), "|")


if __name__ == "__main__":
    main()
