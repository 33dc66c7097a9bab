"""Each group's values in order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastnp._core.parts import fill_in_parts
from fastnp._groups.calls import GroupedCall
from fastnp._groups.partition import pass_over_groups
from fastnp._loops.groups.distributions import count_up_to, sort_groups
from fastnp._types import Floats, Ints


class SortedGroups(NamedTuple):
    """The first `sizes[g]` values from `offsets[g]` are those of group g, in order."""

    values: Floats
    offsets: Ints
    sizes: Ints  # 0 for a group that is left to the single call

    @classmethod
    def of(cls, call: GroupedCall, values: Floats, most: int) -> SortedGroups:
        """From `values`, which are arranged by group, and are sorted in place."""
        partition, sizes = call.partition, np.empty(len(call.partition), np.int64)
        work = 20 + 5 * np.minimum(partition.sizes, most)
        pass_over_groups(sort_groups, work, partition.offsets, most, values, sizes)
        if call.options["nan_policy"] == "raise":
            sizes[sizes < partition.sizes] = 0
        return cls(values, partition.offsets, sizes)

    def of_group(self, group: int) -> Floats:
        """One group's values."""
        return self.values[self.offsets[group] :][: self.sizes[group]]

    def extremes(self) -> tuple[Floats, Floats]:
        """The least and the greatest value of each group."""
        firsts = self.offsets[:-1]
        return self.values[firsts], self.values[firsts + np.maximum(self.sizes - 1, 0)]

    def count_up_to(self, groups: Ints, t: Floats) -> Floats:
        """How many values of group `groups[i]` are at or below each of `t[i]`."""
        counts = np.empty(t.shape)
        fill_in_parts(count_up_to, len(t), 10 + 20 * t[:1].size, *self, groups, t, counts)
        return counts
