"""Rotation forests, against aeon's, which grow each tree on all rows."""

from dataclasses import replace

from bench.families.comparison import Comparison, Kind
from bench.implementations import PythonImplementation, define_weald


def define_comparison(kind: Kind, suffix: str, **params: str) -> Comparison:
    estimator = f"RotationForest{suffix}"
    implementations = [
        define_weald(estimator, bootstrap=False, **params),
        replace(define_weald(estimator), name="default"),
        PythonImplementation("aeon", "aeon", f"aeon.{kind}.sklearn.{estimator}"),
    ]
    name = f"rotation {suffix.lower()}"
    return Comparison(name, kind, implementations, tree_count=50, max_rows=3000)


COMPARISONS = [
    define_comparison("classification", "Classifier", criterion="entropy"),
    define_comparison("regression", "Regressor"),
]
