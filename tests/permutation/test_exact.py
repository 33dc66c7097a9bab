"""Every statistic and design, against all relabellings written out."""

import itertools

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import fastnp as fnp


def difference(function):
    return lambda a, b: function(a) - function(b)


def ks(a, b):
    return max(abs(np.mean(a <= t) - np.mean(b <= t)) for t in [*a, *b])


def welch(a, b):
    return (a.mean() - b.mean()) / np.sqrt(a.var(ddof=1) / len(a) + b.var(ddof=1) / len(b))


ORACLES = {
    "mean": (None, welch),
    "var": (None, difference(lambda x: x.var(ddof=1))),
    "std": (None, difference(lambda x: x.std(ddof=1))),
    "median": (None, difference(np.median)),
    "quantile": (0.8, difference(lambda x: np.quantile(x, 0.8))),
    "trimmed_mean": (0.25, difference(lambda x: stats.trim_mean(x, 0.25))),
    "ks": (None, ks),
    "wasserstein": (None, stats.wasserstein_distance),
    "energy": (None, stats.energy_distance),
}
DISTANCES = ("ks", "wasserstein", "energy")


def relabelled(is_first, strata, clusters):
    """Every labelling of rows that keeps each stratum's number of clusters in the first sample."""
    own = [set(clusters[strata == each]) for each in set(strata)]
    ways = [itertools.combinations(each, len(each & set(clusters[is_first]))) for each in own]
    return [np.isin(clusters, sum(way, ())) for way in itertools.product(*ways)]


def assert_null(result, observed, null):
    assert result.exact
    assert_allclose(result.statistic, observed, atol=1e-9)
    assert_allclose(np.sort(result.null_distribution, axis=0), np.sort(null, axis=0), atol=1e-7)


@pytest.mark.parametrize("name", ORACLES)
@pytest.mark.parametrize("paired", [False, True])
def test_scipy_agrees_on_tied_data(name, paired, rng):
    (q, oracle), (a, b) = ORACLES[name], rng.integers(7, size=(2, 7)) / 10
    a, b = (a, b) if paired else (a[:4] + 0.1, b[:6])
    if paired and name == "mean":
        oracle = lambda a, b: (a - b).mean() / (a - b).std(ddof=1) * 7**0.5  # noqa: E731
    for alternative in ("greater",) if name in DISTANCES else ("two-sided", "less", "greater"):
        ours = fnp.permutation_test((a, b), name, q=q, paired=paired, alternative=alternative)
        theirs = stats.permutation_test(
            (a, b), lambda a, b: round(oracle(a, b), 10), alternative=alternative,
            permutation_type="samples" if paired else "independent",
        )  # fmt: skip
        assert_null(ours, theirs.statistic, theirs.null_distribution)
        assert ours.pvalue == pytest.approx(theirs.pvalue)
    assert ours.estimate == pytest.approx(a.mean() - b.mean() if name == "mean" else oracle(a, b))


@pytest.mark.parametrize("name", [*ORACLES, "function", "compiled"])
def test_strata_clusters_and_each_columns_own_gaps(name, rng):
    clusters = rng.permutation(np.arange(9).repeat([1, 3, 2, 2, 4, 2, 3, 1, 2]))
    strata, is_first = clusters // 5, clusters % 2 == 0
    x = rng.normal(size=(20, 2)).round(1) + strata[:, None]
    design = {"groups": ~is_first, "strata": strata, "clusters": clusters, "nan_policy": "omit"}
    labellings = [is_first, *relabelled(is_first, strata, clusters)]
    if name not in ORACLES:
        spread = numba.njit(lambda x: np.ptp(x) + len(x))
        result = fnp.permutation_test(x, spread if name == "compiled" else spread.py_func, **design)
        observed, *null = [spread(x[each]) - spread(x[~each]) for each in labellings]
        assert_null(result, observed, null)
        return
    x[clusters == 1, 1] = x[np.flatnonzero(clusters == 4)[0], 1] = np.nan
    q, oracle = ORACLES[name]

    def clustered_t(values, first, kept):
        values = values - np.array([values[strata[kept] == s].mean() for s in strata[kept]])
        means, variance = [values[first].mean(), values[~first].mean()], 0
        for side, mean in zip((first, ~first), means, strict=True):
            count = len(set(own := clusters[kept][side]))
            squares = np.square(np.bincount(own, values[side] - mean)).sum()
            variance += squares * count / (count - 1) / side.sum() ** 2
        return (means[0] - means[1]) / np.sqrt(variance)

    def value(column, first):
        kept = column == column
        if name == "mean":
            return clustered_t(column[kept], first[kept], kept)
        return oracle(column[first & kept], column[~first & kept])

    observed, *null = [[value(column, each) for column in x.T] for each in labellings]
    assert_null(fnp.permutation_test(x, name, q=q, **design), observed, null)


@pytest.mark.parametrize("name", ["correlation", "slope", "ratio"])
def test_statistics_of_pairs(name, rng):
    x, y = rng.gamma(3, size=(2, 9))

    def oracle(x, y):
        line = stats.linregress(x, y)
        return {"correlation": line.rvalue, "slope": line.slope, "ratio": x.sum() / y.sum()}[name]

    def between(first):
        effect = oracle(x[first], y[first]) - oracle(x[~first], y[~first])
        if name != "ratio":
            return effect
        each = [(x[k] - oracle(x[k], y[k]) * y[k]) / y[k].mean() for k in (first, ~first)]
        return effect / np.sqrt(sum(scores.var(ddof=1) / scores.size for scores in each))

    first, rows = np.arange(9) < 4, np.arange(9)
    result = fnp.permutation_test((x, y), name, paired=True, groups=~first)
    assert_null(result, between(first), list(map(between, relabelled(first, 0 * rows, rows))))
    assert_allclose(result.estimate, oracle(x[:4], y[:4]) - oracle(x[4:], y[4:]))

    result = fnp.permutation_test((x[:7], y[:7]), name, paired=True, strata=first[:7])
    assert_allclose(result.estimate, oracle(x[:7], y[:7]))
    if name != "ratio":
        orders = itertools.product(*map(itertools.permutations, (range(4), range(4, 7))))
        assert_null(result, result.estimate, [oracle(x[:7], y[[*a, *b]]) for a, b in orders])


def test_signs_flip_by_whole_clusters(rng):
    x, clusters = rng.normal(0.5, size=12), np.array([0, 1, 2, 3, 4, 0, 0, 1, 4, 4, 4, 2])
    flipped = [x * np.array(signs)[clusters] for signs in itertools.product([1, -1], repeat=5)]

    def t(x):
        return x.sum() / np.sqrt(np.square(np.bincount(clusters, x - x.mean())).sum() * 5 / 4)

    for statistic, oracle in (("mean", t), ("median", np.median), (np.max, np.max)):
        result = fnp.permutation_test(x, statistic, paired=True, clusters=clusters)
        assert_null(result, oracle(x), list(map(oracle, flipped)))


@settings(max_examples=40)
@given(
    st.lists(st.integers(0, 3), min_size=5, max_size=8),
    st.sampled_from(["mean", "median", "var", "ks", "wasserstein"]),
    st.sampled_from([(1, 0), (0.1, 1000), (1e-150, 0), (1e150, 0)]),
)
def test_pvalues_are_valid_with_ties_and_free_of_units(values, name, unit):
    x, rows = np.array(values), np.arange(len(values))
    each = relabelled(rows < 3, 0 * rows, rows)
    pvalues, moved = (
        np.array([fnp.permutation_test(data, name, groups=first).pvalue for first in each])
        for data in (x, x * unit[0] + unit[1])
    )
    assert_allclose(moved, pvalues)
    assert all((pvalues <= level).mean() <= level + 1e-12 for level in pvalues)
