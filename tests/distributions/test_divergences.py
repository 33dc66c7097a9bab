import itertools
import math

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import fastnp as fnp
from fastnp._smoothing.kernels import KERNELS
from tests.oracles.densities import beta_kl, steps_from_normal
from tests.oracles.inputs import Z

kl, ise = fnp.relative_entropy, fnp.integrated_squared_error


def close(value):
    return pytest.approx(value, rel=1e-6, abs=0)


def by_quad(f, points):
    pieces = itertools.pairwise(np.unique(points))
    return sum(integrate.quad(f, *ends, epsabs=1e-13)[0] for ends in pieces)


@given(st.floats(-1e3, 1e3), st.floats(-3, 3), st.sampled_from([1e-200, 1e-9, 1, 1e9]))
def test_normals_wherever_they_lie(gap, log_ratio, unit):
    s = 10**log_ratio
    p, q = stats.norm(0, unit), stats.norm(gap * unit, s * unit)
    expected = math.log(s) + (1 + gap**2) / (2 * s * s) - 0.5
    assert kl(p, q) == pytest.approx(expected, rel=1e-6, abs=1e-13)
    expected = (1 + 1 / s) / math.sqrt(4 * math.pi) - 2 * stats.norm.pdf(gap, 0, math.hypot(1, s))
    assert ise(p, q) * unit == pytest.approx(expected, rel=1e-6, abs=1e-13)


@pytest.mark.parametrize(
    ("p", "q", "expected"),
    [
        (stats.norm(1.7e9), stats.Normal(mu=1.7e9 + 1), 0.5),
        (stats.norm, stats.norm(1e-5), 5e-11),
        (stats.cauchy(), stats.cauchy(1e6, 2), math.log((9 + 1e12) / 8)),
        (stats.t(2.1), stats.norm(), 10.5 + math.log(2 * math.pi) / 2 - stats.t(2.1).entropy()),
        (stats.t(2), stats.laplace(), math.sqrt(2) + math.log(2) - stats.t(2).entropy()),
        (stats.lognorm(4), stats.lognorm(1), 7.5 - math.log(4)),
        (stats.beta(0.5, 0.5), stats.uniform(), beta_kl(0.5, 0.5, 1, 1)),
        (stats.beta(0.5, 2), stats.uniform(), beta_kl(0.5, 2, 1, 1)),
        (stats.beta(0.05, 0.3), stats.beta(2, 3), beta_kl(0.05, 0.3, 2, 3)),
        (stats.uniform(0.1, 0.2), stats.Uniform(a=0, b=0.3), math.log(1.5)),
        (stats.rv_histogram(([1, 0, 3], [0, 0.3, 0.6, 0.9])), stats.uniform(), 0.6416376597),
    ],
)
def test_known_values(p, q, expected):
    assert kl(p, q) == close(expected)


def test_a_light_narrow_component_far_away():
    parts = [stats.Normal(), stats.Normal(mu=1e4, sigma=1e-3)]
    p, q = (stats.Mixture(parts, weights=[1 - w, w]) for w in (1e-3, 2e-3))
    assert kl(p, q) == close(stats.entropy([0.999, 0.001], [0.998, 0.002]))
    assert ise(p, q) == close(1e-6 * 1001 / math.sqrt(4 * math.pi))


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (stats.norm(), stats.uniform(-100, 200)),
        (stats.norm(60), stats.expon()),
        (stats.uniform(0, 1 + 1e-9), stats.uniform()),
        (stats.uniform(0, 3), lambda: fnp.histogram([0.5, 2.5], [0, 1, 1.000001, 3])),
        (stats.uniform(0, 5), lambda: fnp.kde([0, 5], 1, kernel="epanechnikov")),
        (stats.cauchy(), stats.norm()),
        (stats.t(2), stats.norm()),
        (stats.t(5), stats.gumbel_r()),
    ],
)
def test_infinite(p, q):
    assert kl(p, q if hasattr(q, "pdf") else q()) == math.inf


def test_squared_error_at_a_pole():
    assert ise(stats.chi2(1), stats.expon()) == math.inf
    assert ise(stats.beta(1, 0.6), stats.uniform()) == close(0.36 / 0.2 - 1)


def test_equal_densities():
    for density in (stats.gamma(3), fnp.kde(Z), fnp.histogram(Z), fnp.kde(Z, kernel="triweight")):
        assert kl(density, density) == ise(density, density) == 0


def test_histograms():
    p, q = fnp.histogram([0.5, 1.5, 1.5, 1.5, 7], [0, 1, 2]), fnp.histogram([1, 2], [0, 1.5, 4])
    heights_p, heights_q = np.array([0.25, 0.75, 0.75, 0]), np.array([1 / 3, 1 / 3, 0.2, 0.2])
    widths = np.array([1, 0.5, 0.5, 2])
    assert kl(p, q) == close(special.rel_entr(heights_p, heights_q) @ widths)
    assert ise(p, q) == close((heights_p - heights_q) ** 2 @ widths)


def test_gaussian_kdes_with_an_outlier(rng):
    x, y = np.append(rng.normal(size=300), 1e7), rng.standard_cauchy(200)

    def product(a, h, b, k):
        return stats.norm.pdf(a[:, None], b, math.hypot(h, k)).mean()

    expected = product(x, 0.3, x, 0.3) - 2 * product(x, 0.3, y, 0.05) + product(y, 0.05, y, 0.05)
    assert ise(fnp.kde(x, 0.3), fnp.kde(y, 0.05)) == close(expected)


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel_on_real_data(kernel):
    x, shape = sm.datasets.engel.load_pandas().data.income.to_numpy()[:25], KERNELS[kernel]
    p, q = fnp.kde(x, 90, kernel=kernel), stats.norm(900, 400)
    points = x[:, None] + 90 * shape.reach * np.array([-1, 0, 1])

    def term(t):
        log_q = -(((t - 900) / 400) ** 2) / 2 - math.log(400 * math.sqrt(2 * math.pi))
        height = shape((x - t) / 90).mean() / 90
        return special.xlogy(height, height) - height * log_q

    assert kl(p, q) == close(by_quad(term, points))


@pytest.mark.parametrize("kernel", KERNELS)
def test_q_falls_to_zero_just_where_p_ends(kernel):
    shape = KERNELS[kernel]
    p, q = stats.uniform(-shape.reach, 2 * shape.reach), fnp.kde([0.0], 1, kernel=kernel)
    mean_log = by_quad(lambda t: math.log(shape(t) or 1e-300), [0, shape.reach]) / shape.reach
    assert kl(p, q) == close(-math.log(2 * shape.reach) - mean_log or 0)


@pytest.mark.parametrize("bounds", [(-1, 2), (45, 46), (0, math.inf)])
def test_bounds_renormalise(bounds):
    p, q = stats.truncnorm(*bounds), stats.truncnorm(bounds[0] - 1, bounds[1] - 1, loc=1)
    expected = by_quad(
        lambda t: p.pdf(t) * (p.logpdf(t) - q.logpdf(t)), np.minimum(bounds, bounds[0] + 12)
    )
    assert kl(stats.norm(), stats.norm(1), bounds=bounds) == close(expected)


@pytest.mark.parametrize("bounds", [(-60, 60), (-math.inf, math.inf)])
def test_plain_functions(bounds):
    p, q = lambda t: 5 * np.exp(-t * t / 2), lambda t: math.exp(-((t - 1) ** 2) / 2)
    assert kl(p, q, bounds=bounds) == close(0.5)
    assert ise(stats.norm().pdf, lambda t: 0, bounds=bounds) == close(1 / math.sqrt(4 * math.pi))


def test_plain_step_function():
    assert kl(lambda t: t < 0.123456, lambda t: 1, bounds=(0, 1)) == close(-math.log(0.123456))
    assert kl(lambda t: 1, lambda t: t < 0.123456, bounds=(0, 1)) == math.inf


@pytest.mark.parametrize(
    ("p", "bounds", "error", "message"),
    [
        (np.exp, None, TypeError, "p must be.*bounds"),
        ([0.5, 0.5], (0, 1), TypeError, "p must be"),
        (stats.poisson(3), None, TypeError, "discrete"),
        (stats.vonmises(1), None, ValueError, "vonmises_line"),
        (stats.norm(0, 1e300), None, ValueError, "rescale"),
        (stats.gamma, None, TypeError, "parameters"),
        (stats.norm([0, 1]), None, ValueError, "scalar"),
        (stats.norm(0, -1), None, ValueError, "valid"),
        (np.sin, (-1, 1), ValueError, "p is negative"),
        (stats.expon(), (-2, -1), ValueError, "no mass"),
        (stats.expon(), (2, 1), ValueError, "bounds"),
    ],
)
def test_bad_input(p, bounds, error, message):
    with pytest.raises(error, match=message):
        kl(p, stats.norm(), bounds=bounds)


def test_several_columns_are_refused(rng):
    with pytest.raises(ValueError, match="q has several columns"):
        kl(stats.norm(), fnp.histogram(rng.random((9, 2))))


@pytest.mark.parametrize("shapes", [(3, 0.1, 2, 0.2), (0.1, 0.1, 0.3, 0.3), (0.2, 0.2, 0.5, 0.5)])
def test_two_strong_poles_away_from_zero(shapes):
    assert kl(stats.beta(*shapes[:2]), stats.beta(*shapes[2:])) == close(beta_kl(*shapes))


@pytest.mark.parametrize("index", [0.02, 0.05, 0.1])
def test_very_heavy_tails(index):
    assert kl(stats.pareto(index), stats.pareto(3 * index)) == close(2 - math.log(3))


def test_a_density_only_thousands_of_floats_wide():
    assert kl(stats.norm(1.7e9, 1e-3), stats.norm(1.7e9, 2e-3)) == close(math.log(2) - 3 / 8)


@pytest.mark.parametrize("divergence", [kl, ise])
def test_a_transformed_density_matches_its_formula_at_poles(divergence):
    assert divergence(fnp.transformed_density(stats.norm(), np.square), stats.chi2(1)) < 1e-12


@pytest.mark.parametrize("divergence", [kl, ise])
@pytest.mark.parametrize(
    ("source", "g", "expected"),
    [
        (stats.uniform(0, 20 * np.pi), np.cos, stats.arcsine(-1, 2)),
        (stats.uniform(0, 2 * np.pi), lambda x: 100 + np.sin(x), stats.arcsine(99, 2)),
        (stats.cauchy(), lambda x: x * x / (1 + x * x), stats.arcsine()),
        (stats.norm(), lambda x: (x - 0.37) ** 2, stats.ncx2(1, 0.37**2)),
    ],
)
def test_rounding_beside_a_pole_is_not_taken_for_divergence(divergence, source, g, expected):
    assert divergence(fnp.transformed_density(source, g), expected) < 1e-12


def test_poles_that_differ_slightly_still_diverge():
    square = fnp.transformed_density(stats.norm(), np.square)
    assert ise(square, stats.chi2(1, scale=1.00001)) == math.inf


@pytest.mark.parametrize(
    ("centre", "width", "bounds"),
    [
        (1e4, 1, (None, None)),
        (-1234567.891, 1, (None, 0)),
        (1.7e9, 0.1, (0, None)),
        (0.123456, 1e-6, (0, 1)),
    ],
)
def test_a_plain_function_with_a_far_narrow_peak(centre, width, bounds):
    def peak(t):
        return np.exp(-(((t - centre) / width) ** 2) / 2) / width / math.sqrt(2 * math.pi)

    square = 1 / (width * math.sqrt(4 * math.pi))
    assert ise(peak, np.zeros_like, bounds=bounds) == close(square)
    assert kl(stats.norm(centre, width / 2), peak, bounds=bounds) == close(math.log(2) - 3 / 8)


def test_an_unnormalised_function_with_a_second_peak_far_away():
    def two(t):
        return np.exp(-t * t / 2) + np.exp(-((t - 1234567.891) ** 2) / 2)

    assert kl(stats.norm(), two, bounds=(None, None)) == close(math.log(2))


def test_a_plain_function_with_a_light_peak_beside_its_bulk():
    def mixture(t):
        return 0.99 * np.exp(-abs(t)) / 2 + 0.01 * np.maximum(1 - abs(t - 54321.5), 0)

    expected = 1e-4 * (1 / 4 + 2 / 3)
    assert ise(mixture, stats.laplace(), bounds=(None, None)) == close(expected)


@pytest.mark.parametrize("shift", [1, 1.7e9])
@pytest.mark.parametrize(
    "shifted",
    [
        lambda c: stats.lognorm(4, c),
        lambda c: stats.lognorm(s=6, loc=c),
        lambda c: stats.gamma(0.55, c, 1e-3),
        lambda c: stats.beta(0.6, 0.7, c),
        lambda c: stats.chi2(1, c),
    ],
)
def test_a_shift_changes_nothing(shifted, shift):
    def divergences(c):
        others = fnp.kde([c, c + 1], 0.5), fnp.histogram([c + 0.25], [c, c + 0.5, c + 1])
        return [kl(shifted(c), others[0]), *(ise(shifted(c), other) for other in others)]

    assert divergences(shift) == close(divergences(0))


def test_two_poles_far_apart():
    square = math.exp(4) / (8 * math.sqrt(math.pi))
    assert ise(stats.lognorm(4, -1.7e9), stats.lognorm(4, 1.7e9)) == close(2 * square)


@pytest.mark.parametrize("divergence", [kl, ise])
def test_a_pole_that_floats_cannot_follow_is_refused(divergence):
    shifted = fnp.transformed_density(stats.gamma(0.7), lambda x: x + 1.7e9)
    with pytest.raises(fnp.ConvergenceError, match="too sharply at 1700000000"):
        divergence(shifted, stats.cauchy(1.7e9))


def test_levels_that_no_float_reaches():
    normal = fnp.transformed_density(stats.uniform(), special.ndtri)
    assert kl(stats.norm(), normal) < 1e-12
    assert kl(stats.norm(0, 1.1), normal) == close(0.105 - math.log(1.1))
    for bounds in (None, (9, 10)):
        with pytest.raises(fnp.ConvergenceError, match="no float x"):
            kl(stats.norm(0, 2), normal, bounds=bounds)
    exponential = fnp.transformed_density(stats.uniform(), lambda u: -np.log1p(-u))
    assert kl(stats.cauchy(), exponential) == math.inf
    steep = fnp.transformed_density(stats.uniform(), lambda u: 1 - (1 - u) ** 0.1)
    assert kl(stats.uniform(0, 2), steep) == math.inf


@pytest.mark.parametrize("start", [-np.pi / 2, 0])
def test_power_tails_go_on_past_a_pole_of_g(start):
    cauchy = fnp.transformed_density(stats.uniform(start, np.pi), np.tan)
    assert kl(cauchy, stats.norm()) == kl(cauchy, stats.laplace()) == math.inf
    assert kl(stats.t(0.2), cauchy) == close(kl(stats.t(0.2), stats.cauchy()))


@pytest.mark.parametrize("form", ["histogram", "shifted", "function", "subclass"])
def test_two_thousand_bins(form):
    counts, edges = np.histogram(np.random.default_rng(0).normal(size=20_000), 2000)
    steps = stats.rv_histogram((counts, edges), density=False)

    class Own(stats.rv_continuous):
        _pdf, _cdf, _ppf = (staticmethod(f) for f in (steps.pdf, steps.cdf, steps.ppf))

    p, q, bounds = {
        "histogram": (steps, stats.norm(), None),
        "shifted": (steps(loc=5), stats.norm(5), None),
        "function": (steps.pdf, stats.norm(), (-1000, 1000)),
        "subclass": (Own(shapes="")(loc=5), stats.norm(5), None),
    }[form]
    found = kl(p, q, bounds=bounds), ise(p, q, bounds=bounds)
    assert found == close(steps_from_normal(counts, edges, 0, 1))


def test_detail_too_fine_to_find_is_refused():
    class Spiked(stats.rv_continuous):
        def _pdf(self, x):
            return 0.999 + 1e9 * (abs(x - 0.123456789) < 5e-13)

        def _ppf(self, q):
            return q

    with pytest.raises(fnp.ConvergenceError, match=r"mass found in p is 0\.999"):
        ise(Spiked(a=0, b=1), stats.uniform())
    with pytest.raises(fnp.ConvergenceError):
        ise(lambda t: np.sin(1e4 * t) > 1 - 1e-4, np.zeros_like, bounds=(0, 100))


def test_a_power_tail_past_underflow():
    assert kl(stats.pareto(0.16), stats.pareto(7)) == close(math.log(0.16 / 7) + 7 / 0.16 - 1)


@pytest.mark.parametrize("shapes", [(0.3, 0.08, 0.303, 0.079), (0.1, 0.5, 0.1001, 0.5005)])
def test_poles_that_nearly_match(shapes):
    assert kl(stats.beta(*shapes[:2]), stats.beta(*shapes[2:])) == close(beta_kl(*shapes))


def test_a_jump_close_to_a_pole():
    edges, counts = np.array([0, 0.5, 1 - 1e-4, 1]), np.array([5, 4, 1])
    p, heights = stats.beta(1, 0.6), counts / 10 / np.diff(edges)
    expected = 0.36 / 0.2 + heights @ (counts / 10 - 2 * np.diff(p.cdf(edges)))
    assert ise(p, fnp.histogram(edges[:-1], edges, weights=counts)) == close(expected)


def test_a_tail_that_turns_only_far_out():
    expected = math.exp(72) / 2 + math.log(2 * math.pi) / 2 - stats.lognorm(6).entropy()
    assert kl(stats.lognorm(6), stats.norm()) == close(expected)
    with pytest.raises(fnp.ConvergenceError):
        kl(stats.lognorm(12), stats.norm())


def test_a_tail_past_underflow_that_cannot_be_continued():
    with pytest.raises(fnp.ConvergenceError, match="underflows"):
        kl(stats.laplace(), stats.moyal())
    with pytest.raises(fnp.ConvergenceError, match="underflows"):
        kl(stats.t(4), stats.landau())  # a guess at the tail gives a huge but finite number
    assert kl(stats.norm(), stats.moyal()) == close((math.exp(0.5) - 1) / 2)
    assert kl(stats.norm(0, 1000), stats.laplace()) == close(
        1000 * math.sqrt(2 / math.pi) + math.log(2) - stats.norm(0, 1000).entropy()
    )
