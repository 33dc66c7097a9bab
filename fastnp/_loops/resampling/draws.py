"""A counter-based random generator: every draw is a pure function of (stream, draw number).

A stream is a `uint64`. `word(key, i)` serves as the stream of replicate, or chain, `i`, so any
thread or machine can produce any draw, in any order. Use each draw number of a stream once.
Words are SplitMix64's (Steele, Lea and Flood, 2014). Indices are Lemire's (2019), normals and
gammas Marsaglia and Tsang's (2000), and binomials come from order statistics (Devroye, 1986). A
method that rejects takes its retries from a stream of its own.
"""

from __future__ import annotations

import math
from typing import TypeAlias

import numpy as np

from fastnp._loops.compiler.build import helper
from fastnp._loops.compiler.splitmix import STEP, mix
from fastnp._types import Floats

# Numba compiles a callee again for each literal that it is given; `np.int64` hides a literal.
Draw: TypeAlias = int | np.int64

# Every constant is uint64, because Numba silently turns uint64 with int64 into another type.
_BITS_OF_ONE = np.uint64(0x3FF0000000000000)

# Up to this mean, walking a binomial's distribution function is quicker than two gamma draws.
_FEW_SUCCESSES = 20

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
# Not np.exp, whose last bits depend on the processor: this table is part of a build's name.
_HEIGHTS = np.array([math.exp(-width * width / 2) for width in _WIDTHS.tolist()])


@helper(inline=True)
def word(stream: np.uint64, draw: Draw) -> np.uint64:
    """64 random bits. Vectorises over `draw`."""
    return mix(np.uint64(stream) + (np.uint64(draw) + np.uint64(1)) * STEP)


@helper(inline=True)
def uniform(stream: np.uint64, draw: Draw) -> float:
    """Uniform strictly between 0 and 1. Vectorises over `draw`."""
    return _unit(word(stream, draw))


@helper(inline=True)
def _unit(bits: np.uint64) -> float:
    # The top 52 bits as the fraction of a float in [1, 2), moved to the middle of their step.
    return float(np.uint64(bits >> np.uint64(12) | _BITS_OF_ONE).view(np.float64)) - (1 - 2.0**-53)


@helper()
def index(stream: np.uint64, draw: Draw, size: int) -> int:
    """Exactly uniform on `range(size)`, for a size under 2³², by Lemire's method."""
    bits, bound = word(stream, draw), np.uint64(size)
    while True:
        product = (bits >> np.uint64(32)) * bound
        fraction = product & np.uint64(0xFFFFFFFF)
        if fraction >= bound or fraction >= np.uint64(1 << 32) % bound:
            return np.int64(product >> np.uint64(32))  # type: ignore[return-value]
        bits = mix(bits + STEP)


@helper(inline=True)
def normal(stream: np.uint64, draw: Draw) -> float:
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
    first = np.int64(1)
    while True:
        layer, x = _ziggurat_point(bits)
        above = layer + np.uint64(1)
        if abs(x) < _WIDTHS[above]:
            return x
        while layer == 0:
            excess = -math.log(uniform(bits, first)) / _TAIL
            if excess * excess < -2 * math.log(uniform(bits, first + 1)):
                return math.copysign(_TAIL + excess, x)
            bits = mix(bits + STEP)
        height = _HEIGHTS[layer] + uniform(bits, first) * (_HEIGHTS[above] - _HEIGHTS[layer])
        if height < math.exp(-x * x / 2):
            return x
        bits = mix(bits + STEP)


@helper()
def gamma(stream: np.uint64, draw: Draw, shape: float) -> float:
    """Gamma with a positive `shape` and scale 1, by Marsaglia and Tsang's method."""
    retries = word(stream, draw)
    boost = 1.0 if shape >= 1 else uniform(retries, np.int64(0)) ** (1 / shape)
    centre = (shape if shape >= 1 else shape + 1) - 1 / 3
    spread = 1 / math.sqrt(9 * centre)
    attempt = np.int64(1)
    while True:
        z, u = normal(retries, attempt), uniform(retries, attempt + 1)
        root = 1 + spread * z
        cube = root * root * root
        # The first test is a cheap lower bound on the second. Negated so that NaN ends the loop.
        if not root <= 0 and (
            u < 1 - 0.0331 * (z * z) * (z * z)
            or not math.log(u) >= z * z / 2 + centre * (1 - cube + math.log(cube))
        ):
            return centre * cube * boost
        attempt += 2


@helper()
def binomial(stream: np.uint64, draw: Draw, trials: int, chance: float) -> int:
    """The number of `trials` uniforms that fall under `chance`, at a cost of O(log log trials)."""
    retries, attempt = word(stream, draw), np.int64(0)
    found, sign = 0, 1
    while True:
        if chance > 0.5:  # count the failures instead
            found, sign, chance = found + sign * trials, -sign, 1 - chance
        if not trials * chance > _FEW_SUCCESSES:
            return found + sign * _few_successes(uniform(retries, attempt), trials, chance)
        # Place the uniform that is expected nearest to `chance`. That settles one side of it.
        rank = int(trials * chance)
        below = gamma(retries, attempt, float(rank))
        place = below / (below + gamma(retries, attempt + 1, float(trials + 1 - rank)))
        if place <= chance:
            found, trials, chance = (
                found + sign * rank,
                trials - rank,
                (chance - place) / (1 - place),
            )
        else:
            trials, chance = rank - 1, chance / place
        attempt += 2


@helper(inline=True)
def _few_successes(u: float, trials: int, chance: float) -> int:
    mass, odds = math.exp(trials * math.log1p(-chance)), chance / (1 - chance)
    count = 0
    while u > mass > 0 and count < trials:
        u -= mass
        mass *= odds * (trials - count) / (count + 1)
        count += 1
    return count
