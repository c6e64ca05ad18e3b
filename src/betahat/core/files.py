"""Writing a file whole or not at all, and never over the data."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from betahat.core.errors import FileError
from betahat.core.ledger import TABLE_SUFFIXES, ledger
from betahat.core.ledger import format_suffix as format_suffix

FilePath = str | os.PathLike[str]
STANDARD_STREAM = "-"


def as_path(path: FilePath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise FileError(f"A file's path is needed, not {path!r}. Pass one such as 'houses.csv'.")
    return Path(path).expanduser()


def name_alone(path: FilePath) -> str:
    """For what is passed on to others, to whom the user's folders are no business."""
    return Path(path).name or "."


def note_inputs(*paths: FilePath) -> None:
    """Files, folders or patterns that are read, and that no later write may replace or add to."""
    ledger().note_inputs(as_path(path) for path in paths if str(path) != STANDARD_STREAM)


def _target_of(path: FilePath) -> Path:
    target = as_path(path).resolve()
    if target.exists() and not target.is_file():
        raise FileError(f"Cannot write {path}: it is a folder or a device. Give a file name.")
    return target


def plan_output(path: FilePath) -> None:
    """Fail before the work, not after it."""
    if str(path) == STANDARD_STREAM:
        raise FileError("Only FILE may be -. Name a file to write, or leave the option out.")
    ledger().plan(target := _target_of(path))
    if not target.parent.is_dir():
        raise FileError(
            f"Cannot write {path}: the folder {as_path(path).parent} does not exist. Create it."
        )


@contextmanager
def atomic_write(path: FilePath, *, is_table: bool = False) -> Iterator[BinaryIO]:
    """The one way to write a file. It replaces `path` only once all of it has reached the disk."""
    target = _target_of(path)
    ledger().require_harmless(target)
    # Data that came through pandas or a lazy query is in no ledger.
    if not is_table and target.exists() and format_suffix(target) in TABLE_SUFFIXES:
        raise FileError(
            f"{path} is a table by its name, and writing would destroy it. Choose a name that ends"
            " in .bh for a model, or in .html for a page."
        )
    partial = target.with_name(f".betahat-{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, partial)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        ledger().require_harmless(target)  # a stream of rows may have found more inputs since
        partial.replace(target)
        ledger().note_written(target)
    except OSError as error:
        raise FileError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Choose a folder that exists, has room and can be written to."
        ) from error
    finally:
        if partial.exists():
            partial.unlink()
