"""Least squares under quadratic penalties, posed once and then solved at any strengths."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from fastnp._core.design import BandedDesign
from fastnp._regression.solvers.banded import BandedSystem
from fastnp._regression.solvers.dense import DenseSystem
from fastnp._regression.sufficient import Reduced
from fastnp._regression.terms.expansion import Expansion
from fastnp._regression.terms.term import PenaltyBlock
from fastnp._types import Floats

System = BandedSystem | DenseSystem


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
    """The banded solver where it applies, and the dense one otherwise."""
    design, knots = reduced.design, basis.banded_knots
    if (
        knots is not None
        and isinstance(design, BandedDesign)
        and all(_fits_in_band(block, design) for block in penalties)
    ):
        system = BandedSystem(reduced, knots, penalties[0] if penalties else None)
        if penalties or system.determined:
            return system
    return DenseSystem(reduced, basis, penalties)


def _fits_in_band(block: PenaltyBlock, data: BandedDesign) -> bool:
    """Whether the rows are no wider than the data's, which surely fixes the null space."""
    rows, width = data.values.shape
    fixed = block.null.shape[1] <= min(rows, 2) or rows > 4 * width**2
    return isinstance(block.rows, BandedDesign) and block.rows.values.shape[1] <= width and fixed
