"""The rows that a programme needs: Portnoy and Koenker's (1997) preprocessing, by sampling.

Away from the curve, a row's cost is linear, so one pass adds all such rows into one linear term.
Rows near the curve are kept. Between the two, a row's inclusion probability falls as one over its
residual, and drawn rows stand in for the others (Horvitz and Thompson, 1952). The small programme
that results has the whole one's slope at the present curve, and about its curvature at every
distance from it.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastnp._core.design import DenseDesign, Design
from fastnp._core.options import require_memory
from fastnp._core.parts import sum_in_parts
from fastnp._core.standardisation import spread_rows
from fastnp._loops.programs import sweep as compiled
from fastnp._programs.rows import ROUNDING, Rows, coef_scale, compress
from fastnp._types import Bools, Floats, Ints

# The size of a sample: this many times √n or, for each coefficient, this many rows and more for
# each nanosecond that a pass spends on a row, since a larger sample saves passes.
_ROWS_ROOT, _ROWS_EACH, _ROWS_PER_WORK = 6, 27, 1.5
# The share of a sample that is drawn without regard to residuals, to see beyond gaps in y.
# Tied rows on the curve take up all the rest, so with them as many again are drawn.
_FAR_SHARE, _FAR_SHARE_TIED = 0.1, 1.0
# A quantile with less than this share beyond it turns on those rows, however far off they are, so
# they get a share of the sample to themselves.
THIN_TAIL, _TAIL_SHARE = 0.03, 0.3
# Probabilities taper off past this many times the rows that the next step is expected to cross.
_COVER = 10
# A sample covers those rows if they are at most this share of it.
_COVERED_SHARE = 0.6
# Sampling costs about as much as solving this many samples at once, and as a pass that
# takes this many nanoseconds would if its rows were solved too.
_ROUNDS, _OVERHEAD = 2.2, 20_000
# y is jittered by this much while rows are chosen, so that tied rows take sides as others do.
_JITTER = 1e-7
_JITTER_STEP = 100  # the most that it moves a coefficient, over its own size
# The first rates at which probabilities fall are read from this many of the pilot's nearest rows,
# and this many more for each coefficient.
_NEAREST, _NEAREST_EACH = 16, 2
# After a failure, drawn rows are overstated by this factor, which shortens the steps.
_CAUTION = 1.3
# The most that one round raises a column's probabilities, and a failure the rows expected to cross.
_MOST_GROWTH = 8


class Observations(NamedTuple):
    """The data in working units: columns, y and weights of order one."""

    design: Design
    y: Floats
    weights: Floats  # no line, one line, or one for each curve
    sides: Floats  # (q, 2): the cost of a unit of residual below and above each curve
    screened: bool = True  # or else HiGHS gets them all at once

    @property
    def tails(self) -> Floats:
        """The share of the rows below and above each curve: τ and 1 - τ."""
        return np.abs(self.sides[:, ::-1]) / (self.sides[:, 1:] - self.sides[:, :1])

    def losses(self, residuals: Floats, curves: Ints) -> Floats:
        """The check loss of each of `curves`, from one line of residuals or one for each."""
        costs = residuals * np.where(residuals < 0, self.sides[curves, :1], self.sides[curves, 1:])
        return (costs * self.weights_of(curves) if len(self.weights) else costs).sum(axis=1)

    def weights_of(self, curves: Ints) -> Floats:
        """The lines of weights that these curves have."""
        return self.weights[curves] if len(self.weights) > 1 else self.weights


class Subsample(NamedTuple):
    """Rows of the data, which act on a step from the present curves."""

    rows: Rows
    model: Rows  # jittered, and standing in for the rows not drawn
    linear: Floats  # those rows' sum
    inverse_probability: Floats  # how many rows each does; 1 if it was certain to be drawn


class _Copies(NamedTuple):
    rows: Rows
    jitter: Floats
    probabilities: Floats
    counts: Floats  # how many of each curve's rows each column accounts for


class Screen:
    """Draws samples for some curves, and learns from each how fast probabilities should fall."""

    def __init__(self, data: Observations) -> None:
        self._data = data
        self._rows, self._columns = rows, columns = data.design.shape
        count = len(data.sides)
        require_memory(count * rows / 8, "quantiles", "fit fewer quantiles at a time")
        self._dense: compiled.Dense | None
        if isinstance(design := data.design, DenseDesign):
            self._dense = design.values, np.array(design.standard())
            self._sparse, self._work = None, 3 + 0.5 * columns
        else:
            self._dense, self._sparse = None, compress(design.sparse())
            self._work = 3 + 1.5 * self._sparse[2].size / rows
        self._marks = np.empty((count, rows), dtype=np.uint8)
        self._curves = np.zeros((count, compiled.CURVE_LINES, columns + compiled.SETTINGS_LENGTH))
        self._inputs = data.y, data.weights, self._curves
        self._settings = self._curves[:, compiled.SETTINGS].T
        self._settings[[compiled.LOWER, compiled.UPPER]] = data.sides.T
        self._settings[compiled.JITTER], self._settings[compiled.TAPER] = _JITTER, 1
        each = _ROWS_EACH + _ROWS_PER_WORK * min(self._work, 40)
        self._size = max(each * columns, _ROWS_ROOT * math.sqrt(rows))
        # The `near` that would make one row certain, and the rows that the next step may cross.
        self._near, self._crossings = np.zeros((count, columns)), np.zeros(count)
        self._certain = np.ones(count)
        self._thin = data.tails < THIN_TAIL
        self._caution = 1.0
        self._draws = 0
        self.tied = False  # whether more rows lie on some curve than chance would put there

    @property
    def whole(self) -> bool:
        """Whether samples hold every row."""
        most = _ROUNDS * self._size + _OVERHEAD / (self._work * len(self._curves))
        return max(most, compiled.TILE) >= self._rows or not self._data.screened

    @property
    def covers(self) -> bool:
        """Whether a sample can hold every row that the next step may cross."""
        covered = _COVER * (float(self._crossings.mean()) + self._columns)
        return covered <= _COVERED_SHARE * self._size

    def widen(self, curves: Bools) -> None:
        """Draw more rows, from further off for `curves`, and overstate them to shorten steps."""
        if curves.any():
            self._size *= 2
            self._curves[:, compiled.FAR] *= 2
            self._crossings[curves] = _MOST_GROWTH * (self._crossings[curves] + self._size)
            self._caution = _CAUTION

    def lessen_jitter(self, curves: Bools, step: Floats) -> None:
        """Jitter less for those of the curves that failed by a step which it could have caused."""
        jitter = self._settings[compiled.JITTER]
        jitter[curves & (np.abs(step).max(axis=1) <= _JITTER_STEP * jitter)] /= _JITTER_STEP

    def all_rows(self, coef: Floats, curves: Ints) -> Rows:
        """Every row of the data for each of `curves`, which increase."""
        return self._gather_every(coef, curves, np.arange(self._rows)).rows

    def pilot(self, coef: Floats, warm: bool) -> Rows:
        """Evenly spread rows for every curve, jittered, as a programme of their own."""
        cold = max(_ROWS_EACH * self._columns, _ROWS_ROOT * math.isqrt(self._rows))
        size = 100 + 6 * self._columns if warm else cold
        # A warm start is taken to be as far off as the fit to a resample is.
        errors = self._columns / (self._rows if warm else size)
        self._crossings[:] = 0.5 * self._rows * math.sqrt(errors)
        rows = spread_rows(self._rows, size)
        found, jitter, *_ = self._gather_every(coef, np.arange(len(coef)), rows)
        return found._replace(response=found.response + jitter)

    def calibrate(self, pilot: Rows, residuals: Floats, width: int) -> None:
        """Set the first probabilities from the pilot's rows, and its residuals at the curves."""
        columns, count = self._columns, len(self._curves)
        weights, each = self._weights_of(pilot), max(pilot.size, 1) / count
        squared = pilot._replace(entries=pilot.entries**2)
        squares = squared.dual_infeasibility(weights, np.zeros((count, width)))
        # A column that the pilot missed is taken to have one entry.
        squares = np.maximum(squares[:, :columns].mean(axis=0) * self._rows / each, 1)
        on_curves = np.bincount(pilot.curve, np.abs(residuals) < 10 * _JITTER, count)
        self.tied = on_curves.max() > 1.5 * columns + 5
        self._curves[:, compiled.FAR, :columns] = self._far_rows / (columns * squares)
        distances, spreads = np.abs(residuals), np.ones(count)
        ends = np.bincount(pilot.curve, minlength=count).cumsum()
        for curve, distance in enumerate(np.split(distances, ends[:-1])):
            if distance.size:
                rank = min(_NEAREST + _NEAREST_EACH * columns, distance.size - 1)
                beside = _NEAREST + (_NEAREST_EACH - 0.5) * columns  # the fit passes through some
                spreads[curve] = np.partition(distance, rank)[rank] * distance.size / beside
        self._watch_tails(pilot.curve, residuals, self._rows / each * weights)
        self._near[:] = np.maximum(spreads, 1e-12)[:, None] / (columns * squares)
        # Where y is nearly all signal, the jitter must stay well under the noise.
        noise = np.bincount(pilot.curve, np.minimum(distances, 1), count) / each
        slight = (noise > _JITTER) & (noise < 0.01)
        self._settings[compiled.JITTER, slight] = np.maximum(1e-5 * noise[slight], 1e-12)

    def slope(self, coef: Floats) -> Floats:
        """How fast the loss on all the data falls with each coefficient."""
        slope, sums = np.zeros_like(coef), self._sweep(coef, np.arange(len(coef)), compiled.SLOPE)
        slope[:, : self._columns] = sums[:, : self._columns]
        return slope

    def expect(self, crossings: Floats) -> None:
        """Plan the next samples for a step that crosses about this many rows of each curve."""
        self._crossings[:] = crossings

    def draw(self, coef: Floats, curves: Ints) -> Subsample:
        """A sample for each of `curves`, which increase."""
        planned, linear = self._plan(), np.zeros_like(coef)
        self._draws += 1
        self._curves[:, compiled.NEAR, : self._columns] = self._near * self._certain[:, None]
        linear[:, : self._columns] = self._sweep(coef, curves, compiled.DRAW)[:, : self._columns]
        chosen = [np.flatnonzero(self._marks[j] >= compiled.DRAWN) for j in curves.tolist()]
        rows, jitter, probabilities, counts = self._gather(coef, curves, chosen)
        # Move each column's probabilities towards an equal share of the next sample.
        ratios = planned[curves, None] / self._columns / (counts[curves, : self._columns] + 1)
        self._near[curves] *= np.minimum(ratios, _MOST_GROWTH)

        below = self._marks[rows.curve, np.concatenate(chosen)] & compiled.BELOW > 0
        undrawn = self._caution * (1 / np.fmax(np.fmin(probabilities, 1), 1e-12) - 1)
        extra, distances = undrawn * (rows.upper - rows.lower), abs(rows.response + jitter) + 1e-300
        model = rows._replace(
            response=np.where(below, -distances, distances),  # on the marked side
            lower=np.where(below, rows.lower, rows.lower - extra),
            upper=np.where(below, rows.upper + extra, rows.upper),
        )
        return Subsample(rows, model, linear, 1 + undrawn)

    def follow(self, curves: Bools, sample: Subsample, residuals: Floats) -> Floats:
        """Learn from a step of `curves` to these residuals. Estimate the undrawn rows crossed."""
        rows, count = sample.rows, curves.size
        crossed = np.flatnonzero((residuals < 0) != (sample.model.response < 0))
        owners, inverse_probability = rows.curve[crossed], sample.inverse_probability[crossed]
        shrinkage = np.minimum(np.sqrt(self._columns / self._certain), 0.5)
        self._crossings[curves] = (np.bincount(owners, inverse_probability, count) * shrinkage)[
            curves
        ]
        if self._thin.any():
            moved = np.where(curves[rows.curve], residuals, sample.model.response)
            self._watch_tails(
                rows.curve, moved, sample.inverse_probability * self._weights_of(rows)
            )
        return np.asarray(np.bincount(owners, inverse_probability - 1, count), float)

    def check(self, coef: Floats, curves: Ints, screened: bool) -> tuple[Floats, Floats]:
        """The loss on all the data, and the duality gap of any rows that were `screened` out."""
        if not screened:
            data, (loss, excess) = self._data, np.zeros((2, len(coef)))
            fits = data.design.times(coef[curves, : self._columns].T).T
            loss[curves] = data.losses(data.y - fits, curves)
            return loss, excess
        self._settings[compiled.ROUNDING] = ROUNDING * coef_scale(coef)
        sums = self._sweep(coef, curves, compiled.CHECK)
        return sums[:, 0], sums[:, 1]

    @property
    def _far_rows(self) -> float:
        return (_FAR_SHARE_TIED if self.tied else _FAR_SHARE) * self._size

    def _weights_of(self, rows: Rows) -> Floats:
        return rows.upper / rows.scale / self._data.sides[rows.curve, 1]

    def _watch_tails(self, owners: Ints, residuals: Floats, weights: Floats) -> None:
        """Set the rates for thin tails, from rows that stand for these weights."""
        for side, rate in enumerate((compiled.RATE_BELOW, compiled.RATE_ABOVE)):
            if (thin := self._thin[:, side]).any():
                there = residuals < 0 if rate == compiled.RATE_BELOW else residuals >= 0
                beyond = np.bincount(owners[there], weights[there], thin.size)
                beyond = np.maximum(beyond, self._data.tails[:, side] * self._rows) + 1
                self._settings[rate, thin] = _TAIL_SHARE * self._size / beyond[thin]

    def _plan(self) -> Floats:
        """Choose how many rows are certain to be drawn, and return how many to expect in all."""
        covered = np.minimum(_COVER * (self._crossings + self._columns), self._rows)
        certain = np.minimum(covered, self._size / 2)
        for _ in range(2):
            certain = np.minimum(covered, self._size / (2 + np.log(covered / certain)))
        self._certain, self._settings[compiled.TAPER] = certain, certain / covered
        return certain * (2 + np.log(covered / certain))

    def _sweep(self, coef: Floats, curves: Ints, task: int) -> Floats:
        self._curves[:, compiled.COEF, : self._columns] = coef[:, : self._columns]
        request = curves, task, self._draws * math.sqrt(2) % 1
        count, work = -(-self._rows // compiled.TILE), compiled.TILE * self._work * curves.size / 2
        given = self._dense, self._sparse, self._inputs, request, self._marks
        return sum_in_parts(compiled.sweep, count, work, (len(coef), self._columns + 3), *given)

    def _gather_every(self, coef: Floats, curves: Ints, rows: Ints) -> _Copies:
        weights = self._data.weights
        if len(weights) > 1:
            return self._gather(coef, curves, [rows[weights[j, rows] > 0] for j in curves])
        rows = rows[weights[0, rows] > 0] if len(weights) else rows
        return self._gather(coef, curves, [rows] * curves.size)

    def _gather(self, coef: Floats, curves: Ints, chosen: list[Ints]) -> _Copies:
        self._curves[:, compiled.COEF, : self._columns] = coef[:, : self._columns]
        sizes = list(map(len, chosen))
        require_memory(sum(sizes) * (20 + 5 * self._work), "quantiles", "fit fewer at a time")
        rows, owners = np.concatenate(chosen), curves.repeat(sizes)
        if self._sparse is None:
            starts = np.arange(rows.size + 1) * self._columns
        else:
            starts = np.zeros(rows.size + 1, dtype=np.int64)
            np.cumsum(self._sparse[0][rows + 1] - self._sparse[0][rows], out=starts[1:])
        columns, entries = np.empty(starts[-1], dtype=np.uint32), np.empty(starts[-1])
        found, copies = np.empty((6, rows.size)), (starts, columns, entries)
        given = self._dense, self._sparse, self._inputs, (rows, owners), copies, found
        counts = sum_in_parts(compiled.gather, rows.size, 4 * self._work, coef.shape, *given)
        response, jitter, probabilities, lower, upper, scale = found
        table = Rows(*copies, response, lower, upper, np.zeros(rows.size), scale, owners)
        return _Copies(table, jitter, probabilities, counts)
