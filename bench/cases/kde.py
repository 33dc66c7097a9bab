"""Kernel densities in one dimension, and their bandwidths."""

import numpy as np

import fastnp as fnp
from bench.case import Case, Peer, within

KERNELS = ("gaussian", "epanechnikov", "uniform", "triangular", "biweight", "triweight", "tricube")


def normal(rng, size):
    return {"x": rng.standard_normal(size)}


def stretched(rng, size):
    # KDEpy's ISJ scales its answer by the data's range, but works on a grid that is wider by this.
    x = rng.standard_normal(size)
    return {"x": x, "stretch": 1 + max(12 / np.ptp(x), 1)}


def scattered(rng, size):
    x = rng.standard_normal(size)
    return {"x": x, "t": rng.standard_normal(size), "h": fnp.kde(x, "silverman").bandwidth}


def gridded(rng, size):
    x = rng.standard_normal(size)
    density = fnp.kde(x, "silverman")
    return {"x": x, "t": density.grid(1024)[0], "h": density.bandwidth}


def pdf(kernel):
    return lambda x, t, h: fnp.kde(x, h, kernel=kernel).pdf(t)


def grid(x, t, h):
    return fnp.kde(x, h).grid(t.size)[1]


def scipy_pdf(x, t, h):
    from scipy.stats import gaussian_kde

    return gaussian_kde(x, h / x.std(ddof=1))(t)


def sklearn_pdf(kernel, radius):
    def run(x, t, h):
        from sklearn.neighbors import KernelDensity

        model = KernelDensity(kernel=kernel, bandwidth=radius * h, atol=1e-10, breadth_first=False)
        return np.exp(model.fit(x[:, None]).score_samples(t[:, None]))

    return run


def kernelsmooth_pdf(x, t, h):
    from kernelsmooth import KernelDensity

    model = KernelDensity(h / x.std(ddof=1))
    model.fit(x[:, None])
    return model.pdf(t[:, None], normalize=True)


def kdepy_grid(x, t, h):
    from KDEpy import FFTKDE

    return FFTKDE(bw=h).fit(x).evaluate(t)


def kdepy_isj(x, stretch):
    from KDEpy.bw_selection import improved_sheather_jones

    return stretch * improved_sheather_jones(x[:, None])


def statsmodels_cv(method):
    def run(x):
        from statsmodels.nonparametric.kernel_density import KDEMultivariate

        return KDEMultivariate(x, "c", bw=method).bw[0]

    return run


CASES = [
    Case(
        "kde_gaussian",
        "Gaussian KDE, 10⁴ points at 10⁴ queries",
        scattered,
        size=10_000,
        small=500,
        run=pdf("gaussian"),
        peers=[
            Peer("SciPy", scipy_pdf, slow=True),
            Peer("scikit-learn", sklearn_pdf("gaussian", 1), slow=True),
            Peer("kernelsmooth", kernelsmooth_pdf, within(1e-3)),
        ],
        target=500,
    ),
    Case(
        "kde_epanechnikov",
        "Epanechnikov KDE, 10⁴ points at 10⁴ queries",
        scattered,
        size=10_000,
        small=500,
        run=pdf("epanechnikov"),
        peers=[Peer("scikit-learn", sklearn_pdf("epanechnikov", 5**0.5))],
        target=500,
    ),
    *(
        Case(
            name,
            f"Gaussian KDE, {count} points on a grid of 1,024",
            gridded,
            size=size,
            small=1000,
            run=grid,
            peers=[Peer("KDEpy", kdepy_grid, within(1e-3))],
        )
        for name, count, size in (("kde_grid", "10⁶", 10**6), ("kde_grid_small", "1,000", 1000))
    ),
    *(
        Case(
            f"kde_million_{kernel}",
            f"KDE, 10⁶ points at 10⁶ queries, {kernel} kernel",
            scattered,
            size=10**6,
            small=2000,
            run=pdf(kernel),
            peers=[Peer("np.sort", lambda x, t, h: np.sort(x), agree=None)],
            target=0.2,
        )
        for kernel in KERNELS
    ),
    Case(
        "kde_default_bandwidth",
        "Default KDE bandwidth, 10⁶ points",
        stretched,
        size=10**6,
        small=20_000,
        run=lambda x, stretch: fnp.kde(x).bandwidth,
        # R bins the data coarsely. KDEpy's rule is another, with the same aim.
        peers=[Peer("KDEpy", kdepy_isj, within(0.05)), Peer("R bw.SJ", "bw.SJ(x)", within(0.2))],
        target=3,
    ),
    *(
        Case(
            f"kde_{rule}",
            f"KDE bandwidth by {title} cross-validation, 2,000 points",
            normal,
            size=2000,
            small=200,
            run=lambda x, rule=rule: fnp.kde(x, rule).bandwidth,
            peers=[Peer("statsmodels", statsmodels_cv(method), within(0.02), slow=True)],
            target=100,
        )
        for rule, title, method in (
            ("lscv", "least-squares", "cv_ls"),
            ("mlcv", "likelihood", "cv_ml"),
        )
    ),
]
