"""A real Dask cluster of worker processes on loopback.

A test module gets the fixture with `from tests.cluster import client  # noqa: F401`.
"""

import pytest


@pytest.fixture(scope="module")
def client():
    """A client of two single-threaded workers. A worker that dies is started again."""
    dask = pytest.importorskip("dask")
    distributed = pytest.importorskip("distributed")
    with (
        # An idle worker would otherwise take chunks from a busy one, and tests count transfers.
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address=None,
            # Dask serves its health pages even with no dashboard; give them a free loopback port.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as connected,
    ):
        yield connected
        connected.wait_for_workers(2, timeout=300)  # closing during a restart can fail
