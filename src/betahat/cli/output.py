"""What commands print, and the files that they declare."""

import json
import os
import select
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from betahat.core.errors import FileError
from betahat.core.files import note_inputs, plan_output
from betahat.core.ledger import ledger


@dataclass(frozen=True)
class Outcome:
    """What a command has to say. It is printed once the work, and its progress display, is over."""

    output: str | bytes = ""
    remarks: tuple[str, ...] = ()


def shown(result: Any, as_json: bool, *remarks: str) -> Outcome:
    return Outcome(json.dumps(result.to_dict(), indent=2) if as_json else str(result), remarks)


def emit(chunks: Iterable[bytes]) -> None:
    """Write all of each chunk as it comes. An unbuffered stream may take only a part at a time."""
    if sys.stdout is None:
        raise FileError("Cannot write to standard output: it is closed. Send it to a file.")
    for chunk in chunks:
        with writing_to_standard_output():
            rest = memoryview(chunk)
            while rest:
                if (taken := sys.stdout.buffer.write(rest)) is None:  # a full, non-blocking pipe
                    select.select([], [sys.stdout], [])
                else:
                    rest = rest[taken:]
            sys.stdout.flush()


@contextmanager
def writing_to_standard_output() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # the reader has had enough, and click ends quietly
        raise
    except OSError as error:
        with suppress(OSError):  # or Python would try again at exit, with a second message
            sys.stdout.close()
        raise FileError(
            f"Cannot write to standard output: {error.strerror or error}. What it holds is"
            " incomplete. Make room, or send it elsewhere."
        ) from error


def _encoded(text: str) -> bytes:
    """The console may lack a label's letters."""
    encoding = sys.stdout.encoding if sys.stdout else "utf-8"
    return f"{text}\n".replace("\n", os.linesep).encode(encoding, "backslashreplace")


def deliver(outcome: Outcome) -> None:
    if output := outcome.output:
        emit([output if isinstance(output, bytes) else _encoded(output)])
    for remark in outcome.remarks:
        tell(remark)


def tell(message: str) -> None:
    """A remark for the person, kept out of the output that a program may be reading."""
    from betahat.report.text import printable

    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def check_destination(output: Path | None, *inputs: Path | None) -> None:
    """Declare a command's files before its work, so that a clash costs nothing."""
    note_inputs(*filter(None, inputs))
    ledger().require_output_apart()
    if output is not None:
        plan_output(output)


def write_table(frame: Any, path: Path | None) -> None:
    from betahat.data.writing import write_frames

    if path is not None:
        write_frames([frame.fill_nan(None)], path)
