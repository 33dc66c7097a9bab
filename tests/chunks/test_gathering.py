"""What is gathered, what is refused, and how chunks are matched."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastnp as fnp
from fastnp._core import options
from tests.chunks.counted import Counted
from tests.chunks.table import N, table

FITS = [fnp.least_squares, fnp.quantile_regression]
HUGE = da.zeros(10**11, chunks=10**8)


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda x: fnp.ecdf(x), "only histogram, kde, least_squares and quantile_regression"),
        (lambda x: fnp.kernel_regression(x, x), "chunk by chunk"),
        (lambda x: fnp.bootstrap(x, "mean"), "chunk by chunk"),
        (lambda x: fnp.kde(x, by=x), "without by"),
        (lambda x: fnp.kde(x, kernel="uniform"), "kernel='uniform'"),
        (lambda x: fnp.kde(x, "mlcv"), "mlcv"),
        (lambda x: fnp.kde(da.stack([x, x], 1)), "more than one column"),
        (lambda x: fnp.least_squares(x, x, clusters=x), "clusters"),
        (lambda x: fnp.least_squares(x, x, penalty=fnp.Ridge("cv")), "'cv'"),
        (lambda x: fnp.least_squares(x, x[1:]), "same chunks"),
        (lambda x: fnp.quantile_regression(x, x, covariance="bootstrap"), "bootstrap"),
    ],
)
def test_too_much_to_gather(call, remedy):
    with pytest.raises(ValueError, match=f"GiB.*{remedy}"):
        call(HUGE)


def test_a_frame_of_unknown_length_is_judged_from_a_few_chunks(monkeypatch):
    source = Counted(table("e"), chunks=50)
    monkeypatch.setattr(options, "MAX_VALUES", N // 2)
    with pytest.raises(ValueError, match="GiB"):
        fnp.ecdf(source.data["y"])
    assert source.reads == 3


@pytest.mark.parametrize("fit", FITS)
def test_small_data_and_other_options_work_as_in_memory(fit):
    frame = table("a + e")[:5000]
    for rows, clustered in ((500, False), (5000, True)):
        chunked, whole = (
            fit(each[["a", "u"]], each["y"], clusters=each["count"] if clustered else None)
            for each in (dd.from_pandas(frame[:rows], 3), frame[:rows])
        )
        assert_array_equal(chunked.coef_covariance, whole.coef_covariance)


def test_rows_are_matched_whatever_their_chunks():
    frame = table("a + e")
    x, y = frame[["a", "b"]], frame["y"]
    expected = fnp.least_squares(x, y).coef
    for given in (
        (da.from_array(x.to_numpy(), (7000, 1)), da.from_array(y.to_numpy(), 9000)),
        (da.from_array(x.to_numpy(), 7000), y),
        (dd.from_pandas(x, 5), dd.from_pandas(y, 3)),
        (dd.from_pandas(x, 5), y.to_numpy()),
        (dd.from_pandas(x, 5).to_dask_array(), dd.from_pandas(y, 5)),
    ):
        assert_allclose(fnp.least_squares(*given).coef, expected, rtol=1e-9)


def test_parquet_files(tmp_path):
    pytest.importorskip("pyarrow")
    frame = table("a + e")
    for name in "xy":
        dd.from_pandas(frame, 6).to_parquet(tmp_path / name)
    stored, other = (dd.read_parquet(tmp_path / name) for name in "xy")
    basis = fnp.Additive(a=fnp.Linear(), shop=fnp.Categorical())
    expected = fnp.least_squares(frame, frame["y"], basis=basis, weights=frame["count"]).coef
    for source in (stored, other):
        fit = fnp.least_squares(stored, source["y"], basis=basis, weights=source["count"])
        assert_allclose(fit.coef, expected, rtol=1e-9)
    counts = (fnp.histogram(v[["a", "b"]], 3, weights=v["count"]).counts for v in (stored, frame))
    assert_allclose(*counts)


def test_levels_keep_their_declared_order():
    frame = table("e")
    order = ["z", "c", "b", "a"]
    frame["kind"] = pd.Categorical(np.repeat(["a", "b", "c"], N // 3), order, ordered=True)
    source = dd.from_pandas(frame, 6)
    fit = fnp.least_squares(source["kind"], source["y"])
    assert fit.coef_names == ["intercept", "kind[b]", "kind[a]"]
    assert_allclose(fit.coef, fnp.least_squares(frame["kind"], frame["y"]).coef)


@pytest.mark.parametrize("fit", FITS)
def test_faults_are_named(fit):
    frame = table("a + e")
    frame.loc[N - 1, "a"] = np.nan
    source = dd.from_pandas(frame, 4)
    with pytest.raises(ValueError, match=r"chunk 3 of x: column 'a'.*nan_policy"):
        fit(source[["a", "b"]], source["y"])
    with pytest.raises(ValueError, match="no column 'z'"):
        fit(source, source["y"], basis=fnp.Additive(z=fnp.Linear()))
    with pytest.raises(ValueError, match="no row"):
        fit(source["b"], source["y"], weights=0 * source["count"])
