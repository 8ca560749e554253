"""The result of `extract_rules`."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from weald._data.schema import Schema
from weald._data.table import read_queries
from weald._model.capabilities import CapabilityError
from weald._model.classes import split_by_classes
from weald._model.serialization import make_pickle_state, read_pickle_state
from weald._utils.formatting import (
    align_columns,
    escape_unprintable,
    format_html_table,
    format_number,
    format_percent,
    shorten_texts,
)
from weald.rule_lists.conditions import Condition, assign_rows

_MAX_PRINTED_OUTPUTS = 4


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RuleList:
    """Ordered rules: a row gets the prediction of the first whose conditions it meets.

    It prints as text, and shows as a table in a notebook.

    Attributes
    ----------
    rules : tuple of str
        Each rule's conditions. The last is "otherwise".
    row_counts : ndarray of shape (n_rules,)
        The rows that meet each rule and no earlier one.
    support : ndarray of shape (n_rules,)
        Their fraction of the total weight.
    predictions : ndarray of shape (n_rules, ...)
        What `predict` gives for them.
    errors : ndarray of shape (n_rules, ...)
        The error to expect on new rows or, for effects and survival, the standard error.
    error : float, ndarray or None
        That of the whole list; None for effects and survival.
    measure : str
        "RMSE", "pinball loss", "error rate" or "standard error".
    output_names : tuple of str
        What is predicted.
    classes : ndarray, list of ndarray or None
        A classifier's sorted labels, or a list with those of each response.
    probabilities : ndarray of shape (n_rules, n_classes) or None
        Each rule's class fractions, for each response in turn.
    """

    rules: tuple[str, ...]
    row_counts: np.ndarray
    support: np.ndarray
    predictions: np.ndarray
    errors: np.ndarray
    error: Any
    measure: str
    output_names: tuple[str, ...]
    classes: Any = None
    probabilities: np.ndarray | None = None
    _conditions: tuple[tuple[Condition, ...], ...]
    _schema: Schema

    def apply(self, X: Any) -> np.ndarray:
        """Find the first rule that each row meets.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows, with the columns of the forest.

        Returns
        -------
        ndarray of shape (n_rows,)
            Indices into `rules`.
        """
        return assign_rows(self._conditions, read_queries(X, self._schema, "RuleList"))

    def predict(self, X: Any) -> np.ndarray:
        """Give each row the prediction of its rule.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows, with the columns of the forest.

        Returns
        -------
        ndarray of shape (n_rows, ...)
        """
        return self.predictions[self.apply(X)]

    def predict_proba(self, X: Any) -> Any:
        """Give each row the class fractions of its rule.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows, with the columns of the forest.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or a list with one for each response
            Columns follow `classes`.
        """
        if self.probabilities is None:
            raise CapabilityError("predict_proba is available only for the rules of a classifier.")
        values = self.probabilities[self.apply(X)]
        return split_by_classes(self.classes, values) if isinstance(self.classes, list) else values

    def __len__(self) -> int:
        return len(self.rules)

    def __repr__(self) -> str:
        # The conditions are last, so that a long one displaces no number.
        columns = self._format_columns()
        return f"{align_columns(columns, {len(columns) - 1})}\n{self._format_note()}"

    def _repr_html_(self) -> str:
        index, *numbers, conditions = self._format_columns()
        return format_html_table([index, conditions, *numbers], {1}, self._format_note())

    def __getstate__(self) -> dict[str, Any]:
        conditions = [list(map(tuple, rule)) for rule in self._conditions]
        plain = {"_conditions": conditions, "_schema": asdict(self._schema)}
        return make_pickle_state(fields=vars(self) | plain)

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = read_pickle_state(self, state)["fields"]
        conditions = tuple(tuple(Condition(*c) for c in rule) for rule in fields["_conditions"])
        vars(self).update(fields, _conditions=conditions, _schema=Schema(**fields["_schema"]))

    def _format_columns(self) -> list[tuple[str, list[str]]]:
        columns = [
            ("", list(map(str, range(len(self))))),
            ("rows", [f"{count:,}" for count in self.row_counts]),
            ("support", list(map(format_percent, self.support))),
        ]
        predictions = self.predictions.reshape(len(self), -1)
        errors = self.errors.reshape(len(self), -1)
        names = shorten_texts(self.output_names[:_MAX_PRINTED_OUTPUTS], 32)
        format_value = format_number if self.probabilities is None else escape_unprintable
        for k, name in enumerate(names):
            columns.append((name, list(map(format_value, predictions[:, k]))))
            columns += self._format_probabilities(k)
            # All quantiles share one error.
            if errors.shape == predictions.shape or k == len(names) - 1:
                values = errors[:, min(k, errors.shape[1] - 1)]
                columns.append((self.measure, list(map(self._format_error, values))))
        return [*columns, ("rule", list(self.rules))]

    def _format_probabilities(self, response: int) -> list[tuple[str, list[str]]]:
        """Return the probability of the rarer of two classes, which no rule may predict."""
        classes = self.classes if isinstance(self.classes, list) else [self.classes]
        if self.probabilities is None or len(classes[response]) != 2:
            return []
        fractions = split_by_classes(classes, self.probabilities)[response]
        code = 1 - int((self.support @ fractions).argmax())
        label = shorten_texts(classes[response], 24)[code]
        return [(f"P({label})", list(map(format_percent, fractions[:, code])))]

    def _format_error(self, value: float) -> str:
        return format_number(value, 3) if self.probabilities is None else format_percent(value)

    def _format_note(self) -> str:
        note = "A row takes the first rule that it meets. "
        if self.error is None:
            note += "Half of the rows selected the rules, and the other half gave the estimates."
        else:
            errors = "; ".join(map(self._format_error, np.ravel(self.error)[:_MAX_PRINTED_OUTPUTS]))
            note += f"Errors are for new rows, by cross-validation. Overall: {errors}."
        if (count := len(self.output_names)) > _MAX_PRINTED_OUTPUTS:
            note += f" These are the first {_MAX_PRINTED_OUTPUTS} of {count:,} outputs."
        return note
