"""Resamples that a user's model draws."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastnp as fnp


def normal(x, rng):
    return rng.normal(x.mean(), x.std(ddof=1), x.size)


def test_a_studentized_normal_model_gives_students_interval(rng):
    x = rng.normal(size=6)
    result = fnp.bootstrap(
        x, lambda v: v.mean(), sampler=normal, studentize=lambda v: v.std(), rng=0
    )
    expected = stats.ttest_1samp(x, 0).confidence_interval()
    assert_allclose(result.confidence_interval(method="studentized"), expected, atol=0.05)
    assert result.standard_error == pytest.approx(stats.sem(x), rel=0.03)


def test_a_name_and_a_function_get_the_same_resamples(rng):
    options = {"sampler": normal, "n_resamples": 50, "rng": 0}
    x = rng.normal(size=20)
    named = fnp.bootstrap(x, "mean", studentize=True, **options)
    with ThreadPoolExecutor(2) as pool:
        own = fnp.bootstrap(x, np.average, studentize=stats.sem, executor=pool, **options)
    assert_allclose(named.replicates, own.replicates)
    assert_allclose(*(each.confidence_interval(method="studentized") for each in (named, own)))


@pytest.mark.parametrize("statistic", ["slope", lambda d: np.polyfit(d.x, d.y, 1)[0]])
def test_a_wild_bootstrap_of_a_frame_has_whites_error(statistic, rng):
    x = np.linspace(-1, 1, 80)
    frame = pd.DataFrame({"x": x, "y": x + x * rng.normal(size=80)})
    fitted, before = np.polyval(np.polyfit(x, frame.y, 1), x), frame.copy()

    def wild(d, rng):
        d["y"] = fitted + (d.y - fitted) * rng.choice([-1, 1], len(d))
        return d

    result = fnp.bootstrap(frame, statistic, sampler=wild, n_resamples=500, rng=0)
    white = np.linalg.norm(x * (frame.y - fitted)) / (x @ x)
    assert result.standard_error == pytest.approx(white, rel=0.1)
    assert frame.equals(before)


def test_two_samples_are_compared_and_come_without_their_missing_values():
    def doubled(data, rng):
        return 2 * data[0], data[1]

    data = [2.0, np.nan, 4], [1.0, 2]
    result = fnp.bootstrap(
        data, contrast="ratio", sampler=doubled, nan_policy="omit", n_resamples=3
    )
    assert_array_equal([result.estimate, *result.replicates], [2, 4, 4, 4])
    assert result.to_frame().contrast[0] == "first over second"


@pytest.mark.parametrize("statistic", ["mean", lambda v: v.mean()])
def test_durations_stay_durations(statistic):
    hour = np.timedelta64(1, "h")
    result = fnp.bootstrap(
        np.array([1, 3]) * hour, statistic, sampler=lambda x, rng: x + hour, n_resamples=2
    )
    assert (result.replicates == 3 * hour).all()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"sampler": "wild"}, TypeError, "sampler must be a function"),
        ({"sampler": lambda x, rng: None}, TypeError, "must return one array"),
        ({"sampler": lambda x, rng: x * np.nan}, ValueError, "sampler returned"),
        ({"sampler": normal, "clusters": [0, 1, 1]}, ValueError, "clusters cannot be combined"),
    ],
)
def test_a_faulty_sampler_is_named(options, error, message):
    with pytest.raises(error, match=message):
        fnp.bootstrap([1.0, 2, 4], **options)
