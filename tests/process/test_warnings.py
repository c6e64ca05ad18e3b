"""Our warnings are collected for one call, and nobody else's are touched."""

import threading
import warnings
from pathlib import Path

import pytest

import betahat as bh
from betahat.core.threads import run_all
from betahat.core.warning import collected_warnings, warn


def test_a_warning_points_at_the_callers_line():
    with pytest.warns(bh.BetahatWarning, match="look") as caught:
        warn("look")
    assert caught[0].filename == __file__


def test_collecting_covers_the_threads_that_share_the_work():
    with collected_warnings() as messages:
        run_all(warn, ["a", "b", "c"], n_jobs=2)
    assert sorted(messages) == ["a", "b", "c"]


def test_collecting_in_one_thread_mutes_no_other():
    inside, done = threading.Event(), threading.Event()

    def collect():
        with collected_warnings():
            inside.set()
            done.wait()

    filters = list(warnings.filters)
    thread = threading.Thread(target=collect)
    thread.start()
    try:
        inside.wait()
        assert warnings.filters == filters
        with pytest.warns(bh.BetahatWarning, match="heard"):
            warn("heard")
    finally:
        done.set()
        thread.join()


def test_only_the_command_may_touch_the_filters():
    package = Path(bh.__file__).parent
    importers = {
        file.relative_to(package).as_posix()
        for file in package.rglob("*.py")
        if "import warnings" in file.read_text(encoding="utf-8")
    }
    assert importers == {"core/warning.py", "cli/main.py", "cli/rehearsals.py"}
