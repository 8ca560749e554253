"""The trials and the result of a tuning run."""

from dataclasses import dataclass, field
from typing import Any

from weald._model.codec import register_record
from weald._utils.formatting import format_table


@register_record
@dataclass(frozen=True, repr=False)
class TuningReport:
    """The settings that were tried, with their out-of-bag losses. Prints as a table.

    Attributes
    ----------
    loss : str
        The name of the minimized loss.
    trials : list of dict
        The parameters of each trial, its "trees" and its "loss". The selected trial is first,
        and the earlier a trial was pruned, the later it comes.
    residual_trials : list of dict
        The same for a forest of residuals. Only a report saved by weald 0.1 has any.
    verdict : str
        What oblique splits would gain, if they were better but not selected. In a report saved by
        weald 0.1, whether the forest models residuals. Otherwise empty.
    """

    loss: str
    trials: list[dict[str, Any]]
    residual_trials: list[dict[str, Any]] = field(default_factory=list)
    verdict: str = ""

    def __repr__(self) -> str:
        best = self.trials[0]
        chosen = ", ".join(f"{k}={best[k]!r}" for k in best if k not in ("trees", "loss"))
        parts = [
            f"Chose {chosen}\nof {len(self.trials)} settings, by out-of-bag {self.loss}.",
            _format_trials(self.trials),
            self.verdict,
            _format_trials(self.residual_trials) if self.residual_trials else "",
        ]
        return "\n\n".join(filter(None, parts))


def _format_trials(trials: list[dict[str, Any]]) -> str:
    return format_table({name: [trial[name] for trial in trials] for name in trials[0]})
