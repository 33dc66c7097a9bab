"""Answers about one term: its degrees of freedom, its effect, and tests of it.

A smooth is tested by Wood's (2013a) Wald statistic, at the rank of its degrees of freedom. What
the penalty could remove altogether, as a random effect or a departure from a line, is tested as a
variance component (Wood, 2013b).
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from fastnp._core.cholesky import PIVOT_ROUNDING, Cholesky, triangular_factor
from fastnp._core.design import DenseDesign, Design, SparseDesign
from fastnp._core.options import require_memory
from fastnp._regression.covariance import Covariance, row_norms
from fastnp._regression.influence import Influence, weakening
from fastnp._regression.losses.loss import Loss
from fastnp._regression.solvers.level_covariance import LevelCovariance
from fastnp._regression.terms.expansion import chunk_slices
from fastnp._regression.terms.model import Model
from fastnp._regression.terms.term import Term
from fastnp._types import Floats, Matrix

# Under this share of the largest, a standard deviation of a combination is the rounding of a zero.
_NO_VARIANCE = 1e-7
# With too few clusters, an estimate has a part of over this share that no variance measures.
_OUTSIDE = 1e-3
# A strength chosen from the data follows chance departures from a line, and the test would reject
# too often. So departures are weighed at this many degrees of freedom, unless they have more.
_LEAST_DEPARTURE = 2.5


class Effect(NamedTuple):
    """A term's share of the fit, centred over the data, and the ends of its band."""

    estimate: Any
    low: Any
    high: Any


class TermTest(NamedTuple):
    """An F statistic, the degrees of freedom of its numerator, and its p-value."""

    statistic: Any
    df: Any
    pvalue: Any


@dataclass(eq=False)
class TermInference:
    """What a fit keeps in order to answer for its terms."""

    model: Model
    rows: Design  # their cross-products are Φ'WΦ
    size: float  # the sum of the weights in that
    given_means: Floats | None = None  # of the functions, if the basis has no constant
    within_clusters: frozenset[str] = frozenset()  # the factors that have a level in only one

    @classmethod
    def of(cls, loss: Loss, rows: Design) -> TermInference:
        means = loss.means() if loss.basis.constant is None else None
        return cls(loss.model, rows, loss.size, means, _within_clusters(loss))

    @cached_property
    def means(self) -> Floats:
        """The mean of each working function over the data."""
        if self.given_means is not None:
            return self.given_means
        rows, constant = self.rows, np.asarray(self.model.basis.constant)
        return rows.normal_equations(constant, np.zeros(rows.shape[0])).left / self.size

    def effect(
        self, term: Term, points: Matrix, coef: Floats, covariance: Covariance
    ) -> tuple[Floats, Floats, Floats | None]:
        """The term's centred values at `points`, their errors, and any degrees of freedom."""
        means, coef, out = self.means[term.place], coef[term.place], np.empty((3, len(points)))
        clusters = covariance.clusters
        for rows in chunk_slices(len(points), covariance.width + term.expansion.row_width):
            design = SparseDesign(term.expansion.design(points[rows]).sparse()[:, term.skip :])
            loadings = covariance.centred_loadings(term.place, design, means)
            out[:2, rows] = design.times(coef) - means @ coef, covariance.unit * row_norms(loadings)
            if clusters:
                bread = clusters.bread[term.place]
                out[2, rows] = clusters.df(design.times(bread) - means @ bread)
        out[:, np.isnan(points).any(axis=1)] = np.nan  # the first function alone may have said so
        return out[0], out[1], out[2] if clusters else None

    def test(
        self,
        influence: Influence,
        term: Term,
        against: str,
        coef: Floats,
        covariance: Covariance,
        df: float,
    ) -> TermTest:
        """Test that a term is zero, or linear. `df` is that of the noise."""
        found = self._test(influence, term, against, coef, covariance, df)
        if covariance.clusters is None or not found.statistic > 0:
            return found
        rows = covariance.clusters.bread[term.place]
        if against == "linear":
            rows = _departures(term) @ rows
        elif term.expansion.smooth:
            rows = self._centred_root(term) @ rows
        statistic, df = covariance.clusters.hotelling(rows, found.statistic, found.df)
        return TermTest(statistic, found.df, _upper_tail(statistic, found.df, df))

    def _test(
        self,
        influence: Influence,
        term: Term,
        against: str,
        coef: Floats,
        covariance: Covariance,
        df: float,
    ) -> TermTest:
        if covariance.unit == 0 or not math.isfinite(covariance.unit):
            return TermTest(math.nan, math.nan, math.nan)
        blocks = self.model.penalties_on(term.place)
        if term.name in self.within_clusters and not blocks:
            return TermTest(math.nan, influence.df(term.place), math.nan)
        if blocks and influence.smoothed is not None:
            coef = influence.smoothed
        coef = coef[term.place] / covariance.unit
        if isinstance(covariance, LevelCovariance) and covariance.place == term.place:
            total, mean, square = covariance.wald(coef)
            return _matched(df, total, *((mean, square) if blocks else (coef.size, coef.size)))
        require_memory(6 * coef.size * self.model.basis.size, "test", "use fewer basis functions")
        root = covariance.root_of(term.place)
        if not np.isfinite(covariance.unit * root).all():
            return TermTest(math.nan, math.nan, math.nan)
        if against == "zero" and term.expansion.smooth:
            rank = influence.test_rank(term.place) - (term.place.start == 0)  # less the constant
            return _smooth_test(self._centred_root(term), coef, root, rank, df)
        columns = [coef[:, None], root]
        if blocks and covariance.sampling is not None:
            columns.append(root[:, : covariance.sampling])
        elif blocks:
            columns.append(influence.sampling_root(term.place))
        if against == "zero":
            return _component_test(df, *columns)
        departures = _departures(term)
        contrasts = (departures @ each for each in columns)
        return _component_test(df, *contrasts, least_df=_LEAST_DEPARTURE)

    @cached_property
    def _factor(self) -> Matrix:
        """A saved fit has a triangle for `rows`, and rounding would turn a test's tied axes."""
        if isinstance(self.rows, DenseDesign):
            return scipy.sparse.csr_array(triangular_factor(self.rows.dense()))
        return self.rows.sparse()

    def _centred_root(self, term: Term) -> Floats:
        """R with |Rc|² the sum of squares of the term about its mean."""
        columns = SparseDesign(self._factor[:, term.place])
        means = self.means[term.place]
        values, vectors = np.linalg.eigh(columns.gram() - self.size * np.outer(means, means))
        kept = values > PIVOT_ROUNDING * values.size * values.max(initial=0)
        return (vectors[:, kept] * np.sqrt(values[kept])).T


def _departures(term: Term) -> Floats:
    """Contrasts that are all zero only on a line."""
    return scipy.linalg.null_space(term.expansion.lines().T).T[:, term.skip :]


def _within_clusters(loss: Loss) -> frozenset[str]:
    """A level that lies in one cluster fits that cluster's error, so no residual measures it."""
    if loss.clusters is None:
        return frozenset()
    found, count = set(), int(loss.clusters.max()) + 1
    for term in loss.model.terms:
        if term.expansion.exchangeable:
            levels = term.expansion.entries(loss.sample.x[:, term.columns])[1][:, 0]
            pairs = np.unique(levels * count + loss.clusters)
            if np.bincount(pairs // count).min() == 1:
                found.add(term.name)
    return frozenset(found)


def _smooth_test(metric: Floats, coef: Floats, root: Floats, rank: float, df: float) -> TermTest:
    vectors, deviations, _ = np.linalg.svd(metric @ root, full_matrices=False)
    count = int(np.count_nonzero(deviations > _NO_VARIANCE * deviations.max(initial=0)))
    if count == 0:
        return TermTest(math.nan, 0.0, math.nan)
    scores = (metric @ coef) @ vectors[:, :count] / deviations[:count]
    rank = round(min(max(rank, 1.0), count), 9)
    whole, fraction = int(rank), rank % 1
    total, cross = scores[:whole] @ scores[:whole], 0.0
    if fraction:  # these terms keep the mean at the rank, and the variance at twice that
        total += fraction * scores[whole] ** 2
        cross = math.sqrt(2 * fraction * (1 - fraction)) * scores[whole - 1] * scores[whole]
    # The signs of the singular vectors are arbitrary, so both count.
    pvalues = [_upper_tail((total + sign * cross) / rank, rank, df) for sign in (1, -1)]
    return TermTest(float(total / rank), rank, sum(pvalues) / 2)


def _component_test(
    df: float,
    estimate: Floats,
    root: Floats,
    sampling: Floats | None = None,
    *,
    least_df: float = 0.0,
) -> TermTest:
    """Wald's statistic. Under a penalty it is a mixture of χ², matched by Satterthwaite (1946)."""
    if not root.any():
        return TermTest(math.nan, 0.0, math.nan)
    factor = Cholesky.of(root @ root.T, PIVOT_ROUNDING * len(root))
    scores = factor.solve_transposed(estimate).ravel()
    missed = (estimate.ravel() - scores @ factor.root()[: factor.rank]) / factor.lengths
    if np.abs(missed).max() > _OUTSIDE * np.abs(estimate.ravel() / factor.lengths).max(initial=1):
        return TermTest(math.nan, float(factor.rank), math.nan)
    mean = square = float(factor.rank)
    if sampling is not None:
        whitened = factor.solve_transposed(sampling)
        if 0 < np.square(whitened).sum() < least_df:
            scores, whitened = _unshrunk(scores, whitened, least_df)
        mean, square = (float(np.square(each).sum()) for each in (whitened, whitened @ whitened.T))
    return _matched(df, float(scores @ scores), mean, square)


def _matched(df: float, total: float, mean: float, square: float) -> TermTest:
    """The test of a `total` of χ² terms whose weights have these sums, and sums of squares."""
    if not square:
        return TermTest(0.0, 0.0, 1.0)
    statistic, rank = total / mean, mean**2 / square
    return TermTest(statistic, rank, _upper_tail(statistic, rank, df))


def _unshrunk(scores: Floats, whitened: Floats, df: float) -> tuple[Floats, Floats]:
    """Scores, and a root of their covariance, at the weaker strength that leaves `df`."""
    vectors, deviations, _ = np.linalg.svd(whitened, full_matrices=False)
    seen = deviations > _NO_VARIANCE * deviations[0]
    vectors, shrinkage = vectors[:, seen], np.minimum(deviations[seen] ** 2, 1 - _NO_VARIANCE)
    factor = weakening(shrinkage, min(df, shrinkage.size / 2))
    weights = shrinkage / (shrinkage + (1 - shrinkage) / factor)
    return scores @ vectors * np.sqrt(weights / shrinkage), np.diag(np.sqrt(weights))


def _upper_tail(statistic: float, rank: float, df: float) -> float:
    if df == math.inf:
        return float(scipy.special.chdtrc(rank, max(statistic, 0.0) * rank))
    return float(scipy.special.fdtrc(rank, df, max(statistic, 0.0)))
