"""What every source of parts can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from betahat.core.errors import FileError, abbreviate
from betahat.core.rows import BY_POSITION, RowNames
from betahat.data.frames import FrameKind
from betahat.data.table import Table
from betahat.data.text.case import MixedCase

T = TypeVar("T")
Work = Callable[[Table, int], T | None]
"""From a part and its number to a result, or None. It may be sent to another process."""
Merge = Callable[[T, T], T]
"""Of an earlier result and a later one. It changes neither, as a lost worker's may be needed again."""


class Source(ABC):
    """Parts come in a fixed order, and hold only the columns asked for."""

    names: tuple[str, ...]
    frames: FrameKind = "polars"
    is_distributed = False
    n_jobs: int | None = None
    row_names: RowNames = BY_POSITION
    mixed_case: MixedCase = "note"  # as in `Table`
    has_fixed_order = True

    @abstractmethod
    def reduce(self, columns: Sequence[str], work: Work[T], merge: Merge[T]) -> T | None:
        """One pass: every part's result, merged in order."""

    @abstractmethod
    def each(self, columns: Sequence[str], work: Work[T]) -> Iterator[T]:
        """The results one by one, for output as long as the data."""

    def first(self, columns: Sequence[str], work: Work[T]) -> T | None:
        """The result of the first part that has one."""
        return next(self.each(columns, work), None)

    @abstractmethod
    def whole(self, need: str) -> Table:
        """All the rows in this process. `need` says why, in case that must be refused."""

    def answering_to(self, wanted: Sequence[str]) -> "Source":
        """For files, whose columns may be spelt otherwise than the caller's."""
        return self

    def if_small(self, columns: Sequence[str]) -> Table | None:
        """All the rows, if these columns are too few to be worth streaming."""
        return None


def require_same_columns(files: Sequence[Path], columns: Sequence[Collection[str]]) -> None:
    for file, names in zip(files, columns, strict=True):
        if differing := sorted(set(names) ^ set(columns[0])):
            raise FileError(
                f"{file} and {files[0]} differ in the columns {abbreviate(differing)}. Give all the"
                " files the same ones."
            )


def merged_in_pairs(results: Iterable[T | None], merge: Merge[T]) -> T | None:
    """As a balanced tree, which keeps sums accurate and growing results cheap."""
    stack: list[tuple[int, T]] = []
    for result in results:
        if result is None:
            continue
        height = 0
        while stack and stack[-1][0] == height:
            result, height = merge(stack.pop()[1], result), height + 1
        stack.append((height, result))
    while len(stack) > 1:
        (_, later), (height, earlier) = stack.pop(), stack.pop()
        stack.append((height, merge(earlier, later)))
    return stack[0][1] if stack else None


def add(earlier: Any, later: Any) -> Any:
    """The usual merge: tuples by member, lists end to end, and numbers and arrays by their sum."""
    return tuple(map(add, earlier, later)) if type(earlier) is tuple else earlier + later
