"""The files that have been read as data or written, so that no write costs the user one of them."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from betahat.core.errors import FileError

TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".parquet", ".pq", ".arrow", ".feather", ".ipc", ".jsonl", ".ndjson"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".dta", ".sav", ".sas7bdat", ".xpt"),
)
_STREAMS = {0: "read as standard input", 1: "written as standard output"}


def format_suffix(path: Path) -> str:
    """The part of the name that tells the format: .csv for data.CSV.gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@dataclass(eq=False)
class Ledger:
    """A program may save to one name again and again, but a command writes each file once."""

    is_command: bool = False
    inputs: set[Path] = field(default_factory=set)  # files, folders and patterns
    planned: list[Path] = field(default_factory=list)
    written: list[Path] = field(default_factory=list)

    def note_inputs(self, places: Iterable[Path]) -> None:
        self.inputs.update([place.absolute() for place in places])

    def note_written(self, target: Path) -> None:
        self.inputs.discard(target)  # a name that was read before it existed
        if self.is_command:
            self.written.append(target)

    def plan(self, target: Path) -> None:
        """Refuse before the work what the write would refuse after it."""
        self.require_harmless(target)
        _require_new(target, self.planned)
        self.planned.append(target)

    def require_harmless(self, target: Path) -> None:
        """`target` has its links resolved."""
        _require_new(target, self.written)
        for descriptor, use in _STREAMS.items():
            if _is_open_as(descriptor, target):
                raise FileError(
                    f"{target} is also {use}, and writing would destroy it. Choose another name."
                )
        exists = target.exists()
        for source in tuple(self.inputs):
            if exists and _is_same(target, source):
                raise FileError(
                    f"{target} is also an input, and writing would destroy it. Choose another name."
                )
            if _would_join(target, source):
                raise FileError(
                    f"{target} would become one of the files that are read from {source}. Write it"
                    " somewhere else."
                )

    def require_output_apart(self) -> None:
        """What a command prints must not be added to a file that it reads."""
        for source in self.inputs:
            if _is_open_as(1, source):
                raise FileError(f"{source} is both an input and standard output. Print elsewhere.")


def _is_same(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return first == second


def _is_open_as(descriptor: int, file: Path) -> bool:
    try:
        return file.is_file() and os.path.samestat(os.fstat(descriptor), file.stat())
    except OSError:  # the stream is closed
        return False


def _require_new(target: Path, outputs: list[Path]) -> None:
    if any(_is_same(target, output) for output in outputs):
        raise FileError(
            f"{target} is named for two outputs, and one would replace the other. Give each its"
            " own name."
        )


def _would_join(target: Path, source: Path) -> bool:
    """Whether the target would be read as a part of that folder or pattern."""
    if source.is_dir():
        return format_suffix(target) in TABLE_SUFFIXES and target.is_relative_to(source.resolve())
    if source.exists() or not set("*?[") & set(str(source)):
        return False
    pattern = source.resolve()
    if "**" in pattern.parts:  # any number of folders, or none
        return fnmatch(str(target), str(pattern).replace(f"**{os.sep}", "*"))
    return target.match(str(pattern))


_of_program = Ledger()
_current = ContextVar("ledger", default=_of_program)


def ledger() -> Ledger:
    return _current.get()


@contextlib.contextmanager
def command_ledger() -> Iterator[None]:
    token = _current.set(Ledger(is_command=True))
    try:
        yield
    finally:
        _current.reset(token)
