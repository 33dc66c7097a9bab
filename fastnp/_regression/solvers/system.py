"""Least squares under quadratic penalties, posed once and then solved at any strengths."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from fastnp._core.design import BandedDesign
from fastnp._regression.absorbed import Absorbed
from fastnp._regression.solvers.absorbing import AbsorbingSystem, can_eliminate
from fastnp._regression.solvers.banded import BandedSystem
from fastnp._regression.solvers.constrained import SMALL
from fastnp._regression.solvers.dense import DenseSystem
from fastnp._regression.solvers.dual import DualSystem
from fastnp._regression.sufficient import Reduced
from fastnp._regression.terms.expansion import Expansion
from fastnp._regression.terms.term import PenaltyBlock
from fastnp._types import Floats

System = AbsorbingSystem | BandedSystem | DenseSystem | DualSystem


class Path(Protocol):
    """The fits along one penalty's log strength, with every other strength fixed."""

    step: float  # of a scan that is affordable
    span: tuple[float, float]  # the log strengths beyond which the fit hardly changes
    nullity: int

    @property
    def determined(self) -> bool:
        """Whether the data alone fix the coefficients."""

    def likelihood(self, logs: Floats) -> tuple[Floats, Floats]:
        """log |Φ'WΦ + λP| - log |λP|₊, up to a constant, and the penalised sum of squares."""

    def fit(self, logs: Floats) -> tuple[Floats, Floats]:
        """The degrees of freedom and the residual sum of squares."""

    def penalty(self, log: float) -> float:
        """c'Pc."""


def build_system(reduced: Reduced, basis: Expansion, penalties: Sequence[PenaltyBlock]) -> System:
    """A solver that uses the problem's structure if one applies, and else the dense one."""
    design, knots = reduced.design, basis.banded_knots
    if (
        knots is not None
        and isinstance(design, BandedDesign)
        and all(_fits_in_band(block, design) for block in penalties)
    ):
        system = BandedSystem(reduced, knots, penalties[0] if penalties else None)
        if penalties or system.determined:
            return system
    if isinstance(reduced, Absorbed) and can_eliminate(reduced, penalties):
        return AbsorbingSystem(reduced, basis, penalties)
    if has_dual_form(reduced, basis, penalties):
        return DualSystem(reduced, basis, penalties[0])
    return DenseSystem(reduced, basis, penalties)


def has_dual_form(reduced: Reduced, basis: Expansion, penalties: Sequence[PenaltyBlock]) -> bool:
    """Whether this is a ridge regression on many columns, and on fewer rows."""
    wide = basis.parametric and basis.size > max(reduced.y.size, SMALL) and reduced.y.size > 0
    return wide and len(penalties) == 1 and penalties[0].is_diagonal


def _fits_in_band(block: PenaltyBlock, data: BandedDesign) -> bool:
    """Whether the rows are no wider than the data's, which surely fixes the null space."""
    rows, width = data.values.shape
    fixed = block.null.shape[1] <= min(rows, 2) or rows > 4 * width**2
    return isinstance(block.rows, BandedDesign) and block.rows.values.shape[1] <= width and fixed
