"""Standard errors: the sandwich, with clusters and weights, and the bootstrap."""

import numpy as np
import pytest
import statsmodels.datasets
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastnp as fnp
from tests.oracles.inputs import INDEX, LINE, X


@pytest.mark.parametrize("level", [0.5, 0.9])
@pytest.mark.parametrize("law", [stats.norm(), stats.cauchy()], ids=["normal", "cauchy"])
def test_sandwich_nears_the_asymptotic_covariance(rng, level, law):
    x = rng.uniform(0, 1, 50_000)
    spread, weights = 0.2 + 3 * x**2, rng.uniform(0.2, 3, x.size)
    noise = law.rvs(x.size, random_state=rng) - law.ppf(level)
    fit = fnp.quantile_regression(x, x + spread * noise, level, weights=weights)
    design = fit.design_matrix(x)
    bread = np.linalg.inv(design.T * weights * law.pdf(law.ppf(level)) / spread @ design)
    expected = level * (1 - level) * bread @ (design.T * weights**2 @ design) @ bread
    assert_allclose(fit.coef_standard_error, np.sqrt(np.diag(expected)), rtol=0.1)


@pytest.mark.parametrize("covariance", ["sandwich", "bootstrap"])
def test_engel_agrees_with_r(covariance):
    # R: set.seed(1); summary(rq(foodexp ~ income, data = engel), se = "boot", R = 2000)
    engel = statsmodels.datasets.engel.load_pandas().data
    fit = fnp.quantile_regression(engel.income, engel.foodexp, covariance=covariance, rng=0)
    assert_allclose(fit.coef_standard_error, [27.807, 0.035680], rtol=0.15)


def test_intervals_cover(rng):
    covered = []
    for _ in range(300):
        x = rng.uniform(0, 2, 500)
        y = (1 + 2 * x) * (rng.standard_t(3, 500) - stats.t(3).ppf(0.9))
        low, high = fnp.quantile_regression(x, y, 0.9).coef_interval()
        covered.append((low < 0) & (high > 0))
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.03)


def test_a_rare_group_gets_the_error_of_its_size(rng):
    rare = np.arange(5000) < 12
    errors = [
        fnp.quantile_regression(rare, rng.normal(size=5000)).coef_standard_error[1]
        for _ in range(20)
    ]
    assert_allclose(np.quantile(errors, [0.2, 0.8]), np.sqrt(np.pi / 2 / 12), rtol=0.35)


def test_a_rare_noisy_group_gets_its_own_spread(rng):
    rare, errors = np.arange(500) < 15, []
    for _ in range(30):
        x = np.column_stack([rare, rng.normal(size=(500, 8))])
        fit = fnp.quantile_regression(x, (1 + 4 * rare) * rng.normal(size=500))
        errors.append(fit.coef_standard_error[1])
    assert np.median(errors) == pytest.approx(5 * np.sqrt(np.pi / 2 / 15), rel=0.25)


def test_a_rare_group_is_seen_among_very_many_rows(rng):
    rare = np.arange(40_000) < 12
    fit = fnp.quantile_regression(rare, rng.normal(size=rare.size))
    assert 0.5 < fit.coef_standard_error[1] / np.sqrt(np.pi / 2 / 12) < 2


def test_a_band_holds_the_tip_of_a_corner(rng):
    held = 0
    for x in rng.uniform(size=(12, 500)):
        y = 50 * np.abs(x - 0.5) + rng.normal(size=500)
        fit = fnp.quantile_regression(x, y, basis=fnp.BSpline(), penalty=fnp.TotalVariation())
        held += fit.confidence_band(0.5).low < 0
    assert held >= 7


def test_rounding_y_hardly_changes_the_errors(rng):
    x, y = rng.normal(size=(2, 5000))
    smooth, rounded = (fnp.quantile_regression(x, each) for each in (3 * y, np.round(3 * y)))
    assert_allclose(rounded.coef_standard_error, smooth.coef_standard_error, rtol=0.2)


@pytest.mark.parametrize("kind", ["floor", "switched off", "quiet"])
def test_rows_with_no_noise_do_not_shrink_the_errors_elsewhere(rng, kind):
    x, t = rng.uniform(size=300), np.linspace(0.1, 0.4, 7)
    y = np.sin(6 * x) + 0.3 * rng.normal(size=300)
    plain = fnp.quantile_regression(x, y, basis=fnp.BSpline())
    changed = {
        "floor": np.maximum(y, 0),
        "switched off": np.where(x < 0.5, y, 0),
        "quiet": np.where(x < 0.5, y, np.sin(6 * x) + 1e-5 * rng.normal(size=300)),
    }
    fit = fnp.quantile_regression(x, changed[kind], basis=fnp.BSpline())
    assert 0.5 < np.median(fit.standard_error(t) / plain.standard_error(t)) < 2.5


def test_a_small_sample_gets_errors_of_the_right_size(rng):
    fits = [fnp.quantile_regression(*rng.normal(size=(2, 20))) for _ in range(60)]
    typical = np.median([fit.coef_standard_error[0] for fit in fits])
    assert 1 < typical / np.sqrt(np.pi / 2 / 20) < 1.5


def test_intervals_cover_with_few_uneven_clusters(rng):
    labels, covered = np.arange(20).repeat(np.geomspace(3, 80, 20).astype(int)), []
    for _ in range(200):
        x, shared = rng.normal(size=(2, 20))[:, labels]
        y = shared + rng.normal(size=labels.size)
        low, high = fnp.quantile_regression(x, y, 0.9, clusters=labels).coef_interval()
        covered.append(low[1] < 0 < high[1])
    assert 0.89 <= np.mean(covered) <= 0.99


def test_a_dummy_for_each_cluster_leaves_the_slope_its_error(rng):
    labels, (x, y) = np.arange(1200) % 30, rng.normal(size=(2, 1200))
    columns = np.column_stack([x, np.eye(30)[labels, 1:]])
    fit = fnp.quantile_regression(columns, y, clusters=labels)
    assert fit.coef_standard_error[1] == pytest.approx(np.sqrt(np.pi / 2 / 1200), rel=0.5)


def test_a_wild_outlier_hardly_changes_the_errors(rng):
    x, y = rng.normal(size=(2, 500))
    plain = fnp.quantile_regression(x, y)
    y[y.argmax()] = 1e12
    assert_allclose(
        fnp.quantile_regression(x, y).coef_standard_error, plain.coef_standard_error, rtol=0.1
    )


def test_one_row_with_nearly_all_the_weight():
    fit = fnp.quantile_regression(X, LINE, weights=np.where(INDEX == 9, 1e18, 1))
    assert (fit.coef_standard_error > 0).all()


def test_a_thin_tail_has_finite_errors_and_a_note():
    fit = fnp.quantile_regression(X, LINE, 0.02)
    assert ((fit.coef_standard_error > 0) & np.isfinite(fit.coef_standard_error)).all()
    assert "too thin" in str(fit.summary())


def test_an_exact_fit_has_no_error_unless_it_was_bound_to_be_exact():
    assert_array_equal(fnp.quantile_regression(X, 3 * X).coef_standard_error, 0)
    assert np.isnan(fnp.quantile_regression([0, 1], [3, 5]).coef_standard_error).all()


@pytest.mark.parametrize("basis", [fnp.Linear(), fnp.BSpline()], ids=repr)
@pytest.mark.parametrize("clustered", [False, True])
def test_counts_equal_repeated_rows(basis, clustered):
    counts = 1 + np.arange(41) % 4

    def fit_to(rows, **options):
        labels = INDEX[rows] % 9 if clustered else None
        return fnp.quantile_regression(
            X[rows], LINE[rows], 0.613, basis=basis, clusters=labels, **options
        )

    counted = fit_to(slice(None), weights=counts, weight_type="frequency")
    repeated = fit_to(np.arange(41).repeat(counts))
    assert_allclose(counted.confidence_band(X), repeated.confidence_band(X), rtol=1e-5)


@pytest.mark.parametrize("basis", [fnp.Linear(), fnp.BSpline(), fnp.Legendre(6)], ids=repr)
def test_the_scale_of_sampling_weights_is_irrelevant(basis):
    def band(weights):
        return fnp.quantile_regression(
            X, LINE, 0.613, basis=basis, weights=weights
        ).confidence_band(X)

    assert_allclose(band(1e-9 * INDEX), band(1e9 * INDEX), rtol=1e-4)
    assert_allclose(band(np.full(41, 0.001)), band(None), rtol=1e-4)


@pytest.mark.parametrize("covariance", ["sandwich", "bootstrap"])
def test_clusters_of_near_copies_add_no_information(rng, covariance):
    x, y = rng.normal(size=(2, 600))
    rows = np.arange(600).repeat(6)
    copies = x[rows], y[rows] + 1e-3 * rng.normal(size=rows.size)
    fit = fnp.quantile_regression(*copies, clusters=rows.astype(str), covariance=covariance, rng=0)
    assert_allclose(fit.coef_standard_error, np.sqrt(np.pi / 2 / 600), rtol=0.3)
    assert "600 clusters" in str(fit.summary())


def test_the_bootstrap_follows_its_seed_and_counts(rng):
    x, y = rng.normal(size=(2, 1000))

    def errors(**options):
        fit = fnp.quantile_regression(
            x, y, [0.3, 0.5], covariance="bootstrap", n_resamples=60, **options
        )
        return fit.coef_standard_error

    assert_array_equal(errors(rng=1), errors(rng=1))
    counted = errors(rng=1, weights=np.full(1000, 4), weight_type="frequency")
    assert counted.mean() == pytest.approx(errors(rng=2).mean() / 2, rel=0.3)


def test_no_covariance_says_so():
    fit = fnp.quantile_regression(X, LINE, covariance=None)
    assert "estimate" in str(fit.summary())
    with pytest.raises(ValueError, match="covariance=None"):
        fit.coef_interval()


def test_same_bits_on_any_threads(rng, same_bits_on_any_threads):
    x = rng.normal(size=(30_000, 4))
    y = np.exp(x[:, 0]) * rng.normal(size=30_000)
    same_bits_on_any_threads(lambda: fnp.quantile_regression(x, y, 0.8).coef_interval())


# quantreg: summary(rq(foodexp ~ income, tau, data = engel, weights), se = "ker"). Each row holds
# the two standard errors, and the intercept's p-value.
KERNEL = {
    (0.5, False): [30.21531585278, 0.03731703545, 0.007513953278],
    (0.9, False): [22.56919510363, 0.02796023283, 0.003146046666],
    (0.01, False): [15.49740945375, 0.02746325651, 0],
    (0.25, True): [17.01708759237, 0.02416830754, 2.966857007e-06],
}


@pytest.mark.parametrize(("level", "weighted"), KERNEL)
def test_the_kernel_sandwich_equals_rs(level, weighted):
    engel = statsmodels.datasets.engel.load_pandas().data
    weights = 1000 / engel.income if weighted else None
    fit = fnp.quantile_regression(
        engel.income, engel.foodexp, level, covariance="kernel", weights=weights
    )
    found = [*fit.coef_standard_error, fit.coef_pvalue[0]]
    assert_allclose(found, KERNEL[level, weighted], rtol=1e-8, atol=1e-14)


def test_the_kernel_sandwich_of_counts_is_that_of_repeated_rows():
    counts, options = 1 + np.arange(41) % 4, {"quantiles": 0.613, "covariance": "kernel"}
    counted = fnp.quantile_regression(X, LINE, weights=counts, weight_type="frequency", **options)
    repeated = fnp.quantile_regression(X.repeat(counts), LINE.repeat(counts), **options)
    assert_allclose(counted.coef_interval(), repeated.coef_interval(), rtol=1e-9)


@pytest.mark.parametrize("n", [240, 40_000])
def test_errors_on_tied_data_do_not_depend_on_the_order_of_rows(rng, n):
    x = np.eye(4)[np.arange(n) % 4, 1:]
    y = rng.permutation(np.arange(n) // 4 % 6).astype(float)
    y[::4] = np.arange(n // 4) % 6  # this group's median is anywhere from 2 to 3
    first, *others = (
        fnp.quantile_regression(x[rows], y[rows]).coef_interval()
        for rows in (np.arange(n), np.argsort(-y), rng.permutation(n))
    )
    assert_array_equal(others, [first, first])
