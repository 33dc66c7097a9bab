"""Divergences, transformed densities and risk, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import fastnp as fnp
from tests.generated.tables import draw_table
from tests.oracles import densities as exact

kl, ise = fnp.relative_entropy, fnp.integrated_squared_error


def close(value):
    return pytest.approx(value, rel=1e-6, abs=0)


def varying_column(seed, most_rows=3000):
    table = draw_table(seed, rows=(5, most_rows), degenerate=False)
    x = table.x[:, 0]
    return table, x if np.ptp(x) else table.y + np.arange(table.n)


def draw_steps(table, x):
    """A histogram with up to 3,000 bins, on either side of where the integration rule changes."""
    return np.histogram(x, round(np.exp(table.rng.uniform(0, 8))))


def in_any_form(table, counts, edges):
    return table.pick(
        lambda: stats.rv_histogram((counts, edges), density=False),
        lambda: stats.rv_histogram((counts, edges), density=False)(),
        lambda: fnp.histogram(edges[:-1], edges, weights=counts),
    )()


def test_steps_against_a_normal(seed):
    table, x = varying_column(seed)
    steps, moments = draw_steps(table, x), (x.mean(), x.std())
    p, q = in_any_form(table, *steps), stats.norm(*moments)
    entropy, error = exact.steps_from_normal(*steps, *moments)
    assert (kl(p, q), ise(p, q), kl(q, p)) == close((entropy, error, np.inf))


def test_steps_against_steps(seed):
    table, x = varying_column(seed)
    first, second = draw_steps(table, x), draw_steps(table, x)
    second = second[0] + table.pick(0, 1), second[1]
    p, q = in_any_form(table, *first), in_any_form(table, *second)
    entropy, error = exact.between_steps(first, second)
    assert ise(p, q) * np.ptp(x) == pytest.approx(error * np.ptp(x), rel=1e-6, abs=1e-14)
    if second[0].all():  # otherwise two roundings of one edge can decide
        assert kl(p, q) == pytest.approx(entropy, rel=1e-6, abs=1e-14)


def test_a_plain_function_with_many_jumps(seed):
    table, x = varying_column(seed)
    x = (x - x.mean()) / x.std()
    counts, edges = draw_steps(table, x)
    bounds = table.pick(edges[[0, -1]], (-100, 100), (None, None))
    entropy, error = exact.steps_from_normal(counts, edges, 0, 1)
    scale = table.pick(1, 3)

    def steps(t):
        return exact.step_heights(counts, edges, t)

    wide = (edges[0] - 9, edges[-1] + 9) if bounds[0] == edges[0] else bounds
    assert ise(steps, stats.norm(), bounds=wide) == close(error)
    assert kl(lambda t: scale * steps(t), stats.norm(), bounds=wide) == close(entropy)


def test_plain_functions_with_many_corners(seed):
    table, x = varying_column(seed)
    x = (x - x.mean()) / x.std()
    lines = []
    for counts, edges in (draw_steps(table, x), draw_steps(table, x)):
        corners = np.append(edges, 2 * edges[-1] - edges[-2])
        lines.append((corners, np.pad(counts / table.n / np.diff(edges), 1) * (1 + len(lines))))
    p, q = (lambda t, line=line: np.interp(t, *line) for line in lines)
    bounds = table.pick((x.min(), x.max() + np.ptp(x)), (-200, 200))
    assert ise(p, q, bounds=bounds) == close(exact.polygons_squared_error(*lines))


def test_kernel_estimates(seed):
    table, x = varying_column(seed, 500)
    half = x[: table.n // 2]
    p, q = fnp.kde(x), fnp.kde(half, x.std() * table.pick(0.01, 0.3))
    expected = exact.normal_mixtures_squared_error((x, p.bandwidth), (half, q.bandwidth))
    assert ise(p, q) == close(expected)
    moved = fnp.kde((x - x[0]) * 3, 3 * p.bandwidth), fnp.kde((half - x[0]) * 3, 3 * q.bandwidth)
    assert kl(p, q) == pytest.approx(kl(*moved), rel=2e-6)


def test_families_with_poles_and_heavy_tails(seed):
    rng = np.random.default_rng(seed)
    a, b, c, d = shapes = np.exp(rng.uniform(-2.3, 3, 4)).round(2)
    place = rng.choice([0, 1, 1.7e9]), 10.0 ** rng.integers(0, 5)
    try:
        assert kl(stats.beta(a, b), stats.beta(c, d)) == close(exact.beta_kl(*shapes))
    except fnp.ConvergenceError as error:
        # The stated limit: both have over a thousandth of their mass past the last float below 1.
        if max(b, d) > 0.18 or "too sharply at 1 " not in str(error):
            raise
    p, q = stats.gamma(a, place[0], b * place[1]), stats.gamma(c, place[0], d * place[1])
    assert kl(p, q) == close(exact.gamma_kl(*shapes))
    if a != c:
        assert kl(stats.pareto(a), stats.pareto(c)) == close(np.log(a / c) + c / a - 1)


# A function, and for each branch its inverse and the inverse's slope.
TRANSFORMS = [
    (lambda z: 3 - 2 * z, [(lambda t: (3 - t) / 2, lambda t: 0.5)]),
    (np.arcsinh, [(np.sinh, np.cosh)]),
    (np.cbrt, [(lambda t: t**3, lambda t: 3 * t * t)]),
    (lambda z: z**3, [(np.cbrt, lambda t: np.cbrt(t) ** -2 / 3)]),
    (np.abs, [(np.positive, np.ones_like), (np.negative, np.ones_like)]),
    (np.square, [(lambda t, s=s: s * t**0.5, lambda t: 0.5 * t**-0.5) for s in (-1, 1)]),
    (lambda z: np.maximum(z, z / 4), [(lambda t: np.minimum(t, 4 * t), lambda t: 1 + 3 * (t < 0))]),
    (lambda z: special.expit(z / 9), [(lambda t: 9 * special.logit(t), lambda t: 9 / t / (1 - t))]),
]


def test_transformed_estimates(seed):
    table, x = varying_column(seed, 500)
    source = table.pick(fnp.kde, fnp.histogram, lambda x: stats.t(4, x.mean(), x.std()))(x)
    (g, branches), centre, spread = table.pick(*TRANSFORMS), x.mean(), x.std()
    law = fnp.transformed_density(source, lambda x: g((x - centre) / spread))
    t = g((table.rng.choice(x, 20) - centre) / spread + table.rng.normal(0, 0.1, 20))
    expected = sum(
        source.pdf(centre + spread * inverse(t)) * spread * slope(t) for inverse, slope in branches
    )
    # A query is matched to the nearest float x.
    rounding = 1000 * np.spacing(abs(centre)) / spread
    assert_allclose(law.pdf(t), expected, rtol=1e-6 + rounding, atol=1e-12)
    assert_allclose(law.cdf(t) + law.sf(t), 1)


def test_risk_in_any_units(seed):
    table, x = varying_column(seed)
    truth = stats.norm(x.mean(), x.std())
    best = fnp.asymptotic_risk(truth, table.n)
    assert best.bandwidth == pytest.approx(x.std() * (4 / 3 / table.n) ** 0.2, rel=1e-5)
    fit = fnp.kde(truth.rvs(table.n, random_state=table.rng))
    risk = fnp.simulated_risk(lambda x: fit, truth, 2, n_simulations=2).risk
    assert risk == pytest.approx(ise(fit, truth), rel=1e-3)
