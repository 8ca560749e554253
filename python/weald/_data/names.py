"""Reading and validation of column names."""

from collections import Counter
from typing import Any

from weald._utils.warnings import warn

type Names = tuple[str, ...]


def get_column_labels(frame: Any) -> Names:
    """Return a frame's column labels as text."""
    columns = frame.columns
    return tuple(map(str, columns if isinstance(columns, list) else columns.tolist()))


def get_feature_names(labels: Names | None) -> Names | None:
    """Return the labels, or None if they are only the positions 0, 1, ..."""
    if labels is None or all(label == str(index) for index, label in enumerate(labels)):
        return None
    return labels


def format_column_name(names: Names | None, index: int) -> str:
    """Return the name of column `index` in error messages."""
    return f"Column {names[index] if names else index!r} of X"


def validate_utf8(text: str | bytes, description: str) -> str:
    """Return `text` as a string, or raise if a model file could not store it as UTF-8."""
    try:
        return (text if isinstance(text, bytes) else text.encode()).decode()
    except UnicodeError:
        raise ValueError(
            f"{description} must be valid UTF-8, got {text!a}. Read the data with its own "
            "encoding, such as encoding='latin-1'."
        ) from None


def validate_column_names(names: Names | None) -> None:
    """Raise if the names of a training table repeat or are not valid UTF-8."""
    for index, name in enumerate(names or ()):
        validate_utf8(name, f"The name of column {index} of X")
    _validate_unique_names(names or ())


def _validate_unique_names(names: Names) -> None:
    """Raise if two columns share a name, since a swap of the two could not be detected."""
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise ValueError(f"X has {count} columns named {name!r}. Give each column its own name.")


def validate_query_names(labels: Names | None, fitted: Names | None, estimator_name: str) -> None:
    """Compare a query's labels with the training names, with scikit-learn's messages."""
    if labels == fitted:
        return
    expected = fitted or tuple(map(str, range(len(labels or ()))))
    if labels is None or (fitted is None and set(labels) != set(expected)):
        verb, preposition = (
            ("has", "without") if fitted is None else ("does not have valid", "with")
        )
        warn(
            f"X {verb} feature names, but {estimator_name} was fitted {preposition} feature names; "
            "columns are matched by position."
        )
        return
    if labels == expected:
        return
    _validate_unique_names(labels)
    message = "The feature names should match those that were passed during fit.\n"
    if unseen := set(labels) - set(expected):
        message += f"Feature names unseen at fit time:\n{_format_list(unseen)}"
    if missing := set(expected) - set(labels):
        message += f"Feature names seen at fit time, yet now missing:\n{_format_list(missing)}"
    if not unseen and not missing:
        index = next(index for index, label in enumerate(labels) if label != expected[index])
        message += "Feature names must be in the same order as they were in fit.\n"
        message += f"Column {index} is {labels[index]!r}, expected {expected[index]!r}.\n"
    raise ValueError(f"{message}Pass the training columns of {estimator_name}, in their order.")


def _format_list(names: set[str]) -> str:
    shown = sorted(names)[:5] + ["..."] * (len(names) > 5)
    return "".join(f"- {name}\n" for name in shown)
