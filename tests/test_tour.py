import re

import matplotlib.pyplot as plt
import pytest

from tests.processes import run_script


def test_the_tour_prints_answers_near_the_truth_and_saves_a_figure(tmp_path):
    script = "import runpy; runpy.run_module('fastnp', run_name='__main__')"
    printed = run_script(tmp_path, script, MPLBACKEND="Agg")
    pairs = re.findall(r"(-?[\d.]+) \(truth ([\d.]+)\)", printed)
    assert len(pairs) == 4
    for answer, truth in pairs:
        assert float(answer) == pytest.approx(float(truth), abs=0.1)
    assert plt.imread(tmp_path / "fastnp-tour.png").std() > 0
