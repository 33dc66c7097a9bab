"""`kde` on generated tables, against direct sums and under changes that must not matter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

import fastnp as fnp
from fastnp._smoothing.bandwidth import RULES
from tests.generated.tables import draw_table
from tests.oracles import kernel_regression as oracle

# Ties are looked for in a subsample; cells replace sorting; quantiles are bracketed; pairs are
# sorted by our own loop; the data is read in blocks.
LINE_THRESHOLDS = (1024, 1024, 2000, 2000, 2000, 50_000, 1 << 16, 1 << 17)
# The tree gets a third leaf; sums are no longer direct; queries are sorted.
JOINT_THRESHOLDS = (240, 240, 2000, 2000, 20_000)


def draw_options(table):
    """A kernel, and for each column a scale and bounds that its values allow."""
    scales, bounds = [], []
    for column in table.x.T:
        low, high = column.min(), column.max()
        scales.append(table.pick("linear", "linear", "log") if low > 0 else "linear")
        closed = (low, high) if high - low > 1e-9 * abs(high) else None
        bounds.append(table.pick(None, None, None, (low, None), (None, high), closed))
    if len(scales) == 1:
        (scales,), (bounds,) = scales, bounds
    elif table.pick(True, False):
        bounds = None
    return {"kernel": table.pick("gaussian", table.pick(*oracle.KERNELS)), "scale": scales,
            "bounds": bounds}  # fmt: skip


def is_constant(x):
    return np.ptp(x, axis=0) <= 1e-15 * np.abs(x).max(axis=0)


def draw_bandwidth(table, x, rules=RULES, **options):
    """What a rule chooses, or numbers once it has rightly refused."""
    rule, weights = table.pick("auto", table.pick(*rules)), options.get("weights")
    if is_constant(x if weights is None else x[weights > 0]).any():
        with pytest.raises(ValueError, match="only one distinct value"):
            fnp.kde(x, rule, **options)
        spreads = np.ptp(positions(x, options["scale"]), axis=0) * 0.23
        return np.where(is_constant(x), 0.5, spreads)
    return fnp.kde(x, rule, **options).bandwidth * table.rng.uniform(0.9, 1.1)


def reflected_kernels(values, t, bandwidth, kernel, scale, bounds):
    """One column's kernel at each (query, row), in the units of x."""
    ends = [None, None] if bounds is None else list(bounds)
    jacobian = t[:, None] if scale == "log" else 1.0
    if scale == "log":
        values, t, ends = np.log(values), np.log(t), [end and np.log(end) for end in ends]
    origin = np.median(values)
    values, t = values - origin, t - origin
    walls = [end - origin for end in ends if end is not None]
    images = [t, *(2 * wall - t for wall in walls[:1])]
    if len(walls) == 2:
        period = 2 * (walls[1] - walls[0])
        turns = int(9 * bandwidth / period) + 1
        images = [image + k * period for image in images for k in range(-turns, turns + 1)]
    return sum(np.exp(oracle.log_kernels(values, i, bandwidth, kernel)) for i in images) / jacobian


def positions(x, scale):
    return np.where(np.equal(scale, "log"), np.log(np.maximum(x, 1e-300)), x)


def rounding(x, bandwidth, scale):
    """How far rounding moves a position, in bandwidths."""
    return (1e-15 * np.abs(positions(x, scale)).max(axis=0) / bandwidth).sum()


def test_line_against_direct_sums(seed):
    table = draw_table(seed, thresholds=LINE_THRESHOLDS)
    x, options = table.x[:, 0], draw_options(table)
    weights = table.pick(None, table.counts, table.rng.lognormal(size=table.n))
    print(table, options)
    h = float(draw_bandwidth(table, x, weights=weights, **options))
    density = fnp.kde(x, h, weights=weights, **options)
    shares = np.full(table.n, 1 / table.n) if weights is None else weights / weights.sum()
    t, noise = table.rng.choice(x, 6, p=shares), rounding(x, h, options["scale"])

    kernels = reflected_kernels(x, t, h, **options)
    expected = kernels @ shares
    assert_allclose(density.pdf(t), expected, rtol=1e-7 + 10 * noise)
    assert_allclose(density.logpdf(t), np.log(expected), atol=1e-6 + 10 * noise)
    if options["bounds"] is None:
        error = np.sqrt((kernels - expected[:, None]) ** 2 @ shares**2)
        assert_allclose(density.standard_error(t) / expected, error / expected, atol=1e-5 + noise)
    if options == {"kernel": "gaussian", "scale": "linear", "bounds": None}:
        assert_allclose(density.cdf(t), ndtr((t[:, None] - x) / h) @ shares, atol=1e-10)
    assert_allclose(density.cdf(t) + density.sf(t), 1)
    levels = np.array([0.01, 0.1, 0.5, 0.77, 0.99])
    assert_allclose(density.cdf(density.quantile(levels)), levels, atol=1e-9 + noise)
    assert np.isfinite(density.logpdf(density.sample(20, rng=seed))).all()
    low, high = density.confidence_band(t, simultaneous=table.pick(False, True))
    assert ((low >= 0) & (low <= high) & np.isfinite(high)).all()
    points, values = density.grid()
    assert_allclose(values, density.pdf(points), atol=(1e-9 + 10 * noise) * values.max())
    assert np.trapezoid(values, points) == pytest.approx(1, abs=0.02)


def test_joint_against_direct_sums(seed):
    table = draw_table(seed, rows=(5, 1500), columns=(2, 3), thresholds=JOINT_THRESHOLDS)
    x, options = table.x, draw_options(table)
    weights = table.pick(None, table.counts, table.rng.lognormal(size=table.n))
    print(table, options)
    rules = RULES if table.n < 300 else RULES[:-2]
    h = draw_bandwidth(table, x, rules, weights=weights, **options)
    shares = np.full(table.n, 1 / table.n) if weights is None else weights / weights.sum()
    t, noise = table.rng.choice(x, 6, p=shares), rounding(x, h, options["scale"])
    bounds = options["bounds"] or [None] * len(h)
    kernels = np.prod(
        [
            reflected_kernels(x[:, j], t[:, j], h[j], options["kernel"], scale, bounds[j])
            for j, scale in enumerate(options["scale"])
        ],
        axis=0,
    )
    if table.pick(False, False, False, True):
        options, correlations = {}, 0.5 + 0.5 * np.eye(len(h))
        h = np.where(is_constant(x), 1.0, 0.3 * x.std(axis=0))
        units, noise = (x - t[0]) / h, rounding(x, h, "linear")
        kernels = np.exp(oracle.log_kernels(units, (t - t[0]) / h, correlations)) / h.prod()
        h = correlations * np.outer(h, h)
    density, expected = fnp.kde(x, h, weights=weights, **options), kernels @ shares

    assert_allclose(density.pdf(t), expected, rtol=1e-9 + 10 * noise)
    error = np.sqrt((kernels - expected[:, None]) ** 2 @ shares**2)
    assert_allclose(density.standard_error(t) / expected, error / expected, atol=1e-6 + noise)
    assert np.isfinite(density.logpdf(density.sample(20, rng=seed))).all()
    if len(h) == 2:
        points, values = density.grid()
        some = table.rng.integers(len(points), size=50)
        if options.get("kernel") != "uniform":  # whose edges are on the grid's
            assert_allclose(values[some], density.pdf(points[some]), atol=1e-3 * values.max())
        side = round(len(values) ** 0.5)
        inner = np.trapezoid(values.reshape(side, side), points[:side, 1])
        assert np.trapezoid(inner, points[::side, 0]) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("columns", [(1, 1), (2, 3)])
def test_answers_ignore_how_the_data_is_given(seed, columns):
    is_line = columns == (1, 1)
    thresholds = LINE_THRESHOLDS[:-2] if is_line else JOINT_THRESHOLDS[:-1]
    table = draw_table(seed, columns=columns, thresholds=thresholds, degenerate=False)
    x, counts = table.x, table.counts
    rule = table.pick(
        "auto", table.pick(*(RULES if table.n < 300 + 3000 * is_line else RULES[:-2]))
    )
    print(table, rule)
    if is_constant(x[counts > 0]).any():
        with pytest.raises(ValueError, match="only one distinct value"):
            fnp.kde(x, rule, weights=counts)
        return
    t = x[counts > 0][:4]

    def answers(x, unit=1.0, **options):
        density = fnp.kde(x, rule, **options)
        height = density.pdf(t * unit)
        found = [density.bandwidth / unit, height * unit ** t.shape[1]]
        found.append(0.01 + density.standard_error(t * unit) / height)
        if is_line:
            found.append(0.01 + density.confidence_band(t * unit).high / height)
        return np.hstack(found)

    plain, weighted = answers(x), answers(x, weights=counts)
    order = table.pick(table.rng.permutation(table.n), np.argsort(x[:, 0]))
    unit = table.pick(0.001, 2.54, 1e6)
    assert_allclose(answers(table.held(x)), plain, rtol=1e-12)
    assert_allclose(answers(x[order]), plain, rtol=1e-4)
    assert_allclose(answers(x * unit, unit), plain, rtol=1e-3)
    assert_allclose(answers(x, weights=np.full(table.n, unit)), plain, rtol=1e-4)
    assert_allclose(answers(x[order], weights=counts[order] * unit), weighted, rtol=1e-4)
    stored = answers(x, weights=counts, weight_type="frequency")
    assert_allclose(stored, answers(table.repeated()[0]), rtol=1e-4)
