import numpy as np
import pandas as pd
import pytest
from support import BASE_ESTIMATES, close, column, printed, wave

import betahat as bh


@pytest.mark.parametrize("square", ["I(k^2)", "I(k**2)"])
def test_a_power_is_never_xor(square):
    data = wave().assign(k=lambda d: d.i % 7, y=lambda d: 1 + d.k + d.k**2 + 0.5 * d.e)
    printed(column(bh.ols(f"y ~ k + {square}", data)), (0.993254, 1.005812, 0.995020))


def test_awkward_names_need_backticks():
    base = wave()
    data = pd.DataFrame(
        {"y": base.y, "Mkt-RF": base.x, "RF": base.z, "Mkt": base.x + base.z, "a b": base.x}
    )
    for name in ("Mkt-RF", "a b"):
        printed(column(bh.ols(f"y ~ `{name}`", data))[1], 2.026457)
        for formula in (f"y ~ {name}", f"y ~ RF + {name}"):
            with pytest.raises(bh.BetahatError, match=f"backticks.*`{name}`"):
                bh.ols(formula, data)
    assert bh.ols("y ~ .", data).terms == ("(Intercept)", "`Mkt-RF`", "RF", "Mkt", "`a b`")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ i + i^2", r"I\(i\^2\)"),
        ("y ~ i + i**2", r"I\(i\^2\)"),
        ("y ~ x*x", r"I\(x\^2\)"),
        ("y ~ 2*x", r"I\(2 \* x\)"),
        ("y ~ x/1", r"I\(x/1\)"),
        ("y ~ x - z", "removes a term"),
        ("y ~ x + y", "both sides"),
        ("y ~ x + x:y", "both sides"),
        ("y ~ x + print(1)", "Unknown function print|uses no column"),
        ("y ~ x + print(x)", "Unknown function print"),
        ("y ~ np.log(i)", "Did you mean 'log'"),
        ("y ~ x + formula", "no column 'formula'"),
        ("y ~ xx", "Did you mean 'x'"),
        ("y ~ x + $z", r"y ~ x \+ \$z\n {10}\^"),
        ("y ~ log(x", "ends too soon"),
        ("y = x", "Put ~"),
        ("~ x", "needs an outcome"),
        ("y ~ x | z", "does not take"),
        ("y ~ poly(x, 2, rwa = TRUE)", "Did you mean 'raw'"),
        ("y ~ poly(x, 2.5)", "whole number"),
        ("y ~ poly(i %% 2, 2)", "distinct values"),
        ("y ~ log(g)", "needs numbers"),
        ("y ~ C(g, ref = 'q')", "no level 'q'"),
        ("y ~ I(g == 'A')", "Did you mean 'a'"),
        ("y ~ x:offset(z)", "operators combine terms"),
        ("g ~ x", "numeric"),
        ("y ~ 0", "no terms"),
        ("y ~ relevel(factor(i %% 3), 1)", "position"),
        ("y ~ lag(x)", "time="),
        ("y ~ " + "(" * 5000 + "x" + ")" * 5000, "nests more than"),
        ("y ~ I(" + "-" * 5000 + "x)", "nests more than"),
        ("y ~ x" + " + x" * 300_000, "limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_faulty_formula_is_explained(formula, message, capsys):
    with pytest.raises(bh.BetahatError, match=message):
        bh.ols(formula, wave())
    assert capsys.readouterr().out == ""


def test_a_formula_may_have_thousands_of_terms():
    printed(column(bh.ols("y ~ x" + " + z" * 5000, wave())), BASE_ESTIMATES)


def test_the_reference_level_can_be_chosen():
    data = wave()
    means = data.groupby("g").y.mean()
    close(column(bh.ols("y ~ C(g, ref = 'c')", data)), [means.c, *(means.drop("c") - means.c)])
    declared = data.assign(g=pd.Categorical(data.g, ["d", "unused", "a", "b", "c"]))
    assert bh.ols("y ~ g", declared).terms == ("(Intercept)", "ga", "gb", "gc")


def test_integers_do_not_overflow():
    data = wave().assign(k=lambda d: (d.i * 3).astype(np.int8), big=lambda d: d.i * 10**12)
    for formula in ("y ~ I(k * k)", "y ~ k:big", "y ~ I(big^2)"):
        close(bh.ols(formula, data).fitted, bh.ols("y ~ I(i^2)", data).fitted)


def test_a_mean_in_a_formula_is_learned_once():
    model = bh.ols("y ~ I(x - mean(x)) + z", wave())
    printed(model.predict(wave().head(2)), (0.137141, 3.184320))


def test_the_dot_leaves_out_the_outcome_and_the_roles():
    data = wave().assign(w=lambda d: 1.0 + d.i).drop(columns="e")
    assert bh.ols("exp(y) ~ .", data, weights="w", cluster="g", time="i").terms[1:] == ("x", "z")


def test_r_spellings_are_understood():
    spelt = bh.ols("y ~ splines::ns(x, 2) + poly(z, 2, raw = T) + sin(2 * pi * i / 7)", wave())
    close(
        spelt.fitted,
        bh.ols("y ~ ns(x, 2) + z + I(z^2) + sin(0.8975979010256552 * i)", wave()).fitted,
    )


@pytest.mark.parametrize(
    ("term", "rows"),
    [
        ("ifelse(i >= 20, q, 0)", 36),
        ("I(i >= 20 | q > 0)", 36),
        ("I(i >= 20 & q > 0)", 36),
        ("is.na(q)", 40),
        ("I(q > 0)", 32),
    ],
)
def test_a_row_is_dropped_only_if_its_value_is_unknown(term, rows):
    data = wave().assign(q=lambda d: d.x.where(d.i % 5 > 0))
    model = bh.ols(f"y ~ {term}", data)
    assert model.stats.nobs == np.isfinite(model.predict(data)).sum() == rows


def test_constants_are_compared_as_the_column_holds_them():
    data = wave().assign(
        f=np.float32([0.1, 0.2, 0.3, 0.4] * 10),
        t=pd.date_range("2020-01-01", periods=40, tz="Asia/Tokyo"),
    )
    matrix = bh.ols("y ~ I(f > 0.2) + I(t >= '2020-01-10')", data).design_matrix()
    assert list(matrix.sum()) == [40, 20, 31]
