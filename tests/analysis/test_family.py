import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from support import close

import betahat as bh


def table(n=400):
    rng = np.random.default_rng(0)
    x, exposure = rng.normal(size=n), rng.integers(20, 900, n)
    chance, latent = 1 / (1 + np.exp(-x)), x + rng.logistic(size=n)
    return pd.DataFrame(
        {
            "x": x,
            "won": np.where(latent > 0, "yes", "no"),
            "flag": latent > 0,
            "coded": 1 + (latent > 0),
            "hits": rng.binomial(10, chance),
            "part": rng.beta(5 * chance, 5 - 5 * chance),
            "visits": rng.poisson(np.exp(0.5 + 0.4 * x)),
            "exposure": exposure,
            "claims": rng.poisson(exposure * np.exp(-1 - 0.3 * x)),
            "rating": np.clip(np.round(3 + latent / 2), 1, 5),
            "score": np.clip(np.round(6 + latent), 0, 10),
            "height": np.round(170 + 5 * latent),
            "metres": 0.5 + 0.01 * latent,
            "cost": rng.gamma(2, np.exp(0.8 * x)),
        }
    )


@pytest.mark.parametrize(
    ("formula", "family", "reason"),
    [
        ("won ~ x", "binomial", "two values"),
        ("won == 'yes' ~ x", "binomial", "two values"),
        ("flag ~ x", "binomial", "two values"),
        ("coded ~ x", "binomial", "two values, 1 and 2"),
        ("cbind(hits, 10 - hits) ~ x", "binomial", "successes"),
        ("part ~ x", "binomial", "proportions"),
        ("visits ~ x", "poisson", "small counts"),
        ("claims ~ x + offset(log(exposure))", "poisson", "exposure"),
        *(
            (f"{name} ~ x", "gaussian", "")
            for name in ("claims", "rating", "score", "height", "metres")
        ),
        ("log1p(visits) ~ x", "gaussian", ""),
    ],
)
def test_the_family_follows_the_outcome(formula, family, reason):
    analysis = bh.analyze(formula, table(), compare=False)
    assert analysis.model.family == family
    assert reason in analysis.why_this_family
    assert bool(analysis.why_this_family) == (family != "gaussian")
    assert analysis.robustness["x"].is_significant


def test_a_yes_or_no_gets_logistic_estimates_and_no_curve(tmp_path):
    data = table()
    analysis = bh.analyze("won == 'yes' ~ x", data)
    peer = smf.logit("y ~ x", data.assign(y=data.flag * 1)).fit(disp=0)
    close(analysis.model.coefficients["estimate"], peer.params, 1e-6)
    assert not analysis.checks.urgent
    assert analysis.comparison.metric == "log_loss"
    assert analysis.to_dict()["why_this_family"] == analysis.why_this_family
    analysis.save(tmp_path / "page.html")
    assert "binomial" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_counts_with_an_exposure_are_compared_by_their_rate():
    data = table().assign(exposure=lambda d: np.where(d.x > 0, 10, 1) * d.exposure)
    data["claims"] = np.random.default_rng(1).poisson(data.exposure * np.exp(-3 - 0.3 * data.x))
    analysis = bh.analyze("claims ~ x + offset(log(exposure))", data)
    peer = smf.glm("claims ~ x", data, family=sm.families.Poisson(), exposure=data.exposure).fit()
    close(analysis.model.coefficients["estimate"], peer.params, 1e-6)
    assert analysis.conclusions["x"].estimate < 0


def test_the_family_can_be_named():
    data = table()
    linear = bh.analyze("flag ~ x", data, family="gaussian", compare=False)
    peer = smf.ols("y ~ x", data.assign(y=data.flag * 1)).fit()
    close(linear.model.coefficients["estimate"], peer.params)
    assert "family='gaussian'" in linear.command
    assert bh.analyze("cost ~ x", data, family="gamma").model.family == "gamma"
    with pytest.raises(bh.BetahatError, match="family='binomial'"):
        bh.analyze("flag ~ x", data, family="logit")


@pytest.mark.parametrize(("outcome", "family"), [("cost", "gamma"), ("spend", "poisson")])
def test_a_log_link_joins_the_fixes_for_a_skewed_outcome(outcome, family):
    data = table().assign(spend=lambda d: d.cost * (np.arange(400) % 5 > 0))
    remedy = bh.analyze(f"{outcome} ~ x", data, compare=False).fixes.get("constant variance")
    (fix,) = (fix for fix in remedy.fixes if f"family={family!r}" in fix.call)
    assert fix.reading < remedy.before.reading / 2
    again = eval(fix.call, {"bh": bh, "data": data})
    close(fix.estimate, again.effects.inference["estimate"][0], 1e-6)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_several_labels_are_told_by_each_classs_chance(family, tmp_path):
    data = table()
    grades = pd.cut(data.height, [0, 165, 175, 999], labels=["low", "mid", "top"])
    data["grade"] = grades if family == "ordinal" else grades.astype(str)
    analysis = bh.analyze("grade ~ x", data[["grade", "x"]])
    assert analysis.model.family == family
    assert family in analysis.verdict[0]
    assert analysis.comparison.metric == "log_loss"
    low, _, top = analysis.conclusions.terms
    assert (low.verdict, top.verdict) == ("holds", "holds")
    ends = [float(end.values[0]) for end in analysis.steps.effects[0].step]
    before, after = analysis.model.predict({"x": ends})
    close([low.estimate, top.estimate], (after - before)[[0, 2]])
    assert "percentage points" in str(analysis)
    assert analysis.to_dict()["verdict"]["found"] == analysis.verdict[0]
    analysis.save(tmp_path / "page.html")
    assert "percentage points" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_clusters_reach_the_conclusions_on_several_labels():
    rng = np.random.default_rng(0)
    x, shared = rng.normal(size=(2, 40)).repeat(15, axis=1)
    grade = np.digitize(2 * shared + rng.normal(size=600), [-1, 1])
    data = {"school_id": np.arange(600) // 15, "x": x, "grade": grade}
    analysis = bh.analyze("grade ~ x", data, family="ordinal")
    clustered = bh.analyze("grade ~ x", data, family="ordinal", cluster="school_id")
    assert "cluster='school_id'" in analysis.verdict[2]
    close(analysis.conclusions.terms[0].retests[0].p_value, clustered.conclusions.terms[0].p_value)
