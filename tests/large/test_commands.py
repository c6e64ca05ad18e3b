import json
import signal
import subprocess
import sys
import time

import polars as pl
import pytest
from large.parts import table
from support import close

import betahat as bh
from betahat.cli.main import run

DATA = table()
MODEL = bh.ols("y ~ x + z + g", DATA)


def command(*arguments):
    with pytest.raises(SystemExit) as ended:
        run(list(map(str, arguments)))
    return ended.value.code


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_parquet("data.parquet", row_group_size=500)
    DATA.to_csv("data.csv", index=False)
    MODEL.save("model.bh")
    return tmp_path


@pytest.mark.parametrize("output", ["out.csv", "out.csv.gz", "out.parquet", "out.jsonl"])
def test_predict_goes_from_file_to_file(folder, output):
    assert command("predict", "model.bh", "data.parquet", "-o", output, "--level", "0.9") == 0
    close(bh.read(output).drop("extrapolated"), MODEL.predict_interval(DATA, level=0.9))
    assert sorted(file.name for file in folder.iterdir()) == sorted(
        ["data.csv", "data.parquet", "model.bh", output]
    )


def test_predict_prints_one_table(folder, capfd):
    assert command("predict", "model.bh", "data.csv", "--json") == 0
    close([row["prediction"] for row in json.loads(capfd.readouterr().out)], MODEL.predict(DATA))


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_a_late_fault_leaves_the_old_output(folder, output):
    DATA.assign(g=DATA.g.mask(DATA.t == 2_900, "new")).to_parquet("data.parquet")
    (folder / output).write_text("old")
    assert command("predict", "model.bh", "data.parquet", "-o", output) == 1
    assert (folder / output).read_text() == "old"
    assert not list(folder.glob(".*"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing(folder, stop):
    arguments = [sys.executable, "-m", "betahat", "predict", "model.bh", "-", "-o", "out.parquet"]
    with subprocess.Popen(
        arguments,
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and len(list(folder.glob(".betahat-*"))) < 2:
            time.sleep(0.02)
        time.sleep(0.2)
        process.send_signal(stop)
        process.stdin.close()
        assert process.wait(60) != 0
    assert not [*folder.glob(".*"), *folder.glob("out*")]


def test_output_may_not_join_its_input(folder, capfd):
    assert command("predict", "model.bh", "*.csv", "-o", "out.csv") == 1
    assert "one of the files that are read" in capfd.readouterr().err


def test_the_page_has_the_command_and_the_sampling(folder):
    assert command("analyze", "data.parquet", "y ~ x", "--no-compare") == 0
    page = (folder / "report.html").read_text("utf-8")
    assert "betahat analyze data.parquet &#x27;y ~ x&#x27; --no-compare" in page
    assert "use all 3,000 rows" in page


@pytest.mark.xdist_group("dask")
@pytest.mark.parametrize("file", ["data.parquet", "data.csv"])
def test_commands_take_a_scheduler(folder, cluster, capfd, file):
    where = ("--scheduler", cluster.scheduler_address)
    assert command("fit", file, "y ~ x + z + g", "--json", *where) == 0
    close(
        [row["std_error"] for row in json.loads(capfd.readouterr().out)["coefficients"]],
        MODEL.coefficients.std_error,
    )
    assert command("predict", "model.bh", file, "-o", "out.parquet", *where) == 0
    close(pl.read_parquet("out.parquet")["prediction"], MODEL.predict(DATA))
    assert command("correlation", file, *where) == 1


@pytest.mark.parametrize("file", ["data.csv", "data.parquet"])
def test_keys_that_the_formula_does_not_use_are_carried_through_the_parts(folder, file):
    bh.ols("y ~ x", DATA, cluster="g").save("model.bh")
    assert command("predict", "model.bh", file, "-o", "out.parquet") == 0
    assert pl.read_parquet("out.parquet")["g"].fill_null("").to_list() == DATA.g.fillna("").tolist()
