"""The command that fills the cache of compiled code ahead of its first use."""

import json
import os

from betahat.cli import options
from betahat.cli.command import command
from betahat.cli.output import Outcome
from betahat.core.errors import FileError

_MOST_PROCESSES = 4  # the longest rehearsal is about a quarter of the whole


@command
@options.as_json
def compile(as_json: bool) -> Outcome:
    """Compile every model now, for an image or a shared install.

    \b
    Example:
      betahat compile
    """
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    from betahat.cli.rehearsals import REHEARSALS, cache_folder, rehearse
    from betahat.core.threads import thread_count

    with ProcessPoolExecutor(
        thread_count(_MOST_PROCESSES), multiprocessing.get_context("spawn")
    ) as pool:
        faults = [fault for faults in pool.map(rehearse, REHEARSALS) for fault in faults]
    if faults:
        raise FileError(
            f"Cannot keep the compiled code: {faults[0]}. Set NUMBA_CACHE_DIR to a folder that can"
            " be written to, now and when betahat is used."
        )
    folder = os.fspath(cache_folder())
    if as_json:
        return Outcome(json.dumps({"folder": folder}))
    return Outcome(f"Every model is compiled for this machine, under {folder}")
