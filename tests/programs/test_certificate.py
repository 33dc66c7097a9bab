import numpy as np
import pytest

from fastnp._programs.certificate import prove
from fastnp._programs.rows import Subproblem, constraints

MULTIPLIERS = np.tile([-0.5, 0.0, 0.5], 2)


def proof_of_medians(step, values=MULTIPLIERS, joint=False):
    """Two curves, each the median of 1, 2 and 4."""
    rows = constraints(np.ones((3, 1)), np.array([1.0, 2, 4]))[0]
    rows = rows._replace(lower=np.full(3, -0.5), upper=np.full(3, 0.5)).repeated(np.arange(2), 1)
    zeros = np.zeros((2, 1))
    problem = Subproblem(rows, zeros, zeros, np.ones(2, dtype=bool), joint)
    return prove(problem, np.array(step, float)[:, None], values)


def test_the_gap_is_the_loss_above_the_optimum():
    proof = proof_of_medians([2, 3])
    np.testing.assert_allclose(proof.gap, [0, 0.5], atol=1e-12)
    assert proof.holds.tolist() == [True, False]
    np.testing.assert_allclose(proof_of_medians([1.5, 3], joint=True).gap, [0.75, 0.75])


def test_multipliers_out_of_balance_prove_nothing():
    values = MULTIPLIERS + np.eye(6)[1] * 1e-6
    assert proof_of_medians([2, 2], values).holds.tolist() == [False, True]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_point_that_is_not_finite_proves_nothing(bad):
    with np.errstate(all="ignore"):
        assert not proof_of_medians([2, bad]).holds[1]
        assert not proof_of_medians([2, 2], np.r_[MULTIPLIERS[:5], bad]).holds[1]
