"""What commands print, and the guard on what they overwrite."""

import json
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from betahat.core.errors import FileError
from betahat.core.files import STANDARD_STREAM


@dataclass(frozen=True)
class Outcome:
    """What a command has to say. It is printed once the work, and its progress display, is over."""

    output: str | bytes = ""
    remarks: tuple[str, ...] = ()


def shown(result: Any, as_json: bool, *remarks: str) -> Outcome:
    return Outcome(json.dumps(result.to_dict(), indent=2) if as_json else str(result), remarks)


def emit(chunks: Iterable[bytes]) -> None:
    """Output that is too long to hold, written as it comes."""
    for chunk in chunks:
        sys.stdout.buffer.write(chunk)


def deliver(outcome: Outcome) -> None:
    if isinstance(outcome.output, bytes):
        emit([outcome.output])
    elif outcome.output:
        print(outcome.output)
    sys.stdout.flush()
    for remark in outcome.remarks:
        tell(remark)


def tell(message: str) -> None:
    """A remark for the person, kept out of the output that a program may be reading."""
    from betahat.report.text import printable

    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def _is_among(output: Path, source: Path) -> bool:
    """Whether a table written to `output` would be read as part of a folder or a pattern."""
    place, where = output.expanduser().resolve(), source.expanduser().resolve()
    if where.is_dir():
        return place.is_relative_to(where) and place.suffix not in (".html", ".bh")
    return not where.exists() and fnmatch(str(place), str(where))


def check_destination(output: Path | None, *inputs: Path) -> None:
    """Fail before the work, not after it."""
    if output is None:
        return
    if str(output) == STANDARD_STREAM:
        raise FileError("Only FILE may be -. Name a file to write, or leave the option out.")
    if output.exists() and any(source.exists() and output.samefile(source) for source in inputs):
        raise FileError(
            f"{output} is also an input, and writing would destroy it. Choose another name."
        )
    if any(_is_among(output, source) for source in inputs):
        raise FileError(
            f"{output} would become one of the files that are read. Write it somewhere else."
        )
    if not output.expanduser().resolve().parent.is_dir():
        raise FileError(
            f"Cannot write {output}: the folder {output.parent} does not exist. Create it."
        )
