"""BLAS's limit, a container's quota, and teams of threads that lose their cores."""

import math
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import wave
from threadpoolctl import threadpool_info, threadpool_limits

import betahat as bh
from betahat.core import blas, cores, threads
from betahat.trees.boosting import blending
from betahat.trees.boosting import run as boosting_run
from betahat.trees.engine.team_size import TeamSize


def blas_threads():
    return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}


def test_the_limit_is_lifted_by_whichever_thread_ends_last():
    first, second = blas.single_threaded_blas(), blas.single_threaded_blas()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert other.submit(blas_threads).result() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert blas_threads() == {2}


def test_after_a_fit_any_thread_can_set_a_limit():
    def limited():
        with threadpool_limits(3, "blas"):
            return blas_threads()

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        bh.ridge("y ~ x + z", wave())
        assert other.submit(limited).result() == {3}


def test_a_limit_that_the_program_sets_during_a_fit_stays():
    with threadpool_limits(2, "blas"):
        with blas.single_threaded_blas():
            threadpool_limits(3, "blas")
        assert blas_threads() == {3}


def test_a_library_with_a_limit_for_each_thread_is_limited_in_each(monkeypatch):
    class Library(threading.local):
        num_threads = 8

        def set_num_threads(self, count):
            self.num_threads = count

    library = Library()
    monkeypatch.setattr(blas, "_libraries", lambda per_thread: [library] if per_thread else [])
    assert set(threads.map_ordered(lambda _: library.num_threads, range(6), 2)) == {1}
    assert library.num_threads == 8


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "300000 100000"}, 0.5),
        (
            "4:memory:/x\n1:cpu,cpuacct:/docker/1",
            {"cpu/cpu.cfs_quota_us": "150000", "cpu/cpu.cfs_period_us": "100000"},
            1.5,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
    ],
)
def test_a_containers_quota_bounds_the_threads(membership, files, quota, tmp_path, monkeypatch):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cores.cpu_quota(tmp_path) == quota
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cores, "cpu_quota", lambda: quota)
    assert threads.thread_count(None) == (64 if quota == math.inf else math.ceil(quota))


def test_without_control_groups_there_is_no_quota(tmp_path):
    assert cores.cpu_quota(tmp_path) == math.inf


@pytest.fixture
def team_of_four(monkeypatch):
    monkeypatch.setattr(blending, "thread_count", lambda n_jobs: n_jobs or 4)
    monkeypatch.setattr(blending, "_CELLS_PER_THREAD", 1)
    monkeypatch.setattr(boosting_run, "team_size", TeamSize())


OPTIONS = [{}, {"max_features": 2, "subsample": 0.7}, {"loss": "huber"}, {"loss": "absolute"}]
DATA = wave(4_000)


def predictions(**options):
    model = bh.boost("y ~ x + z + g", DATA, n_estimators=70, max_leaf_nodes=6, **options)
    return np.concatenate([model.predict(DATA), model.learning_curve["train"]])


@pytest.mark.parametrize("options", OPTIONS)
def test_a_team_changes_no_digit(options, team_of_four, monkeypatch):
    monkeypatch.setattr(boosting_run, "_LEAST_PATIENCE", math.inf)
    monkeypatch.setattr(blending, "thread_count", lambda n_jobs: n_jobs or 2)
    np.testing.assert_array_equal(predictions(**options), predictions(n_jobs=1, **options))


@pytest.mark.parametrize("options", OPTIONS)
def test_a_team_with_a_stopped_member_gives_way_to_a_smaller(options, team_of_four, monkeypatch):
    sizes = []

    def with_one_late(work, arguments):
        def member(grower, *rest):
            if grower.team["rank"] == 1:
                time.sleep(0.1)
            work(grower, *rest)

        sizes.append(len(arguments))
        threads.run_team(member, arguments)

    expected = predictions(n_jobs=1, **options)
    monkeypatch.setattr(boosting_run, "run_team", with_one_late)
    np.testing.assert_array_equal(predictions(**options), expected)
    assert sizes[:3] == [4, 2, 1]


@pytest.mark.parametrize("options", OPTIONS)
def test_rounds_that_a_team_gave_up_leave_no_trace(options, team_of_four, monkeypatch):
    def giving_up_at_the_end(work, arguments):
        threads.run_team(work, arguments)
        if len(arguments) > 1:
            raise TimeoutError

    expected = predictions(n_jobs=1, **options)
    monkeypatch.setattr(boosting_run, "_LEAST_PATIENCE", math.inf)
    monkeypatch.setattr(boosting_run, "run_team", giving_up_at_the_end)
    np.testing.assert_array_equal(predictions(n_jobs=2, **options), expected)
