"""Simultaneous bands of fits that chose their own smoothness."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastnp as fnp
from tests.regression.mean.test_defaults import holds

T = np.linspace(0.01, 0.99, 60)


def band(x, y, t=T, derivative=0, **options):
    fit = fnp.least_squares(x, y, **{"basis": fnp.BSpline(), **options})
    return fit.confidence_band(t, simultaneous=True, derivative=derivative)


@pytest.mark.parametrize("covariance", ["model", "sandwich"])
@pytest.mark.parametrize("basis", [fnp.BSpline(20), fnp.Fourier(30)], ids=repr)
def test_the_rougher_curve_is_the_fit_at_a_weaker_strength(rng, basis, covariance):
    x = rng.random(150)
    y = np.sin(6 * x) + 0.3 * rng.normal(size=150)
    fit = fnp.least_squares(x, y, basis=basis, penalty=fnp.Roughness("reml"), covariance=covariance)
    rough = fit._cautious
    df = rough._influences[0].df(slice(None))
    assert df == pytest.approx(fit.df + 2 * np.sqrt(fit.df), abs=0.4)
    weaker = fnp.least_squares(x, y, basis=basis, penalty=fnp.Roughness(df=df))
    assert_allclose(rough._values(T[:, None]), weaker.predict(T), atol=1e-5)

    columns = fit.design_matrix(x)
    gram = columns.T @ columns
    model = fnp.least_squares(x, y, basis=basis, penalty=fnp.Roughness(fit.strength))
    penalty = np.linalg.inv(model.coef_covariance / model.sigma**2) - gram
    factor = fit.strength / weaker.strength
    squares = (y - fit.predict(x)) ** 2 * 150 / (150 - fit.df)
    meat = fit.sigma**2 * gram if covariance == "model" else columns.T * squares @ columns
    rows = fit.design_matrix(T) @ np.linalg.inv(gram + penalty / factor)
    variances = np.vecdot(rows @ (meat + fit.sigma**2 * penalty / factor**2), rows)
    assert_allclose(rough._errors(T[:, None]), np.sqrt(variances), rtol=1e-4)


@pytest.mark.parametrize(
    "truth", [lambda x: 5 * x**0.35, lambda x: 2 * x + 0.7 * x**3, lambda x: x], ids="abc"
)
def test_they_cover_a_steep_start_a_slight_bend_and_a_line(rng, truth):
    samples = [(x, truth(x) + 0.4 * rng.normal(size=80)) for x in rng.random((300, 80))]
    assert 0.89 < np.mean([holds(band(x, y), truth(T)).all() for x, y in samples]) < 0.99


@pytest.mark.parametrize("derivative", [0, 1])
@pytest.mark.parametrize("given", [None, "weights", "clusters"])
def test_they_hold_the_pointwise_band(rng, derivative, given):
    x, t = rng.random(200), np.linspace(-0.2, 1.2, 80)
    options = {given: rng.integers(1, 15, 200)} if given else {}
    y = np.abs(x - 0.4) + 0.02 * rng.normal(size=200)
    fit = fnp.least_squares(x, y, basis=fnp.BSpline(), **options)
    whole = band(x, y, t, derivative, **options)
    assert all(holds(whole, end).all() for end in fit.confidence_band(t, derivative=derivative))


def test_a_straight_fit_far_from_zero_keeps_its_band():
    x = np.linspace(0, 1, 100)
    y = x + 0.3 * (-1) ** np.arange(100)
    options = {"penalty": fnp.Roughness("reml")}
    assert fnp.least_squares(x, y, basis=fnp.BSpline(), **options).df < 2.001
    assert_allclose(np.array(band(x, y + 1e9, **options)) - 1e9, band(x, y, **options), atol=1e-4)


def test_a_given_strength_keeps_the_textbook_band(rng):
    x, y = rng.random((2, 100))
    fit = fnp.least_squares(x, y, basis=fnp.BSpline(), penalty=fnp.Roughness(1e-3))
    assert_allclose(np.mean(fit.confidence_band(T, simultaneous=True), axis=0), fit.predict(T))
