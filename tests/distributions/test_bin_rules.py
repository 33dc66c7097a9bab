import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastnp as fnp
from fastnp._distributions.binned.bins import RULES
from tests.oracles.histograms import counts_by_search, leave_one_out_risk
from tests.oracles.inputs import Z

every_rule = pytest.mark.parametrize("rule", RULES)


@pytest.mark.parametrize("rule", ["auto", "sturges", "scott", "fd"])
@pytest.mark.parametrize("n", [30, 1024, 100_000])
def test_continuous_data_gets_numpys_bins(rng, rule, n):
    x = rng.gamma(3, size=n)
    assert_array_equal(fnp.histogram(x, rule).edges, np.histogram_bin_edges(x, rule))
    limited = fnp.histogram(x, rule, range=(1, 5))
    assert_array_equal(limited.edges, np.histogram_bin_edges(x, rule, (1, 5)))


def test_plugin_finds_the_width_of_least_risk(rng):
    x = rng.normal(size=20_000) + 8 * rng.integers(2, size=20_000)
    best = (6 / (x.size / (8 * np.sqrt(np.pi)))) ** (1 / 3)
    assert np.diff(fnp.histogram(x, "plugin").edges)[0] == pytest.approx(best, rel=0.06)


def test_cross_validation_minimises_the_leave_one_out_risk(rng):
    x = np.append(rng.normal(size=400), rng.normal(3, 0.2, 200))
    best = min(range(1, 101), key=lambda bins: leave_one_out_risk(x, bins))
    assert fnp.histogram(x, "cv").counts.size == best


@every_rule
@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (0.1, 0), (1e-9, 0), (1e300, 0), (1, 1.7e9)])
def test_die_faces_get_equal_bars(rule, unit, shift):
    counts, edges = fnp.histogram(np.repeat(np.arange(1, 7), 500) * unit + shift, rule)
    assert_array_equal(counts, [3000 / counts.size] * (counts.size if rule == "cv" else 6))
    assert_allclose((edges[[0, -1]] - shift) / unit, [0.5, 6.5])


@every_rule
def test_rounded_data_gets_whole_steps(rng, rule):
    edges = fnp.histogram(rng.normal(20, 3, 5000).round(1).astype(np.float32), rule).edges
    assert_allclose(edges * 10 % 1, 0.5, atol=1e-3)


def test_a_few_values_off_the_lattice_are_noticed(rng):
    x = rng.integers(6, size=50_000).astype(float)
    x[12_345] = 2.5
    assert_allclose(np.diff(fnp.histogram(x).edges), 0.5)


def test_counts_of_doctor_visits():
    visits = sm.datasets.randhie.load_pandas().data.mdvis
    assert_array_equal(fnp.histogram(visits).counts, np.bincount(visits))


@every_rule
def test_nearly_tied_quartiles(rule):
    assert fnp.histogram([0, *[5] * 3, *[5 + 1e-14] * 3, 9], rule).counts.size <= 10


@pytest.mark.parametrize("rule", ["auto", "fd", "plugin", "cv"])
@pytest.mark.parametrize("outlier", [1e4, -1e12, 1e200])
def test_an_outlier_leaves_the_bulk_resolved(rule, outlier):
    counts, _ = fnp.histogram(np.append(Z, outlier), rule)
    assert counts.sum() == 1001
    assert counts.size < 100
    assert counts.max() < 250


@every_rule
@pytest.mark.parametrize(("unit", "shift"), [(1e-9, 0), (1e9, 0), (1e-250, 0), (1e3, 1.7e9)])
def test_rules_follow_units(rng, rule, unit, shift):
    x = rng.standard_cauchy(500)
    moved = fnp.histogram(x * unit + shift, rule)
    assert_allclose((moved.edges - shift) / unit, fnp.histogram(x, rule).edges, atol=1e-5)


@every_rule
def test_rules_use_weights(rng, rule):
    x, weights = rng.normal(size=300), rng.integers(0, 9, 300)
    counted = fnp.histogram(x, rule, weights=weights, weight_type="frequency")
    assert_array_equal(counted.counts, fnp.histogram(x.repeat(weights), rule).counts)
    small, large = (fnp.histogram(x, rule, weights=weights * unit) for unit in (1e-6, 1e6))
    assert_array_equal(small.edges, large.edges)


def test_a_plot_shows_the_bulk(ax):
    assert np.ptp(fnp.histogram(np.append(Z, 1e9)).plot(ax).get_xlim()) < 12


def test_a_range_far_wider_than_the_data():
    assert fnp.histogram([0, 1e-310], "scott", range=(0, 1)).counts.sum() == 2


def test_several_columns_get_wider_bins(rng):
    x = rng.normal(size=(10_000, 2))
    width = np.diff(fnp.histogram(x, "scott").edges[0])[0]
    assert width == pytest.approx(3.5 * 10_000 ** (-1 / 4), rel=0.06)


@every_rule
@given(x=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=30))
def test_any_floats_get_few_bins_that_hold_them_all(rule, x):
    counts, edges = fnp.histogram(x, rule)
    assert counts.sum() == len(x)
    assert counts.size < 100
    assert np.isfinite(edges).all()
    assert_array_equal(counts, counts_by_search(x, edges))


@pytest.mark.parametrize("rule", ["auto", "fd", "plugin", "cv"])
@pytest.mark.parametrize(("zeros", "outlier"), [(0, 1e300), (0, -1.7e308), (9000, 1e6)])
def test_the_bulk_is_resolved_beside_any_outlier(rule, zeros, outlier):
    counts, edges = fnp.histogram(np.concatenate([Z, np.zeros(zeros), [outlier]]), rule)
    assert counts.sum() == Z.size + zeros + 1
    assert (np.abs(edges) < 2).sum() >= 5


@every_rule
def test_a_spread_of_a_few_hundred_floats_is_not_taken_for_rounding(rule):
    assert fnp.histogram(1.7e9 + 1e-5 * Z, rule).counts.size >= 8


@every_rule
def test_log_bins_of_whole_numbers_leave_no_comb(rng, rule):
    x = rng.geometric(0.1, 10_000)
    counts, edges = fnp.histogram(x, rule, scale="log")
    assert_array_equal(counts, counts_by_search(x, edges))
    assert_allclose(edges % 1, 0.5)
    assert counts[edges[1:] < 30].all()
