"""A zip file that holds a table, as data libraries hand them out."""

import io
import re
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import BinaryIO

from betahat.core.errors import FileError, abbreviate
from betahat.core.files import format_suffix

_IN_WORKBOOKS = ("[Content_Types].xml", "mimetype")
_NOT_DATA = re.compile(r"(?i)\.|metadata|read.?me|licen[cs]e|codebook")


def unzipped(
    stream: BinaryIO, suffixes: Collection[str], source: str
) -> tuple[BinaryIO, str] | None:
    """Its one table and that file's name. None for a workbook, which is a zip file too."""
    try:
        with zipfile.ZipFile(stream) as archive:
            names = archive.namelist()
            if any(name in names for name in _IN_WORKBOOKS):
                return None
            tables = [name for name in names if format_suffix(Path(name)) in suffixes]
            tables = [name for name in tables if not _NOT_DATA.match(Path(name).name)] or tables
            if len(tables) != 1:
                held = f"several tables ({abbreviate(tables)})" if tables else "no table"
                raise FileError(f"{source} holds {held}. Unzip it, and name the file to read.")
            return io.BytesIO(archive.read(tables[0])), tables[0]
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise FileError(f"{source} is damaged or locked ({error}). Export it again.") from error
    finally:
        stream.seek(0)
