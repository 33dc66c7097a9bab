"""Bins chosen from the data.

The rules are those of Sturges (1926), Scott (1979), Freedman and Diaconis (1981), Wand (1997) for
the plug-in, and Rudemo (1982) for cross-validation.

A rule gives only a width. The edges then respect two things that rules ignore: values on a
lattice get the same number of its points in every bin, and when outliers would need too many
bins, the bulk keeps its width and the tails get bins that widen geometrically.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastnp._core.sample import Sample
from fastnp._core.spread import quantiles, standard_deviation
from fastnp._distributions.binned.bins import (
    LARGEST,
    Axis,
    Request,
    axis_of,
    equal_bins,
    is_increasing,
)
from fastnp._loops.arrays.sort import sort, sort_with
from fastnp._loops.binning.rounding import SLACK, lattice_step
from fastnp._smoothing.rules import derivative_roughness
from fastnp._types import Floats

# The bulk reaches this many interquartile ranges past the quartiles: Tukey's outer fences.
_FENCE = 3.0
# However small the sample, this many equal bins are allowed.
_FEW_BINS = 30
_MOST_TAIL_BINS = 32
# Cross-validation tries every count up to this, and then counts 2% apart.
_EVERY_COUNT = 100
# A spread below this share of the values' size is rounding error.
_NEGLIGIBLE = 1e-14
# A lattice finer than this share of the bulk leaves no comb.
_FINEST_STEP = 1e-6
# Enough values that any coarser lattice shows in them, whatever the order of the rows.
_PROBED = 8192
# Where most values are tied, the quartiles give way to quantiles ever further out.
_TAIL_LEVELS = (1 / 4, 1 / 16, 1 / 64, 1 / 256)
# Data beyond this power of two, or within its inverse, is rescaled while bins are chosen.
_SAFE_EXPONENT = 300


class _Frame(NamedTuple):
    """What edges must respect, whatever their width."""

    low: float
    high: float
    bulk: tuple[float, float]
    step: float  # of the lattice, or 0
    origin: float  # a point of the lattice
    most: int  # equal bins

    def axis(self, width: float) -> Axis:
        """Edges about `width` apart that cover `low` to `high`."""
        width = max(width, (self.bulk[1] - self.bulk[0]) / self.most)
        if self.high - self.low <= width * self.most * (1 + 1e-9):
            return self._equal(self.low, self.high, width)
        middle = self._equal(*self.bulk, width).edges
        width = (middle[-1] - middle[0]) / (middle.size - 1)
        below = middle[0] - self._tail(middle[0] - self.low, width)[::-1]
        above = middle[-1] + self._tail(self.high - middle[-1], width)
        return Axis(np.concatenate([below, middle, above]), False)

    def _equal(self, low: float, high: float, width: float) -> Axis:
        if self.step:
            first = math.ceil((low - self.origin) / self.step - SLACK)
            points = max(1, math.floor((high - self.origin) / self.step + SLACK) - first + 1)
            count = -(-points // max(1, math.floor(width / self.step + 0.5 + 1e-6)))
            low = self.origin + (first - 0.5) * self.step
            high = low + count * -(-points // count) * self.step
        else:
            count = max(1, math.ceil((high - low) / width * (1 - 1e-9)))
        return equal_bins(low, high, count, log=False, fixed=False)

    def _tail(self, length: float, width: float) -> Floats:
        """Distances from the bulk, whole widths that about double, up to at least `length`."""
        if length <= 1e-6 * width:
            return np.empty(0)
        count = min(math.ceil(math.log2(length + width) - math.log2(width)), _MOST_TAIL_BINS)
        reach = np.geomspace(min(width, length), length, min(count, self.most // 4) + 1)[:-1]
        with np.errstate(over="ignore"):
            inner = np.unique(np.rint(reach / width)) * width
        return np.append(inner[(inner > 0) & (inner < length - width / 2)], length)


def chosen_axis(sample: Sample, request: Request, dimensions: int) -> Axis:
    """The bins that a rule chooses for one column, whose values lie within its limits."""
    low, high = request.limits or (sample.low.item(), sample.high.item())
    if sample.low.item() == sample.high.item():
        return equal_bins(low, high, 1, request.log, fixed=True)
    choose = _log_axis if request.log else _linear_axis
    edges, even = choose(sample, str(request.bins), low, high, dimensions)
    if even and not request.limits and edges[0] <= low and high <= edges[-1]:
        return Axis(edges, even)
    if request.limits:
        edges = np.concatenate([[low], edges[1:-1].clip(low, high), [high]])
    edges[0], edges[-1] = min(edges[0], low), max(edges[-1], high)
    return axis_of(edges if is_increasing(edges) else np.unique(edges))


def _linear_axis(sample: Sample, rule: str, low: float, high: float, dimensions: int) -> Axis:
    exponent = math.frexp(max(-low, high))[1]
    if abs(exponent) <= _SAFE_EXPONENT:
        return _axis(sample, rule, low, high, dimensions, on_lattice=True)
    # A power of two changes no digit. This one leaves most room for a bulk far below an outlier.
    shift = _SAFE_EXPONENT - exponent
    sample = _mapped(sample, lambda x: np.ldexp(x, shift))
    axis = _linear_axis(sample, rule, math.ldexp(low, shift), math.ldexp(high, shift), dimensions)
    with np.errstate(over="ignore"):
        return Axis(np.ldexp(axis.edges, -shift).clip(-LARGEST, LARGEST), False)


def _log_axis(sample: Sample, rule: str, low: float, high: float, dimensions: int) -> Axis:
    limits = np.log([low, high]).tolist()
    axis = _axis(_mapped(sample, np.log), rule, limits[0], limits[1], dimensions, on_lattice=False)
    inner = np.exp(axis.edges[1:-1]).clip(low, high)
    step, origin = _lattice(sample)
    if step:  # Edges move to midway between lattice points, so bins narrower than a step merge.
        inner = origin + (np.floor((inner - origin) / step) + 0.5) * step
        inner = inner[(low < inner) & (inner < high)]
        low, high = max(low - step / 2, low / 2), min(high + step / 2, LARGEST)
    return Axis(np.concatenate([[low], inner, [high]]), False)


def _mapped(sample: Sample, increasing: Callable[[Floats], Floats]) -> Sample:
    fields = {name: increasing(getattr(sample, name)) for name in ("x", "low", "high")}
    return dataclasses.replace(sample, **fields)  # type: ignore[arg-type]


def _axis(
    sample: Sample, rule: str, low: float, high: float, dimensions: int, on_lattice: bool
) -> Axis:
    n = sample.effective_size
    if high - low <= _NEGLIGIBLE * max(-low, high) or sample.low.item() == sample.high.item():
        return Axis(np.array([low, high]), False)
    spread, bulk, tied = 0.0, (low, high), False
    for level in () if rule == "sturges" else _TAIL_LEVELS:
        lower, upper = quantiles(sample.values, (level, 1 - level), sample.weights, n).tolist()
        if upper - lower > max(_NEGLIGIBLE * max(-lower, upper), 1e-280):
            spread = upper - lower
            bulk = max(low, lower - _FENCE * spread), min(high, upper + _FENCE * spread)
            break
        tied = True
    finest = max(_FINEST_STEP * (bulk[1] - bulk[0]), _NEGLIGIBLE * (high - low))
    step, origin = _lattice(sample, finest) if on_lattice else (0.0, 0.0)
    most = max(_FEW_BINS, int((100 * min(n, 1e10)) ** (1 / (dimensions + 1)) + 1e-6))
    frame = _Frame(low, high, bulk, step, origin, most)

    sturges = (sample.high.item() - sample.low.item()) / (math.log2(n) + 1)
    if rule == "sturges":
        return frame.axis(sturges)
    if rule in ("cv", "plugin"):
        sample = _mapped(sample, np.ascontiguousarray)
    if rule == "cv":
        width = _cross_validated_width(sample, frame)
    elif rule == "plugin" and not tied:
        roughness, scale = derivative_roughness(sample, 1)
        width = scale * (6 / (n * roughness)) ** (1 / 3)
    elif rule != "scott" and spread:
        width = 2 * spread / n ** (1 / 3)
    else:  # Scott's, which also stands in when nearly all values are tied
        deviation = standard_deviation(sample) * math.sqrt(1 - 1 / max(n, 2))
        width = deviation * (24 * math.sqrt(math.pi) / n) ** (1 / 3)
    # The best width falls as n^(-1/(d + 2)), where the rules assume d = 1.
    width *= n ** (1 / 3 - 1 / (dimensions + 2))
    return frame.axis(min(width, sturges) if rule == "auto" and dimensions == 1 else width)


def _lattice(sample: Sample, finest: float = 0.0) -> tuple[float, float]:
    """The step of the lattice that every value lies on, if above `finest`, or 0; and a point."""
    values = sample.values
    stride = max(1, values.size // _PROBED)
    probe = np.concatenate([values[::stride], sample.low, sample.high])
    # A subsample rejects most data at once. It is given the values that it missed, a few times.
    for _ in range(4):
        probe.sort()
        step, origin = lattice_step(probe, finest), float(probe[probe.size // 2])
        if step <= max(finest, _NEGLIGIBLE * abs(origin)):
            break
        places = np.subtract(values, origin)
        places /= step
        places -= np.rint(places)
        astray = np.abs(places, out=places) > SLACK
        if not astray.any():
            return step, origin
        probe = np.append(probe, values[astray][: probe.size])
    return 0.0, 0.0


def _cross_validated_width(sample: Sample, frame: _Frame) -> float:
    """The width with the least leave-one-out risk, Σ (2p - (n + 1)p²) / ((n - 1)h) over bins."""
    n = sample.effective_size
    span, bulk = frame.high - frame.low, frame.bulk[1] - frame.bulk[0]
    span = span if span < 4 * bulk else bulk
    most = min(frame.most, max(_EVERY_COUNT, 2 * math.sqrt(n)))
    counts = np.unique(np.rint(np.exp(np.arange(0, math.log(most), 0.02))))
    widths = span / np.union1d(counts, np.arange(1, min(_EVERY_COUNT, most) + 1))
    trials = [frame.axis(width).edges for width in widths.tolist()]
    edges = np.concatenate(trials)
    lasts = np.cumsum([trial.size for trial in trials]) - 1
    if sample.weights is None:
        below = sort(sample.values).searchsorted(edges) / sample.n
    else:
        ordered, weights = sort_with(sample.values, sample.weights)
        below = np.append(0, weights.cumsum())[ordered.searchsorted(edges)] / sample.total_weight
    below[lasts] = 1  # the last bin is closed
    shares = np.diff(below, append=0)
    shares[lasts] = 0  # from one trial's last edge to the next trial's first
    gaps = np.diff(edges, append=0)
    terms = np.divide(shares * (2 - (n + 1) * shares), gaps, out=shares, where=shares != 0)
    risks = np.add.reduceat(terms, np.append(0, lasts[:-1] + 1))
    return float(widths[np.argmax(risks <= risks.min() + 1e-9 * abs(risks.min()))])
