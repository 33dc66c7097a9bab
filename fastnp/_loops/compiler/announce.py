"""A line on the terminal while a loop is compiled, so that a first call does not seem to hang."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import event

_ERASE = "\r\x1b[K"


class _Announcer(event.Listener):
    """Numba tells it of each compile, and not of a build that the cache had."""

    def __init__(self, name: str) -> None:
        self.name, self.shown = name, False

    def on_start(self, _: Any) -> None:
        if not self.shown:
            self.shown = True
            _show(f"fastnp: compiling {self.name}, once (see python -m fastnp compile)")

    def on_end(self, _: Any) -> None:
        """The line stays until the loop's last helper is done."""


@contextlib.contextmanager
def announced(function: Callable[..., Any]) -> Iterator[None]:
    """Show a line if `function` is compiled meanwhile, and erase it afterwards."""
    announcer = _Announcer(function.__name__.strip("_"))
    try:
        with event.install_listener("numba:compile", announcer):
            yield
    finally:
        if announcer.shown:
            _show("")


def _show(text: str) -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print(_ERASE + text, end="", file=sys.stderr, flush=True)
