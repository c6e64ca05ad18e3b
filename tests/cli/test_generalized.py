"""Generalised linear models from the command line."""

import io
import json

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from support import close, wave

DATA = wave(90).assign(
    count=lambda d: np.rint(np.exp(d.x + d.e)).astype(int),
    answer=lambda d: np.where(d.x + 3 * d.e > 0, "yes", "no"),
)


def test_a_family_is_fitted_saved_and_predicted_on_the_outcomes_scale(run):
    DATA.to_csv("counts.csv", index=False)
    peer = smf.glm("count ~ x", DATA, family=sm.families.Poisson()).fit()
    for model in (["--model", "glm"], []):
        options = [*model, "--family", "poisson", "--json", "--save", "m.bh"]
        code, output, _ = run("fit", "counts.csv", "count ~ x", *options)
        assert code == 0
        close([row["estimate"] for row in json.loads(output)["coefficients"]], peer.params, 1e-7)
    written = pd.read_csv(io.StringIO(run("predict", "m.bh", "counts.csv", "--level", 0.9)[1]))
    close(written.prediction, peer.fittedvalues, 1e-7)
    assert written.low.min() == 0


def test_labels_need_no_family_and_are_predicted_as_probabilities(run):
    DATA.to_csv("answers.csv", index=False)
    run("fit", "answers.csv", "answer ~ x", "--link", "probit", "--save", "m.bh")
    peer = smf.probit("I(1 * (answer == 'yes')) ~ x", DATA).fit(disp=False)
    written = pd.read_csv(io.StringIO(run("predict", "m.bh", "answers.csv")[1]))
    close(written.prediction, peer.predict(DATA), 1e-6)


def test_labels_need_no_model(run):
    DATA.to_csv("answers.csv", index=False)
    peer = smf.logit("I(1 * (answer == 'yes')) ~ x", DATA).fit(disp=False)
    code, output, _ = run("fit", "answers.csv", "answer ~ x", "--json")
    assert code == 0
    close([row["estimate"] for row in json.loads(output)["coefficients"]], peer.params, 1e-6)
    assert run("table", "answers.csv", "answer ~ x", "count ~ x")[0] == 0
    code, _, message = run("fit", "answers.csv", "answer ~ x", "--model", "ols")
    assert (code, "use glm" in message) == (1, True)


def test_mistakes_are_answered_with_flags(run):
    DATA.to_csv("counts.csv", index=False)
    code, _, message = run("fit", "counts.csv", "count ~ x", "--model", "glm")
    assert (code, "--family poisson" in message) == (1, True)
    code, _, message = run("fit", "counts.csv", "count ~ x", "--model", "knn", "--family", "gamma")
    assert (code, "--family does not apply to --model knn" in message) == (1, True)


def test_several_classes_are_predicted_with_every_probability(run):
    data = DATA.assign(grade=np.digitize(DATA.x + 3 * DATA.e, [-1, 1]))
    data.to_csv("grades.csv", index=False)
    run("fit", "grades.csv", "grade ~ x", "--family", "multinomial", "--save", "m.bh")
    data.assign(x=data.x.mask(data.i == 0)).to_csv("new.csv", index=False)
    _, output, remarks = run("predict", "m.bh", "new.csv")
    written = pd.read_csv(io.StringIO(output))[1:]
    chances = smf.mnlogit("grade ~ x", data).fit(disp=False).predict()[1:]
    close(written[["p_0", "p_1", "p_2"]], chances, 1e-6)
    assert written.prediction.tolist() == chances.argmax(axis=1).tolist()
    assert "No prediction for 1 row" in remarks
    options = ("--level", 0.8, "--pooled", "--costs", "1=50")
    written = pd.read_csv(io.StringIO(run("predict", "m.bh", "grades.csv", *options)[1]))
    members = written[["in_0", "in_1", "in_2"]].to_numpy()
    close(members[np.arange(90), data.grade].mean(), 0.8, atol=0.08)
    assert (
        written.prediction == (written[["p_0", "p_1", "p_2"]] * [1, 50, 1]).to_numpy().argmax(1)
    ).all()


def test_classes_are_compared_and_the_best_predicts_them(run):
    DATA.to_csv("answers.csv", index=False)
    options = (
        "--model",
        "glm",
        "--metric",
        "brier",
        "--save",
        "m.bh",
        "--predictions",
        "tests.csv",
    )
    found = json.loads(run("compare", "answers.csv", "answer ~ x", *options, "--json")[1])
    tests = pd.read_csv("tests.csv")
    close(found["leaderboard"][0]["brier"], np.mean((tests.glm - (tests.outcome == "yes")) ** 2))
    assert sum(row["as_no"] + row["as_yes"] for row in found["confusion"]) == 90
    options = ("--threshold", 0.3, "--sets", "--level", 0.8)
    written = pd.read_csv(io.StringIO(run("predict", "m.bh", "answers.csv", *options)[1]))
    assert (written["class"] == np.where(written.prediction > 0.3, "yes", "no")).all()
    assert (written["size"] == written[["in_no", "in_yes"]].sum(axis=1)).all()
    run("fit", "answers.csv", "x ~ e", "--save", "m.bh")
    assert "does not apply" in run("predict", "m.bh", "answers.csv", "--threshold", 0.3)[2]


def test_several_quantiles_get_a_column_each(run):
    DATA.to_csv("data.csv", index=False)
    options = ("--model", "quantile_regression", "--quantile", "0.1,0.9", "--save", "m.bh")
    assert run("fit", "data.csv", "y ~ x", *options)[0] == 0
    written = pd.read_csv(io.StringIO(run("predict", "m.bh", "data.csv")[1]))
    close(DATA.y.between(written["q_0.1"], written["q_0.9"]).mean(), 0.8, atol=0.15)
