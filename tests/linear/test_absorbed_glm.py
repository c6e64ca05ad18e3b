import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.discrete.conditional_models import ConditionalLogit
from support import close, column

import betahat as bh


def panel(units=60, periods=6, seed=0):
    rng = np.random.default_rng(seed)
    unit, period = np.divmod(np.arange(units * periods), periods)
    effect = rng.normal(size=units)[unit] + np.sin(period) / 2
    x, z = rng.normal(size=unit.size) + effect / 2, rng.integers(2, size=unit.size)
    eta, exposure = effect + x - z / 2, rng.uniform(0.5, 2, unit.size)
    return pd.DataFrame(
        {
            "unit": unit,
            "t": period,
            "x": x,
            "z": z,
            "exposure": exposure,
            "n": rng.poisson(exposure * np.exp(eta - 1.5)),
            "y": (rng.logistic(size=unit.size) < eta).astype(int),
            "w": rng.integers(1, 4, unit.size),
        }
    )


DATA = panel()
SOME_COUNT = DATA[DATA.groupby("unit").n.transform("sum") > 0]
COUNTS = "n ~ x + z + offset(log(exposure))"


@pytest.mark.parametrize(
    "options",
    [{"errors": "classical"}, {"errors": "HC3", "weights": "w"}, {"cluster": "unit"}],
    ids=str,
)
def test_poisson_is_the_fit_with_dummies(options):
    got = bh.glm(COUNTS, DATA, family="poisson", absorb=["unit", "t"], **options)
    peer = smf.glm(
        "n ~ x + z + C(unit) + C(t)",
        SOME_COUNT,
        family=sm.families.Poisson(),
        exposure=SOME_COUNT.exposure,
        var_weights=SOME_COUNT.w if "weights" in options else None,
    ).fit(tol=1e-12)
    assert got.rows.tolist() == SOME_COUNT.index.tolist() != DATA.index.tolist()
    close(column(got), peer.params[["x", "z"]], 1e-7)
    close([got.stats.deviance, got.stats.df_resid], [peer.deviance, peer.df_resid], 1e-7)
    close(got.fitted, peer.fittedvalues, 1e-5)
    dummies = bh.glm(
        f"{COUNTS} + factor(unit) + factor(t)", SOME_COUNT, family="poisson", **options
    )
    close(column(got, "std_error"), column(dummies, "std_error")[1:3], 1e-5)


def test_dropped_groups_are_reported_and_not_predicted(tmp_path):
    model = bh.glm(COUNTS, DATA, family="poisson", absorb="unit")
    assert f"{len(DATA) - len(SOME_COUNT)} that carry no information" in str(model)
    assert model.absorbed == {"unit": SOME_COUNT.unit.nunique()}
    model.save(tmp_path / "model.bh")
    loaded = bh.load(tmp_path / "model.bh")
    with pytest.warns(bh.BetahatWarning, match="dropped every row"):
        assert np.flatnonzero(~np.isnan(loaded.predict(DATA))).tolist() == SOME_COUNT.index.tolist()
    want = bh.glm(COUNTS, SOME_COUNT, family="poisson", absorb="unit", cluster="t")
    close(loaded.with_errors(cluster="t", data=DATA).vcov, want.vcov, 1e-6)


def test_dropping_one_effects_groups_exposes_anothers():
    cells = {"unit": [900, 900, 901, 901, 901], "t": [50, 0, 50, 0, 1], "y": [1, 0, 1, 0, 0]}
    data = pd.concat([DATA, pd.DataFrame(cells).assign(x=1.0, z=0)], ignore_index=True)
    got, want = (bh.glm("y ~ x", rows, absorb=["unit", "t"]) for rows in (data, DATA))
    assert got.rows.tolist() == want.rows.tolist()


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize("periods", [2, 3, 7])
def test_logit_in_a_short_panel_is_conditional_logit(periods):
    data = panel(150, periods).sample(frac=0.95, random_state=0)
    peer = ConditionalLogit(data.y, data[["x", "z"]], groups=data.unit).fit(method="newton", disp=0)
    model = bh.glm("y ~ x + z", data, absorb="unit")
    close(column(model), peer.params, 1e-6)
    close(column(model, "std_error"), peer.bse, 0.06)  # Hájek's approximation of the information
    close(model.with_errors("classical").vcov, model.vcov, 1e-6)
    used = data.iloc[model.rows].assign(residual=model.residuals)
    close(used.groupby("unit").residual.sum(), 0, atol=1e-6)


def test_two_periods_double_the_uncorrected_slopes():
    data = panel(200, 2)
    plain = bh.glm("y ~ x + z", data, absorb="unit", bias_correction=False)
    close(column(plain), 2 * column(bh.glm("y ~ x + z", data, absorb="unit")), 1e-6)
    assert "not corrected" in str(plain)


def test_two_effects_of_few_rows_leave_little_bias():
    rng, (unit, period) = np.random.default_rng(1), np.divmod(np.arange(144), 12)
    blocks = np.arange(100).repeat(144)
    data = pd.DataFrame(
        {"a": blocks * 12 + np.tile(unit, 100), "b": blocks * 12 + np.tile(period, 100)}
    )
    data["x"] = rng.normal(size=len(data))
    data["y"] = rng.logistic(size=len(data)) < data.x + np.sin(data.a) + np.cos(data.b) / 2
    corrected, plain = (
        bh.glm("y ~ x", data, absorb=["a", "b"], bias_correction=given) for given in (True, False)
    )
    assert abs(column(corrected)[0] - 1) < 0.06 < 0.2 < column(plain)[0] - 1


def test_successes_and_failures_are_their_trials():
    data = DATA.assign(x=DATA.x.round())
    cells = data.groupby(["unit", "x"], as_index=False).agg(k=("y", "sum"), n=("y", "size"))
    got = bh.glm("cbind(k, n - k) ~ x", cells, absorb="unit", errors="classical")
    want = bh.glm("y ~ x", data, absorb="unit")
    close([column(got), got.vcov[0]], [column(want), want.vcov[0]], 1e-6)


def test_a_separating_term_is_named_and_its_rows_are_dropped():
    data = SOME_COUNT.assign(banned=lambda d: ((d.n == 0) & (d.t == 2) & (d.z == 1)).astype(int))
    model = bh.glm("n ~ x + banned", data, family="poisson", absorb=["unit", "t"])
    rest = bh.glm("n ~ x", data[data.banned == 0], family="poisson", absorb=["unit", "t"])
    assert (model.separation, model.stats.nobs) == (("banned",), rest.stats.nobs)
    close(column(model), [column(rest)[0], np.nan], 1e-7)
    assert "Separation: 'banned'" in str(model)
    close(model.with_errors("HC1", data=data).vcov[0, 0], rest.with_errors("HC1").vcov[0, 0], 1e-6)
    with pytest.raises(bh.BetahatError, match="Separation"):
        bh.glm("y ~ x", DATA.assign(y=DATA.x > DATA.unit / 60), absorb="unit")


@pytest.mark.parametrize(
    ("formula", "options", "cure"),
    [
        ("y ~ x", {"link": "probit"}, "bias_correction=False"),
        ("y ~ x", {"method": "firth"}, "factor"),
        ("n ~ x", {"family": "negative_binomial"}, "poisson"),
        ("I(unit > 9) ~ x", {}, "no row is left"),
    ],
)
def test_what_cannot_be_absorbed(formula, options, cure):
    with pytest.raises(bh.BetahatError, match=cure):
        bh.glm(formula, DATA, absorb="unit", **options)


def test_validation_scores_every_row_used():
    model = bh.glm(COUNTS, DATA, family="poisson", absorb="unit")
    assert np.isfinite(bh.cross_validate(model, DATA).predictions[model.rows]).all()


def test_counts_are_clustered_by_an_effect_of_many_levels():
    got, want = (
        bh.glm(COUNTS, DATA, family="poisson", absorb=["t", "unit"], cluster=cluster)
        for cluster in (None, "unit")
    )
    close(got.vcov, want.vcov)
    assert bh.glm(COUNTS, DATA, family="poisson", absorb="t").errors == "HC3"


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize("seed", range(4))
def test_a_strong_slope_in_pairs_converges(seed):
    data = panel(400, 2, seed)
    data["y"] = 1 * (np.random.default_rng(seed).logistic(size=800) < 2.5 * data.x + data.t)
    peer = ConditionalLogit(data.y, data[["x"]], groups=data.unit).fit(method="newton", disp=0)
    close(column(bh.glm("y ~ x", data, absorb="unit")), peer.params, 1e-6)
    assert np.isfinite(column(bh.glm("y ~ x + z", data, absorb=["unit", "t"]))).all()


def test_the_average_slope_of_a_count_is_its_mean_times_the_coefficient():
    model = bh.glm("n ~ x + z", DATA, family="poisson", absorb="unit")
    table, mean = model.effects("x").table, SOME_COUNT.n.mean()
    close(
        [table.estimate[0], table.std_error[0]],
        [column(model)[0] * mean, column(model, "std_error")[0] * mean],
        1e-4,
    )


@pytest.mark.parametrize(("share_lost", "is_found"), [(0.0, False), (0.3, True)])
def test_zeros_are_judged_given_each_groups_total(share_lost, is_found):
    data, rng = panel(400, 4), np.random.default_rng(5)
    data["n"] = rng.poisson(np.exp(data.x / 2 + np.sin(data.unit))) * (
        rng.random(1600) >= share_lost
    )
    findings = bh.glm("n ~ x", data, family="poisson", absorb="unit").check().findings
    assert next(own for own in findings if own.check == "excess zeros").is_failed == is_found


@pytest.mark.parametrize(("formula", "family"), [(COUNTS, "poisson"), ("y ~ x + z", None)])
def test_analyze_examines_the_same_fit_on_the_rows_used(formula, family):
    analysis = bh.analyze(formula, DATA, family=family, absorb="unit", compare=False)
    model = bh.glm(formula, DATA, family=family, absorb="unit")
    close(analysis.model.vcov, model.vcov)
    sizes = [
        {own.check: own.size for own in checks.findings}
        for checks in (analysis.checks, model.check())
    ]
    assert sizes[0] == sizes[1]
