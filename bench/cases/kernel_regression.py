"""Kernel regression."""

import numpy as np

import fastnp as fnp
from bench.case import Case, Peer, within


def curve(rng, size):
    x = rng.random(size)
    return {"x": x, "y": np.sin(6 * x) + 0.3 * rng.standard_normal(size)}


def gridded(rng, size):
    data = curve(rng, size)
    return data | {"t": np.linspace(data["x"].min(), data["x"].max(), 401), "h": 0.02}


def surface(rng, size):
    x, t = rng.standard_normal((2, size, 2))
    y = np.sin(2 * x).sum(axis=1) + 0.3 * rng.standard_normal(size)
    return {"x": x, "y": y, "t": t, "factor": size ** (-1 / 6)}


def predict(degree):
    return lambda x, y, t, h: fnp.kernel_regression(x, y, h, degree=degree).predict(t)


def surface_predict(x, y, t, factor):
    return fnp.kernel_regression(x, y, factor * x.std(axis=0, ddof=1)).predict(t)


def statsmodels_bandwidth(x, y):
    from statsmodels.nonparametric.kernel_regression import KernelReg

    return KernelReg(y, x, "c", reg_type="lc", bw="cv_ls").bw[0]


def statsmodels_predict(x, y, t, factor):
    from statsmodels.nonparametric.kernel_regression import KernelReg

    return KernelReg(y, x, "cc", reg_type="lc", bw=factor * x.std(axis=0, ddof=1)).fit(t)[0]


def kernelsmooth_predict(x, y, t, factor):
    from kernelsmooth import NadarayaWatsonRegression

    model = NadarayaWatsonRegression(factor, diag_cov=True)
    model.fit(x, y)
    return model.predict(t)


CASES = [
    *(
        Case(
            name,
            f"{title}, 10⁶ points at 401 queries",
            gridded,
            size=1_000_000,
            small=20_000,
            run=predict(degree),
            peers=[
                Peer(
                    "R locpoly",
                    f"KernSmooth::locpoly(x, y, degree = {degree}, bandwidth = h)$y",
                    within(0.01),
                )
            ],
        )
        for degree, name, title in (
            (0, "nadaraya_watson", "Nadaraya-Watson"),
            (1, "local_linear", "Local linear regression"),
        )
    ),
    Case(
        "nadaraya_watson_cv",
        "Cross-validated Nadaraya-Watson, 1,000 points",
        curve,
        size=1000,
        small=100,
        run=lambda x, y: fnp.kernel_regression(x, y).bandwidth,
        peers=[Peer("statsmodels", statsmodels_bandwidth, within(0.02), slow=True)],
        target=100,
    ),
    Case(
        "nadaraya_watson_2d",
        "Nadaraya-Watson in 2 dimensions, 10⁴ points at 10⁴ queries",
        surface,
        size=10_000,
        small=500,
        run=surface_predict,
        peers=[
            Peer("kernelsmooth", kernelsmooth_predict, within(0.01), slow=True),
            Peer("statsmodels", statsmodels_predict, slow=True),
        ],
        target=10,
    ),
    Case(
        "nadaraya_watson_small",
        "Nadaraya-Watson in 2 dimensions, 100 points at 100 queries",
        surface,
        size=100,
        small=100,
        run=surface_predict,
        peers=[Peer("kernelsmooth", kernelsmooth_predict, within(0.01))],
    ),
]
