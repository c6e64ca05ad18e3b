"""A message names only options that the called function or command has, as its user writes them."""

import contextlib
import inspect
import re

import numpy as np
import pandas as pd
import pytest

import betahat as bh
from betahat.cli import main
from betahat.core.caller import advice, in_command, in_function, mentioned

N = 60


def table(**changes):
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=N) for name in "xyz"}
    return pd.DataFrame(columns | {"t": np.arange(N), "g": np.arange(N) % 6} | changes)


# Each is a formula, a table and options, which go to whatever takes them.
FAULTS = {
    "repeated time": ("y ~ x", table(t=np.arange(N) // 2), {"time": "t"}),
    "lag without time": ("y ~ lag(x)", table(), {}),
    "unit without time": ("y ~ x", table(), {"unit": "g"}),
    "labels as time": ("y ~ x", table(t=[f"t{i}x" for i in range(N)]), {"time": "t"}),
    "irregular time": ("y ~ lag(x)", table(t=np.arange(N) ** 2.5), {"time": "t"}),
    "few periods": ("y ~ x", table()[:3], {"time": "t"}),
    "one cluster": ("y ~ x", table(g=1), {"cluster": "g"}),
    "errors without clusters": ("y ~ x", table(), {"errors": "CR1"}),
    "errors beside clusters": ("y ~ x", table(), {"errors": "HC1", "cluster": "g"}),
    "unknown errors": ("y ~ x", table(), {"errors": "HC9"}),
    "lags with other errors": ("y ~ x", table(), {"errors": "HC1", "lags": 2}),
    "folds in time": ("y ~ x", table(), {"time": "t", "cv": "loo"}),
    "walk without time": ("y ~ x", table(), {"cv": "walk-forward"}),
    "window without dates": ("y ~ x", table(), {"window": "90D"}),
    "future regressors": ("y ~ x", table(), {"time": "t", "steps": 2}),
}
FUNCTIONS = {
    **dict.fromkeys(
        ("ols", "ridge", "cross_validate", "arima", "factor_model", "fama_macbeth"), ()
    ),
    "compare": (["ols"],),
    **dict.fromkeys(("analyze", "rolling", "adf", "stationarity"), ()),
}
USUAL = {"window": 20, "compare": False, "order": (1, 0, 0)}
COMMANDS = ("fit", "rolling", "forecast", "factors", "stationarity")
# An option of another call, which the message shows whole, is no option of this one.
OTHER_CALL = re.compile(r"\w\([^()]*\)")


def keywords_in(message):
    return set(re.findall(r"\b([a-z_]{2,})=(?!=)", OTHER_CALL.sub("", message)))


def cases(names, options_of):
    return [
        (name, fault)
        for name in names
        for fault, (_, _, options) in FAULTS.items()
        if options.keys() <= options_of(name)
    ]


def parameters(name):
    return inspect.signature(getattr(bh, name)).parameters.keys()


def flags(name):
    return {option.name for option in main.betahat.commands[name].params}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "fault"), cases(FUNCTIONS, parameters))
def test_a_function_offers_its_own_options(name, fault):
    formula, data, options = FAULTS[fault]
    options = {key: value for key, value in USUAL.items() if key in parameters(name)} | options
    message = ""
    try:
        if name == "adf":
            bh.adf("y", data=data, **options)
        elif name == "stationarity":
            bh.stationarity(data, **options)
        else:
            getattr(bh, name)(formula, data, *FUNCTIONS[name], **options)
    except bh.BetahatError as error:
        message = str(error)
    assert keywords_in(message) <= parameters(name), message
    assert not re.search(r"\s--[a-z]", message)


@pytest.mark.parametrize(("name", "fault"), cases(COMMANDS, flags))
def test_a_command_offers_its_own_flags(name, fault, tmp_path, capsys):
    formula, data, options = FAULTS[fault]
    data.to_csv(tmp_path / "a.csv", index=False)
    options = ({"window": 20} if name == "rolling" else {}) | options
    typed = [f"--{key}={value}" for key, value in options.items()]
    with contextlib.suppress(SystemExit):
        main.run(
            [name, str(tmp_path / "a.csv"), *([] if name == "stationarity" else [formula]), *typed]
        )
    message = capsys.readouterr().err
    assert not keywords_in(message), message
    offered = {flag.replace("-", "_") for flag in re.findall(r"\s--([a-z-]+)", message)}
    assert offered <= {*flags(name), "help"}, message


def test_a_repeated_time_gets_the_cure_that_fits():
    _, data, _ = FAULTS["repeated time"]
    with pytest.raises(bh.BetahatError, match="unit="):
        bh.ols("y ~ x", data, time="t")
    with pytest.raises(bh.BetahatError, match="by="):
        bh.rolling("y ~ x", data, time="t", window=10)
    with pytest.raises(bh.BetahatError, match="one row"):
        bh.adf("y", data=data, time="t")


def test_the_outermost_call_decides():
    cures = ("Use {cluster}.", "Use {errors:'HC3'}.")
    with in_function(["errors"], ["y ~ x", ["a", 1]]), in_function(["cluster"], ["inner"]):
        assert advice(*cures) == "Use errors='HC3'."
        assert mentioned() == ("y ~ x", "a")
    with in_command({"errors": "--errors", "cluster": "--cluster"}):
        assert advice(*cures) == "Use --cluster."
        with in_function(["errors"], []):
            assert advice(*cures) == "Use --errors HC3."
        with in_function([], []):
            assert advice(*cures) == ""
