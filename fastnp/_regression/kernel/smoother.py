"""The local polynomial smoother (Fan and Gijbels, 1996), in one dimension or several.

Each query is solved from the cheapest local moments that determine it. Those that no moments
determine, in gaps and tails, are solved from the points themselves.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy

from fastnp._core.progress import batches
from fastnp._loops.kernels.direct import direct_sums
from fastnp._loops.kernels.fits import solve_fits
from fastnp._loops.kernels.tree_smoother import SparseRows, smoother_rows
from fastnp._regression.kernel.moments import MomentSources, Source
from fastnp._regression.kernel.observations import Observations
from fastnp._regression.kernel.reach import rows_within_reach
from fastnp._regression.kernel.terms import polynomial
from fastnp._smoothing.kernels import Kernel
from fastnp._smoothing.tree import powers_of
from fastnp._types import Floats, Ints

# Bounds on the error that moments may leave: in predictions, residuals, and standard errors.
EXACT, RESIDUAL, ROUGH = 1e-9, 1e-8, 1e-6
# With a leverage this near 1 a residual is mostly rounding, so its point is left out in earnest.
LEAST_COMPLEMENT = 0.01
# Entries of explicit rows that are made at once, for a polynomial of one term.
_ENTRIES_A_BATCH = 1 << 22
# Sorting this many rows for the sake of gaps and tails costs more than picking those that matter.
_MANY_ROWS = 50_000
# Calls with fewer queries tend to come in loops, which the sorted rows repay.
_MANY_QUERIES = 16
# Overrated, so that a batch's moments stay in the cache.
_QUERY_WORK = 1500


class Fit(NamedTuple):
    """For each query; NaN where the data does not determine it."""

    estimates: Floats
    leverages: Floats  # of a point of weight 1 at the query
    variances: Floats  # (vector, query): sums of the squared smoother weights times each vector


class LeaveOneOut(NamedTuple):
    """The outcome of leaving out each observation in turn."""

    residuals: Floats  # in the order of `Groups`; NaN where nothing else is within reach
    df: float
    fitted: Floats  # at each distinct row, with nothing left out


class Smoother:
    """Polynomials of `degree` fitted about each query, by least squares with kernel weights."""

    def __init__(self, data: Observations, kernel: Kernel, bandwidths: Floats, degree: int) -> None:
        self.data, self.kernel, self.bandwidths, self.degree = data, kernel, bandwidths, degree
        self.terms = polynomial(degree, data.highest_powers if degree else (0,) * data.width)
        self._by_degree: dict[int, Smoother] = {}

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.data, self.kernel, self.bandwidths, self.degree)

    @cached_property
    def grouped(self) -> Self:
        """The same smoother on the distinct rows."""
        return type(self)(self.data.groups.means, self.kernel, self.bandwidths, self.degree)

    def of_degree(self, degree: int) -> Smoother:
        """The smoother of any degree, on the same data at the same bandwidths."""
        if degree != self.degree and degree not in self._by_degree:
            self._by_degree[degree] = type(self)(self.data, self.kernel, self.bandwidths, degree)
        return self._by_degree.get(degree, self)

    def fit(self, t: Floats, wanted: int = 0) -> Floats:
        """The coefficient of term `wanted` at each row of `t`, with offsets in bandwidths."""
        if few := self._direct(t):
            return few[1]
        fit, unsolved = self._from_moments(t, self._sources.by_accuracy[:1], EXACT, wanted)
        if unsolved.size:
            near = self._near(t[unsolved]) if len(t) >= _MANY_QUERIES else self
            slower = near.grouped._sources.by_accuracy[1:]
            careful = near.grouped._solve(t[unsolved], slower, EXACT, wanted=wanted)
            fit.estimates[unsolved] = careful.estimates
        return fit.estimates

    def fit_with_variances(self, t: Floats, variances: tuple[Floats, ...]) -> Fit:
        """The fit, and its variance if the groups' means have each of `variances` in turn.

        The first vector is positive, and is the one whose accuracy is checked.
        """
        return self.grouped._solve(t, self.grouped._sources.by_accuracy, ROUGH, variances=variances)

    def fit_with_rough_variances(self, t: Floats, variances: tuple[Floats, ...]) -> Fit:
        """The same, for a search, which may take shortcuts where a bandwidth is very wide."""
        return self.fit_with_variances(t, variances)

    def leave_one_out(self) -> LeaveOneOut:
        """Each residual from the fit without its observation: r / (1 - leverage)."""
        groups, smoother = self.data.groups, self.grouped
        estimates, leverages = smoother._at_rows(groups.means.x)
        df = float(np.einsum("i,i", groups.totals, leverages))
        complement = 1 - groups.observation_weights * groups.by_row(leverages)
        (isolated,) = (complement < LEAST_COMPLEMENT).nonzero()
        residuals = groups.y - groups.by_row(estimates)
        residuals /= np.maximum(complement, sys.float_info.epsilon, out=complement)
        is_alone = groups.observation_weights[isolated] == groups.totals[groups.labels[isolated]]
        if is_alone.any():
            rows = isolated[is_alone]
            residuals[rows] = groups.y[rows] - smoother._without(groups.labels[rows])
        return LeaveOneOut(residuals, df, estimates)

    def rows(
        self, t: Floats, wanted: int = 0, skipped: Ints | None = None
    ) -> Iterator[tuple[slice, scipy.sparse.csr_array, Floats]]:
        """The weights of the rows of data at finite queries, in batches, with the leverages.

        A query that the data does not determine has an empty row.
        """
        tree, size = self.data.tree, len(self.data.x)
        window = tree.window(self.kernel, self.bandwidths, self.degree)
        weights = np.ones(size) if self.data.weights is None else self.data.weights[tree.order]
        log_weights = np.log(weights / weights.max())
        positions = np.empty(size, dtype=np.int64)
        positions[tree.order] = np.arange(size)
        skipped = np.full(len(t), -1) if skipped is None else positions[skipped]
        exponents = self.terms.exponents
        unit = np.prod((self.bandwidths / tree.units) ** exponents[wanted])
        room = size + min(_ENTRIES_A_BATCH // len(exponents) ** 2, size * len(t))
        places, entries = np.empty(room, dtype=np.int64), np.empty(room)
        fixed = tree.boxes, window, powers_of(self.kernel), log_weights, exponents, wanted
        start = 0
        while start < len(t):
            part = slice(start, start + room // (20 * len(exponents)) + 1)
            count = len(t[part])
            rows = SparseRows(np.zeros(count + 1, dtype=np.int64), places, entries, np.empty(count))
            done = smoother_rows(*fixed, t[part], skipped[part], rows)
            used = rows.ends[done]
            parts = (unit * entries[:used], tree.order[places[:used]], rows.ends[: done + 1])
            matrix = scipy.sparse.csr_array(parts, shape=(done, size))
            yield slice(start, start + done), matrix, rows.inverses[:done] / weights.max()
            start += done

    @cached_property
    def _sources(self) -> MomentSources:
        return MomentSources(
            self.data, self.data.responses, self.kernel, self.bandwidths, self.terms
        )

    def _at_rows(self, x: Floats) -> tuple[Floats, Floats]:
        """The estimates and leverages at the data's own rows, which are distinct."""
        if few := self._direct(x):
            return few[1], 1 / few[0]
        return self._solve(x, self._sources.by_accuracy, RESIDUAL)[:2]

    def _without(self, rows: Ints) -> Floats:
        """The estimate at each of these distinct rows, from the others."""
        x, sources = self.data.x[rows], self._sources.leaving_out
        return self._solve(x, sources, ROUGH, skipped=rows).estimates

    def _direct(self, t: Floats) -> tuple[Floats, Floats] | None:
        """The sums of weights and the fits, if they are a small job of the simplest kind."""
        if self.degree or self.kernel.compact or self.data.carried:
            return None
        return direct_sums(self.data.x, self.data.weights, self.data.y, self.bandwidths, t)

    def _near(self, t: Floats) -> Smoother:
        """A smoother that has the same fits at `t`, on fewer rows if that is quicker."""
        data = self.data
        if data.width > 1 or len(data.x) < _MANY_ROWS:
            return self
        rows = rows_within_reach(self._sources.line, t[:, 0], self.degree)
        if not 0 < rows.size < 0.75 * len(data.x):
            return self
        weights = None if data.weights is None else data.weights[rows]
        near = data.replace(data.x.take(rows, axis=0), data.y[rows], weights)
        return Smoother(near, self.kernel, self.bandwidths, self.degree)

    def _solve(
        self,
        t: Floats,
        sources: list[Source],
        tolerance: float,
        *,
        wanted: int = 0,
        variances: tuple[Floats, ...] = (),
        skipped: Ints | None = None,
    ) -> Fit:
        """The fit from the first of `sources` that meets the tolerance, or else from the points."""
        fit, unsolved = self._from_moments(t, sources, tolerance, wanted, variances)
        if not unsolved.size:
            return fit
        skipped = None if skipped is None else skipped[unsolved]
        for part, matrix, leverages in self.rows(t[unsolved], wanted, skipped):
            queries, unknown = unsolved[part], np.where(np.diff(matrix.indptr) == 0, np.nan, 0.0)
            fit.estimates[queries] = matrix @ self.data.y + unknown
            fit.leverages[queries] = leverages + unknown
            with np.errstate(over="ignore"):
                matrix.data **= 2
            for answer, vector in zip(fit.variances, variances, strict=True):
                answer[queries] = matrix @ vector + unknown
        return fit

    def _from_moments(
        self,
        t: Floats,
        sources: list[Source],
        tolerance: float,
        wanted: int,
        variances: tuple[Floats, ...] = (),
    ) -> tuple[Fit, Ints]:
        """The fit wherever moments determine it, and the finite queries where they do not."""
        answers, unsolved = np.empty((2 + len(variances), len(t))), np.arange(len(t))
        data, gram, squares = self.data, self.terms.gram, []
        if variances:
            weights = 1.0 if data.weights is None else data.weights
            summands = data.summands(*(weights**2 * vector for vector in variances))
            given = data, summands, self.kernel, self.bandwidths, self.terms
            squares = MomentSources(*given, squared=True).by_accuracy
        for attempt, source in enumerate(sources):
            count = 0
            for start, stop in batches(unsolved.size, _QUERY_WORK + len(gram) ** 3):
                points = t[start:stop] if unsolved.size == len(t) else t[unsolved[start:stop]]
                moments = source(points), squares[attempt](points) if squares else None
                count = solve_fits(
                    *moments, gram, wanted, tolerance, points, unsolved, start, count, answers
                )
            unsolved = unsolved[:count]
        return Fit(answers[0], answers[1], answers[2:]), unsolved
