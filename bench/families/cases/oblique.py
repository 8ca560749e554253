"""Oblique forests, against treeple's SPORF and YDF's sparse oblique splits."""

from dataclasses import replace

import numpy as np

from bench.case import Source
from bench.families.comparison import Comparison, Kind
from bench.implementations import Implementation, PythonImplementation, define_weald
from bench.task import Task

_YDF_NAMES = ("num_trees", "num_threads", "random_seed")


def make_linear_boundary(source: Source) -> Task:
    rng = np.random.default_rng(source.seed)
    X = rng.normal(size=(6000, 10))
    y = (X @ rng.normal(size=10) > 0).astype(int)
    return Task(X[:1000], y[:1000], X[1000:], y[1000:])


def list_implementations(kind: Kind) -> list[Implementation]:
    suffix = "Classifier" if kind == "classification" else "Regressor"
    treeple, ydf = f"treeple.ObliqueRandomForest{suffix}", "bench.families.ydf_forest.ObliqueForest"
    return [
        define_weald(f"ObliqueForest{suffix}"),
        replace(define_weald(f"RandomForest{suffix}"), name="plain"),
        PythonImplementation("treeple", "treeple", treeple),
        PythonImplementation("ydf", "ydf", ydf, {"task": kind.upper()}, setting_names=_YDF_NAMES),
    ]


COMPARISONS = [
    Comparison("oblique classifier", "classification", list_implementations("classification")),
    Comparison("oblique regressor", "regression", list_implementations("regression")),
    Comparison(
        "linear boundary",
        "classification",
        [
            *list_implementations("classification")[:2],
            replace(define_weald("RotationForestClassifier"), name="rotation"),
        ],
        designs={"10 normal columns": make_linear_boundary},
    ),
]
