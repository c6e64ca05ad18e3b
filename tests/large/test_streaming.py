import numpy as np
import polars as pl
import pytest
from large.parts import ERRORS, FORMULAS, same_fit, table
from support import close

import betahat as bh
from betahat.design.streaming import fitting_pass

DATA = table()
LAZY = pl.from_pandas(DATA).lazy()


@pytest.mark.parametrize("formula", FORMULAS)
def test_formulas_learn_from_all_the_rows(formula):
    got, want = bh.ols(formula, LAZY), bh.ols(formula, DATA)
    same_fit(got, want, 1e-8 if "1e6" in formula else 1e-9)
    close(got.predict(LAZY), want.predict(DATA), atol=1e-8)
    close(got.residuals, want.residuals, atol=1e-8)


@pytest.mark.parametrize("options", ERRORS, ids=str)
def test_every_type_of_errors(options):
    same_fit(bh.ols("y ~ x + z", LAZY, **options), bh.ols("y ~ x + z", DATA, **options))


@pytest.mark.parametrize(
    ("formula", "options", "passes"),
    [
        ("y ~ x + z", {}, 1),
        ("y ~ x + z", {"errors": "HC3"}, 2),
        ("y ~ x + g + ns(z, 3)", {}, 2),
        ("y ~ x + g", {"cluster": "firm"}, 3),
    ],
)
def test_the_number_of_passes(monkeypatch, formula, options, passes):
    from betahat.data.sources.scan import Scan
    from betahat.lstsq import solve

    monkeypatch.setattr(solve, "_SMALL_TABLE", 0)
    seen, reduce = [], Scan.reduce
    monkeypatch.setattr(
        Scan,
        "reduce",
        lambda self, columns, *rest: seen.append(columns) or reduce(self, columns, *rest),
    )
    str(bh.ols(formula, LAZY, **options))
    assert len(seen) == passes
    assert "w" not in seen[0]


@pytest.mark.parametrize(
    "place", ["one.parquet", "one.csv", "parquet", "parquet/*.parquet", "csv", "csv/part*.csv"]
)
def test_files_folders_and_patterns(tmp_path, place):
    for kind in ("parquet", "csv"):
        (tmp_path / kind).mkdir()
        (tmp_path / kind / "_SUCCESS").touch()
        getattr(DATA, f"to_{kind}")(tmp_path / f"one.{kind}", index=False)
        for part in range(12):
            getattr(DATA.iloc[250 * part : 250 * part + 250].fillna({"g": "m"}), f"to_{kind}")(
                tmp_path / kind / f"part{part}.{kind}", index=False
            )
    data = DATA if "one" in place else DATA.fillna({"g": "m"})
    got = bh.ols("y ~ x + g + factor(k)", tmp_path / place, time="t")
    same_fit(got, bh.ols("y ~ x + g + factor(k)", data, time="t"))
    assert bh.tree("y ~ x", tmp_path / place, max_depth=1)._sample.n_used == 3_000


def test_declared_levels_and_folder_keys(tmp_path):
    data = DATA.dropna().assign(
        g=lambda d: d.g.astype("category").cat.reorder_categories(list("pnma"))
    )
    data.to_parquet(tmp_path, partition_cols=["few"])
    same_fit(bh.ols("y ~ g + few", tmp_path), bh.ols("y ~ g + few", data))


def test_an_untidy_large_file_is_read_whole_and_a_late_stray_is_refused(tmp_path, monkeypatch):
    from betahat.data.sources import large_csv

    monkeypatch.setattr(large_csv, "_END_BYTES", 15_000)
    path, lines = tmp_path / "data.csv", DATA[["x", "k", "y"]].to_csv(index=False).splitlines(True)
    path.write_text("".join([*lines, "Source: a survey\n"]))
    close(bh.ols("y ~ x", path)._solution.estimate, bh.ols("y ~ x", DATA)._solution.estimate)
    path.write_text("".join([*lines[:1500], "NA,2.5,1\n", *lines[1500:]]))
    assert bh.ols("y ~ x + k", path)._sample.missing == {"x": 1}
    path.write_text("".join([*lines[:1500], "1,?,1\n", *lines[1500:]]))
    with pytest.raises(bh.BetahatError, match=r"(?s)\?.*missing="):
        bh.ols("y ~ x + k", path)
    assert bh.ols("y ~ x", path).stats.nobs == 3_001


def test_errors_say_where_the_row_is():
    with pytest.raises(bh.BetahatError, match=r"row 2200 \(counting from 0\)"):
        bh.ols("y ~ I(1 / (t - 2200))", LAZY)
    with pytest.raises(bh.BetahatError, match="Sort the data"):
        bh.ols("y ~ x", LAZY.reverse(), time="t")
    with pytest.raises(bh.BetahatError, match="No row is left"):
        bh.ols("y ~ x", LAZY.with_columns(x=np.nan))


def test_changed_data_gives_no_number(tmp_path):
    DATA.to_parquet(path := tmp_path / "data.parquet")
    model = bh.ols("y ~ x", path)
    DATA.assign(y=-DATA.y).to_parquet(path)
    with pytest.raises(bh.BetahatError, match="has changed"):
        model.with_errors("HC3")
    noisy = LAZY.with_columns(
        pl.col("y").map_batches(lambda y: y + np.random.default_rng().random(), pl.Float64)
    )
    with pytest.raises(bh.BetahatError, match="second pass"):
        bh.ols("y ~ x", noisy, errors="HC3")


def test_what_cannot_stream_is_read_whole():
    for formula, options in (
        ("y ~ lag(x)", {"time": "t"}),
        ("y ~ x", {"absorb": "firm"}),
        ("y ~ x", {"weights": DATA.w.to_numpy()}),
    ):
        close(bh.ols(formula, LAZY, **options).vcov, bh.ols(formula, DATA, **options).vcov)


def test_sampled_knots_are_said_and_keep_the_true_range(monkeypatch):
    monkeypatch.setattr(fitting_pass, "SAMPLE_SIZE", 800)
    model = bh.ols("y ~ ns(x, 2)", LAZY)
    assert "seeded sample of 800" in str(model)
    knots = model._blueprint.learned["ns(x, 2)"]
    close(knots[[0, 2]], [DATA.x.min(), DATA.x.max()])
    close(knots[1], DATA.x.median(), atol=0.25)


@pytest.mark.parametrize("kind", ["ridge", "lasso", "elastic_net"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cv": 4, "weights": "w"},
        {"group": "firm"},
        {"time": "t"},
        {"time": "year", "unit": "firm", "cv": bh.WalkForward(3, 10, 2)},
        {"penalty": 0.1},
        {"cv": "holdout"},
    ],
    ids=str,
)
def test_penalised_fits_and_their_validation(kind, options):
    got, want = (getattr(bh, kind)("y ~ x + z + g", data, **options) for data in (LAZY, DATA))
    assert got._is_in_parts
    close(
        [*got.estimate, got.penalty, got.stats.r2],
        [*want.estimate, want.penalty, want.stats.r2],
        atol=1e-12,
    )
    close(got._penalty_path.scores, want._penalty_path.scores)


def test_the_checks_use_every_row(monkeypatch):
    monkeypatch.setattr("betahat.design.streaming.stream.SAMPLE_ROWS", 600)
    data = DATA.assign(y=DATA.y + 60 * (DATA.t == 2_500))
    got, want = (
        bh.ols("y ~ x + z + g", own, weights="w", time="t").check()
        for own in (pl.from_pandas(data).lazy(), data)
    )
    for name, rtol in {
        "reset": 1e-8,
        "white": 1e-8,
        "breusch_pagan": 1e-8,
        "jarque_bera": 1e-8,
        "durbin_watson": 0.01,
    }.items():
        close(got[name].statistic, want[name].statistic, rtol)
    close(got.serial.autocorrelations, want.serial.autocorrelations, atol=0.01)
    assert got.to_dict()["influential_rows"] == [
        pytest.approx(row) for row in want.to_dict()["influential_rows"]
    ]
    assert "seeded sample" in str(got)


@pytest.mark.parametrize("options", [{}, {"time": "t"}, {"cluster": "few"}])
def test_analyze_says_where_it_sampled(monkeypatch, tmp_path, options):
    monkeypatch.setattr("betahat.design.streaming.stream.SAMPLE_ROWS", 600)
    analysis = bh.analyze("y ~ x * g + z", LAZY, compare=not options, **options)
    same_fit(analysis.model, bh.analyze("y ~ x * g + z", DATA, compare=False, **options).model)
    analysis.save(tmp_path / "page.html")
    assert analysis.sampling in (tmp_path / "page.html").read_text("utf-8")
    assert "seeded sample of" in analysis.to_dict()["sampling"]


def test_a_streamed_model_saves_and_takes_its_rows_again(tmp_path):
    model = bh.ols("y ~ poly(x, 2) + g", LAZY)
    model.save(tmp_path / "model.bh")
    loaded = bh.load(tmp_path / "model.bh")
    close(
        loaded.with_errors(cluster="firm", data=LAZY).vcov,
        bh.ols("y ~ poly(x, 2) + g", DATA, cluster="firm").vcov,
        1e-8,
    )
    close(
        loaded.predict_interval(LAZY, kind="conformal"),
        model.predict_interval(DATA, kind="conformal"),
    )
    with pytest.raises(bh.BetahatError, match="other rows"):
        loaded.check(LAZY.with_columns(pl.col("y") + 1))


def test_a_column_with_few_values_keeps_their_counts():
    model = bh.ols("y ~ scale(k)", LAZY)
    slope, intercept = np.polyfit((DATA.k - DATA.k.mean()) / DATA.k.std(), DATA.y, 1)
    close(model._solution.estimate, [intercept, slope])


def test_a_level_that_only_dropped_rows_hold_gets_no_column():
    data = DATA.assign(g=DATA.g.mask(DATA.z.isna() | (DATA.t == 5), "b"))
    model = bh.ols("y ~ z + g", pl.from_pandas(data).lazy(), weights="w")
    assert model.terms == ("(Intercept)", "z", "gm", "gn", "gp")


@pytest.mark.parametrize("late_count", [60, 1])
def test_clusters_are_sized_over_all_the_parts(late_count):
    codes = np.arange(3_000) % np.where(DATA.t < 1_400, 60, late_count)
    same_fit(
        *(
            bh.ols("y ~ x", own, cluster="c")
            for own in (LAZY.with_columns(c=codes), DATA.assign(c=codes))
        )
    )
