"""Writing a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from betahat.core.errors import FileError

FilePath = str | os.PathLike[str]
STANDARD_STREAM = "-"


def as_path(path: FilePath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise FileError(f"A file's path is needed, not {path!r}. Pass one such as 'houses.csv'.")
    return Path(path).expanduser()


def format_suffix(path: Path) -> str:
    """The part of the name that tells the format: .csv for data.CSV.gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def atomic_write(path: FilePath) -> Iterator[BinaryIO]:
    """A stream that replaces `path` only once all of it has reached the disk."""
    target = as_path(path).resolve()
    if target.exists() and not target.is_file():
        raise FileError(f"Cannot write {path}: it is a folder or a device. Give a file name.")
    partial = target.with_name(f".betahat-{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, partial)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except OSError as error:
        raise FileError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Choose a folder that exists, has room and can be written to."
        ) from error
    finally:
        if partial.exists():
            partial.unlink()
