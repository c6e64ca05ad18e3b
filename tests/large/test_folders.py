"""A folder's files and keys are typed as one table: read whole, streamed, or on Dask."""

import datetime as dt

import dask
import numpy as np
import polars as pl
import pytest
from support import close

import betahat as bh
from betahat.data.reader.options import ReadOptions
from betahat.data.sources import opening, scan

N = 240
BIG = 10**18


@pytest.fixture(params=["whole", "streamed", "dask"])
def opened(request, monkeypatch):
    """From a path to the data argument."""
    if request.param == "whole":
        monkeypatch.setattr(scan, "MOST_CELLS_IN_MEMORY", 10**6)
        monkeypatch.setattr(opening, "LARGE_FILE", 10**8)
    with dask.config.set(scheduler="sync"):
        if request.param == "dask":
            yield lambda path: opening.dask_source_at(path, ReadOptions())
        else:
            yield lambda path: path


@pytest.fixture(params=["csv", "parquet"])
def write(request):
    def written(frame, folder, name="part"):
        folder.mkdir(parents=True, exist_ok=True)
        getattr(frame, f"write_{request.param}")(folder / f"{name}.{request.param}")

    return written


def table(**more):
    x, e = np.random.default_rng(0).normal(size=(2, N))
    return pl.DataFrame(
        {"x": x, "y": x + e} | {k: own * (N // len(own)) for k, own in more.items()}
    )


def same_fit(formula, data, frame, **options):
    got, want = (bh.ols(formula, own, **options) for own in (data, frame))
    assert got.terms == want.terms
    for key in ("estimate", "std_error"):
        close(got._coefficient_columns()[key], want._coefficient_columns()[key], 1e-7)


@pytest.mark.parametrize(
    "keys",
    [
        ["007", "010", "7"],
        [2019, 2020, 2022],
        [0.5, 1.5, 4.0],
        ["a/b", "c d", None],
        [True, False],
        [dt.date(2020, 1, 1), dt.date(2021, 1, 1), dt.date(2023, 5, 1)],
    ],
    ids=str,
)
def test_keys_have_their_own_type(opened, write, keys, tmp_path):
    frame = table(key=keys)
    for (key,), part in frame.partition_by("key", as_dict=True, include_key=False).items():
        spelt = "__HIVE_DEFAULT_PARTITION__" if key is None else str(key).replace("/", "%2F")
        write(part, tmp_path / f"key={spelt}")
    same_fit("y ~ x + key", opened(tmp_path), frame)


@pytest.mark.parametrize("ending", ["", "*/part.*"])
def test_a_parent_folder_is_no_key_and_a_key_replaces_no_column(opened, write, ending, tmp_path):
    folder = tmp_path / "x=0.5" / "run=1"
    write(table()[:100], folder / "x=1")
    write(table()[100:], folder / "x=2")
    same_fit("y ~ .", opened(folder / ending), table())


def test_many_keys_are_looked_up_by_path(opened, tmp_path):
    frame = table(key=[*range(79), None])
    frame.write_parquet(tmp_path / "t", partition_by="key")
    for file in (tmp_path / "t").rglob("*.parquet"):
        pl.read_parquet(file).drop("key").write_parquet(file)
    same_fit("y ~ x + key", opened(tmp_path / "t"), frame)


def test_a_doubt_in_one_file_holds_for_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "LARGE_FILE", 10**8)
    table().write_csv(tmp_path / "1.csv")
    coded = pl.when(pl.int_range(N) % 9 == 0).then(-99.99).otherwise("y").alias("y")
    table().with_columns(coded).write_csv(tmp_path / "2.csv")
    with (
        pytest.warns(UserWarning, match="99"),
        pytest.raises(bh.BetahatError, match=r"2\.csv.*-99\.99"),
    ):
        bh.ols("y ~ x", tmp_path)


def test_a_file_outside_the_keys_is_named(write, tmp_path):
    write(table(), tmp_path / "key=1")
    write(table(), tmp_path, "stray")
    with pytest.raises(bh.BetahatError, match=r"stray.* no folder for the key 'key'"):
        bh.ols("y ~ x", tmp_path)


def test_codes_are_labels_in_all_files_if_they_are_in_one(opened, tmp_path):
    first, second = table(code=["007", "012"]), table(code=["007", "A1", "B2"])
    first.write_csv(tmp_path / "1.csv")
    second.write_csv(tmp_path / "2.csv")
    same_fit("y ~ factor(code)", opened(tmp_path), pl.concat([first, second]))


def test_one_file_settles_the_order_of_day_and_month_for_all(tmp_path):
    (tmp_path / "1.csv").write_text("day,y\n01/02/2020,1\n03/04/2020,2\n")
    (tmp_path / "2.csv").write_text("day,y\n25/04/2020,1\n26/04/2020,2\n")
    assert bh.read(tmp_path)["day"][:2].to_list() == [dt.date(2020, 2, 1), dt.date(2020, 4, 3)]


def test_one_file_shows_for_all_that_na_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "LARGE_FILE", 10**8)
    (tmp_path / "1.csv").write_text("g,y\na,1\nNA,2\nb,NA\n")
    (tmp_path / "2.csv").write_text("g,y\na,1\nNA,2\nb,3\n")
    assert bh.read(tmp_path)["g"].to_list() == ["a", None, "b"] * 2


def test_long_ids_survive_gaps_and_a_file_without_any(opened, write, tmp_path):
    def parts(first):
        numbers = [first + number for number in range(40)]
        return [table(id=numbers), table(id=[None, *numbers[1:]]), table(id=[None])]

    for name, part in enumerate(parts(BIG)):
        write(part.cast({"id": pl.Float64}) if name == 2 else part, tmp_path, name)
    short = pl.concat(parts(0), how="vertical_relaxed")
    same_fit("y ~ x", opened(tmp_path), short, cluster="id")
    assert len(bh.ols("y ~ factor(id)", opened(tmp_path)).terms) == 40


def test_ids_that_one_file_has_rounded_are_refused(tmp_path):
    table(id=[BIG + 1]).write_parquet(tmp_path / "1.parquet")
    table(id=[float(BIG)]).write_parquet(tmp_path / "2.parquet")
    with pytest.raises(bh.BetahatError, match=r"2\.parquet stores 'id' as floats"):
        bh.ols("y ~ x", tmp_path, cluster="id")


def test_long_ids_in_the_middle_of_a_large_file_are_not_rounded(tmp_path):
    short, long = pl.concat([table(id=[1, 2])] * 15), table(id=[BIG + 1, BIG + 2])
    pl.concat([short, long, short]).write_csv(tmp_path / "a.csv")
    with pytest.raises(bh.BetahatError, match="too long to keep exactly"):
        bh.ols("y ~ x", tmp_path / "a.csv", cluster="id")
    source = opening.source_at(tmp_path / "a.csv", ReadOptions(text=("id",)))
    assert len(bh.ols("y ~ factor(id)", source).terms) == 4


def test_parquet_files_may_differ_in_width_order_and_levels(opened, tmp_path):
    first = table(k=[1, 2], g=["lo", "mid"], day=[dt.date(2020, 1, n) for n in (1, 2, 9)])
    second = table(k=[1.5, 2.0, 7.0], g=["mid", "hi"], day=[dt.date(2020, 2, 1)])
    first.cast({"g": pl.Enum(["lo", "mid"])}).write_parquet(tmp_path / "1.parquet")
    shuffled = second.cast({"g": pl.Enum(["lo", "mid", "hi"])})[second.columns[::-1]]
    shuffled.write_parquet(tmp_path / "2.parquet")
    whole = pl.concat([first, second], how="vertical_relaxed")
    whole = whole.cast({"g": pl.Enum(["lo", "mid", "hi"])})
    same_fit("y ~ k + g + day", opened(tmp_path), whole)


def test_categories_of_numbers_stay_categories(opened, tmp_path):
    frame = table(gears=[10, 2, 3]).sort("gears", descending=True).to_pandas()
    frame = frame.astype({"gears": "category"})
    frame[:50].to_parquet(tmp_path / "1.parquet")
    frame[50:].to_parquet(tmp_path / "2.parquet")
    same_fit("y ~ gears", opened(tmp_path), frame)


def test_a_dask_frame_keeps_dates_long_ids_and_its_index(tmp_path):
    import dask.dataframe as dd

    days = [dt.date(2020, 1, n) for n in (1, 2, 9)]
    frame = table(day=days, id=[None, *range(BIG + 1, BIG + 40)])
    frame.write_parquet(tmp_path / "1.parquet")
    short = frame.with_columns(pl.col("id") - BIG)
    with dask.config.set(scheduler="sync"):
        lazy = dd.read_parquet(tmp_path, dtype_backend="pyarrow")
        same_fit("y ~ x + day", lazy, short, cluster="id")
        indexed = dd.from_pandas(short.drop_nulls().to_pandas().set_index("id"), 3)
        same_fit("y ~ .", indexed, short, cluster="id")
