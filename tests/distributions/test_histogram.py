import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastnp as fnp
from tests.oracles.histograms import counts_by_search

FINITE = st.floats(allow_nan=False, allow_infinity=False)
LARGE = 250_007


def around(edges):
    return np.concatenate([edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)])


def test_integers_on_the_edges():
    assert_array_equal(fnp.histogram(np.arange(50), 50, range=(0, 50)).counts, 1)
    fit = fnp.histogram([2.0], 4, range=(1.8, 2.2))
    assert_array_equal(fit.counts, counts_by_search([2.0], fit.edges))


def test_values_beside_every_edge(rng):
    for _ in range(300):
        low = rng.normal() * 10.0 ** rng.integers(-3, 10)
        high, bins = low + 10 ** rng.uniform(-2, 4), int(rng.integers(1, 700))
        edges = np.linspace(low, high, bins + 1)
        fit = fnp.histogram(around(edges), bins, range=(low, high))
        assert_array_equal(fit.edges, edges)
        assert_array_equal(fit.counts, counts_by_search(around(edges), edges))
        assert fit.outside == 2


@given(st.lists(FINITE, min_size=1, max_size=40), st.integers(1, 40))
def test_any_floats_are_all_counted(x, bins):
    counts, edges = fnp.histogram(x, bins)
    assert counts.shape == (bins,)
    assert counts.sum() == len(x)
    assert_array_equal(counts, counts_by_search(x, edges))


@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=40, unique=True))
def test_any_edges(edges):
    edges = np.sort(edges)
    with np.errstate(over="ignore"):
        x = around(edges)
    assert_array_equal(fnp.histogram(x, edges).counts, counts_by_search(x, edges))


def test_extreme_range():
    assert_array_equal(fnp.histogram([-1e308, 0, 1e308], 2).counts, [1, 2])
    whole = fnp.histogram([-1e308, 1e308], 1)
    assert whole.cdf(0) == 0.5
    assert whole.quantile(0.75) == pytest.approx(5e307)


def test_small_integer_weights_do_not_wrap():
    assert fnp.histogram([1, 1, 1], 1, weights=np.full(3, 100, np.uint8)).counts == 300


@pytest.mark.parametrize("dtype", ["f8", ">f8", "f4", "f2", "u1", "i8"])
def test_large_data_of_any_dtype(rng, dtype):
    x = np.abs(30 * rng.normal(size=LARGE)).astype(dtype)
    fit = fnp.histogram(x, 70, range=(0.1, 70.1))
    assert_array_equal(fit.counts, counts_by_search(x, fit.edges))


@pytest.mark.parametrize("bins", [37, (5, np.array([-1, -0.3, 0, 2]), 4), (9, 1, 6)])
def test_large_weighted_data(rng, bins, same_bits_on_any_threads):
    x = rng.normal(size=(LARGE, np.size(np.array(bins, dtype=object)))).round(2)
    x[::1000, -1], x[1::1000, 0] = np.nan, np.inf
    weights, kept = rng.random(LARGE), ~np.isnan(x[:, -1])

    def fit():
        return fnp.histogram(x, bins, range=(-2, 2), weights=weights, nan_policy="omit")

    expected = counts_by_search(x[kept], fit().edges, weights[kept])
    assert_allclose(fit().counts, expected, rtol=1e-12)
    assert fit().outside == pytest.approx(weights[kept].sum() - expected.sum())
    clean = fnp.histogram(x[kept], bins, range=(-2, 2), weights=weights[kept])
    assert_allclose(fit().standard_error(x[2]), clean.standard_error(x[2]))
    same_bits_on_any_threads(lambda: fit().counts)


def test_real_data_in_two_dimensions():
    engel = sm.datasets.engel.load_pandas().data
    fit = fnp.histogram(engel, (7, 5))
    density, edges = np.histogramdd(engel.to_numpy(), (7, 5), density=True)
    assert_allclose(fit.density, density)
    assert_array_equal(fit.edges[1], edges[1])
    assert_array_equal(fit.pdf(engel[engel.columns[::-1]]), fit.pdf(engel))
    corners = [[edges[0][0], edges[1][0]], [edges[0][-1], edges[1][2]], [0, 500], [0, np.nan]]
    assert_allclose(fit.pdf(corners), [density[0, 0], density[-1, 2], 0, np.nan])
    with pytest.raises(ValueError, match="one column"):
        fit.cdf([1, 1])


def test_density_leaves_out_what_cdf_includes():
    fit = fnp.histogram([-np.inf, 0, 0.5, 3, 4, 9, 9, 9], [0, 1, 2, 4])
    assert fit.outside == 4
    assert_allclose(fit.density, [0.5, 0, 0.25])
    assert_allclose(fit.pdf([-1, 0, 1, 4, 4.1, np.nan]), [0, 0.5, 0, 0.25, 0, np.nan])
    assert fit.standard_error(3) == pytest.approx(np.sqrt(0.25 / 4) / 2)
    assert_allclose(8 * fit.cdf([-np.inf, 0, 0.5, 1.5, 4, np.inf]), [0, 1, 2, 3, 5, 8])
    assert_allclose(
        fit.quantile(np.array([0, 1, 2, 3, 4, 5, 6, np.nan]) / 8),
        [-np.inf, 0, 0.5, 1, 3, 4, np.inf, np.nan],
    )
    assert np.isnan(fit.cdf(np.nan))


def test_quantile_passes_over_empty_outer_bins():
    assert_array_equal(fnp.histogram([2.5], 5, range=(0, 5)).quantile([0, 0.5, 1]), [2, 2.5, 3])


def test_open_ended_bins(ax):
    fit = fnp.histogram([-5, 0.5, 0.7, 80], [-np.inf, 0, 1, np.inf])
    assert_array_equal(fit.counts, [1, 2, 1])
    assert_allclose(fit.cdf([-1, 0.5, 2]), [0.25, 0.5, 0.75])
    assert_allclose(fit.quantile([0.1, 0.25, 0.5, 0.75, 0.9]), [-np.inf, 0, 0.5, 1, np.inf])
    assert fit.plot(ax) is ax


def test_log_bins(rng):
    x = rng.lognormal(size=500)
    fit = fnp.histogram(x, 12, scale="log")
    assert_allclose(fit.edges, np.geomspace(x.min(), x.max(), 13))
    assert_allclose(fit.density, np.histogram(x, fit.edges, density=True)[0])
    assert_allclose(fnp.histogram(x, scale="log").edges, np.exp(fnp.histogram(np.log(x)).edges))
    assert fnp.histogram([0, 2, 3], range=(1, 10), scale="log").outside == 1


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_sampling_weights_go_by_kish(rng, unit):
    x, weights = rng.random(200), rng.random(200)
    fit = fnp.histogram(x, 2, range=(0, 1), weights=weights * unit)
    share, size = weights[x < 0.5].sum() / weights.sum(), weights.sum() ** 2 / (weights @ weights)
    assert fit.standard_error(0.1) == pytest.approx(2 * np.sqrt(share * (1 - share) / size))


def test_zero_weight_deletes_the_row():
    fit = fnp.histogram([np.nan, 1, 2, np.inf, 50], 2, weights=[0, 1, 1, 0, 0])
    assert_array_equal(fit.edges, [1, 1.5, 2])
    assert fit.outside == 0


@pytest.mark.parametrize("weight_type", ["sampling", "frequency"])
def test_merging_equals_counting_together(rng, weight_type):
    x, weights = rng.normal(size=300), rng.integers(1, 9, 300)
    whole, *parts = (
        fnp.histogram(x[rows], 8, range=(-1, 2), weights=weights[rows], weight_type=weight_type)
        for rows in (slice(None), slice(40), slice(40, None))
    )
    for method in ("pdf", "cdf", "standard_error"):
        assert_allclose(getattr(sum(parts), method)(x), getattr(whole, method)(x))
    with pytest.raises(ValueError, match="different edges"):
        whole + fnp.histogram(x, 8)


@pytest.mark.parametrize("width", [1, 2, 3])
def test_results_pickle_print_and_plot(rng, ax, width):
    frame = pd.DataFrame(rng.normal(size=(200, width))).add_prefix("size")
    fit = pickle.loads(pickle.dumps(fnp.histogram(frame)))
    assert "inside=200" in repr(fit)
    assert not fit.counts.flags.writeable
    assert not fit.density.flags.writeable
    assert fit.plot(ax).get_xlabel() == "size0"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": []}, "x is empty"),
        ({"x": [1, np.nan]}, "nan_policy='omit'"),
        ({"x": [1, np.nan], "bins": [0, 1, 5]}, "nan_policy='omit'"),
        ({"x": [[9, np.nan]], "range": (0, 1)}, "nan_policy='omit'"),
        ({"x": [np.nan], "nan_policy": "omit"}, "x is empty"),
        ({"x": [1, np.inf]}, "infinite values.*range="),
        ({"x": [0, 1], "scale": "log"}, "0 or less"),
        ({"weights": [1, -1], "range": (0, 1)}, "negative"),
        ({"weights": [1, np.inf], "range": (0, 1)}, "weights holds infinite"),
        ({"weights": [1, np.nan], "range": (0, 1)}, "weights has missing"),
        ({"weights": [0, 0]}, "all zero"),
        ({"weights": [1, 0.5], "weight_type": "frequency", "range": (0, 1)}, "whole numbers"),
        ({"weights": [1]}, "one for each row"),
        ({"nan_policy": "drop"}, "nan_policy must be"),
        ({"bins": 0}, "bins"),
        ({"bins": 10**13}, "fewer bins"),
        ({"x": np.ones((2, 40))}, "fewer bins"),
        ({"bins": [2, 1, 3]}, "increasing"),
        ({"bins": "best"}, "bins must be one of"),
        ({"range": (2, 1)}, "lower limit first"),
        ({"range": (1, 1 + 1e-15), "bins": 100}, "too narrow"),
        ({"range": [(0, 1), (0, 1)]}, "one for each column"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        fnp.histogram(**{"bins": 3} | options | {"x": np.array(options.get("x", [1, 2]))})


@pytest.mark.parametrize("base", [2, 3, 10])
def test_powers_lie_on_log_edges(base):
    powers = float(base) ** np.arange(11)
    assert_array_equal(fnp.histogram(powers, 10, scale="log").edges, powers)


@pytest.mark.parametrize("edges", [[0, 1], [-np.inf, 0, 0.5, np.inf], [0.1, 0.3, 2]])
def test_short_arrays_with_given_edges_count_as_lists_do(edges):
    x = np.concatenate([edges, np.nextafter(edges, 1), np.nextafter(edges, -1), [np.inf, -9]])
    short, general = fnp.histogram(x, np.array(edges)), fnp.histogram(x.tolist(), edges)
    assert_array_equal(short.counts, general.counts)
    assert_array_equal(short.cdf([0, 0.4, 5]), general.cdf([0, 0.4, 5]))
    with pytest.raises(ValueError, match="missing"):
        fnp.histogram(np.append(x, np.nan), np.array(edges))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("repeats", [1, LARGE])
def test_narrow_floats_lie_on_the_edges_that_they_stand_for(dtype, repeats):
    x = np.tile(np.array([0.7, 0.8, 0.9, 1.1], dtype), repeats)
    for fit in (fnp.histogram(x, 4, range=(0.7, 1.1)), fnp.histogram(x, [0.7, 0.8, 0.9, 1, 1.1])):
        assert_array_equal(fit.counts, [repeats] * 4)
        assert (fit.pdf(x[:4]) > 0).all()
    assert fnp.histogram(x, range=(0.7, 1.1)).outside == 0
    assert fnp.histogram(x, 3, range=(0.7, 1.1), scale="log").outside == 0
    assert fnp.histogram(np.array([-np.pi, np.pi], dtype), 8, range=(-np.pi, np.pi)).outside == 0


def test_a_float32_column_beside_a_float64_one():
    frame = pd.DataFrame({"single": np.float32([0.7, 1.1]), "double": [np.float32(0.7).item(), 1]})
    assert fnp.histogram(frame, 1, range=(0.7, 1.1)).outside == 1
    assert fnp.histogram(frame[["single"]], 1, range=(0.7, 1.1)).outside == 0


@pytest.mark.parametrize("bins", [{"bins": [0.0, 1, 2]}, {"bins": 2, "range": (0, 2)}])
@pytest.mark.parametrize(
    "data",
    [
        {"x": []},
        {"x": pd.Series([], dtype=object), "weights": []},
        {"x": np.array([np.nan]), "nan_policy": "omit"},
        {"x": np.array([1.0]), "weights": np.array([0.0])},
    ],
)
def test_no_rows_give_counts_of_zero(data, bins, ax):
    empty = fnp.histogram(**data, **bins)
    assert (empty.counts.tolist(), empty.outside) == ([0, 0], 0)
    for method in (empty.pdf, empty.cdf, empty.quantile, empty.standard_error):
        assert np.isnan(method(0.5))
    assert empty.plot(ax) is ax
    full = fnp.histogram([0.5, 1.5, 1.5], **bins)
    assert (empty + full).standard_error(1) == pytest.approx(full.standard_error(1))


def test_no_rows_in_two_dimensions_and_under_a_rule():
    assert_array_equal(fnp.histogram(np.empty((0, 2)), 3, range=(0, 1)).counts, np.zeros((3, 3)))
    assert fnp.histogram([], range=(0, 1)).counts.tolist() == [0]
    with pytest.raises(ValueError, match="range or edges"):
        fnp.histogram([])
    with pytest.raises(ValueError, match="one for each row"):
        fnp.histogram([], [0, 1], weights=[1])


@pytest.mark.parametrize("bins", ["auto", 10, (10, 10)])
@pytest.mark.parametrize("shape", [(2, 10**6), (1, 100), (3, 50)])
def test_swapped_rows_and_columns_are_named(rng, shape, bins):
    with pytest.raises(ValueError, match="transpose"):
        fnp.histogram(rng.random(shape), bins)


@pytest.mark.parametrize("bins", ["auto", "cv", 1, 10])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_constant_but_for_rounding_gets_the_bins_of_a_constant(bins, dtype):
    x = np.nextafter(dtype(0.3), np.array([0, 0.3, 1], dtype))
    counts, edges = fnp.histogram(x, bins)
    assert counts.max() == 3
    assert_allclose(edges, fnp.histogram([0.3], bins).edges, atol=1e-6)


def test_equal_weights_move_no_quantile_past_an_empty_bin():
    x = np.repeat([0.5, 2.5, 4.5, 9], [10, 15, 25, 50])
    for weight in (0.01, 0.1, 1 / 3):
        fit = fnp.histogram(x, 5, range=(0, 5), weights=np.full(100, weight))
        assert_array_equal(fit.quantile([0.1, 0.25, 0.5]), [1, 3, 5])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("repeats", [1, 10_000])
def test_only_edges_that_narrow_floats_lie_on_move(dtype, repeats):
    x, edges = np.tile(np.array([0.15, 0.9], dtype), repeats), [0.1, 0.7, 0.8, 0.9, 1.1]
    moved = fnp.histogram(x, np.array(edges)).edges
    assert moved.tolist() == [0.1, 0.7, 0.8, float(dtype(0.9)), 1.1]
    with pytest.raises(ValueError, match="strictly increasing"):
        fnp.histogram(x, np.array([0.9, 0.9]))
