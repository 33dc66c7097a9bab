"""Quantile curves whose smoothing is left to fastnp."""

from functools import partial

import numpy as np

import fastnp as fnp
from bench.case import Case, Peer
from bench.cases.additive import waves

DELAY_LEVELS = (0.1, 0.5, 0.9, 0.99)


def four_smooths(fit, *levels):
    def run(x, y, queries):
        return fit(x, y, *levels, basis=fnp.Additive(*[fnp.BSpline()] * 4)).predict(queries)

    return run


def delays(rng, size):
    """Skewed, by the time of day, the date and one of 16 carriers. Each day has its own weather."""
    hour, day, carrier = (
        rng.uniform(5, 23, size),
        rng.integers(365, size=size),
        rng.integers(16, size=size),
    )
    logs = 0.05 * hour + 0.3 * np.sin(day / 29) + 0.2 * rng.normal(size=16)[carrier]
    logs += 0.2 * rng.normal(size=365)[day] + 0.9 * rng.normal(size=size)
    return {"x": np.c_[hour, day, carrier], "y": np.round(8 * np.exp(logs) - 15)}


def delay_curves(x, y):
    basis = fnp.Additive(fnp.BSpline(), fnp.BSpline(), fnp.Categorical())
    return fnp.quantile_regression(x, y, DELAY_LEVELS, basis=basis).predict(x[:200])


def boosted(x, y):
    from sklearn.ensemble import HistGradientBoostingRegressor

    model = partial(
        HistGradientBoostingRegressor, "quantile", categorical_features=[2], random_state=0
    )
    return [model(quantile=level).fit(x, y).predict(x[:200]) for level in DELAY_LEVELS]


CASES = [
    *(
        Case(f"centiles_{len(levels)}_{size}", f"{what} on four automatic smooths, n = {title}",
             waves(4), size, 500, four_smooths(fnp.quantile_regression, levels),
             [Peer("fastnp least_squares", four_smooths(fnp.least_squares), None)], 1 / times)
        for what, levels, times in [("One level", [0.9], 10), ("Three levels", [0.1, 0.5, 0.9], 25)]
        for size, title in [(1000, "1,000"), (10**5, "10⁵")]
    ),
    Case("centiles_delays", "Four quantiles by time, date and 16 carriers, n = 2 × 10⁵", delays,
         200_000, 5000, delay_curves,
         [Peer("scikit-learn HistGradientBoostingRegressor", boosted, None, slow=True)], 4),
]  # fmt: skip
