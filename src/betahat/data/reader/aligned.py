"""Text whose columns are set apart by spaces, as printed tables and R's write.table have them."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from betahat.data.reader.layout import (
    BadLineError,
    Row,
    count_values,
    first_data_row,
    is_value,
    is_word,
)

SPACE = " "
_QUOTED = r'"(?:[^"\\]|\\.|"")*"'
_FIELD = rf"{_QUOTED}|[^ \t\r\n]+"
_STAMP = r"\d{4}-\d\d-\d\d \d\d:\d\d[^ \t]*"
_PHRASE = r"[^ ]+(?: [^ ]+)*"  # words with single spaces between them
_RULE = re.compile(r"[ +]*[-=_]{3}[-=_ +]*$")
_JUDGED_LINES = 20
Span = tuple[int, int]


def _unquoted(field: str) -> str:
    return re.sub(r'\\"|""', '"', field[1:-1]) if re.fullmatch(_QUOTED, field) else field


def fields_of(line: str) -> list[str]:
    return [] if _RULE.match(line) else list(map(_unquoted, re.findall(_FIELD, line)))


def _is_comment(line: str) -> bool:
    return re.match(r" *#+(\s|$|[^\W\d])", line) is not None


def _first_data_line(lines: Sequence[str]) -> int | None:
    places = [n for n, line in enumerate(lines) if fields_of(line) and not _is_comment(line)]
    first = first_data_row([fields_of(lines[place]) for place in places])
    return None if first is None else places[first]


def _data_lines(lines: Sequence[str], first: int) -> list[str]:
    run = itertools.takewhile(str.strip, lines[first : first + _JUDGED_LINES])
    return [line.rstrip() for line in run if count_values(fields_of(line))]


def _width(data: Sequence[str]) -> int:
    return Counter(len(fields_of(line)) for line in data).most_common(1)[0][0]


def _starts_with_header(lines: Sequence[str]) -> bool:
    """R quotes its names, and a printed frame has lines of one length, whatever its cells hold."""
    header, *rows = [line.rstrip("\r\n") for line in lines[:_JUDGED_LINES]]
    if re.fullmatch(rf"{_QUOTED}( {_QUOTED})+", header):
        return True
    is_block = len(rows) > 1 and all(len(row) == len(header) for row in rows)
    are_names = len(fields_of(header)) > 1 and not re.search(r"[\t;|,#]", header)
    return is_block and are_names and "  " in header + "".join(rows)


def header_line(lines: Sequence[str]) -> int:
    """The line of the names, or the first of the data if no line above can be that."""
    if _starts_with_header(lines):
        return 0
    if (first := _first_data_line(lines)) is None:
        return next(place for place, line in enumerate(lines) if line.strip())
    data = _data_lines(lines, first)
    above = [place for place in reversed(range(first)) if fields_of(lines[place].lstrip("# "))]
    counts = {place: len(fields_of(lines[place].lstrip("# "))) for place in above}
    if not above:
        return first
    if _is_comment(lines[above[0]]):
        return next((place for place in above if counts[place] == _width(data)), first)
    if 2 * counts[above[0]] < min(len(fields_of(line)) for line in data):
        return first
    has_units = re.fullmatch(r"( *([(\[].*[)\]]|-))+\s*", lines[above[0]]) is not None
    return above[1] if has_units and len(above) > 1 else above[0]


def _are_delimited(lines: Sequence[str]) -> bool:
    """Whether most have a separator outside quotes, other than a decimal comma."""
    bare = (re.sub(_QUOTED, "text", line) for line in lines)
    return 2 * sum(bool(re.search(r"[\t;|]|(?<!\d),|,(?!\d)", line)) for line in bare) > len(lines)


def is_spaced(lines: Sequence[str]) -> bool:
    """Whether spaces part the columns, and not the words or the thousands of a cell."""
    if _starts_with_header(lines):
        return True
    last = [line for line in lines if line.strip() and not _is_comment(line)][-_JUDGED_LINES:]
    if _are_delimited(last) or not any(SPACE in line for line in last):
        return False
    if (first := _first_data_line(lines)) is None:
        return False
    data, place = _data_lines(lines, first), header_line(lines)
    header = re.sub(_QUOTED, "name", lines[place])
    if re.search(r"[\t;|,]", header if place < first else "".join(data)):
        return False
    if _are_delimited(data) or _width(data) < 2:
        return False
    if all("  " in line.strip() for line in data) or re.fullmatch(_QUOTED, lines[place].strip()):
        return True
    is_one_date = all(is_value(line) and re.search("[a-z]{2}", line) for line in data)
    has_lone_cell = any(len(fields_of(line)) == 1 for line in data)
    return len(fields_of(header)) > 1 and not is_one_date and not has_lone_cell


def _spans(pattern: str, line: str) -> list[Span]:
    return [found.span() for found in re.finditer(pattern, line)]


def _distance(one: Span, other: Span) -> int:
    """Negative by as much as they overlap."""
    return max(one[0], other[0]) - min(one[1], other[1])


def _by_position(header: str, data: Sequence[str]) -> tuple[list[str], list[Span]]:
    """Columns lie between the places where every line has a space."""
    filled = np.zeros(max(map(len, data)), bool)
    for line in data:
        filled[: len(line)] |= np.frombuffer(line.encode("utf-32-le"), np.uint32) != ord(SPACE)
    spans = _spans("x+", "".join(np.where(filled, "x", SPACE)))
    words: dict[Span, list[str]] = {span: [] for span in spans}
    for phrase in _spans(_PHRASE, header):
        near = [span for span in spans if _distance(span, phrase) < 0] or spans
        for word in re.compile("[^ ]+").finditer(header, *phrase):
            words[min(near, key=lambda span: _distance(span, word.span()))].append(word[0])

    return _with_whole_labels({span: SPACE.join(name) for span, name in words.items()}, data)


def _with_whole_labels(named: dict[Span, str], data: Sequence[str]) -> tuple[list[str], list[Span]]:
    """The words of labels such as New York may have their spaces below one another."""

    def cells(span: Span) -> list[str]:
        return [line[span[0] : span[1]].strip() for line in data]

    def continues(left: Span, left_name: str, span: Span, name: str) -> bool:
        if span[0] - left[1] != 1 or (left_name and name) or not any(map(is_word, cells(left))):
            return False
        are_row_names = not columns[1:] and len(set(cells(left))) == len(data)
        return not name or (any(map(is_word, cells(span))) and not are_row_names)

    names, columns = list[str](), list[Span]()
    for span, name in named.items():
        if columns and continues(columns[-1], names[-1], span, name):
            columns[-1], names[-1] = (columns[-1][0], span[1]), names[-1] or name
        else:
            names.append(name)
            columns.append(span)
    return names, columns


def _names_by_count(header: str, firsts: pl.Series, first_line: str, width: int) -> Row | None:
    """The names, if there is one for each column, or for each but that of the row names."""
    readings = [fields_of(header), re.findall(_PHRASE, header)]
    is_indented = _spans(_FIELD, header)[0][0] > _spans(_FIELD, first_line)[0][1]
    full = [names for names in readings if len(names) == width]
    short = [["", *names] for names in readings if len(names) == width - 1]
    if not firsts.is_unique().all():
        short = []
    return next(iter(short + full if is_indented else full + short), None)


def _footer_start(lines: Sequence[str], opening: Sequence[str]) -> int:
    """Prose at the end has fewer values than any row of data, and more words."""
    rows = list(map(fields_of, opening))
    fewest_values = min(map(count_values, rows))
    most_words = max(sum(map(is_word, row)) for row in rows)
    end = len(lines)
    while end > 1:
        row = fields_of(lines[end - 1])
        if row and (count_values(row) >= fewest_values or sum(map(is_word, row)) <= most_words):
            break
        end -= 1
    return end


def _cut(
    lines: pl.Series, header: str, width: int, counts: pl.Series
) -> tuple[Row, list[pl.Series]]:
    """For cells that are empty, or that have spaces in them."""
    present = lines.drop_nulls()
    names = header.split(SPACE)
    if (present.str.count_matches(SPACE) == len(names) - 1).all() and '"' not in "".join(present):
        return names, lines.str.split_exact(SPACE, len(names) - 1).struct.unnest().get_columns()
    names, spans = _by_position(header, present.to_list())
    columns = [lines.str.slice(start, stop - start).str.strip_chars() for start, stop in spans]
    if len(columns) < 2 or any(c.str.contains(r"^[-+.\d]+ +[-+.\d]+( |$)").any() for c in columns):
        row = int((counts != width).arg_max() or 0)
        count = len(fields_of(header))
        raise BadLineError(row + 1, f"has {counts[row]} fields, and the header has {count}")
    return names, columns


def spaced_cells(text: str) -> pl.DataFrame:
    """A row for each line from the header on. A remark fills only the first cell of its row."""
    header, *lines = [line.rstrip("\r") for line in text.rstrip("\n").split("\n")]
    header = re.sub("^ *#+", lambda mark: SPACE * len(mark[0]), header)
    first = _first_data_line(lines[: 2 * _JUDGED_LINES])
    opening = [] if first is None else _data_lines(lines, first)
    end = _footer_start(lines, opening) if opening else len(lines)
    body = pl.Series(lines[:end], dtype=pl.String)
    body = body.set(body.str.contains(rf"^\s*$|^ *#+(\s|$)|^{_RULE.pattern}"), None)
    if body.null_count() == len(body):
        return pl.DataFrame([[name] for name in fields_of(header)], orient="col")
    has_stamps = bool(opening) and _width(opening) > len(fields_of(header))
    fields = body.str.extract_all(f"{_STAMP}|{_FIELD}" if has_stamps else _FIELD)
    counts = fields.list.len()
    width, names = int(counts.drop_nulls().mode().max()), None  # type: ignore[arg-type]
    if (counts == width).all():
        columns = [fields.list.get(place) for place in range(width)]
        names = _names_by_count(header, columns[0].drop_nulls(), body.drop_nulls()[0], width)
    if names is None:
        names, columns = _cut(body, header, width, counts)
    footer = [line.strip() or None for line in lines[end:]]
    cells = []
    for place, (name, column) in enumerate(zip(names, columns, strict=True)):
        if column.str.starts_with('"').any():
            column = column.str.replace('^"(.*)"$', "$1").str.replace_all(r'\\"|""', '"')
        below = [None] * len(footer) if place else footer
        parts = [pl.Series([name], dtype=pl.String), column, pl.Series(below, dtype=pl.String)]
        cells.append(pl.concat(parts).alias(str(place)))
    return pl.DataFrame(cells)
