"""The empirical distribution function."""

import numpy as np

import fastnp as fnp
from bench.case import Case, Peer


def with_scipy(x, t):
    import scipy.stats

    return scipy.stats.ecdf(x).cdf.evaluate(t)


CASES = [
    Case(
        name,
        f"ECDF of {shown} values at {shown} queries",
        lambda rng, n: {"x": rng.normal(size=n), "t": rng.normal(size=n)},
        size=size,
        small=size // 100,
        run=lambda x, t: fnp.ecdf(x).cdf(t),
        peers=[
            Peer("SciPy", with_scipy),
            Peer("sort + searchsorted", lambda x, t: np.sort(x).searchsorted(t, "right") / x.size),
        ],
        target=target,
    )
    for name, shown, size, target in (("ecdf", "10⁶", 10**6, 10), ("ecdf_small", "1,000", 1000, 2))
]
