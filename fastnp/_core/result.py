"""The base of every result: frozen, picklable within one version, and short to print."""

from __future__ import annotations

import dataclasses
from typing import Any, dataclass_transform

import numpy as np

from fastnp._core import pickles
from fastnp._core.arrays import TIME_TYPES


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
class Frozen:
    """Subclasses are frozen dataclasses whose arrays are read-only, after a pickle too."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        pickles.guard(cls)

    def __post_init__(self) -> None:
        fields = self.__dict__
        for name, value in fields.items():
            if type(value) is np.ndarray:
                # A view, so that the flags of an array that the user holds stay as they were.
                fields[name] = view = value.view()
                view.setflags(write=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickles.reduced(self)

    def __setstate__(self, state: pickles.State) -> None:
        self.__dict__.update(pickles.fields_of(state))
        Frozen.__post_init__(self)


class Result(Frozen):
    """What a public function returns."""

    def _describe(self) -> dict[str, Any]:
        """The few facts that `repr` shows, the choices made for the user among them."""
        return {}

    def __repr__(self) -> str:
        facts = ", ".join(f"{key}={brief(value)}" for key, value in self._describe().items())
        return f"{type(self).__name__}({facts})"


def brief(value: Any) -> str:
    """A value in few characters."""
    if isinstance(value, float | np.floating):
        return f"{value:.6g}"
    if isinstance(value, np.ndarray):
        if value.size > 6:
            return f"<array of shape {value.shape}>"
        return brief(list(value) if value.ndim and value.dtype.kind in "Mm" else value.tolist())
    if isinstance(value, TIME_TYPES):
        from fastnp._core.summary import as_text  # which imports this module

        return as_text(value) if value == value else "NaT"
    if isinstance(value, list):
        return f"[{', '.join(map(brief, value))}]"
    return repr(value.item() if isinstance(value, np.generic) else value)
