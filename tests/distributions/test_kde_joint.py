"""Kernel densities in several dimensions."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastnp import kde
from fastnp._distributions import kde_grid
from tests.oracles import kernel_regression as oracle

RULES = ("auto", "sj", "isj", "silverman", "scott", "lscv", "mlcv")
MATRIX = np.array([[0.09, -0.1], [-0.1, 0.25]])


def mass(points, values, size):
    points, values = points.reshape(size, size, 2), values.reshape(size, size)
    return np.trapezoid(np.trapezoid(values, points[0, :, 1]), points[:, 0, 0])


@pytest.mark.parametrize("width", [2, 3, 7])
@pytest.mark.parametrize("kernel", oracle.KERNELS)
def test_matches_the_direct_sum(rng, kernel, width):
    x, t = rng.standard_t(2, (1500, width)), 1.5 * rng.normal(size=(60, width))
    h, weights = np.linspace(0.1, 0.2, width) * width, rng.exponential(size=1500)
    density = kde(x, h, kernel=kernel, weights=weights)
    expected = oracle.log_density(x, t, h, kernel, weights)
    assert_allclose(density.pdf(t), np.exp(expected), rtol=1e-10)
    assert_allclose(density.logpdf(t), expected, atol=1e-10)


@pytest.mark.parametrize("bandwidth", [0.2, MATRIX])
@pytest.mark.parametrize("distance", [30, 3000])
def test_log_density_far_from_the_data(rng, bandwidth, distance):
    x, angles = rng.normal(size=(1000, 2)), np.arange(12)
    t = (3 + 0.2 * distance) * np.column_stack([np.cos(angles), np.sin(angles)])
    assert_allclose(kde(x, bandwidth).logpdf(t), oracle.log_density(x, t, bandwidth), rtol=1e-12)


def test_a_covariance_matrix_on_real_data_against_scipy():
    engel = sm.datasets.engel.load_pandas().data
    theirs = scipy.stats.gaussian_kde(engel.T)
    ours = kde(engel, theirs.covariance)
    assert_allclose(ours.pdf(engel[["foodexp", "income"]]), theirs(engel.T), rtol=1e-10)


def test_one_point_and_a_constant_column():
    assert kde([[1, 2]], 1.0).pdf([1, 2]) == pytest.approx(1 / (2 * np.pi))
    x = pd.DataFrame({"a": [0, 1, 3], "b": [5, 5, 5]})
    expected = kde(x.a, 0.5).pdf(1) / np.sqrt(2 * np.pi)
    assert kde(x, [0.5, 1]).pdf([1, 5]) == pytest.approx(expected)
    with pytest.raises(ValueError, match="column 'b' of x has only one distinct value"):
        kde(x)


def test_distances_whose_squares_overflow(rng):
    x = 1e200 * rng.normal(size=(500, 2))
    assert_allclose(kde(x, 1.0).pdf(x), 1 / (2 * np.pi * 500))
    assert not kde(x, 1.0).pdf(x / 2).any()


@pytest.mark.parametrize("bandwidth", [0.3, MATRIX])
def test_missing_and_infinite_queries(rng, bandwidth):
    density = kde(rng.normal(size=(300, 2)), bandwidth)
    t = [[np.nan, 0], [np.inf, 0], [1e308, -1e308], [np.inf, np.nan]]
    np.testing.assert_equal(density.pdf(t), [np.nan, 0, 0, np.nan])
    np.testing.assert_equal(density.standard_error(t), [np.nan, 0, 0, np.nan])
    assert density.pdf(np.zeros((4, 3, 2))).shape == (4, 3)
    assert density.pdf(np.zeros((0, 2))).shape == (0,)


@pytest.mark.parametrize("h", [0.05, 0.9])
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "uniform"])
def test_bounds_reflect_each_kernel(rng, kernel, h):
    x, t = rng.random((200, 2)), np.vstack([rng.random((20, 2)), [0, 0], [1, 3]])
    density = kde(x, h, kernel=kernel, bounds=[(0, 1), (0, None)])
    kernels = sum(
        np.exp(oracle.log_kernels(x * [first, second] + [shift, 0], t, h, kernel))
        for first, second, shift in itertools.product((1, -1), (1, -1), range(-12, 13, 2))
    )
    assert_allclose(density.pdf(t), kernels.mean(axis=1), rtol=1e-9)
    assert_allclose(density.standard_error(t), kernels.std(axis=1) / np.sqrt(200), rtol=1e-7)
    assert not density.pdf([[-0.01, 0.5], [1.01, 0.5], [0.5, -0.01]]).any()


def test_the_log_scale(rng):
    x = np.column_stack([rng.lognormal(size=500), rng.normal(size=500)])
    logs = np.column_stack([np.log(x[:, 0]), x[:, 1]])
    density, plain = kde(x, scale=["log", "linear"]), kde(logs)
    assert_allclose(density.bandwidth, plain.bandwidth)
    assert_allclose(density.pdf(x), plain.pdf(logs) / x[:, 0])
    assert_allclose(density.standard_error(x), plain.standard_error(logs) / x[:, 0])
    assert not density.pdf([[0, 0], [-1, 0]]).any()
    assert mass(*density.grid(200), 200) == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"bandwidth": MATRIX},
        {"bandwidth": [0.2, 0.4], "kernel": "triangular"},
        {"bandwidth": 0.4, "bounds": (0, 3)},
        {"bandwidth": 0.2, "scale": "log"},
    ],
)
def test_draws_follow_the_density(options):
    density = kde([[0.2, 1], [1, 2.5], [2, 0.5]], weights=[1, 2, 5], **options)
    draws, (points, values) = density.sample(200_000, rng=1), density.grid(300)
    assert mass(points, values, 300) == pytest.approx(1, abs=1e-3)
    for moment in oracle.design(np.vstack([points, draws]), 2).T:
        expected = mass(points, values * moment[: len(points)], 300)
        assert moment[len(points) :].mean() == pytest.approx(expected, rel=0.015)
    np.testing.assert_equal(density.sample(5, rng=2), density.sample(5, rng=2))


@pytest.mark.parametrize(
    ("width", "options"),
    [
        (2, {"bandwidth": [0.2, 0.1]}),
        (2, {"bandwidth": MATRIX}),
        (2, {"bandwidth": 0.3, "bounds": (0, None)}),
        (2, {"bandwidth": 0.3, "kernel": "uniform"}),
        (3, {"bandwidth": 0.3}),
    ],
)
@pytest.mark.parametrize("offset", [0.0, 0.013, 0.03, 0.043, 0.06])
def test_the_grid_is_within_a_thousandth_of_the_peak(rng, width, options, offset):
    # Nearly all the mass at one point, the worst case for binning.
    x = np.vstack([np.zeros(width), np.full((3000, width), 0.6 + offset), rng.random((9, width))])
    density = kde(x, weights=rng.random(len(x)), **options)
    points, values = density.grid([40, 30, 20][:width])
    assert points.shape == ([1200, 24000][width - 2], width)
    assert_allclose(values, density.pdf(points), atol=1e-3 * values.max(), rtol=0)
    assert values.min() >= 0


@pytest.mark.parametrize("width", [2, 3])
@pytest.mark.parametrize("kind", ["heavy", "bounded", "hollow"])
def test_a_grid_bins_the_bulk_and_adds_the_rest(rng, kind, width):
    x, bounds = rng.standard_cauchy((600, width)), None
    if kind == "bounded":
        x, bounds = np.abs(x), (0, None)
    if kind == "hollow":  # no row is near the medians of all the columns
        centres = np.array([[0.0, 500, 0], [500, 0, 0], [-500, -500, 0]])
        x = centres[rng.integers(3, size=600), :width]
        x += rng.normal(size=x.shape)
    for weights in (None, rng.exponential(size=600)):
        density = kde(x, 0.3, bounds=bounds, weights=weights)
        points, values = density.grid([40, 33, 32][:width])
        assert_allclose(values, density.pdf(points), atol=1e-3 * values.max(), rtol=0)


def test_the_grid_follows_the_mass_past_an_outlier(rng):
    x = np.vstack([rng.normal(size=(2000, 2)), [1e6, -1e6]])
    points, values = kde(x).grid(64)
    assert values.max() == pytest.approx(1 / (2 * np.pi), rel=0.2)
    assert points.max() > 1e5


@pytest.mark.parametrize("rule", RULES)
def test_rules_follow_units_and_counts(rng, rule):
    x, counts = rng.normal(size=(200, 2)) @ [[1, 0.5], [0, 1]], rng.integers(0, 4, 200)
    h = kde(x, rule).bandwidth
    assert ((h > 0.15) & (h < 0.7)).all()
    moved = kde(x * [1e-9, 1e4] + [0, 1.7e9], rule, weights=np.full(200, 1e-3))
    assert_allclose(moved.bandwidth, h * [1e-9, 1e4], rtol=1e-3)
    stored = kde(x, rule, weights=counts, weight_type="frequency")
    raw = kde(x.repeat(counts, axis=0), rule)
    assert_allclose(stored.bandwidth, raw.bandwidth, rtol=1e-3)
    assert_allclose(stored.standard_error(x[:5]), raw.standard_error(x[:5]), rtol=1e-2)


@pytest.mark.parametrize("rule", RULES)
def test_rules_survive_outliers_and_rounding(rng, rule):
    x = rng.normal(size=(500, 2))
    h = kde(x, rule).bandwidth
    assert_allclose(kde(np.vstack([x, [1e6, 1e6]]), rule).bandwidth, h, rtol=0.1)
    assert (kde(x.round(), rule).bandwidth > 0.2).all()


def test_cross_validation_finds_the_best_score(rng):
    x = rng.normal(size=(150, 2)) * [1, 3]

    def left_out(h):
        kernels = np.exp(oracle.log_kernels(x, x, h))
        return (kernels.sum(axis=1) - kernels.diagonal()) / 149

    def squared_error(h):
        return np.exp(oracle.log_kernels(x, x, np.sqrt(2) * h)).mean() - 2 * left_out(h).mean()

    for rule, score in (("mlcv", lambda h: -np.log(left_out(h)).sum()), ("lscv", squared_error)):
        h = kde(x, rule).bandwidth
        assert score(h) < min(map(score, h * np.exp(0.05 * np.vstack([np.eye(2), -np.eye(2)]))))


@pytest.mark.parametrize("kind", ["ridge", "modes"])
def test_the_default_sees_what_a_rule_of_thumb_misses(rng, kind):
    covariance = [[1, 0.97], [0.97, 1]] if kind == "ridge" else np.eye(2)
    means = [[0, 0]] if kind == "ridge" else [[0, 0], [12, 12]]
    parts = [scipy.stats.multivariate_normal(mean, covariance) for mean in means]
    x = np.vstack([part.rvs(1000, random_state=rng) for part in parts])

    def error(rule):
        points, values = kde(x, rule).grid(150)
        return mass(points, (values - np.mean([p.pdf(points) for p in parts], axis=0)) ** 2, 150)

    assert error("auto") < error("scott") / 2


@given(st.integers(0, 2**32), st.sampled_from([1e-140, 1e-9, 1e9, 1e140]))
def test_follows_the_units_and_ignores_the_order(seed, scale):
    rng = np.random.default_rng(seed)
    x, t = rng.normal(size=(rng.integers(1, 600), 2)).round(1), 3 * rng.normal(size=(9, 2))
    moved = kde(rng.permutation(x) * scale, 0.1 * scale).logpdf(t * scale)
    assert_allclose(moved + 2 * np.log(scale), oracle.log_density(x, t, 0.1), atol=1e-9)


def test_threads_change_no_bit(rng, same_bits_on_any_threads):
    x = rng.normal(size=(50_000, 2))
    same_bits_on_any_threads(lambda: (kde(x, 0.5).pdf(x[:99]), kde(x, 0.5).grid(20)))


@pytest.mark.parametrize("width", [2, 3])
@pytest.mark.parametrize("weighted", [False, True])
def test_threads_that_share_a_lattice_change_no_bit(rng, monkeypatch, width, weighted):
    x = rng.random((100_000, width)) * [30, 1, 1][:width]
    fit = kde(x, 0.5, weights=rng.random(len(x)) if weighted else None)
    grids = []
    for threads in (1, 24, 64, 1024):
        monkeypatch.setattr(kde_grid, "free_threads", lambda threads=threads: threads)
        grids.append(fit.grid(20)[1])
    assert all(np.array_equal(each, grids[0]) for each in grids)


def test_bad_options_are_named(rng):
    x = rng.normal(size=(30, 2))
    for options, message in (
        ({"bounds": (0, None)}, "outside bounds"),
        ({"bounds": [(-9, 9)] * 3}, "bounds must be given once"),
        ({"bounds": (-9, 9), "bandwidth": MATRIX}, "bounds need a bandwidth"),
        ({"scale": "log"}, "must be positive"),
        ({"bandwidth": [1, 2, 3]}, "bandwidth"),
    ):
        with pytest.raises(ValueError, match=message):
            kde(x, **options)
    with pytest.raises(ValueError, match="fewer points"):
        kde(x).grid(10**7)


@pytest.mark.parametrize("width", [2, 3])
def test_plot_and_pickle(rng, ax, width):
    x = pd.DataFrame(rng.normal(size=(99, width)), columns=list("abc")[:width])
    density = kde(x, bounds=(-9, None))
    assert density.plot(ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")
    np.testing.assert_equal(pickle.loads(pickle.dumps(density)).pdf(x), density.pdf(x))


@pytest.mark.parametrize("rule", ["auto", "lscv", "mlcv"])
def test_rules_do_not_show_the_rounding(rng, rule):
    x = rng.normal(size=(3000, 2))
    x[:, 0] = x[:, 0].round()
    assert 0.5 <= kde(x, rule).bandwidth[0] < 0.7


def test_copies_of_rows_do_not_collapse_cross_validation(rng):
    x = rng.normal(size=(500, 2))
    assert (kde(x[rng.integers(500, size=500)], "lscv").bandwidth > 0.2).all()


@pytest.mark.parametrize("kernel", ["epanechnikov", "uniform", "tricube"])
@pytest.mark.parametrize("size", [(31, 17), (9, 12, 7)])
@pytest.mark.parametrize("outlier", [0, 1e7])
def test_a_compact_kernel_on_a_grid_is_exact(rng, outlier, size, kernel):
    x, weights = rng.normal(size=(2000, len(size))), rng.exponential(size=2000)
    x[0, 0] = outlier
    points, values = kde(x, 0.3, kernel=kernel, weights=weights).grid(size)
    expected = kde(x, 0.3, kernel=kernel, weights=weights).pdf(points)
    assert_allclose(values, expected, rtol=1e-10, atol=1e-15)


@pytest.mark.parametrize("h", [0.3, 1, 2, 3.5, 10])
@pytest.mark.parametrize("shape", [[1, 1], [1, 1, 1], [[1, 0.6], [0.6, 1]], [[1, -0.6], [-0.6, 1]]])
def test_a_log_scale_grid_is_within_a_thousandth_of_the_peak_in_units_of_x(rng, h, shape):
    bandwidth, width = np.multiply(shape, h ** np.ndim(shape)), len(shape)
    for offset in (0.04, 0.13, 0.4):
        logs = np.vstack([np.zeros(width), np.full((3000, width), offset * h)])
        for scale in ("log", ["log"] + ["linear"] * (width - 1)):
            density = kde(np.exp(logs), bandwidth, scale=scale)
            points, values = density.grid(36 // width)
            assert_allclose(values, density.pdf(points), atol=1e-3 * values.max(), rtol=0)


@pytest.mark.parametrize("width", [2, 3])
@pytest.mark.parametrize("kind", ["heavy", "skewed", "log", "bounded", "coded"])
def test_a_default_grid_holds_the_mass(rng, kind, width):
    x = rng.lognormal(0, 1.5, (500, width))
    if kind == "heavy":
        x = rng.standard_cauchy(x.shape)
    if kind == "coded":
        x[rng.random(x.shape) < 0.05] = 999_999_999
    options = {"log": {"scale": "log"}, "bounded": {"bounds": (0, None)}}.get(kind, {})
    points, values = kde(x, **options).grid()
    axes = [np.unique(column) for column in points.T]
    total = values.reshape([axis.size for axis in axes])
    for axis in reversed(axes):
        total = np.trapezoid(total, axis)
    assert total == pytest.approx(1, abs=0.01)


def test_a_default_grid_that_cannot_hold_the_mass_says_so(rng):
    with pytest.warns(RuntimeWarning, match="integrates to"):
        kde(rng.standard_cauchy((50, 12))).grid()


def test_a_column_constant_but_for_rounding_is_constant(rng):
    x = np.column_stack([rng.normal(size=100), np.resize([0.3, 0.1 + 0.2], 100)])
    for data in (x, x[:, 1]):
        with pytest.raises(ValueError, match="only one distinct value"):
            kde(data)


def test_a_subsample_of_tied_weighted_rows_ignores_their_order(rng, monkeypatch):
    monkeypatch.setattr("fastnp._smoothing.joint_search._BUDGET", 0)
    x, weights = rng.normal(size=(1500, 2)).round(1), rng.exponential(size=1500)
    first, second = (kde(x[::step], "mlcv", weights=weights[::step]) for step in (1, -1))
    assert_allclose(first.bandwidth, second.bandwidth, rtol=1e-6)


@pytest.mark.parametrize(
    "entries", [(1, 0.5, 0.4, 1), (1, 1, 1, 1), (1, 2, 2, 1), (np.inf, 0, 0, 1), (1, 0, np.nan, 1)]
)
def test_a_matrix_that_is_no_covariance_is_refused(entries):
    with pytest.raises(ValueError, match="symmetric and positive definite"):
        kde(np.eye(2), np.reshape(entries, (2, 2)))
