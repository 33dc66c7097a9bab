"""Any input gives a sound answer or a clear error, and absurd sizes are refused at once."""

import re
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastnp as fnp
from tests.processes import run_script
from tests.rules.table import each_call

PALETTES = [
    st.floats(-10, 10),
    st.sampled_from([0.0, 1.0, 2.0]),
    st.just(3.0),
    st.floats(-1, 1).map(lambda value: value * 1.7e308),
    st.floats(-1, 1).map(lambda value: value * 1e-310),
    st.floats(0, 1).map(lambda value: 1 + value * 1e-15),
    st.floats(allow_nan=False, allow_infinity=False),
    st.floats(),
]
NAMES_AN_ARGUMENT = re.compile(r"\b(x|y|data|bins|bandwidth|basis|penalty|p|q|truth|density|g)\b")


@st.composite
def awkward_data(draw, columns):
    n = draw(st.sampled_from([0, 1, 2, 3, 5, 30]))
    vectors = [
        draw(st.lists(draw(st.sampled_from(PALETTES)), min_size=n, max_size=n))
        for _ in range(columns + 1)
    ]
    return np.array(vectors[1] if columns == 1 else vectors[1:]).T, np.array(vectors[0])


@each_call(lambda call: not call.through)
@settings(max_examples=60)
@given(data=st.data())
def test_a_sound_answer_or_a_clear_error(call, data):
    x, y = data.draw(awkward_data(call.columns))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # fastnp's own, which name their cause
        warnings.filterwarnings("error", ".*encountered in")  # NumPy's, which do not
        try:
            found = call.estimate(call.fit(x, y), x)
        except (ValueError, fnp.ConvergenceError) as error:
            found = error
    if isinstance(found, Exception):
        assert NAMES_AN_ARGUMENT.search(str(found)), found
        return
    assert not np.isnan(found).any()
    if call.function is fnp.ecdf:
        np.testing.assert_allclose(found, (x[:, None] >= x).mean(axis=1))
    elif call.unit == "1/x":
        assert (found >= 0).all()
    elif call.unit == "x":
        # Student's interval may pass the data, and a mean of equal values may round past them.
        low, high = max(found[0], x.min()), min(found[1], x.max())
        assert low <= high or low == pytest.approx(high, rel=1e-15, abs=1e-320)
    elif (y == y[0]).all() and call.function is not fnp.bayesian_quantile_regression:
        np.testing.assert_allclose(found, y[0], rtol=1e-6, atol=1e-320)


@each_call(lambda call: call.methods)
def test_queries_at_the_ends_of_the_floats_raise_nothing(call, rng):
    x, y, t = call.data(rng)
    far = np.multiply.outer([-np.inf, -1e306, 5e-324, 1e150, np.inf], t[0])
    result = call.fit(x, y)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", ".*encountered in")
        found = call.answers(result, far)
    assert found.size == call.answers(result, t).size
    if call.unit == "1/x":
        assert (call.estimate(result, far[[0, 1, 3, 4]]) == 0).all()


@pytest.mark.parametrize("fit", [fnp.least_squares, fnp.quantile_regression])
@pytest.mark.parametrize("far", [1e116, 1e153])
def test_x_too_wide_for_a_penalty_is_named(fit, far):
    with pytest.raises(ValueError, match="x spans too many orders of magnitude"):
        fit([-1, 0, 0.5, 1, far], [1, 3, 2, 5, 4], basis=fnp.BSpline(7))


ABSURD = [
    "fnp.histogram(x, 10**13)",
    "fnp.histogram(xy, 10**7)",
    "fnp.kde(x).sample(10**13)",
    "fnp.kde(x).grid(10**13)",
    "fnp.kde(xy).grid(10**7)",
    "fnp.bootstrap(x, n_resamples=10**14)",
    "fnp.permutation_test((x, x), n_resamples=10**14)",
    "fnp.least_squares(x, x, basis=fnp.BSpline(10**13))",
    "fnp.least_squares(x, x, basis=fnp.Fourier(10**7))",
    "fnp.quantile_regression(x, x, basis=fnp.Legendre(10**7))",
    "fnp.bayesian_regression(x, x**2).sample(10**13)",
    "fnp.bayesian_quantile_regression(x, x**2, n_draws=10**13)",
    "fnp.bayesian_quantile_regression(x, x**2, n_chains=10**13)",
    "fnp.simulated_risk(fnp.kde, fnp.kde(x), 10**13)",
    "fnp.kernel_regression(*[np.linspace(0, 1, 10**6)] * 2, 1).smoother_weights(np.ones(10**6))",
]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_absurd_sizes_are_refused_under_a_memory_cap(tmp_path):
    script = """
        import resource, sys
        import numpy as np
        import fastnp as fnp

        resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
        xy = np.random.default_rng(0).normal(size=(50, 2))
        x = xy[:, 0]
        for request in sys.argv[1:]:
            try:
                eval(request)
            except ValueError:
                print(request)
    """
    assert (
        run_script(
            tmp_path, script, *ABSURD, NUMBA_NUM_THREADS="2", OPENBLAS_NUM_THREADS="1"
        ).splitlines()
        == ABSURD
    )
