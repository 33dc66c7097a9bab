"""The squared loss, with its data reduced to a few rows that have the same minimum.

Columns that are nearly dependent get a second pass, which makes the normal equations as accurate
as an orthogonal factorisation: shifted CholeskyQR2 (Fukaya, Kannan, Nakatsukasa, Yamamoto and
Yanagisawa, 2020).
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from fastnp._core.cholesky import PIVOT_ROUNDING, Cholesky
from fastnp._core.design import DenseDesign, Design
from fastnp._core.sample import Sample
from fastnp._core.standardisation import standardisation
from fastnp._regression.absorbed import absorb, factor_to_absorb
from fastnp._regression.losses.loss import Loss
from fastnp._regression.sufficient import TALL_CHUNKS, CrossProducts, Reduced, sum_of_squares
from fastnp._regression.terms.model import Model
from fastnp._regression.terms.term import PenaltyBlock
from fastnp._types import Floats, Ints

Summary = TypeVar("Summary", CrossProducts, Reduced)

# A design with fewer values than this is factored as it stands.
_SMALL_DESIGN = 4096
# Multiplications allowed for a second, dense pass over a sparse design.
_SECOND_PASS_WORK = 5e9


class SquaredLoss(Loss):
    """Σ w (y - f(x))², where y is (raw y - shift) / scale so that no sum loses digits.

    With `orthogonal`, the data is reduced by Householder's QR, which is slower and always stable.
    `reduced` spares that pass, if a model with the same functions has made it.
    """

    def __init__(
        self,
        sample: Sample,
        model: Model,
        *,
        orthogonal: bool = False,
        reduced: Reduced | None = None,
    ) -> None:
        super().__init__(sample, model)
        # The rows of x are then a smaller summary of it than any square matrix.
        self.is_wide = self.basis.parametric and self.basis.size > sample.n
        self.constant, self.orthogonal = model.free_constant(), orthogonal
        centred = self.constant is not None
        shift, factor = standardisation(np.asarray(sample.y), *sample.y_extremes, centred=centred)
        self.shift, self.scale = float(shift), 1 / float(factor)
        self.penalties = [self._in_working_units(block) for block in model.penalties]
        if reduced is not None:
            self.reduced = reduced

    @functools.cached_property
    def reduced(self) -> Reduced:
        """The data under its own weights."""
        return self.reduce(self.weights)

    def y(self, rows: slice = slice(None)) -> Floats:
        """Working y, made when it is wanted so that no copy of it all need be kept."""
        values = np.asarray(self.sample.y)[rows] - self.shift
        values *= 1 / self.scale
        return values

    def chunks(self, width: int = 1) -> Iterator[tuple[slice, Design]]:
        return iter([(slice(None), self._design)]) if self.is_wide else super().chunks(width)

    def residuals(self, coef: Floats) -> Floats:
        """y less the fit."""
        out = self.y()
        for rows, design in self.chunks():
            out[rows] -= design.times(coef)
        return out

    def residual_squares(self, coef: Floats) -> float:
        """Their weighted sum of squares, from the data itself."""
        return sum_of_squares(self.residuals(coef), self.weights)

    def score_variances(self, coef: Floats) -> Floats:
        """Each row's weight in the meat of a sandwich."""
        residuals = self.residuals(coef)
        scores = self.weighted(residuals)
        return scores * (residuals if self.counted else scores)

    def meat(self, coef: Floats) -> Design:
        """Rows whose cross-products are that meat."""
        return self.reduce(self.score_variances(coef)).design

    def function_sums(self, groups: Ints) -> Design:
        """Σ w φ over the rows of each group."""
        return self.cluster_sums(self.weighted(np.ones(self.sample.n)), groups)

    def log_weights(self) -> float:
        """What precision weights add to twice the log-likelihood."""
        if self.weights is None or self.sample.weight_type != "precision":
            return 0.0
        return float(np.log(np.maximum(self.weights, 5e-324)).sum())

    def residual_df(self, used: float) -> float:
        """The degrees of freedom that `used` leaves for the noise; NaN if there are none."""
        rows = self.size if self.counted else self.sample.count
        # Very unequal sampling weights can put Kish's size below the number of coefficients.
        left = max(self.size - used, min(rows - used, 1.0))
        return left if left > 1e-8 else math.nan

    @property
    def noise_unit(self) -> float:
        """The noise of an observation of weight 1, in the units of y, for a working noise of 1."""
        precision = self.sample.weight_type == "precision"
        return self.scale * (math.sqrt(self.weight_unit) if precision else 1.0)

    def strength_unit(self, block: PenaltyBlock) -> float:
        """A strength here, for one of 1 in the model."""
        return 1 / self.weight_unit / (1.0 if block.squared else self.scale)

    def _in_working_units(self, block: PenaltyBlock) -> PenaltyBlock:
        if block.bound is not None:
            bound = block.bound / self.scale / (self.scale if block.squared else 1.0)
            return block._replace(bound=bound)
        if isinstance(block.strength, str):
            return block
        return block._replace(strength=block.strength * self.strength_unit(block))

    def reduce(self, weights: Floats | None) -> Reduced:
        """The data under these weights, in one pass, or two if the columns are nearly dependent."""
        x, y, size = self.sample.x, np.asarray(self.sample.y), self.basis.size
        if self.is_wide:
            return Reduced.of_wide_rows(self._design, self.y(), weights)
        if factor_term := factor_to_absorb(self.basis):
            return absorb(self.basis, factor_term, x, self.y(), weights, self.orthogonal)
        if self.orthogonal:
            return self._total(Reduced.of_rows, weights, min(size, TALL_CHUNKS))
        if moments := self.basis.piece_moments(x, y, self.shift, self.scale, weights):
            return moments.reduced()
        if self.sample.n <= max(2 * size, _SMALL_DESIGN // size):
            return Reduced.of_rows(self.basis.design(x), self.y(), weights)
        sums = self._total(CrossProducts.of_rows, weights, 1)
        factor = Cholesky.of(sums.gram, PIVOT_ROUNDING * size)
        if factor.is_well_conditioned(sums.gram) or not self._repays_second_pass():
            return sums.reduced(factor)
        whitener = factor.inverse_root()

        def whitened(design: Design, y: Floats, weights: Floats | None) -> CrossProducts:
            return CrossProducts.of_rows(DenseDesign(design.times(whitener)), y, weights)

        again = self._total(whitened, weights, size)
        reduced = again.reduced(Cholesky.of(again.gram, PIVOT_ROUNDING * size))
        design = DenseDesign(reduced.design.dense() @ factor.root(definite=True))
        return Reduced(design, reduced.y, reduced.rest, reduced.total, sums)

    @functools.cached_property
    def _design(self) -> Design:
        design = self.basis.design(self.sample.x)
        return DenseDesign(design.dense()) if isinstance(design, DenseDesign) else design

    def _total(
        self,
        summarise: Callable[[Design, Floats, Floats | None], Summary],
        weights: Floats | None,
        width: int,
    ) -> Summary:
        """The sum of a summary of each chunk, which makes `width` values from each row."""
        summaries = (
            summarise(design, self.y(rows), None if weights is None else weights[rows])
            for rows, design in self.chunks(width)
        )
        return functools.reduce(operator.add, summaries)

    def _repays_second_pass(self) -> bool:
        cheap = self.sample.n * self.basis.size**2 < _SECOND_PASS_WORK
        if self.basis.parametric:
            return cheap or isinstance(self.sample.x, np.ndarray)
        return cheap and all(block.strength == 0 for block in self.penalties)
