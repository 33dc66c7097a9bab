"""The base of bases and penalties: frozen values that compare and print as they were written."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from fastnp._core.result import Result


class Specification(Result):
    """Options that the user writes down before there is any data."""

    def _set(self, **values: Any) -> None:
        """Replace fields with their checked values, during construction."""
        self.__dict__.update(values)
        Result.__post_init__(self)

    def _describe(self) -> dict[str, Any]:
        return {
            field.name: value
            for field in dataclasses.fields(self)
            if isinstance(value := getattr(self, field.name), np.ndarray) or value != field.default
        }

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            map(np.array_equal, vars(self).values(), vars(other).values())
        )

    def __hash__(self) -> int:
        return hash(type(self))
