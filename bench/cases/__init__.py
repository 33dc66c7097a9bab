"""The table of cases and peers: the `CASES` of each module in this folder."""

import importlib
import pkgutil

TABLE = {
    module.name: importlib.import_module(f"{__name__}.{module.name}").CASES
    for module in pkgutil.iter_modules(__path__)
}
_BY_NAME = {case.name: case for cases in TABLE.values() for case in cases}
# The rows of the README.
HEADLINES = [
    _BY_NAME[name]
    for name in (
        "histogram_even", "ecdf", "kde_gaussian", "kde_grid", "kde_grid_2d", "nadaraya_watson",
        "penalised_splines_1000000", "quantile_tall", "quantile_joint", "bootstrap_mean",
    )
]  # fmt: skip
