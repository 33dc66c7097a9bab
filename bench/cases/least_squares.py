"""Least squares: linear, on penalised B-splines, and the smoothing spline."""

import numpy as np

import fastnp as fnp
from bench.case import Case, Peer, within

T = np.linspace(0.02, 0.98, 49)
R_QUERIES = "seq(0.02, 0.98, length.out = 49)"
# Peers choose their strengths by other rules or on other knots, so they agree only this well.
SAME_CURVE = within(0.04)


def wave(rng, size):
    x = rng.random(size)
    return {"x": x, "y": np.sin(12 * x) + 0.3 * rng.normal(size=size)}


def table(rng, size):
    x = rng.normal(size=(size, 10))
    return {"x": x, "y": 1 + x @ np.arange(10.0) + rng.normal(size=size)}


def spaced_wave(rng, size):
    """SciPy's smoothing spline fails on knots that nearly coincide."""
    x = (np.arange(size) + 0.5 * rng.random(size)) / size
    return {"x": x, "y": np.sin(12 * x) + 0.3 * rng.normal(size=size)}


def smoothing_spline(rule):
    def run(x, y):
        basis = fnp.BSpline(knots=np.unique(x))
        return fnp.least_squares(x, y, basis=basis, penalty=fnp.Roughness(rule)).predict(T)

    return run


def scikit_lasso(x, y):
    from sklearn.linear_model import Lasso

    fit = Lasso(0.5, precompute=True, tol=1e-10).fit(x, y)
    return np.r_[fit.intercept_, fit.coef_]


def few_signals(rng, size):
    x = rng.normal(size=(size, 2 * size))
    return {"x": x, "y": x[:, :10] @ np.linspace(0.5, 2, 10) + rng.normal(size=size)}


def few_causes(rng, size):
    """Many columns that measure five causes, with ten more rows to predict."""
    causes = rng.normal(size=(size + 10, 5))
    x = causes @ rng.normal(size=(5, 60 * size)) + rng.normal(size=(size + 10, 60 * size))
    y = causes[:size].sum(axis=1) + 0.1 * rng.normal(size=size)
    return {"x": x[:size], "y": y, "queries": x[size:]}


def scikit_lasso_cv(x, y):
    from sklearn.linear_model import LassoCV

    return LassoCV().fit(x, y).predict(x)


def scikit_ridge_cv(x, y, queries):
    from sklearn.linear_model import RidgeCV

    return RidgeCV().fit(x, y).predict(queries)


def with_errors(x, y):
    fit = fnp.least_squares(x, y)
    return np.r_[fit.coef, fit.coef_standard_error]


def statsmodels_fit(x, y):
    from statsmodels.regression.linear_model import OLS

    fit = OLS(y, np.c_[np.ones(len(x)), x]).fit()
    return np.r_[fit.params, fit.bse]


def pygam(x, y):
    from pygam import LinearGAM, s

    return LinearGAM(s(0, n_splines=40)).gridsearch(x[:, None], y, progress=False).predict(T)


def scipy_spline(x, y):
    from scipy.interpolate import make_smoothing_spline

    # Its search for a strength has fixed limits, which suit knots about 1 apart.
    return make_smoothing_spline(x * x.size / 100, y)(T * x.size / 100)


def mgcv(function, options):
    return (
        f"predict(mgcv::{function}(y ~ s(x, bs = 'bs', k = 40), {options}),"
        f" data.frame(x = {R_QUERIES}))"
    )


def splines(size, title, peers):
    return Case(
        f"penalised_splines_{size}",
        f"40 penalised B-splines, automatic strength, n = {title}",
        wave,
        size,
        5000,
        lambda x, y: fnp.least_squares(x, y, basis=fnp.BSpline(40)).predict(T),
        [Peer("R mgcv::bam", mgcv("bam", "discrete = TRUE"), SAME_CURVE), *peers],
        target=50,
    )


GAM = mgcv("gam", "method = 'GCV.Cp'")
# R's own upper limit on the strength is too low for so many knots.
SMOOTH_SPLINE = (
    "predict(smooth.spline(x, y, all.knots = TRUE, keep.data = FALSE,"
    f" control.spar = list(high = 2.5)), {R_QUERIES})$y"
)

CASES = [
    splines(10**4, "10⁴", [Peer("R mgcv::gam", GAM, SAME_CURVE), Peer("pyGAM", pygam, SAME_CURVE)]),
    splines(
        10**6,
        "10⁶",
        [
            Peer("R mgcv::gam", GAM, SAME_CURVE, slow=True),
            Peer("pyGAM", pygam, SAME_CURVE, slow=True),
        ],
    ),
    *(
        Case(
            f"smoothing_spline_{rule}",
            f"Smoothing spline, 10⁴ knots, strength by {rule.upper()}",
            spaced_wave,
            10**4,
            1000,
            smoothing_spline(rule),
            [
                Peer("R smooth.spline", SMOOTH_SPLINE, SAME_CURVE),
                Peer("SciPy", scipy_spline, SAME_CURVE, slow=True),
            ],
        )
        for rule in ("reml", "gcv")
    ),
    Case(
        "linear_fit",
        "Linear fit with standard errors, 10⁶ × 10",
        table,
        10**6,
        2000,
        lambda x, y: fnp.least_squares(x, y).coef,
        [Peer("NumPy lstsq", lambda x, y: np.linalg.lstsq(np.c_[np.ones(len(x)), x], y)[0])],
        target=5,
    ),
    Case(
        "linear_fit_small",
        "Linear fit with standard errors, 100 × 10",
        table,
        100,
        100,
        with_errors,
        [Peer("statsmodels", statsmodels_fit)],
    ),
    Case(
        "lasso_fit",
        "Lasso with standard errors, 10⁵ × 10",
        table,
        10**5,
        2000,
        lambda x, y: fnp.least_squares(x, y, penalty=fnp.Lasso(float(len(y)))).coef,
        [Peer("scikit-learn", scikit_lasso)],
    ),
    Case(
        "lasso_wide",
        "Lasso, automatic strength, 500 × 1,000",
        few_signals,
        500,
        200,
        lambda x, y: fnp.least_squares(x, y, penalty=fnp.Lasso()).predict(x),
        [Peer("scikit-learn LassoCV", scikit_lasso_cv, SAME_CURVE)],
    ),
    Case(
        "ridge_wide",
        "Ridge, automatic strength, 50 × 3,000",
        few_causes,
        50,
        50,
        lambda x, y, queries: fnp.least_squares(x, y, penalty=fnp.Ridge()).predict(queries),
        [Peer("scikit-learn RidgeCV", scikit_ridge_cv, SAME_CURVE)],
        target=1,
    ),
]
