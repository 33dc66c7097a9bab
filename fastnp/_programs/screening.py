"""Which rows of the data a programme needs.

Away from the curve, a row's cost is linear, so one pass adds all such rows into one linear term.
Rows near the curve are kept. Between the two, rows are drawn with a chance that falls as one over
their residual, and stand in for those not drawn. The small programme that results has the whole
one's slope at the present curve, and about its curvature at every distance from it.
"""

from __future__ import annotations

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from fastnp._core.design import DenseDesign, Design
from fastnp._core.options import require_memory
from fastnp._core.parts import sum_in_parts
from fastnp._loops.programs import sweep as compiled
from fastnp._programs.rows import ROUNDING, Rows, compress, reach_of, totals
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
# Chances taper off past this many times the rows that the next step is expected to cross.
_COVER = 10
# A sample covers those rows if they are at most this share of it.
_COVERED_SHARE = 0.6
# Sampling costs about as much as solving this many samples at once, and as a pass that
# takes this many nanoseconds would if its rows were solved too.
_ROUNDS, _OVERHEAD = 2.2, 20_000
# y is jittered by this much while rows are chosen, so that tied rows take sides as others do.
_JITTER = 1e-7
_REDRAWS = 6


class Data(NamedTuple):
    """The data in working units: columns, y and weights of order one."""

    design: Design
    y: Floats
    weights: Floats  # no line, one line, or one for each curve
    sides: Floats  # (q, 2): the cost of a unit of residual below and above each curve
    screened: bool = True

    @property
    def tails(self) -> Floats:
        """The share of the rows below and above each curve: τ and 1 - τ."""
        return np.abs(self.sides[:, ::-1]) / (self.sides[:, 1:] - self.sides[:, :1])

    def losses(self, residuals: Floats, curves: Ints) -> Floats:
        """The check loss of each of `curves`, from one line of residuals or one for each."""
        costs = residuals * np.where(residuals < 0, self.sides[curves, :1], self.sides[curves, 1:])
        if len(self.weights):
            costs *= self.weights[curves * (len(self.weights) > 1)]
        return costs.sum(axis=1)


class Sample(NamedTuple):
    """Rows of the data, which act on a step from the present curves."""

    rows: Rows
    model: Rows  # jittered, and standing in for the rows not drawn
    linear: Floats  # those rows' sum
    stands_for: Floats  # how many rows each does; 1 if it was certain to be drawn


# Rows, their jitter, their chances, and how many of them each column accounts for.
_Gathered: TypeAlias = tuple[Rows, Floats, Floats, Floats]


def spread_rows(rows: int, count: int) -> Ints:
    """About `count` of the rows, one from each equal stretch, in step with no period."""
    if count >= rows:
        return np.arange(rows)
    index = np.arange(count, dtype=float)
    turns = index * compiled.GOLDEN
    return ((index + (turns - np.floor(turns))) * (rows / count)).astype(np.int64)


class Screen:
    """Draws samples for some curves, and learns from each how fast chances should fall."""

    def __init__(self, data: Data, width: int) -> None:
        self._data = data
        self._rows, self._columns = rows, columns = data.design.shape
        count = len(data.sides)
        require_memory(count * rows / 8, "quantiles", "fit fewer quantiles at a time")
        self._dense: compiled.Dense | None
        if isinstance(design := data.design, DenseDesign):
            self._dense = design.values, np.array([design.centre, design.factor])
            self._sparse, self._work = None, 3 + 0.5 * columns
        else:
            self._dense, self._sparse = None, compress(design.sparse())
            self._work = 3 + 1.5 * self._sparse[2].size / rows
        self._marks = np.empty((count, rows), dtype=np.uint8)
        self._curves = np.zeros((count, compiled.CURVE_LINES, columns + compiled.SETTINGS_LENGTH))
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
        self._size *= 2
        self._curves[:, compiled.FAR] *= 2
        self._crossings[curves] = 8 * (self._crossings[curves] + self._size)
        self._caution = 1.3

    def lessen_jitter(self, curves: Ints, excess: Floats) -> None:
        """Jitter less, for the curves whose `excess` in the duality gap it could have caused."""
        jitter = self._settings[compiled.JITTER]
        jitter[curves[excess <= jitter[curves] * self._rows]] /= 1e3

    def pilot(self, coef: Floats, warm: bool) -> Rows:
        """Evenly spread rows for every curve, jittered, as a programme of their own."""
        cold = max(_ROWS_EACH * self._columns, _ROWS_ROOT * math.isqrt(self._rows))
        size = 100 + 6 * self._columns if warm else cold
        # A warm start is taken to be as far off as the fit to a resample is.
        errors = self._columns / (self._rows if warm else size)
        self._crossings[:] = 0.5 * self._rows * math.sqrt(errors)
        rows = spread_rows(self._rows, size)
        found, jitter, *_ = self._gather_every(coef, np.arange(len(coef)), rows)
        return found._replace(gain=found.gain + jitter)

    def calibrate(self, pilot: Rows, residuals: Floats, width: int) -> None:
        """Set the first chances from the pilot's rows and its residuals at the present curves."""
        columns, count = self._columns, len(self._curves)
        weights, each = self._weights_of(pilot), max(pilot.size, 1) / count
        squared = pilot._replace(entries=pilot.entries**2)
        squares = squared.imbalance(weights, np.zeros((count, width)))
        # A column that the pilot missed is taken to have one entry.
        squares = np.maximum(squares[:, :columns].mean(axis=0) * self._rows / each, 1)
        on_curves = np.bincount(pilot.curve, np.abs(residuals) < 10 * _JITTER, count)
        self.tied = on_curves.max() > 1.5 * columns + 5
        self._curves[:, compiled.FAR, :columns] = self._far_rows / (columns * squares)
        distances, spreads = np.abs(residuals), np.ones(count)
        ends = np.bincount(pilot.curve, minlength=count).cumsum()
        for curve, own in enumerate(np.split(distances, ends[:-1])):
            if own.size:
                rank = min(2 * columns + 16, own.size - 1)
                spreads[curve] = np.partition(own, rank)[rank] * own.size / (1.5 * columns + 16)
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

    def draw(self, coef: Floats, curves: Ints) -> Sample:
        """A sample for each of `curves`, which increase."""
        linear = np.zeros_like(coef)
        if self.whole:
            rows, jitter, *_ = self._gather_every(coef, curves, np.arange(self._rows))
            model = rows._replace(gain=rows.gain + jitter)
            return Sample(rows, model, linear, np.ones(rows.size))

        planned = self._plan()
        drawn: dict[int, Ints] = {}
        again = curves
        for redraw in range(_REDRAWS):
            self._draws += 1
            self._curves[:, compiled.NEAR, : self._columns] = self._near * self._certain[:, None]
            sums = self._sweep(coef, again, compiled.DRAW)
            linear[again, : self._columns] = sums[again, : self._columns]
            drawn |= {j: np.flatnonzero(self._marks[j] >= compiled.DRAWN) for j in again.tolist()}
            sizes = np.array([drawn[j].size for j in again.tolist()]) - self._far_rows
            few = (sizes < 0.15 * planned[again]) & (redraw == 0)
            again = again[(sizes > 3 * self._size) | few]
            if again.size == 0 or redraw == _REDRAWS - 1:
                break
            # Ties make the density of residuals jump, and then counts answer slowly to chances.
            steps = np.ones((len(coef), 1), dtype=np.int64)
            steps[again, 0] = [1 + drawn[j].size // int(self._size) for j in again.tolist()]
            some = [drawn[j][:: steps[j, 0]] for j in again.tolist()]
            self._adapt(again, self._gather(coef, again, some)[3] * steps, planned, power=2)

        chosen = [drawn[j] for j in curves.tolist()]
        rows, jitter, chances, counts = self._gather(coef, curves, chosen)
        self._adapt(curves, counts, planned, power=1)
        below = self._marks[rows.curve, np.concatenate(chosen)] & compiled.BELOW > 0
        stands_for = 1 + self._caution * (1 / np.fmax(np.fmin(chances, 1), 1e-12) - 1)
        extra = (stands_for - 1) * (rows.upper - rows.lower)
        model = rows._replace(
            gain=(np.abs(rows.gain + jitter) + 1e-300) * (1 - 2.0 * below),  # on the marked side
            lower=rows.lower - extra * ~below,
            upper=rows.upper + extra * below,
        )
        return Sample(rows, model, linear, stands_for)

    def follow(self, curves: Bools, sample: Sample, residuals: Floats) -> Floats:
        """Learn from a step of `curves` to these residuals. Estimate the undrawn rows crossed."""
        rows, count = sample.rows, curves.size
        crossed = np.flatnonzero((residuals < 0) != (sample.model.gain < 0))
        owners, stands_for = rows.curve[crossed], sample.stands_for[crossed]
        shrinkage = np.minimum(np.sqrt(self._columns / self._certain), 0.5)
        self._crossings[curves] = (np.bincount(owners, stands_for, count) * shrinkage)[curves]
        if self._thin.any():
            moved = np.where(curves[rows.curve], residuals, sample.model.gain)
            self._watch_tails(rows.curve, moved, sample.stands_for * self._weights_of(rows))
        return totals(owners, stands_for - 1, count)

    def check(self, coef: Floats, curves: Ints, whole: bool) -> tuple[Floats, Floats]:
        """The loss on all the data, and the duality gap of rows left undrawn, unless `whole`."""
        if whole:
            data, (loss, excess) = self._data, np.zeros((2, len(coef)))
            fits = data.design.times(coef[curves, : self._columns].T).T
            loss[curves] = data.losses(data.y - fits, curves)
            return loss, excess
        self._settings[compiled.ROUNDING] = ROUNDING * reach_of(coef)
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
            if self._thin[:, side].any():
                beyond = np.bincount(owners, weights * ((residuals >= 0) == side), len(self._thin))
                beyond = np.maximum(beyond, self._data.tails[:, side] * self._rows) + 1
                self._settings[rate] = self._thin[:, side] * _TAIL_SHARE * self._size / beyond

    def _plan(self) -> Floats:
        """Choose how many rows are certain to be drawn, and return how many to expect in all."""
        covered = np.minimum(_COVER * (self._crossings + self._columns), self._rows)
        certain = np.minimum(covered, self._size / 2)
        for _ in range(2):
            certain = np.minimum(covered, self._size / (2 + np.log(covered / certain)))
        self._certain, self._settings[compiled.TAPER] = certain, certain / covered
        return certain * (2 + np.log(covered / certain))

    def _adapt(self, curves: Ints, counts: Floats, planned: Floats, power: int) -> None:
        """Move each column's chances towards an equal share of the sample."""
        ratios = planned[curves, None] / self._columns / (counts[curves, : self._columns] + 1)
        self._near[curves] *= np.minimum(ratios, 8) ** power

    def _sweep(self, coef: Floats, curves: Ints, task: int) -> Floats:
        self._curves[:, compiled.COEF, : self._columns] = coef[:, : self._columns]
        data, phase = self._data, self._draws * math.sqrt(2) % 1
        count, work = -(-self._rows // compiled.TILE), compiled.TILE * self._work * curves.size / 2
        return sum_in_parts(
            compiled.sweep, count, work, (len(coef), self._columns + 3),
            self._dense, self._sparse, data.y, data.weights, self._curves, curves, task, phase,
            self._marks,
        )  # fmt: skip

    def _gather_every(self, coef: Floats, curves: Ints, rows: Ints) -> _Gathered:
        weights = self._data.weights
        if len(weights) > 1:
            return self._gather(coef, curves, [rows[weights[j, rows] > 0] for j in curves])
        rows = rows[weights[0, rows] > 0] if len(weights) else rows
        return self._gather(coef, curves, [rows] * curves.size)

    def _gather(self, coef: Floats, curves: Ints, chosen: list[Ints]) -> _Gathered:
        self._curves[:, compiled.COEF, : self._columns] = coef[:, : self._columns]
        sizes = [own.size for own in chosen]
        require_memory(sum(sizes) * (20 + 5 * self._work), "quantiles", "fit fewer at a time")
        rows, owners = np.concatenate(chosen), curves.repeat(sizes)
        if self._sparse is None:
            starts = np.arange(rows.size + 1) * self._columns
        else:
            starts = np.zeros(rows.size + 1, dtype=np.int64)
            np.cumsum(self._sparse[0][rows + 1] - self._sparse[0][rows], out=starts[1:])
        columns, entries = np.empty(starts[-1], dtype=np.uint32), np.empty(starts[-1])
        found, counts = np.empty((6, rows.size)), np.zeros_like(coef)
        compiled.gather(
            self._dense, self._sparse, self._data.y, self._data.weights, self._curves, owners, rows,
            starts, columns, entries, found, counts,
        )  # fmt: skip
        gain, jitter, chances, lower, upper, scale = found
        softness = np.zeros(rows.size)
        table = Rows(starts, columns, entries, gain, lower, upper, softness, scale, owners)
        return table, jitter, chances, counts
