"""The optimum of data and other rows together, by rounds of sampling.

A pilot and some Newton steps come first. Each round then solves a sample roughly, and moves the
curves there. Once the rows that change sides were all but certain to be drawn, the sample is solved
exactly, and every other row is checked. If rounds fail, samples grow until they hold all the data.
"""

from __future__ import annotations

import numpy as np

from fastnp._core.errors import ConvergenceError
from fastnp._programs.certificate import (
    TOLERANCE,
    Proof,
    pooled,
    settle_linear,
    settle_quadratic,
    softness_floor,
)
from fastnp._programs.interior import interior_point
from fastnp._programs.newton import approach
from fastnp._programs.rows import Optimum, Point, Rows, reach_of, stack
from fastnp._programs.screening import Data, Screen
from fastnp._types import Bools, Floats, Ints

# Where the interior point stops: just short of a vertex, or far enough on to tell tied rows apart.
_ROUGH, _TIGHT = 1e-3, 1e-9
# Where it starts, at the least, if the optimum may be far off.
_COLD_MU = 1e-3
# A sample is solved exactly once its step is expected to cross fewer undrawn rows than this.
_FEW_MISSED = 0.5
# Where rows tie, a sample can leave a coefficient almost free. It then moves by this share of a
# long step at most.
_TIED_STEP = 0.3
_PATIENT_ROUNDS = 12
_WHOLE_ROUNDS = 5


def minimise(
    data: Data, others: Rows, start: Floats, *, joint: bool, warm: bool, exact: bool
) -> Optimum:
    """Minimise the cost of the data and the `others`, from coefficients `start`.

    Unless `joint`, no row spans two curves. `warm` says that `start` is near the optimum. Unless
    `exact`, the answer is only close, and its gap is NaN.
    """
    coef = start.copy()
    screen = Screen(data, coef.shape[1])
    pending = np.ones(len(coef), dtype=bool)
    if not screen.whole:
        _start_on_pilot(screen, data, others, coef, _parts(pending, joint), warm)
        if not warm:
            approach(screen, data, others, coef, _parts(pending, joint))

    values = np.zeros(others.size)
    loss, objective, gap = np.zeros((3, len(coef)))
    rounds = whole_rounds = 0
    while pending.any():
        whole = screen.whole
        rounds, whole_rounds = rounds + 1, whole_rounds + whole
        if whole_rounds > _WHOLE_ROUNDS:
            raise ConvergenceError(
                "the optimum could not be certified; x, y, weights or the penalty span too many "
                "orders of magnitude, so rescale or clip their extreme values"
            )
        proof, ready, own = _round(screen, others, coef, pending, joint, exact)
        curves, parts = np.flatnonzero(ready), _parts(pending, joint)
        if curves.size:
            values[own] = proof.point.values[proof.point.values.size - own.size :]
            found, excess = screen.check(coef, curves, whole)
            costs = values * (others.around(coef).gain - others.softness * values / 2)
            total = pooled(found + np.bincount(others.curve, costs, len(coef)), parts)
            excess = pooled(excess, parts)
            # Outliers in y swell the objective, and must not loosen the proof.
            size = np.minimum(total, pooled(data.y.size * reach_of(coef), parts))
            done = ready & (proof.holds & (excess <= TOLERANCE * np.maximum(size, 0)) | (not exact))
            relative = (proof.gap + excess) / np.maximum(total, 1e-300) + proof.imbalance
            loss[done], objective[done], gap[done] = found[done], total[done], relative[done]
            failed = np.flatnonzero(ready & ~done)
            screen.lessen_jitter(failed, (proof.gap + excess)[failed])
            pending &= ~done
        if rounds >= _PATIENT_ROUNDS:
            screen.widen(pending)
    total = objective.max() if joint else objective.sum()
    return Optimum(coef, values, loss, float(total), float(gap.max()) if exact else np.nan)


def _parts(curves: Bools, joint: bool) -> Ints:
    return np.array([[0, curves.size]]) if joint else np.flatnonzero(curves)[:, None] + np.arange(2)


def _start_on_pilot(
    screen: Screen, data: Data, others: Rows, coef: Floats, parts: Ints, warm: bool
) -> None:
    """Unless `warm`, move `coef` to the optimum of a pilot. Tell the screen what is seen there."""
    pilot = screen.pilot(coef, warm)
    residuals = pilot.gain
    if not warm and pilot.size:
        weaker = others.around(coef).weighted(pilot.size / (len(coef) * data.y.size))
        point, _ = interior_point(
            stack([pilot, weaker]), np.zeros_like(coef), parts, reach_of(coef), accuracy=_TIGHT,
            least_mu=_COLD_MU, softness=softness_floor(others),
            lucky=np.ones(pilot.size, dtype=bool),
        )  # fmt: skip
        coef += point.step
        residuals = point.residuals[: pilot.size]
    screen.calibrate(pilot, residuals, coef.shape[1])


def _round(
    screen: Screen, others: Rows, coef: Floats, pending: Bools, joint: bool, exact: bool
) -> tuple[Proof, Bools, Ints]:
    """Move `coef`. Give a proof on the sample, the curves that it is for, and their other rows."""
    whole, quadratic = screen.whole, others.softness.any()
    sample = screen.draw(coef, np.flatnonzero(pending))
    own = np.flatnonzero(pending[others.curve])
    fixed = (others if own.size == others.size else others.take(own)).around(coef)
    model, parts = stack([sample.model, fixed]), _parts(pending, joint)
    point = Point(np.zeros_like(coef), np.zeros(model.size), model.gain)
    moved = ready = pending & whole
    if model.size and not (whole and quadratic and exact):
        lucky = None if whole else sample.stands_for > 1
        rough = _ROUGH / len(coef) if joint else _ROUGH  # one curve in doubt holds up all the rest
        point, reached = interior_point(
            model, sample.linear, parts, reach_of(coef),
            accuracy=_TIGHT if whole and exact else rough,
            least_mu=_COLD_MU * whole, softness=softness_floor(others), lucky=lucky,
        )  # fmt: skip
    if model.size and not whole:
        moved = pending.copy()
        moved[pending] = reached
        unlucky = screen.follow(moved, sample, point.residuals[: sample.rows.size])
        ready = moved & (pooled(unlucky, parts) < _FEW_MISSED)
    if (moved != pending).any():
        screen.widen(pending & ~moved)

    step = np.where(moved[:, None], point.step, 0.0)
    chosen = np.flatnonzero(ready[model.curve])
    point = Point(
        np.where(ready[:, None], step, 0.0), point.values[chosen], point.residuals[chosen]
    )
    proof = Proof(point, np.zeros(len(coef)), np.zeros(len(coef)), ready)
    if ready.any() and exact:
        rows, parts = stack([sample.rows, fixed]), _parts(ready, joint)
        rows = rows if chosen.size == rows.size else rows.take(chosen)
        linear = sample.linear * ready[:, None]
        if quadratic:
            proof = settle_quadratic(rows, linear, parts, coef)
        else:
            proof = settle_linear(rows, linear, parts, coef, point)
            if whole and own.size and not proof.holds.all():
                # Nearly parallel constraints can leave HiGHS no sound vertex. This needs none.
                inner = settle_quadratic(rows, linear, parts, coef)
                near = np.abs(inner.point.step - point.step).max() < reach_of(coef).max()
                proof = inner if near and inner.holds.all() else proof
        step[ready] = proof.point.step[ready]
        if not proof.holds.all():
            screen.widen(~proof.holds)
    if screen.tied:
        longest = np.where(ready, np.inf, _TIED_STEP * reach_of(coef))[:, None]
        step = step.clip(-longest, longest)
    coef += step
    return proof, ready, own[ready[fixed.curve]]
