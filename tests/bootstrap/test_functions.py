"""Users' functions, compiled or not."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastnp as fnp
from fastnp._loops.compiler.callbacks import as_callback
from tests.bootstrap.inner import accelerations


@numba.njit
def ends(x, step=1):
    return x[0], x[-step]


@numba.njit
def mixed(table, y):
    return table[0] * y[-1] + y.size


@numba.njit("float64(float64[:])")
def first_unless_tied(x):
    if x[0] == x[1]:
        raise ArithmeticError("tied")
    return x[0]


@pytest.mark.parametrize(
    "design", [{}, {"clusters": np.arange(40) % 7}, {"block_length": 3}, {"strata": [0, 1] * 20}]
)
def test_compiled_and_python_functions_get_the_same_resamples(design, rng):
    x = rng.normal(size=40)
    assert as_callback(ends, (x,)) is not None
    compiled, plain = (fnp.bootstrap(x, f, rng=4, **design) for f in (ends, ends.py_func))
    assert_array_equal(compiled.replicates, plain.replicates)
    assert_array_equal(compiled.confidence_interval(), plain.confidence_interval())


def test_a_compiled_function_of_several_samples(rng, same_bits_on_any_threads):
    data = (rng.normal(size=(30, 3)), rng.integers(0, 9, 11))
    assert as_callback(mixed, data) is not None
    compiled, plain = (fnp.bootstrap(data, f, rng=4).replicates for f in (mixed, mixed.py_func))
    assert_array_equal(compiled, plain)
    same_bits_on_any_threads(lambda: fnp.bootstrap(data, mixed, rng=4).replicates)


@pytest.mark.parametrize("function", [first_unless_tied, first_unless_tied.py_func])
def test_an_exception_reaches_the_user(function):
    with pytest.raises(ArithmeticError, match="tied"):
        fnp.bootstrap(np.arange(50), function, rng=0)


def test_stop_iteration_does_not_end_the_run_quietly():
    values = iter(range(5))
    with pytest.raises(StopIteration):
        fnp.bootstrap(np.arange(50), lambda _: next(values))


def test_a_parallel_function_is_not_nested_in_the_loop():
    @numba.njit(parallel=True)
    def total(x):
        return x.sum()

    assert as_callback(total, (np.ones(3),)) is None
    assert (fnp.bootstrap(np.ones(3), total, n_resamples=9).replicates == 3).all()


def test_a_function_may_change_its_argument_and_reuse_its_result(rng):
    x, result = rng.normal(size=20), np.empty(2)

    def extremes(sample):
        sample.sort()
        result[:] = sample[[0, -1]]
        sample[:] = 0
        return result

    messy, tidy = (fnp.bootstrap(x, f, rng=0) for f in (extremes, lambda s: [s.min(), s.max()]))
    assert_array_equal(messy.estimate, tidy.estimate)
    assert_array_equal(messy.replicates, tidy.replicates)


def test_masks_and_indices_keep_their_types(rng):
    y, treated = rng.normal(size=30), np.arange(30) % 2 == 0
    data = (np.arange(30, dtype=np.uint8), treated)
    result = fnp.bootstrap(data, lambda i, t: y[i[t]].mean(), paired=True, n_resamples=9, rng=0)
    assert result.estimate == y[treated].mean()


def test_a_fit_as_the_statistic(rng):
    x = rng.normal(size=200)
    y = 2 * x + rng.normal(size=200)
    shared = {"paired": True, "n_resamples": 20, "rng": 0}
    fits = fnp.bootstrap((x, y), lambda x, y: fnp.least_squares(x, y).coef, **shared)
    assert_allclose(fits.replicates[:, 1], fnp.bootstrap((x, y), "slope", **shared).replicates)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (np.unique, "one shape"),
        (lambda x: None, "returned nothing"),
        (lambda x: "big", "value of statistic holds text"),
    ],
)
def test_unusable_values_are_refused(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fnp.bootstrap(np.arange(9.0), function)


@pytest.mark.parametrize("strata", [None, np.arange(6000) % 4, np.arange(6000) // 6])
def test_the_grouped_jackknife_is_short_and_close(strata, rng):
    x, calls = np.sort(rng.lognormal(size=6000)), []
    if strata is not None:
        x = rng.permutation(x) + 50 * strata

    def mean(sample):
        calls.append(1)
        return sample.mean()

    options = {"strata": strata, "n_resamples": 99, "rng": 0}
    grouped, exact = (fnp.bootstrap(x, f, **options) for f in (mean, "mean"))
    assert_allclose(
        accelerations(grouped),
        accelerations(exact),
        atol=0.008,
    )
    assert len(calls) < 400


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_function_given_a_frame_gets_frames(library, rng):
    cost, shop = rng.normal(size=30), np.array(["north", "south"] * 15)
    columns = {"cost": np.append(cost, np.nan), "shop": [*shop.tolist(), "north"]}
    frame = pytest.importorskip(library).DataFrame(columns)

    def northern(rows):
        assert type(rows) is type(frame)
        return rows["cost"].to_numpy()[rows["shop"].to_numpy() == "north"].sum()

    options = {"n_resamples": 20, "rng": 0}
    framed = fnp.bootstrap(frame, northern, nan_policy="omit", **options)
    plain = fnp.bootstrap((cost, shop == "north"), lambda x, m: x[m].sum(), paired=True, **options)
    assert_array_equal(framed.replicates, plain.replicates)
    with pytest.raises(ValueError, match=r"'cost'.*missing"):
        fnp.bootstrap(frame, northern)


def test_a_series_names_the_values_of_a_function(rng):
    frame = pytest.importorskip("pandas").DataFrame(rng.normal(size=(9, 2)), columns=["a", "b"])
    result = fnp.bootstrap(frame, lambda rows: rows.mean(), n_resamples=20, rng=0)
    assert result.to_frame()["column"].tolist() == ["a", "b"]


def test_a_function_that_requires_an_axis_gets_the_rows(rng):
    x = rng.normal(size=(30, 2))
    with_axis = fnp.bootstrap(x, lambda a, axis: a.max(axis=axis), n_resamples=20, rng=0)
    plain = fnp.bootstrap(x, lambda a: a.max(axis=0), n_resamples=20, rng=0)
    np.testing.assert_array_equal(with_axis.replicates, plain.replicates)


@pytest.mark.parametrize("seed", range(4))
def test_a_function_that_needs_every_row_gets_the_percentile_interval(seed):
    x, noise = np.linspace(0, 1, 60), np.random.default_rng(seed).normal(size=60)
    result = fnp.bootstrap(noise, lambda e: np.polyfit(x, 2 * x + e, 1)[0], n_resamples=999, rng=0)
    error = noise.std() / x.std() / np.sqrt(60)
    assert_allclose(result.confidence_interval(), stats.norm.interval(0.95, 2, error), atol=0.1)
    assert result.pvalue(1.5) == result.pvalue(1.5, method="percentile")
    fitted = fnp.bootstrap(noise, lambda e: 2 * e, n_resamples=40, rng=0)
    assert np.isfinite(fitted.confidence_interval()).all()


@pytest.mark.parametrize(
    "function", [lambda a, b: np.corrcoef(a, b)[0, 1], lambda a, b: np.median(a - b)]
)
def test_forgetting_paired_is_named(function, rng):
    x, y = rng.normal(size=(2, 40))
    with pytest.raises(ValueError, match="paired=True"):
        fnp.bootstrap((x, x + y), function, n_resamples=199, rng=0).confidence_interval()
