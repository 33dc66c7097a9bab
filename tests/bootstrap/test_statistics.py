"""Named statistics against obvious functions, on the same resamples."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastnp as fnp
from tests.bootstrap.inner import accelerations
from tests.oracles.resampling import NAMED

N = 60
ROW = np.arange(N)
DESIGNS = {
    "rows": {},
    "counts": {"counts": ROW % 4},
    "strata": {"strata": ROW % 3},
    "clusters": {"clusters": [f"c{i * i % 23}" for i in ROW]},
    "nested": {"clusters": ROW % 12, "strata": ROW % 2, "counts": 1 + ROW % 5},
    "blocks": {"block_length": 4.5},
    "groups": {"groups": ROW % 3 == 0, "strata": ROW % 2},
    "groups within clusters": {"groups": ROW % 3 == 0, "clusters": ROW // 5, "counts": 1 + ROW % 2},
    "groups within blocks": {"groups": ROW % 3 == 0, "block_length": 3, "contrast": "ratio"},
}


def skewed_pair(rng, n=N):
    x = rng.lognormal(size=n)
    return x, x + 0.2 * rng.lognormal(size=n)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("name", NAMED)
def test_every_statistic_with_every_design(name, design, rng):
    function, arrays, options = NAMED[name]
    data = skewed_pair(rng)[:arrays]
    shared = {"paired": True, "n_resamples": 60, "rng": 1, **DESIGNS[design]}
    named = fnp.bootstrap(data, name, studentize=True, **shared, **options)
    plain = fnp.bootstrap(data, function, **shared)
    assert_allclose(named.estimate, plain.estimate, rtol=1e-10)
    assert_allclose(named.replicates, plain.replicates, rtol=1e-9, atol=1e-12)
    assert_allclose(
        accelerations(named),
        accelerations(plain),
        atol=1e-8,
    )
    assert_allclose(np.log(named._inference.errors / named.standard_error), 0, atol=1.2)


@pytest.mark.parametrize("name", [name for name in NAMED if NAMED[name][1] == 1])
@pytest.mark.parametrize("design", ["rows", "clusters", "blocks"])
def test_a_name_gives_one_value_for_each_column(name, design, rng):
    function, _, options = NAMED[name]
    table = rng.normal(size=(N, 7)) * 10.0 ** np.arange(7)
    shared = {"n_resamples": 30, "rng": 1, **DESIGNS[design]}
    named = fnp.bootstrap(table, name, **shared, **options)
    assert_allclose(named.replicates, fnp.bootstrap(table, function, **shared).replicates, 1e-9)
    assert named.confidence_interval().low.shape == np.shape(function(table))


def test_pairs_of_tables_and_a_table_of_one_pair(rng):
    x, y = rng.lognormal(size=(N, 3)), rng.lognormal(size=N)
    together = fnp.bootstrap((x, y), "ratio", paired=True, rng=0)
    for column in range(3):
        alone = fnp.bootstrap(np.column_stack([x[:, column], y]), "ratio", rng=0)
        assert_allclose(together.replicates[:, column], alone.replicates, rtol=1e-13)


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize(
    ("contrast", "compare"), [("difference", np.subtract), ("ratio", np.divide)]
)
def test_a_name_on_two_arrays_compares_them(paired, contrast, compare, rng):
    data, shared = skewed_pair(rng), {"paired": paired, "n_resamples": 200, "rng": 2}
    named = fnp.bootstrap(data, "std", contrast=contrast, **shared)
    plain = fnp.bootstrap(data, lambda x, y: compare(x.std(ddof=1), y.std(ddof=1)), **shared)
    assert_allclose(named.replicates, plain.replicates, atol=1e-12)
    assert_allclose(*(each.confidence_interval(method="bca") for each in (named, plain)), atol=1e-9)


@pytest.mark.parametrize("function", [np.mean, np.var, np.std, np.median])
def test_numpy_functions_keep_their_meaning(function, rng):
    table = rng.normal(size=(N, 3))
    assert_allclose(fnp.bootstrap(table[:, 0], function).estimate, function(table[:, 0]))
    shared = {"n_resamples": 50, "rng": 3, "counts": 1 + ROW % 3}
    fast, plain = (fnp.bootstrap(table, f, **shared) for f in (function, lambda x: function(x)))
    assert_allclose(fast.replicates, plain.replicates, atol=1e-12)


def test_median_of_one_to_five():
    result = fnp.bootstrap([1, 2, 3, 4, 5], "median", n_resamples=10**6, rng=0)
    assert result.standard_error == pytest.approx(0.991161, abs=0.002)


@pytest.mark.parametrize("counts", [[1, 1, 1, 1, 1], [2, 1, 0, 3, 0]])
def test_quantiles_have_exactly_the_joint_law_of_resampling(counts):
    values, levels = np.array([0.0, 1.0, 10.0, 100.0, 1000.0]), [0.3, 0.5, 0.55, 1]
    rows = np.repeat(values, counts)
    every = np.quantile(list(itertools.product(rows, repeat=rows.size)), levels, axis=1).T
    result = fnp.bootstrap(values, "quantile", q=levels, counts=counts, n_resamples=200_000, rng=0)
    mix = [1, np.pi, np.e, np.sqrt(2)]
    outcomes, ways = np.unique((every @ mix).round(5), return_counts=True)
    drawn, seen = np.unique((result.replicates @ mix).round(5), return_counts=True)
    assert_array_equal(drawn, outcomes)
    assert stats.chisquare(seen, ways * seen.sum() / ways.sum()).pvalue > 1e-3


@pytest.mark.parametrize("name", ["var", "std", "correlation"])
@pytest.mark.parametrize("design", [{}, {"block_length": 2}, {"clusters": [0, 0, 1, 2, 2, 3]}])
@pytest.mark.parametrize("x", [[0, 0.1, 0.3, 1e9, 1e9 + 1, 1e9 + 3], [1, 2, 1e14, 3, 4, 6]])
@pytest.mark.filterwarnings("ignore:.*replicates are undefined")
def test_outliers_and_gaps_cost_no_digits(name, design, x):
    function, arrays, _ = NAMED[name]
    data = (x, [3.0, 1, 4, 1.5, 9, 2])[:arrays]
    named, plain = (
        fnp.bootstrap(data, f, paired=True, n_resamples=500, rng=0, **design)
        for f in (name, function)
    )
    assert_allclose(named.replicates, plain.replicates, rtol=1e-9, atol=1e-14)


def test_undefined_replicates_are_kept_counted_and_reported():
    x, y = [0.1, 0.1, 0.1, 0.7], [1, 2, 4, 3]
    with pytest.warns(RuntimeWarning, match="of 9,999 replicates are undefined"):
        result = fnp.bootstrap((x, y), "correlation", paired=True, rng=0)
    assert result.n_undefined == np.isnan(result.replicates).sum()
    assert result.n_undefined / 9999 == pytest.approx(0.75**4 + 0.25**4, abs=0.015)
    assert result.standard_error == pytest.approx(np.nanstd(result.replicates, ddof=1))
    assert np.isfinite(result.confidence_interval()).all()
    assert "n_undefined" in repr(result)


@pytest.mark.parametrize("name", [name for name in NAMED if NAMED[name][1] == 1])
def test_a_group_that_no_drawn_cluster_holds_is_undefined(name):
    design = {"groups": ROW < 4, "clusters": ROW // 2 % 5}
    with pytest.warns(RuntimeWarning, match="replicates are undefined"):
        result = fnp.bootstrap(ROW**2, name, rng=0, **design, **NAMED[name][2])
    assert result.n_undefined / 9999 == pytest.approx(0.6**5, abs=0.01)


def test_an_undefined_estimate_gives_nan_and_says_so():
    with pytest.warns(RuntimeWarning, match="itself undefined"):
        result = fnp.bootstrap(([1, 1, 1], [1, 2, 3]), "correlation", paired=True)
    assert np.isnan([*result.confidence_interval(), result.pvalue(), result.standard_error]).all()


@pytest.mark.parametrize("name", ["mean", "std", "median", "trimmed_mean"])
@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1.7e9), (1e-310, 0), (2e306, 0), (1e200, 0)]
)
def test_results_follow_the_units(name, scale, shift, rng):
    x, options = rng.lognormal(size=25), {"rng": 0, "studentize": True, **NAMED[name][2]}
    clean, moved = (
        fnp.bootstrap(v, name, n_resamples=999, **options) for v in (x, scale * x + shift)
    )
    assert moved.standard_error / scale == pytest.approx(clean.standard_error, rel=1e-5)
    for method in ("bca", "normal", "studentized"):
        ends = np.subtract(moved.confidence_interval(method=method), shift * (name != "std"))
        assert_allclose(ends / scale, clean.confidence_interval(method=method), rtol=1e-4)


@given(
    st.lists(st.integers(-3, 3) | st.floats(-1e6, 1e6), min_size=2, max_size=20),
    st.sampled_from(["mean", "median", "trimmed_mean"]),
)
def test_locations_stay_within_the_data(values, name):
    result = fnp.bootstrap(values, name, n_resamples=99, rng=0, **NAMED[name][2])
    low, high = result.confidence_interval(method="bca")
    slack = 1e-14 * np.abs(values).max()
    assert min(values) - slack <= result.replicates.min() <= low <= high <= max(values) + slack


def test_the_result_owns_its_data_and_pickles(rng):
    x = rng.normal(size=N)
    expected = fnp.bootstrap(x, "var", rng=0).confidence_interval()
    result = fnp.bootstrap(x, "var", rng=0)
    x[:] = 0
    assert pickle.loads(pickle.dumps(result)).confidence_interval() == expected
