"""The marginal survival curve of weighted, right-censored times."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class KaplanMeier:
    """The weights at risk and of the events, at each distinct time."""

    times: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray

    @classmethod
    def fit(cls, time: np.ndarray, event: np.ndarray, weights: np.ndarray) -> KaplanMeier:
        """Count rows of positive weight."""
        times, indices = np.unique(time, return_inverse=True)
        at_risk = np.bincount(indices, weights)[::-1].cumsum()[::-1]
        return cls(times, at_risk, np.bincount(indices, weights * event))

    def compute_survival(self, times: np.ndarray | float) -> np.ndarray:
        """Return the probability of surviving beyond each time."""
        curve = np.r_[1.0, np.cumprod(1 - self.events / self.at_risk)]
        return curve[np.searchsorted(self.times, times, side="right")]

    def compute_residuals(self, time: np.ndarray, event: np.ndarray, horizon: float) -> np.ndarray:
        """Return each row's observed minus expected events up to `horizon`: its log-rank score."""
        hazards = np.r_[0.0, np.cumsum(self.events / self.at_risk)]
        indices = np.searchsorted(self.times, np.minimum(time, horizon), side="right")
        return event * (time <= horizon) - hazards[indices]

    def compute_influence(self, time: np.ndarray, event: np.ndarray, horizon: float) -> np.ndarray:
        """Return the derivative of the survival at `horizon` by the weight of each fitted row."""
        survivors = self.at_risk - self.events
        inverses = np.divide(1, survivors, out=np.zeros_like(survivors), where=survivors > 0)
        expected = np.cumsum(self.events / self.at_risk * inverses * (self.times <= horizon))
        indices = np.searchsorted(self.times, time)
        observed = event * (time <= horizon) * inverses[indices]
        return self.compute_survival(horizon) * (expected[indices] - observed)


def select_horizon(time: np.ndarray, event: np.ndarray) -> float:
    """Return a time of two significant digits by which about 75% of the events occurred."""
    times = time[event != 0] if event.any() else time
    return float(f"{np.quantile(times, 0.75):.2g}")
