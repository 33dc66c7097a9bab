"""Linear regression, ridge and their standard errors."""

import numpy as np
import pytest
import scipy.sparse
import sklearn.linear_model
import statsmodels.api as sm
from numpy.testing import assert_allclose

import fastnp as fnp
from tests.oracles.inputs import INDEX, LINE, X
from tests.oracles.least_squares import exact_least_squares


@pytest.fixture(params=[60, 3000], ids=["factored", "gram"])
def data(rng, request):
    x = rng.normal(size=(request.param, 3)) * [1, 100, 0.01] + [0, 500, 0]
    return x, 2 + x @ [1, 0.01, 30] + rng.normal(size=len(x)) * (1 + np.abs(x[:, 0]))


def assert_matches(fit, reference, rtol=1e-8):
    assert_allclose(fit.coef, reference.params, rtol=rtol)
    assert_allclose(fit.coef_standard_error, reference.bse, rtol=rtol)
    assert_allclose(fit.coef_covariance, reference.cov_params(), rtol=100 * rtol)
    assert_allclose(np.transpose(fit.coef_interval(0.9)), reference.conf_int(0.1), rtol=100 * rtol)
    assert_allclose(fit.coef_pvalue, reference.pvalues, rtol=1e4 * rtol, atol=1e-300)


@pytest.mark.parametrize("name", ["longley", "engel", "randhie"])
def test_real_data_matches_statsmodels(name):
    loaded = getattr(sm.datasets, name).load_pandas()
    fit = fnp.least_squares(loaded.exog, loaded.endog)
    design = sm.add_constant(loaded.exog)
    reference = sm.OLS(loaded.endog, design).fit()
    assert_matches(fit, reference)
    assert fit.sigma**2 == pytest.approx(reference.scale, rel=1e-9)
    assert fit.log_likelihood == pytest.approx(reference.llf, rel=1e-10)
    assert fit.df == design.shape[1]
    assert fit.coef_names == ["intercept", *loaded.exog.columns]
    expected = reference.get_prediction(design[:5])
    assert_allclose(np.transpose(fit.confidence_band(loaded.exog[:5])), expected.conf_int())
    assert_allclose(
        np.transpose(fit.prediction_interval(loaded.exog[:5])), expected.conf_int(obs=True)
    )


@pytest.mark.parametrize("n", [40, 700])
@pytest.mark.parametrize("sparse", [False, True])
def test_ill_conditioned_powers_keep_eight_digits(rng, n, sparse):
    x = np.vander(rng.uniform(3, 9, n), 9, increasing=True)
    y = np.sin(x[:, 1]) + 0.01 * rng.normal(size=n)
    coef, errors = exact_least_squares(x, y)
    fit = fnp.least_squares(scipy.sparse.csr_array(x[:, 1:]) if sparse else x[:, 1:], y)
    assert_allclose(fit.coef, coef, rtol=1e-8)
    assert_allclose(fit.coef_standard_error, errors, rtol=1e-8)


def test_a_nearly_exact_fit_keeps_its_noise(rng):
    x = rng.normal(size=(5000, 2))
    y = x @ [1, 2] + 1e-9 * rng.normal(size=5000)
    assert fnp.least_squares(x, y).sigma == pytest.approx(1e-9, rel=0.05)


def test_sandwich_weights_and_clusters_match_statsmodels(rng, data):
    x, y = data
    weights, groups = rng.lognormal(size=len(y)) / 7, rng.integers(12, size=len(y))
    plain, weighted = sm.OLS(y, sm.add_constant(x)), sm.WLS(y, sm.add_constant(x), weights)
    robust = {"cov_type": "HC1", "use_t": True}
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": groups}, "use_t": True}
    assert_matches(fnp.least_squares(x, y, covariance="sandwich"), plain.fit(**robust))
    assert_matches(
        fnp.least_squares(x, y, clusters=groups.astype(str), covariance="cr1"),
        plain.fit(**clustered),
    )
    sampled = fnp.least_squares(x, y, weights=weights)
    assert_allclose(sampled.coef_covariance, weighted.fit(**robust).cov_params())
    assert_matches(
        fnp.least_squares(x, y, weights=weights, clusters=groups, covariance="cr1"),
        weighted.fit(**clustered),
    )
    precise = fnp.least_squares(x, y, weights=weights, weight_type="precision")
    assert_matches(precise, weighted.fit())
    assert precise.sigma**2 == pytest.approx(weighted.fit().scale)
    assert precise.log_likelihood == pytest.approx(weighted.fit().llf)


@pytest.mark.parametrize(("shift", "scale"), [(1.7e9, 1.0), (0, 1e-9), (0, 1e180), (0, 1e-200)])
def test_answers_follow_the_units(shift, scale):
    plain = fnp.least_squares(INDEX, LINE)
    fit = fnp.least_squares(shift + scale * INDEX, scale * LINE)
    assert fit.coef[1] == pytest.approx(plain.coef[1], rel=1e-12)
    assert fit.coef_pvalue[1] == pytest.approx(plain.coef_pvalue[1], rel=1e-9)
    band = fit.confidence_band(shift + scale * INDEX, simultaneous=True)
    assert_allclose(np.divide(band, scale), plain.confidence_band(INDEX, simultaneous=True))


def test_aliased_columns_are_named(data):
    x, y = data
    wide = np.c_[x[:, :2], 0.1 * x[:, 0] - x[:, 1] + 3, np.full(len(y), 0.7), x[:, 2], 0 * y]
    with pytest.warns(RuntimeWarning, match="aliased.*x2, x3, x5"):
        fit = fnp.least_squares(wide, y)
    plain = fnp.least_squares(x, y)
    assert fit.aliased == ("x2", "x3", "x5")
    assert "x2, x3, x5" in str(fit.summary())
    assert_allclose(fit.coef[[0, 1, 2, 5]], plain.coef, rtol=1e-9)
    assert_allclose(fit.standard_error(wide), plain.standard_error(x), rtol=1e-9)


def test_a_timestamp_given_in_two_units_is_aliased(rng):
    seconds = 1.7e9 + rng.uniform(0, 100, 2000)
    with pytest.warns(RuntimeWarning, match="aliased.*x1"):
        fnp.least_squares(np.c_[seconds, seconds / 3600], rng.normal(size=2000))


def test_sparse_dummies_give_group_means(rng):
    groups, y = rng.integers(50, size=4000), rng.normal(size=4000)
    dummies = scipy.sparse.csr_array((np.ones(4000), (np.arange(4000), groups)))
    means = np.bincount(groups, y) / np.bincount(groups)
    fit = fnp.least_squares(
        dummies, y, basis=fnp.Linear(intercept=False), clusters=np.arange(4000) // 9
    )
    assert_allclose(fit.coef, means)
    assert scipy.sparse.issparse(fit.design_matrix(dummies))
    with pytest.warns(RuntimeWarning, match="x49"):
        assert_allclose(fnp.least_squares(dummies, y).predict(dummies), means[groups])


@pytest.mark.parametrize("shape", [(300, 20), (15, 40)])
def test_ridge_matches_scikit_learn(rng, shape):
    x, y, weights = rng.normal(3, 2, shape), rng.normal(size=shape[0]), rng.random(shape[0])
    reference = sklearn.linear_model.Ridge(2.5).fit(x, y, weights)
    fit = fnp.least_squares(x, y, penalty=fnp.Ridge(2.5), weights=weights)
    assert_allclose(fit.coef, np.r_[reference.intercept_, reference.coef_], rtol=1e-8)
    assert fit.strength == 2.5


def test_ridge_cv_is_leave_one_out(rng):
    x = rng.normal(size=(50, 20))
    y = x @ rng.normal(size=20) + 3 * rng.normal(size=50)
    reference = sklearn.linear_model.RidgeCV(np.geomspace(1, 100, 1500)).fit(x, y)
    fit = fnp.least_squares(x, y, penalty=fnp.Ridge("cv"))
    assert fit.strength == pytest.approx(reference.alpha_, rel=3e-3)


def test_no_spare_rows_give_a_fit_with_unknown_errors():
    fit = fnp.least_squares([0, 1], [1, 3], covariance="sandwich")
    assert_allclose(fit.coef, [1, 2])
    assert np.isnan(
        [fit.sigma, *fit.confidence_band(0.5, simultaneous=True), *fit.coef_pvalue]
    ).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariance": "hc3"}, "covariance must be"),
        ({"clusters": np.zeros(41)}, "two clusters"),
        ({"clusters": INDEX, "covariance": "model"}, "ignores clusters"),
        ({"penalty": fnp.Lasso("reml")}, "needs a quadratic penalty"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fnp.least_squares(X, LINE, **options)


def test_a_ridge_that_nearly_interpolates_has_finite_intervals(rng):
    x = rng.normal(size=(30, 100))
    fit = fnp.least_squares(x, x[:, 0] + rng.normal(size=30), penalty=fnp.Ridge(1e-4))
    assert 29.99 < fit.df < 30
    np.testing.assert_array_less(fit.coef_interval().high - fit.coef, 13 * fit.coef_standard_error)
