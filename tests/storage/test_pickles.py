"""Only the version that wrote a pickle reads it."""

import copy
import pickle
import re
from pathlib import Path

import pytest

import fastnp as fnp

OLD = sorted((Path(__file__).parent / "pickles_0_2_0").iterdir())


def naming(version):
    return f"from fastnp {re.escape(version)}.*this is fastnp {re.escape(fnp.__version__)}.*save"


@pytest.mark.parametrize("path", OLD, ids=lambda path: path.stem)
def test_pickles_from_before_versions_were_marked_are_refused(path):
    with pytest.raises(pickle.UnpicklingError, match=naming("0.2.0")):
        pickle.loads(path.read_bytes())


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_another_version_is_refused_even_if_its_classes_have_moved(protocol, monkeypatch):
    fit = fnp.kde([1.0, 2.0], 1.0)
    assert pickle.loads(pickle.dumps(fit, protocol)).pdf(1) == fit.pdf(1)
    with monkeypatch.context() as other:
        other.setattr(fnp, "__version__", "99.0.1")
        data = pickle.dumps([fit], protocol).replace(b"_distributions", b"_elsewhere_now")
    with pytest.raises(pickle.UnpicklingError, match=naming("99.0.1")):
        pickle.loads(data)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies_work(duplicate):
    assert duplicate(fnp.BSpline()) == fnp.BSpline()
    assert duplicate(fnp.kde([1.0, 2.0], 1.0)).cdf(1.5) == pytest.approx(0.5)
