"""Questions to a fitted model, and event studies, through the command."""

import json

import pytest
from explain.test_event_study import panel

import betahat as bh
from betahat.cli.main import run
from betahat.data.files import example_path


def output(capfd, *arguments):
    with pytest.raises(SystemExit):
        run([str(argument) for argument in arguments])
    return capfd.readouterr()


def test_fit_answers_questions(capfd):
    formula = "body_mass_g ~ species * sex"
    asked = ["--means", "species * sex", "--pairs", "species | sex", "--anova", 3, "--standardized"]
    command = [
        "fit",
        example_path("penguins"),
        formula,
        *asked,
        "--estimate",
        "sexmale / Intercept",
    ]
    model, data = (
        bh.ols(formula, bh.example("penguins")),
        json.loads(output(capfd, *command, "--json").out),
    )
    assert data["pairs"] == model.pairs("species", by="sex").to_dict()
    assert data["anova"]["table"][1]["statistic"] == pytest.approx(746.9244917228677)  # from car
    assert str(model.means(["species", "sex"])) in output(capfd, *command).out
    refusal = output(
        capfd, "fit", example_path("penguins"), formula, "--by", "year", "--means", "sex"
    )
    assert "--means needs one model" in refusal.err


def test_an_event_study_reads_its_file(tmp_path, capfd):
    panel().write_csv(path := tmp_path / "panel.csv")
    roles = ["--unit", "unit", "--time", "year", "--start", "first"]
    study = bh.event_study(
        "y ~ x", panel(), unit="unit", time="year", start="first", window=(-3, 2)
    )
    assert (
        output(capfd, "event-study", path, "y ~ x", *roles, "--window", -3, 2).out == f"{study}\n"
    )
    assert "either --treated" in output(capfd, "event-study", path, "y ~ x").err
    absorbed = ["--absorb", "unit", "--absorb", "year", "--event-study"]
    assert "Earlier periods" in output(capfd, "fit", path, "y ~ event(year, first)", *absorbed).out
