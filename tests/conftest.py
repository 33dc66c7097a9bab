import matplotlib
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from fastnp._loops.compiler import build
from tests.builds import (  # noqa: F401
    pytest_configure,
    pytest_runtest_call,
    pytest_runtest_logreport,
    pytest_sessionfinish,
)

matplotlib.use("Agg")

# No deadline, because the first example pays for compilation.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--cases", type=int, default=12, help="tables for each generated check")
    parser.addoption("--list-builds", action="store_true", help="see tests/builds.py")


@pytest.fixture
def rng():
    return np.random.default_rng(20270102)


@pytest.fixture
def ax():
    from matplotlib.figure import Figure

    return Figure().subplots()


@pytest.fixture
def same_bits_on_any_threads():
    """Check that `compute()` gives equal arrays in parallel, on one thread, and serially."""
    import numba

    def check(compute):
        parallel = compute()
        threads = numba.get_num_threads()
        numba.set_num_threads(1)
        try:
            np.testing.assert_equal(compute(), parallel)
        finally:
            numba.set_num_threads(threads)
        with build._launch:
            np.testing.assert_equal(compute(), parallel)

    return check
