"""Intervals and p-values, against their formulas, SciPy and R."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.datasets import engel

import fastnp as fnp
from fastnp._bootstrap.replicates import CHUNK, BootstrapDistribution
from tests.oracles.resampling import bca

METHODS = ("bca", "percentile", "basic", "normal", "studentized")


def leave_one_out(x, function):
    return [function(np.delete(x, i)) for i in range(len(x))]


def mean_error(x):
    return x.std(ddof=1) / np.sqrt(x.size)


def test_each_method_is_its_formula(rng):
    x = rng.lognormal(size=30)
    result = fnp.bootstrap(x, studentize=True, rng=0)
    means, errors = fnp.bootstrap(x, lambda s: [s.mean(), mean_error(s)], rng=0).replicates.T
    expected = {
        "percentile": np.quantile(means, [0.05, 0.95]),
        "basic": 2 * x.mean() - np.quantile(means, [0.95, 0.05]),
        "normal": stats.norm.interval(0.9, 2 * x.mean() - means.mean(), means.std(ddof=1)),
        "bca": bca(means, x.mean(), [leave_one_out(x, np.mean)], 0.9),
        "studentized": x.mean()
        - mean_error(x) * np.quantile((means - x.mean()) / errors, [0.95, 0.05]),
    }
    assert result.bias == pytest.approx(means.mean() - x.mean())
    for method, (low, high) in expected.items():
        assert_allclose(result.confidence_interval(0.9, method=method), [low, high])
        less = result.confidence_interval(method=method, alternative="less")
        greater = result.confidence_interval(method=method, alternative="greater")
        assert_allclose([*less, *greater], [-np.inf, high, low, np.inf])


@pytest.mark.parametrize(
    ("paired", "error"),
    [
        (False, mean_error),
        (False, lambda x, y: np.hypot(mean_error(x), mean_error(y))),
        (True, lambda x, y: mean_error(x - y)),
    ],
)
def test_a_function_studentizes_a_contrast_as_true_does(paired, error, rng):
    data = tuple(rng.lognormal(size=(2, 25)))
    results = (
        fnp.bootstrap(data, paired=paired, studentize=each, n_resamples=300, rng=0)
        for each in (True, error)
    )
    assert_allclose(*(result.confidence_interval(method="studentized") for result in results))


@pytest.mark.parametrize(
    "name", ["var", "std", "correlation", "slope", "ratio", "trimmed_mean", "median"]
)
@pytest.mark.parametrize("design", [{}, {"clusters": np.arange(3000) ** 2 // 20_000}])
def test_studentized_values_are_nearly_standard_normal(name, design, rng):
    x = 5 + rng.normal(size=3000)
    data = (x, x + rng.normal(size=3000)) if name in ("correlation", "slope", "ratio") else x
    q = 0.2 if name == "trimmed_mean" else None
    result = fnp.bootstrap(
        data, name, q=q, paired=True, studentize=True, n_resamples=1500, rng=0, **design
    )
    assert result._inference.pivots.std() == pytest.approx(
        1, abs=0.15 if name == "median" else 0.06
    )
    assert result._inference.errors[0] / result.standard_error == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("method", ["auto", *METHODS])
@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_the_pvalue_agrees_with_the_interval(method, alternative, rng):
    result = fnp.bootstrap(rng.lognormal(size=25), studentize=True, rng=0)
    options = {"method": method, "alternative": alternative}
    for level in (0.3, 0.9, 0.99):
        for end in filter(np.isfinite, result.confidence_interval(level, **options)):
            assert result.pvalue(end, **options) == pytest.approx(1 - level, rel=1e-6)


def test_the_pvalue_agrees_with_the_interval_under_ties():
    result = fnp.bootstrap([0, 0, 1, 1, 1, 2, 2, 3, 5], "median", rng=0)
    for level in (0.5, 0.8, 0.95):
        low, high = result.confidence_interval(level)
        for null in np.arange(-1, 6, 0.5):
            assert (result.pvalue(null) >= 1 - level) == (low <= null <= high)
    assert result.pvalue(-1) == 1 / 10_000


def test_real_data_agrees_with_scipy():
    food = engel.load_pandas().data
    data = (food["income"], food["foodexp"])
    ours = fnp.bootstrap(data, "correlation", paired=True, n_resamples=100_000, rng=0)
    theirs = stats.bootstrap(
        data, lambda x, y, axis: stats.pearsonr(x, y, axis=axis).statistic, paired=True, rng=0
    )
    assert_allclose(ours.confidence_interval(), theirs.confidence_interval, atol=0.005)
    assert ours.standard_error == pytest.approx(theirs.standard_error, rel=0.03)


def test_real_data_agrees_with_r():
    # x <- boot::aircondit$hours; set.seed(1)
    # b <- boot::boot(x, function(x, i) c(mean(x[i]), var(x[i]) / 12), R = 4e5); boot::boot.ci(b)
    hours = [3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487]
    recorded = {
        "bca": (57.00, 226.17),
        "percentile": (46.67, 191.17),
        "basic": (25.00, 169.50),
        "normal": (34.38, 181.90),
        "studentized": (47.10, 292.46),
    }
    result = fnp.bootstrap(hours, studentize=True, n_resamples=400_000, rng=0)
    for method, ends in recorded.items():
        assert_allclose(result.confidence_interval(method=method), ends, rtol=0.01, atol=0.5)


def test_bca_of_a_tied_median_is_finite():
    low, high = fnp.bootstrap([1, 2, 3, 3, 3, 4, 5, 6], "median", rng=0).confidence_interval()
    assert 1 <= low < 3 < high <= 6


@pytest.mark.parametrize("value", [4, 0.1, 0, -1e300])
@pytest.mark.parametrize("method", METHODS)
def test_constant_data_gives_a_point(value, method):
    result = fnp.bootstrap([value] * 12, studentize=True)
    assert result.confidence_interval(method=method) == (value, value)
    assert (result.standard_error, result.bias) == (0, 0)
    assert result.pvalue(value, method=method) == 1


@pytest.mark.parametrize("statistic", ["mean", lambda x: x.mean()])
@pytest.mark.parametrize(("scale", "shift"), [(0.1, 0), (1e120, 0), (0.1, -0.2875), (0.1, 1.7e9)])
def test_bca_counts_ties_alike_in_any_units(statistic, scale, shift):
    x = np.array([1, 1, 2, 2, 3, 3, 4, 7])
    clean, moved = (fnp.bootstrap(v, statistic, rng=0) for v in (x, x * scale + shift))
    ends = np.subtract(moved.confidence_interval(), shift) / scale
    assert_allclose(ends, clean.confidence_interval(), rtol=1e-5)


def test_bca_jackknifes_each_sample(rng):
    x, y = rng.lognormal(size=9), rng.lognormal(size=5)
    result = fnp.bootstrap((x, y), rng=0)
    deleted = [leave_one_out(x, np.mean) - y.mean(), x.mean() - leave_one_out(y, np.mean)]
    assert_allclose(
        result.confidence_interval(method="bca"), bca(result.replicates, result.estimate, deleted)
    )


def test_resamples_with_no_standard_error_are_reported():
    result = fnp.bootstrap([0.1, 0.1, 0.1, 0.7, 0.3], studentize=True, rng=0)
    with pytest.warns(RuntimeWarning, match="standard error that is zero"):
        assert np.abs(result.confidence_interval(method="studentized")).max() < 10


def test_a_perfect_correlation_has_no_standard_error():
    x = np.arange(20.0)
    result = fnp.bootstrap((x, 2 * x), "correlation", paired=True, studentize=True, rng=0)
    assert result._inference.errors[0] < 1e-14


def test_bca_warns_when_no_replicate_is_near_the_estimate():
    result = fnp.bootstrap(np.arange(40), lambda x: np.unique(x).size, n_resamples=99, rng=0)
    with pytest.warns(RuntimeWarning, match="one side of the estimate"):
        result.confidence_interval()


def test_studentized_needs_studentize():
    with pytest.raises(ValueError, match="studentize=True"):
        fnp.bootstrap([1, 2, 3]).confidence_interval(method="studentized")


@pytest.mark.parametrize("kind", ["smooth", "tied", "sorted", "undefined"])
def test_long_columns_are_summarised_exactly(kind, rng):
    column = rng.normal(size=3 * CHUNK + 5)
    column = {"tied": column.round(), "sorted": np.sort(column)}.get(kind, column)
    if kind == "undefined":
        column[: CHUNK + 9] = np.nan
    finite = column[np.isfinite(column)]
    distribution = BootstrapDistribution(column, finite.size)
    for level in (0, 1e-6, 0.025, 0.5, 0.99, 1):
        assert distribution.quantile(level) == pytest.approx(np.quantile(finite, level), rel=1e-12)
    assert_allclose(distribution.mean_and_deviation(1), [finite.mean() - 1, finite.std(ddof=1)])


def test_plots(ax, rng):
    frame = pd.DataFrame(rng.normal(size=(40, 2)), columns=["cost", "time"])
    assert fnp.bootstrap(frame["cost"]).plot(ax).get_xlabel() == "mean of cost"
    fnp.bootstrap([1e20] * 3).plot(ax)
    ax.clear()
    labels = fnp.bootstrap(frame, "median").plot(ax).get_yticklabels()
    assert [label.get_text() for label in labels] == ["cost", "time"]


@pytest.mark.parametrize("method", ["bca", "percentile", "basic"])
@pytest.mark.parametrize("name", ["mean", "median"])
def test_pvalues_of_tied_data_do_not_depend_on_units(name, method):
    x = np.array([1, 1, 2, 2, 3, 3, 4, 7, 9, 12])
    whole, tenths = (fnp.bootstrap(data, name, rng=0) for data in (x, x / 10))
    for null in range(1, 9):
        expected = whole.pvalue(null, method=method)
        assert tenths.pvalue(null / 10, method=method) == pytest.approx(expected)


@pytest.mark.parametrize("side", [-1, 1])
def test_a_small_normal_pvalue_keeps_its_digits(side):
    result = fnp.bootstrap(np.arange(30.0), n_resamples=99, rng=0)
    null = result.estimate - result.bias + side * 20 * result.standard_error
    assert result.pvalue(null, method="normal") / stats.norm.sf(20) == pytest.approx(2)


@pytest.mark.filterwarnings("ignore:.*replicates are undefined")
@pytest.mark.parametrize("statistic", ["correlation", "slope", "var"])
def test_a_standard_error_that_is_only_rounding_counts_as_zero(statistic):
    data = np.random.default_rng(0).normal(size=(4, 1) if statistic == "var" else (5, 2))
    intervals = []
    for unit in (1, 0.1, 1e9):
        result = fnp.bootstrap(data * unit, statistic, studentize=True, n_resamples=999, rng=0)
        with pytest.warns(RuntimeWarning, match="standard error that is zero"):
            interval = result.confidence_interval(method="studentized")
        intervals.append(np.divide(interval, result.estimate))
    assert_allclose(intervals[1:], [intervals[0]] * 2, rtol=1e-6)


def test_the_default_null_is_no_effect(rng):
    x, y = rng.exponential(size=(2, 1000))
    ratio, difference = (fnp.bootstrap((x, y), contrast=c, rng=0) for c in ("ratio", "difference"))
    assert ratio.pvalue() == ratio.pvalue(1) > ratio.pvalue(0)
    assert difference.pvalue() == difference.pvalue(0) > difference.pvalue(1)
    assert fnp.bootstrap((x, y), "ratio", paired=True, rng=0).pvalue() == 1 / 10_000
