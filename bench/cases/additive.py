"""Least squares on several terms: smooths, a surface, and a factor of many levels."""

import numpy as np

import fastnp as fnp
from bench.case import Case, Peer, within

POINTS = 200
# Peers place their knots and scale their penalties otherwise, so they agree only this well.
SAME_FIT = within(0.05)


def waves(columns):
    def draw(rng, size):
        x = rng.random((size, columns))
        signal = np.sin(x * (3 + 2 * (np.arange(columns) % 4))).sum(axis=1)
        queries = rng.uniform(0.05, 0.95, (POINTS, columns))
        return {"x": x, "y": signal + 0.3 * rng.normal(size=size), "queries": queries}

    return draw


def smooths(x, y, queries):
    basis = fnp.Additive(*[fnp.BSpline(20)] * x.shape[1])
    return fnp.least_squares(x, y, basis=basis).predict(queries)


def hill(rng, size):
    data = waves(2)(rng, size)
    return data | {"y": data["y"] + 2 * data["x"].prod(axis=1)}


def surface(x, y, queries):
    basis = fnp.Tensor(fnp.BSpline(10), fnp.BSpline(10))
    return fnp.least_squares(x, y, basis=basis).predict(queries)


def wards(rng, size):
    """A smooth, a slope, and a factor of about 33 rows a level."""
    data, levels = waves(1)(rng, size), 3 * size // 100
    dose, ward = rng.normal(size=size), rng.integers(levels, size=size)
    y = data["y"] + dose + 0.2 * rng.normal(size=levels)[ward]
    return {"x": np.c_[data["x"], dose, ward], "y": y}


def dose_effect(factor_penalty):
    def run(x, y):
        basis = fnp.Additive(fnp.BSpline(20), fnp.Linear(), fnp.Categorical())
        fit = fnp.least_squares(x, y, basis=basis, penalty=["auto", None, factor_penalty])
        return fit.coef[20]

    return run


def without_factor(x, y):
    return fnp.least_squares(x[:, :2], y, basis=fnp.Additive(fnp.BSpline(20), fnp.Linear())).coef[
        20
    ]


def mgcv_rust(x, y, queries):
    from mgcv_rust import Gam

    return Gam(k_default=20).fit(x, y).predict(queries)


def bam(formula):
    return (
        f"fit <- mgcv::bam(y ~ {formula}, data = data.frame(x, y = y), discrete = TRUE)\n"
        "predict(fit, data.frame(queries))"
    )


def bam_smooths(columns):
    return bam(" + ".join(f"s(X{j + 1}, bs = 'cr', k = 20)" for j in range(columns)))


CASES = [
    Case(
        "four_smooths_1000",
        "Four smooths of 20 functions, n = 1,000",
        waves(4),
        1000,
        1000,
        smooths,
        [Peer("mgcv-rust", mgcv_rust, SAME_FIT), Peer("R mgcv::bam", bam_smooths(4), SAME_FIT)],
        target=3,
    ),
    Case(
        "four_smooths_100000",
        "Four smooths of 20 functions, n = 10⁵",
        waves(4),
        10**5,
        2000,
        smooths,
        [
            Peer("mgcv-rust", mgcv_rust, SAME_FIT, target=15),
            Peer("R mgcv::bam", bam_smooths(4), SAME_FIT),
        ],
        target=6,
    ),
    Case(
        "twenty_smooths",
        "Twenty smooths of 20 functions, n = 10⁴",
        waves(20),
        10**4,
        2000,
        smooths,
        [Peer("mgcv-rust", mgcv_rust, SAME_FIT), Peer("R mgcv::bam", bam_smooths(20), SAME_FIT)],
        target=3,
    ),
    Case(
        "tensor",
        "A 10 × 10 tensor, n = 10⁵",
        hill,
        10**5,
        3000,
        surface,
        [Peer("R mgcv::bam", bam("te(X1, X2, k = c(10, 10))"), SAME_FIT)],
        target=3,
    ),
    *(
        Case(
            f"factor_{kind}",
            f"A smooth, a slope and 3,000 {kind} effects, n = 10⁵",
            wards,
            10**5,
            10**4,
            dose_effect(penalty),
            [Peer("fastnp without the factor", without_factor, within(0.02))],
            target=1 / 20,
        )
        for kind, penalty in (("fixed", None), ("random", fnp.Ridge()))
    ),
]
