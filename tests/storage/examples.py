"""A small result of every kind, with every basis, penalty, covariance and type of data."""

import datetime
import functools
import warnings
import zoneinfo
from typing import Any, NamedTuple

import dask.array
import numpy as np
import pandas as pd
import polars as pl
import scipy.signal
import scipy.sparse
import scipy.stats

import fastnp as fnp
from fastnp import sklearn as estimators
from fastnp.sklearn import KernelDensity

PARIS = zoneinfo.ZoneInfo("Europe/Paris")
DAY = np.timedelta64(1, "D")
SMALL = fnp.BSpline(6)


class Example(NamedTuple):
    """`t` holds points to ask it about."""

    fit: Any
    t: Any = None


def table(n=120, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(1, 4, (2, n))
    hours = rng.integers(0, 90 * 24, n) * np.timedelta64(1, "h")
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "ward": pd.Categorical(rng.choice(["b", "a", "c"], n), ["c", "b", "a"]),
            "site": rng.integers(0, 8, n),
            "when": pd.Series(np.datetime64("2024-03-01T00", "us") + hours)
            .dt.tz_localize("UTC")
            .dt.tz_convert(PARIS),
            "wait": pd.to_timedelta(rng.integers(1, 10**13, n), "ns"),
            "w": rng.uniform(0.5, 2, n),
            "count": rng.integers(1, 4, n),
            "y": np.sin(2 * x) + z / 2 + 0.3 * rng.normal(size=n),
        }
    )


D = table()
# Rows within the data, and rows beyond it.
T = pd.concat([D[:3], D[3:5].assign(x=[0.5, 4.5], z=[4.2, 0.9])])
WITH_GAP = D.assign(x=D.x.mask(D.index == 7))
RNG = np.random.default_rng(1)
WIDE = RNG.normal(size=(12, 110))
SPARSE = scipy.sparse.csr_array(WIDE * (RNG.random(WIDE.shape) < 0.2))
WIDE_Y = WIDE[:, 0] + 0.1 * RNG.normal(size=12)
LEVELS = table(330, 2).assign(shop=np.arange(330) % 110, size=lambda d: np.sin(d.shop))
MANY_KNOTS = fnp.BSpline(knots=np.linspace(1, 4, 402), degree=1)
RANDOM_SHOP = {
    "basis": fnp.Additive(shop=fnp.Categorical(), x=fnp.Linear(), size=fnp.Linear()),
    "penalty": {"shop": fnp.Ridge(2.0)},
}
MIXED = fnp.Additive(
    x=SMALL, ward=fnp.Categorical(), z=fnp.Linear(), when=fnp.Fourier(3, period=7 * DAY)
)
SERIES = np.arange(150.0)
DRIFTING = np.sin(SERIES / 30) + scipy.signal.lfilter([0.1], [1, -0.8], RNG.normal(size=150))
CHUNKED = np.linspace(0, 1, 200_000)
SKEWED = RNG.lognormal(0, 1.5, 300)


def on(columns, function, *given, y="y", data=D, **options):
    """A fit of `y` on some columns of the table."""
    return lambda: Example(function(data[columns], data[y], *given, **options), T[columns])


def of(columns, function, *given, data=D, **options):
    """A distribution of some columns."""
    return lambda: Example(function(data[columns], *given, **options), T[columns])


def bare(function, x, y, t, *given, **options):
    return lambda: Example(function(x, y, *given, **options), t)


def shops(**options):
    return bare(fnp.least_squares, LEVELS, LEVELS.y, LEVELS[:4], **options)


def alone(function, *given, **options):
    return lambda: Example(function(*given, **options))


def resampled(*given, **options):
    return alone(fnp.bootstrap, *given, n_resamples=30, rng=0, **options)


def fitted(estimator, columns):
    y = None if isinstance(estimator, KernelDensity) else D.y
    return lambda: Example(estimator.fit(D[columns], y), T[columns])


ls, qr, XZ = fnp.least_squares, fnp.quantile_regression, ["x", "z"]
MAKERS = {
    "ecdf": lambda: Example(fnp.ecdf([3, 1, np.inf, 1]), [0, 1, 3.5]),
    "ecdf_weights": of("x", fnp.ecdf, data=D.astype({"x": "f4"}), weights=D.w.astype("f4")),
    "ecdf_clusters": of(
        "when", fnp.ecdf, clusters=D.site, weights=D["count"], weight_type="frequency"
    ),
    "ecdf_nanoseconds": of("wait", fnp.ecdf),
    "histogram": of("x", fnp.histogram, 5, range=(1.5, 3.5)),
    "histogram_weights": of("x", fnp.histogram, [1, 2, 3, np.inf], weights=D.w),
    "histogram_joint": of(["x", "when"], fnp.histogram, 3, scale=("log", "linear")),
    "histogram_empty": lambda: Example(fnp.histogram([], [0, 1]), [0.5]),
    "histogram_polars": lambda: Example(
        fnp.histogram(pl.Series("x", D.x.to_numpy(), pl.Float32)), [2.0]
    ),
    "kde": of("x", fnp.kde),
    "kde_bounds": of(
        "x", fnp.kde, 0.2, kernel="biweight", bounds=(1, None), scale="log", weights=D.w
    ),
    "kde_flat": of("x", fnp.kde, 50.0, bounds=(1, 4)),
    "kde_period": of("when", fnp.kde, period=DAY),
    "kde_durations": of("wait", fnp.kde, "scott", weights=D["count"], weight_type="frequency"),
    "kde_chunks": lambda: Example(
        fnp.kde(
            dask.array.from_array(CHUNKED, 100_000),
            1.0,
            weights=dask.array.from_array(CHUNKED + 1, 100_000),
        ),
        [0.5],
    ),
    "kde_joint": of(["x", "when"], fnp.kde, "scott", bounds=[(1, 4), None]),
    "kde_matrix": of(XZ, fnp.kde, [[0.2, 0.05], [0.05, 0.1]], weights=D.w),
    "kde_torus": of(XZ, fnp.kde, 0.3, period=(3, None)),
    "kernel_regression": on("x", fnp.kernel_regression, data=WITH_GAP, degree=1, nan_policy="omit"),
    "kernel_regression_dates": on("x", fnp.kernel_regression, 0.4, y="when", weights=D.w),
    "kernel_regression_period": on(
        "when", fnp.kernel_regression, np.timedelta64(3, "h"), period=DAY
    ),
    "kernel_regression_matrix": on(
        XZ, fnp.kernel_regression, [[0.3, 0.05], [0.05, 0.3]], weights=D.w, weight_type="precision"
    ),
    "line": bare(ls, D.x.to_numpy(), D.y.to_numpy(), [0.0, 2.0]),
    "line_mean_only": bare(ls, np.empty((5, 0)), D.y[:5].to_numpy(), np.empty((2, 0))),
    "line_aliased": on(["x", "z", "w"], ls, data=D.assign(w=D.x + D.z), covariance="sandwich"),
    "line_origin": on(XZ, ls, y="wait", basis=fnp.Linear(False), weights=D.w),
    "line_factors": on(["x", "ward", "when"], ls, clusters=D.site),
    "line_cell_means": on(
        ["x", "ward"], ls, basis=fnp.Linear(False), clusters=D.site, covariance="cr1"
    ),
    "line_lasso": on(["x", "z", "ward"], ls, penalty=fnp.Lasso(20.0, True)),
    "line_quadratic": on(XZ, ls, penalty=fnp.Quadratic(np.diag([0, 1.0, 2]), 3.0)),
    "spline": on("x", ls, basis=fnp.BSpline()),
    "spline_chosen": on("x", ls, basis=SMALL, covariance="sandwich"),
    "spline_free": on(
        "x", ls, basis=fnp.BSpline(5, degree=1, extrapolate="constant"), penalty=None
    ),
    "spline_dates": on(
        "when", ls, basis=fnp.BSpline(6, period=7 * DAY), penalty=fnp.Roughness(df=3)
    ),
    "spline_shape": on("z", ls, basis=SMALL, shape="increasing"),
    "spline_variation": on("x", ls, basis=SMALL, penalty=fnp.TotalVariation(bound=4.0)),
    "spline_departures": on("x", ls, basis=SMALL, penalty=fnp.Lasso(1.0)),
    "spline_sandwich": on(
        "x", ls, basis=MANY_KNOTS, penalty=fnp.Roughness(0.1, order=1), weights=D.w
    ),
    "spline_serial": bare(ls, SERIES, DRIFTING, [3.0, 160], basis=fnp.BSpline()),
    "spline_varying": bare(
        ls, SKEWED, np.log(SKEWED) + 0.1 * RNG.normal(size=300), [0.1, 500], basis=fnp.BSpline()
    ),
    "spline_spread": on(
        "x", ls, data=D.assign(y=D.y * D.x**3 * RNG.normal(size=120)), basis=fnp.BSpline()
    ),
    "cosines": on("x", ls, basis=fnp.Fourier(6), penalty=fnp.Ridge(0.5)),
    "polynomials": on("x", ls, basis=fnp.Legendre(4), penalty=None),
    "factor": on(
        "site", ls, basis=fnp.Categorical([7, 6, 5, 4, 3, 2, 1, 0, 9]), penalty=fnp.Ridge()
    ),
    "sum": on(list(D), ls, basis=MIXED),
    "sum_twice": on(
        ["site"],
        ls,
        basis=fnp.Additive(site=(fnp.Linear(), fnp.Categorical())),
        penalty=fnp.Ridge(1.0),
    ),
    "tensor": on(XZ, ls, basis=fnp.Tensor(fnp.BSpline(4), fnp.Legendre(3))),
    "tensor_levels": on(
        ["x", "z", "ward"],
        ls,
        basis=fnp.Additive(fnp.Tensor(x=SMALL, ward=fnp.Categorical()), z=fnp.Linear()),
    ),
    "levels": shops(**RANDOM_SHOP),
    "levels_sandwich": shops(**RANDOM_SHOP, weights=LEVELS.w),
    "levels_clusters": shops(**RANDOM_SHOP, clusters=LEVELS.site),
    "wide": bare(ls, WIDE, WIDE_Y, WIDE[:2] + 0.5, penalty=fnp.Ridge(5.0)),
    "wide_sparse": bare(
        ls, SPARSE, WIDE_Y, SPARSE[:2] * 2, penalty=fnp.Ridge(1.0), covariance="sandwich"
    ),
    "wide_lasso": bare(
        ls, WIDE, WIDE_Y, WIDE[:2] + 0.5, penalty=fnp.Lasso(2.0), covariance="sandwich"
    ),
    "posterior": on("x", fnp.bayesian_regression, basis=SMALL),
    "posterior_wide": bare(
        fnp.bayesian_regression, WIDE, WIDE_Y, WIDE[:2] + 0.5, penalty=fnp.Ridge(5.0), sigma=0.1
    ),
    "quantile": on(["x", "ward"], qr, 0.8, weights=D.w),
    "quantile_kernel": on(XZ, qr, [0.25, 0.75], covariance="kernel", noncrossing=False),
    "quantile_clusters": on("x", qr, [0.75, 0.25], y="when", clusters=D.site),
    "quantile_resampled": on("x", qr, [0.3, 0.6], covariance="bootstrap", n_resamples=20, rng=0),
    "quantile_curve": on("x", qr, 0.5, basis=fnp.BSpline()),
    "quantile_curves": on("x", qr, [0.1, 0.5, 0.9], basis=SMALL),
    "quantile_kinks": on("x", qr, [0.3, 0.7], basis=SMALL, penalty=fnp.TotalVariation(0.1)),
    "quantile_pooled_only": on("x", qr, [0.3, 0.7], basis=SMALL, covariance=None),
    "quantile_no_errors": on(
        XZ, qr, [0.4, 0.6], basis=SMALL, penalty=fnp.Roughness(0.1), covariance=None
    ),
    "quantile_wide": bare(qr, SPARSE, WIDE_Y, SPARSE[:2] * 2, 0.5, penalty=fnp.Lasso(0.5)),
    "quantile_posterior": on("x", fnp.bayesian_quantile_regression, 0.7, n_draws=20, rng=0),
    "quantile_posterior_raw": on(
        "x", fnp.bayesian_quantile_regression, basis=SMALL, n_draws=10, calibrate=False, rng=0
    ),
    "bootstrap": resampled(D.x, "var", studentize=True, block_length=4),
    "bootstrap_arms": resampled(
        D[XZ].assign(z=D.z > 3), groups=D.ward, control="a", contrast="ratio", weights=D.w
    ),
    "bootstrap_times": resampled(D[["count", "when"]], "quantile", q=[0.2, 0.8]),
    "bootstrap_rate": resampled(D.z > 3, clusters=D.site),
    "bootstrap_sampler": resampled(D[XZ], lambda d: d.mean(), sampler=lambda d, r: d * r.random()),
    "groups_bootstrap": resampled(D.y, by=D.ward),
    "groups_bootstrap_arms": resampled(D[XZ], groups=D.ward, control="a", by=D.site > 3),
    "permutation": alone(fnp.permutation_test, (D.x[:4], D.z[:3]), alternative="less"),
    "permutation_arms": alone(
        fnp.permutation_test,
        D[XZ],
        "quantile",
        q=[0.2, 0.8],
        groups=D.ward,
        control="a",
        n_resamples=30,
        rng=0,
    ),
    "permutation_times": alone(
        fnp.permutation_test, D[["x", "when"]], groups=D.site > 3, n_resamples=30, rng=0
    ),
    "simulated_risk": alone(
        fnp.simulated_risk,
        lambda x: fnp.histogram(x, 2, range=(0, 1)),
        scipy.stats.uniform(),
        20,
        n_simulations=3,
        rng=0,
    ),
    "asymptotic_risk": alone(fnp.asymptotic_risk, scipy.stats.norm(), 100),
    "groups_ecdf": of("x", fnp.ecdf, by=D[["ward", "count"]]),
    "groups_histogram": of("x", fnp.histogram, 4, by=pd.cut(D.z, 2)),
    "groups_kde": of("x", fnp.kde, by=D.when.dt.normalize().dt.tz_localize(None).dt.to_period("M")),
    "groups_permutation": alone(
        fnp.permutation_test, D.wait, groups=D.site > 3, by=D.ward, n_resamples=20, rng=0
    ),
    "groups_kernel": on("x", fnp.kernel_regression, 0.5, by=D.site > 3),
    "groups_lines": on(XZ, ls, by=D.site),
    "groups_splines": on(
        ["x", "ward"],
        ls,
        basis=SMALL,
        by=[datetime.date(2024, 1, 1 + (j % 2 if j else 2)) for j in range(120)],
    ),
    "groups_quantiles": on("x", qr, [0.3, 0.7], by=D.ward),
    "estimator_density": fitted(KernelDensity(0.3, bounds=(1, None)), ["x"]),
    "estimator_kernel": fitted(estimators.KernelRegressor(np.array([0.4, 0.5]), degree=1), XZ),
    "estimator_mean": fitted(
        estimators.LeastSquaresRegressor(MIXED, penalty={"x": fnp.Roughness(0.1), "when": None}),
        ["x", "z", "ward", "when"],
    ),
    "estimator_quantile": fitted(estimators.QuantileRegressor((0.2, 0.8), penalty=None, rng=3), XZ),
    "estimator_unfitted": alone(
        estimators.LeastSquaresRegressor, fnp.Legendre(3), shape=["convex"]
    ),
    "basis": alone(
        fnp.BSpline, knots=np.arange("2024-01", "2024-05", dtype="M8[M]").astype("M8[D]")
    ),
    "penalty": alone(fnp.Lasso, bound=3, standardize=True),
}


@functools.cache
def example(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # aliased columns, and a group that fails
        return MAKERS[name]()
