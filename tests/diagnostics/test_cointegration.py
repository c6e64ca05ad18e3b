import numpy as np
import pytest
from statsmodels.tsa.adfvalues import mackinnoncrit
from statsmodels.tsa.stattools import coint
from support import close

import betahat as bh


def walks(seed, count, n=150):
    """An outcome and `count` predictors, all unrelated."""
    y, *others = np.random.default_rng(seed).normal(size=(count + 1, n)).cumsum(axis=1)
    return {"t": np.arange(n), "y": y} | {f"x{j}": x for j, x in enumerate(others)}


def checked(data, extra=""):
    right = " + ".join(name for name in data if name.startswith("x"))
    checks = bh.ols(f"y ~ {right}{extra}", data, time="t").check()
    return checks, next(own for own in checks.findings if own.check == "stationarity")


@pytest.mark.parametrize("count", [1, 4, 10])
@pytest.mark.parametrize(
    ("extra", "trend"),
    [
        (" - 1", "n"),
        ("", "c"),
        (" + factor(t %% 4)", "c"),
        (" + t", "ct"),
        (" + poly(t, 2)", "ctt"),
    ],
)
def test_the_table_is_that_for_the_trend_and_the_count(count, extra, trend):
    count = min(count, 5) if trend == "n" else count
    data = walks(3, count)
    test = checked(data, extra)[0]["engle_granger"]
    others = np.column_stack([data[f"x{j}"] for j in range(min(count, 5))])
    statistic, p_value, _ = coint(data["y"], others, trend=trend)
    if count < 6 and "factor" not in extra:
        close([test.statistic, test.p_value], [statistic, p_value], 1e-6)
    if trend != "n":
        close(test.critical_values, mackinnoncrit(count + 1, trend, 149))


@pytest.mark.parametrize(("count", "extra"), [(1, " + t"), (10, "")])
@pytest.mark.simulation
def test_unrelated_walks_are_seldom_called_related(count, extra):
    claims = [checked(walks(seed, count), extra)[1].status == "minor" for seed in range(150)]
    assert np.mean(claims) <= 0.1


@pytest.mark.parametrize(("count", "extra"), [(1, " + t"), (10, "")])
def test_a_real_relation_is_found(count, extra):
    data = walks(0, count, 400)
    data["y"] = data["x0"] + np.random.default_rng(1).normal(size=400)
    assert "long-run relation is real" in checked(data, extra)[1].consequence


def test_what_no_table_covers_is_untested():
    data = walks(0, 15, 400)
    data["y"] = data["x0"] + np.random.default_rng(1).normal(size=400)
    assert checked(data)[1].status == "untested"
    assert (
        checked({name: data[name] for name in ("t", "y", "x0")}, " + ns(t, 4)")[1].status
        == "untested"
    )
    assert checked(walks(3, 1), " + lag(y)")[1].status == "untested"
