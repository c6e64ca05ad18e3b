"""Any text is either a valid formula or an error of ours, and the limits come before the work."""

import random
import tracemalloc

import numpy as np
import pytest
from support import wave

import betahat as bh
from betahat.formula.catalog import FUNCTIONS

DATA = wave().assign(up=lambda d: d.e > 0, day=np.datetime64("2020-01-01") + np.arange(40))
ATOMS = (
    *DATA.columns,
    "x",
    "z",
    "0",
    "1",
    "2",
    "3",
    "0.5",
    "-1",
    "1e308",
    ".",
    "TRUE",
    "'a'",
    "pi",
)
OPERATORS = ("+", "+", "-", "*", "/", ":", "^", "%in%", "%%", "==", "<", "&", "|", "~")
KEYWORDS = ("", "", "", "", "df=", "knots=", "ref=", "levels=", "degree=", "raw=", "k=", "base=")
DEBRIS = (*"()[]{}`'\"\\,=~$#;!é\0\n\ud800", "", "::", "1e999", "__import__", "NA", "Inf")
NAMES = (*FUNCTIONS, "c", "offset", "", "-")


def expression(rng, depth):
    match rng.randrange(3) if depth else 0:
        case 0:
            return rng.choice(ATOMS)
        case 1:
            return f" {rng.choice(OPERATORS)} ".join(expression(rng, depth - 1) for _ in "ab")
    more = (
        rng.choice(KEYWORDS) + expression(rng, depth - 1) for _ in range(rng.choice([0, 0, 1, 2]))
    )
    return f"{rng.choice(NAMES)}({', '.join([expression(rng, depth - 1), *more])})"


def any_text(rng):
    text = f"{'y' if rng.random() < 0.8 else expression(rng, 2)} ~ {expression(rng, 3)}"
    while rng.random() < 0.2:
        place = rng.randrange(len(text) + 1)
        text = text[:place] + rng.choice(DEBRIS) + text[place + rng.randrange(2) :]
    return text


def fits(text):
    try:
        model = bh.ols(text, DATA, time="i")
    except bh.BetahatError:
        return False
    assert model.predict(DATA).shape == (40,), text
    return True


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
def test_any_text_is_a_formula_or_an_error_of_ours():
    rng = random.Random(0)
    assert 200 < sum(fits(any_text(rng)) for _ in range(2000)) < 1800


WIDE = {f"x{index}": np.arange(3000.0) ** (1 + index / 99) for index in range(200)}


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("T + " * 300_000 + "x1", "limit is 1,000,000"),
        (".^3", "more than 200,000 terms"),
        (".^2", "19,900 terms, and the limit is 5,000"),
        ("factor(x1) * factor(x2)", "9,000,000 columns, and the limit is 5,000"),
    ],
    ids=lambda value: value[:25],
)
def test_a_limit_comes_before_the_design_is_allocated(right, message):
    tracemalloc.start()
    try:
        with pytest.raises(bh.BetahatError, match=message):
            bh.ols(f"x0 ~ {right}", WIDE)
        assert tracemalloc.get_traced_memory()[1] < 60e6  # the narrowest design would be 480 MB
    finally:
        tracemalloc.stop()
