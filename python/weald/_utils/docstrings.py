"""The numpydoc entries that several estimators share. A docstring names one in braces."""

import inspect

_ENTRIES = {
    "X": """
        X : table of shape (n_samples, n_features)
            An array, a data frame or a sparse matrix, with any categories and missing values.""",
    "outcomes": """
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The outcome.""",
    "time": """
        y : array-like of shape (n_samples,)
            The time of the event or of censoring, or a structured array with a boolean field for
            the event and a numeric one for the time, as in scikit-survival.""",
    "event": """
        event : array-like of shape (n_samples,), default=None
            True or 1 where the event was observed, false or 0 where the time is censored. Required
            unless y is structured.""",
    "sample_weight": """
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. Rows of zero weight are dropped.""",
    "clusters": """
        clusters : array-like of shape (n_samples,), default=None
            Labels of any type. Rows with the same label are drawn together.""",
    "treatment": """
        treatment : array-like of shape (n_samples,)
            0 or 1, or a dose. The effect is that of an increase by one unit.""",
    "conditional_means": """
        y_hat, treatment_hat : float or array-like, default=None
            Estimates of the conditional means of y and of the treatment given X, computed
            out of sample. By default they are out-of-bag predictions of regression forests.""",
    "treatment_variance": """
        treatment_variance : float or array-like of shape (n_samples,), default=None
            An estimate of the conditional variance of a dose, which the scores need.""",
    "effect_attributes": """
        nuisances_ : dict of ndarray
            The conditional means that were used, by the names of the arguments of `fit`.
        effect_names_ : tuple of str
            A name for each entry of one row's estimate.""",
}


def expand_docstring(docstring: str | None) -> str:
    """Return a docstring without its indentation, and with the entries that it names."""
    text = inspect.cleandoc(docstring or "")
    for name, entry in _ENTRIES.items():
        text = text.replace(f"{{{name}}}", inspect.cleandoc(entry))
    return text
