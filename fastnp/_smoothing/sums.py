"""Sums of v·u^a·K(u) over one-dimensional data, where u = (x - t) / bandwidth.

The Gaussian's are a fast Gauss transform (Greengard and Strain, 1991), and a compact kernel's come
from updating sums of powers (Fan and Marron, 1994).

The cost is near linear in data plus queries for every kernel, whatever the data's shape. A query's
answer does not depend on the other queries.
"""

from __future__ import annotations

import copy
import functools
import math
from typing import NamedTuple

import numpy as np

from fastnp._core.parts import fill_in_parts
from fastnp._core.progress import batches
from fastnp._loops.arrays.sort import sort_with
from fastnp._loops.compiler.build import MOST_THREADS
from fastnp._loops.compiler.lanes import LANES
from fastnp._loops.compiler.parts import run_in_parts
from fastnp._loops.kernels import compact as kernel_compact
from fastnp._loops.kernels import gaussian as kernel_gaussian
from fastnp._loops.kernels import line_tree as kernel_tree
from fastnp._loops.kernels.cells import BATCH, cell_width
from fastnp._loops.kernels.series import Profile
from fastnp._smoothing.kernels import GAUSSIAN_REACH, Kernel
from fastnp._smoothing.points import Cells, Points, table_slots
from fastnp._types import Floats

# A quick sum is redone if the bound on its error is more than this share of it.
TRUSTED = 1e-7

# The most polynomials of cells that a thread remembers.
_MOST_POLYNOMIALS = 100_000
_WORK_A_TASK, _QUERIES_A_SWEEP = 150_000, 4000
# About how many windows of a compact kernel it takes to cover the data.
_WINDOWS = 16
# The rounding error of running moments, as a share of the mass that they have held.
_ROUNDING = 1e-14
_NO_ERRORS = np.empty(0)


class Relative(NamedTuple):
    """Sums that are `sums`·exp(`log_scale`), with powers of (x - `anchor`) / bandwidth."""

    sums: Floats
    log_scale: Floats
    anchor: Floats


class KernelSums:
    """Sums of one kernel at one bandwidth, with the tables that make further queries cheap.

    Answers have shape (vector, power + 1, query).
    """

    def __init__(self, points: Points, kernel: Kernel, bandwidth: float) -> None:
        self.points, self.kernel, self._integrated = points, kernel, False
        self.radius = kernel.scale * float(bandwidth)
        self._derivatives: dict[int, tuple[Floats, Floats]] = {}

    def integrated(self) -> KernelSums:
        """The sums of the kernel's integral from the nearer end, with x = t on the right."""
        sums = copy.copy(self)
        sums._integrated, sums._derivatives = True, {}
        if not self.kernel.compact:
            sums.cells = self.cells
        return sums

    def at(self, t: Floats, power: int = 0) -> Floats:
        """The sums, right to about 1e-12 of what the points near each query could add up to."""
        return self._sum(t, power, _NO_ERRORS)

    def with_error(self, t: Floats, power: int = 0) -> tuple[Floats, Floats]:
        """The sums, and a bound for each query on the error of the first of them."""
        error = np.empty(t.size)
        sums = self._sum(t, power, error)
        if not self.kernel.compact:
            error += self.points.mass * self.kernel.height * math.exp(-(GAUSSIAN_REACH**2) / 2)
        return sums, error

    def relative(
        self, t: Floats, power: int = 0, distinct: int = 1, without_ties: bool = False
    ) -> Relative:
        """The sums to a relative 1e-10 however small they are, at some microseconds a query.

        The anchor is the nearest value of x. The `distinct` nearest values count even if they weigh
        next to nothing. `without_ties` leaves out the points at t itself.
        """
        points, t = self.points, np.ascontiguousarray(t)
        tree = points.tree(power + (self._profile.polynomial.size or kernel_tree.GAUSSIAN_TERMS))
        sums = np.zeros((t.size, len(points.vectors), power + 1))
        log_scale, anchor = np.empty(t.size), np.empty(t.size)
        data = points.sorted.x, *tree, points.mass
        options = self.radius, self._profile, distinct, without_ties
        work, answers = 1000 + 300 * len(points.vectors) * power, (sums, log_scale, anchor)
        fill_in_parts(kernel_tree.relative_sums, t.size, work, *data, *options, t, *answers)
        sums[np.isnan(t)] = np.nan
        return Relative(sums.transpose(1, 2, 0), log_scale, anchor)

    @functools.cached_property
    def cells(self) -> Cells:
        """The cells that Gaussian sums are made from."""
        return self.points.cells(cell_width(self.radius))

    @property
    def _profile(self) -> Profile:
        return _profile(self.kernel, self._integrated)

    def _sum(self, t: Floats, power: int, error: Floats) -> Floats:
        vectors = len(self.points.vectors)
        sums = np.empty((vectors * (power + 1), t.size))
        fill = self._fill_compact if self.kernel.compact else self._fill_gaussian
        fill(np.ascontiguousarray(t), power, sums, error)
        return sums.reshape(vectors, power + 1, t.size)

    def _fill_gaussian(self, t: Floats, power: int, sums: Floats, error: Floats) -> None:
        width, edges, moments = self.cells
        if power not in self._derivatives:
            distances = 2 * math.ceil(GAUSSIAN_REACH * self.radius / width) + 1
            tables = np.empty((distances, power + 1, kernel_gaussian.ORDERS)), np.empty(distances)
            kernel_gaussian.tabulate(self._profile, width / self.radius, *tables)
            self._derivatives[power] = tables
        derivatives, errors = self._derivatives[power]
        spanned = (self.points.high - self.points.low) / width + errors.size + 6
        # Each batch makes its polynomials anew, so overrating their work would multiply it.
        polynomials = min(t.size, spanned, 2 * edges.size)
        work = ((5 if spanned < 2 * edges.size else 20) * t.size + 600 * polynomials) * len(sums)
        # No bit of an answer depends on its block, so blocks can follow the machine.
        blocks = max(1, min(MOST_THREADS, int(work) // _WORK_A_TASK))
        cells = min(t.size // blocks + 1, spanned, _MOST_POLYNOMIALS / len(sums))
        slots = table_slots(cells + min(t.size, BATCH))
        fixed = edges, moments, width, derivatives, errors, t, slots, sums, error
        for batch in batches(t.size, work / max(t.size, 1)):
            run_in_parts(kernel_gaussian.gaussian_sums, batch, blocks, work, *fixed)

    def _fill_compact(self, t: Floats, power: int, sums: Floats, error: Floats) -> None:
        order = np.flatnonzero(np.isfinite(t))
        if order.size < t.size:
            sums[:], error[:] = np.where(np.isnan(t), np.nan, 0.0), 0.0
            t = t[order]
        if (t[1:] < t[:-1]).any():
            t, order = sort_with(t, order)
        x, values = self.points.sorted
        transforms = _transforms(self.kernel, self._integrated, power)
        work = (30 * t.size + 10 * min(x.size, t.size * x.size // _WINDOWS)) * len(sums)
        # Every part starts by summing a whole window, so there are few.
        parts = min(16, 1 << (t.size // _QUERIES_A_SWEEP).bit_length() // 2)
        given = x, values, self.radius, *transforms, t, order, sums, error
        for batch in batches(t.size, work / max(t.size, 1)):
            run_in_parts(kernel_compact.compact_sums, batch, parts, work, *given)


@functools.cache
def _profile(kernel: Kernel, integrated: bool) -> Profile:
    height = kernel.height * kernel.scale**integrated
    coefficients = np.empty(0)
    if kernel.compact:
        distance = np.polynomial.Polynomial([1.0, -1.0])  # |z| in powers of 1 - |z|
        shape = (1 - distance**kernel.inner) ** kernel.outer
        coefficients = height * (shape.integ() if integrated else shape).coef.astype(np.float64)
    coefficients.setflags(write=False)
    return Profile(-integrated, kernel.scale, height, coefficients)


@functools.cache
def _transforms(kernel: Kernel, integrated: bool, power: int) -> tuple[Floats, float, float]:
    """The `transforms`, `span` and `rounding` with which the sweep sums u^a·K, where z = s - g."""
    left = np.polynomial.Polynomial(_profile(kernel, integrated).polynomial)
    z = np.polynomial.Polynomial([0.0, 1.0])
    pieces = [left(1 + z)]
    if kernel.inner % 2 or integrated:
        pieces.append(-left(1 - z) if integrated else left(1 - z))
    size = len(left) + power
    transforms = np.zeros((len(pieces), power + 1, size, -(-size // LANES) * LANES))
    for piece, shape in enumerate(pieces):
        for a in range(power + 1):
            for degree, coefficient in enumerate((shape * (kernel.scale * z) ** a).coef):
                for j in range(degree + 1):
                    weight = (-1) ** j * math.comb(degree, j)
                    transforms[piece, a, j, degree - j] = weight * coefficient
    # High powers magnify the rounding of points that have left the window, so keep those near.
    span = 0.5 if size > LANES else 1.0 if power else 1.5
    magnified = np.polynomial.Polynomial(np.abs(pieces[0].coef))(1 + span)
    return transforms, span, _ROUNDING * float(magnified)
