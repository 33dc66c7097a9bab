import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import ndtr
from statsmodels import datasets

import fastnp as fnp
from tests.oracles import kernels as oracle
from tests.oracles.inputs import Z

BOUNDS = [(0, None), (None, 1), (0, 1)]
every_kernel = pytest.mark.parametrize("kernel", oracle.NAMES)


def mirrored(x, bounds, turns=12):
    """The data with its reflections, in rows."""
    low, high = bounds
    if low is None or high is None:
        return np.array([x, 2 * (high if low is None else low) - x])
    shifts = 2 * (high - low) * np.arange(-turns, turns + 1)[:, None]
    return np.concatenate([x + shifts, 2 * low - x + shifts])


def integral(density, low, high):
    nodes, weights = np.polynomial.legendre.leggauss(12)
    ends = np.clip(density._breaks(), low, high)
    halves = np.diff(ends)[:, None] / 2
    return (density.pdf(ends[:-1, None] + halves * (nodes + 1)) * halves * weights).sum()


@every_kernel
@pytest.mark.parametrize("shape", oracle.SHAPES)
def test_density_is_exact(kernel, shape, rng):
    x, h = oracle.awkward_samples(rng, 1000)[shape]
    t = np.append(x[:30], rng.choice(x, 100) + 3 * h * rng.standard_normal(100))
    expected = oracle.pdf(x, t, h, kernel)
    density = fnp.kde(x, h, kernel=kernel)
    found = density.pdf(t)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-11 * expected.max())
    assert (found >= 0).all()
    if kernel != "gaussian":
        assert (found[expected == 0] == 0).all()
        with np.errstate(divide="ignore"):
            np.testing.assert_allclose(density.logpdf(t), np.log(expected), atol=1e-7)


def test_real_data_agrees_with_scipy():
    income = datasets.engel.load_pandas().data["income"]
    density, t = fnp.kde(income), np.linspace(0, 5500, 60)
    theirs = stats.gaussian_kde(income, density.bandwidth / income.std())
    np.testing.assert_allclose(density.pdf(t), theirs(t), rtol=0, atol=1e-14)
    np.testing.assert_allclose(density.logpdf(t), theirs.logpdf(t), atol=1e-7)
    masses = [theirs.integrate_box_1d(-np.inf, end) for end in t]
    np.testing.assert_allclose(density.cdf(t), masses, atol=1e-11)


def test_known_values():
    assert fnp.kde([0, 10_000], 5000).pdf(0) == pytest.approx(4.5293e-5, rel=1e-4)
    assert fnp.kde([0, 0, 0, 0, 10], 1).pdf(13) == pytest.approx(0.000886, rel=1e-3)
    assert fnp.kde([-1, 0, 1], 1).sf(12) == pytest.approx(6.37e-29, rel=1e-3, abs=0)
    for constant in ([3], [3, 3, 3]):
        assert fnp.kde(constant, 2).pdf(4) == pytest.approx(stats.norm(3, 2).pdf(4))


def test_an_outlier_keeps_the_bandwidth_and_the_mass():
    density = fnp.kde(np.append(Z, 1e4), "sj")
    assert density.bandwidth == pytest.approx(0.281, rel=0.01)
    assert integral(density, -np.inf, np.inf) == pytest.approx(1, abs=1e-9)
    points, values = density.grid(512)
    assert np.trapezoid(values, points) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("shape", ["normal", "rounded", "outlier", "clusters", "timestamps"])
def test_far_tails_and_gaps(shape, rng):
    x, h = oracle.awkward_samples(rng, 3000)[shape]
    weights = rng.exponential(size=x.size) ** 4
    away = h * np.geomspace(0.1, 1e4, 40)
    t = np.concatenate([x.min() - away, np.median(x) + away, x.max() + away])
    density, u = fnp.kde(x, h, weights=weights), oracle.offsets(x, t, h)
    expected = oracle.gaussian_logpdf(x, t, h, weights)
    np.testing.assert_allclose(density.logpdf(t), expected, rtol=1e-14, atol=1e-7)
    for found, terms in ((density.cdf(t), ndtr(-u)), (density.sf(t), ndtr(u))):
        np.testing.assert_allclose(found, terms @ weights / weights.sum(), rtol=1e-7, atol=1e-300)


@every_kernel
@pytest.mark.parametrize("bounds", BOUNDS)
@pytest.mark.parametrize("h", [0.04, 0.7])
def test_bounds_reflect(kernel, bounds, h, rng):
    x, t = rng.beta(1, 2, 150), np.linspace(0, 1, 21)
    density, images = fnp.kde(x, h, kernel=kernel, bounds=bounds), mirrored(x, bounds)
    expected = oracle.pdf(images.ravel(), t, h, kernel) * len(images)
    np.testing.assert_allclose(density.pdf(t), expected, atol=1e-10)
    np.testing.assert_allclose(np.exp(density.logpdf(t)), expected, rtol=1e-7, atol=1e-30)
    assert integral(density, -np.inf, np.inf) == pytest.approx(1, abs=1e-9)
    outside = -1e-9 if bounds[0] == 0 else 1 + 1e-9
    assert density.pdf(outside) == 0
    assert density.logpdf(outside) == -np.inf
    assert density.confidence_band(outside) == (0, 0)


def test_no_dip_at_a_bound():
    flat = fnp.kde((np.arange(2000) + 0.5) / 2000, bounds=(0, 1))
    np.testing.assert_allclose(flat.pdf([0, 0.01, 0.5, 1]), 1, atol=1e-6)
    assert fnp.kde([0.2], 1e6, bounds=(0, 2)).pdf(1.9) == pytest.approx(0.5)


def test_far_tail_between_bounds():
    x, t = np.array([0.0, 0.001]), np.array([0.5, 0.999, 1.0])
    images = mirrored(x, (0, 1))
    expected = oracle.gaussian_logpdf(images.ravel(), t, 0.01) + np.log(len(images))
    np.testing.assert_allclose(fnp.kde(x, 0.01, bounds=(0, 1)).logpdf(t), expected, atol=1e-7)


@every_kernel
@pytest.mark.parametrize(
    "options", [{}, {"scale": "log"}, {"scale": "log", "bounds": (0, 1)}]
    + [{"bounds": bounds} for bounds in BOUNDS],
)  # fmt: skip
def test_tails_quantiles_and_draws_follow_the_density(kernel, options, rng):
    x, weights = rng.beta(1, 2, 200), rng.exponential(size=200)
    density = fnp.kde(x, 0.15, kernel=kernel, weights=weights, **options)
    t = np.array([0.01, 0.3, 0.95])
    below = [integral(density, -np.inf, end) for end in t]
    np.testing.assert_allclose(density.cdf(t), below, atol=1e-9)
    np.testing.assert_allclose(density.sf(t), 1 - density.cdf(t), atol=1e-12)
    levels = np.array([1e-9, 0.01, 0.3, 0.5, 0.8, 1 - 1e-9])
    np.testing.assert_allclose(density.cdf(density.quantile(levels)), levels, atol=1e-10)
    assert tuple(density.quantile([0, 1])) == density._support
    assert stats.kstest(density.sample(4000, rng=rng), density.cdf).pvalue > 1e-4


def test_quantiles_in_far_tails_and_across_gaps():
    levels = np.array([1e-300, 1e-40, 0.2, 1 - 1e-15])
    expected = stats.norm(5, 2).ppf(levels)
    np.testing.assert_allclose(fnp.kde([5], 2).quantile(levels), expected, rtol=1e-8)
    apart = fnp.kde([0, 100], 1, kernel="uniform")
    np.testing.assert_allclose(apart.quantile([0.25, 0.5, 0.75]), [0, 3**0.5, 100], atol=1e-9)


def test_log_scale_is_a_mixture_of_lognormals(rng):
    x, t = rng.lognormal(0, 2, 50), np.array([-1, 0, 1e-30, 0.1, 7, 1e9])
    density, parts = fnp.kde(x, 0.5, scale="log"), stats.lognorm(0.5, scale=x[:, None])
    np.testing.assert_allclose(density.pdf(t), parts.pdf(t).mean(axis=0), atol=1e-11)
    expected = np.logaddexp.reduce(parts.logpdf(t)) - np.log(50)
    np.testing.assert_allclose(density.logpdf(t), expected, atol=1e-7)
    assert fnp.kde(x, scale="log").bandwidth == fnp.kde(np.log(x)).bandwidth


@pytest.mark.parametrize("options", [{}, {"bounds": (0, 40)}, {"scale": "log"}])
def test_grid_holds_the_mass(options, rng):
    density = fnp.kde(rng.gamma(2, size=500), **options)
    points, values = density.grid(400)
    steps = np.diff(np.log(points) if "scale" in options else points)
    np.testing.assert_allclose(steps, steps[0])
    np.testing.assert_allclose(values, density.pdf(points), atol=1e-12)
    assert np.trapezoid(values, points) == pytest.approx(1, abs=1e-3)


@every_kernel
@pytest.mark.parametrize("weight_type", ["sampling", "frequency"])
def test_standard_error_is_that_of_a_mean_of_kernels(kernel, weight_type, rng):
    x, weights, t = rng.standard_normal(300), rng.integers(1, 9, 300), np.linspace(-2, 2, 9)
    density = fnp.kde(x, 0.3, kernel=kernel, weights=weights, weight_type=weight_type)
    deviations = oracle.kernel(kernel, oracle.offsets(x, t, 0.3)) / 0.3 - density.pdf(t)[:, None]
    variance = deviations**2 @ weights ** (2 if weight_type == "sampling" else 1)
    np.testing.assert_allclose(density.standard_error(t), variance**0.5 / weights.sum(), rtol=1e-8)


@every_kernel
def test_standard_error_beside_a_bound(kernel):
    x, t = (np.arange(4000) + 0.5) / 4000, np.array([0, 0.02, 0.05, 0.5, 0.97])
    terms = sum(oracle.kernel(kernel, oracle.offsets(row, t, 0.05)) for row in (x, -x, 2 - x))
    found = fnp.kde(x, 0.05, kernel=kernel, bounds=(0, 1)).standard_error(t)
    np.testing.assert_allclose(found, terms.std(axis=1) / 0.05 / 4000**0.5, rtol=0.01)


@every_kernel
def test_band_holds_the_truth_where_smoothing_is_biased(kernel):
    levels = (np.arange(40_000) + 0.5) / 40_000
    for truth, bounds in ((stats.norm, None), (stats.expon, (0, None))):
        density = fnp.kde(truth.ppf(levels), 0.3, kernel=kernel, bounds=bounds)
        assert truth.pdf(0) - density.pdf(0) > 4 * density.standard_error(0)
        t = np.array([0, 0.2, 1, 3])
        low, high = density.confidence_band(t)
        assert ((low < truth.pdf(t)) & (truth.pdf(t) < high)).all()
        assert (high - low < 0.35 * truth.pdf(0)).all()
        wider = density.confidence_band(t, simultaneous=True)
        assert ((wider.low <= low) & (high < wider.high)).all()


def test_counts_equal_the_raw_data(rng):
    raw = np.round(rng.lognormal(4, 0.6, 1_000_000))
    values, counts = np.unique(raw, return_counts=True)
    whole, stored = fnp.kde(raw), fnp.kde(values, weights=counts, weight_type="frequency")
    assert stored.bandwidth == pytest.approx(whole.bandwidth, rel=1e-8)
    t = np.array([20, 50, 300])
    for simultaneous in (False, True):
        bands = (one.confidence_band(t, simultaneous=simultaneous) for one in (stored, whole))
        np.testing.assert_allclose(*bands, rtol=1e-7)


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
@pytest.mark.parametrize("options", [{}, {"bounds": (0, 9)}, {"scale": "log"}])
def test_queries_keep_their_shape_and_nan(kernel, options, rng):
    density = fnp.kde(rng.uniform(1, 8, 100), kernel=kernel, **options)
    t = [np.nan, -np.inf, np.inf]
    limits = {"pdf": [0, 0], "logpdf": [-np.inf] * 2, "cdf": [0, 1], "sf": [1, 0]}
    for name, expected in (limits | {"standard_error": [0, 0]}).items():
        method = getattr(density, name)
        np.testing.assert_array_equal(method(t), [np.nan, *expected])
        assert isinstance(method(2), float)
        assert method(np.ones((2, 3))).shape == (2, 3)
        assert method([]).shape == (0,)
    assert np.isnan(density.quantile(np.nan))
    assert np.isnan(density.confidence_band(t)).tolist() == [[True, False, False]] * 2


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_result_owns_its_data_and_pickles(kernel, rng, ax):
    x = rng.standard_normal(200)
    density = fnp.kde(x, 0.3, kernel=kernel)
    expected = oracle.pdf(x, [0.5], 0.3, kernel)[0]
    x[:] = 0
    assert density.pdf(0.5) == pytest.approx(expected)
    band = density.confidence_band(0.5)
    assert pickle.loads(pickle.dumps(density)).confidence_band(0.5) == band
    assert repr(density) == f"KDE(n=200, kernel='{kernel}', bandwidth=0.3)"
    assert density.plot(ax).get_ylabel() == "density"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bandwidth": 0}, "bandwidth must be positive"),
        ({"bandwidth": np.nan}, "bandwidth must be a finite"),
        ({"bandwidth": "cv"}, "bandwidth must be one of"),
        ({"bandwidth": [1, 2]}, "bandwidth must be a rule"),
        ({"bandwidth": [[-1]]}, "positive definite"),
        ({"bandwidth": 1e-320}, "rescale x"),
        ({"kernel": "cosine"}, "kernel must be one of"),
        ({"bounds": (1, 0)}, "bounds must be a pair"),
        ({"bounds": (np.nan, 9)}, "bounds must be a pair"),
        ({"bounds": (1, None)}, "outside bounds"),
        ({"bounds": (0, 2), "bandwidth": 1e9, "kernel": "uniform"}, "far wider than bounds"),
        ({"scale": "log"}, "x must be positive"),
        ({"scale": "sqrt"}, "scale must be one of"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fnp.kde([0, 1, 2], **options)


def test_absurd_sizes_are_refused():
    density = fnp.kde([0, 1, 2])
    for method in (density.sample, density.grid):
        with pytest.raises(ValueError, match="size needs"):
            method(10**13)


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=60),
    st.sampled_from(["auto", "isj", "lscv", "mlcv", "scott", 1.0]),
    st.sampled_from(oracle.NAMES),
)
def test_any_finite_data_gives_a_distribution_or_a_clear_error(x, bandwidth, kernel):
    try:
        density = fnp.kde(x, bandwidth, kernel=kernel)
    except ValueError as error:
        assert "bandwidth" in str(error)  # noqa: PT017
        return
    points, values = density.grid(40)
    assert np.isfinite(points).all()
    assert (values >= 0).all()
    assert (np.diff(density.cdf(points)) > -1e-10).all()
    assert np.isfinite(density.logpdf(x)).all()
    assert np.isfinite(density.confidence_band(x, simultaneous=True)).all()
    lower, upper = density.quantile([0.1, 0.9])
    assert lower <= upper


def test_rounding_does_not_pile_up_over_a_million_near_ties(rng):
    x = 0.3 + 1e-10 * rng.standard_normal(1_000_000)
    density = fnp.kde(x, 1.0, kernel="tricube", weights=np.full(x.size, 0.1))
    for first in (-4.9, -2.0, 0.5):
        t = first + np.linspace(0, 40, 81)
        expected = oracle.kernel("tricube", t - x.mean())
        np.testing.assert_allclose(density.pdf(t), expected, rtol=0, atol=1e-11)


def test_bounds_are_exact_on_the_log_scale(rng):
    for low, high in rng.random((20, 2)) + np.array([0, 7]):
        density = fnp.kde([low, 3, high], 0.5, scale="log", bounds=(low, high))
        outside = np.nextafter([low, high], [0, 9])
        assert (density.pdf([low, high]) > 0).all()
        assert density.pdf(outside).tolist() == [0, 0]
        assert density.logpdf(outside).tolist() == [-np.inf, -np.inf]
        assert density.quantile([0, 1]).tolist() == [low, high]


@pytest.mark.parametrize("scale", ["linear", "log"])
@pytest.mark.parametrize("width", [1, 2])
def test_float32_values_at_the_bounds_are_inside(width, scale):
    exact = np.array([[0.7, 0.8, 1.1]] * width).T
    x = exact.astype(np.float32)
    assert x.min() < np.float64(0.7) < np.float64(1.1) < x.max()
    density, clean = (fnp.kde(v, 0.1, bounds=(0.7, 1.1), scale=scale) for v in (x, exact))
    np.testing.assert_allclose(density.pdf(x), clean.pdf(exact), rtol=1e-5)
    for values in (density.sample(100, rng=0), density.grid()[0]):
        assert 0.7 <= values.min() < values.max() <= 1.1
    assert not density.pdf(x + 0.41).any()
    with pytest.raises(ValueError, match="outside bounds"):
        fnp.kde(x, bounds=(0.7, 1.09999))


def test_a_sum_that_rounds_past_a_bound_is_inside():
    density = fnp.kde([0.1, 0.2, 0.1 + 0.2], bounds=(0, 0.3))
    assert density.cdf(0.3) == 1
    assert density.pdf(0.1 + 0.2) == density.pdf(0.3) > 0


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("n", [300, 20_000])
def test_a_default_grid_holds_the_mass_of_awkward_data(rng, n, kernel):
    coded = np.where(rng.random(n) < 0.1, 999_999_999, rng.integers(18, 90, n))
    for x, options in (
        (rng.standard_cauchy(n), {}),
        (rng.lognormal(0, 3, n), {}),
        (rng.lognormal(0, 3, n), {"scale": "log"}),
        (rng.pareto(1, n), {"bounds": (0, None)}),
        (coded, {}),
        (coded, {"scale": "log"}),
    ):
        density = fnp.kde(x, kernel=kernel, **options)
        points, values = density.grid()
        assert points.size == 512
        assert (np.diff(points) > 0).all()
        assert np.trapezoid(values, points) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("kernel", ["gaussian", "uniform", "biweight"])
@pytest.mark.parametrize("weight", [1, 0.01, 0.1, 1 / 3])
def test_rounding_carries_no_quantile_across_a_gap(kernel, weight):
    x, levels = np.arange(1.0, 101), np.arange(1, 100) / 100
    found = fnp.kde(x, 0.001, kernel=kernel, weights=np.full(100, weight)).quantile(levels)
    np.testing.assert_allclose(found, x[:-1], atol=0.01)
    np.testing.assert_allclose(found, fnp.kde(x, 0.001, kernel=kernel).quantile(levels), atol=1e-6)


@pytest.mark.parametrize("bandwidth", ["auto", "lscv", 0.3, np.eye(2)])
@pytest.mark.parametrize("shape", [(1, 500), (2, 30), (2, 100_000), (12, 1000)])
def test_scipys_layout_is_refused(rng, shape, bandwidth):
    with pytest.raises(ValueError, match=r"transpose, x\.T"):
        fnp.kde(rng.normal(size=shape), bandwidth)


def test_wide_data_that_is_meant_and_swapped_queries(rng):
    x = rng.normal(size=(3, 50))
    assert np.isfinite(fnp.kde(x, np.ones(50)).logpdf(x)).all()
    assert fnp.kde(rng.normal(size=(50, 768)), 1.0).bandwidth.size == 768
    with pytest.raises(ValueError, match=r"transpose, t\.T"):
        fnp.kde(x.T).pdf(x)


def test_a_log_scale_grid_is_the_density_at_the_edges_of_a_uniform_kernel(rng):
    for x in rng.lognormal(size=(30, 5)):
        density = fnp.kde(x, 0.3, kernel="uniform", scale="log")
        points, values = density.grid()
        np.testing.assert_allclose(values, density.pdf(points))
