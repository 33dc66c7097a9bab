"""Arms, metrics, families of tests, reports and refusals."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastnp as fnp


@pytest.fixture
def trial(rng):
    arm = np.array(["old", "a", "b"])[np.arange(240) % 3]
    cost, time = rng.normal(size=(2, 240))
    return pd.DataFrame({"cost": cost + 2 * (arm == "b"), "time": time, "arm": arm})


def test_the_table_is_the_report(trial, ax):
    result = fnp.permutation_test(
        trial[["cost", "time"]], "quantile", q=[0.5, 0.7], groups=trial.arm, control="old", rng=0
    )
    table = result.to_frame()
    assert result.null_distribution.shape == (9999, 2, 2, 2)
    assert len(table) == 8
    for row in table.itertuples():
        arm, control = (
            trial[trial.arm == label][row.column].quantile(row.quantile)
            for label in row.contrast.split(" minus ")
        )
        assert row.estimate == pytest.approx(arm - control)
        assert (row.adjusted_pvalue < 0.01) == ((row.contrast[0], row.column) == ("b", "cost"))
    assert (table.adjusted_pvalue >= table.pvalue).all()
    assert "b minus old" in repr(result.summary())
    assert result.plot(ax).get_yticklabels()[-1].get_text() == "b minus old, time, 0.7"


def test_each_segment_is_its_own_experiment(trial):
    segments, metrics = np.arange(240) // 120, trial[["cost", "time"]]
    result = fnp.permutation_test(metrics, groups=trial.arm, control="old", by=segments, rng=0)
    alone = fnp.permutation_test(metrics[120:], groups=trial.arm[120:], control="old", rng=0)
    assert len(result.to_frame()) == 8
    assert_allclose(result.estimate[1], alone.estimate)
    assert_allclose(result.adjusted_pvalue[1], alone.adjusted_pvalue, atol=0.04)


def test_an_arm_is_tested_as_if_it_were_alone(rng):
    x, groups = rng.normal(size=15) + 99 * (np.arange(15) > 8), np.repeat([0, 1, 2], [5, 4, 6])
    result = fnp.permutation_test(x, groups=groups, control=0)
    alone = [fnp.permutation_test((x[groups == arm], x[:5])).pvalue for arm in (1, 2)]
    assert result.exact
    assert_allclose(result.pvalue, alone)
    assert np.isfinite(result.null_distribution).sum(axis=0).tolist() == [126, 462]


@pytest.mark.parametrize(("statistic", "arms"), [("mean", 1), ("median", 1), ("ks", 10)])
def test_a_strong_effect_is_found_among_500(statistic, arms, rng):
    groups = np.arange(100 * (arms + 1)) % (arms + 1)
    x = rng.normal(size=(groups.size, 500 // arms))
    x[groups == 1, 0] += 3
    result = fnp.permutation_test(x, statistic, groups=groups, control=0, n_resamples=1999, rng=0)
    assert result.adjusted_pvalue.flat[0] < 0.02
    assert result.adjusted_pvalue.ravel()[1:].min() > 0.05


def test_the_step_down_is_westfall_and_youngs(rng):
    x = rng.normal(size=(12, 4)) + rng.normal(size=(12, 1))
    x[:6] += [1.5, 1, 0.5, 0]
    result = fnp.permutation_test((x[:6], x[6:]), alternative="greater")
    null = result.null_distribution
    each = (null[:, None] >= null - 1e-9).mean(axis=0)
    order = np.argsort(result.pvalue)
    steps = [(each[:, order[k:]].min(axis=1) <= result.pvalue[order[k]]).mean() for k in range(4)]
    assert result.pvalue.min() > 1 / len(null)
    assert_allclose(result.adjusted_pvalue[order], np.maximum.accumulate(steps))


def test_copies_of_a_metric_cost_nothing_and_independent_arms_cost_sidaks(rng):
    a, b, c = rng.normal([[0.4], [0], [0]], size=(3, 50))
    copies = fnp.permutation_test((np.c_[a, 2 * a, 0 * a], np.c_[b, 2 * b, 0 * b]), rng=0)
    assert_allclose(copies.adjusted_pvalue, copies.pvalue, atol=1e-3)
    assert copies.pvalue[2] == 1
    arms = fnp.permutation_test(np.r_[b, a, c], groups=np.arange(150) // 50, control=0, rng=0)
    assert arms.adjusted_pvalue.min() == pytest.approx(1 - (1 - arms.pvalue.min()) ** 2, abs=1e-3)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_a_function_given_frames_gets_frames(trial, library):
    frame = library.DataFrame({name: trial[name].to_numpy() for name in trial})[:40]
    is_old, options = frame["arm"].to_numpy() == "old", {"n_resamples": 49, "rng": 0}
    a, b = (frame[np.flatnonzero(k)] if library is pl else frame[k] for k in (is_old, ~is_old))
    expected = fnp.permutation_test((a["cost"], b["cost"]), "median", **options).null_distribution
    for data, function, groups in (
        (frame, lambda rows: rows["cost"].median(), ~is_old),
        (frame, lambda a, b: a["cost"].median() - b["cost"].median(), ~is_old),
        ((a, b), lambda a, b: a["cost"].median() - b["cost"].median(), None),
    ):
        result = fnp.permutation_test(data, function, groups=groups, **options)
        assert result.estimate == pytest.approx(a["cost"].median() - b["cost"].median())
    assert_allclose(result.null_distribution, expected)


def test_two_samples_share_strata_by_label_and_rows_are_omitted(rng):
    x, strata = rng.normal(size=13), np.array(list("aabbccbbccccb"), dtype=object)
    expected = fnp.permutation_test(x[2:], groups=np.arange(11) > 3, strata=strata[2:])
    x[0], strata[1] = np.nan, None
    split = fnp.permutation_test((x[:6], x[6:]), strata=(strata[:6], strata[6:]), nan_policy="omit")
    whole = fnp.permutation_test(x, groups=np.arange(13) > 5, strata=strata, nan_policy="omit")
    for result in (split, whole):
        assert_array_equal(result.null_distribution, expected.null_distribution)
        assert result.pvalue == expected.pvalue


def test_dates_differ_by_a_duration():
    days = np.datetime64("2024-01-01") + np.arange(8)
    for statistic in ("mean", "wasserstein", lambda x: x.max()):
        result = fnp.permutation_test((days[4:], days[:4]), statistic)
        assert result.estimate == np.timedelta64(4, "D")
        assert result.pvalue <= 2 / 7
        assert "4 d" in repr(result.summary())
    with pytest.raises(TypeError, match="one type"):
        fnp.permutation_test((days, np.arange(8)))


X, ARMS = np.arange(6.0), list("aabbcc")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (X, {}, "two things to compare"),
        (X, {"groups": ARMS}, "unless control names"),
        (X, {"groups": ARMS, "control": "old"}, "control is 'old'"),
        ((X, X), {"control": "a"}, "pass groups"),
        ((X, X, X), {}, "3 independent samples"),
        (X, {"groups": list("aaabbc"), "control": "a"}, "'c' has one"),
        ((X, X[:1]), {}, r"data\[1\]' has one"),
        (X, {"groups": list("aaabbb"), "clusters": list("uvwwxy")}, "'w' has rows in both"),
        (X, {"groups": list("aaabbb"), "clusters": list("uuuwxy")}, "two clusters.*'a'"),
        (X, {"groups": list("aaabbb"), "strata": list("uuuvvv")}, "no stratum"),
        (X, {"groups": list("aaabbb"), "clusters": list("uuvwxy"), "strata": X % 2}, "row 1"),
        (X, {"groups": ARMS[:4]}, "groups has 4 rows but data has 6"),
        ((X, X), {"strata": X}, "strata must be a tuple"),
        ((X, X), {"statistic": "ks", "alternative": "less"}, "no meaning"),
        ((X, X), {"statistic": "correlation"}, "paired=True"),
        ((X, np.c_[X, X]), {}, "same columns"),
        ((np.c_[X, X], np.c_[X, X * np.nan]), {"nan_policy": "omit"}, "column 1"),
        (pd.Series(X), {"groups": pd.Series(X % 2, X[::-1].astype(int))}, "to_numpy"),
    ],
)
def test_refusals_name_their_cause(data, options, message):
    with pytest.raises(ValueError, match=message):
        fnp.permutation_test(data, **options)
