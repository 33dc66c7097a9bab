import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import fastnp as fnp
from tests.oracles.inputs import Z

LEVELS = np.array([1e-4, 0.01, 0.13, 0.4, 0.62, 0.9, 0.9999])
NORMAL = stats.norm()


@pytest.mark.parametrize(
    ("source", "g", "expected"),
    [
        (NORMAL, np.square, stats.chi2(1)),
        (stats.Normal(mu=1.3), np.square, stats.ncx2(1, 1.69)),
        (NORMAL, lambda x: (x - 0.37) ** 2, stats.ncx2(1, 0.37**2)),
        (NORMAL, lambda x: abs(x - 0.3), stats.foldnorm(0.3)),
        (NORMAL, math.exp, stats.lognorm(1)),
        (NORMAL, lambda x: 5 - 2 * x, stats.norm(5, 2)),
        (NORMAL, special.ndtr, stats.uniform()),
        (stats.norm(0, 1e-9), lambda x: 1e18 * x, stats.norm(0, 1e9)),
        (stats.norm(1.7e9, 3600), lambda x: (x - 1.7e9) / 3600, NORMAL),
        (stats.expon(), math.sqrt, stats.weibull_min(2)),
        (stats.uniform(), lambda x: -np.log(x), stats.expon()),
        (stats.cauchy(), lambda x: 1 / x, stats.cauchy()),
        (stats.cauchy(), lambda x: x * x / (1 + x * x), stats.arcsine()),
        (stats.uniform(0.2, 3 * np.pi), np.tan, stats.cauchy()),
        (stats.uniform(0, 40 * np.pi), np.sin, stats.arcsine(-1, 2)),
        (stats.uniform(-1.5, 7), lambda x: x % 1, stats.uniform()),
    ],
)
def test_known_laws(source, g, expected):
    law, t = fnp.transformed_density(source, g), expected.ppf(LEVELS)
    assert_allclose(law.pdf(t), expected.pdf(t), rtol=1e-6)
    assert_allclose(law.cdf(t), LEVELS, rtol=1e-6)
    assert_allclose(law.sf(t), 1 - LEVELS, rtol=1e-6)


def test_tails_and_odd_queries():
    law = fnp.transformed_density(NORMAL, np.square)
    t = np.array([-np.inf, -1, 1e-30, 400, np.nan])
    for method in ("pdf", "cdf", "sf"):
        expected = getattr(stats.chi2(1), method)(t[[0, 1, 3, 4]])
        assert_allclose(getattr(law, method)(t[[0, 1, 3, 4]]), expected, rtol=1e-7)
    assert law.pdf(1e-30) == pytest.approx(stats.chi2(1).pdf(1e-30))
    assert (law.pdf(np.inf), law.cdf(np.inf)) == (0, 1)


@pytest.mark.parametrize(
    ("source", "g", "t", "expected"),
    [
        (stats.uniform(), lambda x: 2 * x, [0, 2], 0.5),
        (stats.uniform(-1.5, 7), lambda x: x % 1, [0, 1], 1),
        (NORMAL, lambda x: 1 - abs(x - 0.3), 1, 2 * NORMAL.pdf(0.3)),
        (NORMAL, lambda x: np.clip(x, -0.7, 1.1), [-0.7, 1.1], NORMAL.pdf([-0.7, 1.1])),
        (NORMAL, np.floor, [0, 1], 0),
        # Levels that only an infinite x reaches.
        (stats.cauchy(), lambda x: 1 / x, [0, 1e-300, -1e-40], 1 / np.pi),
        (stats.cauchy(), lambda x: 1 + 1 / x, [1, 1 + 1e-15, 1 - 1e-12], 1 / np.pi),
        (stats.cauchy(), np.arctan, [-np.pi / 2, np.pi / 2], 1 / np.pi),
        (stats.pareto(1), lambda x: 1 / x, [-1e-40, 0, 1e-40], [0, 1, 1]),
        (stats.t(0.5), lambda x: 1 / x, 0, np.inf),
        (NORMAL, lambda x: 1 / x, 0, 0),
        (NORMAL, special.ndtr, [0, 1 - 1e-14, 1], 1),
        (stats.norm(0, 6), special.expit, [0, 1], 0),
        # Poles, and the way up to them.
        (NORMAL, np.square, [0, 1e-300], stats.chi2(1).pdf([0, 1e-300])),
        (NORMAL, lambda x: x * x + 1, [1, 1 + 2**-52], stats.chi2(1).pdf([0, 2**-52])),
        (NORMAL, lambda x: (x - 0.37) ** 2, [0, 1e-40], [np.inf, 1e20 * NORMAL.pdf(0.37)]),
        (NORMAL, lambda x: (x - 0.3) ** 3, [0, 1e-60], [np.inf, 1e40 * NORMAL.pdf(0.3) / 3]),
        (NORMAL, lambda x: x**3 + 1, 1, np.inf),
        (stats.uniform(1, 4), lambda x: np.sin(x) ** 2, [0, 1], np.inf),
        (stats.uniform(0, 20 * np.pi), np.cos, [-1, 1 - 2**-51], [np.inf, 2**25 / np.pi]),
        (stats.uniform(0, 600 * np.pi), np.sin, [-1, 1], np.inf),
        (stats.beta(0.5, 2), np.tanh, 0, np.inf),
        (stats.dgamma(0.5, 3), lambda x: 2 * x, 6, np.inf),
        # Zero over zero, and infinity over infinity.
        (stats.rayleigh(), np.square, 0, 0.5),
        (stats.maxwell(), np.square, 0, 0),
        (stats.chi2(1), np.sqrt, 0, 2 * NORMAL.pdf(0)),
    ],
)
def test_singular_points_get_their_limits(source, g, t, expected):
    assert_allclose(fnp.transformed_density(source, g).pdf(t), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("source", "g", "expected"),
    [
        (NORMAL, lambda x: np.exp(x.astype(np.float32)), stats.lognorm(1)),
        (NORMAL, lambda x: 1.1 * np.exp(np.float32(x)).astype(float), stats.lognorm(1, 0, 1.1)),
        (NORMAL, lambda x: np.exp(np.float32(x)) - 1, stats.lognorm(1, -1)),
        (NORMAL, lambda x: np.float32(x) ** 2 + 1, stats.chi2(1, 1)),
        (stats.cauchy(), lambda x: 1 / np.float32(x), stats.cauchy()),
        (stats.logistic(), lambda x: special.expit(np.float32(x)), stats.uniform()),
        (NORMAL, lambda x: np.round(2 * x, 7), stats.norm(0, 2)),
    ],
)
def test_a_function_with_few_digits(source, g, expected):
    law, t = fnp.transformed_density(source, g), np.append(expected.ppf(LEVELS[1:-1]), 1)
    assert_allclose(law.pdf(t), expected.pdf(t), rtol=1e-3)
    assert_allclose(law.cdf(t[:-1]), LEVELS[1:-1], atol=2e-6)
    assert law.pdf(0) == pytest.approx(expected.pdf(0), rel=1e-3)


def test_a_function_for_arrays_only_at_a_scalar_query():
    law = pickle.loads(pickle.dumps(fnp.transformed_density(NORMAL, np.ndarray.copy)))
    assert (law.pdf(0.3), law.cdf(0.3)) == pytest.approx((NORMAL.pdf(0.3), NORMAL.cdf(0.3)))


def test_kinks_jumps_and_atoms():
    law = fnp.transformed_density(NORMAL, lambda x: np.where(x < 0.3, x / 2, 2 * x))
    assert_allclose(law.pdf([0.1, 0.4, 1]), [2 * NORMAL.pdf(0.2), 0, NORMAL.pdf(0.5) / 2])
    assert law.cdf(0.4) == pytest.approx(NORMAL.cdf(0.3))
    clipped = fnp.transformed_density(NORMAL, lambda x: np.clip(x, -0.7, 1.1))
    assert_allclose(
        clipped.cdf([-0.71, -0.7, 1.09, 1.1]), NORMAL.cdf([-np.inf, -0.7, 1.09, np.inf])
    )
    assert_allclose(fnp.transformed_density(NORMAL, np.floor).cdf([0, 0.5]), NORMAL.cdf(1))
    assert fnp.transformed_density(stats.t(3), lambda x: np.round(x, 2)).pdf(0.5) == 0
    with pytest.raises(ValueError, match="flat"):
        fnp.relative_entropy(clipped, NORMAL)


@pytest.mark.parametrize("estimator", [fnp.kde, fnp.histogram])
def test_estimates_as_sources(estimator, ax):
    source, root = estimator(Z + 0.5), np.array([0.1, 0.77, 2.2])
    law = pickle.loads(pickle.dumps(fnp.transformed_density(source, np.square)))
    assert_allclose(law.pdf(root**2), (source.pdf(root) + source.pdf(-root)) / (2 * root))
    assert_allclose(law.cdf(root**2), source.cdf(root) - source.cdf(-root))
    assert repr(law) == "TransformedDensity(g='square', monotone_pieces=2)"
    assert law.plot(ax) is ax


def test_result_is_a_density_like_any_other():
    square = fnp.transformed_density(NORMAL, np.square)
    assert fnp.relative_entropy(square, stats.chi2(1)) < 1e-9
    assert fnp.relative_entropy(stats.chi2(1), square) < 1e-9
    root = fnp.transformed_density(square, np.sqrt)
    assert root.pdf(0.8) == pytest.approx(2 * NORMAL.pdf(0.8))


def test_the_density_beside_a_pole_of_g():
    t = np.outer([-1, 1], np.geomspace(100, 1e6, 500))
    for source, g in [
        (stats.uniform(0.2, np.pi), np.tan),
        (stats.cauchy(), lambda x: (1 + x) / (1 - x)),
    ]:
        assert_allclose(fnp.transformed_density(source, g).pdf(t), stats.cauchy.pdf(t), rtol=1e-7)


def test_the_density_beside_a_turn_at_zero():
    t = np.geomspace(1e-45, 1e-25, 41)
    law = fnp.transformed_density(stats.t(3), np.square)
    assert_allclose(law.pdf(t), stats.f(1, 3).pdf(t), rtol=1e-9)


@pytest.mark.parametrize(
    ("other", "source", "g", "same"),
    [
        (NORMAL, stats.cauchy(), lambda x: 1 / x, stats.cauchy()),
        (stats.expon(), NORMAL, np.exp, stats.lognorm(1)),
        (stats.t(3), NORMAL, lambda x: 2 * x + 3, stats.norm(3, 2)),
        (NORMAL, stats.expon(), lambda x: -np.log(x), stats.gumbel_r()),
        (stats.t(5), fnp.kde(Z, 0.3), lambda x: 2 * x, fnp.kde(2 * Z, 0.6)),
        (stats.t(5), fnp.transformed_density(NORMAL, np.negative), np.negative, NORMAL),
    ],
)
def test_divergences_follow_the_tails(other, source, g, same):
    law = fnp.transformed_density(source, g)
    for divergence in (fnp.relative_entropy, fnp.integrated_squared_error):
        assert divergence(other, law) == pytest.approx(divergence(other, same), rel=1e-6)


def test_g_is_not_called_far_past_the_mass():
    def g(x):
        assert np.abs(x).max() < 50
        return 2 * x

    assert fnp.relative_entropy(NORMAL, fnp.transformed_density(NORMAL, g)) < 1


@pytest.mark.parametrize(
    ("source", "g", "error", "message"),
    [
        (NORMAL, np.log, ValueError, "g is undefined"),
        (stats.cauchy(), np.sin, ValueError, "turns too often"),
        (NORMAL, 2, TypeError, "g must be a function"),
        (NORMAL, lambda x: [x, x], TypeError, "one real number"),
    ],
)
def test_bad_input(source, g, error, message):
    with pytest.raises(error, match=message):
        fnp.transformed_density(source, g)


@pytest.mark.parametrize("df", [2, 4, 7, 8, 9, 12])
def test_a_tail_past_underflow_is_counted_or_negligible(df):
    law, p = fnp.transformed_density(NORMAL, np.negative), stats.t(df)
    expected = (p.var() + math.log(2 * math.pi)) / 2 - p.entropy()
    assert fnp.relative_entropy(p, law) == pytest.approx(expected, rel=1e-6)


def test_a_logarithm_past_the_least_float():
    law = fnp.transformed_density(stats.norm(0.2), lambda x: np.log(abs(x)))
    assert law.pdf(-1e9) == 0
    # By `quad` on the formula.
    assert fnp.relative_entropy(stats.norm(1, 0.5), law) == pytest.approx(4.4012036543, rel=1e-6)


def test_a_divergence_at_a_level_that_only_infinity_reaches():
    assert fnp.relative_entropy(NORMAL, fnp.transformed_density(NORMAL, np.reciprocal)) == math.inf


def test_a_steep_power_tail_goes_on_past_the_floats():
    law = fnp.transformed_density(stats.uniform(), lambda x: abs(x - 0.5) ** -0.1)
    t = np.array([3, 30, 1e4, 1e20])
    assert_allclose(law.pdf(t), 20 * t**-11, rtol=1e-5)


@pytest.mark.parametrize("t", [0, 1e-25, 0.37**2])
def test_a_root_on_the_grid_or_beside_a_turn_takes_few_calls(t):
    calls = []
    law = fnp.transformed_density(NORMAL, lambda x: calls.append(x) or (x - 0.37) ** 2)
    calls.clear()
    assert law.cdf(t) == pytest.approx(stats.ncx2(1, 0.37**2).cdf(t), rel=1e-3)
    assert len(calls) < 20
