"""What every classifier does alike with the user's labels and counts."""

import functools
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import betahat as bh

CLASSIFIERS = {
    "glm": bh.glm,
    "lasso": functools.partial(bh.lasso, penalty=0.01),
    "knn": bh.knn,
    "tree": bh.tree,
    "forest": functools.partial(bh.forest, n_estimators=10),
    "boost": functools.partial(bh.boost, n_estimators=10),
}
RANDOM = np.random.default_rng(0)
PLACES = np.arange(120) % 3
X = PLACES + RANDOM.normal(0, 0.5, PLACES.size)
ENDS = {"x": [0.0, 2.0]}
LABELS = {
    "whole": ("factor(y)", [-1, 5, 10], np.array),
    "halves": ("factor(y)", [0.5, 1.0, 1.5], np.array),
    "category": ("y", [-1, 5, 10], pd.Categorical),
    "digits": ("y", ["1", "2", "3"], pd.Categorical),
    "flags": ("factor(y)", [False, False, True], np.array),
    "expression": ("factor(round(y))", [-1, 5, 10], np.array),
}


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classes_come_back_as_they_were_given(name, kind, tmp_path):
    outcome, labels, column = LABELS[kind]
    data = pd.DataFrame({"x": X, "y": column(np.array(labels)[PLACES])})
    CLASSIFIERS[name](f"{outcome} ~ x", data).save(tmp_path / "m.bh", calibrate=False)
    model = bh.load(tmp_path / "m.bh")
    assert repr(model.classes) == repr(tuple(sorted(set(labels))))
    assert model.predict_class(ENDS).tolist() == [labels[0], labels[-1]]


def test_numbers_come_back_from_parts_sets_and_validation():
    data = pl.DataFrame({"x": X, "y": PLACES * 5})
    assert bh.glm("y ~ x", data.lazy(), family="multinomial").classes == (0, 5, 10)
    model = bh.glm("factor(y) ~ x", data)
    assert model.predict_set({"x": [-1.0]}, level=0.8)["set"].to_list() == [[0]]
    assert model.predict_class(ENDS, costs={5: 1e6}).tolist() == [5, 5]
    assert bh.cross_validate(model).confusion()["actual"].to_list() == [0, 5, 10]


def test_a_new_first_class_stays_a_number():
    assert bh.glm("relevel(factor(y), '1') ~ x", {"x": X, "y": PLACES}).classes == (1, 0, 2)


@pytest.mark.parametrize("name", [name for name in CLASSIFIERS if name != "glm"])
def test_counts_with_an_exposure_are_not_fitted_as_amounts_in_silence(name):
    data = {"x": X, "y": PLACES, "years": 1.0 + np.arange(X.size)}
    with pytest.warns(UserWarning, match="For a rate, .*poisson") as caught:
        CLASSIFIERS[name]("y ~ x + offset(log(years))", data)
    assert len(caught) == 1
    CLASSIFIERS[name]("log(y + 2) ~ x + offset(log(years))", data)  # a warning would be an error


def test_a_table_names_a_class_that_is_a_number():
    model = bh.glm("factor(y) ~ x", {"x": X, "y": 7 * (PLACES > 0)})
    assert re.search(r"Probability of +7", str(bh.table(model)))


def test_a_named_ordinal_family_keeps_a_declared_order():
    order = ["low", "mid", "high"]
    y = pd.Categorical.from_codes(PLACES, order, ordered=True)
    model = bh.glm("y ~ x", pd.DataFrame({"x": X, "y": y}), family="ordinal")
    assert model.terms == ("low|mid", "mid|high", "x")


@pytest.mark.parametrize("fit", [*CLASSIFIERS.values(), bh.compare], ids=[*CLASSIFIERS, "compare"])
def test_ids_are_no_classes(fit):
    with pytest.raises(bh.BetahatError, match="60 different labels in 60 rows"):
        fit("y ~ x", {"x": X[:60], "y": [f"id{row}" for row in range(60)]})
