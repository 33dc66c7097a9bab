"""What the dense and the banded solver of quadratic penalties both provide."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from fastnp._regression.covariance import Covariance
from fastnp._types import Floats


class Solution(NamedTuple):
    """The minimum of the sum of squares plus penalties, in working units."""

    coef: Floats
    covariance: Covariance  # (Φ'WΦ + Σ λP)⁻¹
    df: float  # the trace of the hat matrix
    squares: float  # the weighted sum of squared residuals
    penalty: float  # Σ λ c'Pc
    nullity: int  # the number of directions that no penalty holds
    aliased: Sequence[Floats] = ()  # directions left out, as earlier ones make them redundant


class Path(Protocol):
    """The fits along one penalty's log strength, with every other strength fixed.

    `logs` come in multiples of a dozen.
    """

    step: float  # of a scan that is affordable
    nullity: int

    @property
    def span(self) -> tuple[float, float]:
        """The log strengths beyond which the fit hardly changes."""

    @property
    def determined(self) -> bool:
        """Whether the data alone fix the coefficients."""

    def likelihood(self, logs: Floats) -> tuple[Floats, Floats]:
        """log |Φ'WΦ + λP| - log |λP|₊, up to a constant, and the penalised sum of squares."""

    def fit(self, logs: Floats) -> tuple[Floats, Floats]:
        """The degrees of freedom and the residual sum of squares."""

    def penalty(self, log: float) -> float:
        """c'Pc."""


class System(Protocol):
    """A reduced problem with its quadratic penalties, ready for any positive strengths."""

    def solve(self, strengths: Sequence[float]) -> Solution: ...

    def path(self, index: int, strengths: Sequence[float]) -> Path: ...
