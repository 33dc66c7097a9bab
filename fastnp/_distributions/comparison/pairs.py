"""Two densities, and the integral of any function of them. Each divergence is one such function."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastnp._core.encoding import Encoding, noun_of
from fastnp._distributions.bounds import read_bounds
from fastnp._distributions.comparison.densities import Density, read_distribution
from fastnp._distributions.comparison.plain import read_density
from fastnp._distributions.comparison.quadrature import Limits, integrate
from fastnp._types import Floats

# The mass between two floats at which their spacing starts to show in an integral.
_COARSE = 1e-8


class Pair(NamedTuple):
    """Two densities, and the interval on which they are compared."""

    p: Density
    q: Density
    limits: Limits

    def integral(self, f: Callable[[Density, Density, Floats], Floats], atol: float = 0.0) -> float:
        """The integral of a non-negative `f(p, q, t)`, which is 0 where both densities are."""
        total = 0.0
        for p, q, (low, high) in self.recentred():
            low = max(low, min(p.support[0], q.support[0]))
            high = min(high, max(p.support[1], q.support[1]))
            if low < high:
                breaks, poles = np.append(p.breaks, q.breaks), p.poles + q.poles
                total += integrate(partial(f, p, q), breaks, (low, high), poles, atol=atol)
        return total

    def recentred(self) -> list[Pair]:
        """The interval in parts, each with both densities measured from an origin that suits it.

        Beside a shifted density's own origin, floats can be too far apart to follow it.
        """
        p, q, limits = self
        origins = sorted({each.location or 0.0 for each in (p, q) if _needs_own_origin(each)})
        if not any(origins) or any(each.location is None and each.poles for each in (p, q)):
            return [self]
        cuts = np.clip([-np.inf, *(a / 2 + b / 2 for a, b in pairwise(origins)), np.inf], *limits)
        parts = []
        for origin, (low, high) in zip(origins, pairwise(cuts.tolist()), strict=True):
            part = Pair(p.shifted(origin), q.shifted(origin), (low - origin, high - origin))
            for end, own, other in zip(p.support, part.p.support, part.q.support, strict=True):
                # Ends that differ only by rounding must not be told apart.
                if low <= end <= high and 0 < abs(own - other) <= 4 * math.ulp(end) < math.inf:
                    return [self]
            parts.append(part)
        return parts


def shared_encoding(p: Any, q: Any) -> Encoding:
    """What both distributions are of: numbers, dates or durations."""
    encodings = [each._columns.encoding() for each in (p, q) if hasattr(each, "_columns")]
    if len(nouns := list(dict.fromkeys(map(noun_of, encodings)))) > 1:
        raise TypeError(f"p is a density of {nouns[0]}, but q of {nouns[1]}; give both one type")
    return encodings[0] if encodings else None


def read_pair(p: Any, q: Any, bounds: Any) -> Pair:
    """Two distributions on the whole line, or within `bounds` any two densities."""
    encoding = shared_encoding(p, q)
    if bounds is None:
        return Pair(read_distribution(p, "p"), read_distribution(q, "q"), (-math.inf, math.inf))
    limits = read_bounds(bounds, encoding)
    return Pair(read_density(p, "p", limits), read_density(q, "q", limits), limits)


def _needs_own_origin(density: Density) -> bool:
    if density.location is None:
        return False
    return bool(density.poles) or math.ulp(density.location) * density.height > _COARSE
