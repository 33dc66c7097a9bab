"""The law of g(X), by the change of variables on each branch where g is monotone.

Each branch adds p(x) / |g'(x)| at the x that it maps to t. Close to a branch's end rounding hides
that x, and the ratio may be 0/0, so there the term follows the power law that it shows further off.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from fastnp._distributions.comparison.branches import Branches
from fastnp._distributions.comparison.densities import WIDEST, Distribution
from fastnp._distributions.comparison.function import Function, crossings, slopes
from fastnp._distributions.comparison.power_law import RUNGS, continued
from fastnp._distributions.comparison.quadrature import TOLERANCE, Limits
from fastnp._types import Floats, Ints

# Breaks at these many spreads from the bulk: a piece that spans more decades hides its mass.
_SPREADS = np.outer([-1, 1], np.logspace(2, 100, 50)).ravel()
# A tail is a power law if its power drifts less than this in a step 8 times closer to the pole.
_STRAIGHT = 1e-5
# Within this many roundings of a branch's end, a root has too few digits to use.
_BLURRED = 1000
# The share of a branch's range, at each end, in which a power law may stand in.
_NEAR_END = 0.01


class Pushforward(Distribution):
    """The law of g(X), where X has the law `source`."""

    underflows = True

    def __init__(self, source: Distribution, g: Function, far_tails: bool = False) -> None:
        self.source, self.branches = source, Branches(source, g, far_tails)
        self.possible_poles = self.branches.y[self.branches.starts]

    def with_far_tails(self) -> Pushforward:
        if np.isfinite(self.source.support).all():
            return self
        return Pushforward(self.source.with_far_tails(), self.branches.g, far_tails=True)

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        return self.branches.g(self.source.sample(size, rng=rng))

    @np.errstate(over="ignore")
    def pdf(self, t: Floats) -> Floats:
        return np.exp(self.logpdf(t))

    def logpdf(self, t: Floats) -> Floats:
        logs = self._sum_of_terms(t, t)
        at_ends = np.isin(t, self.possible_poles) & np.isfinite(t)
        from_below = self._sum_of_terms(t[at_ends], np.nextafter(t[at_ends], -np.inf))
        logs[at_ends] = np.maximum(logs[at_ends], from_below)
        for side, (centre, start, level, power) in self._power_tails.items():
            far = side * (t - centre) > start
            logs[far] = level - power * np.log(side * (t[far] - centre) / start)
        return logs

    @np.errstate(all="ignore")
    def _sum_of_terms(self, t: Floats, beside: Floats) -> Floats:
        """The log density at t, from the branches that reach the level `beside` it."""
        branches, logs = self.branches, np.where(np.isnan(t), np.nan, -np.inf)
        for rows, numbers in branches.reaching(beside):
            gaps = abs(t[rows] - branches.y[branches.ends[:, numbers]])
            distances = np.fmin(*gaps)
            terms, errors = self._terms(beside[rows], numbers, distances)
            lost = ~(errors < branches.g.trusted) & (distances < _NEAR_END * np.fmax(*gaps))
            if lost.any():
                ends = np.array([gaps[1] < gaps[0], numbers])[:, lost]
                guesses, bound = np.log(self._continued(ends, distances[lost])), 20 * errors[lost]
                # A term with any digits left can refute the law.
                refuted = (bound < 1) & (abs(np.expm1(guesses - terms[lost])) > bound)
                terms[lost] = np.where(refuted | np.isnan(guesses), terms[lost], guesses)
            np.logaddexp.at(logs, rows, terms)
        return logs

    def _terms(self, t: Floats, numbers: Ints, distances: Floats) -> tuple[Floats, Floats]:
        """log(p(x) / |g'(x)|) on each branch, and its error at these distances from an end."""
        g, spread = self.branches.g, 1 / self.source.height
        x, y = self.branches.brackets(t, numbers)
        roots, misses = crossings(g, t, x, y)
        width, rise = abs(x[1] - x[0]), y[1] - y[0]
        # A first step that is small beside X's spread, but not lost in the rounding of g.
        step = np.fmin(7 * g.epsilon**0.5 * abs(t) * width / rise, spread)
        step = np.maximum(step, np.minimum(width, abs(roots) / 4))
        slope, errors = slopes(g, roots, np.maximum(step, 0.4 * g.epsilon ** (1 / 6) * spread))
        rounding = g.epsilon * (abs(t) + abs(roots) * slope)
        # Where g jumps over t, the root misses it by far more than rounding.
        noise = 100 * (rounding + g.epsilon * spread * slope)
        jumped = misses > TOLERANCE * np.nan_to_num(rise, posinf=0) + noise
        errors += (misses + rounding + g.tiny) / distances
        errors[jumped | ~((slope > 1e10 * g.tiny) & (slope < 1e-10 / g.tiny))] = np.inf
        logs = np.fmax(self.source.logpdf(roots) - np.log(slope), -np.inf)
        return np.where(jumped, -np.inf, logs), errors

    def _continued(self, ends: Ints, distances: Floats) -> Floats:
        """Terms from the levels further off, near the `ends` that index `Branches.ends`."""
        g, x, y, places = self.branches.g, self.branches.x, self.branches.y, self.branches.ends
        distinct, which = np.unique(
            np.ravel_multi_index(tuple(ends), places.shape), return_inverse=True
        )
        side, numbers = np.unravel_index(distinct[:, None], places.shape)
        end, other = places[side, numbers], places[1 - side, numbers]
        level, middle = y[end], y[(end + other + (other > end)) // 2]
        t = level + (middle - level) * RUNGS
        near = x[end] + np.copysign(_BLURRED * g.epsilon * x[end], other - end)
        blur = np.fmax(abs(g(near) - level), _BLURRED * g.epsilon * abs(level))
        rungs, found = abs(t - level), np.full((2, *t.shape), np.inf)
        tried = (rungs > blur) & (rungs < np.inf)
        found[:, tried] = self._terms(t[tried], numbers[tried.nonzero()[0], 0], rungs[tried])
        return continued(rungs, np.exp(found[0]), found[1], g.trusted, which, distances)

    @cached_property
    @np.errstate(invalid="ignore", divide="ignore")
    def _power_tails(self) -> dict[int, tuple[float, float, float, float]]:
        """For each side on which poles of g give a power law, what continues it past the floats."""
        tails, branches = {}, self.branches
        for side in (-1, 1):
            poles = branches.ends_at_pole(side)
            if not poles.any() or self._is_cut_short(side):
                continue
            roundings = branches.g.epsilon**-0.5 * np.array([64, 8, 1])
            levels = np.array([branches.levels_near_ends(side, k)[poles].min() for k in roundings])
            if (side * self.possible_poles > levels[-1]).sum() > poles.sum():
                continue  # other branches end further out
            logs = self._sum_of_terms(side * levels, side * levels)
            for centre in (0.0, float(self.middle(0)[0])):
                distances = levels - side * centre
                earlier, power = -np.diff(logs) / np.diff(np.log(distances))
                if power > 1 and abs(power - earlier) < _STRAIGHT:
                    tails[side] = centre, distances[-1], logs[-1], power
                    break
        return tails

    @np.errstate(invalid="ignore")
    def _is_cut_short(self, side: int) -> bool:
        """Whether g still heads to this side where the grid leaves an endless tail of X."""
        last, before = self.branches.outermost
        is_moving = side * (last - before) > 1e-9 * abs(before)
        return bool((is_moving & np.isinf(self.source.support)).any())

    @cached_property
    def horizons(self) -> Limits:  # type: ignore[override]
        return -self._horizon(-1), self._horizon(1)

    def _horizon(self, side: int) -> float:
        if side in self._power_tails:
            return math.inf
        branches = self.branches
        furthest = min((side * branches.y).max(), WIDEST) if self._is_cut_short(side) else math.inf
        levels = branches.levels_near_ends(side, _BLURRED)[branches.ends_at_pole(side)]
        return float(levels.min(initial=furthest))

    def cdf(self, t: Floats) -> Floats:
        return self._share(t, above=False)

    def sf(self, t: Floats) -> Floats:
        return self._share(t, above=True)

    def _share(self, t: Floats, above: bool) -> Floats:
        # Branches that lie wholly on the wanted side, and then the parts of those that t cuts.
        branches, masses = self.branches, self._masses
        outer, inner = branches.ends[::-1] if above else branches.ends
        order = np.argsort(branches.y[inner])
        if above:
            whole = np.append(masses[order][::-1].cumsum()[::-1], 0)
        else:
            whole = np.append(0, masses[order].cumsum())
        shares = whole[branches.y[inner[order]].searchsorted(t, "right")]
        for rows, numbers in branches.reaching(t):
            roots = crossings(branches.g, t[rows], *branches.brackets(t[rows], numbers))[0]
            parts = self._mass_between(np.array([branches.x[outer[numbers]], roots]))
            shares += np.bincount(rows, parts, t.size)
        return np.where(np.isnan(t), np.nan, np.minimum(shares / masses.sum(), 1))

    @cached_property
    def _masses(self) -> Floats:
        return self._mass_between(self.branches.x[self.branches.ends])

    def _mass_between(self, x: Floats) -> Floats:
        """The mass of X between two rows of places, from the smaller of their tails."""
        places, rows = np.unique(x, return_inverse=True)
        below, above = self.source.cdf(places)[rows], self.source.sf(places)[rows]
        return abs(np.where(below.sum(axis=0) < 1, below[1] - below[0], above[1] - above[0]))

    def middle(self, share: float) -> Floats:
        """Roughly the ends of the central interval that holds this share of the mass."""
        order = np.argsort(self.branches.y)
        levels = np.diff(self.source.cdf(self.branches.x), prepend=0)[order].cumsum()
        return self.branches.y[order][levels.searchsorted([(1 - share) / 2, (1 + share) / 2])]

    @cached_property
    def breaks(self) -> Floats:  # type: ignore[override]
        g, x, y = self.branches.g, self.branches.x, self.branches.y
        if self._masses[np.equal(*y[self.branches.ends])].sum() > TOLERANCE:
            raise ValueError("g is flat where X has mass, so g(X) has no density; use its cdf")
        given, (low, high) = self.source.breaks, self.middle(0.5)
        bulk = y[x.searchsorted(given[0]) : x.searchsorted(given[-1]) : 100]
        points = np.concatenate([g(given), bulk, self.possible_poles])
        points = points[abs(points) < _SPREADS.max() * max(-low, high)]
        with np.errstate(over="ignore"):
            away = low + (high - low) * _SPREADS
        return np.union1d(points, away.clip(points.min(), points.max()))
