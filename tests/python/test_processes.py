"""Forks, threads, SIGINT, memory limits and input size limits."""

import multiprocessing
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from forests import ALL, fit_forest, make_response, parametrize_forests, predict_matrix
from numpy.testing import assert_array_equal

import weald

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

X = np.random.default_rng(1).uniform(size=(1000, 3))
Y = make_response(X[:, 0])


def fit_and_predict(name):
    return predict_matrix(fit_forest(name, X, Y, n_jobs=2), X)


def run_script(text):
    script = "import numpy as np, weald\n" + textwrap.dedent(text)
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_importing_and_fitting_load_no_statistics_plots_or_data_sets():
    loaded = run_script("""
        import sys
        X = np.random.default_rng(0).normal(size=(100, 2))
        weald.DistributionalForest(20).fit(X, X[:, 0]).predict_distribution(X).quantile(0.5)
        print(*sys.modules, weald.datasets.Simulation.__module__)
    """)
    assert loaded.pop() == "weald.datasets"
    slow = {"scipy.stats", "scipy.optimize", "sklearn.metrics", "matplotlib", "weald.datasets"}
    assert not slow & set(loaded)


@on_linux
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_process_fits_the_same_forests():
    expected = list(map(fit_and_predict, ALL))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        actual = pool.map_async(fit_and_predict, ALL).get(timeout=300)
    for a, b in zip(actual, expected, strict=True):
        assert_array_equal(a, b)


@parametrize_forests(ALL)
def test_predictions_from_many_threads(name):
    forest = fit_forest(name, X, Y, n_jobs=2)
    with ThreadPoolExecutor(6) as pool:
        batches = pool.map(lambda rows: predict_matrix(forest, rows), np.array_split(X, 12))
    assert_array_equal(np.concatenate(list(batches)), predict_matrix(forest, X))


@pytest.fixture
def schedule_interrupt():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda: signal.setitimer(signal.ITIMER_REAL, 0.05)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)


@on_linux
@parametrize_forests(
    ["DistributionalForest", "RandomForestClassifier", "CausalForest", "SurvivalForest"]
)
def test_sigint_cancels_a_refit_and_keeps_the_previous_fit(name, schedule_interrupt, monkeypatch):
    forest = fit_forest(name, X, Y)
    expected = predict_matrix(forest, X)
    monkeypatch.setattr(
        "forests.make_forest", lambda *_, **__: forest.set_params(n_estimators=200_000)
    )
    rows, y = np.tile(X, (20, 1)), np.tile(Y, 20)
    schedule_interrupt()
    with pytest.raises(KeyboardInterrupt):
        fit_forest(name, rows, y)
    assert_array_equal(predict_matrix(forest, X), expected)


@on_linux
def test_sigint_cancels_a_prediction(schedule_interrupt):
    forest = fit_forest("RegressionForest", X[:100], Y[:100], n_estimators=20_000)
    rows = np.broadcast_to(X[0], (50_000_000, 3))
    schedule_interrupt()
    with pytest.raises(KeyboardInterrupt):
        forest.predict(rows)
    assert np.isfinite(forest.predict(X[:5])).all()


@on_linux
def test_sigint_is_raised_while_the_transport_solver_runs(monkeypatch):
    ot = pytest.importorskip("ot")
    released, finished = threading.Event(), threading.Event()

    def block_until_released(*_, **__):
        assert threading.current_thread() is not threading.main_thread()
        signal.raise_signal(signal.SIGINT)
        released.wait(timeout=60)
        finished.set()

    monkeypatch.setattr(ot, "emd", block_until_released)
    distribution = weald.DistributionalForest(4).fit(X, X[:, :2]).predict_distribution(X[:1])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            distribution.vector_quantile(X[:, :2])
        assert not finished.is_set()
    finally:
        released.set()
        signal.signal(signal.SIGINT, handler)


def test_batches_and_the_solver_thread_do_not_change_results(monkeypatch):
    pytest.importorskip("ot")
    forest = weald.DistributionalForest(4, random_state=0).fit(X, X[:, :2])
    distribution = forest.oob_distribution(X)[:40]  # Some of these rows have no weights.

    def compute_results():
        return [
            *(distribution.sample(size, random_state=0) for size in (0, 2, 11)),
            distribution.normal_score(X[:40, :2]),
            distribution.vector_quantile(X[:9, :2]),
        ]

    expected = compute_results()
    monkeypatch.setattr("weald.results.weighted_points._DRAWS_PER_CALL", 10)
    monkeypatch.setattr("weald.results.multivariate._OPERATIONS_PER_CALL", 700)
    monkeypatch.setattr("weald.results.multivariate._MAX_INLINE_POINTS", 0)
    for actual, result in zip(compute_results(), expected, strict=True):
        assert_array_equal(actual, result)


@on_linux
def test_an_address_space_limit_on_threads_gives_the_same_fit_or_a_memory_error():
    outcomes = run_script("""
        import resource
        X = np.random.default_rng(0).normal(size=(500, 4))
        forest = weald.DistributionalForest(32, random_state=0, n_jobs=16)
        expected = forest.fit(X, X[:, 0]).predict(X)
        for megabytes in 2, 9, 20, 50, 100:
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 2**20, -1))
            try:
                print(np.array_equal(forest.fit(X, X[:, 0]).predict(X), expected))
            except MemoryError:
                print("MemoryError")
    """)
    assert len(outcomes) == 5
    assert {"True"} <= set(outcomes) <= {"True", "MemoryError"}


@on_linux
def test_without_threads_a_fit_is_the_same_and_sigint_cancels_it():
    lines = run_script("""
        import os, resource, signal, threading
        X = np.random.default_rng(0).normal(size=(500, 4))
        forest = weald.DistributionalForest(32, random_state=0, n_jobs=4)
        expected = forest.fit(X, X[:, 0]).predict(X)
        if os.getuid() == 0:
            os.setuid(54321)  # The limit does not apply to root.
        resource.setrlimit(resource.RLIMIT_NPROC, (0, 0))
        try:
            threading.Thread().start()
        except RuntimeError:
            print(np.array_equal(forest.fit(X, X[:, 0]).predict(X), expected))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            forest.set_params(n_estimators=200_000).fit(X, X[:, 0])
        except KeyboardInterrupt:
            print(np.array_equal(forest.predict(X), expected))
    """)
    assert lines == ["True", "True"]


@on_linux
def test_running_out_of_memory_leaves_the_process_usable():
    lines = run_script("""
        import resource
        X = np.random.default_rng(0).uniform(size=(20_000, 2))
        forest = weald.ExtraTreesRegressor(2, random_state=0, n_jobs=2).fit(X, X[:, 0])
        shallow = weald.RegressionForest(10, max_depth=1, n_jobs=2).fit(X, X[:, 0])
        expected = forest.predict(X)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, -1))
        for call in (
            lambda: forest.set_params(n_estimators=100_000).fit(X, X[:, 0]),
            lambda: shallow.predict_distribution(X).weights,
        ):
            try:
                call()
            except MemoryError:
                print("MemoryError", np.array_equal(forest.predict(X), expected))
    """)
    assert lines == ["MemoryError", "True"] * 2


@on_linux
def test_a_million_rows_take_little_more_memory_than_their_predictions():
    (memory_increase,) = run_script("""
        from resource import RUSAGE_SELF, getrusage
        X = np.random.default_rng(0).uniform(size=(1_000_000, 2))
        forest = weald.DistributionalForest(20, n_jobs=2).fit(X[:500], X[:500, 0])
        before = getrusage(RUSAGE_SELF).ru_maxrss
        forest.predict_distribution(X).quantile(0.5), forest.predict(X)
        print(getrusage(RUSAGE_SELF).ru_maxrss - before)
    """)
    assert (
        int(memory_increase) < 64 * 1024
    )  # Kilobytes; the weights alone would take ten times that.


@pytest.mark.parametrize(
    ("shape", "y", "parameters", "message"),
    [
        ((2**31, 1), None, {}, "rows, but weald takes at most 2,147,483,647"),
        ((1, 2**24 + 1), [0], {}, "columns, but weald takes at most 16,777,216"),
        ((2**16 + 1, 1), np.arange(2**16 + 1), {}, "classes, but weald takes at most 65,536"),
        ((1, 1), np.zeros((1, 2**16 + 1)), {}, "columns, but weald takes at most 65,536"),
        ((1, 1), [0], {"n_estimators": 2**20 + 1}, "n_estimators .* 1,048,576"),
    ],
)
def test_input_above_a_limit_raises(shape, y, parameters, message):
    with pytest.raises(ValueError, match=message):
        weald.RandomForestClassifier(**parameters).fit(np.broadcast_to(0.0, shape), y)
