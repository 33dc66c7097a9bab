"""Quantile regression. Coefficients need not be unique, so ties are checked by their loss."""

import numpy as np
from scipy import sparse

import fastnp as fnp
from bench.case import Case, Peer, within

SPLINES = 15
CLOSE = within(1e-5)  # the peers' interior points stop at a gap of 1e-6


def linear_data(columns, **more):
    def data(rng, size):
        x = rng.normal(size=(size, columns))
        y = 1 + x @ rng.normal(size=columns) + rng.normal(size=size)
        # The peers get their column of ones for nothing.
        return {"x": x, "y": y, "design": np.column_stack([np.ones(size), x]), **more}

    return data


def curve_data(curves):
    def data(rng, size):
        x = rng.random(size)
        y = np.sin(6 * x) + (0.2 + 0.5 * x) * rng.normal(size=size)
        fit = fnp.least_squares(x, y, basis=fnp.BSpline(SPLINES), penalty=None)
        design = sparse.csr_array(fit.design_matrix(x)).toarray()
        return {"x": x, "y": y, "design": design, "taus": np.arange(1, curves + 1) / (curves + 1)}

    return data


def median_fit(x, y, **_):
    return fnp.quantile_regression(x, y, covariance=None).coef


def separate_fits(x, y, taus, **_):
    return fnp.quantile_regression(x, y, taus, noncrossing=False, covariance=None).coef


def pinball_fit(design, y, **_):
    import pinball

    return pinball.get_solver("pfn").solve(design, y, 0.5).coefficients


def joint_loss(x, y, taus, **_):
    basis = fnp.BSpline(SPLINES)
    fit = fnp.quantile_regression(x, y, taus, basis=basis, penalty=None, covariance=None)
    return np.sum(fit.loss)


def whole_programme_loss(design, y, taus, **_):
    """The dual programme with every row, by HiGHS's interior point, its fastest method here."""
    from scipy.optimize import linprog

    steps = sparse.kron(np.diff(np.eye(taus.size), axis=0), sparse.eye_array(SPLINES))
    rows = sparse.vstack(
        [sparse.kron(sparse.eye_array(taus.size), sparse.csr_array(design)), steps]
    )
    gain = np.append(np.tile(y, taus.size), np.zeros(steps.shape[0]))
    lower = np.append(np.repeat(taus - 1, y.size), np.zeros(steps.shape[0]))
    upper = np.append(np.repeat(taus, y.size), np.full(steps.shape[0], np.inf))
    answer = linprog(
        -gain, A_eq=rows.T, b_eq=np.zeros(rows.shape[1]), bounds=np.column_stack([lower, upper]),
        method="highs-ipm", options={"presolve": False},
    )  # fmt: skip
    return -answer.fun


SPARSE_CONSTRAINED = """
suppressMessages(library(SparseM))
q <- length(taus); p <- ncol(design); n <- length(y)
one <- as.matrix.csr(design); count <- length(one@ra)
all <- new("matrix.csr", ra = rep(one@ra, q),
           ja = rep(one@ja, q) + rep((0:(q - 1)) * p, each = count),
           ia = c(rep(one@ia[1:n], q) + rep((0:(q - 1)) * count, each = n), q * count + 1L),
           dimension = c(n * q, p * q))
steps <- as.matrix.csr(kronecker(diff(diag(q)), diag(p)))
rhs <- c(outer(colSums(design), 1 - taus))
fit <- quantreg::rq.fit.sfnc(all, rep(y, q), steps, rep(0, nrow(steps)), rhs = rhs)
u <- y - design %*% matrix(fit$coefficients, p)
sum(u * (rep(taus, each = n) - (u < 0)))
"""


def lasso_fit(x, y, strength, **_):
    return fnp.quantile_regression(x, y, penalty=fnp.Lasso(strength), covariance=None).coef


def lasso_data(rng, size):
    data = linear_data(50, strength=size / 100)(rng, size)
    return data | {"y": data["x"][:, :5].sum(axis=1) + rng.normal(size=size)}


def sklearn_lasso(x, y, strength, **_):
    from sklearn.linear_model import QuantileRegressor

    fit = QuantileRegressor(alpha=strength / y.size, solver="highs-ipm").fit(x, y)
    return np.append(fit.intercept_, fit.coef_)


def penalised_curve(x, y, **_):
    penalty = fnp.TotalVariation(0.5)
    fit = fnp.quantile_regression(x, y, basis=fnp.BSpline(), penalty=penalty, covariance=None)
    return fit.loss


def bootstrap_error(x, y, **_):
    fit = fnp.quantile_regression(x, y, covariance="bootstrap", n_resamples=200, rng=0)
    return np.sqrt(fit.coef_covariance.diagonal()).mean()


def with_errors(x, y, **_):
    fit = fnp.quantile_regression(x, y)
    return np.append(fit.coef, np.sqrt(fit.coef_covariance.diagonal()))


def statsmodels_fit(design, y, **_):
    from statsmodels.regression.quantile_regression import QuantReg

    fit = QuantReg(y, design).fit()
    return np.append(fit.params, fit.bse)


PFN = Peer("R rq.fit.pfn", "quantreg::rq.fit.pfn(design, y, 0.5)$coefficients", CLOSE)

CASES = [
    Case(
        "quantile_tall",
        "Quantile regression, 10⁶ × 10",
        linear_data(10),
        10**6,
        20_000,
        median_fit,
        [Peer("pinball-qr pfn", pinball_fit, CLOSE), PFN],
        target=10,
    ),
    Case(
        "quantile_joint",
        "Nine non-crossing curves, n = 20,000, 15 B-splines",
        curve_data(9),
        20_000,
        500,
        joint_loss,
        [
            Peer("R rq.fit.sfnc", SPARSE_CONSTRAINED, CLOSE),
            Peer("the whole programme on HiGHS", whole_programme_loss, target=100, slow=True),
        ],
        target=20,
    ),
    Case(
        "quantile_separate",
        "19 separate quantiles, 10⁵ × 10",
        linear_data(10, taus=np.arange(1, 20) / 20),
        10**5,
        10_000,
        separate_fits,
        [
            Peer(
                "R rq.fit.pfnb", "quantreg::rq.fit.pfnb(design, y, taus)$coefficients", within(1e-3)
            )
        ],
        target=10,
    ),
    Case(
        "quantile_wide",
        "One quantile, 10⁵ × 50",
        linear_data(50),
        10**5,
        20_000,
        median_fit,
        [Peer("R conquer (approximate)", "conquer::conquer(x, y, 0.5)$coeff", within(0.02)), PFN],
        target=3,
    ),
    Case(
        "quantile_lasso",
        "Quantile lasso, 10⁴ × 50",
        lasso_data,
        10**4,
        500,
        lasso_fit,
        [
            Peer("scikit-learn", sklearn_lasso, CLOSE, slow=True),
            # quantreg's penalty rows have the check loss, which is half the absolute value.
            Peer(
                "R rq.fit.lasso",
                "quantreg::rq.fit.lasso(design, y, 0.5, c(0, rep(2 * strength, 50)))$coefficients",
                within(1e-4),
            ),
        ],
        target=5,
    ),
    Case(
        "quantile_many",
        "99 non-crossing curves, n = 2,000, 15 B-splines",
        curve_data(99),
        2000,
        100,
        joint_loss,
        [Peer("the whole programme on HiGHS", whole_programme_loss, slow=True)],
        target=20,
    ),
    Case(
        "quantile_penalised",
        "One penalised quantile curve, given strength, n = 10⁴",
        curve_data(1),
        10**4,
        2000,
        penalised_curve,
        [
            # The same penalty with a knot at every x. Its lambda is twice the strength.
            Peer(
                "R rqss",
                "suppressMessages(library(quantreg))\n"
                "sum(abs(y - fitted(suppressWarnings(rqss(y ~ qss(x, lambda = 1)))))) / 2",
                within(0.01),
            )
        ],
        target=10,
    ),
    Case(
        "quantile_bootstrap",
        "200 bootstrap quantile fits, 10⁴ × 10",
        linear_data(10),
        10**4,
        2000,
        bootstrap_error,
        [
            Peer(
                "R boot.rq pwxy",
                "start <- quantreg::rq.fit.pfn(design, y, 0.5)$coefficients\n"
                "fits <- quantreg::boot.rq(design, y, 0.5, 200, 'pwxy', coef = start)$B\n"
                "mean(apply(fits, 2, sd))",
                within(0.1),
            )
        ],
        target=3,
    ),
    Case(
        "quantile_small",
        "Quantile regression with standard errors, 1,000 × 5",
        linear_data(5),
        1000,
        1000,
        with_errors,
        [
            Peer("statsmodels", statsmodels_fit, within(0.02)),
            # The simplex method in Fortran, for comparison: within twice its time.
            Peer(
                "R rq.fit.br, with summary",
                "fit <- quantreg::rq(y ~ x, method = 'br')\n"
                "summary(fit, se = 'ker')$coefficients[, 1:2]",
                within(0.02),
                target=0.5,
            ),
        ],
        target=3,
    ),
]
