"""Files that are cut short, altered, too large or from the future."""

import io
import json
import random
import tracemalloc
import zipfile

import numpy as np
import pytest
from saved_models import FIXTURES, MODELS, answers, table

import betahat as bh
from betahat.core.errors import FileError
from betahat.storage.archive import open_archive, write_archive
from betahat.storage.migrations import format_version

CURRENT = FIXTURES / f"v{format_version()}"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.bh"


def repack(path, entries):
    with path.open("wb") as stream:
        np.savez(stream, **entries)


def forge(path, change):
    """A file with a changed header and a digest that matches it."""
    with open_archive(CURRENT / "ols.bh") as archive:
        header, arrays = archive.header, archive.arrays()
    change(header)
    write_archive(path, header, arrays)


@pytest.mark.parametrize("name", MODELS)
def test_random_damage_is_refused_or_harmless(name, path):
    rng, whole = random.Random(name), (CURRENT / f"{name}.bh").read_bytes()
    expected = answers(bh.load(CURRENT / f"{name}.bh"))
    for trial in range(100):
        damaged, at, length = bytearray(whole), rng.randrange(len(whole)), rng.randint(1, 200)
        match trial % 5:
            case 0:
                del damaged[at:]
            case 1:
                del damaged[at : at + length]
            case 2:
                damaged[at : at + length] = rng.randbytes(length)
            case _:
                damaged[at] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged)
        try:
            model = bh.load(path)
        except FileError:
            continue
        # Some bytes of a zip file, such as its time stamps, are never read.
        np.testing.assert_equal(answers(model), expected)


@pytest.mark.parametrize("name", ["ols", "forest"])
def test_an_edit_that_leaves_a_valid_archive_is_noticed(name, path):
    with np.load(CURRENT / f"{name}.bh") as stored:
        entries = dict(stored)
    repack(path, entries)
    assert bh.load(path).kind == name
    rng = random.Random(0)
    for key, array in entries.items():
        if key == "header":
            edited = np.frombuffer(array.tobytes().replace(b'"b"', b'"q"'), np.uint8)
        elif array.size:
            edited = array.copy(order="C")
            edited.reshape(-1).view(np.uint8)[rng.randrange(array.nbytes)] ^= 1
        else:
            continue
        repack(path, entries | {key: edited})
        with pytest.raises(FileError, match="altered after it was saved"):
            bh.load(path)


@pytest.mark.parametrize("change", [{"version": format_version() + 1}, {"kind": "quantile"}])
def test_a_newer_file_asks_for_an_upgrade_whatever_else_it_holds(change, path):
    header = {"format": "betahat", "version": 1, "kind": "ols", "written_by": "9.1"} | change
    repack(path, {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    with pytest.raises(FileError, match=r"saved by betahat 9\.1.*Upgrade"):
        bh.load(path)


@pytest.mark.parametrize(
    "change", [lambda m: m.update(novelty=1), lambda m: m.pop("interval_kind")]
)
def test_no_field_is_ignored_or_assumed(change, path):
    forge(path, lambda header: change(header["model"]))
    with pytest.raises(FileError, match="does not have the fields"):
        bh.load(path)


@pytest.mark.parametrize("content", [b"", b"y,x\n1,2\n", b"PK\x05\x06" + bytes(18)])
def test_another_kind_of_file_is_named_as_such(content, path):
    path.write_bytes(content)
    with pytest.raises(FileError, match="not a betahat model"):
        bh.load(path)


def test_a_file_cannot_run_code(path, capsys):
    forge(path, lambda h: h["model"]["blueprint"]["variables"][-1].update(name="print(z)"))
    with pytest.raises(bh.BetahatError, match="Unknown function"):
        bh.load(path).predict(table())
    repack(path, {"header": np.array([print], object)})
    with pytest.raises(FileError, match="not a betahat model"):
        bh.load(path)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("entry", "in_shape", "in_directory", "message"),
    [
        ("more", 2**35, 2**35, "the limit is 16,384 MB"),
        ("header", 2**29, 2**29, "the limit is 256 MB"),
        ("more", 2**30, 2**30, "more than its own size"),
        ("more", 2**30, 0, "not that of its shape"),
    ],
)
def test_a_claim_to_great_size_allocates_nothing(entry, in_shape, in_directory, message, path):
    if entry != "header":
        path.write_bytes((CURRENT / "ols.bh").read_bytes())
    described = {"descr": "|u1", "fortran_order": False, "shape": (in_shape,)}
    np.lib.format.write_array_header_1_0(start := io.BytesIO(), described)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(f"{entry}.npy", start.getvalue())
        archive.getinfo(f"{entry}.npy").file_size += in_directory
    load = bh.load
    tracemalloc.start()
    try:
        with pytest.raises(FileError, match=message):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()
