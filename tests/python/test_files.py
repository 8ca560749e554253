"""Saved models: old ones load, damaged ones are rejected, and a failed save loses nothing."""

import json
import pickle
import signal
import sys
import tracemalloc

import numpy as np
import pytest
import saved_models
from forests import ALL, fit_forest, make_response, parametrize_forests, predict_matrix
from numpy.testing import assert_allclose, assert_array_equal
from saved_models import X

import weald

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

Y = make_response(X["size"].fillna(0).to_numpy())


@pytest.fixture
def path(tmp_path):
    fit_forest("RandomForestClassifier", X, Y, n_estimators=3).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    "file",
    sorted(saved_models.DIRECTORY.glob("*/*.weald")),
    ids=lambda p: f"{p.parent.name}-{p.stem}",
)
def test_saved_model_reproduces_its_results(file):
    forest = weald.load(file)
    assert type(forest).__name__ == file.stem
    assert forest.get_params().keys() >= type(forest)().get_params().keys()
    assert_allclose(
        saved_models.compute_results(file.stem, forest), np.load(file.with_suffix(".npy")), 1e-9
    )


def test_every_forest_has_a_saved_model():
    assert {file.stem for file in saved_models.CURRENT.glob("*.weald")} == set(ALL)


@parametrize_forests(ALL)
def test_file_and_pickle_round_trip(name, tmp_path):
    forest = fit_forest(name, X, Y, columns={"clusters": np.arange(64) // 2})
    forest.save(tmp_path / "first")
    for other in weald.load(tmp_path / "first"), pickle.loads(pickle.dumps(forest)):
        assert vars(other).keys() == vars(forest).keys()
        assert_array_equal(predict_matrix(other, X), predict_matrix(forest, X))
        other.save(tmp_path / "second")
        assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()


def test_save_and_load_do_not_copy_the_arrays_of_each_row(tmp_path):
    rng = np.random.default_rng(0)
    covariates, y = rng.normal(size=(40_000, 1)), rng.normal(size=40_000)
    forest = weald.CausalForest(20, max_depth=2, random_state=0).fit(
        covariates,
        y,
        treatment=rng.integers(2, size=len(y)),
        y_hat=np.zeros_like(y),
        treatment_hat=np.full_like(y, 0.5),
    )
    tracemalloc.start()
    try:
        forest.save(tmp_path / "model")
        loaded = weald.load(tmp_path / "model")  # Its arrays keep the memory of the core's reader.
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < (tmp_path / "model").stat().st_size / 10
    assert loaded.average_treatment_effect().estimate == forest.average_treatment_effect().estimate


def test_damaged_files_are_rejected(path):
    content = path.read_bytes()
    offsets = range(0, len(content), 37)
    changed = [content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :] for at in offsets]
    for damaged in [*(content[:at] for at in offsets), *changed, pickle.dumps("model")]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="model"):
            weald.load(path)


@pytest.mark.parametrize(
    "state",
    [
        {"estimator": ["os.system", {"dict": []}, None]},
        {"forest": ["os.system", {"dict": []}, None]},
        {"forest": ["RegressionForest", {"dict": []}, None]},
        {"record": ["eval", {"dict": []}]},
        {"array": [[1], "O", "python"]},
        {"array": [[2**40], "<f8", "python"]},
        [1, 2],
    ],
)
def test_file_can_name_only_registered_classes(path, state):
    fitted = weald.load(path).get_fitted_forest()
    attachments = {"python": np.frombuffer(json.dumps(state).encode(), np.uint8)}
    fitted.model.save(path, attachments, fitted.context)
    with pytest.raises(ValueError, match="damaged or comes from a newer weald"):
        weald.load(path)


def test_error_names_the_invalid_path(path):
    with pytest.raises(FileNotFoundError, match="absent"):
        weald.load(path.with_name("absent"))
    with pytest.raises(FileNotFoundError, match="absent"):
        weald.load(path).save(path.with_name("absent") / "model")


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_failed_write_keeps_the_existing_file(path):
    import resource

    existing, larger = path.read_bytes(), fit_forest("RandomForestRegressor", X, Y)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            larger.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert path.read_bytes() == existing
    assert list(path.parent.iterdir()) == [path]
