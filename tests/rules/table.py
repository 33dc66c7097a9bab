"""One way to call each public function on data, so that every rule is tried on all of them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytest

import fastnp as fnp


@dataclass(frozen=True)
class Call:
    name: str
    function: Callable
    # The result's methods that take query points. The first gives the estimate.
    methods: tuple = ()
    # What the estimate is measured in: "x", "1/x", "y" or "1".
    unit: str = "y"
    options: dict = field(default_factory=dict)
    # Options that fix the smoothing.
    fixed: dict = field(default_factory=dict)
    # For a function of densities: `through(density)` calls it on a KDE of the data.
    through: Callable | None = None
    # For a result with no query methods: its estimate.
    value: Callable = lambda result: result
    columns: int = 1
    weighted: bool = True
    # Rounding can move a Markov chain, or a search over a flat criterion, by this much.
    tolerance: float = 1e-6

    @property
    def regression(self):
        return self.unit == "y"

    def fit(self, x, y, **options):
        if self.through:
            return self.through(fnp.kde(x, **options))
        return self.function(*(x, y)[: 1 + self.regression], **self.options | options)

    def estimate(self, result, t):
        return getattr(result, self.methods[0])(t) if self.methods else self.value(result)

    def answers(self, result, t):
        """Everything that the result says at `t`, as one vector."""
        parts = [getattr(result, method)(t) for method in self.methods] or [self.value(result)]
        return np.concatenate([np.ravel(part) for part in parts])

    def data(self, rng, n=120):
        x = rng.gamma(9, size=(n, self.columns))
        y = 5 + np.sin(x[:, 0] / 2) + x[:, -1] / 4 + rng.normal(size=n) / 2
        t = np.linspace(7.05, 11.05, 5)[:, None] + np.arange(self.columns)
        return (x[:, 0], y, t[:, 0]) if self.columns == 1 else (x, y, t)


_CURVE = ("predict", "standard_error", "confidence_band")
_DENSITY = ("pdf", "logpdf", "standard_error")
_SPLINE = {"basis": fnp.BSpline(7)}
_UNPENALISED = {"penalty": None}
_LEVELS = {"quantiles": [0.25, 0.5, 0.75]}


def _of_density(function, unit, through, **more):
    return Call(function.__name__, function, unit=unit, through=through, **more)


def _against_smoother(compare):
    return lambda p: compare(p, fnp.kde(p.quantile([0.1, 0.4, 0.9]), 2 * p.bandwidth))


CALLS = [
    Call("ecdf", fnp.ecdf, ("cdf", "sf", "standard_error", "confidence_band"), "1"),
    Call("histogram", fnp.histogram, ("pdf", "cdf", "standard_error"), "1/x", fixed={"bins": 7}),
    Call(
        "histogram-2d",
        fnp.histogram,
        ("pdf", "standard_error"),
        "1/x",
        fixed={"bins": 4},
        columns=2,
    ),
    Call(
        "kde", fnp.kde, (*_DENSITY, "cdf", "sf", "confidence_band"), "1/x", fixed={"bandwidth": 1}
    ),
    Call(
        "kde-compact", fnp.kde, (*_DENSITY, "cdf"), "1/x", {"kernel": "biweight"}, {"bandwidth": 1}
    ),
    Call("kde-2d", fnp.kde, _DENSITY, "1/x", fixed={"bandwidth": 1}, columns=2),
    Call("kernel_regression", fnp.kernel_regression, _CURVE, fixed={"bandwidth": 1}),
    Call(
        "local-linear-2d",
        fnp.kernel_regression,
        _CURVE,
        "y",
        {"degree": 1},
        {"bandwidth": 2},
        columns=2,
    ),
    Call("least_squares", fnp.least_squares, _CURVE, columns=2),
    Call("least_squares-spline", fnp.least_squares, _CURVE, "y", _SPLINE, _UNPENALISED),
    Call("bayesian_regression", fnp.bayesian_regression, _CURVE, "y", _SPLINE, _UNPENALISED),
    Call("quantile_regression", fnp.quantile_regression, _CURVE, columns=2),
    Call("quantile-curves", fnp.quantile_regression, _CURVE, "y", _SPLINE | _LEVELS, _UNPENALISED),
    Call(
        "bayesian_quantile",
        fnp.bayesian_quantile_regression,
        _CURVE,
        "y",
        {"rng": 0},
        tolerance=0.1,
    ),
    Call(
        "bootstrap",
        fnp.bootstrap,
        (),
        "x",
        {"rng": 0, "n_resamples": 999},
        weighted=False,
        value=lambda result: np.array(result.confidence_interval()),
    ),
    Call(
        "permutation_test",
        fnp.permutation_test,
        (),
        "x",
        {"rng": 0, "n_resamples": 999, "paired": True},
        weighted=False,
        value=lambda result: np.repeat(result.estimate, 2),
    ),
    _of_density(fnp.distance, "1", _against_smoother(fnp.distance)),
    _of_density(fnp.relative_entropy, "1", _against_smoother(fnp.relative_entropy)),
    _of_density(
        fnp.integrated_squared_error, "1/x", _against_smoother(fnp.integrated_squared_error)
    ),
    _of_density(
        fnp.transformed_density,
        "1/x",
        lambda p: fnp.transformed_density(p, lambda x: x),
        methods=("pdf", "cdf"),
    ),
    _of_density(
        fnp.asymptotic_risk,
        "1/x",
        lambda p: fnp.asymptotic_risk(p, 100),
        value=lambda result: result.risk,
    ),
    _of_density(
        fnp.simulated_risk,
        "1/x",
        lambda p: fnp.simulated_risk(fnp.kde, p, 50, n_simulations=20, rng=0),
        value=lambda result: result.risk,
        tolerance=0.7,
    ),
]


def each_call(condition=lambda call: True):
    calls = [call for call in CALLS if condition(call)]
    return pytest.mark.parametrize("call", calls, ids=[call.name for call in calls])


def assert_close(call, found, expected):
    expected = np.asarray(expected)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(found, expected, rtol=call.tolerance)
