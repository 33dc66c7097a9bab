"""Models on frames: terms by name, factors, dates and tensor products, in all four fits."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastnp as fnp

FITS = [
    fnp.least_squares,
    fnp.bayesian_regression,
    fnp.quantile_regression,
    lambda *data, **options: fnp.bayesian_quantile_regression(*data, n_draws=50, rng=0, **options),
]
each_fit = pytest.mark.parametrize("function", FITS, ids=["mean", "bayes", "quantile", "sampled"])

INDEX = np.arange(1, 301)
TABLE = pd.DataFrame(
    {
        "x": (INDEX - 1) / 299,
        "z": INDEX * 89 % 300 / 299,
        "f": np.array(list("abcde"))[INDEX * 7 % 5],
    }
)
Y = (
    np.sin(6 * TABLE.x)
    + 0.3 * np.sin(INDEX**2.0)
    + 0.8 * TABLE.x * np.cos(3 * TABLE.z)
    + 0.08 * (1 + INDEX * 7 % 5) * (1 + TABLE.x)
).rename("y")
NEW = pd.DataFrame({"x": [0.1, 0.5, 0.9], "z": [0.2, 0.5, 0.7], "f": list("ace")})


def even(size):
    return fnp.BSpline(knots=np.linspace(0, 1, size - 2))


# mgcv 1.9, method="REML", with bs="bs" on the same knots. Each row is sum(edf), sqrt(sig2), and
# then predict's fit and se.fit at NEW.
MGCV = {
    "f + s(x) + s(z)": (
        fnp.Additive(f=fnp.Categorical(), x=even(12), z=even(8)), "auto",
        [13.7216, 0.2563586, 0.8707689, 0.5409306, -0.2725362, 0.05465421, 0.04809609, 0.05348744],
    ),
    "te(x, z, np=FALSE)": (
        fnp.Tensor(x=even(8), z=even(6)), "auto",
        [13.02437, 0.269716, 0.9274621, 0.50797, -0.6054733, 0.05632406, 0.03181913, 0.04783221],
    ),
    "f + s(x, by=f, id=1)": (
        fnp.Tensor(x=even(8), f=fnp.Categorical()), "auto",
        [28.89782, 0.3686436, 0.594279, 0.491852, 0.05210573, 0.1098231, 0.09369615, 0.1092715],
    ),
    "s(x) + s(f, bs='re')": (
        fnp.Additive(x=even(12), f=fnp.Categorical()), {"f": fnp.Ridge()},
        [11.59866, 0.3779227, 0.6211884, 0.5282819, -0.1068649, 0.07352629, 0.0682717, 0.07351114],
    ),
}  # fmt: skip


def as_in_mgcv(formula):
    basis, penalty, _ = MGCV[formula]
    return fnp.least_squares(TABLE, Y, basis=basis, penalty=penalty)


@pytest.mark.parametrize("formula", MGCV)
def test_matches_mgcv(formula):
    fit = as_in_mgcv(formula)
    found = np.r_[fit.df, fit.sigma, fit.predict(NEW), fit.standard_error(NEW)]
    assert_allclose(found, MGCV[formula][2], rtol=2e-4)
    assert_allclose(fit.design_matrix(NEW) @ fit.coef, fit.predict(NEW), atol=1e-12)
    assert len(fit.coef_names) == len(set(fit.coef_names)) == fit.coef.size


def test_answers_about_terms_match_mgcv():
    fit = as_in_mgcv("f + s(x) + s(z)")
    assert fit.terms == ("f", "x", "z")
    assert_allclose(list(fit.term_df.values()), [4, 7.721553, 1], rtol=1e-5)
    assert_allclose(fit.test("x")[:2], [228.38265, 8.8227061], rtol=1e-4)
    assert_allclose(fit.test("f"), [26.317063, 4, 1.3496071e-18], rtol=1e-3)
    estimate, low, high = fit.effect("z", NEW)
    assert_allclose(estimate, [0.2826827, 0, -0.1884554], atol=2e-6)
    assert_allclose((high - low)[[0, 2]] / 2 / 1.96828, [0.0153468, 0.0102314], rtol=1e-4)
    assert (
        fit.test("x", against="linear").pvalue < 1e-20 < 0.05 < fit.test("z", against="linear")[2]
    )
    mixed = as_in_mgcv("s(x) + s(f, bs='re')")
    assert_allclose(list(mixed.term_df.values()), [6.9396919, 3.6589661], rtol=1e-4)
    assert mixed.test("f").pvalue < 1e-7


@pytest.mark.parametrize(("formula", "intercept"), [("y ~ f + x", True), ("y ~ 0 + f + x", False)])
def test_factors_match_statsmodels(formula, intercept):
    reference = smf.ols(formula, TABLE.assign(y=Y)).fit()
    fit = fnp.least_squares(TABLE[["f", "x"]], Y, basis=fnp.Linear(intercept))
    assert fit.coef_names == [name.replace("T.", "").lower() for name in reference.params.index]
    assert_allclose(fit.coef, reference.params)
    assert_allclose(fit.coef_standard_error, reference.bse)
    assert_allclose(fit.design_matrix(NEW) @ fit.coef, reference.predict(NEW))
    assert fit.aic == pytest.approx(reference.aic)
    assert fit.test("x").pvalue == pytest.approx(reference.pvalues["x"])


def test_clustered_tests_match_statsmodels():
    groups = INDEX % 23
    options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}, "use_t": True}
    reference = smf.ols("y ~ f + x", TABLE.assign(y=Y)).fit(**options)
    fit = fnp.least_squares(TABLE[["f", "x"]], Y, clusters=groups, covariance="cr1")
    wald = reference.f_test(np.eye(6)[1:5])
    assert_allclose(fit.test("f"), [wald.fvalue, 4, wald.pvalue])


@pytest.mark.parametrize(
    "penalty", [None, fnp.Ridge(2.0), fnp.Lasso(5.0, standardize=True)], ids=repr
)
@pytest.mark.parametrize("function", [fnp.least_squares, fnp.quantile_regression])
def test_a_factor_is_its_indicators(function, penalty):
    options = {"penalty": penalty} | ({} if function is fnp.least_squares else {"quantiles": 0.413})
    fit = function(TABLE, Y, **options)
    plain = function(pd.get_dummies(TABLE, drop_first=True), Y, **options)
    assert_allclose(fit.coef, plain.coef, atol=1e-7)
    assert fit.df == pytest.approx(plain.df)
    assert fit.strength == plain.strength


@each_fit
def test_a_model_by_name(function):
    table = TABLE.assign(note=None, when=pd.Timestamp("2020-01-01"))
    basis = fnp.Additive(x=fnp.BSpline(), f=fnp.Categorical(), z=fnp.Linear())
    fit = function(table, Y, basis=basis)
    assert fit.terms == ("x", "f", "z")
    assert np.std(Y - fit.predict(table)) < 0.3
    assert 1 + sum(fit.term_df.values()) == pytest.approx(fit.df)
    effects = [fit.effect(term, table) for term in fit.terms]
    assert_allclose([effect.estimate.mean() for effect in effects], 0, atol=1e-10)
    assert np.ptp(fit.predict(table) - sum(effect.estimate for effect in effects)) < 1e-10
    assert_allclose(fit.effect("f", ["e", "a"]).high, effects[1].high[[1, 4]])
    low, high = fit.prediction_interval(table, 0.8)
    assert np.mean((low < Y) & (high > Y)) == pytest.approx(0.8, abs=0.07)
    again = function(pl.DataFrame(TABLE.to_dict("list")), Y.to_numpy(), basis=fit.basis)
    assert again.basis == fit.basis
    assert_allclose(again.coef, fit.coef, atol=1e-6)
    assert pickle.loads(pickle.dumps(fit)).term_df == fit.term_df


@each_fit
def test_a_surface_beside_a_factor(function):
    basis = fnp.Additive(fnp.Tensor(x=fnp.BSpline(7), z=fnp.BSpline(5)), f=fnp.Categorical())
    fit = function(TABLE, Y, basis=basis)
    assert fit.terms == ("x:z", "f")
    assert (fit.strength > 0).tolist() == [True, True, False]
    assert np.std(Y - fit.predict(TABLE)) < 0.26
    assert_allclose(fit.design_matrix(NEW) @ fit.coef, fit.predict(NEW), atol=1e-10)
    step = fit.predict(NEW.assign(z=NEW.z + 1e-6)) - fit.predict(NEW.assign(z=NEW.z - 1e-6))
    assert_allclose(fit.predict(NEW, derivative=1)[:, 1], step / 2e-6, atol=1e-6)


@pytest.mark.parametrize(
    "penalty",
    [
        fnp.Roughness("gcv"), fnp.Roughness("cv"), fnp.TotalVariation(), fnp.Ridge(), fnp.Lasso(),
        [fnp.Roughness(), None], [fnp.TotalVariation(0.01), "auto"], fnp.Roughness(bound=3e3), None,
    ],
    ids=repr,
)  # fmt: skip
def test_every_penalty_fits_a_surface(penalty):
    basis = fnp.Tensor(x=fnp.BSpline(7), z=fnp.BSpline(5))
    fit = fnp.least_squares(TABLE, Y, basis=basis, penalty=penalty)
    assert 0.23 < np.std(Y - fit.predict(TABLE)) < 0.36
    assert_allclose(fit.design_matrix(NEW) @ fit.coef, fit.predict(NEW), atol=1e-10)


def test_one_strength_at_a_time_finds_the_joint_optimum(monkeypatch):
    basis = fnp.Additive(fnp.Tensor(x=fnp.BSpline(7), f=fnp.Categorical()), z=fnp.BSpline())
    options = {"basis": basis, "penalty": {"x:f": [fnp.Roughness(), fnp.Ridge()]}}
    joint = fnp.least_squares(TABLE, Y, **options)
    reml = "fastnp._regression.solvers.reml.RestrictedLikelihood.minimise"
    monkeypatch.setattr(reml, lambda *_: None)
    assert_allclose(fnp.least_squares(TABLE, Y, **options).predict(NEW), joint.predict(NEW), 1e-3)


def test_a_tensor_follows_units_and_order(rng):
    basis = fnp.Tensor(x=fnp.BSpline(), z=fnp.Linear())
    fit, rows = fnp.least_squares(TABLE, Y, basis=basis), rng.permutation(300)
    moved = TABLE.assign(x=7 * TABLE.x + 3, z=1e5 * TABLE.z - 9)
    other = fnp.least_squares(moved.iloc[rows], Y.iloc[rows], basis=basis)
    assert_allclose(other.confidence_band(moved), fit.confidence_band(TABLE), atol=1e-6)


def test_centiles_for_each_level_never_cross_and_keep_their_shape():
    basis = fnp.Tensor(x=fnp.BSpline(6), f=fnp.Categorical())
    fit = fnp.quantile_regression(TABLE, Y, [0.4, 0.5, 0.6], basis=basis, shape="decreasing")
    grid = pd.DataFrame({"x": np.linspace(0, 1, 200), "f": "d"})
    curves = fit.design_matrix(grid) @ fit.coef.T
    assert np.diff(curves).min() > -1e-10 < -np.diff(curves, axis=0).max()
    assert fit.effect("x:f", grid).low.shape == (200, 3)
    assert fit.test("x:f").pvalue.shape == fit.df.shape == fit.term_df["x:f"].shape == (3,)
    options = {"basis": basis, "shape": "decreasing", "covariance": None}
    fit = fnp.quantile_regression(TABLE, Y, [0.4, 0.5, 0.6], **options)
    assert_allclose(np.transpose(fit.prediction_interval(grid, 0.2)), fit.predict(grid)[:, [0, 2]])
    assert_allclose(fit.cdf(grid, fit.prediction_interval(grid, 0.9).high), 0.95)


def test_a_spline_alone_smooths_each_number_and_takes_the_rest_as_factors():
    fit = fnp.least_squares(TABLE, Y, basis=fnp.BSpline(), shape={"z": "decreasing"})
    basis = fnp.Additive(x=fnp.BSpline(), z=fnp.BSpline(), f=fnp.Categorical())
    named = fnp.least_squares(TABLE, Y, basis=basis, shape=[None, "decreasing", None])
    assert_allclose(fit.coef, named.coef)


def test_levels_keep_their_declared_order_and_whole_numbers_are_labels():
    stores = pd.DataFrame({"store": pd.Categorical([10, 20, 30] * 40, [40, 30, 10, 20])})
    fit = fnp.least_squares(stores, [5.0, 9.0, 4.0] * 40)
    assert fit.coef_names == ["intercept", "store[10]", "store[20]"]
    assert_allclose(fit.predict(stores[:3]), [5, 9, 4])
    other = fnp.least_squares(stores, [5.0, 9.0, 4.0] * 40, basis=fnp.Categorical([20, 10, 30, 7]))
    assert_allclose(other.coef, [9, -4, -5])


@pytest.mark.parametrize("kind", [fnp.Roughness, fnp.TotalVariation])
@pytest.mark.parametrize("function", [fnp.least_squares, fnp.quantile_regression])
def test_degrees_of_freedom_in_place_of_a_strength(function, kind):
    exact = function is fnp.least_squares and kind is fnp.Roughness
    curve = function(TABLE.x, Y, basis=fnp.BSpline(), penalty=kind(df=6))
    basis = fnp.Additive(x=fnp.BSpline(), z=fnp.BSpline())
    both = function(TABLE, Y, basis=basis, penalty={"x": kind(df=5), "z": kind(df=3)})
    found = [curve.df, curve.term_df["x"], *both.term_df.values()]
    assert_allclose(found, [6, 6, 5, 3], atol=1e-3 if exact else 1.01)


def test_degrees_of_freedom_of_a_surface():
    basis = fnp.Tensor(x=fnp.BSpline(), z=fnp.BSpline())
    assert fnp.least_squares(
        TABLE, Y, basis=basis, penalty=fnp.Roughness(df=20)
    ).df == pytest.approx(20)


def test_extrapolation():
    linear, constant, refusing = (
        fnp.least_squares(TABLE.x, Y, basis=fnp.BSpline(extrapolate=how))
        for how in ("linear", "constant", "raise")
    )
    assert_allclose(constant.confidence_band([-5, 0.3, 9]), linear.confidence_band([0, 0.3, 1]))
    assert constant.predict(9, derivative=1) == 0
    assert refusing.predict(1) == linear.predict(1)
    with pytest.raises(ValueError, match=r"x = 1\.5 lies outside"):
        refusing.predict(1.5)


def test_a_band_holds_the_slope(rng):
    t, pointwise, whole = np.linspace(0.05, 0.95, 19), [], []
    for x in rng.random((60, 300)):
        fit = fnp.least_squares(x, np.sin(5 * x) + 0.3 * rng.normal(size=300), basis=fnp.BSpline())
        for held, simultaneous in (pointwise, False), (whole, True):
            low, high = fit.confidence_band(t, derivative=1, simultaneous=simultaneous)
            held.append((low < 5 * np.cos(5 * t)) & (5 * np.cos(5 * t) < high))
    assert 0.92 < np.mean(pointwise) < np.mean(whole)
    line = fnp.least_squares(TABLE[["x", "z"]], Y)
    assert_allclose(
        line.confidence_band([0, 0], derivative=1), np.array(line.coef_interval())[:, 1:]
    )


@each_fit
def test_dates_and_durations_count_in_days(function):
    days = pd.date_range("2021-03-01", periods=300, freq="3D", tz="Europe/Paris")
    table, numbers = pd.DataFrame({"day": days}), (days - days[0]) / pd.Timedelta("1D")
    dated, plain = (
        function(x, y, basis=fnp.Additive(day=(fnp.Linear(), fnp.BSpline(8, period=year))))
        for x, y, year in [
            (table, pd.to_timedelta(Y, "D"), pd.Timedelta(days=365.25)),
            (pd.DataFrame({"day": numbers}), Y, 365.25),
        ]
    )
    assert dated.terms == ("day", "day (2)")
    error = 0.02 if function is FITS[-1] else 1e-6  # rounding sends a Markov chain elsewhere
    found = dated.predict(days) / np.timedelta64(1, "D"), dated.predict(days, derivative=1)
    assert_allclose(found, [plain.predict(numbers, derivative=k) for k in (0, 1)], atol=error)
    assert_allclose(function(table, Y, basis=dated.basis).predict(days), found[0], atol=error)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(-9, 9)), min_size=1, max_size=30))
def test_a_factor_gives_the_mean_of_each_level(rows):
    table = pd.DataFrame(rows, columns=["f", "y"])
    fit = fnp.least_squares(table.f, table.y)
    assert_allclose(fit.predict(table.f), table.groupby("f").y.transform("mean"), atol=1e-12)


def fit_with(basis=fnp.Linear(), **options):  # noqa: B008
    return fnp.least_squares(TABLE, Y, basis=basis, **options)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fit_with(fnp.Additive(age=fnp.BSpline())), r"'age'.*\['x', 'z', 'f'\]"),
        (lambda: fit_with().predict(NEW.assign(f="q")), r"'q'.*\['a', 'b', 'c', 'd', 'e'\]"),
        (lambda: fit_with().test("age"), r"'age'.*\['x', 'z', 'f'\]"),
        (lambda: fit_with().effect("age", 1), r"'age'.*\['x', 'z', 'f'\]"),
        (lambda: fit_with(penalty={"age": None}), r"'age'.*\['x', 'z', 'f'\]"),
        (lambda: fit_with().test("f", against="linear"), "needs a smooth term"),
        (lambda: fit_with(fnp.Additive(f=fnp.BSpline())), "use Categorical"),
        (lambda: fit_with(fnp.Additive(f=fnp.Categorical("abc"))), "levels must be"),
        (lambda: fit_with(fnp.Additive(f=fnp.Categorical(["a"]))), "level 'b'"),
        (lambda: fit_with(fnp.Tensor(fnp.BSpline(), fnp.BSpline())), "name the columns"),
        (
            lambda: fit_with(fnp.Additive(x=fnp.BSpline(9)), penalty=fnp.Roughness(df=30)),
            "from 1 to 8",
        ),
        (lambda: fit_with(penalty=fnp.Roughness()), "needs a curve"),
        (lambda: fit_with(covariance="cr1"), "needs clusters"),
        (lambda: fnp.Additive(fnp.BSpline(), x=fnp.BSpline()), "all by name"),
        (lambda: fnp.Tensor(x=fnp.BSpline()), "two or three"),
        (lambda: fnp.Roughness(1, df=3), "df fixes"),
        (lambda: fnp.BSpline(extrapolate="flat"), "extrapolate must be"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


@each_fit
def test_the_effect_of_a_missing_level_is_missing(function):
    fit = function(TABLE, Y, basis=fnp.Additive(x=fnp.Linear(), f=fnp.Categorical()))
    assert np.isnan(fit.effect("f", ["a", None])).tolist() == [[False, True]] * 3


@pytest.mark.parametrize("function", [fnp.least_squares, fnp.quantile_regression])
def test_a_factor_inside_the_clusters_has_no_test(function):
    table = TABLE.assign(firm=INDEX // 30)
    basis = fnp.Additive(x=even(8), f=fnp.Categorical(), firm=fnp.Categorical())
    fit = function(table, Y, basis=basis, clusters=table.firm)
    assert np.isnan(fit.test("firm").pvalue)
    assert fit.test("f").pvalue < 0.05


def test_a_quantile_counts_a_random_effect_as_shrunk_beside_a_kinked_curve():
    basis = fnp.Additive(x=even(8), f=fnp.Categorical())
    fit = fnp.quantile_regression(TABLE, Y, basis=basis, penalty={"f": fnp.Ridge(df=2)})
    assert fit.df == pytest.approx(1 + fit.term_df["x"] + 2, abs=0.01)


@pytest.mark.parametrize("function", [fnp.least_squares, fnp.quantile_regression])
def test_tensors_that_share_a_factor_name_each_aliased_function_once(function):
    factor = fnp.Categorical()
    basis = fnp.Additive(fnp.Tensor(x=even(5), f=factor), fnp.Tensor(z=even(5), f=factor))
    with pytest.warns(RuntimeWarning, match="aliased"):
        fit = function(TABLE, Y, basis=basis, penalty=fnp.Roughness())
    assert len(set(fit.aliased)) == 4


@pytest.mark.parametrize("library", [pd, pl])
def test_whole_numbers_with_nulls_name_whole_levels(library):
    codes = [1, 2, None, 1, 2]
    column = pd.Series(codes, dtype="Int64") if library is pd else pl.Series(codes)
    x = library.DataFrame({"k": column})
    fit = fnp.least_squares(x, [1.0, 2, 3, 4, 6], basis=fnp.Categorical(), nan_policy="omit")
    assert fit.coef_names == ["intercept", "k[2]"]


@each_fit
@pytest.mark.parametrize("trend", [fnp.Linear(), fnp.BSpline(5)])
@pytest.mark.parametrize("dated", [False, True])
def test_a_column_is_a_number_in_one_term_and_a_factor_in_another(function, trend, dated):
    year = 2000 + 2 * (INDEX // 25)
    year = year.astype(str).astype("M8[s]") if dated else year
    table = pd.DataFrame({"year": year, "copy": year})
    both = fnp.Additive(year=(trend, fnp.Categorical()))
    apart = fnp.Additive(year=trend, copy=fnp.Categorical())
    fit, expected = (
        function(table, Y, basis=basis, penalty=[None, fnp.Ridge(1.0)]) for basis in (both, apart)
    )
    assert_allclose(fit.predict(table), expected.predict(table), atol=1e-6)
    assert_allclose(fit.effect("year (2)", year), expected.effect("copy", year), atol=1e-6)
    assert fit.basis.bases[1] == expected.basis.bases[1]
    assert np.isfinite(fit.confidence_band(table[:2], simultaneous=True)).all()
    with pytest.raises(ValueError, match="has the level"):
        fit.predict({"year": year[:1] + 1})


def test_knots_that_miss_some_dates_are_refused_in_dates():
    table = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=300)})
    basis = fnp.least_squares(table[:100], Y[:100], basis=fnp.BSpline()).basis
    with pytest.raises(ValueError, match=r"but day spans \[2020-01-01.*2020-10-26"):
        fnp.least_squares(table, Y, basis=basis)
