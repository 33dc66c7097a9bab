"""What a programme is, and what solving one gives. Matrices only: no basis is known here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from fastnp._core.design import Design
from fastnp._types import Bools, Floats, Matrix

Solver: TypeAlias = Literal["auto", "highs"]
SOLVERS = ("auto", "highs")


class Term(NamedTuple):
    """A penalty P(c): the sum of the absolute values, or of the squares, of `rows @ c`.

    It adds `strength * P(c)` to the loss or, if `bound` is given, requires `P(c) <= bound`.
    `strength` is one number, or one for each quantile.

    With `centres` (q, p), each curve has a squared penalty of its own, on c less its centre: `rows`
    then holds those of each curve in turn, equally many.
    """

    rows: Matrix
    squared: bool
    strength: float | Floats = 0.0
    bound: float | None = None
    centres: Floats | None = None


class QuantileProgram(NamedTuple):
    """Minimise Σ_j quantile_weights[j] (Σ_i weights[i] ρ_j(y[i] - design[i] @ c_j) + penalties).

    The columns of `design` are finite and, but for outliers, of order one. They had `offsets` taken
    off, whose rounding they still carry. `weights` are zero or more. With an `ordering`,
    `quantiles` increase strictly; without, they may come in any order and repeat.

    Each curve has `shape @ c_j >= 0`. Neighbouring curves have `rows @ (c_(j+1) - c_j) >= 0`,
    where `ordering` gives the rows: a matrix, `"design"` for the data's own, or a function from
    the coefficients `(q, p)` to the rows of some points where curves cross, and no rows if none do.

    `level` holds the coefficients of the constant 1, if the design has it.

    With `solver="highs"` no row is screened out, and HiGHS gets the whole of a linear programme.
    """

    design: Design
    y: Floats
    quantiles: Floats
    weights: Floats | None = None
    offsets: Floats | float = 0.0
    level: Floats | None = None
    quantile_weights: Floats | None = None
    penalties: Sequence[Term] = ()
    shape: Matrix | None = None
    ordering: Matrix | Literal["design"] | Callable[[Floats], Matrix] | None = None
    solver: Solver = "auto"


class Solution(NamedTuple):
    """A certified optimum."""

    coef: Floats  # (q, p)
    loss: Floats  # (q,): weighted check loss, without penalties or quantile weights
    gap: float  # relative duality gap of the whole programme
    aliased: Bools  # (p,): columns that earlier ones, with the penalties, make redundant; coef 0
    strengths: Floats  # (terms, q): as given or, for a bound, the strength with the same optimum
