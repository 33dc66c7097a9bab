"""The size and power of 5% tests of terms, beside mgcv's on the same data."""

import numpy as np

import fastnp as fnp
from bench.judge.markdown import table

N, SAMPLES = 200, 1000
SMOOTH, FACTOR = fnp.BSpline(), fnp.Categorical()
# Each test: its basis and penalty, the term and hypothesis, mgcv's formula, and a unit of signal.
# Column 0 always has an effect. Column 1 is correlated with it, and column 3 has ten levels.
TESTS = {
    "A smooth is zero": (
        fnp.Additive(x0=SMOOTH, x1=SMOOTH), "auto", "x1", "zero", "s(x1)",
        lambda x: 0.3 * np.sin(7 * x[:, 1]),
    ),
    "A smooth is linear": (
        fnp.Additive(x0=SMOOTH, x1=SMOOTH), "auto", "x1", "linear", "x1 + s(x1, m = c(2, 0))",
        lambda x: 0.35 * np.sin(7 * x[:, 1]),
    ),
    "A surface is zero": (
        fnp.Additive(fnp.Tensor(x1=SMOOTH, x2=SMOOTH), x0=SMOOTH), "auto", "x1:x2", "zero",
        "te(x1, x2)", lambda x: 0.6 * np.sin(4 * x[:, 1]) * np.cos(3 * x[:, 2]),
    ),
    "A random effect is zero": (
        fnp.Additive(x0=SMOOTH, x3=FACTOR), {"x3": fnp.Ridge()}, "x3", "zero", "s(x3, bs = 're')",
        lambda x: 0.35 * np.sin(2 * x[:, 3]),
    ),
}  # fmt: skip
IN_R = """
d <- data.frame(y = y, x0 = x[, 1], x1 = x[, 2], x2 = x[, 3], x3 = factor(x[, 4]))
summary(mgcv::gam(y ~ s(x0) + {}, data = d, method = "REML"))$s.table[2, 4]
"""


def draw(rng, against, signal):
    x = np.c_[rng.random((N, 3)), rng.integers(10, size=N)]
    x[:, 1] = 0.7 * x[:, 1] + 0.3 * x[:, 0]
    y = np.sin(5 * x[:, 0]) + (against == "linear") * x[:, 1] + signal(x)
    return x, y + rng.normal(size=N)


def rejections(test, signal, samples, session):
    basis, penalty, term, against, formula, _ = test
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(samples):
        x, y = draw(rng, against, signal)
        columns = {f"x{j}": column for j, column in enumerate(x.T)}
        fit = fnp.least_squares(columns, y, basis=basis, penalty=penalty)
        peer = np.nan
        if session is not None:
            session.prepare(IN_R.format(formula), {"x": x, "y": y})()
            (peer,) = session.answer()
        pvalues.append((fit.test(term, against=against).pvalue, peer))
    return np.where(np.isnan(pvalues), np.nan, np.less(pvalues, 0.05)).mean(axis=0)


def tables(effort, half, r):
    rows = []
    for name, test in TESTS.items():
        signals = lambda x: 0, test[-1]
        shares = [rejections(test, signal, round(SAMPLES * effort), r) for signal in signals]
        rows.append([name, *(f"{share:.1%}" for share in np.ravel(shares))])
    return table(["Hypothesis", "Size", "mgcv's size", "Power", "mgcv's power"], rows)
