import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastnp as fnp
from fastnp.sklearn import KernelDensity, KernelRegressor, LeastSquaresRegressor, QuantileRegressor


@pytest.fixture
def wave(rng):
    x = rng.uniform(0, 10, size=(300, 1))
    return x, np.sin(x[:, 0]) + rng.normal(size=300) / 4


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@parametrize_with_checks(
    [KernelDensity(), KernelRegressor(), LeastSquaresRegressor(), QuantileRegressor()],
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "option", "poor", "good"),
    [
        (KernelDensity(), "bandwidth", 5.0, 0.1),
        (KernelRegressor(), "bandwidth", 5.0, 0.1),
        (LeastSquaresRegressor(), "basis", fnp.Linear(), fnp.BSpline(10)),
        (QuantileRegressor([0.1, 0.9]), "basis", fnp.Linear(), fnp.BSpline(10)),
    ],
)
def test_a_parallel_search_over_a_pipeline_finds_the_better_option(
    wave, estimator, option, poor, good
):
    key = f"{type(estimator).__name__.lower()}__{option}"
    pipeline = make_pipeline(StandardScaler(), estimator)
    search = GridSearchCV(pipeline, {key: [poor, good]}, cv=3, n_jobs=2, error_score="raise")
    assert search.fit(*wave).best_index_ == 1


@pytest.mark.parametrize(
    ("estimator", "function"),
    [
        (KernelRegressor, fnp.kernel_regression),
        (LeastSquaresRegressor, fnp.least_squares),
        (QuantileRegressor, fnp.quantile_regression),
    ],
)
def test_an_estimator_predicts_as_its_function_does(wave, rng, estimator, function):
    x, y = wave
    weights = rng.uniform(size=len(y))
    found = estimator().fit(x, y, sample_weight=weights).predict(x)
    np.testing.assert_allclose(found, function(x, y, weights=weights).predict(x))


def test_column_names_reach_the_summary_and_guard_prediction(rng):
    frame = pd.DataFrame(rng.normal(size=(20, 2)), columns=["age", "dose"])
    model = LeastSquaresRegressor().fit(frame, rng.normal(size=20))
    assert "dose" in str(model.result_.summary())
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["dose", "age"]])


def test_density_samples_are_seeded_rows(wave):
    model = KernelDensity().fit(wave[0])
    assert model.sample(5, random_state=0).shape == (5, 1)
    np.testing.assert_array_equal(model.sample(5, 0), model.sample(5, 0))


@pytest.mark.parametrize("estimator", [LeastSquaresRegressor, QuantileRegressor])
def test_rows_are_matched_by_position(wave, rng, estimator):
    x, y = wave
    weights, clusters = rng.uniform(size=300), np.arange(300) % 20
    shuffled = (pd.Series(each, rng.permutation(300)) for each in (y, weights, clusters))
    found = estimator().fit(pd.DataFrame(x, columns=["dose"]), *shuffled)
    expected = estimator().fit(x, y, weights, clusters)
    np.testing.assert_array_equal(found.result_.coef, expected.result_.coef)


@pytest.mark.parametrize("estimator", [KernelRegressor, LeastSquaresRegressor, QuantileRegressor])
def test_masked_values_are_refused(wave, estimator):
    x, y = wave
    model = estimator().fit(x, y)
    for method in (model.score, model.fit):
        for data in [(np.ma.masked_less(x, 1), y), (x, np.ma.masked_less(y, 0))]:
            with pytest.raises(ValueError, match="NaN"):
                method(*data)


@pytest.mark.parametrize("estimator", [LeastSquaresRegressor, QuantileRegressor])
def test_frames_keep_their_factors_and_dates_through_a_search(rng, estimator):
    table = pd.DataFrame(
        {
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(365, size=300), "D"),
            "ward": rng.choice(["east", "west"], 300),
            "note": None,
        },
        index=rng.permutation(300),
    )
    y = np.sin(table.day.dt.day_of_year / 58) + (table.ward == "west") + rng.normal(0, 0.1, 300)
    flat = fnp.Additive(ward=fnp.Categorical())
    curved = fnp.Additive(day=fnp.BSpline(), ward=fnp.Categorical())
    search = GridSearchCV(estimator(), {"basis": [flat, curved]}, cv=3)
    search.fit(table, y.reset_index(drop=True))
    assert search.best_params_["basis"] == curved
    assert search.best_estimator_.result_.terms == ("day", "ward")
    assert np.std(y - search.predict(table)) < 0.12
