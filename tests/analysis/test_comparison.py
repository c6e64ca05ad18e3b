import numpy as np
import pytest

import betahat as bh


def curved(n):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, n)
    return {"x": x, "y": np.sin(2 * x) + rng.normal(0, 0.2, n), "t": rng.permutation(n)}


def test_analyze_gives_the_leaderboard_of_compare(tmp_path):
    data = curved(300)
    analysis, alone = bh.analyze("y ~ x", data), bh.compare("y ~ x", data)
    assert analysis.comparison._columns()["rmse"] == pytest.approx(alone._columns()["rmse"])
    analysis.save(tmp_path / "page.html")
    assert f"For prediction, use {alone.recommended}" in (tmp_path / "page.html").read_text("utf-8")
    assert bh.analyze("y ~ x", data, compare=False).comparison is None


@pytest.mark.parametrize("time", [None, "t"])
def test_a_large_table_is_compared_on_a_sample_and_refitted_whole(monkeypatch, time):
    monkeypatch.setattr("betahat.analysis.budget._MOST_ROWS", 2_000)
    analysis = bh.analyze("y ~ x", curved(21_000), time=time)
    assert "2,000 of the 21,000 rows" in str(analysis)
    assert analysis.comparison["ols"].rmse > 0.6
    assert analysis.comparison[analysis.comparison.leader].rmse == pytest.approx(0.2, rel=0.15)
    assert analysis.comparison.best.rows.size == 21_000


def test_a_fit_too_small_to_compare_is_still_analysed():
    analysis = bh.analyze("y ~ x", {"x": [1, 2, 4], "y": [1, 3, 4]})
    assert analysis.model.rows.size == 3
    assert "better than the mean" in str(analysis)


@pytest.mark.parametrize(
    ("cuts", "loss"), [([0], "log loss"), ([-0.5, 0.5], "log loss"), ([], "deviance")]
)
def test_classes_and_counts_get_rivals_that_take_them(cuts, loss, tmp_path):
    data = curved(200)
    counts = np.random.default_rng(1).poisson(np.exp(1.5 * data["y"]))
    data["y"] = np.array(list("abc"))[np.digitize(data["y"], cuts)] if cuts else counts
    analysis = bh.analyze("y ~ x", data)
    race = analysis.comparison
    assert not race.failures
    assert "glm" not in race.tied
    assert race["glm"].score == pytest.approx(bh.cross_validate(analysis.model).score)
    analysis.save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert f"For prediction, use {race.recommended}" in page
    assert loss in page
    assert ("Precision against recall" in page) == bool(cuts)
