"""No write replaces an input or another output, and none is lost without an error."""

import errno
import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import wave

import betahat as bh
from betahat.cli import main


@pytest.fixture
def folder(run, tmp_path, monkeypatch):
    """With wave.csv, m.bh and parts/a.csv, as the working folder and the home."""
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    bh.ols("y ~ x", wave()).save("m.bh")
    Path("parts").mkdir()
    wave().to_csv("parts/a.csv", index=False)
    return tmp_path


def contents(folder):
    """Without matplotlib's cache of fonts, which it keeps in the home folder."""
    files = (
        file for file in folder.rglob("*") if "matplotlib" not in str(file.relative_to(folder))
    )
    return {file: file.read_bytes() for file in files if file.is_file()}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("predict", "m.bh", "wave.csv", "--output=~/wave.csv"), "also an input"),
        (("predict", "m.bh", "~/wave.csv", "-o", "parts/../wave.csv"), "also an input"),
        (("predict", "m.bh", "wave.csv", "-o", "~/m.bh"), "also an input"),
        (("predict", "m.bh", "wave.csv", "-o", "soft.csv"), "also an input"),
        (("predict", "m.bh", "soft.csv", "-o", "wave.csv"), "also an input"),
        (("predict", "m.bh", "wave.csv", "-o", "hard.csv"), "also an input"),
        (("predict", "m.bh", "parts", "-o", "parts/a.csv"), "files that are read"),
        (("predict", "m.bh", "parts", "-o", "parts/b.csv"), "files that are read"),
        (("predict", "m.bh", "p*/**/*.csv", "-o", "parts/b.csv"), "files that are read"),
        (("fit", "wave.csv", "y ~ x", "--save", "~/wave.csv"), "also an input"),
        (("forecast", "wave.csv", "e", "-o", "out", "--save", "./out"), "two outputs"),
    ],
)
def test_a_command_refuses_before_it_writes_anything(arguments, cause, run, folder):
    Path("soft.csv").symlink_to("wave.csv")
    Path("hard.csv").hardlink_to("wave.csv")
    before = contents(folder)
    code, _, error = run(*arguments)
    assert (code, cause in error, contents(folder)) == (1, True, before)


def test_what_would_not_be_read_may_be_written_beside_the_data(run, folder):
    assert run("fit", "parts", "y ~ x", "--save", "parts/model")[0] == 0
    assert run("predict", "m.bh", "w*.csv", "-o", "parts/w.csv")[0] == 0
    assert run("predict", "m.bh", "wave.csv", "-o", "parts/a.csv")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "stream", "mode"),
    [
        (("-", "-o", "wave.csv"), "stdin", "rb"),
        (("wave.csv",), "stdout", "ab"),
        (("parts", "-o", "wave.csv", "--json"), "stdout", "ab"),
    ],
)
def test_a_redirected_stream_is_one_of_the_files(arguments, stream, mode, folder):
    before = contents(folder)
    with Path("wave.csv").open(mode) as file:
        command = [sys.executable, "-m", "betahat", "predict", "m.bh", *arguments]
        ended = subprocess.run(command, **{stream: file}, stderr=subprocess.PIPE, text=True)
    assert (ended.returncode, "standard" in ended.stderr, contents(folder)) == (1, True, before)


@pytest.mark.parametrize(
    ("name", "read"),
    [("d.csv", str), ("d.txt", str), ("d", bh.read), ("d.csv", pd.read_csv)],
)
@pytest.mark.parametrize("fit", [bh.ols, lambda *given: bh.analyze(*given, compare=False)])
def test_the_library_refuses_too(fit, name, read, folder):
    wave().to_csv(name, index=False)
    before, result = contents(folder), fit("y ~ x", read(name))
    with pytest.raises(bh.BetahatError, match="would destroy it"):
        result.save(f"~/{name}")
    assert contents(folder) == before


def test_a_model_may_replace_its_own_file(folder):
    bh.load("m.bh").save("m.bh")
    bh.ols("y ~ z", "wave.csv").save("m.bh")
    assert bh.load("m.bh").formula == "y ~ z"


def test_a_page_names_its_files_without_their_folders(run, folder):
    run("analyze", folder / "wave.csv", "y ~ x", "--no-compare", f"--output={folder}/a.html")
    bh.analyze("y ~ x", folder / "wave.csv", compare=False).save("b.html")
    for page in (Path("a.html").read_text("utf-8"), Path("b.html").read_text("utf-8")):
        assert "wave.csv" in page
        assert folder.name not in page


class Disk(io.RawIOBase):
    """Unbuffered, it takes 100 bytes at a time until it is full."""

    def __init__(self, room):
        self.room, self.content = room, b""

    def writable(self):
        return True

    def write(self, data):
        if not (size := min(len(data), 100, self.room - len(self.content))):
            raise OSError(errno.ENOSPC, "No space left on device")
        self.content += data[:size]
        return size


@pytest.mark.parametrize(
    "arguments", [("predict", "m.bh", "wave.csv"), ("fit", "wave.csv", "y ~ x")]
)
def test_standard_output_is_whole_or_there_is_an_error(arguments, run, folder, monkeypatch):
    whole = run(*arguments)[1]
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(disk := Disk(10_000), "utf-8"))
    assert (run(*arguments)[0], disk.content.decode().splitlines()) == (0, whole.splitlines())
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(Disk(150), "utf-8"))
    code, _, error = run(*arguments)
    assert (code, "standard output: No space left" in error) == (1, True)


def test_windows_leaves_patterns_and_percent_signs_to_us(folder, monkeypatch, capsys):
    class Windows:
        name, environ, path = "nt", {}, main.click.core.os.path

    wave().to_csv("parts/b.csv", index=False)
    monkeypatch.setattr(main.click.core, "os", Windows)
    monkeypatch.setattr(sys, "argv", ["betahat", "fit", "parts/*.csv", "y ~ I(i %% 2)", "--json"])
    with pytest.raises(SystemExit) as ended:
        main.run()
    assert (ended.value.code, '"nobs": 80' in capsys.readouterr().out) == (0, True)


@pytest.mark.parametrize("arguments", [("--version",), ("fit", "--help")])
def test_help_that_cannot_be_written_is_one_error(arguments, run, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(Disk(0), "utf-8"))
    code, _, error = run(*arguments)
    assert (code, error.startswith("Error: Cannot write to standard output")) == (1, True)
