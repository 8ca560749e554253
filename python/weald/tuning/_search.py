"""The search: hill climbing on grids of settings, then replicates that prune the candidates."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from weald.tuning._grids import ParameterGrid

type Settings = dict[str, Any]
#: An index into the values of each grid.
type GridPoint = tuple[int, ...]

#: The number of candidates in each replicate after the first.
_CANDIDATE_COUNTS = (4, 2)
#: A point whose loss exceeds the best by this many standard errors is pruned.
_PRUNING_Z_SCORE = 3.0
_MAX_HILL_CLIMBING_STEPS = 3
#: A point must score at least this fraction of the maximum number of rows that any point scores.
_MIN_SCORED_FRACTION = 0.9


@dataclass
class HyperparameterSearch:
    """Compares settings by the losses of pilot forests, averaged over their replicates."""

    grids: Mapping[str, ParameterGrid]
    #: Grows a pilot for the settings and the replicate index, and returns each row's loss.
    evaluate_settings: Callable[[Settings, int], np.ndarray]
    #: The weight of each scored row.
    weights: np.ndarray
    #: Settings for which this is false are not evaluated.
    is_allowed: Callable[[Settings], bool] = lambda _: True
    #: The row losses of each replicate at each evaluated point.
    replicates: dict[GridPoint, list[np.ndarray]] = field(default_factory=dict)

    def find_best_point(self) -> GridPoint:
        """Run the search."""
        start = tuple(grid.start_index for grid in self.grids.values())
        initial = (grid.initial_indices or [grid.start_index] for grid in self.grids.values())
        self._run_replicate([start, *product(*initial)], 0)
        for _ in range(_MAX_HILL_CLIMBING_STEPS):
            self._run_replicate(self._list_neighbours(self.sort_by_loss(self.replicates)[0]), 0)
        candidates = list(self.replicates)
        for replicate, count in enumerate(_CANDIDATE_COUNTS, start=1):
            best, *others = self.sort_by_loss(candidates)[:count]
            candidates = [best, *(point for point in others if not self._should_prune(point, best))]
            if len(candidates) > 1:
                self._run_replicate(candidates, replicate)
        return self.sort_by_loss(candidates)[0]

    def find_better_optional_point(self, best: GridPoint) -> GridPoint | None:
        """Return `best` with the optional grid's other value, if that is significantly better."""
        axes = zip(best, self.grids.values(), strict=True)
        point = tuple(1 if grid.is_optional else index for index, grid in axes)
        for replicate in range(len(self.replicates[best])):
            self._run_replicate([point], replicate)
            if self.sort_by_loss([best, point])[0] == best:
                return None
        return point if self._should_prune(best, point) else None

    def get_settings(self, point: GridPoint) -> Settings:
        """Return the parameter values at a point."""
        pairs = zip(self.grids.items(), point, strict=True)
        return {name: grid.values[index] for (name, grid), index in pairs}

    def sort_by_loss(self, points: Iterable[GridPoint]) -> list[GridPoint]:
        """Sort stably, so that a tie goes to the forest's own settings, which come first."""
        points = list(points)
        return [points[index] for index in np.argsort(self.compute_losses(points), kind="stable")]

    def compute_losses(self, points: list[GridPoint]) -> np.ndarray:
        """Average over the rows that all points score. One that scores few rows gets infinity."""
        row_losses = np.array([self._average_replicates(point) for point in points])
        is_scored = np.isfinite(row_losses)
        is_valid = is_scored.mean(axis=1) >= _MIN_SCORED_FRACTION * is_scored.mean(axis=1).max()
        common = is_scored[is_valid].all(axis=0)
        losses = np.full(len(points), np.inf)
        if common.any():
            losses[is_valid] = np.average(row_losses[is_valid][:, common], 1, self.weights[common])
        return losses

    def _average_replicates(self, point: GridPoint) -> np.ndarray:
        """Return each row's mean loss over the replicates that scored it."""
        if len(self.replicates[point]) == 1:
            return self.replicates[point][0]
        losses = np.array(self.replicates[point])
        counts = np.count_nonzero(~np.isnan(losses), axis=0)
        return np.nansum(losses, axis=0) / np.where(counts, counts, np.nan)

    def _run_replicate(self, points: Iterable[GridPoint], replicate: int) -> None:
        for point in points:
            settings = self.get_settings(point)
            if not self.is_allowed(settings):
                continue
            if len(self.replicates.setdefault(point, [])) == replicate:
                self.replicates[point].append(self.evaluate_settings(settings, replicate))

    def _list_neighbours(self, point: GridPoint) -> list[GridPoint]:
        return [
            (*point[:axis], index, *point[axis + 1 :])
            for axis, grid in enumerate(self.grids.values())
            for index in (point[axis] - 1, point[axis] + 1)
            if 0 <= index < len(grid.values) and not grid.is_optional
        ]

    def _should_prune(self, point: GridPoint, best: GridPoint) -> bool:
        differences = self._average_replicates(point) - self._average_replicates(best)
        is_scored = np.isfinite(differences)
        if not is_scored.any():
            return True
        weights = self.weights[is_scored] / self.weights[is_scored].sum()
        mean = np.sum(weights * differences[is_scored])
        std_error = np.sqrt(np.sum((weights * (differences[is_scored] - mean)) ** 2))
        return mean >= _PRUNING_Z_SCORE * std_error
