"""On worker processes."""

import os

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastnp as fnp
from tests.cluster import client  # noqa: F401

CALLS = {
    "kde": lambda rows: fnp.kde(rows[:, 0]).pdf(np.arange(-2.0, 3)),
    "least_squares": lambda rows: fnp.least_squares(rows[:, 1:], rows[:, 0]).coef,
    "quantile_regression": lambda rows: fnp.quantile_regression(rows[:, 1:], rows[:, 0]).coef,
}


def rows(chunk=50_000):
    return da.random.default_rng(0).normal(size=(12 * chunk, 3), chunks=(chunk, 3))


def bytes_sent(client):  # noqa: F811
    logs = client.run(lambda dask_worker: list(dask_worker.transfer_outgoing_log))
    return sum(entry["total"] for log in logs.values() for entry in log)


@pytest.mark.parametrize("name", CALLS)
def test_rows_stay_on_the_workers(client, name):  # noqa: F811
    # Summaries of a few megabytes do travel, however long the chunks are.
    held, before = rows(400_000).persist(), bytes_sent(client)
    found = CALLS[name](held)
    assert 0 < bytes_sent(client) - before < held.nbytes / 5
    np.testing.assert_allclose(found, CALLS[name](held.compute()), rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("name", CALLS)
def test_a_worker_lost_in_the_second_pass(client, tmp_path, name):  # noqa: F811
    def die_once(chunk, block_id):
        if block_id[0] == 7:
            reads = len(list(tmp_path.iterdir()))
            (tmp_path / str(reads)).touch()
            if reads == 1:
                os._exit(1)
        return chunk

    client.wait_for_workers(2, timeout=300)
    found = CALLS[name](rows().map_blocks(die_once, meta=np.empty((0, 0))))
    assert (tmp_path / "2").exists()
    assert_array_equal(found, CALLS[name](rows()))
