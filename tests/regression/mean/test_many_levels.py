"""A factor of many levels is eliminated. Every answer must be that of the dense solver."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

import fastnp as fnp
from fastnp._regression import absorbed

TERMS = fnp.Additive(
    age=fnp.BSpline(8), ward=fnp.Categorical(), dose=fnp.Linear(), day=fnp.BSpline(6, period=1)
)
RANDOM = {"ward": fnp.Ridge()}


def patients(rng, rows=700, levels=120):
    ward = np.r_[np.arange(levels), (levels * rng.random(rows - levels) ** 2).astype(int)]
    frame = pd.DataFrame(rng.random((rows, 3)), columns=["age", "dose", "day"])
    frame["dose"] += 0.3 * rng.normal(size=levels)[ward]
    y = np.sin(5 * frame.age) + frame.dose + np.cos(2 * np.pi * frame.day)
    y += 0.4 * rng.normal(size=levels)[ward] + 0.5 * rng.normal(size=rows)
    return frame.assign(ward=pd.Categorical(ward)), y.to_numpy()


def answers(fit, frame):
    found = {"coef": fit.coef, "errors": fit.coef_standard_error, "df": fit.df, "sigma": fit.sigma}
    found |= {"covariance": fit.coef_covariance, "at points": fit.standard_error(frame)}
    found["slope's band"] = fit.confidence_band(frame[:5], derivative=1)
    for term in fit.terms:
        found[f"{term} df"], found[f"{term} effect"] = fit.term_df[term], fit.effect(term, frame)
        found[f"{term} test"] = fit.test(term)[:2]
        if term == "age" and "BSpline" in repr(fit.basis):
            found["linear"] = fit.test(term, against="linear")[:2]
    return found


def assert_as_dense(monkeypatch, frame, y, tolerance=1e-7, **options):
    fit = fnp.least_squares(frame, y, **options)
    monkeypatch.setattr(absorbed, "_MOST_PLAIN_LEVELS", 10**6)
    dense = fnp.least_squares(frame, y, **options)
    assert type(fit._covariances[0]) is not type(dense._covariances[0])
    ours = answers(pickle.loads(pickle.dumps(fit)), frame)
    for name, wanted in answers(dense, frame).items():
        atol = tolerance * np.nanmax(np.abs(wanted))
        np.testing.assert_allclose(ours[name], wanted, rtol=0, atol=atol, err_msg=name)


@pytest.mark.parametrize("factor", [None, fnp.Ridge(2.0), fnp.Ridge(200.0, True)], ids=repr)
@pytest.mark.parametrize("errors", ["model", "weights", "crossed", "nested", "frequency"])
def test_at_given_strengths(rng, monkeypatch, factor, errors):
    frame, y = patients(rng)
    if errors == "nested":  # a level with one cluster would leave its test no unique statistic
        frame.loc[120:239, "ward"] = np.arange(120)
    options = {
        "model": {},
        "weights": {"weights": rng.uniform(0.5, 3, y.size)},
        "crossed": {"clusters": rng.integers(200, size=y.size), "covariance": "cr1"},
        "nested": {
            "clusters": frame.ward.astype(int) * 2 + (frame.index < 120),
            "covariance": "cr1",
        },
        "frequency": {"weights": rng.integers(1, 4, y.size), "weight_type": "frequency"},
    }[errors]
    penalty = [fnp.Roughness(1e-3), factor, None, fnp.Roughness(1e-3)]
    assert_as_dense(monkeypatch, frame, y, 1e-6, basis=TERMS, penalty=penalty, **options)


@pytest.mark.parametrize(
    "penalty",
    [
        "auto",
        RANDOM,
        fnp.Roughness("gcv"),
        {"ward": fnp.Ridge("gcv")},
        {"ward": fnp.Ridge(df=40)},
        {"ward": fnp.Ridge(bound=2.0)},
        {"ward": fnp.Ridge(3.0), "age": fnp.Roughness("cv")},
        {"ward": fnp.Lasso(2.0)},
    ],
    ids=repr,
)
def test_at_chosen_strengths(rng, monkeypatch, penalty):
    assert_as_dense(monkeypatch, *patients(rng), 2e-3, basis=TERMS, penalty=penalty)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"penalty": fnp.Ridge()},
        {"basis": fnp.Linear(intercept=False)},
        {"basis": fnp.Additive(ward=fnp.Categorical()), "penalty": RANDOM},
        {"basis": TERMS, "shape": {"age": "concave"}},
    ],
    ids=["linear", "one ridge", "cell means", "alone", "shape"],
)
def test_in_other_models(rng, monkeypatch, options):
    assert_as_dense(monkeypatch, *patients(rng), 1e-3, **options)


def test_levels_may_differ_by_far_more_than_the_noise(rng):
    frame, y = patients(rng)
    y = y + 1e4 * rng.normal(size=120)[frame.ward.cat.codes]
    random, fixed = (fnp.least_squares(frame, y, basis=TERMS, penalty=p) for p in (RANDOM, "auto"))
    assert random.term_df["age"] == pytest.approx(fixed.term_df["age"], rel=1e-3)


def test_folds_may_lack_a_level(rng, monkeypatch):
    frame, y = patients(rng)
    penalty = {"age": fnp.Roughness("cv"), "day": None, "ward": fnp.Ridge("cv")}
    clusters = rng.integers(200, size=y.size)
    assert_as_dense(
        monkeypatch,
        frame,
        y,
        2e-3,
        basis=TERMS,
        penalty=penalty,
        clusters=clusters,
        covariance="cr1",
    )


def test_a_random_effect_matches_statsmodels(rng):
    frame, y = patients(rng)
    frame["beds"] = rng.normal(size=120)[frame.ward.cat.codes]
    fit = fnp.least_squares(frame[["dose", "beds", "ward"]], y, penalty=RANDOM)
    mixed = smf.mixedlm("y ~ dose + beds", frame.assign(y=y), groups="ward").fit(gtol=1e-9)
    np.testing.assert_allclose(fit.coef[1:3], mixed.fe_params[1:], rtol=1e-4)
    assert fit.strength[-1] == pytest.approx(mixed.scale / mixed.cov_re.iloc[0, 0], rel=1e-3)


def test_the_kind_of_errors_changes_no_degree_of_freedom(rng):
    frame, y = patients(rng)
    for x, basis in ((frame, TERMS), (frame[["age", "dose"]], fnp.BSpline())):
        model, robust = (
            fnp.least_squares(x, y, basis=basis, clusters=c) for c in (None, frame.ward)
        )
        assert robust.term_df == pytest.approx(model.term_df)


def test_fixed_effects_cannot_be_tested_within_their_own_clusters(rng):
    frame, y = patients(rng)
    fit = fnp.least_squares(frame, y, clusters=frame.ward)
    assert np.isnan(fit.test("ward").pvalue)
    assert fit.test("dose").pvalue < 1e-6


def test_a_column_that_is_constant_within_levels_is_aliased(rng):
    frame, y = patients(rng)
    wider = frame.assign(beds=rng.normal(size=120)[frame.ward.cat.codes])
    with pytest.warns(RuntimeWarning, match="aliased.*beds"):
        fit = fnp.least_squares(wider, y)
    np.testing.assert_allclose(fit.predict(wider), fnp.least_squares(frame, y).predict(frame))


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([None, RANDOM]))
def test_the_order_of_rows_and_of_levels_changes_no_prediction(seed, penalty):
    rng = np.random.default_rng(seed)
    frame, y = patients(rng)
    order, other = rng.permutation(y.size), frame.copy()
    other["ward"] = frame.ward.cat.reorder_categories(rng.permutation(120))
    fit = fnp.least_squares(frame, y, penalty=penalty)
    again = fnp.least_squares(other.iloc[order], y[order], penalty=penalty)
    np.testing.assert_allclose(again.predict(frame), fit.predict(frame), atol=1e-6)
    np.testing.assert_allclose(again.standard_error(frame), fit.standard_error(frame), rtol=1e-6)


def test_the_posterior_draws_from_its_covariance(rng):
    frame, y = patients(rng)
    posterior = fnp.bayesian_regression(frame, y, basis=TERMS, penalty=RANDOM)
    spread = posterior.sample(4000, rng=0).std(axis=0)
    np.testing.assert_allclose(spread, posterior.coef_standard_error, rtol=0.07)


@pytest.mark.parametrize("penalty", ["auto", RANDOM], ids=["fixed", "random"])
def test_no_square_matrix_of_the_levels_is_made(rng, penalty):
    def report(frame, y):
        fit = fnp.least_squares(frame, y, basis=TERMS, penalty=penalty)
        fit.summary(), fit.standard_error(frame), fit.coef_standard_error, fit.term_df
        return [(fit.effect(term, frame), fit.test(term).pvalue)[1] for term in fit.terms]

    report(*patients(rng))  # compiles
    data = patients(rng, 20_000, 5000)
    tracemalloc.start()
    pvalues = report(*data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 5000**2 / 4
    assert max(pvalues) < 1e-10
