from pathlib import Path

import numpy as np
import pytest
from support import close, column

import betahat as bh

ANSWERS = [
    line.split("\t") for line in Path(__file__).with_name("r_answers.tsv").read_text().splitlines()
]


@pytest.fixture(scope="module")
def penguins():
    frame = bh.example("penguins").to_pandas().dropna()
    frame.columns = ["species", "island", "bill.length", "depth", "flipper", "mass", "sex", "year"]
    return frame.assign(**{"bill-ratio": frame["bill.length"] / frame.depth})


@pytest.mark.parametrize(
    ("formula", "terms", "estimates", "predictions"), ANSWERS, ids=[a[0] for a in ANSWERS]
)
def test_terms_estimates_and_predictions(
    penguins, tmp_path, formula, terms, estimates, predictions
):
    bh.ols(formula, penguins).save(tmp_path / "m.bh")
    model = bh.load(tmp_path / "m.bh")
    assert list(model.terms) == terms.split(";")
    close(column(model), np.array(estimates.replace("NA", "nan").split(), float), 1e-7)
    close(
        model.predict(penguins.iloc[[0, 199]].assign(flipper=[160, 245])), predictions.split(), 1e-8
    )
