"""polars' threads do not survive a fork. A worker must work or say so, and never hang."""

import subprocess
import sys

import pytest

PROGRAM = """
import multiprocessing

import betahat as bh
from betahat.data.files import example_path

path = example_path("penguins")
frame = bh.read(path)
sources = {"path": path, "lazy": frame.lazy(), "frame": frame}
bh.ols("body_mass_g ~ species + sex", path)


def fit(source):
    try:
        return bh.ols("body_mass_g ~ species + sex", sources[source]).stats.nobs
    except bh.BetahatError as error:
        return "spawn" in str(error)


with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(fit, sources).get(60))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
def test_a_forked_worker_fits_a_frame_and_refuses_a_file():
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True
    )
    assert done.stdout == "[True, True, 333]\n"
