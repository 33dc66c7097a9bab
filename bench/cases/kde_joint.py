"""Kernel densities in several dimensions."""

import numpy as np

import fastnp as fnp
from bench.case import Case, Peer, within


def scattered(width):
    def data(rng, size):
        x = rng.standard_normal((size, width))
        t = rng.standard_normal((min(size, 10_000), width))
        return {"x": x, "t": t, "factor": size ** (-1 / (width + 4))}  # Scott's

    return data


def gridded(rng, size):
    x, h = rng.standard_normal((size, 2)), size ** (-1 / 6)
    return {"x": x, "t": fnp.kde(x, h).grid(256)[0], "h": h}


def gaussian_pdf(x, t, factor):
    return fnp.kde(x, factor**2 * np.cov(x.T)).pdf(t)


def scipy_pdf(x, t, factor):
    from scipy.stats import gaussian_kde

    return gaussian_kde(x.T, factor)(t.T)


def kernelsmooth_pdf(x, t, factor):
    from kernelsmooth import KernelDensity

    model = KernelDensity(factor)
    model.fit(x)
    return model.pdf(t, normalize=True)


def sklearn_pdf(x, t, factor):
    from sklearn.neighbors import KernelDensity

    # Its kernel is radial, and has this radius when its standard deviation is `factor`.
    model = KernelDensity(kernel="epanechnikov", bandwidth=6**0.5 * factor, breadth_first=False)
    return np.exp(model.fit(x).score_samples(t))


def kdepy_grid(x, t, h):
    from KDEpy import FFTKDE

    return FFTKDE(bw=h).fit(x).evaluate(t)


CASES = [
    *(
        Case(
            f"kde_gaussian_{width}d",
            f"Gaussian KDE in {width} dimensions, 10⁴ points at 10⁴ queries",
            scattered(width),
            size=10_000,
            small=500,
            run=gaussian_pdf,
            peers=[
                Peer("SciPy", scipy_pdf, slow=True),
                Peer("kernelsmooth", kernelsmooth_pdf, within(1e-3), slow=True),
            ],
            target=10,
        )
        for width in (2, 3)
    ),
    Case(
        "kde_epanechnikov_2d",
        "Epanechnikov KDE in 2 dimensions, 10⁵ points at 10⁴ queries",
        scattered(2),
        size=100_000,
        small=2000,
        run=lambda x, t, factor: fnp.kde(x, factor, kernel="epanechnikov").pdf(t),
        peers=[Peer("scikit-learn", sklearn_pdf, within(0.03), slow=True)],
        target=20,
    ),
    Case(
        "kde_grid_2d",
        "Gaussian KDE, 10⁶ points on a grid of 256²",
        gridded,
        size=1_000_000,
        small=20_000,
        run=lambda x, t, h: fnp.kde(x, h).grid(256)[1],
        peers=[Peer("KDEpy", kdepy_grid, within(0.01))],
        target=5,
    ),
    Case(
        "kde_small_2d",
        "Gaussian KDE in 2 dimensions, 100 points at 100 queries",
        scattered(2),
        size=100,
        small=100,
        run=gaussian_pdf,
        peers=[Peer("SciPy", scipy_pdf), Peer("kernelsmooth", kernelsmooth_pdf, within(1e-3))],
    ),
]
