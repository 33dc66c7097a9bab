"""The arms of an experiment: which groups are compared with which."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastnp._core.encoding import listed
from fastnp._core.labels import factorize, label_values
from fastnp._core.sample import Sample
from fastnp._types import Data, Ints


class Arms(NamedTuple):
    """Groups by their codes in `Sample.labels["groups"]`. Each of `treated` meets `control`."""

    labels: tuple[Any, ...]
    control: int

    @property
    def treated(self) -> tuple[int, ...]:
        """Every group but the control, in declared or else sorted order."""
        return tuple(code for code in range(len(self.labels)) if code != self.control)

    def require_two(self, counts: Any, unit: str) -> None:
        """Refuse a group whose count of `unit`, "rows" or "clusters", is under two."""
        for label, count in zip(self.labels, counts, strict=True):
            if count < 2:
                raise ValueError(
                    f"each of the groups must have at least two {unit}, or nothing varies; "
                    f"{label!r} has one. Leave that group out"
                )


def read_arms(groups: Data, control: Any, sample: Sample) -> Arms:
    """The groups that have rows in `sample`. Without a `control`, it is the second of two."""
    codes = sample.labels["groups"]
    if sample.kept is None:
        rows = np.empty(codes.max() + 1, dtype=np.int64)
        rows[codes] = np.arange(codes.size)
        labels = _labels_at(groups, "groups", rows)
    else:
        given, every = factorize(groups, "groups")
        labels = tuple(every[code] for code in np.unique(given[sample.kept]))
    if control is not None and (np.ndim(control) > isinstance(control, tuple)):
        raise TypeError(f"control must be one label of groups, such as {labels[0]!r}")
    if control is not None and control not in labels:
        raise ValueError(
            f"control is {control!r}, but no complete row of groups has that label; choose one "
            f"of {listed(labels)}"
        )
    if len(labels) == 1:
        raise ValueError(f"groups must hold at least two labels, to compare; got {labels[0]!r}")
    if control is None and len(labels) > 2:
        raise ValueError(
            f"groups must hold exactly two labels, unless control names the one to compare the "
            f"others with; got {listed(labels)}"
        )
    return Arms(labels, 1 if control is None else labels.index(control))


def refuse_shared_clusters(clusters: Data, arms: Arms, sample: Sample, remedy: str) -> None:
    """Name a cluster that has rows in two groups, if there is one."""
    inner, outer = sample.labels["clusters"], sample.labels["groups"]
    arm_of = np.empty(inner.max() + 1, dtype=np.int64)
    arm_of[inner] = outer
    if (rows := np.flatnonzero(arm_of[inner] != outer)).size:
        row = rows[0]
        given = rows[:1] if sample.kept is None else np.flatnonzero(sample.kept)[rows[:1]]
        (label,) = _labels_at(clusters, "clusters", given)
        raise ValueError(
            f"clusters must each lie in one of the groups, but {label!r} has rows in both "
            f"{arms.labels[outer[row]]!r} and {arms.labels[arm_of[inner[row]]]!r}; {remedy}"
        )


def _labels_at(data: Data, name: str, rows: Ints) -> tuple[Any, ...]:
    """The labels of these rows, as plain Python values."""
    codes, labels = factorize(label_values(data, name)[rows], name)
    return tuple(labels[code] for code in codes)
