"""A CSV file in any common format gives the clean table's result, or a message with the cause."""

import io
import re
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import weald

RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "mass": np.where(np.arange(80) % 9, RNG.integers(2000, 24_000, 80) / 4, np.nan),
        "island": RNG.choice(["Dream", "Île Longue", "Biscoe"], 80),
        "age": RNG.integers(1, 9, 80),
    }
)
Y = CLEAN.mass.fillna(0) / 1000 + (CLEAN.island == "Dream")
parametrize_readers = pytest.mark.parametrize(
    "read", [pd.read_csv, pl.read_csv], ids=["pandas", "polars"]
)


def write_csv(table=CLEAN, encoding="utf-8", **options):
    return table.to_csv(index=False, **options).encode(encoding)


def format_column(column, format_value):
    return write_csv(CLEAN.assign(**{column: CLEAN[column].map(format_value, na_action="ignore")}))


def fit_forest(table):
    return weald.RandomForestRegressor(10, random_state=0).fit(table, Y)


EQUIVALENT = {
    "windows": write_csv(lineterminator="\r\n", encoding="utf-8-sig"),
    "padded levels": format_column("island", " {} ".format),
    "decomposed accents": format_column("island", lambda text: text.replace("Î", "I\u0302")),
    "integers with a decimal point": format_column("age", "{:.1f}".format),
    "exponents": format_column("mass", "{:.8E}".format),
}
AMBIGUOUS = {
    "decimal commas": format_column("mass", lambda mass: str(mass).replace(".", ",")),
    "thousands": format_column("mass", "{:,}".format),
    "thin spaces": format_column("mass", lambda mass: f"{mass:,}".replace(",", "\u202f")),
    "currency": format_column("mass", "${}".format),
    "percent": format_column("mass", "{}%".format),
    "units": format_column("mass", "{} g".format),
    "accounting": format_column("mass", "({})".format),
    "trailing spaces": format_column("mass", "{} ".format),
    "N/A": write_csv(na_rep="N/A"),
    "dash": write_csv(na_rep="-"),
    "spreadsheet error": write_csv(na_rep="#DIV/0!"),
    "all quoted": write_csv(quoting=1),
    "semicolons": write_csv(sep=";"),
}


@parametrize_readers
@pytest.mark.parametrize("variant", EQUIVALENT)
def test_equivalent_formats_give_equal_predictions(read, variant):
    table, expected = read(io.BytesIO(EQUIVALENT[variant])), fit_forest(CLEAN).predict(CLEAN)
    assert_array_equal(fit_forest(table).predict(table), expected)
    assert_array_equal(fit_forest(CLEAN).predict(table), expected)


@parametrize_readers
@pytest.mark.parametrize("variant", AMBIGUOUS)
def test_numbers_as_text_are_parsed_or_raise_with_the_column_name(read, variant):
    table, clean = read(io.BytesIO(AMBIGUOUS[variant])), fit_forest(CLEAN)
    for get_forest in lambda: fit_forest(table), lambda: clean:
        try:
            outcome = get_forest().predict(table).tolist()
        except ValueError as error:
            outcome = str(error)
        assert outcome == clean.predict(CLEAN).tolist() or "mass" in outcome


@pytest.mark.parametrize(
    "spelling", ["DREAM", "Dream.", "\uff24ream", "Dre am", "Dream\u200b", "Dream\0"]
)
def test_another_spelling_of_a_level_warns(spelling):
    pattern = re.escape(repr(spelling))
    table = CLEAN.assign(island=[spelling, *CLEAN.island[1:]])
    with pytest.warns(UserWarning, match=f"'island' of X holds .*{pattern}.* two levels") as caught:
        fit_forest(table)
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match=f"{pattern}, .* 'Dream'. It counts as missing"):
        fit_forest(CLEAN).predict(table)
    with warnings.catch_warnings(action="error"):
        fit_forest(table.astype({"island": "category"})).predict(table.assign(island="Torgersen"))


def test_the_error_lists_both_spellings_of_a_column_name():
    with pytest.raises(ValueError, match=r"unseen at fit time:\n- Mass \n.*missing:\n- mass\n"):
        fit_forest(CLEAN).predict(CLEAN.rename(columns={"mass": "Mass "}))


def test_the_error_names_the_non_numeric_cell():
    table = CLEAN.assign(age=[*map(str, CLEAN.age[:-1]), "?"])
    with pytest.raises(ValueError, match=r"such as '\?' in row 79"):
        fit_forest(CLEAN).predict(table)


def test_a_total_row_warns():
    with pytest.warns(UserWarning, match="last row of y.* sum of the others"):
        weald.RegressionForest(2).fit(CLEAN, np.r_[Y[:-1], Y[:-1].sum().round(4)])
    with warnings.catch_warnings(action="error"):
        for y in np.r_[Y[:-1], 1e4], np.arange(80) % 79 == 0, 2.0 ** np.arange(80):
            weald.RegressionForest(2).fit(CLEAN, y)
