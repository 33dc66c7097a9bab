"""Permutation tests, and distances between samples."""

import numpy as np

import fastnp as fnp
from bench.case import Case, Peer

RESAMPLES = 9999


def two_samples(rng, n):
    return {"a": rng.normal(size=n), "b": rng.normal(size=n)}


def experiment(rng, n):
    return {"x": rng.lognormal(size=(n, 20)), "arm": rng.integers(3, size=n)}


def same_pvalue(ours, theirs):
    """Within four standard errors of the difference of two doubled shares."""
    np.testing.assert_allclose(theirs, ours, rtol=0, atol=4 * np.sqrt(2 / RESAMPLES))


def with_polars(a, b):
    import polars as pl
    import polars_statistics as ps

    test = ps.permutation_t_test("a", "b", n_permutations=RESAMPLES, seed=0)
    return pl.DataFrame({"a": a, "b": b}).select(test).item()["p_value"]


def difference(function):
    return lambda a, b, axis: function(a, axis=axis) - function(b, axis=axis)


def ks(a, b, axis):
    """For values with no ties. It is several times quicker than `ks_2samp` on each in turn."""
    n, m = a.shape[axis], b.shape[axis]
    steps = np.where(np.concatenate([a, b], axis).argsort(axis) < n, m, -n)
    return np.abs(steps.cumsum(axis)).max(axis) / (n * m)


def with_scipy(statistic, alternative="two-sided"):
    def run(a, b):
        import scipy.stats

        options = {"n_resamples": RESAMPLES, "alternative": alternative, "batch": 200}
        rng = np.random.default_rng(0)
        return scipy.stats.permutation_test((a, b), statistic, rng=rng, **options).pvalue

    return Peer("SciPy", run, same_pvalue)


def scipy_distance(metric):
    def run(a, b):
        import scipy.stats

        if metric == "ks":
            return scipy.stats.ks_2samp(a, b).statistic
        return scipy.stats.wasserstein_distance(a, b)

    return Peer("SciPy", run)


def report(x, arm):
    return fnp.permutation_test(x, groups=arm, control=0, rng=0).adjusted_pvalue


PEERS = {
    "mean": [with_scipy(difference(np.mean)), Peer("polars-statistics", with_polars, same_pvalue)],
    "median": [with_scipy(difference(np.median))],
    "ks": [with_scipy(ks, "greater")],
}
CASES = [
    *(
        Case(
            f"permutation_{name}",
            f"Permutation test of {shown}, 1,000 + 1,000 rows",
            two_samples,
            size=1000,
            small=100,
            run=lambda a, b, name=name: fnp.permutation_test((a, b), name, rng=0).pvalue,
            peers=PEERS[name],
            target=target,
        )
        for name, shown, target in (
            ("mean", "means", 15),
            ("median", "medians", 50),
            ("ks", "KS", 50),
        )
    ),
    Case(
        "permutation_metrics",
        "Permutation tests of 20 metrics in three arms, 10⁵ rows",
        experiment,
        size=10**5,
        small=1000,
        run=report,
        peers=[Peer("fastnp on one metric", lambda x, arm: report(x[:, 0], arm), None)],
        target=0.2,
    ),
    *(
        Case(
            f"distance_{metric}",
            f"{shown} distance of two samples of 10⁶",
            two_samples,
            size=10**6,
            small=10**4,
            run=lambda a, b, metric=metric: fnp.distance(a, b, metric),
            peers=[scipy_distance(metric)],
            target=5,
        )
        for metric, shown in (("ks", "KS"), ("wasserstein", "Wasserstein"))
    ),
]
