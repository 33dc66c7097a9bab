"""CR2 and its degrees of freedom, against their definitions in n × n matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

import fastnp as fnp


def by_definition(design, y, clusters, contrasts):
    """The sampling variance and the degrees of freedom of each row of `contrasts`."""
    bread = np.linalg.inv(design.T @ design)
    leftover = np.eye(y.size) - design @ bread @ design.T
    weights = []
    for label in np.unique(clusters):
        own = clusters == label
        values, vectors = np.linalg.eigh(leftover[own][:, own])
        adjust = vectors * np.where(values > 1e-8, abs(values), np.inf) ** -0.5 @ vectors.T
        weights.append(np.zeros((len(contrasts), y.size)))
        weights[-1][:, own] = contrasts @ bread @ design[own].T @ adjust
    weights = np.swapaxes(weights, 0, 1)
    omega = weights @ leftover @ weights.mT
    df = np.trace(omega, axis1=1, axis2=2) ** 2 / np.square(omega).sum(axis=(1, 2))
    df = np.array(
        [exact_df(each) if rough < 20 else rough for each, rough in zip(omega, df, strict=True)]
    )
    return np.square(weights @ leftover @ y).sum(axis=1), df


def exact_df(omega):
    """By Imhof's (1961) inversion of the characteristic function of Z² - t² V."""
    weights = np.linalg.eigvalsh(omega) / np.trace(omega)

    def excess(df):
        terms = np.append(1, -(stats.t.ppf(0.975, df) ** 2) * weights)

        def wave(u):
            return (
                np.sin(np.arctan(terms * u).sum() / 2)
                / u
                * np.exp(-np.log1p((terms * u) ** 2).sum() / 4)
            )

        return 0.45 + integrate.quad(wave, 0, np.inf, limit=200)[0] / np.pi

    return optimize.brentq(excess, 0.9, 100)


def unequal(rng, count, most=20):
    clusters = np.arange(count).repeat(rng.integers(2, most, count))
    x = np.c_[rng.normal(size=clusters.size), clusters < 3]
    return x, rng.normal(size=count)[clusters] + rng.normal(size=clusters.size), clusters


@pytest.mark.parametrize(
    ("count", "most", "error"), [(4, 20, 1e-6), (12, 20, 1e-6), (600, 4, 2e-3)]
)
def test_coefficients_bands_and_effects(rng, count, most, error):
    x, y, clusters = unequal(rng, count, most)
    fit, design = fnp.least_squares(x, y, clusters=clusters), np.c_[np.ones(y.size), x]
    contrasts = np.r_[np.eye(3), design[:2], [[0, 2 - x[:, 0].mean(), 0]]]
    variance, df = by_definition(design, y, clusters, contrasts)
    margins = stats.t.ppf(0.975, df) * np.sqrt(variance)
    effect = fit.effect(fit.terms[0], [2.0])
    found = [
        fit.coef_interval().high - fit.coef,
        fit.confidence_band(x[:2]).high - fit.predict(x[:2]),
        effect.high - effect.estimate,
    ]
    assert_allclose(np.concatenate(found), margins, error)
    pvalues = 2 * stats.t.sf(abs(fit.coef) / np.sqrt(variance[:3]), df[:3])
    assert_allclose(fit.coef_pvalue, pvalues, 10 * error)
    assert fit.test(fit.terms[1]).pvalue == pytest.approx(fit.coef_pvalue[2])


@pytest.mark.parametrize("count", [10, 110])
def test_beside_the_clusters_own_fixed_effects(rng, count):
    x, y, clusters = unequal(rng, count, 6)
    design = np.c_[x[:, 0], np.eye(count)[clusters]]
    variance, df = by_definition(design, y, clusters, np.eye(1, count + 1))
    basis = fnp.Additive(fnp.Linear(), fnp.Categorical())
    fit = fnp.least_squares(np.c_[x[:, 0], clusters], y, basis=basis, clusters=clusters)
    margin = fit.coef_interval().high[1] - fit.coef[1]
    assert margin == pytest.approx(stats.t.ppf(0.975, df[0]) * np.sqrt(variance[0]))


def test_a_spline(rng):
    x, y, clusters = unequal(rng, 15)
    fit = fnp.least_squares(x[:, 0], y, basis=fnp.BSpline(7), penalty=None, clusters=clusters)
    t = np.linspace(-1, 1, 5)
    variance, df = by_definition(fit.design_matrix(x[:, 0]), y, clusters, fit.design_matrix(t))
    high = fit.confidence_band(t).high
    assert_allclose(high - fit.predict(t), stats.t.ppf(0.975, df) * np.sqrt(variance), 1e-6)
    assert (fit.confidence_band(t, simultaneous=True).high > high).all()


def test_a_joint_test_keeps_its_size_with_few_clusters(rng):
    rejected = []
    for _ in range(300):
        clusters = np.arange(12).repeat(rng.integers(5, 30, 12))
        y = rng.normal(size=12)[clusters] + rng.normal(size=clusters.size)
        fit = fnp.least_squares(clusters % 4, y, basis=fnp.Categorical(), clusters=clusters)
        rejected.append(fit.test(fit.terms[0]).pvalue < 0.05)
    assert 0.01 < np.mean(rejected) < 0.08


def test_levels_that_cross_the_clusters_are_near_the_definition(rng):
    clusters, levels = np.arange(8).repeat(110), np.tile(np.arange(110), 8)
    x, y = rng.normal(size=(2, 880))
    design = np.c_[np.ones(880), x, np.eye(110)[levels, 1:]]
    variance, _ = by_definition(design, y, clusters, np.eye(6, 111))
    basis = fnp.Additive(fnp.Linear(), fnp.Categorical())
    fit = fnp.least_squares(np.c_[x, levels], y, basis=basis, clusters=clusters)
    assert_allclose(fit.coef_standard_error[:6], np.sqrt(variance), 0.1)
