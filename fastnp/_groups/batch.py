"""Answers for many groups at once, from compiled passes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastnp._core.columns import Queries
from fastnp._core.options import require_memory
from fastnp._types import Bools, Floats, Ints


class Batch(ABC):
    """What one pass found for the groups that it `covers`. The others go through the single call.

    A subclass repeats, under the same names, those attributes and methods of `kind` that it can
    answer for all groups at once, with a first axis of groups. What it holds for a group that it
    does not cover is overwritten. A method takes an `Asked` first. Anything else, and any method
    that lacks an argument or returns `None`, is answered by each group's own `result`.

    `table` stands for `to_frame`, and gives a dict of columns with a first axis of groups.
    """

    kind: type
    covers: Bools

    @abstractmethod
    def result(self, group: int) -> Any:
        """The group's own result."""


class GroupQueries(NamedTuple):
    """Group `groups[i]` answers `points[i]`, of shape (m, d). The array may repeat its rows."""

    groups: Ints
    points: Floats
    shape: tuple[int, ...]

    @property
    def values(self) -> Floats:
        """The points of one-dimensional data."""
        return self.points[..., 0]

    def shaped(self, answers: NDArray[Any]) -> NDArray[Any]:
        """Answers of shape (groups, m, ...), as the user gets them."""
        return answers.reshape(self.shape + answers.shape[2:])


@dataclass(frozen=True)
class Asked:
    """Whether each of `count` groups answers every query, or those with its code."""

    count: int
    codes: Ints | None = None  # none is -1

    def __call__(self, queries: Queries) -> GroupQueries:
        points, codes = queries.points, self.codes
        if codes is None:
            require_answers(self.count, len(points))
            spread = np.broadcast_to(points, (self.count, *points.shape))
            return GroupQueries(np.arange(self.count), spread, (self.count, *queries.shape))
        if queries.shape == ():
            spread = np.broadcast_to(points, (codes.size, *points.shape))
            return GroupQueries(codes, spread, codes.shape)
        if queries.shape[0] != codes.size:
            raise ValueError(
                f"by has {codes.size} labels but there are {queries.shape[0]} queries; "
                "give one label for each"
            )
        each = len(points) // max(codes.size, 1)
        return GroupQueries(codes, points.reshape(codes.size, each, points.shape[1]), queries.shape)


def require_answers(groups: int, each: float) -> None:
    """Refuse too large an answer before any of it is made."""
    remedy = "ask for fewer points, or pass by= to answer each by its own group alone"
    require_memory(float(groups) * each, f"an answer for {groups:,} groups", remedy)
