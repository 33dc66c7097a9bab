"""The table of cases and peers: the `CASES` of each module in this folder."""

import importlib
import pkgutil

TABLE = {
    module.name: importlib.import_module(f"{__name__}.{module.name}").CASES
    for module in pkgutil.iter_modules(__path__)
}
