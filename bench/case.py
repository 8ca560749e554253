"""One block of rows in a suite's table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.implementations import Implementation
from bench.metrics import Metric
from bench.task import Task


@dataclass(frozen=True)
class Source:
    """What a task may depend on: the ``--data`` directory and the seed of the split."""

    directory: Path | None = None
    seed: int = 0


@dataclass(frozen=True)
class Case:
    name: str
    make_task: Callable[[Source], Task]
    # None leaves each library its default.
    tree_count: int | None
    metric: Metric
    # The first is the baseline of the ratios.
    implementations: Sequence[Implementation]
    # Peers that are slow and not the fastest: they run with --all-peers, or when named.
    slow_peers: Sequence[Implementation] = ()
    one_row: bool = False
    # False in accuracy suites, where each call runs only once.
    repeat: bool = True

    @property
    def all_implementations(self) -> list[Implementation]:
        return [*self.implementations, *self.slow_peers]
