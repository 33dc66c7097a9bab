"""Distributions of 10⁴ shuffled groups of about 100 rows, from the raw labels to the answer."""

from functools import partial

import numpy as np

import fastnp as fnp
from bench.case import Case, Peer, within

LEVELS, GRID = (0.1, 0.5, 0.9), np.linspace(-4, 4, 128)


def shuffled(rng, groups):
    return {"x": rng.normal(size=100 * groups), "by": rng.integers(groups, size=100 * groups)}


def with_boost(x, by):
    import boost_histogram as bh

    axes = bh.axis.Integer(0, by.max() + 1), bh.axis.Regular(32, -4, 4)
    return bh.Histogram(*axes).fill(by, x).view()


def with_polars(x, by):
    import polars as pl

    levels = [pl.col("x").quantile(p, "equiprobable").alias(str(p)) for p in LEVELS]
    return pl.DataFrame({"x": x, "by": by}).group_by("by").agg(levels).sort("by")[:, 1:].to_numpy()


def with_scipy(x, by):
    import scipy.stats

    groups = np.split(x[np.argsort(by)], np.bincount(by).cumsum()[:-1])
    return np.array([scipy.stats.gaussian_kde(rows)(GRID) for rows in groups])


def with_polars_statistics(x, by, statistic):
    import polars as pl
    import polars_statistics

    interval = polars_statistics.bootstrap_ci("x", statistic, n_bootstrap=999).alias("interval")
    found = pl.DataFrame({"x": x, "by": by}).group_by("by").agg(interval).sort("by")
    return found.unnest("interval")["ci_lower", "ci_upper"].to_numpy().T


def intervals(x, by, statistic):
    return fnp.bootstrap(x, statistic, n_resamples=999, rng=0, by=by).confidence_interval()


def same_intervals(ours, theirs):
    """Theirs are percentile intervals, from other random numbers."""
    assert np.abs(ours - theirs).mean() < 0.05 * np.diff(ours, axis=0).mean()


def same_quantiles(ours, theirs):
    """Where n × p is whole, Polars may take the next value."""
    assert np.mean(ours == theirs) > 0.7
    assert np.abs(ours - theirs).mean() < 0.02


CASES = [
    Case(
        "groups_histogram",
        "Histograms of 32 bins, 10⁴ groups of 100",
        shuffled,
        10**4,
        100,
        lambda x, by: fnp.histogram(x, 32, range=(-4, 4), by=by).counts,
        [Peer("boost-histogram", with_boost)],
        target=1.5,
    ),
    Case(
        "groups_quantiles",
        "Three quantiles, 10⁴ groups of 100",
        shuffled,
        10**4,
        100,
        lambda x, by: fnp.ecdf(x, by=by).quantile(LEVELS),
        [Peer("Polars", with_polars, same_quantiles)],
    ),
    Case(
        "groups_kde",
        "Default KDE at 128 points, 10⁴ groups of 100",
        shuffled,
        10**4,
        100,
        lambda x, by: fnp.kde(x, by=by).pdf(GRID),
        [Peer("a loop over SciPy", with_scipy, within(0.5), slow=True)],  # by Scott's rule
        target=8,
    ),
    *(
        Case(
            f"groups_bootstrap_{name}",
            f"Default interval of a {name}, 999 resamples, 10⁴ groups of 100",
            shuffled,
            10**4,
            100,
            partial(intervals, statistic=name),
            [
                Peer(
                    "polars-statistics",
                    partial(with_polars_statistics, statistic=name),
                    same_intervals,
                    slow=True,
                )
            ],
            target=30,
        )
        for name in ("mean", "median")
    ),
]
