"""Every number that is stated for a step is the model's own difference over that step."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import close

import betahat as bh


def skewed():
    rng = np.random.default_rng(0)
    x, z = np.exp(8 + 1.3 * rng.normal(size=300)), rng.uniform(1, 2, 300)
    y = 10 + 7 * np.log(x) + 3 * z + rng.normal(size=300)
    mass = x**0.75 * np.exp(0.3 * rng.normal(size=300))
    return pd.DataFrame({"x": x, "z": z, "y": y, "mass": mass, "g": rng.choice(["a", "b"], 300)})


DATA = skewed()


def headline(formula, data=DATA, errors="classical"):
    analysis = bh.analyze(formula, data, compare=False, errors=errors)
    return analysis, analysis.verdict[0]


def stated_difference(sentence):
    """The difference, and half a unit of its last digit."""
    size, direction = re.search(r"\bx\b[^(]*? goes with ([\d.]+) (more|less)", sentence).groups()
    sign = 1 if direction == "more" else -1
    return pytest.approx(sign * float(size), abs=0.5 * 10.0 ** -len(size.partition(".")[2]))


@pytest.mark.parametrize(
    "right", ["log(x)", "log10(x / 1000)", "log(x) * g", "scale(log(x))", "log(x^2 / z)"]
)
def test_a_logged_predictor_is_stated_by_doublings(right):
    analysis, sentence = headline(f"y ~ {right}")
    model = analysis.model
    difference = np.mean(model.predict(DATA.assign(x=2 * DATA.x)) - model.predict(DATA))
    assert "Doubling x goes with" in sentence
    assert difference == stated_difference(sentence)
    close(analysis.steps.table.estimate[0], difference)
    assert "x: doubled" in str(analysis)


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@pytest.mark.parametrize(
    "right",
    [
        "sqrt(x)",
        "poly(x, 3)",
        "ns(x, 4) * g",
        "I(1 / x)",
        "log1p(x)",
        "poly(log(x), 2)",
        "x + log(x)",
        "x + x:I(x / 1000)",
        "x + offset(log(x))",
    ],
)
def test_a_curve_is_stated_between_two_values(right):
    analysis, sentence = headline(f"y ~ {right}")
    ends = re.search(r"x from (\S+) to (\S+) goes", sentence).groups()
    low, high = (float(end.replace(",", "")) for end in ends)
    after, before = (analysis.model.predict(DATA.assign(x=value)) for value in (high, low))
    assert np.mean(after - before) == stated_difference(sentence)
    if "and then" not in sentence:  # a curve that turns is stated leg by leg
        close([low, high], DATA.x.quantile([0.25, 0.75]), 0.05)


@pytest.mark.parametrize("right", ["x", "scale(x) + g", "I((x - mean(x)) / 1000)", "I(x / z)"])
def test_a_line_keeps_its_slope(right):
    analysis, sentence = headline(f"y ~ {right}")
    model = analysis.model
    assert "Each extra 1,000 in x goes" in sentence
    difference = np.mean(model.predict(DATA.assign(x=DATA.x + 1000)) - model.predict(DATA))
    assert difference == stated_difference(sentence)


@pytest.mark.parametrize("formula", ["log(mass) ~ log(x)", "log10(mass) ~ log2(x)"])
def test_log_on_log_is_an_elasticity(formula):
    peer = smf.ols("np.log(mass) ~ np.log(x)", DATA).fit()
    slope, (low, high) = peer.params.iloc[1], peer.conf_int().iloc[1]
    sentence = headline(formula)[1]
    assert f"elasticity of {slope:.3g} ({low:.3g} to {high:.3g})" in sentence
    assert f"{100 * (2**slope - 1):.3g}% more in mass" in sentence


def test_a_doubling_is_not_quoted_beyond_the_range_of_the_data():
    assert "A rise of 10% in z goes" in headline("y ~ log(x) + log(z)")[1]


def test_the_plot_shows_the_same_steps():
    from betahat.report.plots.analysis import plot_typical_effects

    analysis, _ = headline("y ~ log(x)")
    ax = plot_typical_effects(analysis, analysis._claims).axes[0]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x: doubled"]
    assert ax.get_xlim()[1] < 7


def test_an_undefined_test_is_not_evidence_of_nothing():
    data = DATA.assign(event=1.0 * (DATA.index == 5))
    one_row, both = (headline(f"z ~ {right}", data, "HC3")[1] for right in ("event", "event + g"))
    assert "can be tested" in one_row
    assert "event could not be tested" in both
    assert not any("No predictor shows" in sentence for sentence in (one_row, both))


def test_a_code_for_missing_is_named_first_and_gets_no_curve_as_its_cure():
    analysis = bh.analyze(
        "y ~ z", DATA.assign(z=DATA.z.mask(DATA.index < 12, -99.99)), compare=False
    )
    assert all("-99.99" in sentence for sentence in analysis.verdict[1:])
    assert "Try:" not in str(analysis)


def test_prediction_intervals_follow_an_uneven_spread():
    rng = np.random.default_rng(0)
    x = rng.uniform(0.2, 3, 4_000)
    data = pd.DataFrame({"x": x, "y": x + x * rng.normal(size=x.size)})
    noisy = data[1_000:].query("x > 2.7")
    bands = bh.analyze("y ~ x", data[:1_000], compare=False).model.predict_interval(noisy)
    assert noisy.y.between(bands.low, bands.high).mean() > 0.92


def test_a_stated_horizon_reaches_the_refits_the_comparison_and_the_call():
    rng = np.random.default_rng(0)
    ahead = np.convolve(rng.normal(size=211), np.ones(12), "valid")
    data = pd.DataFrame({"t": np.arange(200), "x": rng.normal(size=200), "y": ahead})
    analysis = bh.analyze("y ~ x", data, time="t", horizon=12)
    calls = [fix.call for remedy in analysis.fixes.remedies for fix in remedy.fixes]
    assert all("horizon=12" in call for call in (analysis.command, *calls))
    assert any("lag(y, 12)" in call for call in calls)
    assert analysis.comparison.best._sample.roles.horizon == 12
    assert analysis.rolling._outcomes["y"].gap == 12
