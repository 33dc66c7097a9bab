"""Checks of options. Each returns the clean value, or raises naming the argument."""

from __future__ import annotations

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from fastnp._core.errors import OptionError
from fastnp._types import Seed

# The most values in one array whose size an option sets: 8 GiB of floats.
MAX_VALUES = 2**30
_REAL = (float, int, numbers.Real)  # the last alone is several times slower to test
_NOT_NUMBERS = (bool, np.timedelta64)  # though both count as integers


def read_choice(value: Any, name: str, choices: Collection[str]) -> str:
    """One of a fixed set of names."""
    if not isinstance(value, str) or value not in choices:
        raise OptionError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value


def read_flag(value: Any, name: str) -> bool:
    """`True` or `False`."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def read_number(value: Any, name: str) -> float:
    """A finite real number."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()] if value.dtype.kind in "Mm" else value.item()
    if isinstance(value, _NOT_NUMBERS) or not isinstance(value, _REAL):
        raise TypeError(f"{name} must be a number; got {value!r}")
    if not math.isfinite(value):
        raise OptionError(f"{name} must be a finite number; got {value!r}")
    return float(value)


def read_positive(value: Any, name: str, *, or_zero: bool = False) -> float:
    """A finite number above zero."""
    number = read_number(value, name)
    if number < 0 or (number == 0 and not or_zero):
        wanted = "zero or positive" if or_zero else "positive"
        raise OptionError(f"{name} must be {wanted}; got {value!r}")
    return number


def read_fraction(value: Any, name: str) -> float:
    """A number strictly between 0 and 1."""
    number = read_number(value, name)
    if not 0 < number < 1:
        raise OptionError(f"{name} must lie strictly between 0 and 1, as 0.95 does; got {value!r}")
    return number


def read_count(value: Any, name: str, *, least: int = 1, most: float = math.inf) -> int:
    """A whole number, which may be written as `1e6`."""
    number = read_number(value, name)
    if not number.is_integer() or not least <= number <= most:
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise OptionError(f"{name} must be a whole number {span}; got {value!r}")
    return int(number)


def for_each_column(value: Any, name: str, width: int) -> list[Any]:
    """An option that is a scalar for all the columns, or a sequence with an entry for each."""
    if not np.iterable(value) or isinstance(value, str):
        return [value] * width
    if len(entries := list(value)) != width:
        raise OptionError(f"{name} must be given once, or once for each of the {width} column(s)")
    return entries


def read_rng(rng: Seed) -> np.random.Generator:
    """A NumPy generator."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"rng must be None, a non-negative integer or a NumPy generator; got {rng!r}"
        ) from error


def require_memory(values: float, name: str, remedy: str) -> None:
    """Refuse, before allocating, when argument `name` asks for too many 8-byte values."""
    if not values <= MAX_VALUES:
        raise ValueError(
            f"{name} needs {values / 2**27:,.1f} GiB of memory, and the limit is "
            f"{MAX_VALUES // 2**27} GiB: {remedy}"
        )
