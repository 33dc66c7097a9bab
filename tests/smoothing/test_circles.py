"""`period=`, against sums over every row in every cycle."""

import pickle

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

import fastnp as fnp
from fastnp._smoothing.bandwidth import RULES
from fastnp._smoothing.circle import CirclePairs
from fastnp._smoothing.kernels import GAUSSIAN, KERNELS
from fastnp._smoothing.points import Points

CYCLES = 360.0 * np.arange(-12, 13)
T = np.array([0.0, 3.0, 100.0, 181.0, 359.0, 360.0])
WIDTHS = [
    ("gaussian", 12),
    ("gaussian", 55),
    ("gaussian", 200),
    ("biweight", 40),
    ("biweight", 150),
]


def bearings(rng, n=120):
    x = np.degrees(np.append(rng.vonmises(0.1, 3, n - n // 3), rng.uniform(0, 7, n // 3))) % 360
    return x, np.cos(np.radians(x - 30)) + rng.normal(0, 0.3, n), rng.uniform(0.5, 2, n)


def offsets(x, t, h):
    """In bandwidths, as (query, row, cycle)."""
    return (x[:, None] + CYCLES - t[:, None, None]) / h


def smoother_weights(x, w, t, h, kernel, degree, other=1.0):
    u = offsets(x, t, h)
    terms = u[..., None] ** np.arange(degree + 1)
    weighted = (KERNELS[kernel](u) * (w * other)[..., None])[..., None] * terms
    gram = np.einsum("qika,qikb->qab", weighted, terms)
    return np.einsum("qa,qika->qi", np.linalg.inv(gram)[:, 0], weighted)


@pytest.mark.parametrize(("kernel", "h"), WIDTHS)
def test_a_density_is_the_wrapped_sum_in_every_method(rng, kernel, h):
    x, _, w = bearings(rng)
    fit = fnp.kde(x + rng.choice(CYCLES, x.size), h, kernel=kernel, period=360, weights=w)
    fit = pickle.loads(pickle.dumps(fit))
    shape, shares, u = KERNELS[kernel], w / w.sum(), offsets(x, T, h)
    terms = shape(u).sum(axis=2) / h
    density = terms @ shares
    assert_allclose(fit.pdf(T), density, rtol=1e-8)
    assert_allclose(fit.logpdf(T - 720), np.log(density), atol=1e-6)
    assert_allclose(fit.standard_error(T) ** 2, (terms.T - density).T ** 2 @ shares**2, rtol=1e-5)

    m2, m4 = shape.moment(2), shape.moment(4)
    terms = ((m4 - m2 * u**2) / (m4 - m2**2) * shape(u)).sum(axis=2) / h
    centre = terms @ shares
    errors = np.sqrt((terms.T - centre).T ** 2 @ shares**2)
    # Both ends move up by an amount that fades with the level, which leaves the error.
    low, high = fit.confidence_band(T, 1e-4)
    seen, critical = centre > errors, scipy.stats.norm.isf((1 - 1e-4) / 2)
    assert_allclose((high + low)[seen] / 2, centre[seen], rtol=1e-6)
    assert_allclose((high - low)[seen] / 2, critical * errors[seen], rtol=1e-4)

    t, values = fit.grid(20_001)
    mass = scipy.integrate.cumulative_simpson(values, x=t, initial=0)
    assert (t[0], t[-1]) == (0, 360)
    assert_allclose(fit.cdf(t), mass, atol=1e-8)
    assert_allclose(fit.sf(t), 1 - mass, atol=1e-8)
    levels = np.array([0, 1e-6, 0.1, 0.5, 0.97, 1])
    assert_allclose(fit.cdf(fit.quantile(levels)), levels, atol=1e-9)
    assert scipy.stats.kstest(fit.sample(5000, rng=1), fit.cdf).pvalue > 1e-3
    flat = scipy.stats.uniform(0, 360)
    entropy = scipy.integrate.simpson(values * np.log(values * 360), x=t)
    assert fnp.relative_entropy(fit, flat) == pytest.approx(entropy, rel=1e-5, abs=1e-12)


@pytest.mark.parametrize(("kernel", "h"), WIDTHS)
def test_a_joint_density_wraps_only_the_columns_with_a_period(rng, kernel, h):
    x, _, w = bearings(rng)
    speed, speeds = rng.exponential(size=x.size), np.linspace(0, 2, T.size)
    options = {"kernel": kernel, "period": [360, None], "bounds": [None, (0, None)], "weights": w}
    fit = fnp.kde(np.column_stack([x - 360, speed]), [h, 0.5], **options)
    shape, shares = KERNELS[kernel], w / w.sum()
    terms = shape(offsets(x, T, h)).sum(axis=2) / h / 0.5
    terms *= sum(shape((speed + side * speeds[:, None]) / 0.5) for side in (-1, 1))
    t, density = np.column_stack([T + 360, speeds]), terms @ shares
    assert_allclose(fit.pdf(t), density, rtol=1e-8)
    assert_allclose(fit.standard_error(t) ** 2, (terms.T - density).T ** 2 @ shares**2, rtol=1e-5)
    points, values = fit.grid(40)
    assert (points[0, 0], points[-1, 0]) == (0, 360)
    assert_allclose(values, fit.pdf(points), atol=1e-3 * values.max())
    draws = fit.sample(3000, rng=1)[:, 0]
    marginal = fnp.kde(x, h, kernel=kernel, period=360, weights=w)
    assert 0 <= draws.min() < draws.max() <= 360
    assert scipy.stats.kstest(draws, marginal.cdf).pvalue > 1e-3


@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize(("kernel", "h"), WIDTHS)
def test_a_regression_is_that_on_the_data_in_every_cycle(rng, kernel, h, degree):
    x, y, w = bearings(rng)
    options = {"kernel": kernel, "degree": degree, "period": 360, "weights": w}
    fit = fnp.kernel_regression(x + rng.choice(CYCLES, x.size), y, h, **options)
    rows, hat = (smoother_weights(x, w, t, h, kernel, degree) for t in (T, x))
    assert_allclose(fit.predict(T + 360), rows @ y, atol=1e-8)
    assert_allclose(fit.smoother_weights(T).toarray(), rows, atol=1e-8)
    assert fit.df == pytest.approx(np.trace(hat), rel=1e-5)
    residuals = (y - hat @ y) / (1 - hat.diagonal())
    assert_allclose(fit.standard_error(T), np.sqrt(rows**2 @ residuals**2), rtol=1e-4)
    fit = pickle.loads(pickle.dumps(fit))
    low, high = fit.confidence_band(T, simultaneous=True)
    corrected = smoother_weights(x, w, T, h, kernel, degree + 2)
    dense = np.square(corrected).sum(axis=1) < 0.5
    assert ((low < corrected @ y) & (corrected @ y < high))[dense].all()
    turned = fnp.kernel_regression(x + 100, y, h, **options)
    assert_allclose(turned.confidence_band(T + 100, simultaneous=True), (low, high), atol=1e-4)
    assert fit.predict(0, derivative=1) == pytest.approx(fit.predict(360, derivative=1), abs=1e-9)


def test_a_regression_wraps_only_the_columns_with_a_period(rng):
    x, y, w = bearings(rng)
    other, others = rng.normal(size=x.size), np.linspace(-1, 1, T.size)
    fit = fnp.kernel_regression(np.c_[x, other], y, [70, 0.6], period=(360, None), weights=w)
    near = GAUSSIAN((other - others[:, None]) / 0.6)
    rows = smoother_weights(x, w, T, 70, "gaussian", 0, near)
    assert_allclose(fit.predict(np.c_[T, others]), rows @ y, atol=1e-9)
    hat = smoother_weights(x, w, x, 70, "gaussian", 0, GAUSSIAN((other - other[:, None]) / 0.6))
    errors = np.sqrt(rows**2 @ ((y - hat @ y) / (1 - hat.diagonal())) ** 2)
    assert_allclose(fit.standard_error(np.c_[T, others]), errors, rtol=1e-5)


@pytest.mark.parametrize("order", [0, 4, 6])
@pytest.mark.parametrize("h", [5.0, 35.0, 37.0, 120.0])
def test_pairs_are_summed_all_the_ways_round(rng, h, order):
    x, _, w = bearings(rng)
    u, shares = offsets(x, x, h), w / w.sum()
    terms = (scipy.special.eval_hermitenorm(order, u) * GAUSSIAN(u)).sum(axis=2)
    pairs = CirclePairs(Points(x, (w,), x.min(), x.max()), 360.0)
    assert pairs.mean(h, order) == pytest.approx(shares @ terms @ shares, rel=1e-6)


@pytest.mark.parametrize("step", [0, 10])
@pytest.mark.parametrize("rule", [*RULES, "cv", "plugin", "joint auto", "joint lscv", "joint cv"])
def test_automatic_bandwidths_do_not_depend_on_the_cut(rng, rule, step):
    x, y, _ = bearings(rng, 400)
    x = np.round(x / step) * step if step else x

    def chosen(angles, period):
        if rule.startswith("joint"):
            angles, period = np.c_[angles, np.sin(np.arange(x.size))], (period, None)
        if (name := rule.split()[-1]) in RULES:
            return np.ravel(fnp.kde(angles, name, period=period).bandwidth)[0]
        return np.ravel(fnp.kernel_regression(angles, y, name, period=period).bandwidth)[0]

    expected = chosen(x, 360)
    assert 3 < expected < 50
    for turn in (180, 77.7):
        assert chosen((x + turn) % 360, 360) == pytest.approx(expected, rel=1e-4)
    assert np.degrees(chosen(np.radians(x - 1000), 2 * np.pi)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("rule", RULES)
def test_a_narrow_cluster_gets_the_bandwidth_of_the_line(rng, rule):
    x = rng.normal(0, 3, 2000)
    expected = fnp.kde(x, rule).bandwidth
    assert fnp.kde(x % 360, rule, period=360).bandwidth == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("x", [np.arange(24.0), np.arange(2400) % 24.0, [0.0, 12.0], [1.0, 2.0]])
def test_even_and_tiny_samples_get_a_density(rule, x):
    fit = fnp.kde(x, rule, period=24)
    assert 0.05 < fit.bandwidth < 12
    assert np.trapezoid(*fit.grid()[::-1]) == pytest.approx(1, abs=0.01)


def test_phases_that_only_rounding_parts_are_tied():
    days = np.arange(24 * 400) / 24
    fit = fnp.kernel_regression(days, np.arange(days.size) % 24.0, 0.002, degree=1, period=1)
    assert fit.df == pytest.approx(24)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"period": 0}, "period must be positive"),
        ({"period": np.timedelta64(1, "ns")}, "period must be a number"),
        ({"period": (360, 360, 360)}, "once for each of the 2"),
        ({"period": 360, "bounds": (0, 360)}, "neither bounds"),
        ({"period": 360, "bandwidth": np.eye(2)}, "not a covariance"),
        ({"period": 360, "bandwidth": 1e6, "kernel": "uniform"}, "far wider than period"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        fnp.kde([[1.0, 2.0], [30.0, 5.0], [9.0, 70.0]], **options)
