import importlib
import pkgutil

from fastnp import _loops
from fastnp._loops.compiler.build import Loop


def every_loop():
    names = [found.name for found in pkgutil.walk_packages(_loops.__path__, "fastnp._loops.")]
    values = [value for name in names for value in vars(importlib.import_module(name)).values()]
    return list(dict.fromkeys(value for value in values if isinstance(value, Loop)))
