"""The result of `table` and `describe`."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from betahat.core.errors import FileError
from betahat.core.files import FilePath, as_path, atomic_write
from betahat.core.results import Result
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.report.publishing import markup
from betahat.report.publishing.layout import Layout

_OFFICE = {".docx": "word", ".xlsx": "excel"}
_MARKUP = {".tex": markup.render_latex, ".md": markup.render_markdown, ".html": markup.render_page}


def format_of(path: FilePath) -> str:
    if (suffix := as_path(path).suffix.lower()) not in _OFFICE | _MARKUP:
        raise FileError(
            f"Cannot tell the format of {path} from its name. End it in .docx, .xlsx, .tex, .md or"
            " .html."
        )
    return suffix


def _office_writer(suffix: str) -> ModuleType:
    try:
        return importlib.import_module(f"{__package__}.{_OFFICE[suffix]}")
    except ImportError as error:
        raise FileError(
            f"Writing {suffix} needs an extra. Add it with: pip install 'betahat[office]'"
        ) from error


@dataclass(frozen=True, eq=False, repr=False)
class PaperTable(Result):
    """Print it for text, or save it for a document."""

    _layout: Layout
    _columns: Mapping[str, Any]
    _frames: FrameKind

    @property
    def notes(self) -> tuple[str, ...]:
        """The sentences below the table."""
        return self._layout.notes

    @property
    def table(self) -> Frame:
        """Its numbers, not rounded, with a row for each estimate or each variable and group."""
        return make_frame(self._columns, self._frames)

    def __repr__(self) -> str:
        return markup.render_plain(self._layout)

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_markdown(self) -> str:
        """The table and its notes as Markdown."""
        return markup.render_markdown(self._layout)

    def to_latex(self) -> str:
        """A booktabs `tabular` and its notes; with a title, inside a `table`."""
        return markup.render_latex(self._layout)

    def to_html(self) -> str:
        """The table and its notes as an HTML fragment."""
        return markup.render_html(self._layout)

    def save(self, path: FilePath) -> None:
        """Write the table in the format that the name ends in: .docx, .xlsx, .tex, .md or .html.

        It replaces a workbook only if that holds an earlier table, which nobody has edited.
        """
        suffix, target = format_of(path), as_path(path)
        if suffix in _MARKUP:
            content = _MARKUP[suffix](self._layout).encode(errors="backslashreplace")
        else:
            content = _office_writer(suffix).render(self._layout)
        if suffix == ".xlsx":
            _require_no_work_lost(target, content)
        with atomic_write(path, is_table=True) as stream:
            stream.write(content)


def _require_no_work_lost(target: Path, content: bytes) -> None:
    if target.is_file() and not _office_writer(".xlsx").is_untouched(target, content):
        raise FileError(
            f"{target} holds data or edits, and writing would destroy them. Choose another name, or"
            " delete that file first."
        )
