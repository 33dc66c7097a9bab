"""A loaded result answers as the original did."""

import datetime
import decimal
import enum
import fractions
import io
import pickle
import uuid
import zoneinfo

import dateutil.tz
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastnp as fnp
from fastnp.sklearn import QuantileRegressor
from tests.storage.answers import answers, copied, differences
from tests.storage.editing import opened, saved
from tests.storage.examples import MAKERS, PARIS, D, example

TWICE = datetime.datetime(2024, 10, 27, 2, 30, tzinfo=PARIS)
LABELS = {
    "text": ["é\ud800", "$array"],
    "huge": [2**64 + 1, 2**64],
    "floats": [0.1, float("inf")],
    "mixed": [1, "1"],
    "flags": [False, True],
    "narrow": np.array([1, 2], np.uint8),
    "bytes": [b"\x00\xff", b""],
    "complex": [1j, 2.5 - 1j],
    "tuples": [(1, ("a", None)), (2, datetime.date(2024, 1, 1))],
    "decimals": [decimal.Decimal("1.10"), decimal.Decimal("2")],
    "fractions": [fractions.Fraction(1, 3), fractions.Fraction(2, 3)],
    "uuids": [uuid.UUID(int=1), uuid.UUID(int=2)],
    "instants": [TWICE.replace(fold=1), TWICE.replace(day=1)],
    "times": [datetime.time(1, 2, 3, 4), datetime.time(23)],
    "durations": [datetime.timedelta(-1, 5, 7), datetime.timedelta(days=999_999)],
    "nanoseconds": np.array([1, 2], "M8[ns]"),
    "short_durations": np.array([1, 2], "m8[ns]"),
    "timestamps": pd.Series(pd.to_datetime([1, 2], utc=True)).dt.tz_convert("Asia/Kolkata"),
    "timedeltas": pd.Series(pd.to_timedelta([1, 2])),
    "periods": pd.Series(pd.period_range("2024-01", periods=2, freq="Q-MAR")),
    "intervals": pd.Series(pd.interval_range(pd.Timestamp("2024"), periods=2, closed="left")),
}


@pytest.mark.parametrize("name", MAKERS)
def test_every_attribute_and_method_answers_as_before(name):
    fit, t = example(name)
    data = saved(fit)
    loaded = fnp.load(io.BytesIO(data))
    assert type(loaded) is type(fit)
    expected, found = answers(fit, t), answers(loaded, t)
    assert found.keys() == expected.keys()
    assert list(differences(found, expected, 1e-8)) == []
    assert saved(loaded) == data  # so nothing is lost by saving again
    assert saved(pickle.loads(pickle.dumps(loaded))) == data
    if not name.startswith(("groups", "estimator")) and "wide" not in name:
        exact = {key: each for key, each in expected.items() if not key.startswith(("t", "summ"))}
        assert list(differences(found, exact, 0)) == []


@pytest.mark.parametrize("name", [name for name in MAKERS if name.startswith("groups")])
def test_each_group_is_an_ordinary_result_and_answers_its_own_rows(name):
    fits, t = example(name)
    loaded = copied(fits)
    for label, fit in fits.items():
        assert list(differences(answers(loaded[label], t), answers(fit, t), 1e-8)) == []
    if t is not None:
        method, by = "predict" if "predict" in dir(fits) else "cdf", [*fits.labels[:2] * 3][:5]
        assert_allclose(getattr(loaded, method)(t, by=by), getattr(fits, method)(t, by=by))


@pytest.mark.parametrize(
    "name",
    [
        "line", "line_factors", "line_lasso", "spline", "factor", "tensor", "tensor_levels", "wide",
        "quantile_no_errors", "quantile_curves", "kde_joint", "kernel_regression", "groups_lines",
    ],
)  # fmt: skip
def test_a_loaded_result_draws_the_same_curves(name):
    import matplotlib.pyplot as plt

    fit = example(name).fit
    pictures = [np.ravel(each.plot()) for each in (fit, copied(fit))]
    for before, after in zip(*pictures, strict=True):
        assert (after.get_xlabel(), after.get_ylabel()) == (
            before.get_xlabel(),
            before.get_ylabel(),
        )
        assert after.has_data()
        for old, new in zip(before.lines, after.lines, strict=True):
            assert_allclose(new.get_xydata(), old.get_xydata(), atol=1e-9)
    pictures[1][0].figure.draw_without_rendering()
    plt.close("all")


@pytest.mark.parametrize("name", LABELS)
def test_labels_keep_their_values_and_types(name):
    labels, rows = LABELS[name], [0, 1, 0, 1]
    by = labels.take(rows) if hasattr(labels, "take") else [labels[j] for j in rows]
    fits = fnp.ecdf([1, 2, 3, 4], by=by)
    loaded = copied(fits)
    assert loaded.labels == fits.labels
    assert repr(loaded.labels) == repr(fits.labels)
    assert loaded[fits.labels[1]].quantile(1) == fits[fits.labels[1]].quantile(1)


@pytest.mark.parametrize(
    "zone",
    [
        datetime.UTC,
        datetime.timezone(datetime.timedelta(hours=-3, minutes=-30)),
        zoneinfo.ZoneInfo("America/Argentina/Buenos_Aires"),
        dateutil.tz.gettz("Europe/London"),
        dateutil.tz.tzutc(),
    ],
    ids=str,
)
def test_answers_stay_in_the_zone_of_the_data(zone):
    fit = fnp.ecdf([datetime.datetime(2024, month, 1, tzinfo=zone) for month in (1, 7)])
    assert list(map(str, copied(fit).quantile([0, 1]))) == list(map(str, fit.quantile([0, 1])))


def test_loaded_results_combine_with_fresh_ones():
    old, new = fnp.histogram(D.x, 5), fnp.histogram(D.z, fnp.histogram(D.x, 5).edges)
    assert_array_equal((copied(old) + new).counts, (old + new).counts)
    density = fnp.kde(D.x)
    assert fnp.relative_entropy(copied(density), density) == pytest.approx(0, abs=1e-12)
    fit = example("sum").fit
    again = fnp.least_squares(D, D.y, basis=copied(fit).basis)
    assert_array_equal(again.coef, fnp.least_squares(D, D.y, basis=fit.basis).coef)


def test_an_estimator_keeps_its_parameters_and_can_be_fitted_again():
    estimator = example("estimator_mean").fit
    loaded, columns = copied(estimator), list(estimator.feature_names_in_)
    assert loaded.get_params() == estimator.get_params()
    assert_array_equal(
        loaded.fit(D[columns], D.y).predict(D[columns]), estimator.predict(D[columns])
    )


def test_loaded_arrays_are_read_only():
    for array in (copied(example("histogram").fit).counts, copied(example("line").fit).coef):
        assert not array.flags.writeable


def test_thousands_of_groups_share_one_record(rng):
    by = np.repeat(np.arange(2000), 6)
    fits = fnp.least_squares(rng.normal(size=by.size), rng.normal(size=by.size), by=by)
    data = saved(fits)
    assert len(data) < 300 * len(fits)
    assert len(opened(data)["result"]["blocks"]) == 1
    assert_allclose(fnp.load(io.BytesIO(data)).predict([1.0]), fits.predict([1.0]), atol=1e-12)


@pytest.mark.parametrize(
    ("make", "remedy"),
    [
        (lambda: fnp.transformed_density(fnp.histogram(D.x), np.exp), "density that it transforms"),
        (lambda: {"fit": 1}, "got a dict"),
        (lambda: fnp.ecdf([1, 2], by=list(enum.Enum("Arm", "A B"))), "text, numbers or dates"),
        (lambda: QuantileRegressor(rng=np.random.default_rng(0)), "set_params"),
        (lambda: "fit.fnp", "result first"),
    ],
)
def test_what_cannot_be_saved_is_refused_with_a_remedy(make, remedy, tmp_path):
    with pytest.raises(TypeError, match=remedy):
        fnp.save(make(), tmp_path / "fit.fnp")
    assert not list(tmp_path.iterdir())
