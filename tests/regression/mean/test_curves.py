"""Curves under quadratic penalties."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.integrate
import scipy.interpolate
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastnp as fnp
from tests.oracles.inputs import INDEX, WAVE, X
from tests.oracles.least_squares import cubic_splines, penalised

T = np.linspace(0.05, 0.95, 7)
BASES = [
    fnp.BSpline(),
    fnp.BSpline(12, period=1.05),
    fnp.BSpline(14, degree=6),
    fnp.Fourier(12),
    fnp.Fourier(9, period=1.05),
    fnp.Legendre(10),
]


def smoothing_spline(x, y, strength="auto", **options):
    basis = fnp.BSpline(knots=np.unique(x))
    return fnp.least_squares(x, y, basis=basis, penalty=fnp.Roughness(strength), **options)


def wave(rng, n):
    x = rng.random(n)
    return x, np.sin(6 * x) + 0.3 * rng.normal(size=n)


# mgcv 1.9: gam(y ~ s(x, bs="bs", k=15) [+ s(z, bs="bs", k=10)], method="REML" or "GCV.Cp") with
# the same quantile knots, and s(x, bs="cc", k=11). Each row is sum(edf), sqrt(sig2), and then
# predict's fit and se.fit.
MGCV = {
    ("curve", "reml"):
        [9.479449, 0.2087615, 0.5633531, 0.1031611, -0.6970474, 0.03856139, 0.04275480, 0.04976732],
    ("additive", "reml"):
        [14.86337, 0.2046142, 0.9475094, 0.0840491, -0.4900183, 0.04820754, 0.05042018, 0.05801923],
    ("curve", "gcv"):
        [8.117657, 0.2090878, 0.5636050, 0.1114274, -0.7144106, 0.03546373, 0.04030403, 0.04610041],
    ("additive", "gcv"):
        [13.16827, 0.2051193, 0.9435054, 0.0912131, -0.5087775, 0.04531848, 0.04808131, 0.05432404],
    ("periodic", "reml"):
        [8.399534, 0.2083824, 0.5560841, 0.1061109, -0.6910626, 0.03749182, 0.04157591, 0.04954125],
}  # fmt: skip


@pytest.mark.parametrize(("kind", "rule"), MGCV)
def test_matches_mgcv(kind, rule):
    i = np.arange(1.0, 201)
    x, t = (i / 200) ** 1.5, np.array([0.1, 0.5, 0.9])
    y, basis = np.sin(6 * x) + 0.3 * np.sin(i**2), fnp.BSpline(15)
    if kind == "additive":
        z = i * 0.618034 % 1
        x, y, t = np.c_[x, z], y + 4 * (z - 0.5) ** 2, np.c_[t, [0.2, 0.5, 0.7]]
        basis = fnp.Additive(basis, fnp.BSpline(10))
    if kind == "periodic":
        basis = fnp.BSpline(knots=np.linspace(0, 1.1, 11), period=1.1)
    fit = fnp.least_squares(x, y, basis=basis, penalty=fnp.Roughness(rule))
    found = np.r_[fit.df, fit.sigma, fit.predict(t), fit.standard_error(t)]
    assert_allclose(found, MGCV[kind, rule], rtol=2e-5)
    assert np.shape(fit.strength) == ((2,) if kind == "additive" else ())


@pytest.mark.parametrize("size", [12, 450])
@pytest.mark.parametrize("kind", ["model", "sandwich", "clustered"])
def test_banded_solver_equals_the_dense_formulas(rng, size, kind):
    (x, y), weights, groups = wave(rng, 900), rng.random(900) + 0.1, rng.integers(30, size=900)
    breaks = np.linspace(0, 1, size - 2)
    splines, roughness = cubic_splines(breaks)
    coef, inverse, leverages = penalised(splines(x), y, 1e-4 * roughness, weights)
    residuals, spare = y - splines(x) @ coef, 900 - leverages.sum()
    variance, scores = weights @ residuals**2 / spare, splines(x) * (weights * residuals)[:, None]
    sums = (groups == np.arange(30)[:, None]) @ scores
    filling = {
        "model": variance * splines(x).T * weights @ splines(x),
        "sandwich": 900 / spare * scores.T @ scores,
        "clustered": 30 / 29 * 899 / spare * sums.T @ sums,
    }[kind]
    expected = inverse @ (filling + variance * 1e-4 * roughness) @ inverse
    fit = fnp.least_squares(
        x, y, basis=fnp.BSpline(knots=breaks), penalty=fnp.Roughness(1e-4), weights=weights,
        weight_type="precision", covariance="cr1" if kind == "clustered" else kind,
        clusters=groups if kind == "clustered" else None,
    )  # fmt: skip
    assert_allclose(fit.coef, coef, atol=1e-9)
    assert fit.df == pytest.approx(leverages.sum(), rel=1e-9)
    assert_allclose(fit.coef_covariance, expected, atol=1e-10)
    assert_allclose(fit.coef_standard_error**2, np.diag(expected), rtol=1e-8)
    assert_allclose(
        fit.standard_error(T) ** 2, np.diag(splines(T) @ expected @ splines(T).T), rtol=1e-8
    )


@pytest.mark.parametrize("strength", [1e-7, 1e-3, 10.0])
def test_smoothing_spline_matches_scipy_with_ties_and_zero_weights(rng, strength):
    weights = rng.integers(1, 4, 41)
    reference = scipy.interpolate.make_smoothing_spline(X, WAVE, weights, strength)
    rows = rng.permutation(np.repeat(np.arange(41), weights))
    x, y = np.r_[X[rows], X[3]], np.r_[WAVE[rows], 99.0]
    fit = smoothing_spline(x, y, strength, weights=np.r_[np.ones(rows.size), 0])
    for derivative in (0, 1, 2):
        assert_allclose(fit.predict(T, derivative=derivative), reference(T, derivative), atol=1e-7)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e6])
def test_gcv_smoothing_spline_in_any_units(scale):
    fit = smoothing_spline(X * scale, WAVE, "gcv")
    assert np.sqrt(np.mean((WAVE - fit.predict(X * scale)) ** 2)) == pytest.approx(0.2004, abs=6e-5)


def test_smoothing_spline_continues_straight():
    assert smoothing_spline(X, WAVE, 1e-3).predict(3) == pytest.approx(5.735, abs=6e-4)


@pytest.mark.parametrize("jitter", [1e-6, 1e-8, 1e-10, 1e-15])
def test_nearly_coincident_knots_act_as_ties(rng, jitter):
    x, y = wave(rng, 600)
    x = x.round(2)
    tied, jittered = smoothing_spline(x, y), smoothing_spline(x + jitter * rng.random(600), y)
    assert_allclose(jittered.predict(T), tied.predict(T), atol=1e-3)
    assert jittered.df == pytest.approx(tied.df, rel=1e-2)


@pytest.mark.parametrize(
    "basis", [fnp.BSpline(knots=X**3), fnp.Legendre(12)], ids=["spline", "series"]
)
@pytest.mark.parametrize(
    "penalty", [fnp.Roughness(1e15), fnp.Roughness(1e300), fnp.Roughness(bound=0)], ids=repr
)
def test_huge_strength_gives_the_straight_line(basis, penalty):
    fit, line = (
        fnp.least_squares(X**3, WAVE, basis=basis, penalty=penalty),
        fnp.least_squares(X**3, WAVE),
    )
    assert_allclose(fit.confidence_band(T), line.confidence_band(T), rtol=1e-9)
    assert fit.df == pytest.approx(2)


@pytest.mark.parametrize("kind", [fnp.Roughness, fnp.Ridge])
@pytest.mark.parametrize("basis", BASES, ids=repr)
def test_bound_and_strength_agree(basis, kind):
    fit = fnp.least_squares(X, 5 * WAVE, basis=basis, penalty=kind(0.01))
    if kind is fnp.Roughness:
        t = np.linspace(X[0], X[0] + (getattr(basis, "period", None) or np.ptp(X)), 50_001)
        value = np.trapezoid(fit.predict(t, derivative=2) ** 2, t)
    else:
        value = np.sum(
            (fit.coef - fit.coef.mean() if type(basis) is fnp.BSpline else fit.coef[1:]) ** 2
        )
    bounded = fnp.least_squares(X, 5 * WAVE, basis=basis, penalty=kind(bound=value))
    assert bounded.strength == pytest.approx(0.01, rel=1e-5)
    assert_allclose(bounded.predict(T), fit.predict(T), atol=1e-6)


@pytest.mark.parametrize("basis", [fnp.BSpline(8), fnp.Legendre(8)], ids=repr)
def test_a_slack_bound_or_no_penalty_is_plain_least_squares(basis):
    for penalty in (fnp.Roughness(bound=1e12), fnp.Roughness(0), None):
        fit = fnp.least_squares(X, WAVE, basis=basis, penalty=penalty)
        reference = sm.OLS(WAVE, fit.design_matrix(X)).fit()
        assert_allclose(fit.coef, reference.params, rtol=1e-9)
        assert_allclose(fit.coef_covariance, reference.cov_params(), atol=1e-12)
        assert (fit.strength, fit.df) == (0, 8)


@pytest.mark.parametrize("x", [[1.0, 2], [1.0, 2, 4], [0.0, 0.1, 0.2, 0.3, 1e12]])
def test_too_many_free_functions_interpolate_and_warn(x):
    with pytest.warns(RuntimeWarning, match="aliased"):
        fit = fnp.least_squares(x, WAVE[: len(x)], basis=fnp.BSpline(8), penalty=None)
    assert_allclose(fit.predict(x), WAVE[: len(x)], atol=1e-8)


def test_additive_terms_meet_their_own_bounds(rng):
    x = rng.random((300, 3))
    y = np.sin(6 * x[:, 0]) + x[:, 1] + np.cos(5 * x[:, 2]) + 0.1 * rng.normal(size=300)
    basis = fnp.Additive(fnp.BSpline(12), fnp.Linear(), fnp.Legendre(8))
    fit = fnp.least_squares(
        x, y, basis=basis, penalty=[fnp.Roughness(bound=90), None, fnp.Roughness(bound=40)]
    )
    t = np.linspace(x.min(axis=0), x.max(axis=0), 20_001)
    assert_allclose(
        np.trapezoid(fit.predict(t, derivative=2) ** 2, t, axis=0), [90, 0, 40], rtol=1e-5
    )
    again = fnp.least_squares(
        x, y, basis=basis, penalty=[fnp.Roughness(s) if s else None for s in fit.strength]
    )
    assert_allclose(again.design_matrix(x) @ again.coef, fit.predict(x), atol=1e-8)


@pytest.mark.parametrize("rule", ["reml", "gcv", "cv", "sic"])
@pytest.mark.parametrize("basis", [fnp.BSpline(), fnp.Fourier(12)], ids=repr)
def test_automatic_strength_follows_units_and_weights(rng, basis, rule):
    def fit(x, y, **options):
        return fnp.least_squares(x, y, basis=basis, penalty=fnp.Roughness(rule), **options)

    plain, t = fit(INDEX, WAVE), 41 * T
    assert 4 < plain.df < 9
    expected = np.array(plain.confidence_band(t, simultaneous=True))
    for shift, stretch, scale in [(1.7e9, 1, 1e-9), (0, 1e-9, 1e9), (0, 1e100, 1e-200)]:
        moved = fit(shift + stretch * INDEX, scale * WAVE)
        band = moved.confidence_band(shift + stretch * t, simultaneous=True)
        assert_allclose(np.divide(band, scale), expected, atol=1e-6)
    assert_allclose(fit(INDEX, WAVE + 1.7e9).predict(t) - 1.7e9, plain.predict(t), atol=1e-5)
    assert_allclose(
        fit(INDEX, WAVE, weights=np.full(41, 0.001)).predict(t), plain.predict(t), atol=1e-7
    )
    counts = rng.integers(1, 4, 41)
    counted = fit(INDEX, WAVE, weights=counts, weight_type="frequency", covariance="sandwich")
    repeated = fit(INDEX.repeat(counts), WAVE.repeat(counts), covariance="sandwich")
    assert_allclose(counted.confidence_band(t), repeated.confidence_band(t), atol=1e-6)
    assert counted.strength == pytest.approx(repeated.strength, rel=1e-5)


def test_cross_validation_keeps_clusters_whole(rng):
    x, y = (values.repeat(10) for values in wave(rng, 60))
    options = {"basis": fnp.BSpline(50), "penalty": fnp.Roughness("cv")}
    assert (
        fnp.least_squares(x, y, clusters=x, **options).df
        < 12
        < fnp.least_squares(x, y, **options).df
    )


def test_co2_matches_a_stored_design():
    co2 = sm.datasets.co2.load_pandas().data["co2"]
    days = (co2.index - co2.index[0]).days.to_numpy()
    basis = fnp.Additive(fnp.BSpline(25), fnp.Fourier(7, period=365.25))
    fit = fnp.least_squares(np.c_[days, days], co2, basis=basis, penalty=None, nan_policy="omit")
    reference = sm.OLS(co2.to_numpy(), fit.design_matrix(np.c_[days, days]), missing="drop").fit()
    assert_allclose(fit.coef, reference.params, rtol=1e-8)
    assert_allclose(fit.coef_standard_error, reference.bse, rtol=1e-8)


@given(
    st.lists(
        st.tuples(st.integers(-6, 6), st.floats(-1e3, 1e3, width=32)), min_size=2, max_size=25
    ).filter(lambda rows: len({x for x, _ in rows}) > 1),
    st.sampled_from([fnp.BSpline(), fnp.BSpline(20), fnp.BSpline(6, degree=2), fnp.Legendre(6)]),
    st.sampled_from(["reml", "gcv", 1e-6, 1.0]),
)
def test_the_fit_beats_the_line_and_leaves_no_trend(rows, basis, strength):
    x, y = np.transpose(rows)
    fit = fnp.least_squares(x, y, basis=basis, penalty=fnp.Roughness(strength))
    residuals, slack = y - fit.predict(x), 1e-7 * np.abs(y).max() + 1e-300
    assert np.abs([residuals.sum(), residuals @ x]).max() <= slack
    assert (
        np.linalg.norm(residuals) <= np.linalg.norm(y - fnp.least_squares(x, y).predict(x)) + slack
    )
    assert 2 - 1e-6 <= fit.df <= np.unique(x).size + 1e-6


@pytest.mark.parametrize("weighted", [False, True])
def test_many_knots_need_no_square_matrix(rng, weighted):
    x, y = wave(rng, 30_000)
    smoothing_spline(X, WAVE, weights=X).standard_error(T)
    tracemalloc.start()
    fit = smoothing_spline(x, y, weights=np.ones(x.size) if weighted else None)
    errors = fit.standard_error(T)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * x.size
    coarse = fnp.least_squares(x, y, basis=fnp.BSpline(200))
    assert fit.df == pytest.approx(coarse.df, rel=0.01)
    assert_allclose(errors, coarse.standard_error(T), rtol=0.05)


def test_a_spline_fit_stores_no_design(rng):
    x, y = wave(rng, 1_000_000)
    fnp.least_squares(x, y, basis=fnp.BSpline(40))
    tracemalloc.start()
    fit = fnp.least_squares(x, y, basis=fnp.BSpline(40))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * x.nbytes
    assert len(pickle.dumps(fit)) < 100_000


def test_same_bits_on_any_threads(rng, same_bits_on_any_threads):
    x, y = wave(rng, 50_000)
    same_bits_on_any_threads(lambda: fnp.least_squares(x, y, basis=fnp.BSpline(2000)).coef)
    same_bits_on_any_threads(
        lambda: fnp.least_squares(np.c_[x, x * x], y, weights=x).coef_covariance
    )


@pytest.mark.parametrize("degree", [6, 9])
def test_high_degrees_on_few_rows_equal_the_dense_formula(rng, degree):
    (x, y), breaks = wave(rng, 150), np.linspace(0, 1, 6)
    basis = fnp.BSpline(knots=breaks, degree=degree)
    fit = fnp.least_squares(x, y, basis=basis, penalty=fnp.Roughness(1e-4))
    splines = scipy.interpolate.BSpline(np.pad(breaks, degree, "edge"), np.eye(5 + degree), degree)
    roughness = scipy.integrate.quad_vec(
        lambda t: np.outer(splines(t, 2), splines(t, 2)), 0, 1, points=breaks
    )[0]
    assert_allclose(
        fit.coef, penalised(splines(x), y, 1e-4 * roughness, np.ones(150))[0], atol=1e-7
    )


def test_a_constant_has_no_noise(rng):
    fit = fnp.least_squares(rng.random(500), np.full(500, 3.0), basis=fnp.BSpline())
    assert (fit.sigma, fit.log_likelihood) == (0, np.inf)
