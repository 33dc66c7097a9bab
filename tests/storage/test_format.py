"""Format version 1 stays readable, documented and whole."""

import dataclasses
import json
import re

import numpy as np
import pytest

import fastnp as fnp
from fastnp._storage.kinds import KINDS
from tests.processes import ROOT
from tests.storage.answers import differences
from tests.storage.editing import saved, vocabulary
from tests.storage.examples import MAKERS, example
from tests.storage.fields import KNOWN
from tests.storage.freeze import FOLDER, lasting_answers


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.fnp")))
def test_the_committed_files_give_their_recorded_answers(name):
    recorded = json.loads((FOLDER / f"{name}.json").read_text())
    assert list(differences(lasting_answers(name), recorded, 1e-6)) == []


def test_all_that_is_written_is_documented_and_in_a_committed_file():
    written = vocabulary(saved(example(name).fit) for name in MAKERS)
    text = (ROOT / "docs" / "saving.md").read_text("utf-8")
    assert set(KINDS) - written == set()
    assert written - set(re.findall(r'[`"]([$\w]+)[`"]', text)) == set()
    committed = vocabulary(path.read_bytes() for path in FOLDER.glob("*.fnp"))
    assert written - committed == set(), "a new field needs a committed file: see freeze.py"


def test_every_public_class_has_an_example():
    public = {each for name in fnp.__all__ if isinstance(each := getattr(fnp, name), type)}
    assert public - set(classes_within_examples()) == {fnp.ConvergenceError, fnp.TransformedDensity}


def fields_of(value):
    """Declared fields, or else the attributes that are no cached property."""
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value)]
    return getattr(value, "_fields", None) or [
        name for name in vars(value) if not hasattr(getattr(type(value), name, None), "attrname")
    ]


def classes_within_examples():
    """Each class of fastnp's that a result holds, and its fields."""
    found, seen, waiting = {}, {}, [example(name).fit for name in MAKERS]
    while waiting:
        if id(value := waiting.pop()) in seen or isinstance(value, np.ndarray):
            continue
        seen[id(value)], kind = value, type(value)
        if kind.__module__.startswith("fastnp"):
            found.setdefault(kind, set()).update(names := fields_of(value))
            rebuilt = {word[1:] for word in KNOWN.get(kind.__name__, "").split() if word[0] == "~"}
            waiting += [getattr(value, name) for name in names if name not in rebuilt]
        elif isinstance(value, list | tuple | dict):
            waiting += value.values() if isinstance(value, dict) else value
    return found


def test_no_result_has_a_field_that_saving_does_not_know_of():
    unknown = {
        kind.__name__: " ".join(sorted(extra))
        for kind, names in classes_within_examples().items()
        if (extra := names - set(KNOWN.get(kind.__name__, "").replace("~", "").split()))
    }
    assert unknown == {}, "save these in fastnp/_storage, and then list them in fields.py"
