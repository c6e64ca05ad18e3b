import io
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import BASE_ERRORS, printed, wave

import betahat as bh


def test_fit_save_and_predict(run):
    code, output, _ = run("fit", "wave.csv", "y ~ x + z", "--json", "--save", "m.bh")
    assert code == 0
    printed([row["std_error"] for row in json.loads(output)["coefficients"]], BASE_ERRORS)
    wave(3).assign(x=lambda d: d.x.where(d.i < 2)).to_csv("new.csv", index=False)
    code, output, remarks = run("predict", "m.bh", "new.csv")
    printed(pd.read_csv(io.StringIO(output)).prediction, (0.137141, 3.184320, np.nan))
    assert "No prediction for 1 row" in remarks
    run("predict", "m.bh", "new.csv", "--level", 0.9, "-o", "out.parquet")
    assert bh.read("out.parquet").columns == ["prediction", "low", "high", "extrapolated"]


def test_the_demo_writes_its_page(run):
    code, output, _ = run("demo")
    assert (code, "HC3" in output) == (0, True)
    assert Path("report.html").read_text(encoding="utf-8").count("<img") == 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("analyze", "wave.csv", "y ~ xx", "-o", "old"), "Did you mean 'x'"),
        (("analyze", "none.csv", "y ~ x", "-o", "old"), "No such file"),
        (("fit", "wave.csv", "y ~ log(x)", "--save", "old"), "not positive"),
        (("predict", "wave.csv", "wave.csv", "-o", "old"), "not a betahat model"),
        (("fit", "old", "y ~ x", "--save", "old"), "also an input"),
        (("analyze", "wave.csv", "y ~ x", "-o", "nowhere/page.html"), "does not exist"),
    ],
)
def test_an_error_is_a_message_and_loses_nothing(run, arguments, message):
    Path("old").write_text("precious")
    code, output, errors = run(*arguments)
    assert (code, output, Path("old").read_text()) == (1, "", "precious")
    assert message in errors


def test_a_plain_fit_stays_light(run):
    script = (
        "import sys, atexit; from betahat.cli.main import run;"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        "run(['fit', 'wave.csv', 'y ~ x + g'])"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "Least squares" in done.stdout
    assert not {"numba", "pandas", "matplotlib", "scipy.stats"} & set(done.stderr.split())


def test_fit_passes_a_models_own_options(run):
    _, output, _ = run(
        "fit",
        "wave.csv",
        "y ~ x + z",
        "--model",
        "boost",
        "--n-estimators",
        7,
        "--monotone",
        "x=1",
        "--json",
    )
    assert json.loads(output)["n_estimators"] == 7
    code, _, errors = run("fit", "wave.csv", "y ~ x", "--model", "tree", "--errors", "HC3")
    assert (code, "--errors does not apply" in errors) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "key"),
    [
        (
            ("compare", "y ~ x + z", "--model", "ols", "--model", "knn", "--save", "out.bh"),
            "leaderboard",
        ),
        (("rolling", "y ~ x", "--window", 10, "-o", "out.csv"), "estimates"),
        (("rolling", "y ~ x", "--halflife", 7.5, "-o", "out.csv"), "estimates"),
        (("factors", "cbind(y, e) ~ x", "--no-check-units", "-o", "out.csv"), "grs"),
        (("stationarity", "e", "diff(y)"), "series"),
        (("forecast", "e", "--order", "1,0,0", "--steps", 3, "-o", "out.csv"), "forecast"),
        (("correlation", "x", "y"), "pairs"),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_every_command_prints_text_or_json(run, arguments, key):
    name, *rest = arguments
    assert run(name, "wave.csv", *rest)[0] == 0
    assert json.loads(run(name, "wave.csv", *rest, "--json")[1])[key]


@pytest.mark.parametrize("file", ["panel.csv", "panel.parquet"])
def test_predictions_carry_the_models_time_unit_and_group(run, file):
    panel = wave().assign(
        month=lambda d: [f"2024-{month:02}-01" for month in 1 + d.i // 4],
        firm=lambda d: 10**18 + d.i % 4,
    )[::-1]
    panel.to_csv("panel.csv", index=False)
    panel.assign(
        month=pd.to_datetime(panel.month).dt.date, g=panel.g.astype("category")
    ).to_parquet("panel.parquet", index=False)
    roles = ("--time", "month", "--unit", "firm", "--cluster", "g")
    assert run("fit", file, "y ~ x", *roles, "--save", "m.bh")[0] == 0
    keys = ["month", "firm", "g"]
    as_csv = pd.read_csv(io.StringIO(run("predict", "m.bh", file)[1]))
    as_json = pd.DataFrame(json.loads(run("predict", "m.bh", file, "--json")[1]))
    for written in (as_csv, as_json):
        assert written.columns.tolist() == [*keys, "prediction", "extrapolated"]
        assert written[keys].to_numpy().tolist() == panel[keys].to_numpy().tolist()
    assert run("predict", "m.bh", "wave.csv")[1].startswith("g,prediction,")


@pytest.mark.parametrize(
    ("command", "options", "call"),
    [
        ("fit", [], bh.ols),
        ("analyze", ["--no-compare"], partial(bh.analyze, compare=False)),
        ("compare", ["--model", "ols"], partial(bh.compare, models=["ols"])),
    ],
)
def test_a_stated_horizon_reaches_the_function(run, command, options, call):
    arguments = (command, "wave.csv", "y ~ x", "--time", "i", "--json", *options)
    stated = json.loads(run(*arguments, "--horizon", 3)[1])
    expected = call("y ~ x", "wave.csv", time="i", horizon=3).to_dict()
    assert stated | {"command": ""} == expected | {"command": ""}
