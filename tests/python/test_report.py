"""The HTML report: its content against the forest's results, and what it must not contain."""

import base64
import os
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from forests import ALL, CLASSIFIERS, WITH_COLUMN_SPLITS, fit_forest, load_as_native, make_response
from scipy import sparse
from sklearn.metrics import r2_score, roc_auc_score

import weald
from weald.reporting import explanations, page
from weald.reporting.calibration import group_by_prediction

MARKUP = '</td><script>alert("$a^$")</script>\x00&amp;価格'
SHOWN_MARKUP = MARKUP.replace("\x00", r"\x00")
SECTIONS = ["Data", "Performance", "Importance", "Dependence", "SHAP values", "Parameters"]


class Document(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.source = path.read_text(encoding="utf-8")
        self.tags, self.texts, self.images = set(), [], {}
        self.feed(self.source)
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "img":
            header, data = dict(attrs)["src"].split(",")
            assert header == "data:image/svg+xml;base64"
            self.images[dict(attrs)["alt"]] = base64.b64decode(data).decode()

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def write_text(tmp_path, monkeypatch):
    """Write a report without rendering its figures, which takes most of the time."""
    monkeypatch.setattr(page, "_render_svg", lambda draw, size: b"")

    def write(forest, X, y):
        weald.write_report(forest, X, y, tmp_path / "report.html")
        return Document(tmp_path / "report.html")

    return write


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            MARKUP: random.choice([MARKUP, "b"], 300),
            "account": random.permutation(300) * 1_000_003 + 123_456_789,
            "owner": [f"Secret{index // 2}" for index in range(300)],
        }
    )
    X.loc[:3, MARKUP] = "Secret"
    return X, np.where(random.random(300) < 0.1 + 0.5 * (X[MARKUP] == "b"), MARKUP, "no")


@pytest.fixture(scope="module")
def forest(data):
    return weald.RandomForestClassifier(30, oob_score=lambda y, p: 0.5, random_state=0).fit(*data)


@pytest.fixture(scope="module")
def document(forest, data, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    with mpl.rc_context({"text.usetex": True, "svg.image_inline": False}):
        state = dict.copy(mpl.rcParams), plt.get_fignums()
        weald.write_report(forest, *data, path, title=MARKUP)
        assert (dict.copy(mpl.rcParams), plt.get_fignums()) == state
    assert os.listdir(path.parent) == ["report.html"]
    return Document(path)


def test_names_stay_text_and_nothing_is_fetched(document):
    structure = "html head meta link title style body h1 h2 p div figure img figcaption"
    assert document.tags == {*structure.split(), "table", "caption", "thead", "tr", "th", "td"}
    assert document.texts.count(SHOWN_MARKUP) == 4  # The title twice, a column and a class.
    assert re.findall('href="(.*?)"', document.source) == ["data:,"]
    for svg in document.images.values():
        assert not any("script" in node.tag for node in ElementTree.fromstring(svg).iter())
        assert all(link.startswith(("#", "data:")) for link in re.findall('href="(.*?)"', svg))
    assert "価格" in document.images["Importance of the columns"]


def test_no_identifier_row_or_path_is_revealed(document, data):
    content = document.text + "".join(document.images.values())
    assert "Secret" not in content
    assert __file__ not in content
    assert not any(f"{number:,}" in content for number in data[0]["account"])
    # Dots with coordinates would have an element for each row.
    assert document.images["SHAP values"].count("<use") < 50


def test_class_figures_are_out_of_bag(document, forest, data):
    X, y = data
    assert f"{roc_auc_score(y == MARKUP, forest.oob_predict_proba(X)[:, 0]):.3f}" in document.texts
    assert f"right for {np.mean(forest.oob_predict(X) == y):.1%} of" in document.text


def test_weighted_errors_of_several_huge_outputs(write_text):
    X = np.random.default_rng(0).integers(0, 3, (200, 2))
    y, weights = np.c_[make_response(X[:, 0]), make_response(X[:, 1], 1)], np.arange(200) % 3
    forest = weald.DistributionalForest(30, random_state=0).fit(X, 1e200 * y, weights)
    predicted = forest.oob_predict(X) / 1e200
    texts = write_text(forest, sparse.csr_array(X), 1e200 * y).texts
    for score in r2_score(y, predicted, sample_weight=weights, multioutput="raw_values"):
        assert f"{score:.3f}" in texts


@pytest.mark.parametrize("name", ["ExtraTreesRegressor", "HedgedForestRegressor"])
def test_without_oob_rows_noise_has_no_skill(write_text, name):
    random = np.random.default_rng(0)
    X, y = random.random((200, 2)), random.random(200)
    document = write_text(fit_forest(name, X, y), X, y)
    assert "three quarters" in document.text
    assert float(re.search(r"\) (-?\d\.\d{3}) ", document.text.split("RMSE")[2])[1]) < 0.1


@pytest.mark.parametrize("name", ["RegressionForest", "ProbabilityForest", "SurvivalForest"])
def test_forests_merged_from_different_data_are_scored_on_the_given_rows(write_text, name):
    X = np.random.default_rng(0).random((180, 1))
    y = make_response(X[:, 0])
    forest = weald.merge([fit_forest(name, X[k::3], y[k::3], random_state=k) for k in (0, 1)])
    X, y = X[2::3], y[2::3] > 2.5 if name in CLASSIFIERS else y[2::3]
    if name == "SurvivalForest":
        assert "too few held-out rows" in write_text(forest, X, y).text
        y = np.rec.fromarrays([np.ones(60, dtype=bool), y])
    text, score = write_text(forest, X, y).text, forest.score(X, y)
    assert "too optimistic if" in text
    assert (f"{score:.1%}" if name in CLASSIFIERS else f"{score:.3f}") in text


def test_poor_overlap_is_stated_beside_the_average_effect(write_text):
    X = np.random.default_rng(0).random((200, 1))
    y, treatment = make_response(X[:, 0]), np.arange(200) % 2
    forest = weald.CausalForest(20, random_state=0)
    with pytest.warns(weald.OverlapWarning):
        forest.fit(X, y, treatment=treatment, treatment_hat=np.where(X[:, 0] < 0.1, 0.02, 0.5))
    with pytest.warns(weald.OverlapWarning):
        average = forest.average_treatment_effect()
    document = write_text(forest, X, y)
    assert f"{average.estimate:.4g}" in document.texts
    assert "Poor overlap" in document.text


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ALL)
def test_every_forest_has_a_report(write_text, name, tmp_path):
    X = np.random.default_rng(0).integers(0, 3, (120, 1))
    y = make_response(X[:, 0])
    forest, y = fit_forest(name, X, y, n_estimators=10), y > 2.5 if name in CLASSIFIERS else y
    for estimator in forest, load_as_native(forest, tmp_path):
        document = write_text(estimator, X, y)
        expected = [s for s in SECTIONS if s != "SHAP values" or name in WITH_COLUMN_SPLITS]
        assert re.findall("<h2>(.*?)</h2>", document.source) == expected
        assert "Dependence on x0" in document.images
        assert not re.search(r"\bnan\b", document.text)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "description", "label"),
    [
        ("SurvivalForest", "Survival by predicted risk", "highest risk"),
        ("CausalForest", "Calibration of the effects", "mean score"),
        ("RegressionForest", "Coverage of the predicted quantiles", "quantile level"),
    ],
)
def test_figures_fit_the_forest(name, description, label, tmp_path, monkeypatch):
    monkeypatch.setattr("weald.reporting.writer.add_explanations", lambda *_: None)
    X = np.random.default_rng(0).random((120, 1))
    y = make_response(X[:, 0])
    weald.write_report(fit_forest(name, X, y), X, y, tmp_path / "report.html")
    assert label in Document(tmp_path / "report.html").images[description]


@pytest.mark.parametrize("row_count", [1, 5])
def test_tiny_table_shows_no_value(write_text, row_count):
    X, y = 7654.0 + np.arange(row_count)[:, None], np.arange(row_count)
    document = write_text(weald.RandomForestRegressor(5, random_state=0).fit(X, y), X, y)
    assert "765" not in document.text
    assert "too few held-out rows" in document.text


def test_shap_rows_follow_the_size_of_the_forest(write_text, forest, data, monkeypatch):
    node_count = sum(forest.tree(index).node_count + 1 for index in range(30))
    monkeypatch.setattr(explanations, "_SHAP_BUDGET", 2 * 40 * node_count)
    assert "one of 40 rows" in write_text(forest, *data).text


def test_groups_keep_ties_together_and_are_not_small():
    predicted = np.r_[np.zeros(150), np.arange(1, 51)]
    assert list(map(len, group_by_prediction(predicted, 10))) == [150, 50]


def test_an_earlier_file_survives_a_failure(forest, data, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    (path := tmp_path / "report.html").write_text("earlier")
    monkeypatch.setattr(page, "_render_svg", interrupt)
    with pytest.raises(KeyboardInterrupt):
        weald.write_report(forest, *data, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_link_and_the_mode_of_its_target_are_kept(write_text, forest, data, tmp_path):
    (target := tmp_path / "target").touch(0o600)
    (tmp_path / "report.html").symlink_to(target)
    assert write_text(forest, *data).source == target.read_text(encoding="utf-8")
    assert target.stat().st_mode & 0o777 == 0o600


def test_invalid_arguments_raise(forest, data, tmp_path):
    X, y = data
    with pytest.raises(ValueError, match="not the table"):
        weald.write_report(forest, X[::-1], y[::-1], tmp_path / "report.html")
    with pytest.raises(ValueError, match="not the response"):
        weald.write_report(forest, X, y[::-1], tmp_path / "report.html")
    with pytest.raises(FileNotFoundError, match=r"absent.report\.html"):
        weald.write_report(forest, X, y, tmp_path / "absent" / "report.html")
    with pytest.raises(TypeError, match="path must be a string or a path, got int"):
        weald.write_report(forest, X, y, 1)
    assert not os.listdir(tmp_path)
