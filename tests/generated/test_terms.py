"""Models of named terms on generated tables, with a factor beside their columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastnp as fnp
from tests.generated.tables import draw_table

pytestmark = pytest.mark.filterwarnings("ignore:aliased")


def draw_model(seed, rows):
    table = draw_table(seed, rows=rows, columns=(2, 3), degenerate=False)
    levels = table.pick(1, 2, 3, 7)
    codes = table.rng.choice(levels, table.n, p=table.rng.dirichlet(np.ones(levels)))
    frame = pd.DataFrame(table.x).add_prefix("x").assign(f=[f"level {code}" for code in codes])
    first, second = (fnp.BSpline() if np.ptp(column) else fnp.Linear() for column in table.x.T[:2])
    factor = fnp.Categorical()
    basis, penalty = table.pick(
        (fnp.Linear(), "auto"),
        (fnp.BSpline(), "auto"),
        (fnp.Additive(x0=first, f=factor), {"f": fnp.Ridge()}),
        (fnp.Tensor(x0=first, f=factor), "auto"),
        (fnp.Additive(fnp.Tensor(x0=first, x1=second), f=factor), "auto"),
    )
    return table, frame, {"basis": basis, "penalty": penalty}


def assert_answers_for_its_terms(fit, frame, slack):
    effects = np.array([fit.effect(term, frame).estimate for term in fit.terms])
    assert_allclose(effects.mean(axis=1), 0, atol=slack)
    assert np.ptp(fit.predict(frame) - effects.sum(axis=0)) <= slack
    assert all(-1e-6 <= df <= fit.df + 1e-6 for df in fit.term_df.values())
    assert not any(abs(fit.test(term).pvalue - 0.5) > 0.5 for term in fit.terms)
    assert fit.terms[0] in str(fit.summary()) or fit.term_df[fit.terms[0]] == 0


def test_a_mean_model_follows_order_and_beats_the_constant(seed):
    table, frame, options = draw_model(seed, (30, 1500))
    fit, rows = fnp.least_squares(frame, table.y, **options), table.rng.permutation(table.n)
    slack = 1e-3 * np.ptp(table.y) + 1e-11 * np.abs(table.y).max()
    assert np.std(table.y - fit.predict(frame)) <= np.std(table.y) + slack
    other = fnp.least_squares(frame.iloc[rows], table.y[rows], **options)
    assert_allclose(other.predict(frame), fit.predict(frame), rtol=0, atol=slack)
    assert_answers_for_its_terms(fit, frame, slack)


def test_a_quantile_model_is_certified_and_splits_the_rows(seed):
    table, frame, options = draw_model(seed, (30, 200))
    fit = fnp.quantile_regression(frame, table.y, 0.7, **options)
    slack = 1e-6 * np.ptp(table.y) + 1e-11 * np.abs(table.y).max()
    residuals = table.y - fit.predict(frame)
    assert fit.duality_gap <= 1e-9
    level, weights = 0.7, None
    if fit.pooling:  # raising the whole curve must not pay in the programme that it states
        design, (level, centre, penalty, log_scale) = fit.design_matrix(frame), fit.pooling
        weights = np.exp(-design @ log_scale)
        constant = np.linalg.lstsq(design / (units := np.abs(design).max(0) + 1), np.ones(table.n))
        pull = 2 * (penalty @ (constant[0] / units)) @ (penalty @ (fit.coef - centre))
        level -= pull / weights.sum()
    below, up_to = np.average([residuals < -slack, residuals <= slack], axis=1, weights=weights)
    assert below - 1e-4 <= level <= up_to + 1e-4
    assert_answers_for_its_terms(fit, frame, 1e3 * slack)
