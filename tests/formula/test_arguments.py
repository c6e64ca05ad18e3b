"""No function of a formula swallows an argument."""

import inspect

import numpy as np
import pytest
from support import close, wave

import betahat as bh
from betahat.formula.catalog import FUNCTIONS
from betahat.formula.time_functions import TIME_FUNCTIONS

ROW_BY_ROW = {"pmin": 2, "pmax": 2, "interaction": 2, "ifelse": 3, "event": 3}  # others take one
ROW_BY_ROW |= {"rank": 2, "demean": 2}  # the second makes the groups
ROW_BY_ROW |= {"trend": 0, "season": 0, "phase": 0}
REQUIRED = {"breaks": "c(-2, 0, 2)", "ref": "'a'", "k": "2", "per_year": "4"}


def parameters_of(name):
    if name in TIME_FUNCTIONS or FUNCTIONS[name].is_calendar:
        return list(inspect.signature(FUNCTIONS[name].compute).parameters.values())[2:]
    return list(inspect.signature(FUNCTIONS[name].compute).parameters.values())[1:]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_column_in_the_place_of_a_constant_is_an_error(name):
    columns = ", ".join(["x"] * ROW_BY_ROW.get(name, 1))
    constants = [own for own in parameters_of(name)[ROW_BY_ROW.get(name, 1) :] if own.name != "by"]
    required = {own.name: REQUIRED[own.name] for own in constants if own.default is own.empty}
    fit, formula = (bh.gam, "y ~ {}") if FUNCTIONS[name].is_smooth else (bh.ols, "y ~ I(e - {})")
    for other in ("z", "g"):
        calls = [f"{name}({columns}, {other})"]
        for own in constants:
            named = (f"{key} = {text}" for key, text in (required | {own.name: other}).items())
            calls.append(f"{name}({columns}, {', '.join(named)})")
        for call in (call.replace("(, ", "(") for call in calls):
            with pytest.raises(
                bh.BetahatError, match=r"given a column|too many positional|one plain number"
            ):
                fit(formula.format(call), wave(), time="i")


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("I(x - mean(x, g))", "does not work by group"),
        ("I(x - mean(x, 0.1))", "nothing else but na.rm"),
        ("I(x - sd(x, 'g'))", "nothing else but na.rm"),
        ("I(x * max(z, 0))", "pmax"),
        ("I(x * min(x, z))", "pmin"),
        ("I(x - mean(gappy, na.rm = FALSE))", "Remove na.rm"),
        ("I(x %in% z)", "needs constants"),
        ("log(x + 2, 1)", "log1p"),
        ("factor(g, ref = c('a', 'b'))", "several reference levels"),
        ("x + offset(z, e)", "one argument"),
    ],
)
def test_an_argument_that_would_be_ignored_is_named(term, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.ols(f"y ~ {term}", wave().assign(gappy=lambda d: d.z.mask(d.i == 3)))


def test_gaps_are_filled_with_the_training_median_or_a_level():
    data = wave().assign(x=lambda d: d.x.mask(d.i % 7 == 0), g=lambda d: d.g.mask(d.i % 5 == 0))
    model = bh.ols("y ~ impute(x) + addNA(g)", data)
    by_hand = data.fillna({"x": data.x.median(), "g": "z"})
    matrix = np.column_stack([np.ones(40), by_hand.x, *(by_hand.g == level for level in "bcdz")])
    expected = matrix @ np.linalg.lstsq(matrix, data.y, rcond=None)[0]
    close(model.fitted, expected)
    close(model.predict(data[:1]), expected[:1])
