"""The average effect, the overlap, and the calibration of predicted effects."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from weald._model.effect_scores import EffectScores
from weald._utils.formatting import TextColumn, format_number
from weald.forests.causal.overlap import OverlapWarning
from weald.reporting.calibration import draw_group_means, group_by_prediction
from weald.reporting.data_section import MIN_GROUP_ROWS, shorten_names
from weald.reporting.page import Page

_MAX_LISTED_EFFECTS = 20
_MAX_PLOTTED_EFFECTS = 3


def add_effect_performance(page: Page, forest: Any) -> None:
    """Add what the stored scores of a forest of effects show."""
    scores = forest.get_fitted_forest().effect_scores
    if scores is None:
        page.add_caution("This forest stores no doubly robust scores by which to check it.")
        return
    sample = scores.select_rows(np.flatnonzero(scores.weights))
    if len(sample.weights) < MIN_GROUP_ROWS or _count_units(sample) < 2:
        page.add_caution("Too few rows or clusters are out of bag to check the effects.")
        return
    page.add_text(
        "No row reveals its own effect, so the forest is checked by doubly robust scores, from "
        "trees that did not learn from the row. The effects are causal only if the columns include "
        "every confounder."
    )
    names = shorten_names(forest.effect_names_[:_MAX_LISTED_EFFECTS])
    _add_average_effects(page, forest, names)
    page.add_text(
        f"The R-score is {sample.compute_oob_score():.4f}. Above 0, the predicted effects fit "
        "better than one constant effect; noise keeps it far below 1."
    )
    page.add_figure(
        forest.plot_overlap,
        "Overlap",
        "Overlap: rows in the grey range have few comparable rows with another treatment, so "
        "their effects are poorly determined.",
    )
    effects, values = (a.reshape(len(a), -1) for a in (sample.effects, sample.scores))
    for k, name in enumerate(names[:_MAX_PLOTTED_EFFECTS]):
        points = []
        for rows in group_by_prediction(effects[:, k], 5):
            group = sample.select_rows(rows)
            if np.isfinite(values[rows, k]).all() and _count_units(group) > 1:
                means = map(group.compute_mean, (effects[rows, k], values[rows, k]))
                points.append((*means, group.compute_std_error(values[rows, k])))
        if points:
            page.add_figure(
                partial(
                    draw_group_means,
                    points_by_label=[("groups of rows", np.array(points))],
                    x_label="predicted effect" + (f": {name}" if len(names) > 1 else ""),
                    y_label="mean score",
                ),
                "Calibration of the effects",
                "Rows are grouped by their predicted effect; points that rise along the dashed "
                "line suggest that the predicted differences are real, but are no formal test.",
            )


def _add_average_effects(page: Page, forest: Any, names: list[str]) -> None:
    # The reader of the page must see the warning, whoever saw that of the fit.
    with warnings.catch_warnings(record=True, action="always", category=OverlapWarning) as caught:
        average = forest.average_treatment_effect()
    parts = {
        "average": average.estimate,
        "standard error": average.std_error,
        "lower 95%": average.lower,
        "upper 95%": average.upper,
    }
    columns: list[TextColumn] = [
        (title, list(map(format_number, np.ravel(values)[: len(names)])))
        for title, values in parts.items()
    ]
    caption = "The average effect over all rows differs from 0 if its interval excludes 0."
    page.add_table([("", names), *columns], caption=caption)
    for warning in caught:
        page.add_caution(str(warning.message))


def _count_units(sample: EffectScores) -> int:
    return len(sample.weights) if sample.clusters is None else int(sample.clusters.max()) + 1
