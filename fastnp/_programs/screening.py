"""Which rows of the data a programme needs.

Away from the curve, a row's cost is linear, so one pass adds all such rows into one linear term.
Rows near the curve are kept. Between the two, rows are drawn with a chance that falls as one over
their residual, and stand in for those not drawn. The small programme that results has the whole
one's slope at the present curve, and about its curvature at every distance from it.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastnp._core.design import DenseDesign, Design, count_blocks
from fastnp._core.options import require_memory
from fastnp._core.progress import batches
from fastnp._loops.program_sweep import BELOW, DRAWN, GOLDEN, Curves, gather, sweep
from fastnp._programs.rows import ROUNDING, Rows, compress
from fastnp._types import Bools, Floats, Ints

# Rows that are certain to be drawn, for each coefficient. A round divides the error by about the
# square root of twice this.
_CERTAIN_EACH = 12
# The share of a sample that is drawn without regard to residuals, to see beyond gaps in y.
_FAR_SHARE = 0.15
# The rounds of sampling cost about as much as solving this many samples' worth of rows at once.
_ROUNDS = 3.5
# y is jittered by this much while rows are chosen, so that tied rows take sides as others do.
_JITTER = 1e-7
_REDRAWS = 6


class Data(NamedTuple):
    """The data in working units: columns, y and weights of order one."""

    design: Design
    y: Floats
    weights: Floats  # no line, one line, or one for each curve
    sides: Floats  # (q, 2): the cost of a unit of residual below and above each curve


class Sample(NamedTuple):
    """Rows of the data, which act on a step from the present curves."""

    rows: Rows
    model: Rows  # jittered, and standing in for the rows not drawn
    linear: Floats  # those rows' sum
    doubtful: Bools  # whether a row might not have been drawn


def spread_rows(rows: int, count: int) -> Ints:
    """About `count` of the rows, one from each equal stretch, in step with no period."""
    if count >= rows:
        return np.arange(rows)
    index = np.arange(count)
    return ((index + index * GOLDEN % 1) * (rows / count)).astype(np.int64)


class Screen:
    """Draws samples for some curves, and learns from each how fast chances should fall."""

    def __init__(self, data: Data, width: int) -> None:
        self._data = data
        rows, columns = data.design.shape
        curves = len(data.sides)
        require_memory(curves * rows / 8, "quantiles", "fit fewer quantiles at a time")
        if isinstance(design := data.design, DenseDesign):
            self._dense, self._sparse = (design.values, design.centre, design.factor), None
            self._work = 3 + 0.4 * columns
        else:
            self._dense, self._sparse = None, compress(design.sparse())
            self._work = 3 + 1.5 * self._sparse[2].size / rows
        self._marks = np.empty((curves, rows), dtype=np.uint8)
        self._near, self._far = np.zeros((curves, width)), np.zeros(columns)
        self._settings = np.column_stack([data.sides, np.full((curves, 2), _JITTER)])
        self._certain = max(_CERTAIN_EACH * columns, math.sqrt(rows))
        self._size = self._certain * (1 + math.log(max(rows / self._certain, 1)))
        self._caution = 1.0
        self._draws = 0

    @property
    def whole(self) -> bool:
        """Whether samples hold every row."""
        return _ROUNDS * self._size >= self._data.y.size

    @property
    def cautious(self) -> bool:
        """Whether samples have failed before."""
        return self._caution > 1

    def widen(self) -> None:
        """Draw more rows, and let each stand in for more, which shortens steps."""
        self._size *= 2
        self._near *= 2
        self._far *= 2
        self._caution = 1.3

    def lessen_jitter(self, curves: Ints, excess: Floats) -> None:
        """Jitter less, for the curves whose `excess` in the duality gap it could have caused."""
        jitter = self._settings[curves, 2]
        guilty = excess <= jitter * self._data.y.size
        self._settings[curves, 2] = np.where(guilty, jitter / 1e3, jitter)

    def pilot(self, coef: Floats, small: bool) -> Rows:
        """Evenly spread rows for every curve, jittered, as a programme of their own."""
        size = 200 + 6 * self._far.size if small else int(self._size)
        rows = spread_rows(self._data.y.size, size)
        curves = np.arange(len(coef))
        found, jitter, *_ = self._gather(coef, curves, [self._weighty(j, rows) for j in curves])
        return found._replace(gain=found.gain + jitter)

    def calibrate(self, pilot: Rows, residuals: Floats) -> None:
        """Set the first chances from the pilot's rows and its residuals at the present curves."""
        rows, columns = self._data.design.shape
        sizes = np.bincount(pilot.curve, minlength=len(self._near))
        weights = (
            (pilot.upper - pilot.lower) / pilot.scale / np.diff(self._data.sides)[pilot.curve, 0]
        )
        squares = pilot._replace(entries=pilot.entries**2).imbalance(weights, 0 * self._near)
        # A column that the pilot missed is taken to have one entry.
        squares = np.maximum(squares[:, :columns].sum(axis=0) * rows / max(pilot.size, 1), 1)
        self._far[:] = _FAR_SHARE * self._size / (columns * squares)
        for curve, own in enumerate(np.split(np.abs(residuals), np.cumsum(sizes)[:-1])):
            rank = min(2 * columns + 16, own.size - 1)
            spread = np.partition(own, rank)[rank] * own.size / (columns + 16) if own.size else 1
            self._near[curve, :columns] = self._certain * max(spread, 1e-12) / (columns * squares)
            # Where y is nearly all signal, the jitter must stay well under the noise.
            noise = np.minimum(own, 1).sum() / max(own.size, 1)
            if _JITTER < noise < 0.01:
                self._settings[curve, 2] = max(1e-5 * noise, 1e-12)

    def draw(self, coef: Floats, curves: Ints) -> Sample:
        """A sample for each of `curves`, which increase."""
        linear = np.zeros_like(coef)
        if self.whole:
            every = np.arange(self._data.y.size)
            self._marks[curves] = DRAWN
            rows, jitter, *_ = self._gather(coef, curves, [self._weighty(j, every) for j in curves])
            model = rows._replace(gain=rows.gain + jitter)
            return Sample(rows, model, linear, np.zeros(rows.size, dtype=bool))

        drawn, again = {}, curves
        for redraw in range(_REDRAWS):
            self._draws += 1
            linear[again] = self._sweep(coef, again, self._draws * math.sqrt(2) % 1)[again]
            drawn |= {j: np.flatnonzero(self._marks[j] >= DRAWN) for j in again.tolist()}
            ratios = np.array([drawn[j].size for j in again.tolist()]) / self._size
            again = again[(ratios > 3) | ((ratios < 0.3) & (redraw < 2))]
            if again.size == 0 or redraw == _REDRAWS - 1:
                break
            # Ties make the density of residuals jump, and then counts answer slowly to chances.
            steps = np.ones(len(coef))
            steps[again] = [1 + drawn[j].size // int(self._size) for j in again.tolist()]
            some = [drawn[j][:: int(steps[j])] for j in again.tolist()]
            self._adapt(again, self._gather(coef, again, some)[3] * steps[:, None], power=2)

        chosen = [drawn[j] for j in curves.tolist()]
        rows, jitter, chances, counts = self._gather(coef, curves, chosen)
        self._adapt(curves, counts, power=1)
        below = self._marks[rows.curve, np.concatenate(chosen)] & BELOW > 0
        doubtful = chances < 1
        odds = 1 / np.where(doubtful, np.maximum(chances, 1e-12), 1) - 1
        extra = self._caution * odds * (rows.upper - rows.lower)
        gain = rows.gain + jitter
        model = rows._replace(
            gain=np.where(below, np.minimum(gain, -1e-300), np.maximum(gain, 0)),
            lower=np.where(below, rows.lower, rows.lower - extra),
            upper=np.where(below, rows.upper + extra, rows.upper),
        )
        return Sample(rows, model, linear, doubtful)

    def check(self, coef: Floats, curves: Ints) -> tuple[Floats, Floats]:
        """The loss on the whole data, and the duality gap of the rows last left undrawn."""
        self._settings[:, 3] = ROUNDING * np.maximum(np.abs(coef).max(axis=1), 1)
        sums = self._sweep(coef, curves, -1.0)
        return sums[:, 0], sums[:, 1]

    def _adapt(self, curves: Ints, counts: Floats, power: int) -> None:
        """Move each column's chances towards an equal share of the sample."""
        share = (1 - _FAR_SHARE) * self._size / self._far.size
        self._near[curves] *= np.minimum(share / (counts[curves] + 1), 5) ** power

    def _curves(self, coef: Floats) -> Curves:
        return coef, self._near, self._far, self._settings

    def _sweep(self, coef: Floats, curves: Ints, phase: float) -> Floats:
        data, shape = self._data, (len(coef), max(coef.shape[1], 2))
        work = self._work * data.y.size
        sums = np.zeros((count_blocks(work * len(coef) / 4, shape[0] * shape[1]), *shape))
        for start, stop in batches(curves.size, work):
            sweep(
                self._dense, self._sparse, data.y, data.weights, self._curves(coef),
                curves[start:stop], phase, self._marks, sums, work=work * (stop - start),
            )  # fmt: skip
        return sums.sum(axis=0)[:, : 2 if phase < 0 else coef.shape[1]]

    def _weighty(self, curve: int, rows: Ints) -> Ints:
        weights = self._data.weights
        return rows[weights[min(curve, len(weights) - 1), rows] > 0] if len(weights) else rows

    def _gather(
        self, coef: Floats, curves: Ints, chosen: list[Ints]
    ) -> tuple[Rows, Floats, Floats, Floats]:
        """The chosen rows of each curve, their jitter and chances, and each column's count."""
        data = self._data
        rows, owners = np.concatenate(chosen), np.repeat(curves, [own.size for own in chosen])
        if self._sparse is None:
            starts = np.arange(rows.size + 1) * self._far.size
        else:
            starts = np.zeros(rows.size + 1, dtype=np.int64)
            np.cumsum(self._sparse[0][rows + 1] - self._sparse[0][rows], out=starts[1:])
        require_memory(3 * starts[-1] + 40 * rows.size, "quantiles", "fit fewer at a time")
        columns, entries = np.empty(starts[-1], dtype=np.uint32), np.empty(starts[-1])
        found, counts = np.empty((4, rows.size)), np.zeros_like(coef)
        gather(
            self._dense, self._sparse, data.y, self._curves(coef), owners, rows,
            columns, entries, found, counts,
        )  # fmt: skip
        gain, jitter, chances, scale = found
        weights = scale
        if len(data.weights):
            own = data.weights[owners if len(data.weights) > 1 else 0, rows]
            weights, chances = own * scale, own * chances
        lower, upper = (weights * side[owners] for side in data.sides.T)
        softness = np.zeros(rows.size)
        table = Rows(starts, columns, entries, gain, lower, upper, softness, scale, owners)
        return table, jitter, chances, counts
