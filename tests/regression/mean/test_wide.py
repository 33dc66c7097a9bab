"""Ridge and lasso on more columns than rows, against the textbook formulas."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import sklearn.linear_model
from hypothesis import given, settings
from hypothesis import strategies as st

import fastnp as fnp
from fastnp._regression.solvers import system

ROWS, COLUMNS = 30, 120


def wide_table(rng, kind="plain"):
    x = rng.normal(size=(ROWS + 5, COLUMNS))
    if kind == "spectra":
        x = x.cumsum(axis=1).cumsum(axis=1).cumsum(axis=1) / 1e3
    if kind in ("sparse", "income", "repeats"):
        x *= rng.random(x.shape) < 0.1
    y = (x[:, :3].sum(axis=1) + x[:, -1] + rng.normal(size=len(x)))[:ROWS]
    if kind == "income":
        x[:, 7] = 1e6 * rng.lognormal(size=len(x))
    if kind == "repeats":
        x[1], x[2], x[:, 5] = x[0], 0, x[:, 4]
    return x[:ROWS], y, np.r_[x[:3], x[ROWS:]]


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("kind", ["plain", "sparse", "income", "repeats"])
@pytest.mark.parametrize("errors", ["model", "sandwich", "clustered"])
def test_wide_ridge_has_the_textbook_fit_and_errors(rng, container, kind, errors):
    x, y, t = wide_table(rng, kind)
    clusters = np.arange(ROWS) // 3 if errors == "clustered" else None
    fit = fnp.least_squares(
        container(x), y, penalty=fnp.Ridge(2.0), clusters=clusters,
        covariance="auto" if errors == "clustered" else errors,
    )  # fmt: skip
    design, points = np.c_[np.ones(ROWS), x], np.c_[np.ones(len(t)), t]
    prior = np.diag(np.r_[0, np.full(COLUMNS, 2.0)])
    root = np.linalg.inv(np.linalg.qr(np.r_[design, np.sqrt(prior)], mode="r"))
    bread, df = root @ root.T, np.square(design @ root).sum()
    coef = root @ (y @ (design @ root))
    residuals = y - design @ coef
    variance = residuals @ residuals / (ROWS - df)
    covariance = variance * bread
    if errors != "model":
        scores, factor = residuals[:, None] * design @ bread, ROWS / (ROWS - df)
        if clusters is not None:
            scores, factor = scores.reshape(10, 3, -1).sum(axis=1), 10 / 9 * 29 / (ROWS - df)
        covariance = factor * scores.T @ scores + variance * bread @ prior @ bread
    assert fit.df == pytest.approx(df)
    np.testing.assert_allclose(fit.coef, coef, rtol=1e-7, atol=1e-12)
    np.testing.assert_allclose(fit.coef_standard_error**2, covariance.diagonal(), rtol=1e-6)
    np.testing.assert_allclose(fit.coef_covariance, covariance, rtol=1e-6, atol=1e-10)
    wanted = np.einsum("ij,jk,ik->i", points, covariance, points)
    np.testing.assert_allclose(fit.standard_error(container(t)) ** 2, wanted, rtol=1e-6)


@pytest.mark.parametrize("kind", ["plain", "spectra", "income", "repeats"])
@pytest.mark.parametrize(
    "penalty",
    [
        *map(fnp.Ridge, ["reml", "gcv", "cv", "sic", 1e-8]),
        fnp.Ridge(standardize=True),
        fnp.Ridge(bound=0.01),
        fnp.Lasso(3.0),
    ],
    ids=repr,
)
def test_the_dual_form_agrees_with_the_primal(rng, monkeypatch, kind, penalty):
    x, y, t = wide_table(rng, kind)
    options = {"penalty": penalty, "weights": rng.uniform(1, 2, ROWS), "weight_type": "precision"}
    dual = fnp.least_squares(x, y, **options)
    monkeypatch.setattr(system, "SMALL", COLUMNS + 1)
    primal = fnp.least_squares(x, y, **options)
    assert type(dual._covariances[0]) is not type(primal._covariances[0])
    np.testing.assert_allclose(dual.predict(t), primal.predict(t), rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(dual.standard_error(t), primal.standard_error(t), rtol=2e-3)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("covariance", ["model", "sandwich"])
def test_the_dual_form_answers_for_its_terms(rng, monkeypatch, container, covariance):
    x, y, _ = wide_table(rng, "income")

    def answers():
        fit = fnp.least_squares(container(x), y, penalty=fnp.Ridge(2.0), covariance=covariance)
        terms = [(*fit.test(name), *fit.effect(name, 1.0)) for name in ("x7", "x1")]
        return np.r_[list(fit.term_df.values()), np.ravel(terms)]

    dual = answers()
    monkeypatch.setattr(system, "SMALL", COLUMNS + 1)
    np.testing.assert_allclose(dual, answers(), rtol=1e-6, atol=1e-10)


def test_a_wide_posterior_draws_from_its_covariance(rng):
    x, y, t = wide_table(rng)
    posterior = fnp.bayesian_regression(x, y, penalty=fnp.Ridge(5.0), sigma=1.0)
    posterior = pickle.loads(pickle.dumps(posterior))
    draws = posterior.sample(4000, rng=0) @ posterior.design_matrix(t).T
    np.testing.assert_allclose(draws.std(axis=0), posterior.standard_error(t), rtol=0.05)


def assert_lasso_optimum(x, y, fit, thresholds):
    residuals = y - fit.predict(x)
    slopes, coef = 2 * (residuals @ x), fit.coef[1:]
    assert abs(residuals.sum()) < 1e-7
    assert (np.abs(slopes) <= thresholds + 1e-7).all()
    live = coef != 0
    np.testing.assert_allclose(slopes[live], (thresholds * np.sign(coef))[live], atol=1e-7)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(3, 25), st.integers(1, 200), st.floats(-4, 1))
def test_a_lasso_on_tied_and_dependent_columns_is_optimal(seed, rows, columns, power):
    rng = np.random.default_rng(seed)
    x, y = (rng.random((rows, columns)) < 0.15) * 1.0, rng.integers(0, 4, rows) * 1.0
    for given_x in (x, scipy.sparse.csr_array(x)):
        fit = fnp.least_squares(given_x, y, penalty=fnp.Lasso(10**power))
        assert_lasso_optimum(x, y, fit, 10**power)


@pytest.mark.parametrize("strength", [0.3, 1.5, 100.0])
def test_a_wide_sparse_quantile_lasso_has_the_dense_optimum(rng, strength):
    x, y, _ = wide_table(rng, "sparse")
    options = {"penalty": fnp.Lasso(strength), "covariance": None, "noncrossing": False}
    options["weights"] = rng.uniform(0.5, 1.5, ROWS)
    padded = scipy.sparse.hstack([x, scipy.sparse.csr_array((ROWS, 100_000))])
    sparse, dense = (fnp.quantile_regression(a, y, [0.2, 0.5], **options) for a in (padded, x))
    objectives = [fit.loss + strength * np.abs(fit.coef[:, 1:]).sum() for fit in (sparse, dense)]
    assert objectives[0] == pytest.approx(objectives[1], rel=1e-9)


def test_an_automatic_wide_lasso_is_exact_at_its_strength(rng):
    x = rng.normal(size=(100, 300))
    y = x[:, :5].sum(axis=1) + rng.normal(size=100)
    fit = fnp.least_squares(x, y, penalty=fnp.Lasso())
    reference = sklearn.linear_model.Lasso(fit.strength / 200, tol=1e-13, max_iter=10**5).fit(x, y)
    np.testing.assert_allclose(fit.coef[1:], reference.coef_, atol=1e-8)
    assert (fit.coef[1:6] > 0.4).all()


def test_an_automatic_wide_lasso_reaches_signal_in_small_units(rng):
    x = rng.normal(size=(100, 300))
    y = 3 * x[:, -1] + 0.3 * rng.normal(size=100)
    x[:, :20] *= 1e3
    assert fnp.least_squares(x, y, penalty=fnp.Lasso()).coef[-1] == pytest.approx(3, abs=0.3)


@pytest.mark.parametrize("kind", [fnp.Ridge, fnp.Lasso])
@pytest.mark.parametrize("strength", [3.0, "auto"])
@pytest.mark.parametrize("standardize", [False, True])
def test_a_wide_sparse_x_is_never_made_dense(rng, kind, strength, standardize):
    rows, columns = 200, 100_000
    x = scipy.sparse.random_array((rows, columns), density=1e-4, rng=rng, format="csr")
    y = rng.normal(size=rows)
    fnp.least_squares(x[:20], y[:20], penalty=kind(1.0))  # compiles
    tracemalloc.start()
    fit = fnp.least_squares(x, y, penalty=kind(strength, standardize))
    errors, residuals = fit.standard_error(x), y - fit.predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * columns * 8 / 4
    assert np.isfinite(errors).all()
    scales = np.sqrt(x.power(2).mean(axis=0) - x.mean(axis=0) ** 2) if standardize else 1.0
    if kind is fnp.Lasso:
        assert_lasso_optimum(x, y, fit, fit.strength * scales)
    else:
        pull = fit.strength * scales**2 * fit.coef[1:]
        np.testing.assert_allclose(residuals @ x, pull, atol=1e-9)
    with pytest.raises(ValueError, match=r"coef_covariance needs .* GiB"):
        _ = fit.coef_covariance
    with pytest.raises(ValueError, match="slopes from coef"):
        fit.predict(x, derivative=1)


@pytest.mark.parametrize(
    "options", [{}, {"penalty": fnp.Lasso(1.0), "shape": "increasing"}], ids=["plain", "shape"]
)
def test_what_needs_a_square_matrix_is_refused(rng, options):
    x = scipy.sparse.random_array((20, 100_000), density=1e-3, rng=rng)
    with pytest.raises(ValueError, match=r"GiB.*Lasso"):
        fnp.least_squares(x, rng.normal(size=20), **options)
    with pytest.raises(ValueError, match=r"GiB.*Lasso"):
        fnp.quantile_regression(x, rng.normal(size=20), covariance=None, **options)
