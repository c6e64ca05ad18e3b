"""Ids and declared categories mean the same, whatever holds them."""

import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import close

import betahat as bh

N, GROUPS = 400, 40
RNG = np.random.default_rng(0)
SMALL = [None, *(np.arange(1, N) % GROUPS).tolist()]
X = RNG.normal(size=N)
Y = X + RNG.normal(size=N) + RNG.normal(size=GROUPS)[np.arange(N) % GROUPS]
PLAIN = {"x": X, "y": Y, "t": np.arange(N) // GROUPS}


def ids(first=10**18):
    return [None if number is None else first + number for number in SMALL]


def written(frame, path):
    getattr(frame, f"write_{path.suffix[1:]}")(path)
    return path


HOLDERS = {
    "list": lambda _: PLAIN | {"id": ids()},
    "masked": lambda _: PLAIN | {"id": np.ma.masked_equal([own or 0 for own in ids()], 0)},
    "objects": lambda _: pd.DataFrame(PLAIN | {"id": np.array(ids(), object)}),
    "nullable": lambda _: pd.DataFrame(PLAIN | {"id": pd.array(ids(), "Int64")}),
    "pandas arrow": lambda _: pd.DataFrame(PLAIN | {"id": pd.array(ids(), "int64[pyarrow]")}),
    "polars": lambda _: pl.DataFrame(PLAIN | {"id": ids()}),
    "unsigned": lambda _: pl.DataFrame(PLAIN | {"id": pl.Series(ids(2**63), dtype=pl.UInt64)}),
    "wide": lambda _: pl.DataFrame(PLAIN | {"id": pl.Series(ids(10**30), dtype=pl.Int128)}),
    "decimal": lambda _: pa.table(PLAIN | {"id": [own and decimal.Decimal(own) for own in ids()]}),
    "arrow": lambda _: pa.table(PLAIN | {"id": ids()}),
    "csv": lambda at: written(pl.DataFrame(PLAIN | {"id": ids()}), at / "a.csv"),
    "parquet": lambda at: written(pl.DataFrame(PLAIN | {"id": ids()}), at / "a.parquet"),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {"cluster": "id"}),
        ("y ~ x", {"absorb": "id"}),
        ("y ~ x", {"by": "id"}),
        ("y ~ lag(x)", {"time": "t", "unit": "id"}),
        ("y ~ factor(id)", {}),
    ],
)
def test_long_ids_with_a_gap_give_the_fit_of_short_ones(holder, formula, options, tmp_path):
    got = bh.ols(formula, HOLDERS[holder](tmp_path), **options).coefficients
    want = bh.ols(formula, PLAIN | {"id": SMALL}, **options).coefficients
    close(got["std_error"].to_numpy(), want["std_error"].to_numpy())


def test_validation_keeps_long_ids_apart():
    got, want = (
        bh.cross_validate("y ~ x", PLAIN | {"id": own}, group="id") for own in (ids(), SMALL)
    )
    assert str(got) == str(want)


@pytest.mark.parametrize("holder", ["nullable", "polars", "wide", "objects"])
def test_groups_are_handed_back_exactly(holder, tmp_path):
    data = HOLDERS[holder](tmp_path)
    keys = bh.ols("y ~ x", data, by="id").stats["id"]
    assert keys.to_list() == sorted(data["id"].to_list()[1 : GROUPS + 1])


def test_groups_of_one_row_fail_without_a_fit():
    fits = bh.ols("y ~ x", PLAIN | {"g": np.minimum(np.arange(N), 2)}, by="g")
    assert list(fits.failures) == [0, 1]
    assert "one row" in fits.failures[0]


def declared():
    return pd.DataFrame(
        {
            "y": Y,
            "size": pd.Categorical(np.resize(["hi", "lo", "mid"], N), ["lo", "mid", "hi"]),
            "gears": pd.Categorical(np.resize([10, 2, 3, 2], N)),
        }
    )


def in_folder(at):
    declared()[:2].to_parquet(at / "1.parquet")
    declared()[2:].to_parquet(at / "2.parquet")
    return at


def in_file(at):
    declared().to_parquet(at / "1.parquet")
    return at / "1.parquet"


@pytest.mark.parametrize(
    "holder",
    [
        lambda _: pa.table(declared()),
        lambda _: pa.table(declared()).to_batches()[0],
        lambda _: pa.table(declared()).to_reader(50),
        lambda _: pa.table(declared()).to_pandas(types_mapper=pd.ArrowDtype),
        lambda _: {name: pa.array(values) for name, values in declared().items()},
        in_folder,
        in_file,
    ],
)
def test_declared_categories_keep_their_order(holder, tmp_path):
    terms = bh.ols("y ~ size + gears", holder(tmp_path)).terms
    assert terms == ("(Intercept)", "sizemid", "sizehi", "gears3", "gears10")


def test_a_polars_categorical_is_sorted_also_by_way_of_arrow():
    frame = pl.DataFrame({"y": Y, "g": pl.Series(["z", "a"] * (N // 2), dtype=pl.Categorical)})
    assert bh.ols("y ~ g", frame.to_arrow()).terms == ("(Intercept)", "gz")


def test_an_arrow_offset_of_half_an_hour_is_kept():
    times = pa.array(np.arange(N) % 2 * 86_400, pa.timestamp("s", "+05:30"))
    fits = bh.ols("y ~ x", pa.table(PLAIN | {"day": times}), by="day")
    assert str(fits._keys["day"][0]).startswith("1970-01-01T05:30")


@pytest.mark.parametrize(
    "options", [{"cluster": "id"}, {"absorb": "id"}, {"by": "id"}, {"time": "t", "unit": "id"}]
)
def test_ids_that_came_rounded_are_refused(options):
    rounded = pd.DataFrame(PLAIN | {"id": [own and 10**18 + 40 * own for own in SMALL]})
    with pytest.raises(bh.BetahatError, match="different ids have become equal"):
        bh.ols("y ~ x", rounded, **options)


def test_floats_that_are_far_apart_are_still_ids():
    hashes = 1e18 * np.random.default_rng(1).uniform(1, 9, GROUPS)
    assert len(bh.ols("y ~ factor(id)", PLAIN | {"id": np.resize(hashes, N)}).terms) == GROUPS


def test_long_ids_are_compared_exactly():
    data = PLAIN | {"id": ids(), "other": [10**18 + 1] * N}
    want = bh.ols("y ~ I(id == 1)", PLAIN | {"id": SMALL}).coefficients["estimate"].to_numpy()
    for term in ("id == other", f"factor(id) == '{10**18 + 1}'"):
        close(bh.ols(f"y ~ I({term})", data).coefficients["estimate"].to_numpy(), want)
    for term in (f"id == {10**18 + 1}", f"id %in% c({10**18 + 1})"):
        with pytest.raises(bh.BetahatError, match="too long to be matched"):
            bh.ols(f"y ~ I({term})", data)
