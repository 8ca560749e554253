"""External C and C++ projects build against weald, and give the same bits as Python."""

import itertools
import os
import platform
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from forests import ALL, SURVIVAL, fit_forest, make_response, parametrize_forests, predict_matrix
from numpy.testing import assert_array_equal
from scipy import special

import weald
from weald._model.capabilities import Capability
from weald._model.cross_validation import needs_cross_validation

ROOT = Path(__file__).parents[2]
CONSUMERS = ROOT / "tests/consumer"
EXAMPLES = ROOT / "docs/examples/native"
WITH_EIGEN = {"Eigen3_ROOT": sysconfig.get_path("purelib")}
WITHOUT_EIGEN = {"CMAKE_DISABLE_FIND_PACKAGE_Eigen3": "ON"}
IS_WHEEL = not Path(weald.__file__).is_relative_to(ROOT / "python")
needs_wheel = pytest.mark.skipif(not IS_WHEEL, reason="weald is imported from the source tree")
on_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="counts glibc's calls")

GRID = [0.1, 0.5, 0.9]
COVARIATES = ["age", "colour", "dose"]


def run_command(*command, cwd=None):
    tools = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    process = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | {"PATH": tools},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process


def build_project(source, directory, target="all", **settings):
    """Build without optimization, which is faster and must give the same results."""
    defines = [f"-D{name}={value}" for name, value in settings.items()]
    run_command(
        "cmake", "-S", source, "-B", directory, "-GNinja", "-DCMAKE_BUILD_TYPE=None", *defines
    )
    run_command("cmake", "--build", directory, "--parallel", 2, "--target", target)
    return directory


def install_project(directory):
    """Install to one prefix and relocate it, as packagers do."""
    run_command("cmake", "--install", directory, "--prefix", directory / "staged")
    return shutil.move(directory / "staged", directory / "moved")


@pytest.fixture(scope="module")
def build_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("native")


@pytest.fixture(scope="module")
def c_subdirectory(build_directory):
    """The one build of the C library from source. It differs from the wheel's wherever it can."""
    settings = {"WEALD_OPENMP": "OFF", "WEALD_SHARED": "OFF", "WEALD_INSTALL": "ON"}
    return build_project(
        CONSUMERS / "c", build_directory / "c", WEALD_SOURCE=ROOT, **settings, **WITH_EIGEN
    )


@pytest.fixture(scope="module")
def prefix(c_subdirectory):
    return install_project(c_subdirectory)


@pytest.fixture(scope="module")
def c_installed(build_directory, prefix):
    return build_project(
        CONSUMERS / "c", build_directory / "c_installed", weald_ROOT=prefix, **WITHOUT_EIGEN
    )


@pytest.fixture(scope="module")
def c_wheel(build_directory):
    package = weald.get_cmake_dir()
    return build_project(
        CONSUMERS / "c", build_directory / "c_wheel", weald_DIR=package, **WITHOUT_EIGEN
    )


@pytest.fixture(scope="module")
def cpp_installed(build_directory):
    headers = build_project(
        ROOT, build_directory / "headers", WEALD_C="OFF", WEALD_OPENMP="OFF", **WITH_EIGEN
    )
    return build_project(
        CONSUMERS / "cpp",
        build_directory / "cpp",
        weald_ROOT=install_project(headers),
        **WITH_EIGEN,
    )


@pytest.fixture(scope="module", params=["c_installed", pytest.param("c_wheel", marks=needs_wheel)])
def c_project(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def scorers(request):
    projects = ["c_subdirectory", "c_installed", "cpp_installed", *["c_wheel"] * IS_WHEEL]
    return [request.getfixturevalue(project) / "score" for project in projects]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    row_count = 160
    colour = rng.choice(np.array(["blue", "green", "rouge foncé", None]), row_count)
    age, dose, noise, instrument = rng.normal(size=(4, row_count))
    treatment = (instrument + rng.normal(size=row_count) > 0) * 1.0
    y = age + 2 * (colour == "green") + treatment + noise
    return pd.DataFrame(
        {
            "age": age,
            "colour": colour,
            "dose": np.where(dose > 1, np.nan, dose),
            "y": y,
            "y_other": noise**2,
            "y_class": np.digitize(y, [0, 2]),
            "y_time": np.exp(y / 2 - 1),
            "y_denominator": treatment + 0.5,
            "y_treatment": treatment - 0.5,
            "y_event": (dose < 0.5) * 1,
            "treatment": treatment,
            "instrument": instrument,
            "event": (dose < 0.5) * 1,
            "weight": rng.integers(0, 4, row_count) / 3,
            "cluster": np.arange(row_count) // 2,
        }
    )


@pytest.fixture(scope="module")
def queries(table):
    rows = table[COVARIATES][:24].assign(age=lambda frame: frame.age + 0.01)
    rows.loc[:2, "colour"] = "never seen"
    return rows


def write_csv(frame, path):
    frame.to_csv(path, index=False, lineterminator="\n")
    return path


def run_scorer(program, model, frame, result="estimates", mode="batch"):
    shuffled = write_csv(frame[frame.columns[::-1]], model.with_suffix(".csv"))
    return np.array(run_command(program, model, shuffled, result, mode).stdout.split(), dtype=float)


def run_trainer(project, model, frame, forest, **options):
    pairs = [part for option in options.items() for part in option]
    run_command(
        project / "train", model, write_csv(frame, model.with_suffix(".csv")), forest, *pairs
    )
    return weald.load(model)


def assert_same_bits(native, python):
    assert np.isfinite(python).all()
    assert_array_equal(np.ravel(native), np.ravel(python))


@pytest.mark.parametrize("result", ["estimates", "std_errors", "quantiles", "weights"])
@pytest.mark.parametrize("mode", ["batch", "row_by_row", "out_of_bag"])
def test_distributions_have_the_same_bits(scorers, table, queries, result, mode, tmp_path):
    X = table[COVARIATES]
    forest = weald.DistributionalForest(100, random_state=0)
    forest.fit(X, table[["y", "y_other"]], table.weight, clusters=table.cluster)
    forest.save(tmp_path / "model")
    if mode == "out_of_bag":
        rows, predict, distribution = X, forest.oob_predict, forest.oob_distribution(X)
    else:
        rows, predict, distribution = queries, forest.predict, forest.predict_distribution(queries)
    expected = {
        "estimates": lambda: predict(rows),
        "std_errors": lambda: predict(rows, return_std_error=True)[1],
        "quantiles": lambda: distribution.quantile(GRID),
        "weights": lambda: distribution.weights.toarray(),
    }[result]()
    for program in scorers:
        assert_same_bits(run_scorer(program, tmp_path / "model", rows, result, mode), expected)


def assert_scorers_match_python(scorers, forest, X, queries, path):
    """Compare each result that the model is capable of, in each mode of the scorers."""
    capabilities = forest.get_fitted_forest().capabilities
    expected = {"estimates": predict_matrix(forest, queries)}
    if Capability.DISTRIBUTION in capabilities:
        expected["quantiles"] = forest.predict_distribution(queries).quantile(GRID)
    if Capability.INFLUENCE in capabilities:
        interval = weald.confidence_interval(forest, queries)
        expected |= {"std_errors": interval.std_error, "sampling_errors": interval.sampling_error}
    if Capability.SURVIVAL_CURVES in capabilities:
        expected["survival"] = forest.predict_survival(queries, GRID)
    forest.save(path)
    for program, result, mode in itertools.product(scorers, expected, ["batch", "row_by_row"]):
        assert_same_bits(run_scorer(program, path, queries, result, mode), expected[result])
    if Capability.OUT_OF_BAG in capabilities:
        has_classes = Capability.CLASSES in capabilities
        oob_estimates = forest.oob_predict_proba(X) if has_classes else forest.oob_predict(X)
        if needs_cross_validation(fitted := forest.get_fitted_forest()):  # Only Python refits.
            oob_estimates = fitted.predict_matrix(fitted.make_oob_query(X))
        for program in scorers:
            actual = run_scorer(program, path, X, mode="out_of_bag")
            assert_array_equal(actual, oob_estimates.ravel())


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_forests(ALL)
@pytest.mark.parametrize("is_weighted", [False, True], ids=["unweighted", "weighted"])
def test_each_python_forest_has_the_same_bits(scorers, table, queries, name, is_weighted, tmp_path):
    X, y = table[COVARIATES], make_response(special.expit(table.y.to_numpy() - 1))
    # Times below 1 make the survival curves at GRID non-constant.
    y = y / 5 if name in SURVIVAL else y
    # Extra-trees have no out-of-bag rows by default.
    parameters = {"n_estimators": 40, "max_samples": 0.5}
    forest = fit_forest(name, X, y, table.weight if is_weighted else None, **parameters)
    assert_scorers_match_python(scorers, forest, X, queries, tmp_path / "model")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("forest", "responses"),
    [
        (weald.BoostedForest(40, n_stages=3, random_state=0), "y"),
        (weald.ExtraTreesRegressor(40, bootstrap=True, random_state=0), ["y", "y_other"]),
        (weald.LocalLinearForest(40, linear_features=["age"], random_state=0), "y"),
        (weald.QuantileForest(40, quantiles=GRID, random_state=0), "y"),
        (weald.ResidualForest(40, random_state=0), ["y", "y_other"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_several_stages_and_outputs_have_the_same_bits(
    scorers, table, queries, forest, responses, tmp_path
):
    forest.fit(table[COVARIATES], table[responses], table.weight, clusters=table.cluster)
    assert_scorers_match_python(scorers, forest, table[COVARIATES], queries, tmp_path / "model")


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_forests(
    ["DistributionalForest", "CausalForest", "ProbabilityForest", "SurvivalForest"]
)
def test_shap_values_have_the_same_bits(c_project, table, queries, name, tmp_path):
    forest = fit_forest(name, table[COVARIATES], table.y_time.to_numpy())
    forest.save(tmp_path / "model")
    result = weald.compute_shap_values(forest, queries)
    expected = {"shap": np.append(result.values, result.base_values)}
    if name == "DistributionalForest":
        result = weald.compute_shap_values(forest, queries, background=queries, quantile=GRID[2])
        expected["quantile_shap"] = result.values
    if name == "SurvivalForest":
        expected["survival_shap"] = weald.compute_shap_values(forest, queries, time=GRID[1]).values
    for kind, values in expected.items():
        assert_same_bits(run_scorer(c_project / "score", tmp_path / "model", queries, kind), values)


def test_tuned_centered_forest_has_the_same_bits(scorers, table, queries, tmp_path):
    X, y = table[COVARIATES], 10 * table.age + table.y
    forest = fit_forest("TunedForest", X, y, n_estimators=60)
    assert forest.is_centered_.all()
    assert_scorers_match_python(scorers, forest, X, queries, tmp_path / "model")


NATIVE_FORESTS = {
    "distribution": ("DistributionalForest", ["y", "y_other"]),
    "regression": ("RegressionForest", ["y"]),
    "classification": ("ProbabilityForest", ["y_class"]),
    "classic_regression": ("RandomForestRegressor", ["y"]),
    "classic_classification": ("RandomForestClassifier", ["y_class"]),
    "conditional_inference_regression": ("RandomForestRegressor", ["y"]),
    "conditional_inference_classification": ("RandomForestClassifier", ["y_class"]),
    "regularized_regression": ("RandomForestRegressor", ["y"]),
    "regularized_classification": ("RandomForestClassifier", ["y_class"]),
    "ferns": ("RandomFernsClassifier", ["y_class"]),
    "quantiles": ("QuantileForest", ["y"]),
    "local_linear": ("LocalLinearForest", ["y"]),
    "effects": ("CausalForest", ["y", "treatment"]),
    "instrumental": ("InstrumentalForest", ["y", "treatment", "instrument"]),
    "causal_distribution": ("CausalDistributionalForest", ["y", "treatment"]),
    "survival": ("SurvivalForest", ["y_time", "event"]),
    "causal_survival": ("CausalSurvivalForest", ["y", "y_denominator", "y_treatment", "y_event"]),
}


def train_native_forest(project, model, table, forest_type, **options):
    return run_trainer(
        project, model, table[COVARIATES + NATIVE_FORESTS[forest_type][1]], forest_type, **options
    )


@pytest.mark.parametrize("forest_type", NATIVE_FORESTS)
def test_each_native_forest_loads_in_python(c_project, table, queries, forest_type, tmp_path):
    forest = train_native_forest(c_project, tmp_path / "model", table, forest_type, trees=40)
    assert type(forest).__name__ == NATIVE_FORESTS[forest_type][0]
    assert_same_bits(
        run_scorer(c_project / "score", tmp_path / "model", queries),
        predict_matrix(forest, queries),
    )


@pytest.mark.parametrize(
    ("forest_type", "name", "options"),
    [
        ("distribution", "DistributionalForest", {}),
        ("regression", "RegressionForest", {}),
        ("classic_regression", "RandomForestRegressor", {}),
        ("classic_classification", "RandomForestClassifier", {}),
        ("ferns", "RandomFernsClassifier", {}),
        ("conditional_inference_regression", "ConditionalInferenceForestRegressor", {}),
        ("regularized_classification", "RegularizedForestClassifier", {}),
        ("classic_regression", "RotationForestRegressor", {"rotation": 1}),
        (
            "classic_classification",
            "ObliqueForestClassifier",
            {"sparse_projections": 1, "ridge_projections": 1},
        ),
        ("classic_regression", "ExtraTreesRegressor", {"bootstrap": 0, "random_thresholds": 1}),
    ],
)
def test_c_and_python_train_the_same_forest(
    c_project, table, queries, forest_type, name, options, tmp_path
):
    responses = NATIVE_FORESTS[forest_type][1]
    frame = table[[*COVARIATES, *responses, "weight", "cluster"]]
    native = run_trainer(
        c_project, tmp_path / "model", frame, forest_type, trees=30, seed=7, **options
    )
    forest = getattr(weald, name)(30, random_state=7)
    forest.fit(table[COVARIATES], table[responses].squeeze(), table.weight, clusters=table.cluster)
    assert_same_bits(predict_matrix(native, queries), predict_matrix(forest, queries))


@on_glibc
@pytest.mark.parametrize(
    "forest_type",
    ["classic_classification", "distribution", "quantiles", "local_linear", "effects", "survival"],
)
def test_one_row_starts_no_thread_and_allocates_nothing(c_project, table, forest_type, tmp_path):
    # With 4,000 trees, the cost of one row exceeds the threshold for starting threads.
    trees = 4000 if forest_type == "quantiles" else 60
    train_native_forest(
        c_project, tmp_path / "model", table[:40] if trees > 60 else table, forest_type, trees=trees
    )
    lines = run_command(c_project / "footprint", tmp_path / "model").stdout.splitlines()
    counts = {name: tuple(map(int, rest)) for name, *rest in map(str.split, lines)}
    assert counts["with_workspace"] == (0, 0)
    allocations, threads = counts["without_workspace"]
    assert allocations > 0
    assert threads == 0
    assert counts["batch"][1] > 0 or trees == 60


@on_glibc
@pytest.mark.parametrize("forest_type", ["distribution", "regression", "local_linear", "survival"])
@pytest.mark.parametrize("is_tied", [False, True])
def test_one_row_in_large_leaves_allocates_nothing(
    c_installed, table, forest_type, is_tied, tmp_path
):
    # Only rows of a high age reach the large leaves, and the row that sizes a workspace does not.
    large = table.sample(4000, replace=True, random_state=0).assign(
        age=2.0, colour="blue", dose=2.0
    )
    if not is_tied:
        large[["y", "y_time"]] += np.random.default_rng(0).random((len(large), 2))
    rows = pd.concat([table[table.age < 1], large])
    train_native_forest(c_installed, tmp_path / "model", rows, forest_type, trees=20)
    output = run_command(c_installed / "footprint", tmp_path / "model").stdout
    assert "with_workspace 0 0" in output.splitlines()


def test_invalid_calls_return_a_status_and_a_message_and_print_nothing(c_project, tmp_path):
    process = run_command(c_project / "mistakes", cwd=tmp_path)
    assert (process.stdout, process.stderr, list(tmp_path.iterdir())) == ("", "", [])


def test_openmp_follows_the_option(cpp_installed, tmp_path):
    assert run_command(cpp_installed / "threads").stdout == "1\n"
    build_project(CONSUMERS / "cpp", tmp_path, "threads", WEALD_SOURCE=ROOT, **WITH_EIGEN)
    assert run_command(tmp_path / "threads").stdout == "3\n"


@needs_wheel
def test_wheel_has_the_headers():
    shipped = Path(weald.get_include())
    sources = ROOT / "cpp/include"
    assert {path.relative_to(shipped) for path in shipped.rglob("*.h*")} == {
        path.relative_to(sources) for path in sources.rglob("*.h*")
    }


def test_examples_agree_and_recover_the_true_values(request, tmp_path):
    if IS_WHEEL:  # It must find the Eigen of the `cpp` extra by itself.
        build_project(EXAMPLES, tmp_path, weald_DIR=weald.get_cmake_dir())
    else:
        build_project(
            EXAMPLES, tmp_path, weald_ROOT=request.getfixturevalue("prefix"), **WITH_EIGEN
        )

    numbers, files = {}, {}
    for program in "tour_c", "tour_cpp":
        text = run_command(tmp_path / program, cwd=tmp_path).stdout
        numbers[program] = list(map(float, re.findall(r"\d+\.?\d*", text)))
        files[program] = (tmp_path / "rent.weald").read_bytes()
    assert files["tour_c"] == files["tour_cpp"]
    assert numbers["tour_c"] == numbers["tour_cpp"][:6]
    mean, std_error, low, high, *contributions = numbers["tour_c"]
    assert contributions == pytest.approx([100, 100], abs=30)  # The first is negative.
    assert mean == pytest.approx(800, abs=50)
    assert 0 < std_error < 50
    assert low < 800 < high
    apartment = pd.DataFrame({"area": [60], "place": ["town"]})
    assert weald.load(tmp_path / "rent.weald").predict(apartment) == pytest.approx([mean], 1e-5)
    narrow, _, wide, _ = numbers["tour_cpp"][-4:]
    assert (narrow, wide) == pytest.approx((1, 4), rel=0.4)


@pytest.mark.parametrize("page", ["c.md", "cpp.md", "install.md"])
def test_docs_show_only_code_that_is_compiled(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    blocks = re.findall(r"^```(?:c|cpp|cmake)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    compiled = " ".join(" ".join(path.read_text().split()) for path in EXAMPLES.iterdir())
    assert blocks
    assert [block for block in blocks if " ".join(block.split()) not in compiled] == []
