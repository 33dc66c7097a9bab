"""The bootstrap on generated tables, against plain functions, formulas and the invariants."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastnp as fnp
from tests.generated.tables import draw_table
from tests.oracles.resampling import NAMED, bca

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# Large strata, the jackknife's folds, merged repeats, and several tiles.
THRESHOLDS = (100, 200, 256, 2**14)
OF_COLUMNS = [name for name, (_, arrays, _) in NAMED.items() if arrays == 1]
METHODS = ("bca", "percentile", "basic", "normal", "studentized")


def draw(seed, columns=(1, 3), thresholds=THRESHOLDS):
    table = draw_table(seed, rows=(12, 1500), columns=columns, thresholds=thresholds)
    print(table)
    return table


def draw_design(table, *, ordered=True):
    """Any design that the table is large enough for. Blocks need `ordered` rows."""
    n, rng = table.n, table.rng
    clusters = rng.permutation(np.arange(n) % table.pick(8, n // 3 + 4))
    strata = np.minimum(rng.permutation(n) // table.pick(2, 3, n // 3), table.pick(2, n))
    groups = rng.permutation(n) % 2
    designs = [
        {},
        {"counts": table.counts + (np.arange(n) < 2)},
        {"strata": strata},
        {"strata": strata, "counts": table.counts + 1},
        {"clusters": clusters},
        {"clusters": clusters, "strata": clusters // table.pick(2, 3)},
        {"groups": groups},
        {"groups": clusters % 2, "clusters": clusters},
        {"groups": groups, "clusters": np.arange(n) // 2, "counts": table.counts + 1},
    ]
    blocks = [{"block_length": rng.uniform(1, 6)}] if ordered else []
    return table.pick(*designs, *blocks)


def draw_statistic(table, names=tuple(NAMED)):
    """A name's data, options and plain function. Pairs have an x that is not constant."""
    name = table.pick(*names)
    function, arrays, options = NAMED[name]
    data = (table.x[:, 0] if table.x.shape[1] == 1 else table.x,)
    if arrays == 2:
        data = (table.y + table.rng.normal(size=table.n), table.x[:, 0] + table.y)
    if name == "ratio":
        data = (table.x[:, 0], 1 + np.abs(table.y))
    return data, {"statistic": name, "paired": True, **options}, function


def rounding(data, name):
    """How far rounding in the data can move each value of the statistic."""
    size = np.abs(data[0]).max(axis=0)
    if name == "var":
        return 1e-13 * size * (np.ptp(data[0], axis=0) + 1e-13 * size)
    if name in ("slope", "correlation"):
        return 1e-6 * (np.ptp(data[1]) / np.ptp(data[0]) if name == "slope" else 1)
    return 1e-12 * size


def assert_within(found, expected, slack):
    found, expected = np.asarray(found), np.asarray(expected)
    assert_array_equal(np.isfinite(found), np.isfinite(expected))
    excess = np.abs(found - expected) - slack - 1e-9 * np.abs(expected)
    assert not (excess > 0).any(), (found[excess > 0], expected[excess > 0])


def test_a_name_equals_its_plain_function(seed):
    table = draw(seed)
    (data, options, function), design = draw_statistic(table), draw_design(table)
    shared, slack = {"n_resamples": 12, "rng": seed, **design}, rounding(data, options["statistic"])
    named = fnp.bootstrap(data, studentize=True, **options, **shared)
    plain = fnp.bootstrap(data, function, paired=True, **shared)
    assert_within(named.estimate, plain.estimate, slack)
    # Otherwise a name may merge repeated rows or draw by tiles, and so have other resamples.
    if design.keys() & {"clusters", "block_length"} or (table.n < 256 and "counts" not in design):
        assert_within(named.replicates, plain.replicates, slack)


def test_the_error_of_a_mean_is_its_formula(seed):
    table = draw(seed, columns=(1, 1))
    design = draw_design(table, ordered=False)
    design.pop("groups", None)
    x = table.pick(table.x[:, 0], table.y)
    result = fnp.bootstrap(x, n_resamples=4000, rng=seed, **design)

    rows = np.arange(table.n).repeat(design.get("counts", 1))
    strata = design.get("strata", np.zeros(table.n))[rows]
    units = design["clusters"][rows] if "clusters" in design else np.arange(rows.size)
    centred = x[rows] - np.median(x)
    totals = pd.Series(centred - centred.mean()).groupby([strata, units]).sum().groupby(level=0)
    sizes = totals.size()
    corrected = (sizes < 100) & (sizes.size > 1)
    variance = (totals.var() * np.where(corrected, sizes, sizes - 1)).sum() / rows.size**2
    # Unequal clusters make the mean a ratio, for which the formula is only the first term.
    share = 0.25 if "clusters" in design and table.n < 100 else 0.1
    slack = share * np.sqrt(variance) + rounding([x], "mean")
    assert_within(result.standard_error, np.sqrt(variance), slack)


def test_bca_is_its_formula(seed):
    table = draw(seed, columns=(1, 1), thresholds=(256,))
    data, options, function = draw_statistic(table)
    data = [array[:300] + table.rng.normal(size=array[:300].shape) * array.std() for array in data]
    if any(np.ptp(array) < 1e-6 * np.abs(array).max() or not array.any() for array in data):
        data = list(table.rng.lognormal(size=np.shape(data)))
    result = fnp.bootstrap(tuple(data), n_resamples=999, rng=seed, **options)
    deleted = [function(*(np.delete(a, row) for a in data)) for row in range(len(data[0]))]
    columns = (np.reshape(each, (len(each), -1)).T for each in (result.replicates, deleted))
    each = zip(*columns, np.ravel(result.estimate), strict=True)
    expected = [bca(replicates, estimate, [values]) for replicates, values, estimate in each]
    found = np.reshape(result.confidence_interval(method="bca"), (2, -1))
    assert_within(found, np.transpose(expected), 0.1 * np.ravel(result.standard_error))


def test_row_order_matters_only_as_the_seed_does(seed):
    table = draw(seed, thresholds=THRESHOLDS[:3])
    (data, options, _), design = draw_statistic(table), draw_design(table, ordered=False)
    slack, order = rounding(data, options["statistic"]), np.argsort(table.pick(table.y, *table.x.T))
    moved = tuple(array[order] for array in data), {key: design[key][order] for key in design}
    first, second = (
        fnp.bootstrap(arrays, n_resamples=2000, rng=seed, **options, **labels)
        for arrays, labels in [(data, design), moved]
    )
    assert_within(second.estimate, first.estimate, slack)
    # Where the replicates have few values, Monte Carlo error is a matter of levels, not of ends.
    for one, other in [(first, second), (second, first)]:
        for method in ("bca", "percentile"):
            low, high = one.confidence_interval(0.8, method=method)
            outer = other.confidence_interval(0.92, method=method)
            margin = slack + 0.1 * one.standard_error
            assert not np.any((low < outer.low - margin) | (high > outer.high + margin))
    variances = [np.nanvar((r.replicates - first.estimate) ** 2, axis=0) for r in (first, second)]
    noise = 6 * np.sqrt(sum(variances) / 2000)
    assert_within(second.standard_error**2, first.standard_error**2, noise + slack**2)


def test_results_follow_the_units(seed):
    table = draw(seed, thresholds=THRESHOLDS[:3])
    (x,), options, _ = draw_statistic(table, OF_COLUMNS)
    options |= {"n_resamples": 199, "rng": seed, "studentize": True, **draw_design(table)}
    scale = 2.0 ** table.pick(-40, -3, 10)
    clean, moved = (fnp.bootstrap(each, **options) for each in (x, scale * x))
    scale **= 2 if options["statistic"] == "var" else 1
    assert_allclose(moved.standard_error, scale * clean.standard_error, rtol=1e-12)
    for method in METHODS:
        ends = clean.confidence_interval(method=method)
        assert_allclose(moved.confidence_interval(method=method), np.multiply(scale, ends), 1e-9)
        assert_allclose(moved.pvalue(method=method), clean.pvalue(method=method), 1e-9)


def test_containers_give_the_same_bits(seed):
    table = draw(seed)
    (data, options, _), design = draw_statistic(table), draw_design(table)
    held = {key: table.held(value) if np.ndim(value) else value for key, value in design.items()}
    plain, found = (
        fnp.bootstrap(arrays, n_resamples=30, rng=seed, **options, **labels)
        for arrays, labels in [(data, design), (tuple(map(table.held, data)), held)]
    )
    assert_array_equal(found.replicates, plain.replicates)
    assert_array_equal(found.confidence_interval(), plain.confidence_interval())


def test_each_column_omits_its_own_missing_values(seed):
    table = draw(seed, columns=(2, 4))
    (x,), options, _ = draw_statistic(table, OF_COLUMNS)
    options |= {"n_resamples": 200, "rng": seed, "nan_policy": "omit", "studentize": True}
    options |= table.pick({}, {"counts": table.counts + 1}, {"clusters": np.arange(table.n) // 2})
    is_missing = table.rng.random(x.shape) < table.pick(0.01, 0.3)
    is_missing[:10] = False
    x = np.where(is_missing, np.nan, x)
    together = fnp.bootstrap(x, **options)
    for place, column in enumerate(x.T):
        alone = fnp.bootstrap(column, **options)
        slack = rounding([column[~np.isnan(column)]], options["statistic"])
        assert_within(together.estimate[..., place], alone.estimate, slack)
        if options["statistic"] == "mean" and table.n > 50:
            error = alone.standard_error
            assert_within(together.standard_error[place], error, 0.4 * error + slack)
    for method in METHODS:
        low, high = together.confidence_interval(method=method)
        assert (low <= high).all()


def test_the_pvalue_agrees_with_the_interval(seed):
    table = draw(seed, columns=(1, 1), thresholds=THRESHOLDS[:3])
    (data, options, function), design = draw_statistic(table), draw_design(table)
    methods = METHODS
    if table.rng.random() < 0.2:
        options, methods = {"statistic": function, "paired": True}, METHODS[:-1]
    options |= {"studentize": methods is METHODS, "n_resamples": 199, "rng": seed}
    result = fnp.bootstrap(data, **options, **design)
    step = 0.01 * result.standard_error + 1e-9 * np.abs(data[0]).max() + 1e-300
    for method in methods:
        choice = {"method": method, "alternative": table.pick("two-sided", "less", "greater")}
        low, high = result.confidence_interval(0.9, **choice)
        assert np.all(low <= high)
        for null in (low - step, high + step):
            if np.isfinite(null).all():
                assert np.all(result.pvalue(null, **choice) <= 0.1 + 1e-9)
        inside = np.clip(result.estimate, low, high)
        assert np.all(result.pvalue(inside, **choice) >= 0.1 - 1e-4)
