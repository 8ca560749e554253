"""Validation of the arguments other than X."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from weald._data import validation

CONTAINERS = [list, np.array, pd.Series, pl.Series, pa.array, lambda v: pa.chunked_array([v])]


@pytest.fixture(params=CONTAINERS)
def make_vector(request):
    return request.param


def test_every_container_gives_the_same_values(make_vector):
    assert validation.check_response(make_vector([1, 2]), 2).tolist() == [1, 2]
    assert validation.check_flags(make_vector([True, False]), 2, "event").tolist() == [True, False]
    assert validation.check_clusters(make_vector(["z", "a", "z", "k"]), 4).tolist() == [0, 1, 0, 2]
    assert validation.check_clusters(make_vector([2**60 + 1, 2**60]), 2).tolist() == [0, 1]


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_response_frames_keep_values_and_names(make_frame):
    y = make_frame({"a": [1, 2], "b": [0.5, 1.5]})
    assert validation.check_response(y, 2).tolist() == [[1, 0.5], [2, 1.5]]
    assert validation.get_response_names(y) == ["a", "b"]


def test_the_response_is_a_private_copy():
    y = np.ones(3)
    assert not np.shares_memory(validation.check_response(y, 3), y)


@pytest.mark.parametrize("labels", [[9, -3, 4, 9], ["b", "a", "b"], [True, False], [2.0]])
def test_labels_are_sorted_and_keep_their_type(make_vector, labels):
    (classes,), codes = validation.check_labels(make_vector(labels), len(labels))
    assert repr(classes.tolist()) == repr(sorted(set(labels)))
    assert_array_equal(classes[codes[:, 0]], labels)


@pytest.mark.parametrize(
    ("function", "values", "message"),
    [
        (validation.check_response, [1.0, None], "y contains NaN.* row 1"),
        (validation.check_response, [1.0, np.inf], "y contains infinity in row 1"),
        (validation.check_response, ["1,5", "2"], "row 0 holds '1,5'"),
        (validation.check_response, [1.0], "y has 1 rows, X has 2"),
        (validation.check_sample_weight, [1, -1], "sample_weight .*negative.* row 1"),
        (validation.check_sample_weight, [0, 0], "weight is zero"),
        (validation.check_clusters, ["a", None], "clusters .* row 1"),
        (validation.check_labels, [1.0, 0.5], "continuous"),
        (validation.check_labels, ["a", None], "missing label.* row 1"),
        (lambda *arguments: validation.check_flags(*arguments, "event"), [1, 2], "event .* row 1"),
    ],
)
def test_errors_name_the_argument_and_the_row(make_vector, function, values, message):
    with pytest.raises(ValueError, match=message):
        function(make_vector(values), 2)


def test_levels_and_probabilities():
    assert validation.check_level(0.9, "level") == 0.9
    assert validation.check_probabilities(0.5, "q").shape == ()
    assert validation.check_probabilities([0, 1], "q").tolist() == [0, 1]
    for invalid in 95, np.nan, "0.5", None:
        for function in validation.check_level, validation.check_probabilities:
            with pytest.raises(ValueError, match=f"alpha must .*, got {invalid!r}"):
                function(invalid, "alpha")
