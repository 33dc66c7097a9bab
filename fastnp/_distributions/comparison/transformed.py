"""The law of a function of a random variable."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastnp._core.columns import Columns
from fastnp._core.plotting import draw_curve, labelled_axes, styled, with_legend
from fastnp._core.result import Result
from fastnp._core.summary import Summary
from fastnp._core.tables import make_frame
from fastnp._distributions.comparison.densities import read_distribution
from fastnp._distributions.comparison.function import Function
from fastnp._distributions.comparison.pushforward import Pushforward
from fastnp._types import Data, Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def transformed_density(density: Any, g: Callable[..., Any]) -> TransformedDensity:
    """The law of Y = g(X), whose density at t is Σ p(x) / |g'(x)| over the x with g(x) = t.

    The turns of `g` are found on a fine grid that follows the mass of X. A query then costs about
    ten evaluations of `g` for each x that maps to it.

    Parameters
    ----------
    density : fastnp density or SciPy distribution, of one variable
        The law of X.
    g : callable
        Any piecewise monotone function; kinks, jumps and poles are allowed. Where it is flat, Y
        has an atom, which `cdf` includes and `pdf` does not.

    Returns
    -------
    TransformedDensity

    Examples
    --------
    >>> import fastnp as fnp
    >>> from scipy.stats import uniform
    >>> square = fnp.transformed_density(uniform(-1, 2), lambda x: x**2)
    >>> print(square.pdf(0.04).round(6), square.cdf(0.04).round(6))
    2.5 0.2
    """
    if not callable(g):
        raise TypeError(f"g must be a function of one number; got {g!r}")
    return TransformedDensity(Pushforward(read_distribution(density, "density"), Function(g, "g")))


class TransformedDensity(Result):
    """The law of a function of a random variable."""

    _pushforward: Pushforward

    def pdf(self, t: Data) -> Any:
        """The density at `t`. Where g turns or its range ends, that is the greater limit."""
        queries = Columns(1).read(t)
        return queries.shaped(self._pushforward.pdf(queries.values))

    def cdf(self, t: Data) -> Any:
        """The probability that g(X) <= t."""
        queries = Columns(1).read(t)
        return queries.shaped(self._pushforward.cdf(queries.values))

    def sf(self, t: Data) -> Any:
        """The probability that g(X) > t."""
        queries = Columns(1).read(t)
        return queries.shaped(self._pushforward.sf(queries.values))

    def summary(self) -> Summary:
        """The function, and a table of the law near its median, quartiles and tails."""
        t = np.unique([self._pushforward.middle(share) for share in (0.9, 0.5, 0)])
        facts = {name.replace("_", " "): value for name, value in self._describe().items()}
        table = {"g(x)": t, "density": self.pdf(t), "cdf": self.cdf(t)}
        return Summary("Transformed density", facts, [table])

    def to_frame(self, backend: Any = None) -> Any:
        """The density and the CDF at 400 points over the middle 99% of the mass."""
        t = self._grid()
        return make_frame({"value": t, "density": self.pdf(t), "cdf": self.cdf(t)}, backend)

    def plot(self, ax: Axes | None = None, *, band: bool = True, **style: Any) -> Axes:
        """Draw the density, which has no band, over the middle 99% of the mass."""
        ax, t = labelled_axes(ax, "g(x)", "density"), self._grid()
        draw_curve(ax, t, self.pdf(t), None, styled(style, label="transformed density"))
        return with_legend(ax, style)

    def _grid(self) -> Floats:
        low, high = self._pushforward.middle(0.99)
        edges = np.linspace(low, high, 401)
        return edges[:-1] / 2 + edges[1:] / 2

    def _describe(self) -> dict[str, Any]:
        branches = self._pushforward.branches
        name = getattr(branches.g.given, "__name__", branches.g.given)
        return {"g": name, "monotone_pieces": branches.monotone_pieces}
