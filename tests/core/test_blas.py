"""A fit runs on one BLAS thread, and leaves the program's setting as it was."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import scipy.linalg  # noqa: F401 (loads its BLAS)
from threadpoolctl import ThreadpoolController

import fastnp as fnp

FITS = [
    fnp.least_squares,
    fnp.quantile_regression,
    fnp.bayesian_regression,
    fnp.bayesian_quantile_regression,
]


@pytest.fixture
def threads():
    libraries = ThreadpoolController().select(user_api="blas")
    if not libraries.info():
        pytest.skip("this BLAS has no setting for threads")
    with libraries.limit(limits=2):
        yield lambda: {each["num_threads"] for each in libraries.info()}


@pytest.mark.parametrize("fit", FITS)
def test_a_fit_runs_on_one_thread(fit, threads, rng):
    seen, (x, y) = set(), rng.normal(size=(2, 200))

    class Watched:
        def __array__(self, dtype=None, copy=None):
            seen.add(min(threads()))
            return y

    fit(x, Watched())
    assert seen == {1}
    assert threads() == {2}


def test_overlapping_and_failing_fits_restore_the_setting(threads, rng):
    x, y = rng.normal(size=(2, 200))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: fnp.least_squares(x, y), range(200)))
    with pytest.raises(ValueError, match="y"):
        fnp.least_squares(x, y[1:])
    assert threads() == {2}
