"""The resamples have the law that the design names."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastnp as fnp
from fastnp._bootstrap import poisson, windows
from fastnp._bootstrap.schemes import Independent
from tests.bootstrap.inner import accelerations


def resamples(n, count, **design):
    return fnp.bootstrap(np.arange(n), lambda i: i, n_resamples=count, rng=0, **design).replicates


@pytest.mark.parametrize("n", [3, 1000, 13_108, 70_000])
def test_rows_are_drawn_uniformly(n):
    # With 13,108 rows, 16 bits with no rejection would give some rows 4 chances and the rest 5.
    drawn = resamples(n, min(3_000_000 // n, 20_000)).astype(int)
    assert stats.chisquare(np.bincount(drawn.ravel(), minlength=n)).pvalue > 1e-3
    assert abs(np.corrcoef(drawn[:, 1:].ravel(), drawn[:, :-1].ravel())[0, 1]) < 4 / drawn.size**0.5
    assert abs(np.corrcoef(drawn[1:].ravel(), drawn[:-1].ravel())[0, 1]) < 4 / drawn.size**0.5


SAMPLES = {
    "sorted": lambda rng: np.sort(rng.exponential(size=50_000)),
    "binary": lambda rng: rng.random(100_000) < 0.02,
    "ratings": lambda rng: rng.integers(1, 6, 20_000),
    "mostly zero": lambda rng: rng.exponential(size=60_000) * (rng.random(60_000) < 0.3),
}


@pytest.mark.parametrize("kind", SAMPLES)
@pytest.mark.parametrize("stratified", [False, True])
def test_large_samples_have_the_exact_mean_and_variance(kind, stratified, rng):
    x = SAMPLES[kind](rng)
    strata = np.arange(x.size) * 3 // x.size * stratified
    result = fnp.bootstrap(x, strata=strata if stratified else None, n_resamples=4000, rng=0)
    error = np.sqrt(pd.Series(x * 1.0).groupby(strata).transform("var", ddof=0).sum()) / x.size
    assert result.estimate == pytest.approx(x.mean(), rel=1e-13)
    assert stats.kstest((result.replicates - x.mean()) / error, "norm").pvalue > 1e-4
    assert result.standard_error == pytest.approx(error, rel=0.04)


def test_common_rows_are_stored_once(rng):
    data = (rng.integers(0, 2, 10**5), rng.integers(1, 4, 10**5))
    result = fnp.bootstrap(data, "correlation", paired=True, rng=0)
    assert result._statistic.schemes[0].size == 6
    assert result.estimate == pytest.approx(np.corrcoef(*data)[0, 1])
    assert result.standard_error == pytest.approx(10**-2.5, rel=0.04)


@pytest.mark.parametrize(("ones", "zeros"), [(3, 200), (500, 700), (10**12, 10**13), (10**9, 40)])
def test_counts_are_binomial(ones, zeros):
    n = ones + zeros
    drawn = np.rint(fnp.bootstrap([1, 0], counts=[ones, zeros], rng=0).replicates * n)
    law = stats.binom(n, ones / n)
    cuts = np.unique(law.ppf([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99]))
    seen = np.bincount(np.searchsorted(cuts, drawn), minlength=cuts.size + 1)
    assert stats.chisquare(seen, 9999 * np.diff([0, *law.cdf(cuts), 1])).pvalue > 1e-3


@pytest.mark.parametrize(("name", "options"), [("var", {}), ("trimmed_mean", {"q": 0.1})])
def test_counts_equal_repeated_rows(name, options, rng):
    x, counts = rng.lognormal(size=2000), rng.geometric(0.04, 2000) - 1
    stored = fnp.bootstrap(x, name, counts=counts, n_resamples=1500, rng=0, **options)
    repeated = fnp.bootstrap(np.repeat(x, counts), name, n_resamples=1500, rng=1, **options)
    assert stored.estimate == pytest.approx(repeated.estimate, rel=1e-12)
    assert_allclose(
        accelerations(stored),
        accelerations(repeated),
        rtol=1e-5,
    )
    assert stats.ks_2samp(stored.replicates, repeated.replicates).pvalue > 1e-3


def test_each_place_keeps_its_stratum():
    strata = np.array(list("abcabbacbb"))
    assert (strata[resamples(10, 200, strata=strata).astype(int)] == strata).all()


@pytest.mark.parametrize(
    "relabel",
    [
        lambda c: [f"user {i}" for i in c],
        lambda c: [(i // 2, i % 2) for i in c],
        lambda c: pd.Categorical(c),
        lambda c: np.datetime64("2020-01-01") + c,
        lambda c: 2**62 + c,
    ],
)
def test_clusters_are_drawn_whole_whatever_their_labels(relabel):
    clusters = np.array([2, 0, 1, 0, 2, 3, 2])
    times = fnp.bootstrap(
        np.arange(7), lambda i: np.bincount(i, minlength=7), clusters=relabel(clusters), rng=0
    ).replicates
    by_cluster = times[:, [1, 2, 0, 5]]
    assert_array_equal(times, by_cluster[:, clusters])
    assert (by_cluster.sum(axis=1) == 4).all()
    assert_allclose(by_cluster.mean(axis=0), 1, atol=0.04)


def test_a_cluster_in_both_groups_keeps_them_together(rng):
    person = np.repeat(np.arange(200), 2)
    x = rng.normal(size=200)[person] * 10 + rng.normal(size=400)
    result = fnp.bootstrap(x, groups=["before", "after"] * 200, clusters=person, rng=0)
    change = x[1::2] - x[::2]  # "after" sorts first
    assert result.estimate == pytest.approx(change.mean())
    assert "after minus before" in repr(result)
    assert result.standard_error == pytest.approx(change.std() / 200**0.5, rel=0.03)


def test_independent_samples_each_take_their_own_design(rng):
    x, y = np.repeat(rng.normal(size=40), 5), rng.normal(size=30)
    result = fnp.bootstrap((x, y), clusters=(np.arange(200) // 5, None), rng=0)
    assert result.standard_error == pytest.approx((x.var() / 40 + y.var() / 30) ** 0.5, rel=0.03)


@pytest.mark.parametrize("length", [1, 2.5, 20])
def test_blocks_are_geometric_and_wrap(length):
    n = 50
    drawn = resamples(n, 20_000, block_length=length).astype(int)
    continues = np.diff(drawn) % n == 1
    assert_allclose(continues.mean(axis=0), 1 - (1 - 1 / n) / length, atol=0.015)
    assert abs(np.corrcoef(continues[:, 1:].ravel(), continues[:, :-1].ravel())[0, 1]) < 0.005
    assert stats.chisquare(np.bincount(drawn[:, -1])).pvalue > 1e-3


def test_blocks_give_the_variance_of_politis_and_romano(rng):
    x = np.convolve(rng.normal(size=300), np.ones(6), "valid")
    n, lags = x.size, np.arange(1, x.size)
    c = np.correlate(x - x.mean(), x - x.mean(), "full")[n - 1 :] / n
    b = (1 - lags / n) * 0.9**lags + lags / n * 0.9 ** (n - lags)
    error = np.sqrt((c[0] + 2 * b @ c[1:]) / n)
    result = fnp.bootstrap(x, block_length=10, studentize=True, rng=0)
    assert result.standard_error == pytest.approx(error, rel=0.03)
    assert result._inference.errors[0] == pytest.approx(error)


def test_missing_rows_are_dropped_across_everything():
    x, y = [1, np.nan, 3, 4, 5, 7, 2], [2, 1, None, 5, 4, 1, 8]
    dirty = fnp.bootstrap(
        (x, y), "ratio", paired=True, clusters=[*"abcd", None, *"ef"], nan_policy="omit", rng=0
    )
    clean = fnp.bootstrap(([1, 4, 7, 2], [2, 5, 1, 8]), "ratio", paired=True, rng=0)
    assert_allclose(dirty.replicates, clean.replicates)


X = [1.0, 2.0, 4.0, 8.0]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([], {}, "data must have shape"),
        ([1.0], {}, "data must have at least two rows"),
        ([1, np.nan], {}, "nan_policy"),
        ([1, np.inf], {}, "data holds infinite"),
        (["a", "b"], {}, "data holds text"),
        (X, {"statistic": "mode"}, "statistic must be one of"),
        (X, {"statistic": 3}, "statistic must be a name"),
        (X, {"statistic": "quantile"}, "q must be"),
        (X, {"statistic": "trimmed_mean", "q": 0.5}, "q must be"),
        (X, {"q": 0.5}, "q belongs"),
        (X, {"statistic": "slope"}, "two paired arrays"),
        ((X, X), {"statistic": "slope"}, "paired=True"),
        ((X, X[:3]), {"paired": True}, "equally many rows"),
        ((X, X, X), {}, "compares two"),
        ((X, np.ones((4, 2))), {}, "cannot be compared"),
        (X, {"contrast": "ratio"}, "two things"),
        (X, {"groups": [0, 1, 2, 2]}, "exactly two labels"),
        (X, {"groups": [0, 1, 1, 1]}, "each of the groups"),
        ((X, X), {"groups": [0, 0, 1, 1]}, "independent samples"),
        ((X, X), {"strata": [0, 0, 1, 1]}, "strata must be a tuple"),
        (X, {"counts": [1, 2, 0.5, 1]}, "counts must be whole"),
        (X, {"counts": [1, -2, 1, 1]}, "counts holds negative"),
        (X, {"counts": [1, 2]}, "counts has 2 rows"),
        (X, {"counts": [10**12] * 4, "statistic": np.max}, "counts needs"),
        (X, {"clusters": [7] * 4}, "at least two clusters"),
        (X, {"strata": X}, "merge similar strata"),
        (X, {"strata": [0, 0, 1, 1], "clusters": [0, 1, 0, 1]}, "within one of the strata"),
        (X, {"block_length": 0.5}, "block_length must lie"),
        (X, {"block_length": 2, "clusters": X}, "cannot be combined with clusters"),
        (X, {"statistic": np.max, "studentize": True}, "needs a named statistic"),
        (X, {"studentize": lambda x: -1.0}, "studentize must return"),
        ((X, X), {"paired": True, "studentize": lambda x: 1.0}, "both samples"),
        (X, {"n_resamples": 10**14}, "n_resamples needs"),
        (X, {"n_resamples": 0}, "n_resamples must be"),
        (X, {"executor": 4}, "executor must be"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_reason(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fnp.bootstrap(data, **options)


def test_two_clusters_in_each_stratum_give_the_unbiased_variance(rng):
    cluster = np.arange(100).repeat(20)
    y = rng.normal(size=100)[cluster] + rng.normal(size=2000)
    right = np.sqrt((y.reshape(50, 2, 20).mean(2).var(1, ddof=1) / 2).sum()) / 50
    result = fnp.bootstrap(y, strata=cluster // 2, clusters=cluster, studentize=True, rng=0)
    assert result.standard_error == pytest.approx(right, rel=0.025)
    low, high = result.confidence_interval(method="studentized")
    assert (high - low) / 2 == pytest.approx(stats.t.isf(0.025, 25) * right, rel=0.06)


@pytest.mark.parametrize("statistic", ["mean", lambda x: x.mean()])
@pytest.mark.parametrize("counted", [False, True])
def test_strata_of_any_sizes_give_the_unbiased_variance(statistic, counted, rng):
    sizes = np.array([2, 300, 3, 1, 5, 2, 40, 150])
    strata = rng.permutation(np.arange(8).repeat(sizes))
    x = rng.normal(size=strata.size) / np.sqrt(sizes[strata]) + strata
    counts = 1 + (np.arange(x.size) % 4 == 0) * counted
    each = pd.Series(x.repeat(counts)).groupby(strata.repeat(counts))
    right = np.sqrt((each.var() * each.size()).sum()) / counts.sum()
    options = {"strata": strata, "counts": counts if counted else None, "n_resamples": 40_000}
    result = fnp.bootstrap(x, statistic, rng=0, **options)
    assert result.standard_error == pytest.approx(right, rel=0.012)
    assert abs(result.bias) < 4 * right / 200


def test_a_small_stratum_sets_one_row_aside():
    drawn = resamples(5, 24_000, strata=[0, 0, 0, 1, 1]).astype(int)
    outcomes, seen = np.unique(drawn[:, :3], axis=0, return_counts=True)
    ways = [3 - len(set(outcome)) for outcome in outcomes]  # the rows that may have been set aside
    assert stats.chisquare(seen, 1000 * np.array(ways)).pvalue > 1e-3
    assert_array_equal(drawn[:, 3], drawn[:, 4])


def test_one_metric_missing_leaves_the_others_whole():
    orders = pd.DataFrame({"cancelled": [0, 0, 0, 1] * 25, "hours": [1, 2, 3, np.nan] * 25})
    result = fnp.bootstrap(orders, nan_policy="omit", rng=0)
    assert_allclose(result.estimate, [0.25, 2])
    assert_allclose(result.standard_error, np.sqrt([3 / 16 / 100, 2 / 3 / 75]), rtol=0.03)
    with pytest.raises(ValueError, match="column 'hours' of data must have at least two"):
        fnp.bootstrap(orders.assign(hours=np.nan), nan_policy="omit")
    with pytest.raises(ValueError, match="studentize cannot be a function"):
        fnp.bootstrap(orders, nan_policy="omit", studentize=lambda x: x.std(axis=0))


def test_pairs_lose_a_column_together(rng):
    a, b = rng.lognormal(size=(2, 30, 2))
    a[0, 0] = b[1, 0] = b[2, 1] = a[3] = np.nan
    both = np.isfinite(a + b)
    sums = [np.where(both, each, 0).sum(axis=0) for each in (a, b)]
    options = {"paired": True, "nan_policy": "omit", "n_resamples": 9}
    assert_allclose(fnp.bootstrap((a, b), "ratio", **options).estimate, sums[0] / sums[1])
    assert_allclose(fnp.bootstrap((a, b), **options).estimate, (sums[0] - sums[1]) / both.sum(0))
    apart = fnp.bootstrap((a, b), nan_policy="omit", n_resamples=9)
    assert_allclose(apart.estimate, np.nanmean(a, axis=0) - np.nanmean(b, axis=0))
    one_pair = fnp.bootstrap(a, "ratio", nan_policy="omit", n_resamples=9)
    assert one_pair.estimate == pytest.approx(np.divide(*a[np.isfinite(a).all(axis=1)].sum(0)))


@pytest.mark.parametrize(
    "arm",
    [
        pd.Series(pd.Categorical(["old", "test"] * 20, ["test", "old"], ordered=True)),
        pl.Series(["old", "test"] * 20, dtype=pl.Enum(["test", "unused", "old"])),
    ],
)
def test_groups_follow_a_declared_order(arm):
    result = fnp.bootstrap([100.0, 110.0] * 20, groups=arm, rng=0)
    assert result.estimate == 10
    assert "test minus old" in repr(result)


@pytest.mark.parametrize("argument", ["groups", "strata", "clusters", "counts", "paired"])
def test_rows_that_belong_together_need_equal_indexes(argument):
    x, other = pd.Series(X), pd.Series([1, 1, 2, 2], index=[3, 0, 1, 2])
    data, value = ((x, other), True) if argument == "paired" else (x, other)
    with pytest.raises(ValueError, match="different pandas indexes"):
        fnp.bootstrap(data, **{argument: value})
    assert fnp.bootstrap((x, other), n_resamples=9).estimate == 2.25  # independent samples


@pytest.mark.parametrize(
    ("shape", "statistic"),
    [
        ((1, 50), "mean"),
        ((2, 50), "correlation"),
        ((2, 10**5), "median"),
        ((3, 10**4), "mean"),
        ((120, 110_000), "median"),
        ((2, 10**5), lambda x: x.max(axis=0)),
    ],
)
def test_swapped_rows_and_columns_are_refused(shape, statistic, rng):
    with pytest.raises(ValueError, match="transpose"):
        fnp.bootstrap(rng.normal(size=shape), statistic)


@pytest.mark.parametrize("rows", [7, 1001, 40_000])
def test_many_columns_get_the_resamples_of_one(rows, rng):
    table, counts = (
        rng.normal(size=(rows, 7)),
        rng.choice([1, 2, 3, 200], rows, p=[0.33] * 3 + [0.01]),
    )
    for design in ({}, {"counts": counts}, {"strata": np.arange(rows) % 3}):
        options = {"n_resamples": 19, "rng": 0, **design}
        together = fnp.bootstrap(table, **options).replicates
        for column in (0, 6):
            alone = fnp.bootstrap(table[:, column], **options).replicates
            assert_allclose(together[:, column], alone, atol=1e-13)


@pytest.mark.parametrize("shortfall", [4.0, 0.0])
def test_many_copies_are_drawn_as_a_multinomial(shortfall, rng, monkeypatch):
    """With no shortfall, half of the tiles draw too many, and start again."""
    monkeypatch.setattr(poisson, "_SHORTFALL", shortfall)
    copies = np.append(rng.integers(1, 150, 2000), [900, 5000])
    scheme = Independent(
        np.uint64(1), np.array([0, 1000, 2002]), copies, tiled=True, small_strata=0
    )
    assert type(scheme._plans[0]).__name__ == "Tallies"
    resamples, terms = np.arange(2000), rng.normal(size=(3, copies.size))
    drawn = scheme.weights(resamples)
    assert_allclose(scheme.sums(resamples, terms), terms @ drawn.T, atol=1e-8)
    assert_array_equal(scheme.weights(resamples[[5, 3]]), drawn[[5, 3]])
    for stratum in np.split(np.arange(copies.size), [1000]):
        total, own = copies[stratum].sum(), drawn[:, stratum]
        assert (own.sum(axis=1) == total).all()
        law = stats.binom(total, copies[stratum] / total)
        assert (
            stats.kstest((own.mean(axis=0) - law.mean()) / law.std() * 2000**0.5, "norm")[1] > 1e-3
        )
        levels = law.cdf(own[:200]) - rng.random(own[:200].shape) * law.pmf(own[:200])
        assert stats.kstest(levels.ravel(), "uniform").pvalue > 1e-3
        half = copies[stratum[:500]].sum()
        assert own[:, :500].sum(axis=1).var() == pytest.approx(half * (1 - half / total), rel=0.1)


@pytest.mark.parametrize("is_rounded", [False, True])
def test_quantiles_of_merged_rows_have_the_law_of_all_the_rows(is_rounded, rng, monkeypatch):
    strata = rng.integers(0, 3, 24_000)
    table = rng.normal(size=(strata.size, 2)) @ [[1, 1], [0, 0.5]] + strata[:, None]
    table[:, 1] = table[:, 1].round(2 if is_rounded else 15)
    options = {"q": [0.01, 0.5], "strata": strata, "n_resamples": 1500}
    merged = fnp.bootstrap(table, "quantile", rng=0, **options)
    monkeypatch.setattr(windows, "_MOST_KEPT", 0)
    whole = fnp.bootstrap(table, "quantile", rng=1, **options)
    assert merged._statistic.schemes[0].size < whole._statistic.schemes[0].size / 3
    assert_allclose(merged.estimate, np.quantile(table, [0.01, 0.5], axis=0), rtol=1e-15)
    assert_allclose(accelerations(merged), accelerations(whole), atol=1e-9)
    assert merged._inference.stepped == [False, is_rounded] * 2
    for mix in [*np.eye(4), [0, 0, 1, -1]]:
        ours, theirs = (each.replicates.reshape(-1, 4) @ mix for each in (merged, whole))
        assert stats.ks_2samp(ours, theirs).pvalue > 1e-3
