import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastnp as fnp
from tests.cluster import client  # noqa: F401

da = pytest.importorskip("dask.array")


@pytest.fixture
def in_process():
    import dask

    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.usefixtures("in_process")
class TestChunks:
    @pytest.mark.parametrize("bins", [20, "auto", "sturges", "scott", "plugin", [-1, 0, 2]])
    def test_same_as_in_memory(self, rng, bins):
        x = rng.normal(size=60_000)
        chunked, whole = fnp.histogram(da.from_array(x, 6000), bins), fnp.histogram(x, bins)
        assert_array_equal(chunked.edges, whole.edges)
        assert_array_equal(chunked.counts, whole.counts)

    @pytest.mark.parametrize("bins", [4, "auto"])
    def test_weights_and_chunks_with_nothing_to_count(self, rng, bins):
        x, weights = rng.poisson(5, (900, 2)).astype(float), rng.random(900)
        x[:100, 1], weights[100:200] = np.nan, 0
        chunks = da.from_array(x, ((100, 0, 100, 700), 1))
        whole = fnp.histogram(x, bins, weights=weights, nan_policy="omit")
        for given in (weights, da.from_array(weights, 250)):
            chunked = fnp.histogram(chunks, bins, weights=given, nan_policy="omit")
            assert_allclose(chunked.counts, whole.counts)
            assert_allclose(chunked.standard_error(x), whole.standard_error(x))

    def test_no_rows(self):
        assert fnp.histogram(da.empty(0), [0.0, 1, 2]).counts.tolist() == [0, 0]
        assert not fnp.histogram(da.empty((0, 2)), 3, range=(0, 1)).counts.any()
        x = da.arange(10, chunks=3)
        assert fnp.histogram(x[x < 0], range=(0, 1)).counts.tolist() == [0]

    def test_masks_hide_values_and_weights(self):
        masked = da.ma.masked_equal(da.from_array(np.array([1, -9999, 2, 2]), 2), -9999)
        assert fnp.histogram(masked, 2, nan_policy="omit").counts.tolist() == [1, 2]
        for x in (da.ones(4), np.ones(4)):
            assert fnp.histogram(x, 1, weights=masked, nan_policy="omit").counts == 5
        with pytest.raises(ValueError, match="nan_policy"):
            fnp.histogram(masked)

    def test_swapped_rows_and_columns_are_named(self):
        with pytest.raises(ValueError, match="transpose"):
            fnp.histogram(da.zeros((2, 10**9)))

    def test_series_keep_their_indexes_and_nulls(self):
        dd = pytest.importorskip("dask.dataframe")
        x = pd.Series([1, 2, None, 2], index=[3, 4, 5, 6], dtype="Int64")
        chunks, others = dd.from_pandas(x, 2), dd.from_pandas(x.set_axis([5, 6, 7, 8]), 2)
        fit = fnp.histogram(chunks, 2, weights=chunks, nan_policy="omit")
        assert fit.counts.tolist() == [1, 4]
        with pytest.raises(ValueError, match="index"):
            fnp.histogram(chunks, 2, weights=others, nan_policy="omit")

    def test_unknown_length(self, rng):
        x = rng.normal(size=1000)
        chunks = da.from_array(x, 300)
        assert_array_equal(
            fnp.histogram(chunks[chunks > 0], 5).counts, np.histogram(x[x > 0], 5)[0]
        )

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({}, "nan_policy='omit'"),
            ({"bins": "cv"}, "'plugin'"),
            ({"weights": [1, 1]}, "one for each row"),
            ({"weights": [0, 0, 0]}, "no row"),
        ],
    )
    def test_bad_input(self, options, message):
        with pytest.raises(ValueError, match=message):
            fnp.histogram(da.from_array(np.array([1, 2, np.nan]), 2), **options)


def test_data_never_leaves_the_workers(client):  # noqa: F811
    x = da.random.default_rng(0).normal(size=800_000, chunks=100_000).persist()
    fit = fnp.histogram(x)
    sent = client.run(lambda dask_worker: list(dask_worker.transfer_outgoing_log))
    assert 0 < sum(entry["total"] for log in sent.values() for entry in log) < x.nbytes / 10
    assert_array_equal(fit.counts, np.histogram(x.compute(), fit.edges)[0])


def test_a_worker_lost_mid_run(client, tmp_path):  # noqa: F811
    marker = tmp_path / "died"

    def die_once(chunk, block_id):
        if block_id == (7,) and not marker.exists():
            marker.touch()
            os._exit(1)
        return chunk

    x = da.arange(120_000, chunks=10_000, dtype=float)
    fit = fnp.histogram(x.map_blocks(die_once, meta=np.empty(0)), 12, range=(0, 120_000))
    assert marker.exists()
    assert_array_equal(fit.counts, 10_000)
