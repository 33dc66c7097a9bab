"""The default interval, against Student's, Jeffreys' and the truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

import fastnp as fnp


def scores(n):
    return stats.norm.ppf((np.arange(n) + 0.5) / n)


@pytest.mark.parametrize("n", [3, 5, 8, 30])
def test_a_mean_of_few_normals_has_nearly_students_interval(n):
    x = scores(n)
    expected = stats.ttest_1samp(x, 0).confidence_interval()
    result = fnp.bootstrap(x, rng=0)
    assert_allclose(result.confidence_interval(), expected, rtol=0.2 if n == 3 else 0.13)
    assert result.pvalue(result.confidence_interval().high) == pytest.approx(0.05, abs=0.003)


def test_two_small_groups_have_nearly_welchs_interval():
    a, b = 4 * scores(8), scores(40)
    expected = stats.ttest_ind(a, b, equal_var=False).confidence_interval()
    assert_allclose(fnp.bootstrap((a, b), rng=0).confidence_interval(), expected, rtol=0.05)


def test_the_default_is_bca_at_expanded_levels(rng):
    x = rng.exponential(size=60)
    result = fnp.bootstrap(x, rng=0)
    df = 1 / (1 / 59 + stats.kurtosis(x) / 120)
    level = 2 * stats.norm.cdf(np.sqrt(60 / 59) * stats.t.ppf(0.975, df)) - 1
    assert_allclose(result.confidence_interval(), result.confidence_interval(level, method="bca"))


def test_a_named_statistic_keeps_to_its_range():
    x = np.array([1.0, 2, 4, 5, 9])
    assert fnp.bootstrap(x[:3], "var", rng=0).confidence_interval().low == 0


@pytest.mark.parametrize("amount", [True, 100.0])
def test_a_rate_has_jeffreys_interval(amount):
    result = fnp.bootstrap((np.arange(50) < 4) * amount, n_resamples=9)
    expected = np.multiply(amount, proportion_confint(4, 50, method="jeffreys"))
    assert_allclose(result.confidence_interval(), expected)
    wider = fnp.bootstrap((np.arange(500) < 40) * amount, n_resamples=999, rng=0)
    assert wider.pvalue(wider.confidence_interval().high) == pytest.approx(0.05)


def test_no_events_leave_room_for_some():
    none = np.zeros(50, dtype=bool)
    assert_allclose(fnp.bootstrap(none).confidence_interval(), [0, 1 - 0.025 ** (1 / 50)])
    assert_allclose(fnp.bootstrap(~none).confidence_interval(), [0.025 ** (1 / 50), 1])
    by_cluster = fnp.bootstrap(none, clusters=np.arange(50) // 5).confidence_interval()
    assert by_cluster.high == pytest.approx(1 - 0.025 ** (1 / 10))
    assert fnp.bootstrap((np.arange(50) < 2, none)).pvalue() > 0.1


@pytest.mark.parametrize(("contrast", "compare"), [("difference", "diff"), ("ratio", "ratio")])
def test_two_rates_are_near_the_score_interval(contrast, compare):
    data = np.arange(300) < 30, np.arange(400) < 16
    expected = confint_proportions_2indep(30, 300, 16, 400, method="score", compare=compare)
    result = fnp.bootstrap(data, contrast=contrast, rng=0)
    assert_allclose(result.confidence_interval(), expected, rtol=0.03)
    assert result.pvalue(result.confidence_interval().low) == pytest.approx(0.05)


def test_a_clustered_rate_counts_its_clusters():
    x = np.arange(40) < 10
    repeated = fnp.bootstrap(x.repeat(9), clusters=np.arange(40).repeat(9), rng=0)
    assert_allclose(repeated.confidence_interval(), fnp.bootstrap(x).confidence_interval(), 0.04)


@pytest.mark.filterwarnings("ignore:.*standard error that is zero")
@pytest.mark.parametrize("method", ["auto", "bca", "percentile", "basic", "normal", "studentized"])
def test_a_step_between_tied_medians_is_no_evidence(method):
    a, b = np.repeat([3, 4], [48, 53]), np.repeat([3, 4], [53, 48])
    assert fnp.bootstrap((a, b), "median", studentize=True, rng=0).pvalue(method=method) > 0.3


def test_the_block_length_nears_its_optimum(rng):
    x = signal.lfilter([1], [1, -0.5], rng.normal(size=50_000))
    optimum = (x.size * (2 * 0.5 / (1 - 0.5**2)) ** 2) ** (1 / 3)
    chosen = fnp.bootstrap(x, block_length="auto", n_resamples=9).block_length
    assert chosen == pytest.approx(optimum, rel=0.2)
    assert fnp.bootstrap(np.ones(9), block_length="auto").block_length == 1


def test_the_joins_of_blocks_do_not_move_the_interval(rng):
    x = signal.lfilter([1], [1, -0.7], rng.normal(size=1000))
    result = fnp.bootstrap(
        x, lambda v: np.corrcoef(v[1:], v[:-1])[0, 1], block_length=10, n_resamples=499, rng=0
    )
    assert result.bias < -2 * result.standard_error
    assert np.mean(result.confidence_interval()) == pytest.approx(result.estimate, abs=0.01)


def test_simultaneous_intervals_follow_the_correlation(rng):
    table = rng.normal(size=(400, 5))
    apart, alike = (fnp.bootstrap(each, rng=0) for each in (table, table[:, [0] * 5]))
    sidak = apart.confidence_interval(0.95 ** (1 / 5))
    assert_allclose(apart.confidence_interval(simultaneous=True), sidak, atol=0.005)
    alone = alike.confidence_interval()
    assert_allclose(alike.confidence_interval(simultaneous=True), alone, atol=0.002)
    high = apart.confidence_interval(simultaneous=True).high
    assert_allclose(apart.pvalue(high, simultaneous=True), 0.05, atol=0.002)


@pytest.mark.parametrize("method", ["auto", "percentile"])
def test_a_strong_effect_is_found_among_500(method, rng):
    a, b = rng.normal(size=(2, 100, 500))
    a[:, 7] += 1
    result = fnp.bootstrap((a, b), n_resamples=999, rng=0)
    assert np.flatnonzero(result.pvalue(method=method, simultaneous=True) < 0.01).tolist() == [7]


def test_far_tails_hold_on_eight_rows_an_arm(rng):
    """A family of tests reads each at about 0.5%."""
    first, second = rng.normal(size=(2, 8, 20_000))
    pvalues = [
        fnp.bootstrap((a, b), n_resamples=999, rng=rng).pvalue()
        for a, b in zip(np.hsplit(first, 200), np.hsplit(second, 200), strict=True)
    ]
    assert np.mean(np.less(pvalues, 0.005)) == pytest.approx(0.005, abs=0.0013)
