import math

import numpy as np
import pytest
from scipy import optimize, special, stats
from statsmodels import datasets

import fastnp as fnp
from fastnp._core.minimise import refine_minimum
from fastnp._core.sample import read_sample
from fastnp._loops.arrays.root import find_root
from fastnp._smoothing.bandwidth import RULES
from fastnp._smoothing.pairs import Pairs
from fastnp._smoothing.points import Points
from fastnp._smoothing.rules import derivative_roughness
from fastnp._smoothing.search import search_bandwidth
from tests.oracles.inputs import Z

every_rule = pytest.mark.parametrize("rule", RULES)
SHAPE_RULES = ("sj", "isj", "lscv", "mlcv")


def bandwidth(x, rule, **options):
    return fnp.kde(x, rule, **options).bandwidth


def test_rules_agree_with_r():
    engel = datasets.engel.load_pandas().data
    # bw.SJ(x, nb = 1e6, tol = 1e-10), bw.nrd0(x), bw.nrd(x)
    for x, expected in (
        (Z, (0.2822298113, 0.226035748, 0.266219881)),
        (np.exp(Z), (0.1176173093, 0.2449100877, 0.2884496588)),
        (np.append(Z[::2], 5 + Z / 3), (0.112576255, 0.5095245644, 0.6001067092)),
        (engel["income"], (96.16419201, 118.3518793, 139.3922134)),
        (engel["foodexp"], (68.90813999, 70.81417266, 83.40335891)),
    ):
        assert bandwidth(x, "auto") == pytest.approx(expected[0], rel=1e-4)
        assert [bandwidth(x, "silverman"), bandwidth(x, "scott")] == pytest.approx(expected[1:])


@pytest.mark.parametrize("order", [0, 4, 14])
def test_pair_sums_match_direct_sums(order, rng):
    x, weights = rng.standard_t(2, 300), rng.exponential(size=300)
    pairs = Pairs(Points(x, (weights,), x.min(), x.max()))
    for h in (3.0, 0.21, 0.01):
        u = (x - x[:, None]) / h
        terms = special.eval_hermitenorm(order, u) * stats.norm.pdf(u)
        expected = weights @ terms @ weights / weights.sum() ** 2
        assert pairs.mean(h, order) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("rule", ["lscv", "mlcv"])
def test_cross_validation_finds_the_least_score(rule, weighted, rng):
    x = np.append(rng.standard_normal(150), 3 + rng.standard_normal(100) / 3)
    weights = rng.uniform(0.2, 2, x.size) if weighted else np.ones(x.size)
    gaps, pairs = x - x[:, None], np.outer(weights, weights)
    others = pairs - np.diag(weights**2)

    def score(h):
        near = others * stats.norm.pdf(gaps, scale=h)
        if rule == "mlcv":
            return -weights @ np.log(near.sum(axis=1))
        square = (pairs * stats.norm.pdf(gaps, scale=h * 2**0.5)).sum() / pairs.sum()
        return square - 2 * near.sum() / others.sum()

    start = min(np.geomspace(0.05, 1, 25), key=score)
    best = optimize.minimize_scalar(score, bounds=(start / 1.2, start * 1.2)).x
    assert bandwidth(x, rule, weights=weights) == pytest.approx(best, rel=1e-3)


def test_shape_rules_near_the_optimum_of_separate_clusters(rng):
    x = rng.standard_normal(4000) + 1000 * rng.integers(0, 2, 4000)
    for rule in ("isj", "lscv", "mlcv"):
        assert bandwidth(x, rule) == pytest.approx(1.06 * 2000**-0.2, rel=0.4)


@every_rule
def test_rules_follow_units(rule, rng):
    for x in (Z, rng.gamma(2, size=300)):
        h = bandwidth(x, rule)
        for factor in (100, 0.01, 1e-9, 1e9, -1e200):
            assert bandwidth(x * factor, rule) == pytest.approx(h * abs(factor), rel=1e-6)
        assert bandwidth(1.7e9 + x, rule) == pytest.approx(h, rel=1e-4)


@every_rule
def test_rules_use_weights(rule, rng):
    x, counts = np.round(rng.standard_normal(200), 2), rng.integers(1, 4, 200)
    repeated = bandwidth(np.repeat(x, counts), rule)
    assert bandwidth(x, rule, weights=counts, weight_type="frequency") == pytest.approx(repeated)
    sampled = bandwidth(x, rule, weights=counts)
    for factor in (1e-300, 1e300):
        assert bandwidth(x, rule, weights=counts * factor) == pytest.approx(sampled)
    inner = np.abs(Z) < 1
    assert bandwidth(Z, rule, weights=inner) == pytest.approx(bandwidth(Z[inner], rule))


@every_rule
def test_rules_survive_ties_and_outliers(rule):
    assert 0.3 < bandwidth([2] * 9 + [3, 7], rule) < 3
    assert 0.2 < bandwidth(np.round(Z), rule) < 0.7
    assert 0.1 < bandwidth(np.repeat(Z, 3), rule) < 0.4
    for far in (1e4, 1e300):
        assert bandwidth(np.append(Z, far), rule) == pytest.approx(bandwidth(Z, rule), rel=0.02)
    assert 0.05 < bandwidth([0, 1], rule) < 2
    with pytest.raises(ValueError, match="give bandwidth as a number"):
        bandwidth([4, 4, 4], rule)


@pytest.mark.parametrize("rule", SHAPE_RULES)
def test_large_rounded_data_is_smoothed_over_its_steps(rule, rng):
    assert bandwidth(np.round(rng.standard_normal(100_000) * 2), rule) >= 0.5


def test_rule_is_the_same_on_any_threads(rng, same_bits_on_any_threads):
    x = rng.standard_normal(300_000)
    same_bits_on_any_threads(lambda: bandwidth(x, "sj"))


def test_roughness_of_a_normal(rng):
    value, scale = derivative_roughness(read_sample(3 * rng.standard_normal(50_000)), 1)
    assert value / scale**3 == pytest.approx(1 / (4 * math.sqrt(math.pi) * 27), rel=0.05)


def test_search_skips_undefined_scores_and_finds_the_deeper_dip():
    def score(h):
        return math.nan if h < 0.02 else min(math.log(h / 0.1) ** 2, 1 + math.log(h / 30) ** 2)

    assert search_bandwidth(score, 0.001, 100) == pytest.approx(0.1, rel=1e-3)
    assert search_bandwidth(lambda h: h, 1, 9) == 1


@pytest.mark.parametrize("function", [abs, math.cosh, lambda x: x**4])
def test_refining_a_minimum(function):
    positions = [-1.0, 0.3, 2.0]
    found = refine_minimum(function, positions, list(map(function, positions)), 1e-5)
    assert abs(found) < 3e-5


@pytest.mark.parametrize("root", [-7.3, 0, 0.2, 11])
def test_finding_a_root(root):
    def falling(x):
        return math.expm1(root - x)

    assert find_root(falling, 1.0, 1e-12) == pytest.approx(root, abs=1e-11)
    assert find_root(falling, 1.0, 1e-12, (-2.5, 2.5)) == pytest.approx(np.clip(root, -3, 3))


def point_masses(clean):
    return {
        "zeros": np.zeros(clean.size),
        "mostly zeros": np.zeros(9 * clean.size),
        "code": np.full(clean.size // 2, -9999.0),
        "zeros beside a code": np.repeat([-1.0, 0.0], clean.size // 2),
        "heaps": np.round(clean[: clean.size // 2]),
        "noisy constant": np.repeat([0.3, 0.1 + 0.2], 4 * clean.size),
        "zeros and an outlier": np.append(np.zeros(9 * clean.size), 1e15),
    }


@pytest.mark.parametrize("rule", ["auto", *SHAPE_RULES])
@pytest.mark.parametrize("kind", point_masses(Z))
def test_point_masses_leave_the_bandwidth_of_the_rest(kind, rule, rng):
    clean = stats.gamma(4).ppf(stats.norm.cdf(rng.permutation(Z)))
    x = rng.permutation(np.append(clean, point_masses(clean)[kind]))
    h = bandwidth(x, rule)
    assert h == pytest.approx(bandwidth(clean, rule), rel=0.2)
    values, counts = np.unique(x, return_counts=True)
    assert bandwidth(values, rule, weights=counts, weight_type="frequency") == pytest.approx(h)
    assert bandwidth(x, rule, weights=np.full(x.size, 1e-3)) == pytest.approx(h)


def test_real_data_with_many_zeros_is_smoothed():
    payments = datasets.randhie.load_pandas().data["lpi"]
    assert 0.03 < bandwidth(payments, "auto") < 0.3


@pytest.mark.parametrize("rule", ["auto", *SHAPE_RULES])
def test_arithmetic_noise_does_not_hide_rounding(rule, rng):
    steps, start = np.round(2 * rng.standard_normal(20_000)), rng.uniform(0, 100, 20_000)
    assert bandwidth((start + steps) - start, rule) == pytest.approx(0.5, rel=0.1)


@pytest.mark.parametrize("gap", [100, 1e4, 1e8])
def test_default_follows_clusters_and_not_the_gap_between_them(gap):
    assert bandwidth(np.append(Z, Z + gap), "auto") == pytest.approx(bandwidth(Z, "sj"), rel=0.4)


@pytest.mark.parametrize("rule", ["auto", *SHAPE_RULES])
def test_an_outlier_does_not_set_the_bandwidth_of_nearly_constant_data(rule):
    assert 0.3 < bandwidth([2] * 20 + [3, 7, 1e9], rule) < 3


def test_ties_are_found_in_any_order(rng):
    periodic, heaped = rng.gamma(4, size=40_000), rng.gamma(4, size=40_000)
    periodic[1::2] = 0
    heaped[:24_000] = heaped[:2000].repeat(12)
    for x in (periodic, heaped):
        found = [bandwidth(rows, "auto") for rows in (x, np.sort(x), rng.permutation(x))]
        assert found == pytest.approx([found[0]] * 3)
