"""Chosen bandwidths, degrees of freedom, standard errors and bands."""

import numpy as np
import pytest
import statsmodels.datasets
from numpy.testing import assert_allclose

from fastnp._regression.kernel.fit import kernel_regression
from tests.oracles import kernel_regression as oracle
from tests.oracles.inputs import WAVE, X


def curve(x):
    return np.sin(6 * oracle.table(x)[:, 0])


def noisy(rng, size, width=1, noise=0.3):
    x = rng.random((size, width))
    return x, curve(x) + noise * rng.normal(size=size)


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("kernel", ["gaussian", "triangular"])
def test_df_and_standard_errors_from_their_definitions(rng, kernel, degree, width):
    x, y = noisy(rng, 150, width)
    x[:20] = x[20:40]
    weights, t, h = rng.exponential(size=150), rng.random((9, width)), 0.1 * width
    options = (h, degree, kernel, weights)
    fit = kernel_regression(x, y, h, degree=degree, kernel=kernel, weights=weights)
    assert fit.df == pytest.approx(np.trace(oracle.smoother(x, x, *options)), rel=1e-7)
    variances = (
        oracle.smoother(x, t, *options) ** 2 @ oracle.left_out_residuals(x, y, *options) ** 2
    )
    assert_allclose(fit.standard_error(t), np.sqrt(variances), rtol=1e-5)


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("degree", [0, 1])
def test_an_isolated_point_is_left_out_exactly(rng, degree, width):
    x, y = noisy(rng, 40, width)
    x[0] = 19
    expected = y[0] - oracle.precise_gaussian_fit(x[1:], y[1:], x[0], 0.2, degree, 300)
    fit = kernel_regression(x, y, 0.2, degree=degree)
    assert fit.standard_error(x[:1]) == pytest.approx(abs(expected), rel=1e-6)
    assert fit.df == pytest.approx(1 + kernel_regression(x[1:], y[1:], 0.2, degree=degree).df)


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("degree", [0, 1, 2])
def test_cross_validation_finds_the_least_error(rng, degree, width):
    x, y = noisy(rng, 70, width)
    y += np.cos(5 * x[:, -1])
    weights = rng.uniform(0.5, 2, 70)
    h = kernel_regression(x, y, degree=degree, weights=weights).bandwidth

    def error(h):
        return weights @ oracle.left_out_residuals(x, y, h, degree, weights=weights) ** 2

    for step in np.vstack([np.eye(width), np.ones(width)]):
        assert error(h) < min(error(h * factor**step) for factor in (0.7, 0.93, 1.07, 1.5))


@pytest.mark.parametrize("rule", ["cv", "plugin", "silverman"])
@pytest.mark.parametrize("width", [1, 2])
def test_counts_equal_repeated_rows(rng, rule, width):
    x, y = noisy(rng, 120, width)
    counts, t = rng.integers(0, 4, 120), rng.random((5, width))
    stored = kernel_regression(x, y, rule, degree=1, weights=counts, weight_type="frequency")
    raw = kernel_regression(x.repeat(counts, axis=0), y.repeat(counts), rule, degree=1)
    assert_allclose(stored.bandwidth, raw.bandwidth, rtol=1e-4)
    assert stored.df == pytest.approx(raw.df, rel=1e-3)
    bands = (fit.confidence_band(t, simultaneous=True) for fit in (stored, raw))
    assert_allclose(*bands, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("rule", ["cv", "plugin"])
@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1e200, 0), (3600, 1.7e9)])
def test_rules_follow_the_units(rng, rule, width, scale, shift):
    x, y = noisy(rng, 150, width)
    weights = rng.uniform(1, 2, 150)
    plain = kernel_regression(x, y, rule, weights=weights)
    moved = kernel_regression(x * scale + shift, y * scale + shift, rule, weights=weights * scale)
    assert_allclose(moved.bandwidth, plain.bandwidth * scale, rtol=1e-3)


def test_the_plug_in_nears_the_asymptotic_bandwidth(rng):
    x, y = noisy(rng, 20_000)
    curvature = np.mean((36 * curve(x)) ** 2)
    best = (0.3**2 / (2 * np.sqrt(np.pi) * curvature * 20_000)) ** 0.2
    assert kernel_regression(x, y, "plugin", degree=1).bandwidth == pytest.approx(best, rel=0.12)


@pytest.mark.parametrize("rule", ["cv", "plugin"])
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("kind", ["outlier", "rounded", "clusters"])
def test_rules_survive_awkward_x(rng, kind, degree, kernel, rule):
    x = rng.random(800)
    x = x.round(1) if kind == "rounded" else x
    truth = curve(x)
    if kind == "outlier":
        x[0] = 1e6
    elif kind == "clusters":
        x[::2] += 1000
    y = truth + 0.3 * rng.normal(size=800)
    fit = kernel_regression(x, y, rule, degree=degree, kernel=kernel)
    assert np.sqrt(np.mean((fit.predict(x) - truth) ** 2)) < 0.1


@pytest.mark.parametrize("rule", ["cv", "plugin"])
def test_rules_can_separate_uneven_and_rare_levels(rng, rule):
    doses = np.repeat([0.01, 0.1, 1, 10, 100], 40)
    fit = kernel_regression(doses, np.log10(doses) + 0.1 * rng.normal(size=200), rule)
    assert_allclose(fit.predict(doses), np.log10(doses), atol=0.06)
    rare = np.arange(2000) < 20
    fit = kernel_regression(rare, 10 * rare + rng.normal(size=2000), rule)
    assert_allclose(fit.predict([0, 1]), [0, 10], atol=0.7)


@pytest.mark.parametrize("width", [1, 2])
def test_copies_of_rows_do_not_make_cross_validation_interpolate(rng, width):
    x, y = noisy(rng, 300, width)
    rows = rng.integers(300, size=300)
    fit = kernel_regression(x[rows], y[rows])
    assert np.sqrt(np.mean((fit.predict(x) - curve(x)) ** 2)) < 0.15
    twice = kernel_regression(np.vstack([x, x]), np.tile(y, 2))
    assert_allclose(twice.df, kernel_regression(x, y).df, rtol=0.02)


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("degree", [0, 1, 2])
def test_weights_of_any_span_give_finite_answers(rng, degree, width):
    x, y = noisy(rng, 80, width)
    fit = kernel_regression(x, y, 0.1, degree=degree, weights=10 ** rng.uniform(-300, 300, 80))
    assert 1 <= fit.df <= 80
    assert np.isfinite(fit.confidence_band(x)).all()


def test_cross_validation_smooths_an_irrelevant_column_away(rng):
    x, y = noisy(rng, 600, 2)
    useful, useless = kernel_regression(x, y).bandwidth
    assert useful < 0.06
    assert useless > 5 * useful


def test_a_subsample_serves_large_data_in_several_dimensions(rng, monkeypatch):
    x, y = noisy(rng, 3000, 2)
    y += np.cos(6 * x[:, 1])
    whole = kernel_regression(x, y).bandwidth
    monkeypatch.setattr("fastnp._smoothing.joint_search._BUDGET", 0)
    assert_allclose(kernel_regression(x, y).bandwidth, whole, rtol=0.25)
    monkeypatch.setattr("fastnp._smoothing.joint_search._FEWEST_ROWS", 1200)
    assert_allclose(kernel_regression(x, y).bandwidth, whole, rtol=0.02)


def test_noiseless_and_constant_y():
    assert_allclose(kernel_regression(X, X**2, degree=1).predict(X), X**2, atol=1e-3)
    for rule in ("cv", "plugin"):
        assert_allclose(kernel_regression(X, 0 * X + 4, rule).confidence_band(0.5), (4, 4))


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("degree", [0, 1, 2])
def test_one_huge_residual_does_not_drown_the_standard_errors(rng, degree, kernel):
    x, y = noisy(rng, 200)
    y[x.argmin()], t = 1e9, np.linspace(0, 1, 41)
    options = (0.05, degree, kernel)
    squares = oracle.left_out_residuals(x, y, *options) ** 2
    fit = kernel_regression(x, y, 0.05, degree=degree, kernel=kernel)
    expected = np.sqrt(oracle.smoother(x, t, *options) ** 2 @ squares)
    assert_allclose(fit.standard_error(t), expected, rtol=1e-3)


def test_standard_errors_follow_unequal_variance(rng):
    x, t = rng.random(20_000), np.array([0.1, 0.5, 0.9])
    fit = kernel_regression(x, curve(x) + x * rng.normal(size=x.size), 0.02, degree=1)
    truth = np.sqrt(oracle.smoother(x, t, 0.02, 1) ** 2 @ x**2)
    assert_allclose(fit.standard_error(t), truth, rtol=0.08)


@pytest.mark.parametrize("degree", [0, 1, 2])
def test_bands_cover_at_a_peak_and_along_the_curve(rng, degree):
    t = np.append(np.pi / 12, np.linspace(0.01, 0.99, 60))
    peak = whole = 0
    for _ in range(150):
        fit = kernel_regression(*noisy(rng, 600), 0.05, degree=degree)
        low, high = fit.confidence_band(t[0])
        peak += low <= 1 <= high
        low, high = fit.confidence_band(t, simultaneous=True)
        whole += ((low <= curve(t)) & (curve(t) <= high)).all()
    assert 135 <= peak < 150
    assert whole >= 138


def test_bands_widen_with_the_level_and_when_simultaneous():
    fit = kernel_regression(X, WAVE, 0.1)
    bands = [(0.8, False), (0.95, False), (0.95, True)]
    widths = [np.diff(fit.confidence_band(X, p, simultaneous=s), axis=0)[0] for p, s in bands]
    assert (np.diff(widths, axis=0) > 0).all()


@pytest.mark.parametrize("rule", ["cv", "plugin"])
def test_the_order_of_tied_rows_changes_nothing(rng, rule, monkeypatch):
    monkeypatch.setattr("fastnp._smoothing.joint_search._BUDGET", 0)
    x, y = noisy(rng, 2500, 2)
    x, weights = (40 * x).round(), rng.exponential(size=y.size)
    first, second = (
        kernel_regression(x[::step], y[::step], rule, weights=weights[::step]) for step in (1, -1)
    )
    np.testing.assert_equal(first.bandwidth, second.bandwidth)
    assert_allclose(first.confidence_band(x[:9]), second.confidence_band(x[:9]), atol=1e-7)


def test_a_band_keeps_to_the_scale_of_y_in_a_gap_and_on_ten_points(rng):
    engel = statsmodels.datasets.engel.load_pandas().data
    ten = np.arange(10.0), rng.random(10)
    for x, y in (engel.income, engel.foodexp), ten:
        low, high = kernel_regression(x, y).confidence_band(np.linspace(x.min(), x.max(), 200))
        assert (high - low < 2.5 * np.ptp(y)).all()


@pytest.mark.parametrize("degree", [0, 1])
def test_bands_cover_in_a_gap_and_past_the_data(rng, degree):
    t, held = np.array([-0.1, 0.45, 0.55, 0.65, 1.4]), []
    for _ in range(60):
        x = rng.random(300)
        x += 0.3 * (x > 0.4)
        fit = kernel_regression(x, 3 * x + 0.2 * rng.normal(size=300), 0.03, degree=degree)
        low, high = fit.confidence_band(t)
        held.append((low < 3 * t) & (3 * t < high))
        assert (high - low < 6).all()
    assert np.mean(held, axis=0).min() > 0.9


def test_a_band_for_a_share_stays_a_share_and_allows_for_unseen_events(rng):
    x, t = rng.random(400), np.linspace(-0.2, 1.2, 57)
    y = rng.random(400) < 0.5 * (x > 0.6)
    low, high = kernel_regression(x, y, 0.03).confidence_band(t)
    assert ((low >= 0) & (low + 0.02 < high) & (high <= 1)).all()
    coded = kernel_regression(x, 1 + 2 * y, 0.03).confidence_band(t)
    assert_allclose(coded, (1 + 2 * low, 1 + 2 * high), rtol=1e-6)


def test_a_band_reaches_further_towards_a_long_tail(rng):
    x, y = rng.random(300), rng.exponential(size=300)
    low, high = kernel_regression(x, y, 0.05).confidence_band(0.5)
    centre = kernel_regression(x, y, 0.05, degree=2).predict(0.5)
    assert high - centre > 1.1 * (centre - low)
    assert_allclose(kernel_regression(x, -y, 0.05).confidence_band(0.5), (-high, -low))
