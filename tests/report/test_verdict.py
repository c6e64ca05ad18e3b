"""The verdict answers the question that the formula asks, with numbers that a peer confirms."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.anova import anova_lm
from support import close

import betahat as bh
from betahat.report.numbers import short_p, supported


def table(rows=360):
    rng = np.random.default_rng(0)
    index = np.arange(rows)
    return pd.DataFrame(
        {
            "x": rng.uniform(0, 10, rows),
            "z": rng.normal(size=rows),
            "after": index % 2,
            "treated": index // 2 % 2,
            "kind": np.array(["Ash", "Birch", "Cedar"])[index % 3],
            "e": rng.normal(size=rows),
        }
    )


DATA = table()


def analysed(formula, data, **options):
    analysis = bh.analyze(formula, data, compare=False, errors="classical", **options)
    return analysis, analysis.verdict[0]


def figures(text, pattern):
    return [float(number.replace(",", "")) for number in re.search(pattern, text).groups()]


def test_an_interaction_is_the_result_with_the_effect_in_each_group():
    data = DATA.assign(y=lambda d: np.exp(0.4 * d.after * d.treated + 0.3 * d.treated + 0.3 * d.e))
    analysis, found = analysed("log(y) ~ after * treated", data)
    peer = smf.ols("np.log(y) ~ after * treated", data).fit()
    product = analysis.conclusions["after:treated"]
    close([product.estimate, product.p_value], [peer.params.iloc[3], peer.pvalues.iloc[3]])
    assert found.startswith("There is an interaction between after and treated (p < 0.001).")
    assert "Where treated is 0, there is no clear difference in y between after = 1 and 0" in found
    (percent,) = figures(found, r"Where treated is 1, that difference is (\d+)%")
    assert percent == round(100 * np.expm1(peer.params.iloc[[1, 3]].sum()))
    assert f"{peer.params.iloc[3]:.2f} in logs" in found
    assert "averaged over" not in found


@pytest.mark.parametrize("right", ["x * kind", "kind * x", "kind / x", "0 + kind + kind:x"])
def test_slopes_are_compared_however_the_formula_spells_it(right):
    data = DATA.assign(y=lambda d: d.x * (1 + 0.2 * (d.kind == "Cedar")) + d.e)
    analysis, found = analysed(f"y ~ {right}", data)
    small, large = (smf.ols(f"y ~ x {sign} kind", data).fit() for sign in "+*")
    close(analysis._answers[0].p_value, anova_lm(small, large)["Pr(>F)"][1])
    for kind, rows in data.groupby("kind"):
        close(analysis.conclusions[f"x (kind = {kind})"].estimate, np.polyfit(rows.x, rows.y, 1)[0])
        assert f"Where kind is {kind}" in found


def test_an_interaction_that_is_not_there_is_said_not_to_be():
    found = analysed("y ~ x * treated", DATA.assign(y=DATA.x + DATA.e))[1]
    assert found.startswith("There is no clear interaction between x and treated")
    assert "Each extra unit of x goes with" in found


def test_a_product_of_three_gets_its_own_test():
    data = DATA.assign(y=lambda d: d.after * d.treated * d.z + d.e)
    found = analysed("y ~ after * treated * z", data)[1]
    assert found.startswith("There is an interaction between z, after and treated")


def test_a_factor_gets_its_overall_test_and_tukeys_pairs():
    """Neither level differs from the reference, which lies between them."""
    data = DATA[:60].assign(e=lambda d: d.e - d.groupby("kind").e.transform("mean"))
    data["y"] = data.kind.map({"Ash": 0, "Birch": -0.45, "Cedar": 0.45}) + data.e
    analysis, found = analysed("y ~ kind", data)
    groups = [rows.y for _, rows in data.groupby("kind")]
    peer = stats.tukey_hsd(*groups)
    ends, pairs = peer.confidence_interval(), ([1, 2, 2], [0, 0, 1])
    claims = analysis._claims
    close([claim.p_value for claim in claims], peer.pvalue[pairs], 1e-4)
    close([claim.ci_low for claim in claims], ends.low[pairs], 1e-4)
    assert f"y differs by kind (p = {stats.f_oneway(*groups).pvalue:.3f})" in found
    assert (
        f"Cedar averages 0.90 more in y than Birch ({ends.low[2, 1]:.2f} to {ends.high[2, 1]:.2f})."
        " No other pair differs clearly"
    ) in found


def test_a_pair_that_only_looks_clear_before_tukeys_allowance_does_not_hold():
    data = DATA[:60].assign(e=lambda d: d.e - d.groupby("kind").e.transform("mean"))
    error = np.sqrt(np.square(data.e).sum() / 57 / 10)
    data["y"] = 2.2 * error * (data.kind == "Birch") + data.e
    analysis, _ = analysed("y ~ kind", data)
    peer = stats.tukey_hsd(*(rows.y for _, rows in data.groupby("kind")))
    pair = analysis.conclusions["kind: Birch vs Ash"]
    close(pair.p_value, peer.pvalue[1, 0], 1e-4)
    assert not pair.is_significant


def test_a_factor_of_many_levels_is_kept_short():
    data = DATA.assign(site=(DATA.index % 40).astype(str), y=DATA.index % 40 / 10 + DATA.e)
    analysis, found = analysed("y ~ site", data)
    assert len(analysis.conclusions.terms) == 10
    assert "At least 10 of the 780 pairs differ" in found


@pytest.mark.parametrize("right", ["x + I(x^2)", "poly(x, 3)", "ns(x, 4)"])
def test_a_peak_is_found_though_the_average_slope_is_zero(right):
    analysis, found = analysed(f"y ~ {right}", DATA.assign(y=DATA.e - (DATA.x - 5) ** 2 / 2))
    (peak,) = figures(found, r"y rises to a peak near ([\d.]+) and then falls")
    assert peak == pytest.approx(5, abs=0.3)
    assert list(analysis.conclusions.table["verdict"]) == ["holds", "holds"]
    assert "x" not in list(analysis.conclusions.table["term"])


@pytest.mark.parametrize(
    ("curve", "words"),
    [
        (lambda x: -((x - 12) ** 2), "rises along a curve that levels off"),
        (lambda x: -((x + 2) ** 2), "falls along a curve that steepens"),
        (lambda x: 10 * np.sin(x * 0.63), r"to a peak near [\d.]+, falls to a low near"),
        (lambda x: x, r"^The curve in x has no clear bend. A rise in x from"),
    ],
)
def test_a_curve_is_worded_by_its_shape(curve, words):
    assert re.search(words, analysed("y ~ poly(x, 3)", DATA.assign(y=curve(DATA.x) + DATA.e))[1])


@pytest.mark.parametrize("right", ["I(x >= 5) * I(x - 5)", "I(x >= 5) + x", "I(x >= 5)"])
def test_a_threshold_is_stated_by_its_jump(right):
    data = DATA.assign(y=DATA.x + 2 * (DATA.x >= 5) + DATA.e)
    analysis, found = analysed(f"y ~ {right}", data)
    jump = smf.ols(f"y ~ {right}", data).fit().params["I(x >= 5)[T.True]"]
    close(analysis.conclusions["x: crossing 5"].estimate, jump, 1e-7)
    assert "Crossing 5 in x goes with" in found


def test_a_curve_in_logs_is_judged_in_logs():
    data = DATA.assign(size=np.exp(DATA.x), y=np.exp(DATA.x + 0.03 * DATA.x**2 + DATA.e / 5))
    found = analysed("log(y) ~ log(size) + I(log(size)^2)", data)[1]
    assert "rises along a curve that steepens, in relative terms" in found


def test_a_wrong_row_is_named_and_the_effect_is_given_without_it():
    data = DATA.assign(y=DATA.x + DATA.e)
    data.loc[7, "y"] = 500
    analysis, found = analysed("y ~ x", data)
    (slope,) = figures(analysis.verdict[1], r"Without row 7 .*, the effect of x is ([\d.]+)")
    assert slope == pytest.approx(np.polyfit(*data.drop(7)[["x", "y"]].T.values, 1)[0], abs=5e-3)
    assert found.startswith("These figures are provisional.")
    assert analysis.to_dict()["trust"] == "caution"


def test_a_yes_or_no_outcome_is_told_in_percentage_points():
    is_late = np.random.default_rng(1).random(360) < 0.2 + 0.4 * DATA.treated
    analysis, found = analysed("late ~ treated", DATA.assign(late=np.where(is_late, "yes", "no")))
    before, after = is_late.groupby(DATA.treated).mean()
    pattern = r"have a higher chance that late is yes .*?, by ([\d.]+) percentage points"
    assert figures(found, pattern) == pytest.approx([100 * (after - before)], abs=0.05)
    odds_ratio = after / (1 - after) / (before / (1 - before))
    assert figures(found, r"odds ratio of ([\d.]+)") == pytest.approx([odds_ratio], abs=0.05)
    assert f"That is {after:.0%} against {before:.0%}," in found
    assert "logistic" in found
    assert analysis.why_this_family in found


def test_counts_with_an_exposure_are_told_as_rate_ratios(tmp_path):
    """The larger group has more claims, and the lower rate."""
    data = DATA.assign(holders=100 + 900 * DATA.treated)
    data["claims"] = np.random.default_rng(1).poisson(data.holders * (0.1 - 0.04 * data.treated))
    analysis, found = analysed("claims ~ treated + offset(log(holders))", data)
    sums = data.groupby("treated")[["claims", "holders"]].sum()
    before, after = sums.claims / sums.holders
    pattern = r"% lower rate of claims .*?\(rate ratio ([\d.]+),"
    assert figures(found, pattern) == pytest.approx([after / before], abs=0.001)
    analysis.save(path := tmp_path / "page.html")
    assert "poisson, log link. claims holds counts with an exposure" in path.read_text("utf-8")


def test_a_focus_makes_the_others_controls_and_is_stated_even_if_unclear():
    analysis, found = analysed("y ~ x + z + log(x + 1)", DATA.assign(y=DATA.x + DATA.e), focus="z")
    assert found.startswith("Each extra unit of z goes with no clear difference in y")
    assert "This controls for x." in found
    assert "focus='z'" in analysis.command


@pytest.mark.parametrize(
    "options", [{"randomized": "treated"}, {"focus": "treated", "randomized": True}]
)
def test_only_what_was_randomized_is_said_to_cause(options):
    data = DATA.assign(y=2 * DATA.treated + DATA.x + DATA.e)
    analysis, found = analysed("y ~ treated + x", data, **options)
    assert found.startswith("Setting treated to 1 rather than 0 raises y by")
    assert "association" not in " ".join(analysis.verdict)
    assert not re.search("raises|lowers", analysed("y ~ treated + x", data, focus="treated")[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"focus": "xx"}, "Did you mean 'x'"),
        ({"randomized": True}, "Say which predictor"),
        ({"randomized": 1}, "takes a name"),
        ({"labels": ["x"]}, "text by column"),
        ({"labels": {"xx": "length"}}, "Did you mean 'x'"),
    ],
)
def test_a_bad_question_is_explained(options, message):
    with pytest.raises(bh.BetahatError, match=message):
        analysed("e ~ x + z", DATA, **options)


def test_labels_come_from_the_file_and_from_the_call(tmp_path):
    pytest.importorskip("pyreadstat")
    data = DATA.assign(y=np.exp(DATA.x / 10 + DATA.e / 10))[["x", "y"]]
    data.to_stata(path := tmp_path / "a.dta", variable_labels={"x": "years of school", "y": "pay"})
    analysis, found = analysed("log(y) ~ x", path, labels={"y": "hourly wage"})
    assert re.match(r"Each extra unit of years of school goes with \S+% more in hourly wage", found)
    assert list(analysis.conclusions.table["term"]) == ["x"]


@pytest.mark.parametrize(
    ("numbers", "texts"),
    [
        ((1156.3, 941.2, 1371.4), ("1,160", "940", "1,370")),
        ((0.19060, 0.05530, 0.32590), ("0.19", "0.06", "0.33")),
        ((5.617, 0.004, 11.23), ("5.6", "0.004", "11.2")),
        ((-0.00012345, -0.00013, -0.0001169), ("-0.000123", "-0.000130", "-0.000117")),
        ((3.21e20, 2.1e20, 4.32e20), ("3.2e+20", "2.1e+20", "4.3e+20")),
        ((2.0, -np.inf, np.inf), ("2.00", "-infinity", "infinity")),
    ],
)
def test_the_digits_are_those_that_the_interval_supports(numbers, texts):
    assert supported(*numbers) == texts


def test_a_p_value_near_the_line_shows_its_side():
    assert [short_p(p) for p in (0.0499, 0.0502, 0.3141, 1e-9)] == [
        "0.0499",
        "0.0502",
        "0.31",
        "< 0.001",
    ]


@pytest.mark.parametrize("tilt", [0, 1])
def test_a_hump_that_the_formula_misses_is_told_by_its_shape(tilt):
    data = DATA.assign(y=DATA.e + tilt * DATA.x - (DATA.x - 5) ** 2 / 2)
    analysis, found = analysed("y ~ x", data)
    (peak,) = figures(found, r"y rises to a peak near ([\d.]+) and then falls")
    assert peak == pytest.approx(5 + tilt, abs=0.4)
    assert "no clear" not in found
    assert "no predictor" not in found
    assert "With a curve" not in analysis.verdict[1]


def test_a_relation_that_turns_often_is_given_a_smooth():
    data = DATA.assign(y=DATA.e / 3 + np.sin(1.9 * DATA.x) - (DATA.x - 5) ** 2 / 12)
    assert "s(x) in a gam" in analysed("y ~ x", data)[0].verdict[2]


def test_an_influential_row_is_named_once_and_the_effect_is_given_without_it():
    data = DATA[:30].assign(y=lambda d: d.x + d.e)
    data.loc[7, ["x", "y"]] = 20, 16
    analysis, _ = analysed("y ~ x", data)
    assert analysis.checks.urgent[0].check == "influence"
    trust = analysis.verdict[1]
    (slope,) = figures(trust, r"Without that row, the effect of x is ([\d.]+)")
    assert slope == pytest.approx(smf.ols("y ~ x", data.drop(7)).fit().params["x"], abs=0.006)
    assert len(re.findall(r"row (?:labelled )?7", trust)) == 1


def test_a_harmless_id_is_named_beside_a_graver_fault():
    data = DATA.assign(ID=DATA.index + 1, y=DATA.x**2 + DATA.e)
    analysis, _ = analysed("y ~ x + ID", data)
    assert analysis.checks.urgent[0].check == "linearity"
    assert "ID is an id or a row number" in analysis.verdict[1]


def test_pairs_are_counted_in_full():
    data = DATA.assign(site=(DATA.index % 7).astype(str), y=DATA.index % 7 / 2 + DATA.e)
    peer = stats.tukey_hsd(*(rows.y for _, rows in data.groupby("site")))
    count = (peer.pvalue < 0.05).sum() // 2
    assert f"In all, {count} of the 21 pairs differ" in analysed("y ~ site", data)[1]


def test_a_factor_that_sets_the_groups_of_an_interaction_is_not_forgotten():
    data = DATA.assign(y=lambda d: (d.kind == "Cedar") * (5 + d.x / 3) + d.e)
    assert "also a clear association for kind" in analysed("y ~ x * kind", data)[1]


def test_a_step_is_not_told_as_a_turn():
    found = analysed("y ~ x", DATA.assign(y=4.0 * (DATA.x > 5) + DATA.e / 2))[1]
    assert "and then" not in found


def test_a_very_clear_average_is_not_fragile_for_one_cell_with_few_failures():
    cells = [(0, 0, 139, 5), (0, 1, 106, 110), (1, 0, 61, 118), (1, 1, 75, 418)]
    rows = [(a, b, y) for a, b, ones, zeros in cells for y in [1] * ones + [0] * zeros]
    data = pd.DataFrame(rows, columns=["a", "b", "y"])
    analysis = bh.analyze("y ~ a * b", data, compare=False)
    averages = [term for term in analysis.conclusions.terms if term.term.endswith("on average")]
    assert [term.verdict for term in averages] == ["holds", "holds"]
