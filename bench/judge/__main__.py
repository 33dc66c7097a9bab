"""Run sections of the judge, and write their tables into docs/coverage.md.

`python -m bench.judge` runs them all. A section is a module here with `tables(effort, half, r)`,
which gives Markdown. The page keeps its own prose, and holds each section between two comments.
"""

import argparse
import importlib
import re
from pathlib import Path

from bench.rsession import optional_r

PAGE = Path(__file__).parents[2] / "docs" / "coverage.md"
SECTION = r"(<!-- {0} -->\n).*?(<!-- end -->)"


def main():
    known = [name for name in re.findall(r"<!-- (\w+) -->", PAGE.read_text()) if name != "end"]
    parser = argparse.ArgumentParser(prog="python -m bench.judge", description=__doc__)
    parser.add_argument("sections", nargs="*", default=known, help=", ".join(known))
    parser.add_argument("--effort", type=float, default=1.0, help="scales the number of samples")
    parser.add_argument("--half", choices=("reported", "tuning"), default="reported")
    given = parser.parse_args()
    with optional_r() as r:
        for name in given.sections:
            text = importlib.import_module(f"bench.judge.{name}").tables(
                given.effort, given.half, r
            )
            print(text)
            if given.effort >= 1 and given.half == "reported":
                write(name, text)


def write(name, text):
    page = re.sub(
        SECTION.format(name), lambda m: f"{m[1]}{text}\n{m[2]}", PAGE.read_text(), flags=re.DOTALL
    )
    PAGE.write_text(page)


if __name__ == "__main__":
    main()
