"""Run each page's `python` blocks in order, as one script.

Set FASTNP_REDRAW=1 to write the figures that they save into `docs/figures/`.
"""

import os
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.compiled_ahead
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT / "docs" if os.environ.get("FASTNP_REDRAW") else tmp_path)
    Path("figures").mkdir(exist_ok=True)
    script = "\n".join(BLOCK.findall(page.read_text("utf-8")))
    exec(compile(script, page.name, "exec"), {"__name__": "example"})
    plt.close("all")
    for figure in re.findall(r'savefig\("(figures/[^"]+)"', script):
        assert Path(figure).stat().st_size > 0
        assert (ROOT / "docs" / figure).exists()
