"""Rule lists: their text against their predictions, and their estimates against the truth."""

import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.stats
from forests import (
    CLASSIFIERS,
    EFFECTS,
    WITH_COLUMN_SPLITS,
    fit_forest,
    load_as_native,
    make_response,
)
from scipy import sparse

import weald
from weald.rule_lists import sampling
from weald.rule_lists.conditions import Condition, find_short_threshold

GRADES = ["poor", "fair", "good", "best"]


def make_table(row_count, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "price": random.uniform(1e5, 9e5, row_count),
            "dose": (random.integers(0, 8, row_count) / 10).astype(np.float32),
            "grade": pd.Categorical(random.choice(GRADES, row_count), GRADES, ordered=True),
            "town": random.choice(list("abcdefg"), row_count),
            "pool": random.random(row_count) < 0.4,
            "age": np.where(random.random(row_count) < 0.2, np.nan, random.random(row_count)),
        }
    )
    signal = np.select(
        [
            X["age"].isna() & X["pool"],
            (X["price"] > 6e5) & (X["grade"] > "fair"),
            X["town"].isin(["b", "e"]) & (X["dose"] <= 0.3),
        ],
        [9, 6, 3],
    )
    return X, signal + random.normal(0, 0.5, row_count)


def apply_printed_rules(rules, X):
    """Evaluate the text with pandas, as a reader would."""

    def evaluate_condition(text):
        name, test = re.sub(" (or|and not) missing", "", text.strip("()")).split(" ", 1)
        values = X[name]
        if test.endswith("missing"):
            return values.isna() == (test == "is missing")
        test = re.sub(r"(?<=\d),(?=\d)", "", re.sub("^=", "==", test))
        test = re.sub("^(not )?in (.*)", lambda m: f".isin({m[2]}) == {not m[1]}", test)
        passes = eval(f"values {test}", {"values": values})
        return passes.mask(values.isna() & text.endswith(")"), " or " in text)

    conditions = [re.split(" and (?!not)", rule) for rule in rules.rules[:-1]]
    masks = [np.all(list(map(evaluate_condition, texts)), 0) for texts in conditions]
    return np.argmax([*masks, np.ones(len(X))], axis=0)


@pytest.fixture(scope="module")
def data():
    return make_table(1200, 0)


@pytest.fixture(scope="module")
def forest(data):
    return weald.RandomForestRegressor(20, random_state=0).fit(*data)


@pytest.fixture(scope="module")
def rules(forest, data):
    return weald.extract_rules(forest, *data)


def test_true_rules_are_found_in_the_names_and_levels_of_the_user(rules):
    assert rules.rules == (
        "pool = True and age is missing",
        "price > 600,000 and grade > 'fair'",
        "dose <= 0.3 and town in {'b', 'e'}",
        "otherwise",
    )
    np.testing.assert_allclose(rules.predictions, [9, 6, 3, 0], atol=0.15)
    np.testing.assert_allclose(rules.errors, 0.5, rtol=0.3)


def test_printed_rules_select_the_rows_of_predict(data):
    X, queries = data[0], make_table(500, 1)[0]
    y = X["price"] / 3e5 + 4 * X["dose"] + 2 * X["age"].fillna(0.1) + (X["town"] != "c")
    forest = weald.RandomForestRegressor(20, random_state=0).fit(X, y)
    rules = weald.extract_rules(forest, X, y)
    assert len(rules) == 10
    assert "or missing" in str(rules)
    queries.loc[::7, "town"], queries.loc[::5, "price"] = "new", np.nan
    assigned = apply_printed_rules(rules, queries)
    np.testing.assert_array_equal(rules.predict(queries), rules.predictions[assigned])
    groups = y.groupby(apply_printed_rules(rules, X))
    np.testing.assert_array_equal(rules.row_counts, groups.size())
    np.testing.assert_allclose(rules.predictions, groups.mean())
    assert (rules.errors >= groups.std(ddof=0)).all()


def test_missing_levels_are_stated():
    X = pd.DataFrame({"town": [*"abcdef", None] * 40})
    for outside in ["a"], ["a", None], ["a", "b", None], [None]:
        y = X["town"].isin(outside)
        rules = weald.extract_rules(weald.RandomForestClassifier(5, random_state=0).fit(X, y), X, y)
        np.testing.assert_array_equal(rules.predictions[apply_printed_rules(rules, X)], y)
    condition = Condition(0, codes=(0,), accepts_missing=True).negate(True, 6)
    assert condition.format(rules._schema, True, False) == "(town != 'a' and not missing)"
    assert condition.evaluate(np.array([0, 1, np.nan])).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((1896.5, 1880, 1913, False), 1900),
        ((3.5, 3, 4, False), 3),
        ((-0.5, -1, 0, False), -1),
        ((1.5e-300, 1.41e-300, 1.6e-300, False), 1.5e-300),
        ((1.7e9 + 0.5, 1.7e9 + 0.25, 1.7e9 + 0.75, False), 1.7e9 + 0.5),
        ((0.15, float(np.float32(0.1)), float(np.float32(0.2)), True), 0.1),
        ((-np.inf, -np.inf, -3, False), -np.inf),
    ],
)
def test_thresholds_are_the_shortest_decimals(arguments, expected):
    assert find_short_threshold(*arguments) == expected


def test_other_tables_and_pickles_give_the_same_rules(forest, data, rules):
    X, y = data
    table = pl.from_pandas(X).with_columns(pl.col("grade").cast(pl.String).cast(pl.Enum(GRADES)))
    assert str(weald.extract_rules(forest, table, y)) == str(rules)
    saved = pickle.dumps(rules)
    assert b"weald._" not in saved
    np.testing.assert_array_equal(pickle.loads(saved).predict(X), rules.predict(X))
    assert rules.predict(X[:0]).shape == (0,)


def test_sparse_table_and_several_outputs_of_huge_values():
    X = np.random.default_rng(0).integers(0, 3, (300, 5))
    y = np.c_[1e200 * (X[:, 1] > 0), 3e200 * (X[:, 3] > 1), np.full(300, 0.1)]
    forest = weald.RandomForestRegressor(10, random_state=0).fit(sparse.csr_array(X), y)
    rules = weald.extract_rules(forest, sparse.csr_array(X), y)
    np.testing.assert_array_equal(rules.predict(X), y)
    assert rules.errors.shape == (4, 3)


def test_rare_class_of_a_sampled_table(monkeypatch):
    monkeypatch.setattr(sampling, "_MAX_ROWS", 1000)
    random = np.random.default_rng(0)
    X = random.integers(0, 10, (8000, 4))
    is_risky = (X[:, 0] > 7) & (X[:, 2] < 1)
    y = np.where(random.random(8000) < np.where(is_risky, 0.35, 0.002), "fraud", "ok")
    forest = weald.RandomForestClassifier(20, random_state=0).fit(X, y)
    rules = weald.extract_rules(forest, X, y)
    is_first = rules.apply(X) == 0
    assert len(rules) == 2
    assert is_risky[is_first].all()
    assert is_first[is_risky].mean() > 0.9
    assert rules.predict_proba(X[is_first])[0, 0] == pytest.approx(np.mean(y[is_first] == "fraud"))
    assert "P(fraud)" in str(rules)


def test_noise_and_identifiers_give_no_rule(data):
    X = data[0][:400].assign(town=[f"town {index % 60}" for index in range(400)])
    y = np.random.default_rng(5).normal(size=400)
    forest = weald.RandomForestRegressor(20, random_state=0).fit(X, y)
    assert weald.extract_rules(forest, X, y).rules == ("otherwise",)


def test_errors_are_those_of_new_rows():
    X = np.random.default_rng(0).random((5300, 8))
    y = X[:, :4].sum(axis=1) > 2
    forest = weald.RandomForestClassifier(20, random_state=0).fit(X[:300], y[:300])
    rules = weald.extract_rules(forest, X[:300], y[:300])
    is_wrong = rules.predict(X) != y
    assert abs(rules.error - is_wrong[300:].mean()) < 0.5 * (rules.error - is_wrong[:300].mean())
    assert rules.errors.min() > 0


def test_rows_of_zero_weight_are_absent(data):
    X, y = data
    weights = np.arange(len(y)) % 4
    y = np.where(weights > 0, y, 1e300)
    forest = weald.RegressionForest(20, random_state=0).fit(X, y, weights)
    rules = weald.extract_rules(forest, X, y)
    is_first = (rules.apply(X) == 0) & (weights > 0)
    assert rules.row_counts.sum() == 900
    assert rules.predictions[0] == pytest.approx(np.average(y[is_first], weights=weights[is_first]))


def test_quantiles_follow_the_spread():
    random = np.random.default_rng(0)
    X = random.integers(0, 4, (1000, 3))
    y = random.normal(0, np.where(X[:, 1] > 1, 5, 1))
    forest = weald.QuantileForest(20, quantiles=0.9, random_state=0).fit(X, y)
    predicted = weald.extract_rules(forest, X, y).predict([[0, 0, 0], [0, 3, 0]])
    np.testing.assert_allclose(predicted, [1.28, 6.4], rtol=0.15)


def test_effects_have_standard_errors_that_respect_clusters():
    random = np.random.default_rng(0)
    X, treatment = random.integers(0, 4, (800, 3)), random.random(800) < 0.5
    y = X[:, 0] + 3 * treatment * (X[:, 1] > 1) + random.normal(size=800)
    errors = []
    for rows in np.arange(800), np.arange(800).repeat(3):
        forest = weald.CausalForest(40, random_state=0)
        forest.fit(X[rows], y[rows], treatment=treatment[rows], clusters=rows, treatment_hat=0.5)
        rules = weald.extract_rules(forest, X[rows], y[rows])
        np.testing.assert_allclose(rules.predict([[0, 0, 0], [0, 3, 0]]), [0, 3], atol=0.5)
        errors.append(rules.errors)
    np.testing.assert_allclose(errors, 2 / np.sqrt(200), rtol=0.3)


@pytest.mark.filterwarnings("ignore:The confidence interval is undefined")
def test_survival_rules_give_the_probability_of_the_event():
    random = np.random.default_rng(0)
    X = random.integers(0, 4, (2000, 3))
    time, end = random.exponential(np.where(X[:, 2] > 1, 1, 4)), random.exponential(3, 2000)
    y, event = np.minimum(time, end), time <= end
    forest = weald.SurvivalForest(20, random_state=0).fit(X, y, event=event)
    rules = weald.extract_rules(forest, X, y, time=1.5)
    assert rules.output_names == ("P(event by 1.5)",)
    expected = 1 - np.exp([-1.5 / 4, -1.5])
    np.testing.assert_allclose(rules.predict([[0, 0, 0], [0, 0, 3]]), expected, atol=0.06)
    # Greenwood's error on all of a rule's rows is that of half of them, over the root of 2.
    rows = rules.apply(X) == 0
    curve = scipy.stats.ecdf(scipy.stats.CensoredData.right_censored(y[rows], ~event[rows])).sf
    error = curve.evaluate(1.5) - curve.confidence_interval(0.6827).low.evaluate(1.5)
    assert rules.errors[0] == pytest.approx(error * np.sqrt(2), rel=0.1)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", WITH_COLUMN_SPLITS)
def test_every_forest_has_rules(name, tmp_path):
    X = np.random.default_rng(0).integers(0, 2, (240, 2))
    y = make_response(X[:, 0])
    forest, y = fit_forest(name, X, y), y > 2.5 if name in CLASSIFIERS else y
    rules = weald.extract_rules(forest, X, y, max_rules=2)
    assert rules.rules[0].startswith("x0 ")
    assert rules.predict(X).shape == forest.predict(X).shape
    assert len(str(rules).splitlines()) == 4
    if name in EFFECTS:
        with pytest.raises(weald.CapabilityError, match="no doubly robust scores"):
            weald.extract_rules(load_as_native(forest, tmp_path), X, y)


@pytest.mark.parametrize("row_count", [1, 2, 7])
def test_tiny_and_constant_samples_get_the_default_rule(row_count):
    X, y = np.arange(row_count)[:, None], np.full(row_count, 0.1)
    rules = weald.extract_rules(weald.RandomForestRegressor(3).fit(X, y), X, y)
    assert (rules.rules, rules.predictions[0], rules.error) == (("otherwise",), 0.1, 0)


def test_names_stay_text_in_html():
    X = pd.DataFrame({"<b>\n": ["<i>", "&"] * 50})
    y = pd.Series(["<script>", "b"] * 50, name="<u>")
    rules = weald.extract_rules(weald.RandomForestClassifier(5, random_state=0).fit(X, y), X, y)
    tags = set(re.findall(r"<(\w+)", rules._repr_html_()))
    assert tags == {"table", "caption", "thead", "tr", "th", "td"}
    assert len(str(rules).splitlines()) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"max_rules": 0}, "max_rules must be an int from 1 to 40, got 0"),
        ({"time": 3}, "time must be None for a RandomForestRegressor, got 3"),
        ({"event": np.ones(1200)}, "event must be None"),
        ({"y": np.ones((1200, 2))}, "y must have 1 columns, as in fit; got 2"),
        ({"y": np.ones(5)}, "y has 5 rows"),
    ],
)
def test_invalid_arguments_raise(forest, data, arguments, message):
    with pytest.raises(ValueError, match=message):
        weald.extract_rules(forest, **{"X": data[0], "y": data[1]} | arguments)
