"""A counter-based random generator: every draw is a pure function of (stream, draw number).

A stream is a `uint64`. `word(key, i)` serves as the stream of replicate, or chain, `i`, so any
thread or machine can produce any draw, in any order. Use each draw number of a stream once.
Words are SplitMix64's; a method that rejects takes its retries from a stream of its own.
"""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.build import helper
from fastnp._types import Floats

# Every constant is uint64, because Numba silently turns uint64 with int64 into another type.
_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER, _SECOND_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_BITS_OF_ONE = np.uint64(0x3FF0000000000000)

_LAYERS = 256
# Where the normal's tail begins, for the ziggurat's layers to have equal areas.
_TAIL = 3.6541528853610088


def _ziggurat_widths() -> Floats:
    """Half-widths of equal-area layers under exp(-x²/2), from the base (with its tail) up."""
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    widths = [area / height, _TAIL]
    while len(widths) < _LAYERS:
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    return np.array([*widths, 0.0])


_WIDTHS = _ziggurat_widths()
_HEIGHTS = np.exp(-(_WIDTHS**2) / 2)


@helper(inline=True)
def word(stream: np.uint64, draw: int) -> np.uint64:
    """64 random bits. Vectorises over `draw`."""
    bits = stream + (np.uint64(draw) + np.uint64(1)) * _STEP
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MULTIPLIER
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MULTIPLIER
    return bits ^ (bits >> np.uint64(31))


@helper(inline=True)
def uniform(stream: np.uint64, draw: int) -> float:
    """Uniform strictly between 0 and 1. Vectorises over `draw`."""
    return _unit(word(stream, draw))


@helper(inline=True)
def _unit(bits: np.uint64) -> float:
    # The top 52 bits as the fraction of a float in [1, 2), moved to the middle of their step.
    return float(np.uint64(bits >> np.uint64(12) | _BITS_OF_ONE).view(np.float64)) - (1 - 2.0**-53)


@helper()
def index(stream: np.uint64, draw: int, size: int) -> int:
    """Exactly uniform on `range(size)`, for a size under 2³², by Lemire's method."""
    bits, bound = word(stream, draw), np.uint64(size)
    while True:
        product = (bits >> np.uint64(32)) * bound
        fraction = product & np.uint64(0xFFFFFFFF)
        if fraction >= bound or fraction >= np.uint64(1 << 32) % bound:
            return np.int64(product >> np.uint64(32))  # type: ignore[return-value]
        bits = word(bits, 0)


@helper(inline=True)
def normal(stream: np.uint64, draw: int) -> float:
    """Standard normal, by the ziggurat method."""
    bits = word(stream, draw)
    layer, x = _ziggurat_point(bits)
    return x if abs(x) < _WIDTHS[layer + np.uint64(1)] else _normal_at_edge(bits)


@helper(inline=True)
def _ziggurat_point(bits: np.uint64) -> tuple[np.uint64, float]:
    layer = bits & np.uint64(_LAYERS - 1)
    return layer, (2 * _unit(bits) - 1) * _WIDTHS[layer]


@helper()
def _normal_at_edge(bits: np.uint64) -> float:
    while True:
        layer, x = _ziggurat_point(bits)
        above = layer + np.uint64(1)
        if abs(x) < _WIDTHS[above]:
            return x
        while layer == 0:
            excess = -math.log(uniform(bits, 1)) / _TAIL
            if excess * excess < -2 * math.log(uniform(bits, 2)):
                return math.copysign(_TAIL + excess, x)
            bits = word(bits, 0)
        height = _HEIGHTS[layer] + uniform(bits, 1) * (_HEIGHTS[above] - _HEIGHTS[layer])
        if height < math.exp(-x * x / 2):
            return x
        bits = word(bits, 0)


@helper()
def gamma(stream: np.uint64, draw: int, shape: float) -> float:
    """Gamma with a positive `shape` and scale 1, by Marsaglia and Tsang's method."""
    retries = word(stream, draw)
    boost = 1.0 if shape >= 1 else uniform(retries, 0) ** (1 / shape)
    centre = (shape if shape >= 1 else shape + 1) - 1 / 3
    spread = 1 / math.sqrt(9 * centre)
    attempt = 1
    while True:
        z, u = normal(retries, attempt), uniform(retries, attempt + 1)
        root = 1 + spread * z
        cube = root * root * root
        # The first test is a cheap lower bound on the second. Negated so that NaN ends the loop.
        if not root <= 0 and (
            u < 1 - 0.0331 * z**4
            or not math.log(u) >= z * z / 2 + centre * (1 - cube + math.log(cube))
        ):
            return centre * cube * boost
        attempt += 2
