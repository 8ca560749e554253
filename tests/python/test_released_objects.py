"""Every file and pickle of a release loads with the same results, and new pickles are portable."""

import copy
import io
import pickle
import pickletools
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from released_objects import compute_results

import weald

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ARCHIVES = sorted((Path(__file__).parent / "models").glob("release-*.zip"))
ENTRIES = [entry for archive in ARCHIVES for entry in zipfile.Path(archive).iterdir()]
PUBLIC_MODULES = {
    *("weald", "weald.comparison", "weald.export", "weald.halfsample", "weald.importance.mmd"),
    "weald.tuning",
}


def parametrize_entries(suffix):
    entries = [entry for entry in ENTRIES if entry.suffix == suffix]
    return pytest.mark.parametrize("entry", entries, ids=lambda entry: entry.stem)


def assert_released_results(entry, value):
    expected = np.load(io.BytesIO((entry.parent / f"{entry.stem}.npz").read_bytes()))
    actual = compute_results(entry.stem, value)
    assert actual.keys() == expected.keys()
    for key, result in actual.items():
        assert result.shape == expected[key].shape, key
        assert_allclose(result, expected[key], rtol=1e-9, atol=1e-12, err_msg=key)


class RecordingUnpickler(pickle.Unpickler):
    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.names = []

    def find_class(self, module, name):
        self.names.append((module, name))
        return super().find_class(module, name)


@parametrize_entries(".weald")
def test_released_file_loads_and_saves_again(entry, tmp_path):
    (tmp_path / "released").write_bytes(entry.read_bytes())
    forest = weald.load(tmp_path / "released")
    assert_released_results(entry, forest)
    forest.save(tmp_path / "current")
    assert_released_results(entry, weald.load(tmp_path / "current"))


@parametrize_entries(".pickle")
def test_released_pickle_loads_and_copies(entry):
    value = pickle.loads(entry.read_bytes())
    assert_released_results(entry, value)
    assert_released_results(entry, copy.deepcopy(value))


@parametrize_entries(".pickle")
def test_new_pickle_has_only_public_names(entry):
    data = pickle.dumps(pickle.loads(entry.read_bytes()))
    unpickler = RecordingUnpickler(data)
    assert_released_results(entry, unpickler.load())
    own_names = [(module, name) for module, name in unpickler.names if module.startswith("weald")]
    assert own_names
    assert {module for module, _ in own_names} <= PUBLIC_MODULES
    texts = {text for _, text, _ in pickletools.genops(data) if isinstance(text, str)}
    if entry.stem != "pipeline":  # scikit-learn pickles private attributes.
        private_names = {text for text in texts if text.startswith("_")}
        assert private_names <= {"_frombuffer", "_operator", "_reconstruct"}  # NumPy's and Python's


def test_pickle_of_a_newer_format_is_rejected():
    forest = weald.RegressionForest()
    with pytest.raises(ValueError, match="format 3"):
        forest.__setstate__(forest.__getstate__() | {"format": 3})
