"""Threads and the progress bar of a call into the core."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

import joblib

from weald import _core
from weald._utils.constraints import N_JOBS

_BAR_DELAY_SECONDS = 1.5
_SIGNAL_CHECK_SECONDS = 0.05
# The values of TQDM_DISABLE that tqdm does not read as true.
_FALSE_VALUES = frozenset({"", "0", "f", "false", "n", "no", "none", "null", "off"})


class ProgressBar:
    """One bar for each stage of a call. Unless `verbose`, only long interactive calls show it."""

    def __init__(self, verbose: bool) -> None:
        self._bar: Any = None
        with self._disable_on_stream_error():
            # Even a disabled tqdm starts a thread and fixes multiprocessing's start method.
            if _is_bar_enabled(verbose):
                self._bar = _create_bar_class()(
                    delay=0 if verbose else _BAR_DELAY_SECONDS,
                    disable=False,
                    leave=False,
                    miniters=0,
                    total=1,
                    bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
                )

    def update(self, stage: str, done: int, total: int) -> None:
        """Show that `done` of a stage's `total` items are finished."""
        if self._bar is not None:
            with self._disable_on_stream_error():
                self._bar.total = total
                self._bar.set_description(stage, refresh=False)
                self._bar.update(done - self._bar.n)

    def close(self) -> None:
        """Remove the bar."""
        bar, self._bar = self._bar, None
        if bar is not None:
            with suppress(OSError, ValueError):
                bar.close()

    @contextmanager
    def _disable_on_stream_error(self) -> Iterator[None]:
        """Keep a closed or broken stream from failing the call."""
        try:
            yield
        except OSError, ValueError:
            self.close()


def _is_bar_enabled(verbose: bool) -> bool:
    if sys.stderr is None or os.getenv("TQDM_DISABLE", "").strip().lower() not in _FALSE_VALUES:
        return False
    is_terminal = hasattr(sys.stderr, "isatty") and sys.stderr.isatty()
    return verbose or is_terminal or "ipykernel" in sys.modules


def _create_bar_class() -> Any:
    """Return a tqdm subclass with no monitor thread and no multiprocessing lock."""
    from tqdm.auto import tqdm  # Slow to import, and most calls show no bar.

    class Bar(tqdm):
        monitor_interval = 0

    # One lock for each bar, because tqdm does not release it when a write fails.
    Bar.set_lock(threading.RLock())
    return Bar


def call_interruptibly[T](function: Callable[[], T]) -> T:
    """Call a function that releases the GIL but checks no signals, so that Ctrl-C is raised.

    After an interrupt, the function runs to its end on a daemon thread and its result is discarded.
    """
    future: Future[T] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run_function, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(_SIGNAL_CHECK_SECONDS)
    return future.result()


@cache
def make_context(n_jobs: int | None = None, verbose: int = 0) -> _core.Context:
    """Return the context for scikit-learn's `n_jobs`; None leaves the count to OpenMP."""
    N_JOBS.check("n_jobs", n_jobs)
    thread_count = n_jobs or 0
    if thread_count < 0:
        thread_count = max(1, joblib.cpu_count() + 1 + thread_count)
    return _core.Context(min(thread_count, _core.MAX_THREADS), partial(ProgressBar, bool(verbose)))
