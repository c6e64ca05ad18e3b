"""What commands print, and the guard on what they overwrite."""

import json
import sys
from pathlib import Path
from typing import Any

from betahat.core.errors import FileError


def show(result: Any, as_json: bool) -> None:
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)


def tell(message: str) -> None:
    """A remark for the person, kept out of the output that a program may be reading."""
    from betahat.report.text import printable

    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def check_destination(output: Path | None, *inputs: Path) -> None:
    """Fail before the work, not after it."""
    if output is None:
        return
    if output.exists() and any(source.exists() and output.samefile(source) for source in inputs):
        raise FileError(
            f"{output} is also an input, and writing would destroy it. Choose another name."
        )
    if not output.expanduser().resolve().parent.is_dir():
        raise FileError(
            f"Cannot write {output}: the folder {output.parent} does not exist. Create it."
        )
