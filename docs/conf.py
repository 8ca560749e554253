"""Sphinx's settings. Build the manual with `sphinx-build -W docs site`."""

project = "weald"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
myst_heading_anchors = 3
default_role = "code"
napoleon_google_docstring = False
napoleon_use_ivar = True
autodoc_typehints = "none"
autodoc_default_options = {
    "inherited-members": "BaseEstimator, _MetadataRequester, BaseException",
    "exclude-members": ", ".join(
        f"set_{method}_request" for method in ("fit", "predict", "predict_proba", "score")
    ),
}
# The inherited `score` methods refer to scikit-learn's manual, and results share attribute names.
suppress_warnings = ["ref.ref", "ref.python"]
