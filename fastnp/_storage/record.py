"""The fields of a file, each checked as it is read.

Compiled loops have no bounds checks, so every shape and index that reaches one is checked here.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Collection, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastnp._types import Bools, Floats, Ints

# What is written. Lists hold records or arrays, and tuples hold values. `None` is left out.
Fields: TypeAlias = dict[str, Any]
Length: TypeAlias = int | None  # of an axis; `None` admits any


class FileError(ValueError):
    """A file that cannot be loaded."""


@contextlib.contextmanager
def refusing(file: str) -> Iterator[None]:
    """Whatever goes wrong with a file's contents becomes one kind of error."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (FileError, ImportError, MemoryError):
        raise
    except Exception as error:
        raise FileError(f"{file} is damaged: {error!s:.300}; copy it or save it again") from error


class Record:
    """A JSON object, with its arrays in place."""

    def __init__(self, fields: Any, file: str, path: str = "result.") -> None:
        if type(fields) is not dict:
            raise ValueError(f"{path[:-1]} must be a record")
        self.fields, self.file, self._path = fields, file, path

    def __contains__(self, key: str) -> bool:
        return self.fields.get(key) is not None

    def require(self, holds: Any, key: str, what: str) -> None:
        """Refuse the file unless a field is `what` it must be."""
        if not holds:
            raise ValueError(f"{self._path}{key} must be {what}")

    def record(self, key: str) -> Record:
        return Record(self.fields.get(key), self.file, f"{self._path}{key}.")

    def records(self, key: str, count: Length = None) -> list[Record]:
        pairs = enumerate(self.values(key, count))
        return [Record(each, self.file, f"{self._path}{key}[{j}].") for j, each in pairs]

    def values(self, key: str, count: Length = None) -> list[Any]:
        """A list of anything."""
        found = self._of_type(key, (list,), "a list")
        self.require(count in (None, len(found)), key, f"a list of {count}")
        return found

    def text(self, key: str) -> str:
        return self._of_type(key, (str,), "text")

    def texts(self, key: str, count: Length = None) -> tuple[str, ...]:
        found = self.values(key, count)
        self.require(set(map(type, found)) <= {str}, key, "a list of text")
        return tuple(found)

    def choice(self, key: str, choices: Collection[str]) -> str:
        if (found := self.text(key)) not in choices:
            self.require(False, key, f"one of {', '.join(choices)}, and not {found!r}")
        return found

    def flag(self, key: str) -> bool:
        return self._of_type(key, (bool,), "true or false")

    def integer(self, key: str, least: int = 0, most: int = 2**63 - 1) -> int:
        found = self._of_type(key, (int,), "a whole number")
        self.require(least <= found <= most, key, f"from {least} to {most}")
        return found

    def integers(self, key: str, stop: int) -> tuple[int, ...]:
        """A list of whole numbers from 0, under `stop`."""
        found = self.values(key)
        holds = all(type(each) is int and 0 <= each < stop for each in found)
        self.require(holds, key, f"a list of whole numbers under {stop}")
        return tuple(found)

    def number(self, key: str, least: float = -math.inf) -> float:
        """It may be infinite or NaN."""
        found = float(self._of_type(key, (float, int), "a number"))
        self.require(not found < least, key, f"at least {least}")
        return found

    def finite(self, key: str) -> float:
        self.require(math.isfinite(found := self.number(key)), key, "finite")
        return found

    def positive(self, key: str) -> float:
        self.require((found := self.finite(key)) > 0, key, "positive")
        return found

    def numbers(self, key: str, shape: tuple[int, ...]) -> Any:
        """A float for the shape (), and otherwise an array."""
        return self.floats(key, *shape) if shape else self.number(key)

    def floats(self, key: str, *shape: Length, finite: bool = False) -> Floats:
        found = np.ascontiguousarray(self.array(key, "f", shape))
        self.require(not finite or np.isfinite(found).all(), key, "finite")
        return found

    def factor(self, key: str, *shape: Length) -> Floats:
        """Floats in their own layout, on which the last bits of a product depend."""
        return self.array(key, "f", shape)

    def rising(self, key: str, count: Length = None, *, least: int = 1) -> Floats:
        """At least so many floats, each above the one before."""
        found = self.floats(key, count)
        holds = found.size >= least and found[0] == found[0] and (found[1:] > found[:-1]).all()
        self.require(holds, key, f"{least} or more rising numbers")
        return found

    def indices(self, key: str, count: Length, stop: int) -> Ints:
        """Whole numbers from 0, under `stop`."""
        found = self.array(key, "i", (count,))
        self.require(((found >= 0) & (found < stop)).all(), key, f"from 0 to {stop - 1}")
        return found

    def flags(self, key: str, count: Length) -> Bools:
        return self.array(key, "b", (count,))

    def shape(self, key: str) -> tuple[int, ...]:
        """That of an array, or () for anything else."""
        return getattr(self.fields.get(key), "shape", ())

    def array(self, key: str, kinds: str, shape: tuple[Length, ...]) -> NDArray[Any]:
        """Of one of NumPy's `kinds`."""
        found = self._of_type(key, (np.ndarray,), "an array")
        fits = found.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, found.shape, strict=True)
        )
        if not (fits and found.dtype.kind in kinds):
            wanted = " or ".join({"f": "floats", "i": "integers", "b": "flags"}[k] for k in kinds)
            what = f"{wanted} of shape {shape}, and not {found.dtype} of shape {found.shape}"
            self.require(False, key, what.replace("None", "any"))
        return found

    def _of_type(self, key: str, types: tuple[type, ...], what: str) -> Any:
        self.require(type(found := self.fields.get(key)) in types, key, what)
        return found
