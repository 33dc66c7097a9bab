"""The compiled passes over groups, against each group's own call."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastnp as fnp

T = np.array([-np.inf, -2, -0.3, 0, 0.3, 0.31, 1, 4, np.inf, np.nan])


@st.composite
def tables(draw):
    """Shuffled groups of very different sizes, with ties, gaps and missing values."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    sizes = draw(st.lists(st.sampled_from([1, 2, 5, 30, 100, 257, 2500]), min_size=1, max_size=8))
    by = rng.permutation(np.repeat(np.arange(len(sizes) + 1), [*sizes, 40]))
    x = rng.standard_t(4, by.size).round(draw(st.sampled_from([0, 1, 2, 15])))
    x[rng.random(by.size) < draw(st.sampled_from([0, 0, 0.4]))] = 0
    x[(rng.random(by.size) < draw(st.sampled_from([0, 0, 0.03]))) & (by < len(sizes))] = np.nan
    x = x.astype(draw(st.sampled_from([np.float64, np.float32])))
    return x, by, {"nan_policy": draw(st.sampled_from(["raise", "omit"]))}


def check_each_group(function, x, by, answers, alone_with=lambda fits: {}, rtol=0.0, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fits = function(x, by=by, **options)
    stacked = answers(fits)
    for label in fits:
        own = {k: v[by == label] if k == "weights" else v for k, v in options.items()}
        try:
            alone = function(x[by == label], **own | alone_with(fits))
        except ValueError as error:
            assert fits.errors[label] == str(error)  # noqa: PT017
            assert all(np.isnan(each[label]).all() for each in stacked)
            continue
        for found, single, expected in zip(
            stacked, answers(fits[label]), answers(alone), strict=True
        ):
            size = rtol * np.nan_to_num(expected).max()
            assert_allclose(found[label], expected, rtol=rtol, atol=size)
            assert_allclose(single, expected, rtol=rtol, atol=size)


@given(tables())
def test_ecdfs(table):
    def answers(fit):
        bands = (*fit.confidence_band(T, 0.9), *fit.confidence_band(T, simultaneous=True))
        levels = fit.quantile([0, 0.1, 0.5, 1, np.nan])
        return fit.cdf(T), fit.sf(T), levels, fit.standard_error(T), *bands

    x, by, options = table
    check_each_group(fnp.ecdf, x, by, answers, **options)


@given(tables(), st.sampled_from(["auto", "scott", 0.3]))
def test_kernel_densities(table, bandwidth):
    def answers(fit):
        return fit.bandwidth, fit.pdf(T), fit.pdf(np.linspace(-4, 4, 80))

    x, by, options = table
    check_each_group(fnp.kde, x, by, answers, rtol=1e-10, bandwidth=bandwidth, **options)


@given(tables())
def test_the_compiled_rule_is_the_one_that_weighted_rows_get(table):
    x = np.nan_to_num(table[0][:1000].astype(float))
    expected = fnp.kde(x, weights=np.ones(x.size)).bandwidth
    assert fnp.kde(x).bandwidth == pytest.approx(expected, rel=1e-8)


@given(
    tables(),
    st.sampled_from([5, "auto", [-1, 0, 0.3, 2]]),
    st.sampled_from([None, "sampling", "frequency"]),
)
def test_histograms(table, bins, weight_type):
    def answers(fit):
        return fit.counts, fit.outside, fit.density, fit.pdf(T), fit.standard_error(T), fit.cdf(T)

    x, by, options = table
    if weight_type:
        options |= {"weights": np.arange(x.size) % 4.0, "weight_type": weight_type}
    pooled = fnp.histogram(x, bins, **options | {"nan_policy": "omit"})

    def on_shared_edges(fits):
        assert_array_equal(fits[fits.labels[-1]].edges, pooled.edges)
        return {"bins": pooled.edges}

    check_each_group(fnp.histogram, x, by, answers, on_shared_edges, 1e-12, bins=bins, **options)


def test_a_bad_weight_fails_its_own_histogram():
    with pytest.warns(RuntimeWarning, match="negative"):
        fits = fnp.histogram([1, 2, 3, 4], [0, 5], weights=[1, -1, 2, 3], by=[0, 0, 1, 1])
    assert_array_equal(fits.counts, [[np.nan], [5]])


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_times_come_back_as_times(unit, rng):
    waits = pd.Series(rng.integers(10**6, size=90).astype(f"m8[{unit}]"))
    by, t = np.arange(90) % 3, waits.median()
    own = waits[by == 1]
    assert fnp.ecdf(waits, by=by).quantile(0.5)[1] == fnp.ecdf(own).quantile(0.5)
    densities, alone = fnp.kde(waits, by=by), fnp.kde(own)
    assert densities.bandwidth[1] == alone.bandwidth
    assert densities.pdf(t)[1] == pytest.approx(alone.pdf(t))
    counts = fnp.histogram(waits, 4, by=by)
    assert_array_equal(counts.counts[1], fnp.histogram(own, counts.edges[1]).counts)


def test_many_rows_give_the_same_bits_on_any_threads(rng, same_bits_on_any_threads):
    x, weights = rng.normal(size=400_000), rng.random(400_000)
    by = np.where(weights < 0.4, 0, rng.integers(2000, size=x.size))

    def compute():
        return (
            fnp.ecdf(x, by=by).quantile([0.1, 0.5]),
            fnp.kde(x, by=by).pdf(T),
            fnp.bootstrap(x, by=by, n_resamples=199, rng=0).confidence_interval(),
            fnp.histogram(x, 8, by=by).counts,
            fnp.histogram(x, 8, weights=weights, by=by).counts,
        )

    same_bits_on_any_threads(compute)
    medians, *_, counts, _ = compute()
    for label in (0, 1, 1999):
        assert medians[label, 1] == np.quantile(x[by == label], 0.5, method="inverted_cdf")
        assert_array_equal(counts[label], np.histogram(x[by == label], 8, (x.min(), x.max()))[0])


@given(tables(), st.sampled_from(["mean", "median", 0.9, 0.0]), st.booleans())
def test_bootstraps(table, statistic, as_rates):
    def answers(result):
        ends = *result.confidence_interval(), *result.confidence_interval(0.5)
        return result.estimate, result.bias, result.standard_error, *ends

    x, by, options = table
    x = (x > 1) * (1 + by % 2) + 0 * x if as_rates else x
    is_named = isinstance(statistic, str)
    options |= {"statistic": statistic} if is_named else {"statistic": "quantile", "q": statistic}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = fnp.bootstrap(x, by=by, n_resamples=199, rng=0, **options)
        stacked = np.array(answers(results))
        for label, result in results.items():
            alone = fnp.bootstrap(x[by == label], n_resamples=2, **options)
            assert result.estimate == alone.estimate
            assert_array_equal(results.replicates[label], result.replicates)
            assert_allclose(stacked[:, label], answers(result), rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("statistic", ["mean", "median"])
@pytest.mark.parametrize("size", [6, 7])
def test_a_groups_replicates_have_the_law_of_its_own_bootstrap(statistic, size, rng):
    x = rng.exponential(size=size)
    options = {"statistic": statistic, "n_resamples": 20_000, "rng": 1}
    results = fnp.bootstrap(np.tile(x, 2), by=np.repeat([0, 1], size), **options)
    expected = getattr(np, statistic)(rng.choice(x, (20_000, size)), axis=1).round(10)
    for replicates in results.replicates.round(10):
        assert stats.ks_2samp(replicates, expected).pvalue > 0.001
