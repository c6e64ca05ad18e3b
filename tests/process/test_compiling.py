"""Numba's cache when it is damaged, and Numba's other users."""

import errno
import math
import os
import runpy
import shutil
import subprocess
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile, _CacheLocator

from betahat.core import jit, kernel_cache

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


@pytest.mark.parametrize("is_beside_the_source", [True, False])
@pytest.mark.parametrize("has_own_cache", [True, False])
def test_a_cache_is_still_read_once_it_is_read_only(
    new_run, tmp_path, monkeypatch, is_beside_the_source, has_own_cache
):
    def refuse(locator):
        if not (has_own_cache and type(locator).__name__ == "UserWideCacheLocator"):
            raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "", raising=False)
    if is_beside_the_source:
        monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    assert new_run() == 0
    os.utime(tmp_path / "doubling.py", (0, 0))  # as the layers of an image may do
    monkeypatch.setattr(_CacheLocator, "ensure_cache_path", refuse)
    assert new_run() == 1


def test_a_change_to_a_neighbouring_file_compiles_again(new_run, tmp_path):
    assert (new_run(), new_run()) == (0, 1)
    shutil.copy(tmp_path / "doubling.py", tmp_path / "neighbour.py")
    kernel_cache._digest.cache_clear()
    assert new_run() == 0


@pytest.mark.parametrize("pair", [(1, 2.5), (math.nan, 1.0), (1.0, math.nan), (0.0, -0.0)])
def test_min_and_max_are_pythons(pair):
    namespace = {}
    exec("def ends(a, b): return min(a, b), max(a, b), min(a, b, 0.5)", namespace)
    expected = tuple(map(float, namespace["ends"](*pair)))
    assert repr(jit.kernel(namespace["ends"])(*pair)) == repr(expected)


LEFT_OUT = """
import importlib, pkgutil, betahat as bh
from betahat.cli.rehearsals import REHEARSALS, rehearse
from betahat.core.kernel_cache import KernelCache
for name in REHEARSALS:
    rehearse(name)
for module in pkgutil.walk_packages(bh.__path__, "betahat."):
    if ".kernels." in module.name:
        for name, each in vars(importlib.import_module(module.name)).items():
            if isinstance(getattr(each, "_cache", None), KernelCache):
                print(name, bool(getattr(each, "signatures", None) or "_compiled" in vars(each)))
"""


def test_the_rehearsals_of_betahat_compile_leave_out_no_kernel():
    output = subprocess.check_output([sys.executable, "-c", LEFT_OUT], text=True)
    kernels = [line.split() for line in output.splitlines()]
    assert ["boost_rounds", "True"] in kernels
    assert [name for name, is_compiled in kernels if is_compiled != "True"] == []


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
