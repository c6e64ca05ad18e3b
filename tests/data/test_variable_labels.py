"""The labels that Stata and SPSS files give their variables."""

import pandas as pd
import pytest

import betahat as bh
from betahat.data.inputs import as_table

pyreadstat = pytest.importorskip("pyreadstat")
LABELS = {"pay": "Pay in dollars", "educ": "Years of school"}


@pytest.fixture(params=["dta", "sav"])
def path(request, tmp_path):
    frame = pd.DataFrame({"pay": [1.0, 2.5, 4.0], "educ": [8.0, 12.0, 16.0], "n": [1.0, 2.0, 5.0]})
    file = tmp_path / f"survey.{request.param}"
    getattr(pyreadstat, f"write_{request.param}")(frame, str(file), column_labels=LABELS)
    return file


def test_a_file_and_its_frame_have_them(path):
    assert as_table(path).variable_labels == LABELS
    assert as_table(bh.read(path)).variable_labels == LABELS


def test_a_changed_column_loses_its_label(path):
    frame = bh.read(path)
    frame.replace_column(0, frame["pay"].log())
    assert as_table(frame).variable_labels == {"educ": "Years of school"}


def test_a_label_follows_a_column_that_is_matched_by_case(path):
    with pytest.warns(UserWarning, match="no column 'PAY'"):
        assert as_table(path, ["PAY"]).variable_labels["PAY"] == "Pay in dollars"
