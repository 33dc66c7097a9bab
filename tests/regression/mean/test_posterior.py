"""The Gaussian posterior, and the vocabulary that it shares with the other fits."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import fastnp as fnp
from tests.oracles.inputs import LINE, WAVE, X

TWO = np.c_[X, X * 17 % 1]
ADDITIVE = fnp.Additive(fnp.BSpline(8), fnp.Legendre(4))
MODELS = [
    (X, fnp.Linear()),
    (X, fnp.BSpline()),
    (X, fnp.Fourier(9)),
    (TWO, ADDITIVE),
    (TWO, fnp.Linear()),
]
each_model = pytest.mark.parametrize(("x", "basis"), MODELS, ids=lambda item: type(item).__name__)


def test_more_coefficients_than_rows_give_the_full_covariance(rng):
    x, y = rng.normal(size=(6, 15)), rng.normal(size=6)
    posterior = fnp.bayesian_regression(x, y, penalty=fnp.Ridge(2.0), sigma=0.5)
    design = np.c_[np.ones(6), x]
    inverse = np.linalg.inv(design.T @ design + np.diag([0] + [2.0] * 15))
    assert_allclose(posterior.coef, inverse @ design.T @ y)
    assert_allclose(posterior.coef_covariance, 0.25 * inverse, atol=1e-13)
    assert not hasattr(posterior, "coef_pvalue")


def test_unknown_noise_gives_the_conjugate_student_t():
    precision = np.array([[2.0, 0.5], [0.5, 1.0]])
    x, y = 3 * X[:7] + 1, LINE[:7]
    posterior = fnp.bayesian_regression(x, y, penalty=fnp.Quadratic(precision, 1.0))
    design = np.c_[np.ones(7), x]
    inverse = np.linalg.inv(design.T @ design + precision)
    mean = inverse @ design.T @ y
    scale = (y @ y - y @ design @ mean) / 7 * inverse
    law = scipy.stats.t(7, mean, np.sqrt(np.diag(scale)))
    assert_allclose(posterior.coef_interval(), law.interval(0.95))
    assert_allclose(posterior.coef_covariance, 7 / 5 * scale)
    found = posterior.probability(lambda coef: coef[1] > 1, rng=0)
    assert found == pytest.approx(law.sf(1)[1], abs=0.01)


def test_a_flat_prior_gives_the_classical_intervals():
    posterior, fit = fnp.bayesian_regression(TWO, LINE), fnp.least_squares(TWO, LINE)
    assert_allclose(posterior.coef_interval(), fit.coef_interval())
    assert_allclose(posterior.prediction_interval(TWO), fit.prediction_interval(TWO))


@each_model
@pytest.mark.parametrize("sigma", [None, 0.2])
def test_draws_agree_with_the_mean_errors_and_bands(x, basis, sigma):
    posterior = fnp.bayesian_regression(x, WAVE, basis=basis, sigma=sigma)
    assert_array_equal(posterior.coef, fnp.least_squares(x, WAVE, basis=basis).coef)
    t = np.linspace(x.min(axis=0), x.max(axis=0), 200 if x.ndim == 1 else 20)
    t = t if x.ndim == 1 else np.stack(np.meshgrid(*t.T), axis=-1).reshape(-1, 2)
    curves = posterior.sample(6000, rng=1) @ posterior.design_matrix(t).T
    assert_allclose(curves.mean(axis=0), posterior.predict(t), atol=0.015)
    assert_allclose(curves.std(axis=0), posterior.standard_error(t), rtol=0.05)
    low, high = posterior.confidence_band(t)
    assert ((low < curves) & (curves < high)).mean() == pytest.approx(0.95, abs=0.01)
    low, high = posterior.confidence_band(t, simultaneous=True)
    assert 0.94 < ((low < curves) & (curves < high)).all(axis=1).mean() < 0.975


@each_model
@pytest.mark.parametrize("function", [fnp.least_squares, fnp.bayesian_regression])
def test_results_behave_as_values(function, x, basis, ax):
    frame = pd.DataFrame(x.copy(), columns=["a<b", "c"][: x.ndim])
    fit = function(frame, pd.Series(WAVE, name="height"), basis=basis)
    expected = fit.standard_error(x)
    frame.iloc[:] = 0.0
    assert_array_equal(pickle.loads(pickle.dumps(fit)).standard_error(x), expected)
    assert isinstance(fit.predict(x[0]), float)
    assert np.isnan([fit.predict(x[0] * np.nan), fit.standard_error(x[0] * np.nan)]).all()
    assert fit.confidence_band(x[:0]).low.shape == (0,)
    assert not fit.coef.flags.writeable
    assert "height" in str(fit.summary())
    assert len(repr(fit)) < 150
    assert fit.plot(ax) is ax
    assert "height" in ax.get_xlabel() + ax.get_ylabel()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fnp.bayesian_regression(X, LINE, penalty=fnp.Lasso(1)), "not a Gaussian prior"),
        (lambda: fnp.bayesian_regression(X, LINE, sigma=0), "sigma must be positive"),
        (lambda: fnp.bayesian_regression([0, 1], [0, 1]), "give sigma"),
        (lambda: fnp.bayesian_regression(X, LINE).sample(10**14), "size needs"),
        (
            lambda: fnp.bayesian_regression(X, LINE).probability(lambda c: c > 0),
            "one True or False",
        ),
        (lambda: fnp.bayesian_regression(X, LINE).predict(0, derivative=-1), "derivative must"),
    ],
)
def test_bad_requests_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
