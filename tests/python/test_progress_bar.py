"""When the progress bar shows, and that it has no side effects."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from weald._utils.runtime import ProgressBar


class Terminal(io.StringIO):
    def isatty(self):
        return True


class BrokenPipe(Terminal):
    def write(self, text):
        raise BrokenPipeError


@pytest.fixture(autouse=True)
def remove_delay(monkeypatch):
    monkeypatch.setattr("weald._utils.runtime._BAR_DELAY_SECONDS", 0)
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)


def run_bar(verbose):
    bar = ProgressBar(verbose)
    if bar._bar is not None:
        bar._bar.mininterval = 0
    bar.update("training", 1, 2)
    bar.close()


@pytest.mark.parametrize("verbose", [False, True])
@pytest.mark.parametrize("stream_type", [io.StringIO, Terminal])
@pytest.mark.parametrize("disable", ["", "0", "False", "1", "true"])
def test_the_bar_needs_a_terminal_or_verbose_and_obeys_tqdm_disable(
    verbose, stream_type, disable, monkeypatch
):
    monkeypatch.setenv("TQDM_DISABLE", disable)
    monkeypatch.setattr(sys, "stderr", stream := stream_type())
    run_bar(verbose)
    if (verbose or stream_type is Terminal) and disable not in {"1", "true"}:
        assert "training:  50%" in stream.getvalue()
    else:
        assert stream.getvalue() == ""


@pytest.mark.parametrize("verbose", [False, True])
@pytest.mark.parametrize("state", ["none", "closed", "broken"])
def test_an_unusable_stderr_raises_nothing_and_blocks_no_later_bar(verbose, state, monkeypatch):
    with io.TextIOWrapper(io.BytesIO()) as closed:
        streams = {"none": None, "closed": closed, "broken": BrokenPipe()}
    monkeypatch.setattr(sys, "stderr", streams[state])
    run_bar(verbose)
    monkeypatch.setattr(sys, "stderr", stream := Terminal())
    with ThreadPoolExecutor(1) as pool:
        pool.submit(run_bar, verbose).result(timeout=60)
    assert "training" in stream.getvalue()


def test_no_bar_starts_a_thread_or_fixes_the_start_method():
    script = """
import multiprocessing, threading
from weald._utils.runtime import ProgressBar
for verbose in False, True:
    bar = ProgressBar(verbose)
    bar.update("training", 1, 2)
    print(multiprocessing.get_start_method(allow_none=True), threading.active_count())
    bar.close()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.splitlines() == ["None 1"] * 2, result.stderr
