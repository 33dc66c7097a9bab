"""A fit for each of many groups, from shuffled labels to the answer."""

from functools import partial

import numpy as np

import fastnp as fnp
from bench.case import Case, Peer, within

T = np.linspace(0.1, 0.9, 9)


def groups_of(rows):
    def data(rng, size):
        x = rng.random(size)
        labels = rng.permutation(size) // rows if rows < 20 else rng.integers(0, size // rows, size)
        return {"x": x, "y": np.sin(6 * x) + 0.3 * rng.normal(size=size), "labels": labels}

    return data


def ten_groups(rng, size):
    return groups_of(size // 10)(rng, size)


def one_huge(rng, size):
    data = groups_of(10)(rng, size)
    return data | {"labels": np.maximum(data["labels"] - int(0.09 * size), 0)}


def line(x, y, **by):
    fit = fnp.least_squares(x, y, **by)
    return np.stack([fit.coef, fit.coef_standard_error], axis=-1)[..., 1, :]


def quantile_line(x, y, covariance=None, **by):
    fit = fnp.quantile_regression(x, y, 0.9, covariance=covariance, **by)
    if covariance:
        assert np.isfinite(fit.coef_standard_error).all()
    return fit.coef


def spline(x, y, **by):
    return fnp.least_squares(x, y, basis=fnp.BSpline(), **by).predict(T)


def quantile_curve(x, y, **by):
    return fnp.quantile_regression(x, y, 0.9, basis=fnp.BSpline(), **by).predict(T)


def grouped(fit):
    return lambda x, y, labels: fit(x, y, by=labels)


def looped(fit):
    def run(x, y, labels):
        order = np.argsort(labels, kind="stable")
        each = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
        return [fit(x[rows], y[rows]) for rows in each]

    return Peer("a loop over fastnp", run, within(1e-5), slow=True)


def by_label(x, y, labels, expression):
    import polars

    frame = polars.DataFrame({"x": x, "y": y, "label": labels})
    return frame.group_by("label").agg(expression.alias("fit")).sort("label")["fit"]


def polars_ds(x, y, labels):
    """The coefficients alone: its report with standard errors takes seven times as long."""
    import polars_ds

    return by_label(x, y, labels, polars_ds.lin_reg("x", target="y", add_bias=True)).list.first()


def polars_statistics(x, y, labels):
    import polars_statistics

    fits = by_label(x, y, labels, polars_statistics.quantile("y", "x", tau=0.9)).struct
    return np.c_[fits.field("intercept"), fits.field("coefficients").list.first()]


def same_slopes(ours, theirs):
    within(1e-9)(ours[:, 0], theirs)


CASES = [
    Case(
        "grouped_lines",
        "Linear fit with standard errors, 10⁴ groups of 100",
        groups_of(100),
        10**6,
        10**4,
        grouped(line),
        [Peer("polars-ds", polars_ds, same_slopes)],
        5,
    ),
    *(
        Case(f"grouped_lines_{name}", f"Linear fit, {title}", data, size, 2000, grouped(line),
             [looped(line)], 1)
        for name, title, data, size in [
            ("tiny", "10⁵ groups of 5", groups_of(5), 5 * 10**5),
            ("huge", "10 groups of 10⁶", ten_groups, 10**7),
            ("uneven", "one group of 9 × 10⁵ among 10⁴ of 10", one_huge, 10**6),
        ]
    ),
    *(
        Case(f"grouped_quantile_{name}", f"Quantile line {title}, 10⁴ groups of 100",
             groups_of(100), 10**6, 10**4, grouped(partial(quantile_line, covariance=covariance)),
             [Peer("polars-statistics", polars_statistics)], target)
        for name, title, covariance, target in [
            ("lines", "without errors", None, 4),
            ("errors", "with errors", "sandwich", 2),
        ]
    ),
    Case("grouped_splines", "Penalised spline, automatic strength, 10⁴ groups of 100",
         groups_of(100), 10**6, 2 * 10**4, grouped(spline), [looped(spline)], 8),
    Case("grouped_quantile_curves", "Automatic quantile curve, 10³ groups of 100",
         groups_of(100), 10**5, 1000, grouped(quantile_curve), [looped(quantile_curve)], 30),
]  # fmt: skip
