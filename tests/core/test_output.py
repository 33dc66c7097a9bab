import sys

import numpy as np
import pytest
import scipy.stats

from fastnp._core import progress
from fastnp._core.intervals import critical_value, tube_critical_value
from fastnp._core.summary import Summary


def test_critical_values_equal_scipys():
    assert critical_value(0.9) == pytest.approx(scipy.stats.norm.ppf(0.95))
    assert critical_value(0.9, df=4) == pytest.approx(scipy.stats.t.ppf(0.95, 4))


@pytest.mark.parametrize("df", [np.inf, 6])
def test_the_tube_holds_along_an_arc(rng, df):
    # On an arc of a great circle the formula is exact, as long as the tube does not meet itself.
    angles = np.linspace(0, 2, 100)
    paths = rng.normal(size=(40_000, 2)) @ [np.cos(angles), np.sin(angles)]
    scale = 1 if df == np.inf else np.sqrt(rng.chisquare(df, 40_000) / df)
    inside = np.abs(paths).max(axis=1) / scale < tube_critical_value(0.95, 2, df)
    assert inside.mean() == pytest.approx(0.95, abs=0.004)


def test_a_summary_lines_up_and_keeps_names_as_text():
    summary = Summary("<i>", {"n": 3}, [{"": ["<b>", "intercept"], "coef": [0.5, -12.0]}])
    assert repr(summary).splitlines()[-2:] == ["<b>         0.5", "intercept   -12"]
    assert "&lt;b&gt;" in summary._repr_html_()
    assert "<i>" not in summary._repr_html_()


def test_batches_cover_the_range_once():
    pairs = list(progress.batches(10, work_each=progress._BATCH_WORK / 4))
    assert pairs == [(0, 4), (4, 8), (8, 10)]


@pytest.mark.parametrize(
    ("option", "terminal", "late", "shown"),
    [(True, False, False, True), (False, True, True, False), (None, True, True, True),
     (None, True, False, False), (None, False, True, False)],
)  # fmt: skip
def test_when_the_bar_shows(capsys, monkeypatch, option, terminal, late, shown):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0 if late else 1e6)
    with progress.progress_bar(5, option, "draws") as advance:
        advance(5)
    assert ("100%" in capsys.readouterr().err) == shown
