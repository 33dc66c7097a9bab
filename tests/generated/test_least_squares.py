"""`least_squares` and `bayesian_regression` on generated tables."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import fastnp as fnp
from tests.generated.tables import draw_table
from tests.oracles.least_squares import projection, standardised

pytestmark = pytest.mark.filterwarnings("ignore:aliased")
SMALL_DESIGNS = [4096 // size for size in range(2, 10)]  # past these, normal equations are formed


def tolerance(table, share=1e-6):
    return share * np.ptp(table.y) + 1e-11 * np.abs(table.y).max()


def squares(table, fit, weights=1.0):
    return np.sum(weights * (table.y - fit.predict(table.x)) ** 2)


def assert_beats_the_mean(table, fit, weights=None):
    weights = np.ones(table.n) if weights is None else weights
    about_mean = weights @ (table.y - np.average(table.y, weights=weights)) ** 2
    assert squares(table, fit, weights) <= about_mean * (1 + 1e-6) + tolerance(table) ** 2


def draw_curve(table, column):
    """A basis for one column, and a penalty and a shape that go with it."""
    span = np.ptp(table.x[:, column])
    spline = table.pick(fnp.BSpline(), fnp.BSpline(), fnp.BSpline(8, degree=2), fnp.BSpline(25))
    series = table.pick(fnp.Legendre(4), fnp.Legendre(12), fnp.Fourier(6), fnp.Fourier(30))
    periodic = table.pick(fnp.BSpline(period=0.7 * span), fnp.Fourier(7, period=0.7 * span))
    basis = table.pick(spline, spline, spline, series, series, periodic)
    rule = table.pick("auto", "reml", "gcv", "sic", "cv")
    penalties = ["auto", "auto", None, fnp.Roughness(rule), fnp.Ridge(standardize=basis is series)]
    penalties += [fnp.TotalVariation(), fnp.Lasso()] if basis is spline else []
    shape = table.pick(None, None, None, "increasing", "concave") if basis is spline else None
    return basis, table.pick(*penalties), shape


def is_constant(column):
    return np.ptp(column) <= 1e-15 * np.abs(column).max()


def test_a_linear_fit_is_the_projection(seed):
    table = draw_table(seed, columns=(1, 8), thresholds=SMALL_DESIGNS)
    form = table.pick(np.asarray, table.held, scipy.sparse.csr_array)
    fit = fnp.least_squares(form(table.x), table.held(table.y))
    fitted, leverages = projection(table.x, table.y)
    assert_allclose(fit.predict(table.x), fitted, rtol=0, atol=tolerance(table))
    assert fit.df == pytest.approx(leverages.sum())
    assert len(fit.aliased) == fit.coef.size - round(fit.df)
    if table.n > fit.df:
        sigma = np.linalg.norm(table.y - fitted) / np.sqrt(table.n - fit.df)
        expected = sigma * np.sqrt(leverages)
        assert_allclose(fit.standard_error(table.x), expected, rtol=1e-5, atol=tolerance(table))


def test_linear_errors_follow_counts_order_and_units(seed):
    table = draw_table(seed, rows=(30, 3000), columns=(1, 6), thresholds=SMALL_DESIGNS)
    function, options = table.pick(
        (fnp.least_squares, {}),
        (fnp.least_squares, {"covariance": "sandwich"}),
        (fnp.least_squares, {"clusters": np.arange(table.n) % 7}),
        (fnp.bayesian_regression, {}),
    )
    counted = function(table.x, table.y, weights=table.counts, weight_type="frequency", **options)
    rows = table.rng.permutation(np.arange(table.n).repeat(table.counts))
    if "clusters" in options:
        options["clusters"] = options["clusters"][rows]
    x, y = table.x[rows], table.y[rows]
    band = function(x / 1024, 3 * y, **options).confidence_band(x / 1024)
    assert_allclose(np.divide(band, 3), counted.confidence_band(x), 0, tolerance(table, 1e-5))


def test_ridge_and_lasso_meet_their_conditions(seed):
    table = draw_table(seed, columns=(1, 8), thresholds=SMALL_DESIGNS)
    kind = table.pick(fnp.Ridge, fnp.Lasso)
    columns, deviations = standardised(table.x)
    given = table.n * table.pick(0.01, 0.3) * (table.y.std() if kind is fnp.Lasso else 1)
    strength = table.pick(given, given, "auto", "cv", "sic") if given else 1.0
    form = table.pick(np.asarray, scipy.sparse.csr_array)
    fit = fnp.least_squares(form(table.x), table.y, penalty=kind(strength, standardize=True))
    slopes, residuals = fit.coef[1:] * deviations, table.y - fit.predict(table.x)
    gradient, slack = 2 * residuals @ columns, table.n * tolerance(table)
    assert abs(residuals.sum()) <= slack
    if kind is fnp.Ridge:
        assert_allclose(gradient, 2 * fit.strength * slopes, rtol=0, atol=slack)
    else:
        assert np.abs(gradient).max() <= fit.strength + slack
        live = np.abs(slopes) > tolerance(table, 1e-4)
        assert_allclose(gradient[live], fit.strength * np.sign(slopes[live]), rtol=0, atol=slack)


def test_penalties_on_raw_coefficients_beat_the_mean(seed):
    table = draw_table(seed, columns=(1, 8), thresholds=SMALL_DESIGNS)
    kind = table.pick(fnp.Ridge, fnp.Lasso)
    penalty = table.pick(kind(), kind(1.0), kind(bound=1.0), None)
    shape = "increasing" if penalty is None else None
    fit = fnp.least_squares(table.x, table.y, penalty=penalty, shape=shape, weights=table.counts)
    assert_beats_the_mean(table, fit, table.counts)


def test_a_curve_beats_the_mean_and_follows_order_and_units(seed):
    table = draw_table(seed, rows=(8, 2000), thresholds=[136, 340, 680])
    if is_constant(table.x):
        with pytest.raises(ValueError, match="constant"):
            fnp.least_squares(table.x, table.y, basis=fnp.BSpline())
        return
    options = dict(zip(("basis", "penalty", "shape"), draw_curve(table, 0), strict=True))
    fit = fnp.least_squares(table.x, table.y, **options)
    assert_beats_the_mean(table, fit)
    assert fit.df <= np.unique(table.x).size + 1e-3
    rows = table.rng.permutation(table.n)
    other = fnp.least_squares(table.x[rows], 3 * table.y[rows], **options)
    assert_allclose(other.predict(table.x) / 3, fit.predict(table.x), 0, tolerance(table, 1e-3))


def test_a_sum_of_terms_beats_the_mean_and_follows_counts(seed):
    table = draw_table(seed, rows=(40, 1500), columns=(2, 4))
    x, y = table.repeated()
    bases = [
        fnp.Linear() if is_constant(column) else table.pick(fnp.BSpline(), fnp.Linear())
        for column in x.T
    ]
    function = table.pick(fnp.least_squares, fnp.bayesian_regression)
    options = {"basis": fnp.Additive(*bases), "penalty": table.pick("auto", "auto", None)}
    counted = function(table.x, table.y, weights=table.counts, weight_type="frequency", **options)
    assert_beats_the_mean(table, counted, table.counts)
    repeated = function(x, y, **options)
    assert_allclose(repeated.predict(x), counted.predict(x), rtol=0, atol=tolerance(table, 1e-3))
