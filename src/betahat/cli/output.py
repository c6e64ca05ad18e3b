"""What commands print, and the guard on what they overwrite."""

import json
import sys
from dataclasses import dataclass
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


def deliver(outcome: Outcome) -> None:
    if isinstance(outcome.output, bytes):
        sys.stdout.buffer.write(outcome.output)
    elif outcome.output:
        print(outcome.output)
    sys.stdout.flush()
    for remark in outcome.remarks:
        tell(remark)


def tell(message: str) -> None:
    """A remark for the person, kept out of the output that a program may be reading."""
    from betahat.report.text import printable

    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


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
    if not output.expanduser().resolve().parent.is_dir():
        raise FileError(
            f"Cannot write {output}: the folder {output.parent} does not exist. Create it."
        )
