import pickle

import numpy as np
import pytest
import scipy.stats
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastnp as fnp

VALUES = st.lists(st.floats(allow_nan=False), min_size=1, max_size=30)


@given(VALUES, VALUES)
def test_shares_by_counting(x, t):
    fit, t = fnp.ecdf(x), np.array(t + x)
    assert_array_equal(fit.cdf(t), np.mean(x <= t[:, None], axis=1))
    assert_array_equal(fit.sf(t), np.mean(x > t[:, None], axis=1))
    assert_array_equal(fit.quantile(fit.cdf(x) - 1e-9), x)


def test_nan_query():
    fit = fnp.ecdf([1, 2, 3])
    for method in (fit.cdf, fit.sf, fit.quantile, fit.standard_error, fit.confidence_band):
        assert np.isnan(method(np.nan)).all()


def test_real_data():
    co2 = sm.datasets.co2.load_pandas().data.co2
    fit, present = fnp.ecdf(co2, nan_policy="omit"), co2.dropna()
    assert_allclose(fit.cdf(present), scipy.stats.ecdf(present).cdf.evaluate(present))
    levels = np.linspace(0, 1, 38)
    assert_array_equal(fit.quantile(levels), np.quantile(present, levels, method="inverted_cdf"))


def test_frequencies_equal_repeated_rows(rng, same_bits_on_any_threads):
    x, counts = rng.standard_cauchy(90_000).round(2), rng.integers(0, 4, 90_000)
    counted, repeated = (
        fnp.ecdf(x, weights=counts, weight_type="frequency"),
        fnp.ecdf(x.repeat(counts)),
    )
    for method in ("cdf", "sf", "standard_error", "confidence_band"):
        assert_allclose(getattr(counted, method)(x), getattr(repeated, method)(x), rtol=1e-13)
    levels = np.append(counted.cdf(x), [0, 1])
    assert_array_equal(counted.quantile(levels), repeated.quantile(levels))
    same_bits_on_any_threads(lambda: fnp.ecdf(x, weights=np.abs(x)).cdf(x))


def test_small_upper_shares_keep_their_digits():
    fit = fnp.ecdf([1, 2], weights=[1, 1e-30])
    assert fit.sf(1) == 1e-30
    assert fit.quantile(1) == 2


def test_errors_and_bands():
    fit = fnp.ecdf(np.arange(1, 101), weights=np.full(100, 0.001))
    assert fit.standard_error(30) == pytest.approx(np.sqrt(0.3 * 0.7 / 100))
    wilson = scipy.stats.binomtest(30, 100).proportion_ci(0.9, method="wilson")
    assert_allclose(fit.confidence_band(30, 0.9), wilson)
    margin = np.sqrt(np.log(40) / 200)
    band = fit.confidence_band([0, 30], simultaneous=True)
    assert_allclose(band, [[0, 0.3 - margin], [margin, 0.3 + margin]])


@pytest.mark.parametrize("x", [[2.0], [1, np.inf, 3], np.arange(5000.0)])
def test_result_owns_its_data_pickles_and_plots(ax, x):
    x = np.array(x)
    fit, before = fnp.ecdf(x), np.mean(x <= 2)
    x[:] = 9
    assert pickle.loads(pickle.dumps(fit)).cdf(2) == before
    assert repr(fit).startswith(f"ECDF(n={x.size}")
    assert fit.plot(ax) is ax


@pytest.mark.parametrize("n", [25, 100, 1000])
def test_quantiles_are_numpys_where_levels_fall_on_steps(rng, n):
    x, levels = rng.normal(size=n), np.append(np.linspace(0, 1, 101), np.arange(n) / n)
    expected = np.quantile(x, levels, method="inverted_cdf")
    assert_array_equal(fnp.ecdf(x).quantile(levels), expected)
    assert_array_equal(fnp.ecdf(x, weights=np.ones(n)).quantile(levels), expected)


@pytest.mark.parametrize("weight", [0.01, 0.1, 1 / 3, 3, 1e-300, 1e300, np.float32(0.01)])
def test_equal_weights_move_no_quantile(weight):
    x, levels = np.arange(1, 101), np.arange(101) / 100
    fit = fnp.ecdf(x, weights=np.full(100, weight))
    assert fit.quantile([0.1, 0.25, 0.5]).tolist() == [10, 25, 50]
    assert_array_equal(fit.quantile(levels), fnp.ecdf(x).quantile(levels))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_shares_as_weights(dtype):
    fit = fnp.ecdf([1, 2, 3, 4], weights=np.array([0.2, 0.3, 0.3, 0.2], dtype))
    assert fit.quantile([0.2, 0.5, 0.8]).tolist() == [1, 2, 3]


def test_a_query_counts_the_float32_that_stands_for_it():
    x = np.float32([0.1, 0.2, 0.3, 3])
    fit = fnp.ecdf(x)
    assert_array_equal(4 * fit.cdf([0.1, 0.2, 0.3]), [1, 2, 3])
    assert_array_equal(4 * fit.sf([0.1, 0.2, 0.3]), [3, 2, 1])
    assert_array_equal(4 * fit.cdf([0.29999999, np.nextafter(3, 0)]), [2, 3])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_narrow_floats_count_as_their_decimals_in_every_decade(dtype):
    positive = [float(f"{digits}e{power}") for power in range(-5, 3) for digits in range(10, 100)]
    decimals = np.array([-np.inf, *np.negative(positive[::-1]), 0, *positive, np.inf])
    fit = fnp.ecdf(decimals.astype(dtype))
    assert_array_equal(fit.cdf(decimals), np.arange(1, decimals.size + 1) / decimals.size)
