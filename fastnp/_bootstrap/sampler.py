"""Resamples that a user's model draws: the parametric, residual and wild bootstraps."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastnp._bootstrap.assembly import Recipe, assemble
from fastnp._bootstrap.execution import Job
from fastnp._bootstrap.frames import FrameFunction
from fastnp._bootstrap.functions import flat_value
from fastnp._bootstrap.inputs import Dataset, read_samples
from fastnp._bootstrap.schemes import Scheme
from fastnp._bootstrap.statistic import Statistic
from fastnp._bootstrap.studentize import Studentizer
from fastnp._bootstrap.times import TimedFunction
from fastnp._types import Data, Floats, Ints


def check_sampler(sampler: Any, design: dict[str, Any]) -> None:
    """Refuse a design beside a sampler, which would be ignored."""
    if not callable(sampler):
        raise TypeError(
            f"sampler must be a function of (data, rng) that returns one resample; got {sampler!r}"
        )
    for name, value in design.items():
        if value is not None:
            raise ValueError(
                f"{name} cannot be combined with sampler, which draws each whole resample; put "
                "the design in the sampler, and pass two samples as a tuple"
            )


class Sampler:
    """A user's `sampler(data, rng)`. It gets the data as a function would, and may change them."""

    def __init__(
        self,
        function: Callable[..., Any],
        samples: list[Dataset],
        frames: tuple[Data, ...],
        is_tuple: bool,
        rng: np.random.Generator,
    ) -> None:
        self._function, self._is_tuple, self._key = function, is_tuple, int(rng.integers(2**63))
        self._frames = FrameFunction(_together, frames or (None,))
        self._arrays: list[Data] = [
            np.asarray(*pair)
            for rows in samples
            for pair in zip(rows.arrays, rows.dtypes, strict=True)
        ]
        self._timed = TimedFunction(_together, samples)

    def draw(self, resample: int) -> tuple[Data, ...]:
        """Each array or frame of the resample with this number."""
        given = self._frames(*self._timed.arguments(*map(np.array, self._arrays)))
        rng = np.random.default_rng([self._key, resample])
        drawn = self._function(given if self._is_tuple else given[0], rng)
        if not self._is_tuple and drawn is not None and not isinstance(drawn, tuple):
            return (drawn,)
        if self._is_tuple and isinstance(drawn, tuple | list) and len(drawn) == len(given):
            return tuple(drawn)
        wanted = f"a tuple of {len(given)}" if self._is_tuple else "one array or frame"
        raise TypeError(f"sampler must return {wanted}, as data is; got {drawn!r:.80}")


def _together(*arrays: Data) -> tuple[Data, ...]:
    return arrays


@dataclass(eq=False)
class Sampled(Statistic):
    """`function` of the arrays that a sampler draws."""

    function: Callable[..., Any]
    name: str  # of the argument that it came as
    sampler: Sampler
    shape: tuple[int, ...]
    estimate: Floats
    null: float | None = None  # `no_effect`

    def __post_init__(self) -> None:
        self.schemes, self.work, self.footprint = (), math.inf, self.estimate.size

    @property
    def no_effect(self) -> float | None:
        return self.null

    def replicates(self, resamples: Ints) -> Floats:
        values = np.empty((resamples.size, self.estimate.size))
        for place, resample in enumerate(resamples.tolist()):
            value = self.function(*self.sampler.draw(resample))
            values[place] = flat_value(value, self.shape, self.name)
        return values

    def deleted(self, scheme: Scheme, folds: Ints | None) -> Floats:
        return self.estimate[None]  # it has no scheme, so no unit matters


class _Named(NamedTuple):
    """A named statistic of any arrays, or else its standard error."""

    recipe: Recipe
    paired: bool
    contrast: str
    is_error: bool
    rng: np.random.Generator  # keys schemes that never draw

    def __call__(self, *arrays: Data) -> Floats:
        data = arrays if len(arrays) > 1 else arrays[0]
        try:
            samples = read_samples(data, self.paired, {}, "raise", by_column=0)
        except ValueError as error:
            error.add_note("This was for a resample that sampler returned.")
            raise
        job = assemble(self.recipe, samples, self.contrast, self.is_error, self.rng)
        values = job.studentizer.errors(None)[1] if job.studentizer else job.statistic.estimate
        return values.reshape(job.statistic.shape)


class _Direct(NamedTuple):
    """A user's function, of arrays and frames that are already as it takes them."""

    function: Any

    def __call__(self, *arrays: Data) -> Any:
        if not isinstance(self.function, TimedFunction):
            return self.function(*arrays)
        inner = self.function.__wrapped__
        inner = inner.__wrapped__ if isinstance(inner, FrameFunction) else inner
        return self.function.in_days(inner(*arrays))


def sampled(
    job: Job, sampler: Sampler, recipe: Recipe, paired: bool, contrast: str, studentize: Any
) -> Job:
    """The same job, on the sampler's resamples."""
    named = _Named(recipe, paired, contrast, False, np.random.default_rng(0))
    function: Any = named if recipe.function is None else _Direct(recipe.function)
    estimate, shape = job.statistic.estimate, job.statistic.shape
    statistic = Sampled(function, "statistic", sampler, shape, estimate, job.statistic.no_effect)
    if job.studentizer is None:
        return Job(statistic, None)
    function = _Direct(studentize) if callable(studentize) else named._replace(is_error=True)
    errors = Sampled(function, "studentize", sampler, shape, job.studentizer.errors(None)[1][0])
    return Job(statistic, Studentizer(statistic, [errors]))
