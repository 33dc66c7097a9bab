"""A basis, penalties and shapes put together on data: what every fit on a basis starts from."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from fastnp._core.design import DenseDesign, Design, SparseDesign
from fastnp._core.options import read_choice, require_memory
from fastnp._core.sample import Sample
from fastnp._regression.bases.additive import Additive, LevelledExpansion, Part, SumExpansion
from fastnp._regression.bases.expansion import Basis, Detail, Expansion, Measure, TermBasis
from fastnp._regression.bases.linear import Linear
from fastnp._regression.bases.spline import BSpline, SplineExpansion
from fastnp._regression.penalties import Lasso, Penalty, Quadratic, Ridge, Roughness, TotalVariation
from fastnp._types import Floats, Ints

# The derivative that each shape holds, and its sign.
SHAPES = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}
# Caps on a spline's default pieces: alone under least squares and `Roughness`, where pieces are
# nearly free, and anywhere else.
_MOST_PIECES_BANDED, _MOST_PIECES = 200, 30
_EXTREME = 1e250


class Block(NamedTuple):
    """One term's penalty: the sum of (rows c)² or |rows c|, for c the working `coef[columns]`.

    `strength` and `bound` go with that sum. The user's P(f) is `unit` times it.
    """

    rows: Design
    null: Floats  # its columns span the c on which the penalty is zero
    unit: float
    columns: slice
    squared: bool
    strength: float | str  # a number or a rule
    bound: float | None
    penalty: Penalty
    term: int  # its place in an `Additive`
    tails: float  # as in `Measure`

    @property
    def held(self) -> Ints:
        """Coordinates of c on which the rows have full rank, when the others are zero."""
        size, nullity = self.null.shape
        if nullity == 0:
            return np.arange(size)
        directions = self.null / np.abs(self.null).max(axis=0)
        return np.sort(scipy.linalg.lapack.dgeqp3(directions.T)[1][nullity:] - 1)

    def embedded(self, size: int) -> scipy.sparse.csr_array:
        """The rows, as they act on all `size` working coefficients."""
        return _embedded(self.rows, self.columns, size)


class Model(NamedTuple):
    """A placed basis, the penalties on it, and rows with `shape @ coef >= 0`."""

    basis: Expansion
    blocks: Sequence[Block]
    shape: scipy.sparse.csr_array | None
    terms: int | None  # how many, if there is a strength for each term of an `Additive`

    def free_level(self) -> Floats | None:
        """The coefficients of the constant 1, if the basis has it and no penalty sees it."""
        level = self.basis.level
        if level is None or not self.blocks or self.blocks[0].columns.start > 0:
            return level  # the terms of a sum leave its intercept alone
        block = self.blocks[0]
        if isinstance(block.penalty, Quadratic):
            return None if _level_shares(block.null, level) is None else level
        return level if block.null.size else None

    @np.errstate(all="ignore")  # a strength may overflow in the units of x
    def reported(self, strengths: Sequence[Any] | Floats) -> Any:
        """Working strengths, one entry for each block, as the user's `.strength`.

        That is 0 without a penalty, and has one entry for each term of an `Additive`.
        """
        found = np.zeros((self.terms or 1, *np.asarray(strengths).shape[1:]))
        for block, strength in zip(self.blocks, strengths, strict=True):
            given = block.penalty.strength
            found[block.term] = (
                strength / np.float64(block.unit) if isinstance(given, str) else given
            )
        if self.terms is None:
            return found[0] if found.ndim > 1 else found.item()
        return found


def build_model(
    sample: Sample,
    basis: Basis,
    penalty: Any,
    shape: Any = None,
    *,
    quantile: bool = False,
    fine_tails: bool = False,
) -> Model:
    """Check `basis`, `penalty` and `shape` against each other, and place them on the data.

    With `quantile`, the automatic penalty of a B-spline is total variation. With `fine_tails`, the
    default knots of a B-spline on heavy-tailed x cut up the wide pieces.
    """
    if not isinstance(basis, (TermBasis, Additive)):
        raise TypeError(
            f"basis must be Linear(), BSpline(), Fourier(size), Legendre(size) or Additive(...); "
            f"got {basis!r}"
        )
    _check_magnitudes(sample)
    if isinstance(basis, Additive):
        detail = Detail(_MOST_PIECES, fine_tails)
        return _additive_model(sample, basis, penalty, shape, quantile, detail)
    chosen = _read_penalty(penalty, basis, quantile)
    banded = isinstance(chosen, Roughness) and shape is None and not quantile
    detail = Detail(_MOST_PIECES_BANDED if banded else _MOST_PIECES, fine_tails)
    curve = basis.place(sample, detail if chosen else None)
    total: Expansion = curve
    part = Part(curve, "", 0, slice(0, curve.size))
    if _needs_level(curve, chosen):
        part = part._replace(columns=slice(1, curve.size + 1))
        total = LevelledExpansion(curve.label, curve.low, curve.high, curve.size + 1, [part])
    rows = None if shape is None else _shape_rows([part], [shape], total.size)
    return Model(total, _blocks(chosen, curve, sample, part.columns), rows, None)


def _check_magnitudes(sample: Sample) -> None:
    """Refuse data whose coefficients or intervals might not fit in a float."""
    height = max(map(abs, sample.y_extremes))
    if height and not 1 / _EXTREME < height < _EXTREME:
        raise ValueError(f"y is of size {height:.0e}, too extreme for floating point; rescale it")
    ends = zip(sample.low.tolist(), sample.high.tolist(), strict=True)
    spans = [high - low or abs(high) or 1.0 for low, high in ends]
    for span in {min(spans), max(spans)}:
        # Coefficients are of size y/span or, on an orthonormal basis, y√span.
        if not (
            1 / _EXTREME < span < _EXTREME and height * max(1 / span, span**0.5) < 1e30 * _EXTREME
        ):
            raise ValueError(
                f"x has a column that spans {span:.0e}, too extreme for floating point beside y; "
                "rescale it"
            )


def _additive_model(
    sample: Sample, basis: Additive, penalty: Any, shape: Any, quantile: bool, detail: Detail
) -> Model:
    bases, samples = zip(*basis.split(sample), strict=True)
    shapes = _per_term(shape, "shape", bases, idle_on_lines=shape in ("convex", "concave"))
    overall = penalty if isinstance(penalty, Quadratic) else None
    idle = isinstance(penalty, Roughness | TotalVariation) and penalty.order > 1
    given = _per_term(None if overall else penalty, "penalty", bases, idle_on_lines=idle)
    penalties = [_read_penalty(*pair, quantile) for pair in zip(given, bases, strict=True)]
    parts, blocks, size = list[Part](), [], 1
    for own, column, chosen in zip(bases, samples, penalties, strict=True):
        curve = own.place(column, detail if chosen or overall else None)
        skip = 0 if _needs_level(curve, chosen) else 1
        columns = slice(size, size := size + curve.size - skip)
        blocks += _blocks(chosen, curve, column, columns, len(parts))
        parts.append(Part(curve, column.columns.labels[0], skip, columns))
    total = SumExpansion("Additive", sample.low, sample.high, size, parts)
    blocks += _blocks(overall, total, sample, slice(0, size))
    return Model(total, blocks, _shape_rows(parts, shapes, size), None if overall else len(parts))


def _per_term(given: Any, name: str, bases: Sequence[Basis], idle_on_lines: bool) -> Sequence[Any]:
    if not isinstance(given, list | tuple):
        return [None if idle_on_lines and isinstance(basis, Linear) else given for basis in bases]
    if len(given) != len(bases):
        raise ValueError(
            f"{name} has {len(given)} entries but the basis has {len(bases)} terms; "
            "give one for each term, with None where there is none"
        )
    return given


def _read_penalty(penalty: Any, basis: Basis, quantile: bool) -> Penalty | None:
    if penalty is None or isinstance(penalty, Penalty):
        return penalty
    if not (isinstance(penalty, str) and penalty == "auto"):
        raise (ValueError if isinstance(penalty, str | list | tuple) else TypeError)(
            "penalty must be 'auto', None, or one such as Ridge(1.0) or Roughness('gcv'), "
            f"or a list of those for Additive; got {penalty!r}"
        )
    if isinstance(basis, Linear):
        return None
    return _spline_penalty(basis.degree, quantile) if isinstance(basis, BSpline) else Roughness()


@functools.cache
def _spline_penalty(degree: int, quantile: bool) -> Penalty:
    if quantile:
        return TotalVariation(order=min(2, degree + 1))
    return Roughness(order=min(2, degree)) if degree else Ridge()


def _needs_level(curve: Expansion, penalty: Penalty | None) -> bool:
    """Whether the level that the penalty leaves free has to be a coefficient of its own."""
    return isinstance(curve, SplineExpansion) and isinstance(penalty, Lasso)


def _blocks(
    penalty: Penalty | None, curve: Expansion, sample: Sample, columns: slice, term: int = 0
) -> list[Block]:
    """The penalty in working units, or nothing where it is zero on the whole basis."""
    if penalty is None:
        return []
    measure = penalty.measure(curve, sample)
    if columns.stop - columns.start < curve.size:
        measure = _without_first(measure, np.asarray(curve.level))
    elif isinstance(curve, SplineExpansion) and isinstance(penalty, Ridge):
        measure = _with_free_level(measure, curve.level)
    rows, null, unit, tails = measure
    strength, bound = penalty.strength, penalty.bound
    if null.shape[1] == rows.shape[1]:
        return []
    if (bound is not None or not isinstance(strength, str)) and not 0 < unit < math.inf:
        raise ValueError("penalty overflows in the units of x; rescale x")
    if not isinstance(strength, str):
        strength = min(strength * unit, sys.float_info.max)
    if bound is not None:
        bound /= unit
    return [
        Block(rows, null, unit, columns, penalty.squared, strength, bound, penalty, term, tails)
    ]


def _level_shares(null: Floats, level: Floats) -> Floats | None:
    """The combination of a null space that is the constant, if there is one."""
    directions = null / np.linalg.norm(null, axis=0)
    shares = np.linalg.lstsq(directions, level)[0]
    return shares if np.abs(directions @ shares - level).max() < 1e-10 else None


def _with_free_level(measure: Measure, level: Floats) -> Measure:
    """The least that a squared penalty takes on f plus any constant."""
    require_memory(4 * level.size**2, "this penalty", "use fewer basis functions")
    rows = measure.rows.dense()
    image = rows @ level
    rows = rows - np.outer(image, image @ rows / (image @ image))
    return measure._replace(rows=DenseDesign(rows), null=np.column_stack([level, measure.null]))


def _without_first(measure: Measure, level: Floats) -> Measure:
    """A term's penalty once the intercept stands for its first function."""
    shares = _level_shares(measure.null, level)
    if shares is None:
        measure, constant = _with_free_level(measure, level), 0
    else:
        constant = int(np.abs(shares).argmax())
    null = np.delete(measure.null, constant, axis=1)
    null = (null - np.outer(level, null[0] / level[0]))[1:]
    return measure._replace(rows=SparseDesign(measure.rows.sparse()[:, 1:]), null=null)


def _shape_rows(
    parts: Sequence[Part], shapes: Sequence[Any], size: int
) -> scipy.sparse.csr_array | None:
    stack = []
    for part, shape in zip(parts, shapes, strict=True):
        for name in () if shape is None else shape if isinstance(shape, list | tuple) else [shape]:
            derivative, sign = SHAPES[read_choice(name, "shape", SHAPES)]
            rows = part.curve.shape_rows(derivative).sparse()[:, part.skip :]
            stack.append(sign * _embedded(SparseDesign(rows), part.columns, size))
    matrix = scipy.sparse.vstack(stack, format="csr") if stack else None
    return matrix if matrix is not None and matrix.nnz else None


def _embedded(rows: Design, columns: slice, size: int) -> scipy.sparse.csr_array:
    own = rows.sparse()
    return scipy.sparse.csr_array(
        (own.data, own.indices + columns.start, own.indptr), shape=(own.shape[0], size)
    )
