"""Arms against a control, survey weights, and the report."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastnp as fnp
from tests.bootstrap.inner import accelerations

FEW = {"n_resamples": 499, "rng": 0}


@pytest.fixture
def trial(rng):
    user = np.arange(900) // 3
    arm = np.array(["a", "old", "z"])[user % 3]
    return pd.DataFrame(
        {
            "user": user,
            "arm": arm,
            "device": np.array(["desk", "phone"])[user // 3 % 2],
            "weight": rng.uniform(0.5, 3, 900),
            "spend": rng.lognormal(size=900) + 3 * (arm == "z"),
            "bought": rng.random(900) < 0.3,
        }
    )


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize(("contrast", "word"), [("difference", "minus"), ("ratio", "over")])
def test_one_call_gives_the_whole_report(trial, library, contrast, word):
    d = library(trial)
    design = {"groups": d["arm"], "clusters": d["user"], "weights": d["weight"], "by": d["device"]}
    result = fnp.bootstrap(
        d[["spend", "bought"]], control="old", contrast=contrast, **design, **FEW
    )
    assert result.estimate.shape == (2, 2, 2)
    report = result.to_frame("pandas")
    assert len(report) == 8
    for row in report.itertuples():
        segment = trial[trial.device == row.device]
        sides = (segment[segment.arm == arm] for arm in (row.group, "old"))
        arm, old = (np.average(each[row.column], weights=each.weight) for each in sides)
        assert row.estimate == pytest.approx(arm / old if word == "over" else arm - old)
        assert row.contrast == f"{row.group} {word} old"
        assert row.low < row.estimate < row.high
        assert row.pvalue <= row.adjusted_pvalue
        assert (row.adjusted_pvalue < 0.01) == ((row.group, row.column) == ("z", "spend"))


@pytest.mark.parametrize("method", ["auto", "bca", "studentized"])
@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_each_arm_has_the_interval_of_its_own_comparison(trial, statistic, method):
    options = {"studentize": True, "n_resamples": 3999, "rng": 0}
    arms = fnp.bootstrap(trial.spend, statistic, groups=trial.arm, control="old", **options)
    for place, arm in enumerate("az"):
        d = trial[trial.arm.isin([arm, "old"])]
        alone = fnp.bootstrap(d.spend, statistic, groups=d.arm, control="old", **options)
        assert alone.estimate == arms.estimate[place]
        found = np.array(arms.confidence_interval(method=method))[:, place]
        expected = alone.confidence_interval(method=method)
        assert_allclose(found, expected, atol=0.4 * alone.standard_error)


def test_arms_share_the_resamples_of_the_control(rng):
    result = fnp.bootstrap(rng.normal(size=3000), groups=np.arange(3000) % 3, control=0, rng=0)
    assert np.corrcoef(result.replicates.T)[0, 1] == pytest.approx(0.5, abs=0.05)


def test_quantile_effects_have_a_band_and_a_curve_for_each_arm(trial):
    levels = [0.75, 0.25, 0.5]
    result = fnp.bootstrap(
        trial.spend, "quantile", q=levels, groups=trial.arm, control="old", **FEW
    )
    report = result.to_frame(simultaneous=True)
    quantiles = trial.groupby("arm").spend.quantile(levels)
    for row in report.itertuples():
        expected = quantiles[row.group, row.quantile] - quantiles["old", row.quantile]
        assert row.estimate == pytest.approx(expected)
    assert (report.low < result.to_frame().low).all()
    curves = {line.get_label(): line for line in result.plot(simultaneous=True).lines}
    assert_allclose(curves["z"].get_ydata(), result.estimate[1, [1, 2, 0]])


def test_a_function_of_frames_and_durations_work_with_arms(trial):
    arms = {"groups": trial.arm, "control": "old", "n_resamples": 20, "rng": 0}
    named = fnp.bootstrap(trial[["spend", "weight"]], **arms)
    framed = fnp.bootstrap(trial, lambda d: d[["spend", "weight"]].mean(), **arms)
    assert_allclose(framed.estimate, named.estimate)
    assert framed.to_frame().column.tolist() == ["spend", "weight"] * 2
    timed = fnp.bootstrap(pd.to_timedelta(trial.spend, "h"), **arms)
    assert_allclose(timed.estimate / np.timedelta64(1, "h"), named.estimate[:, 0], atol=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": list("aabbcc"), "control": "x"}, "control is 'x'"),
        ({"groups": list("aabbcc")}, "unless control"),
        ({"control": "a"}, "pass groups"),
        ({"groups": list("aaabbc"), "control": "a"}, "two rows.*'c' has one"),
        ({"groups": list("aaabbb"), "control": "a", "clusters": list("uvwwxy")}, "'w' has rows in"),
        ({"groups": list("aaabbb"), "clusters": list("uvwxxx")}, "two clusters.*'b' has one"),
        ({"weights": [1, 2, 3, 4, 5, -1]}, "weights holds negative"),
        ({"weights": [1, 2] * 3, "counts": [1] * 6}, "counts cannot be combined with weights"),
        ({"weights": [1, 2] * 3, "statistic": max}, "weights need a named statistic"),
    ],
)
def test_a_faulty_design_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        fnp.bootstrap([1.0, 2, 3, 5, 8, 13], **options)


def weighted_covariance(x, w):
    return np.cov(x.T, aweights=w)


ORACLES = {
    "mean": lambda x, w: np.average(x, axis=0, weights=w),
    "var": lambda x, w: np.diag(weighted_covariance(x, w)),
    "median": lambda x, w: [fnp.ecdf(each, weights=w).quantile(0.5) for each in x.T],
    "ratio": lambda x, w: (w @ x[:, 0]) / (w @ x[:, 1]),
    "slope": lambda x, w: np.polyfit(*x.T, 1, w=np.sqrt(w))[0],
}


@pytest.mark.parametrize("name", ORACLES)
@pytest.mark.parametrize("design", ["rows", "clusters", "strata"])
def test_each_row_is_drawn_with_its_weight(name, design, rng):
    x, w = rng.lognormal(size=(60, 2)), rng.lognormal(size=60)
    options = (
        {"n_resamples": 20, "rng": 0} | {design: np.arange(60) % 10} if design != "rows" else FEW
    )
    found = fnp.bootstrap(x, name, weights=1e-7 * w, **options)
    expected = fnp.bootstrap((x, w), ORACLES[name], paired=True, **options)
    assert_allclose(found.estimate, expected.estimate)
    assert_allclose(found.replicates, expected.replicates)
    assert_allclose(accelerations(found), accelerations(expected), atol=1e-8)


@pytest.mark.parametrize("name", ["mean", "std", "median"])
def test_equal_weights_change_nothing(name, rng):
    x = rng.normal(size=40)
    plain, weighted = (fnp.bootstrap(x, name, weights=w, **FEW) for w in (None, np.full(40, 0.1)))
    assert_array_equal(plain.replicates, weighted.replicates)


def test_whole_weights_trim_as_repeated_rows_do(rng):
    x, w = rng.normal(size=40), np.tile([1, 4], 20)
    found = fnp.bootstrap(x, "trimmed_mean", q=0.1, weights=w, studentize=True, **FEW)
    assert found.estimate == pytest.approx(stats.trim_mean(x.repeat(w), 0.1))
    assert_allclose(*(found.confidence_interval(method=m) for m in ("auto", "studentized")), 0, 0.2)


def test_a_weighted_rate_with_no_events_has_kishs_size():
    high = fnp.bootstrap(np.zeros(40), weights=np.tile([1, 3], 20)).confidence_interval().high
    assert high == pytest.approx(1 - 0.025 ** (1 / 32))
