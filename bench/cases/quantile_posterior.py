"""Bayesian quantile regression."""

import numpy as np

import fastnp as fnp
from bench.case import Case, Peer
from fastnp._regression.inference.diagnostics import effective_size
from tests.oracles.quantile_fit import gibbs_in_numpy


def plane(rng, size):
    x = rng.normal(size=(size, 5))
    return {"x": x, "y": x.sum(axis=1) + rng.normal(size=size)}


def compiled(x, y):
    return fnp.bayesian_quantile_regression(x, y, rng=0).draws


def in_numpy(x, y):
    design = np.column_stack([np.ones(len(y)), x])
    start = np.linalg.lstsq(design, y)[0]
    return gibbs_in_numpy(design, y, 0.5, start, 4, 1000, 200, np.random.default_rng(0))


def same_law_and_no_better_mixed(ours, theirs):
    """If our draws mix better, the ratio of times understates that of effective draws."""
    spread = ours.std(axis=(0, 1))
    np.testing.assert_allclose((theirs - ours).mean(axis=(0, 1)) / spread, 0, atol=0.25)
    np.testing.assert_allclose(theirs.std(axis=(0, 1)), spread, rtol=0.15)
    assert effective_size(ours).min() >= effective_size(theirs).min()


CASES = [
    Case(
        "quantile_posterior",
        "Quantile posterior, 10⁴ × 5, 4,000 draws (fastnp's are the less correlated)",
        plane,
        size=10_000,
        small=300,
        run=compiled,
        peers=[Peer("Gibbs sampler in NumPy", in_numpy, same_law_and_no_better_mixed, slow=True)],
        target=4,
    ),
]
