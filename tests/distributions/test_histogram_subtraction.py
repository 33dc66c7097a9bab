import numpy as np
import pytest

import fastnp as fnp


@pytest.mark.parametrize("weight_type", [None, "sampling", "frequency"])
def test_a_rolling_window_equals_the_histogram_of_its_rows(weight_type):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 50)) + np.linspace(-4, 4, 60)[:, None]
    w = rng.lognormal(size=x.shape) if weight_type == "sampling" else rng.integers(1, 9, x.shape)

    def of(days):
        options = {"weights": w[days].ravel(), "weight_type": weight_type} if weight_type else {}
        return fnp.histogram(x[days].ravel(), 20, range=(-5, 5), **options)

    window = of(slice(0, 7))
    for day in range(7, 60):
        window = window + of(day) - of(day - 7)
    direct, t = of(slice(53, 60)), np.linspace(-5, 5, 30)
    assert window.counts.dtype == direct.counts.dtype
    np.testing.assert_allclose(window.counts, direct.counts)  # emptied bins are exactly 0
    np.testing.assert_allclose(window.standard_error(t), direct.standard_error(t))
    assert window.outside == pytest.approx(direct.outside)
    assert not (window - direct).counts.any()


def test_rows_that_were_never_added_are_refused():
    first = fnp.histogram([0.5, 1.5], [0, 1, 2])
    with pytest.raises(ValueError, match="subtract only rows that were added"):
        first - fnp.histogram([0.5, 0.6], first.edges)
    with pytest.raises(ValueError, match="different edges"):
        first - fnp.histogram([0.5], [0, 2])
