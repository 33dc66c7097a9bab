"""The empirical distribution function."""

import numpy as np

import fastnp as fnp
from bench.case import Case, Peer


def with_scipy(x, t):
    import scipy.stats

    return scipy.stats.ecdf(x).cdf.evaluate(t)


CASES = [
    Case(
        "ecdf",
        "ECDF of 10⁶ values at 10⁶ queries",
        lambda rng, n: {"x": rng.normal(size=n), "t": rng.normal(size=n)},
        size=10**6,
        small=10**4,
        run=lambda x, t: fnp.ecdf(x).cdf(t),
        peers=[
            Peer("SciPy", with_scipy),
            Peer("sort + searchsorted", lambda x, t: np.sort(x).searchsorted(t, "right") / x.size),
        ],
        target=10,
    )
]
