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
    run("fit", "answers.csv", "answer ~ x", "--model", "glm", "--link", "probit", "--save", "m.bh")
    peer = smf.probit("I(1 * (answer == 'yes')) ~ x", DATA).fit(disp=False)
    written = pd.read_csv(io.StringIO(run("predict", "m.bh", "answers.csv")[1]))
    close(written.prediction, peer.predict(DATA), 1e-6)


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
    assert "one for each class" in run("predict", "m.bh", "new.csv", "--level", 0.9)[2]
