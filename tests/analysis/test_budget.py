"""What an analysis leaves out, of a dot and of its own work, and that it says so."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf

import betahat as bh
from betahat.analysis.budget import Budget
from betahat.formula.rewriting import dot_without


def untidy(n=120):
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=n), rng.choice(list("abc"), n)
    data = pd.DataFrame({"y": x + rng.normal(size=n), "x": x, "g": g})
    return data.assign(
        rownames=np.arange(n) + 1,
        firm_id=np.arange(n) // 4,
        person=[f"p{min(row, n - 9)}" for row in range(n)],
        rare=np.where(np.arange(n) % 4, np.nan, rng.normal(size=n)),
        country="NZ",
    )


LEFT_OUT = {
    "rownames": "id",
    "firm_id": "id",
    "person": "names",
    "rare": "mostly missing",
    "country": "constant",
}


@pytest.mark.parametrize("form", ["frame", "file", "lazy"])
def test_a_dot_leaves_out_ids_names_and_unusable_columns(form, tmp_path):
    data = untidy()
    data.to_csv(path := tmp_path / "untidy.csv", index=False)
    given = {"frame": data, "file": path, "lazy": pl.scan_csv(path)}[form]
    analysis = bh.analyze("y ~ .", given, compare=False)
    assert analysis.to_dict()["left_out"] == LEFT_OUT
    expected = smf.ols("y ~ x + g", data).fit().params.to_numpy()[[0, 3, 1, 2]]
    assert list(analysis.model.coefficients["estimate"]) == pytest.approx(expected)
    assert all(name in analysis.verdict[0] for name in LEFT_OUT)


def test_a_column_stays_if_the_call_names_it():
    named = bh.analyze("y ~ . + rownames", untidy(), focus="firm_id", compare=False)
    assert {"rownames", "firm_id"} <= set(named.model.terms)
    assert "firm_id" not in bh.analyze("y ~ .", untidy(), cluster="firm_id", compare=False).left_out


def test_an_id_that_is_left_out_is_still_found_as_a_cluster():
    data, rng = untidy(), np.random.default_rng(1)
    data["y"] += 2 * rng.normal(size=30)[data.firm_id]
    assert "cluster='firm_id'" in bh.analyze("y ~ .", data, compare=False).verdict[2]


def test_classes_say_what_the_dot_left_out():
    assert "firm_id" in bh.analyze("g ~ .", untidy(), compare=False).verdict[0]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ .", "y ~ . - `row no`"),
        ("y ~ . - z + log(z)", "y ~ . - `row no` - z + log(z)"),
        ("y ~ x * .", "y ~ x * (. - `row no`)"),
    ],
)
def test_a_column_leaves_the_dots_interactions_too(formula, expected):
    assert dot_without(formula, ["row no"]) == expected


def test_the_widest_factor_leaves_a_dot_that_is_too_wide():
    rng, rows = np.random.default_rng(0), np.arange(1_500)
    data = {"y": rng.normal(size=1_500), "town": [f"t{row % 500}" for row in rows]}
    data["region"] = [f"r{row % 7}" for row in rows]
    assert bh.analyze("y ~ .", data, compare=False).to_dict()["left_out"] == {
        "town": "too many levels"
    }


def test_a_dot_of_ids_alone_is_refused():
    with pytest.raises(bh.BetahatError, match=r"no predictor for y.*rownames.*name one"):
        bh.analyze("y ~ .", untidy()[["y", "rownames"]])


def test_numbers_held_as_text_are_not_taken_for_names():
    data = untidy().assign(x=[f"${row}.50" for row in range(120)])
    with pytest.raises(bh.BetahatError, match="'x'"):
        bh.analyze("y ~ .", data)


def test_a_multinomial_model_past_the_limit_is_refused():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 50))).add_prefix("x")
    with pytest.raises(bh.BetahatError, match=r"459 coefficients.*up to 400\. Merge"):
        bh.analyze("y ~ .", data.assign(y=list("abcdefghij") * 60))


def test_a_wider_table_is_compared_on_fewer_rows():
    assert Budget(500, 10, 11, 1).n_rows == 500
    assert Budget(10**6, 2, 3, 1).n_rows == 20_000
    assert Budget(10**6, 30, 31, 1).n_rows == 4_000
    assert Budget(10**6, 300, 301, 1).n_rows == 1_000


def test_models_and_fixes_that_are_left_out_are_named(monkeypatch):
    monkeypatch.setattr("betahat.analysis.budget._TREE_WORK", 100)
    monkeypatch.setattr("betahat.analysis.budget._REFIT_WORK", 100)
    data = untidy().eval("y = y + 2 * x ** 2")
    analysis = bh.analyze("y ~ x", data)
    assert analysis.comparison.left_out == ("bagging", "boost")
    assert "boost" not in list(analysis.comparison.leaderboard["model"])
    assert "only compare tries bagging, boost" in " ".join(str(analysis).split())
    assert "only check().fixes() tries s(x)" in " ".join(str(analysis.fixes).split())
    assert not analysis.checks.fixes().get("linearity").untried


def test_a_step_is_not_clear_for_taking_the_chances_to_their_limits():
    rng = np.random.default_rng(1)
    shares = rng.dirichlet([3, 3, 3], 1_000).round(4)  # only their rounding tells them apart
    data = pd.DataFrame(shares, columns=list("abc")).assign(y=rng.integers(0, 2, 1_000))
    assert smf.logit("y ~ a + b + c", data).fit(disp=0).pvalues.min() > 0.05
    analysis = bh.analyze("y ~ .", data, compare=False)
    assert not any(term.is_significant for term in analysis.conclusions.terms)
