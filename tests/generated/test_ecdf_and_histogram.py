"""The ECDF and the histogram, against counting by hand and against the invariants."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastnp as fnp
from fastnp._distributions.binned.bins import RULES
from tests.generated.tables import draw_table
from tests.oracles.histograms import counts_by_search

# Where searching, sorting, finding quantiles and counting change their algorithm.
THRESHOLDS = (500, 1000, 3000, 16_384, 50_000, 65_536, 131_072, 200_000)
LEVELS = np.concatenate([np.arange(101) / 100, np.linspace(0, 1, 21), [1 / 3, 2 / 3]])
SCALES = (0.01, 0.1, 1 / 3, 7, 1e-9, 1e9 / 7)


@pytest.fixture(autouse=True)
def in_process():
    with dask.config.set(scheduler="synchronous"):
        yield


def one_column(seed):
    table = draw_table(seed, rows=(1, 3000), thresholds=THRESHOLDS)
    return table, table.x[:, 0]


def axes_of(fit):
    return fit.edges if isinstance(fit.edges, tuple) else (fit.edges,)


def draw_limits(table, column):
    """A range as a person would give it: rounded, or the values of two rows."""
    low, high = np.quantile(column, table.pick([0, 1], [0.1, 0.8]), method="nearest")
    low, high = table.pick((low, high), (np.floor(low), np.ceil(high)))
    return (low, high) if high - low > 1e-9 * abs(high) else (low - 1, high + 2)


def draw_options(table, rules=RULES):
    limits = [draw_limits(table, column) for column in table.x.T]
    count, rule = int(table.rng.integers(1, 40)), table.pick(*rules)
    edges = [np.unique([*ends, *table.rng.uniform(*ends, count)]) for ends in limits]
    log = table.x.min() > 0 and np.min(limits) > 0 and table.rng.random() < 0.2
    return {"scale": "log" if log else "linear"} | table.pick(
        {"bins": rule},
        {"bins": rule},
        {"bins": count},
        {"bins": rule, "range": limits},
        {"bins": count, "range": limits},
        {"bins": edges[0] if len(edges) == 1 else edges},
    )


def test_ecdf_is_the_share_at_or_below(seed):
    table, x = one_column(seed)
    weights = table.pick(None, table.counts, table.rng.lognormal(size=table.n))
    fit, t = fnp.ecdf(table.held(x), weights=weights), table.rng.choice(x, 20)
    shares = np.average(x <= t[:, None], axis=1, weights=weights)
    assert_allclose(fit.cdf(t), shares, rtol=1e-11)
    assert_allclose(fit.sf(t), 1 - shares, atol=1e-11)
    assert_array_equal(fit.cdf(np.resize(t, table.n))[:20], fit.cdf(t)[: table.n])
    levels = table.rng.random(20)
    expected = np.quantile(x, levels, method="inverted_cdf", weights=weights)
    assert_array_equal(fit.quantile(levels), expected)
    low, high = fit.confidence_band(t, simultaneous=table.pick(True, False))
    assert ((low >= 0) & (low <= fit.cdf(t)) & (fit.cdf(t) <= high) & (high <= 1)).all()


def test_the_scale_of_weights_moves_no_quantile_of_an_ecdf(seed):
    table, x = one_column(seed)
    scale, order = table.pick(*SCALES), table.rng.permutation(table.n)
    equal, plain = fnp.ecdf(x, weights=np.full(table.n, scale)), fnp.ecdf(x)
    assert_array_equal(equal.quantile(LEVELS), plain.quantile(LEVELS))
    assert_allclose(equal.confidence_band(x), plain.confidence_band(x), atol=1e-12)

    counted = fnp.ecdf(x, weights=table.counts, weight_type="frequency")
    assert_array_equal(counted.quantile(LEVELS), fnp.ecdf(x.repeat(table.counts)).quantile(LEVELS))
    weights = table.pick(table.counts, 2 + table.counts, table.rng.lognormal(size=table.n))
    fit, scaled = fnp.ecdf(x, weights=weights), fnp.ecdf(x[order], weights=scale * weights[order])
    levels = np.append(LEVELS, fit.cdf(x[:50]))
    assert_array_equal(scaled.quantile(levels), fit.quantile(levels))


def test_counts_equal_a_search_of_the_edges(seed):
    table = draw_table(seed, rows=(1, 3000), columns=(1, 3), thresholds=THRESHOLDS)
    options, weights = draw_options(table), table.pick(None, table.counts)
    x = table.x[:, 0] if table.x.shape[1] == 1 else table.x
    fit = fnp.histogram(table.pick(x, table.held(x)), weights=weights, **options)
    assert_array_equal(fit.counts, counts_by_search(x, fit.edges, weights))
    assert fit.counts.sum() + fit.outside == (table.n if weights is None else weights.sum())
    if "range" not in options and isinstance(options["bins"], int | str):
        assert fit.outside == 0
        assert (fit.pdf(x[table.counts > 0]) > 0).all()


def test_weights_and_order_move_no_bin_or_quantile(seed):
    table, x = one_column(seed)
    options, order = draw_options(table), table.rng.permutation(table.n)
    scale, counts = table.pick(*SCALES), table.counts
    pairs = [
        (
            fnp.histogram(x, **options),
            fnp.histogram(x[order], weights=np.full(table.n, scale), **options),
        ),
        (
            fnp.histogram(x, weights=counts, **options),
            fnp.histogram(x[order], weights=scale * counts[order], **options),
        ),
        (
            fnp.histogram(x.repeat(counts), **options),
            fnp.histogram(x, weights=counts, weight_type="frequency", **options),
        ),
    ]
    for expected, found in pairs:
        close = {"rtol": 1e-14, "atol": 1e-6 * np.ptp(expected.edges)}
        assert_allclose(found.edges, expected.edges, **close)
        assert_allclose(found.quantile(LEVELS), expected.quantile(LEVELS), **close)
        middles = expected.edges[:-1] / 2 + expected.edges[1:] / 2
        assert_allclose(found.standard_error(middles), expected.standard_error(middles), rtol=1e-5)


def test_chosen_bins_follow_the_units(seed):
    table, x = one_column(seed)
    rule, unit = table.pick(*RULES), table.pick(1e-6, 0.1, 2.54, 1000)
    expected, found = fnp.histogram(x, rule), fnp.histogram(x * unit, rule)
    assert_array_equal(found.counts, expected.counts)


def test_float32_is_counted_as_the_decimals_that_it_stands_for(seed):
    table = draw_table(seed, rows=(1, 3000), columns=(1, 2), thresholds=THRESHOLDS)
    # Of one sign, since `linspace` misses an inner edge of 0 in any precision.
    whole = np.rint(np.minimum(np.abs(table.x), 1e4)) * table.pick(1, -1)
    divisor, step = table.pick(10, 100), table.pick(1, 2, 5)
    ends = [
        np.quantile(column, table.pick([0, 1], [0.2, 0.7]), method="nearest") for column in whole.T
    ]
    edges = tuple(np.arange(low, min(high, low + 200) + step + 1, step) for low, high in ends)
    x, decimals = (whole / divisor).astype(np.float32), [axis / divisor for axis in edges]
    options = table.pick(
        {"bins": decimals},
        {"bins": [axis.size - 1 for axis in edges], "range": [axis[[0, -1]] for axis in decimals]},
    )
    held = table.pick(
        np.asarray, np.ma.array, pd.DataFrame, lambda x: da.from_array(x, table.n // 3 + 1)
    )
    fit = fnp.histogram(held(x), **options)
    if not isinstance(fit.edges, tuple):
        assert_array_equal(fnp.ecdf(x).cdf(decimals[0]), fnp.ecdf(whole).cdf(edges[0]))
    assert_array_equal(fit.counts, counts_by_search(whole, edges))
    assert_array_equal(fit.counts, counts_by_search(x, fit.edges))
    limits = [axis[[0, -1]] for axis in decimals]
    chosen = (fnp.histogram(values, range=limits).counts for values in (x, whole / divisor))
    assert_array_equal(*map(np.sum, chosen))
    both = fit + fnp.histogram(whole / divisor, **options)
    assert both.counts.sum() == 2 * fit.counts.sum()


def test_parts_and_chunks_add_up_to_the_whole(seed):
    table = draw_table(seed, rows=(2, 3000), columns=(1, 2))
    missing = table.rng.random(table.x.shape) < table.pick(0, 0.1, 0.9, 1)
    bins = list(axes_of(fnp.histogram(table.x, **draw_options(table))))
    weights, kept = table.pick(None, table.counts), ~missing.any(axis=1)
    expected = counts_by_search(table.x, tuple(bins), kept * (1 if weights is None else weights))
    x, cuts = np.ma.array(table.x, mask=missing), np.sort(table.rng.integers(table.n, size=3))
    parts = [
        fnp.histogram(
            x[rows], bins, weights=None if weights is None else weights[rows], nan_policy="omit"
        )
        for rows in np.split(np.arange(table.n), cuts)
    ]
    chunks = da.from_array(x, (tuple(np.diff([0, *cuts, table.n]).tolist()), 1), asarray=False)
    chunked = fnp.histogram(chunks, bins, weights=weights, nan_policy="omit")
    assert_array_equal(sum(parts).counts, expected)
    assert_array_equal(chunked.counts, expected)
    assert_allclose(sum(parts).standard_error(table.x), chunked.standard_error(table.x))
