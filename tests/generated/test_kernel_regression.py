"""`kernel_regression` on generated tables, against least squares and under harmless changes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastnp as fnp
from tests.generated.tables import draw_table
from tests.oracles import kernel_regression as oracle

# The tree gets a third leaf; cells replace sorting; gaps pick their rows; pairs are sorted by our
# own loop.
THRESHOLDS = (240, 240, 240, 2000, 2000, 2000, 50_000, 1 << 16)


def draw_kernel(table):
    return table.pick("gaussian", table.pick(*oracle.KERNELS))


def spreads(x):
    """The interquartile range of each column, or failing that its range, or 1."""
    lower, upper = np.quantile(x, [0.25, 0.75], axis=0)
    spread = np.where(upper > lower, upper - lower, np.ptp(x, axis=0))
    return np.where(spread > 1e-15 * np.abs(upper), spread, 1.0)


def least_squares_rows(x, t, h, correlations, degree, kernel, weights):
    """The oracle's smoother at rows of the data, which no undetermined term can change."""
    x = np.where(np.ptp(x, axis=0) > 1e-15 * np.abs(x).max(axis=0), x, x[0])
    origin = np.zeros((1, x.shape[1]))
    return np.vstack(
        [
            oracle.smoother((x - x[row]) / h, origin, correlations, degree, kernel, weights)
            for row in t
        ]
    )


def test_fits_against_least_squares(seed):
    table = draw_table(seed, rows=(5, 1000), columns=(1, 3), thresholds=THRESHOLDS)
    x, y, width = table.x, table.y, table.x.shape[1]
    degree, kernel = table.pick(0, 1, 2), draw_kernel(table)
    weights = table.pick(np.ones(table.n), table.counts, table.rng.lognormal(size=table.n))
    h, correlations = spreads(x) * table.rng.uniform(0.1, 1, width), np.ones(width)
    bandwidth = h
    if kernel == "gaussian" and width > 1 and table.pick(True, False):
        correlations = 0.6 + 0.4 * np.eye(width)
        bandwidth = correlations * np.outer(h, h)
    print(table, degree, kernel, bandwidth)
    fit = fnp.kernel_regression(x, y, bandwidth, degree=degree, kernel=kernel, weights=weights)
    rows = table.rng.choice(np.flatnonzero(weights), 4)
    matrix = fit.smoother_weights(x[rows]).toarray()
    centre, spread = np.median(y), np.ptp(y) + 1e-6 * np.abs(y).max()
    assert_allclose(fit.predict(x[rows]) - centre, matrix @ (y - centre), atol=1e-7 * spread)
    # A column in other units differs from its original by rounding, which the oracle would fit.
    if "other units" not in table.kinds and "complement" not in table.kinds:
        expected = least_squares_rows(x, rows, h, correlations, degree, kernel, weights)
        assert_allclose(matrix @ (y - centre), expected @ (y - centre), atol=1e-6 * spread)


@pytest.mark.filterwarnings("ignore:.*too few observations")
def test_gradients_of_a_plane(seed):
    """Whatever the ties, a slope is the plane's, or is NaN because the data cannot show it."""
    table = draw_table(seed, rows=(20, 1000), columns=(1, 3), degenerate=False)
    x, width = table.x, table.x.shape[1]
    h = spreads(x) * table.rng.uniform(0.05, 1, width)
    correlation = table.pick(0, 0.3, 0.9)
    bandwidth = (correlation + (1 - correlation) * np.eye(width)) * np.outer(h, h)
    print(table, bandwidth)
    y = (x[:, 0] - np.median(x[:, 0])) / h[0]
    fit = fnp.kernel_regression(x, y, bandwidth, degree=table.pick(1, 2))
    slopes = fit.predict(x[:20], derivative=1).reshape(20, width) * h
    known = np.isfinite(slopes)
    assert known[:, 0].all() or np.ptp(x[:, 0]) == 0
    expected = np.broadcast_to(np.eye(width)[0], slopes.shape)
    assert_allclose(slopes[known], expected[known], atol=1e-4 + 1e-12 * np.abs(y).max())


@pytest.mark.parametrize("columns", [(1, 1), (2, 3)])
def test_answers_ignore_how_the_data_is_given(seed, columns):
    is_line = columns == (1, 1)
    sizes = {"rows": (8, 600), "thresholds": (240, 2000)} if is_line else {"rows": (12, 150)}
    table = draw_table(seed, columns=columns, **sizes)
    x, y, counts = table.x, table.y, table.counts
    rule = table.pick("cv", "cv", "plugin")
    options = {"degree": table.pick(0, 0, 1, 2 if is_line else 1), "kernel": draw_kernel(table)}
    print(table, rule, options)
    t, spread = x[counts > 0][:4], np.ptp(y) + 1e-6 * np.abs(y).max() or 1.0

    def answers(x, y, bandwidth=rule, unit=1.0, **weighting):
        fit = fnp.kernel_regression(x, y, bandwidth, **options, **weighting)
        fitted = fit.predict(t * unit) / unit
        try:
            low, high = fit.confidence_band(t * unit)
        except ValueError as error:
            assert "two observations within one window" in str(error)  # noqa: PT017
            assert fit.df == pytest.approx(fit._sample.n)
            return fit.bandwidth, fitted / spread
        widths = np.append(fit.standard_error(t * unit), high - low) / unit
        return fit.bandwidth, np.hstack([fitted / spread, np.log(widths / spread + 0.1), fit.df])

    def check(found, expected):
        assert_allclose(found[1], expected[1], rtol=1e-3, atol=1e-3)

    plain, weighted = answers(x, y), answers(x, y, weights=counts)
    order, unit = table.rng.permutation(table.n), table.pick(0.001, 2.54, 1e6)
    for found, expected in (
        (answers(table.held(x), table.held(y)), plain),
        (answers(x[order], y[order]), plain),
        (answers(x[order], y[order], weights=counts[order]), weighted),
    ):
        assert_allclose(found[0], expected[0], rtol=1e-12)
        check(found, expected)
    check(answers(x * unit, y * unit, plain[0] * unit, unit), plain)
    check(answers(x, y, plain[0], weights=np.full(table.n, unit), weight_type="precision"), plain)
    stored = answers(x, y, weights=counts, weight_type="frequency")
    check(answers(*table.repeated(), stored[0]), stored)
    if options["kernel"] == "gaussian":  # a compact kernel's score is rough, with many equal dips
        check(answers(x * unit, y * unit, unit=unit), plain)
        check(answers(*table.repeated()), stored)
