import pytest

from fastnp._core import survey

dask = pytest.importorskip("dask")


@pytest.fixture(autouse=True)
def small_samples(monkeypatch, request):
    """Samples of 2,000 rows, so that a few thousand more count as too many to hold."""
    monkeypatch.setattr(survey, "SAMPLE_SIZE", 2000)
    if "client" in request.fixturenames:
        yield
    else:
        with dask.config.set(scheduler="synchronous"):
            yield
