"""Pairs of columns from public data sets that come with R, MASS, quantreg, boot and nlme."""

import numpy as np

from bench.judge.qgam import CACHE

# The package, the data set, and x and y as R expressions.
HALVES = {
    "tuning": {
        "Motorcycle crash": ("MASS", "mcycle", "times", "accel"),
        "Old Faithful": ("datasets", "faithful", "waiting", "eruptions"),
        "Ozone by wind": ("datasets", "airquality", "Wind", "Ozone"),
        "Boston prices by rooms": ("MASS", "Boston", "rm", "medv"),
        "Mammals' speed": ("quantreg", "Mammals", "log(weight)", "speed"),
        "Tree size": ("MASS", "Sitka", "Time", "size"),
    },
    "reported": {
        "Engel's food spending": ("quantreg", "engel", "income", "foodexp"),
        "GAG in urine by age": ("MASS", "GAGurine", "Age", "GAG"),
        "Boston prices by status": ("MASS", "Boston", "lstat", "medv"),
        "Nitric oxides by distance": ("MASS", "Boston", "dis", "nox"),
        "Cats' hearts": ("MASS", "cats", "Bwt", "Hwt"),
        "Geyser waits": ("MASS", "geyser", "waiting", "duration"),
        "Ozone by temperature": ("datasets", "airquality", "Temp", "Ozone"),
        "Stations by magnitude": ("datasets", "quakes", "mag", "stations"),
        "Chicks' weights": ("datasets", "ChickWeight", "Time", "weight"),
        "Language score by IQ": ("MASS", "nlschools", "IQ", "lang"),
    },
}
IN_R = """
data({1}, package = "{0}", envir = environment())
na.omit(with({1}, cbind({2}, {3})))
"""


def load(r, source):
    """x and y."""
    file = CACHE / ("-".join(source) + ".npy")
    if not file.exists():
        r.prepare(IN_R.format(*source), {})()
        CACHE.mkdir(exist_ok=True)
        np.save(file, r.answer().reshape(2, -1))
    return np.load(file)


def folds(n, count):
    """The rows to fit and the rows to hold out, for each of `count` seeded folds."""
    fold = np.random.default_rng(n).permutation(n) % count
    return [(fold != each, fold == each) for each in range(count)]
