"""Ridge regression on more columns than rows, in its dual form (Saunders and others, 1998).

The fit lies in the span of the rows. An orthonormal basis of that span turns the problem into one
with about as many columns as rows (Hastie and Tibshirani, 2004), which `DenseSystem` solves. In
every other direction the coefficients are zero, and have their prior variance.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from fastnp._core.cholesky import PIVOT_ROUNDING, Cholesky
from fastnp._core.design import DenseDesign, Design, SparseDesign
from fastnp._core.options import require_memory
from fastnp._regression.covariance import Covariance, row_norms
from fastnp._regression.solvers.dense import DenseSystem, SpectralPath, Subspace
from fastnp._regression.solvers.solution import Solution
from fastnp._regression.sufficient import Reduced
from fastnp._regression.terms.expansion import Expansion, chunk_slices
from fastnp._regression.terms.term import PenaltyBlock
from fastnp._types import Floats, Matrix

# A column with this many times the squared length of the n-th longest would swamp the others in
# the rows' inner products, so it stays a column of its own.
_SWAMPING = 1e4
_ROUNDING = 1e-12  # of a difference of squared lengths


class RowSpace:
    """Coordinates for c: the columns `kept` as they are, and an orthonormal basis for the rest.

    The rest are u = c / `scales`, whose penalty is |u|². The basis is `columns @ mixing`.
    """

    def __init__(self, design: Design, penalty: Floats) -> None:
        """`penalty` multiplies each coefficient, and is zero on those that are free."""
        count = design.shape[0]
        require_memory(16 * count**2, "a ridge on more columns than rows", "use fewer rows")
        free = penalty == 0
        self.scales = 1 / np.where(free, np.inf, penalty)
        self.lengths = np.sqrt(design.squared_lengths())
        rows, squares = design.stored(), np.square(self.lengths * self.scales)
        kept = free | (squares > _SWAMPING * np.partition(squares, -count)[-count])
        self.kept, self.scales[kept] = np.flatnonzero(kept), 0.0
        self.columns = _transposed(rows * self.scales)
        gram = _dense(self.columns.T @ self.columns)
        factor = Cholesky.of(gram, PIVOT_ROUNDING * count)
        if isinstance(rows, np.ndarray) and not factor.is_well_conditioned(gram):
            self.columns, root = np.linalg.qr(self.columns)
            self.mixing = np.eye(count)
        else:
            root, self.mixing = (
                factor.root()[: factor.rank],
                factor.inverse_root()[:, : factor.rank],
            )
        self.rows = np.concatenate([_dense(rows[:, self.kept]), root.T], axis=1)

    def coordinates(self, design: Design) -> tuple[Floats, Floats]:
        """Each row in these coordinates, and the length in u of what they leave of it."""
        rows = design.stored()
        if isinstance(rows, np.ndarray):
            kept, rows = rows[:, self.kept], rows * self.scales
            inside = rows @ self.columns @ self.mixing
            beyond = row_norms(rows - inside @ self.mixing.T @ self.columns.T)
        else:
            kept, rows = (rows @ self._selection).toarray(), rows.copy()
            rows.data *= self.scales[rows.indices]
            inside, squares = rows @ self.columns @ self.mixing, rows.power(2).sum(axis=1)
            left = squares - np.vecdot(inside, inside)
            beyond = np.sqrt(np.where(left <= _ROUNDING * squares, 0.0, left))
        return np.concatenate([kept, inside], axis=1), beyond

    @cached_property
    def _selection(self) -> scipy.sparse.csr_array:
        count = self.kept.size
        entries = np.ones(count), (self.kept, np.arange(count))
        return scipy.sparse.csr_array(entries, shape=(self.scales.size, count))

    def coefficients(self, inside: Floats) -> Floats:
        """c, from its coordinates along the first axis."""
        coef = ((self.columns @ (self.mixing @ inside[self.kept.size :])).T * self.scales).T
        coef[self.kept] = inside[: self.kept.size]
        return coef

    def unseen(self, u: Floats) -> Floats:
        """The part of each column of `u` that no row sees."""
        return u - self.columns @ (self.mixing @ (self.mixing.T @ (self.columns.T @ u)))


class DualSystem:
    """A wide reduced problem under one diagonal penalty. Nothing is factored until it is needed."""

    def __init__(self, reduced: Reduced, basis: Expansion, block: PenaltyBlock) -> None:
        self._reduced, self._basis, self._block = reduced, basis, block
        self._penalty = block.diagonal(basis.size)

    @cached_property
    def space(self) -> RowSpace:
        return RowSpace(self._reduced.design, self._penalty)

    @cached_property
    def inner(self) -> DenseSystem:
        """The same problem in the coordinates of `space`."""
        rows, kept = self.space.rows, self.space.kept
        size = rows.shape[1]
        penalty = np.concatenate([self._penalty[kept], np.ones(size - kept.size)])
        block = self._block.with_diagonal(penalty)
        errors = np.zeros(size)  # only the free columns are tested for rank
        errors[: kept.size] = self._basis.rounding(self.space.lengths)[kept]
        basis = Subspace(errors, self._basis.nested)
        return DenseSystem(replace(self._reduced, design=DenseDesign(rows)), basis, [block])

    def path(self, index: int, strengths: Sequence[float]) -> SpectralPath:
        path = self.inner.path(index, strengths)
        path.determined = False
        return path

    def solve(self, strengths: Sequence[float]) -> Solution:
        inner, expand = self.inner.solve(strengths), self.space.coefficients
        covariance = self.covariance(strengths[0])
        covariance.inner = inner
        aliased = [expand(direction) for direction in inner.aliased]
        return replace(inner, coef=expand(inner.coef), covariance=covariance, aliased=aliased)

    def covariance(self, strength: float) -> DualCovariance:
        return DualCovariance(1.0, self, strength, 1 / math.sqrt(strength))


@dataclass(eq=False)
class DualCovariance(Covariance):
    """A dense covariance in the span of the rows, and a multiple of the prior beyond it."""

    unit: float
    system: DualSystem
    strength: float
    spread: float  # the standard deviation of u beyond the span, in `unit`

    @cached_property
    def inner(self) -> Solution:
        return self.system.inner.solve([self.strength])

    @cached_property
    def root(self) -> Floats:  # type: ignore[override]
        return self.root_of(slice(0, self.system.space.scales.size))

    @property
    def sampling(self) -> int | None:  # type: ignore[override]
        return self.inner.covariance.sampling

    def root_of(self, place: slice) -> Floats:
        space, count = self.system.space, place.stop - place.start
        size = space.scales.size
        require_memory(6 * count * size, "the covariance", "use standard_error(t)")
        rows = scipy.sparse.eye_array(count, size, k=place.start, format="csr")
        inside = space.coordinates(SparseDesign(rows))[0] @ self.inner.covariance.root
        u = rows.toarray() * space.scales
        return np.concatenate([inside, self.spread * space.unseen(u.T).T], axis=1)

    def times(self, columns: Floats) -> Floats:
        space, scales = self.system.space, self.system.space.scales[:, None]
        inside = self.inner.covariance.times(space.coordinates(DenseDesign(columns.T))[0].T)
        return space.coefficients(inside) + self.spread**2 * scales * space.unseen(scales * columns)

    def influence(self, curvature: Design) -> Floats:
        space, rows = self.system.space, _transposed(curvature.stored())
        solved = self.inner.covariance.times(space.rows.T)  # A⁻¹Φ', in the span's coordinates
        count = space.kept.size
        spread, diagonal = space.mixing @ solved[count:], np.empty(space.scales.size)
        for some in chunk_slices(diagonal.size, len(spread)):
            diagonal[some] = (rows[some] * (space.columns[some] @ spread)).sum(axis=1)
        diagonal *= space.scales
        diagonal[space.kept] = np.vecdot(solved[:count], space.rows.T[:count])
        return diagonal

    @property
    def width(self) -> int:
        return self.inner.covariance.width + 1

    def loadings(self, design: Design) -> Floats:
        """Only their lengths mean anything, which is all that a plane in many columns asks."""
        inside, beyond = self.system.space.coordinates(design)
        loadings, seen = np.zeros((len(inside), self.width)), inside.any(axis=1)
        loadings[seen, :-1] = inside[seen] @ self.inner.covariance.root  # few, if x is sparse
        loadings[:, -1] = self.spread * beyond
        return loadings

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        space = self.system.space
        inside = space.coefficients(self.inner.covariance.draw(size, rng))
        beyond = space.unseen(rng.standard_normal((size, len(inside))).T)
        return inside + self.spread * space.scales[:, None] * beyond


def _dense(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _transposed(matrix: Matrix) -> Matrix:
    return matrix.T if isinstance(matrix, np.ndarray) else scipy.sparse.csr_array(matrix.T)
