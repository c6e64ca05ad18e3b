"""Numba's cache when it is damaged, and Numba's other users."""

import errno
import os
import runpy
import subprocess
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

SOURCE = "from betahat.core.jit import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"


def flipped(content):
    """One bit of the machine code, which pickle takes for any bytes."""
    place = len(content) // 5
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


@pytest.fixture
def new_run(tmp_path, monkeypatch):
    """Gives the number of cache hits of a kernel that is defined anew and called."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "doubling.py").write_text(SOURCE)

    def hits():
        double = runpy.run_path(str(tmp_path / "doubling.py"), run_name="__main__")["double"]
        assert double(21) == 42
        return sum(double.stats.cache_hits.values())

    return hits


@pytest.mark.parametrize("damage", [lambda _: b"", lambda own: own[: len(own) // 2], flipped])
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_mends_itself(suffix, damage, new_run, tmp_path):
    assert (new_run(), new_run()) == (0, 1)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert (new_run(), new_run()) == (0, 1)


def test_a_cache_that_cannot_be_written_costs_only_time(new_run, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    new_run()
    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", full)
    next(tmp_path.rglob("*.nbc")).unlink()
    assert new_run() == 0
    next(tmp_path.rglob("*.nbi")).write_bytes(b"")
    assert new_run() == 0


def test_other_peoples_generated_functions_compile(new_run):
    new_run()
    namespace = {}
    exec("def triple(x): return 3 * x", namespace)
    assert numba.njit(namespace["triple"])(2) == 6


WITHOUT_JIT = """
import importlib, pkgutil, betahat as bh
for module in pkgutil.walk_packages(bh.__path__, "betahat."):
    if module.name != "betahat.__main__":
        importlib.import_module(module.name)
data, formula = bh.example("grunfeld"), "invest ~ value + capital"
bh.ols(formula, data).check()
bh.ridge(formula, data)
for fit in (bh.tree, bh.forest, bh.boost, bh.knn, bh.lasso):
    try:
        fit(formula, data)
    except bh.BetahatError as error:
        print(error)
"""


def test_without_compiling_all_imports_and_the_rest_says_why_it_cannot_run():
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    output = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_JIT], env=environment, text=True
    )
    assert output.count("Unset NUMBA_DISABLE_JIT") == 5
