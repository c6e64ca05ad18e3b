"""What every command owes to a person at a terminal, and to a script."""

import gzip
import io
import json
import shlex
import sys
import threading
from pathlib import Path

import pytest
from support import BASE_ESTIMATES, printed, wave

import betahat as bh
from betahat.analysis.rivals import compare_rivals
from betahat.cli.main import betahat
from betahat.core import progress
from betahat.core.options import option_names

WITHOUT_A_FILE = {"compile", "demo"}
ARGUMENTS = {
    "cointegration": ["FILE", "I(i + e) ~ I(i + y)"],
    "granger": ["FILE", "y ~ e"],
    "describe": ["FILE"],
    "table": ["FILE", "y ~ x"],
    "analyze": ("FILE", "y ~ x", "--no-compare"),
    "compare": ("FILE", "y ~ x", "--model", "ols"),
    "correlation": ("FILE",),
    "event-study": ("FILE", "y ~ x", "--unit", "g", "--time", "t", "--treated", "on"),
    "factors": ("FILE", "cbind(y, e) ~ x", "--no-check-units"),
    "fit": ("FILE", "y ~ x + I(2 * x)"),
    "forecast": ("FILE", "e", "--order", "1,0,0"),
    "garch": ("FILE", "e", "--distribution", "normal"),
    "predict": ("m.bh", "FILE"),
    "rolling": ("FILE", "y ~ x", "--window", 10),
    "select": ("FILE", "y ~ x + z + g"),
    "signal": ("FILE", "lead(e) ~ x", "--unit", "g", "--time", "t"),
    "stationarity": ("FILE", "e"),
}


def pipe(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


@pytest.mark.parametrize("name", betahat.commands)
def test_help_has_an_example_that_parses_and_the_reading_options(run, name):
    code, output, _ = run(name, "--help")
    example = shlex.split(output.partition("Example:")[2].strip().splitlines()[0])
    assert (code, example[:2], "--json" in output) == (0, ["betahat", name], True)
    betahat.commands[name].make_context(name, example[2:])
    for option in option_names(bh.read)[1:] if name not in WITHOUT_A_FILE else ():
        assert f"--{option.replace('_', '-')} " in output
    assert run(name, "--no-such-option")[:2] == (2, "")


@pytest.mark.parametrize("name", sorted(betahat.commands.keys() - WITHOUT_A_FILE))
def test_standard_input_strict_json_and_exit_codes(run, monkeypatch, name):
    def on(file):
        return run(name, *(file if a == "FILE" else a for a in ARGUMENTS[name]), "--json")

    bh.ols("y ~ x", wave()).save("m.bh")
    data = wave(300) if name == "garch" else wave()
    if name in ("event-study", "signal"):
        data = data.assign(t=data.i // 4, on=(data.i >= 20) & (data.g < "c"))
    pipe(monkeypatch, data.to_csv(sep=";", decimal=",").encode("utf-16"))
    code, output, errors = on("-")
    assert (code, errors.strip()) in [(0, ""), (0, "Wrote report.html")]
    assert json.loads(output, parse_constant=pytest.fail)
    code, output, errors = on("none.csv")
    assert (code, output, errors[:6]) == (1, "", "Error:")


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: gzip.compress(data.to_csv(sep="\t").encode()),
        lambda data: data.to_parquet(),
        lambda data: data.to_json(orient="records", lines=True).encode(),
    ],
)
def test_the_format_of_standard_input_is_found(run, monkeypatch, saved):
    pipe(monkeypatch, saved(wave()))
    rows = json.loads(run("fit", "-", "y ~ x + z", "--json")[1])["coefficients"]
    printed([row["estimate"] for row in rows], BASE_ESTIMATES)


def test_a_second_file_shares_the_reading_options(run):
    data = wave().assign(date=[f"05/{i % 12 + 1:02}/{2020 + i // 12}" for i in range(40)])
    data[["date", "y"]].to_csv("funds.csv")
    data[["date", "x"]].to_csv("market.csv")
    arguments = "factors", "funds.csv", "y ~ x", "--factors", "market.csv", "--no-check-units"
    assert "--dates dmy" in run(*arguments)[2]
    assert run(*arguments, "--dates", "dmy", "-o", "out.csv")[0] == 0
    printed(bh.read("out.csv")["x"], [2.026457])


@pytest.mark.parametrize("output", ["-", "out.xlsx"])
def test_an_output_that_cannot_be_written_is_refused(run, output):
    assert run("rolling", "wave.csv", "y ~ x", "--window", 9, "-o", output)[:2] == (1, "")
    assert not Path(output).exists()


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty = lambda: is_terminal
        self.has_text = threading.Event()

    def write(self, text):
        self.has_text.set()
        return super().write(text)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_only_for_a_terminal(run, monkeypatch, is_terminal):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 1e-4)
    monkeypatch.setattr(sys, "stderr", screen := Screen(is_terminal))
    code, output, _ = run("compare", "wave.csv", "y ~ x", "--model", "ols", "--json")
    assert (code, "leaderboard" in json.loads(output)) == (0, True)
    assert "Comparing models" in screen.getvalue() if is_terminal else not screen.getvalue()


def test_a_slow_step_without_a_bar_shows_the_time_and_wipes_it(monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 1e-3)
    monkeypatch.setattr(sys, "stderr", screen := Screen(True))
    with progress.ticking():
        screen.has_text.wait()
    first, *_, last, _ = screen.getvalue().split("\r")
    assert (first[:8], last.isspace()) == ("Working:", True)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ z", "g ~ x"])
def test_the_verdict_is_printed_before_the_comparison_and_only_once(run, monkeypatch, formula):
    def compare_after_a_mark(*arguments):
        print("COMPARING", end="", flush=True)
        return compare_rivals(*arguments)

    expected = bh.analyze(formula, "wave.csv")
    monkeypatch.setattr("betahat.analysis.analyze.compare_rivals", compare_after_a_mark)
    before, after = run("analyze", "wave.csv", formula)[1].split("COMPARING")
    assert " ".join(expected.verdict[:2]) in " ".join(before.split())
    # A command and a call name options differently, so only the paragraphs are counted.
    assert (before + after).count("\n\n") == str(expected).count("\n\n")
    assert run("analyze", "wave.csv", formula, "--json")[1].startswith("COMPARING{")
