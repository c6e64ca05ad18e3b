"""The descriptive table of a paper, and with groups its balance table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import IntArray
from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError, abbreviate, counted
from betahat.core.options import strict_options, whole_number
from betahat.data.column import Column, value_text
from betahat.data.inputs import as_table
from betahat.data.table import Data, Table
from betahat.explain.balance import Balance, balance_of_levels, balance_of_numbers
from betahat.explain.description import NumberSummary, summarise_numbers
from betahat.formula.evaluate import Evaluator
from betahat.formula.syntax import name_node
from betahat.report.publishing.layout import Cell, Layout, Row, Span, decimals_for, number_cell
from betahat.report.publishing.paper_table import PaperTable
from betahat.report.publishing.term_labels import Labels

_MOST_GROUPS, _MOST_LEVELS, _MOST_NAMED_LEVELS = 25, 20, 1_000
_STATISTICS = ("mean", "sd", "min", "median", "max")
_TESTS = (
    "P-values take the rows as independent: Welch's test for numbers, and Pearson's for levels,"
    " by simulation where groups are small and skewed, or counts are small."
)


@dataclass(frozen=True)
class _Numbers:
    """A summary for each group."""

    name: str
    groups: list[NumberSummary]
    balance: Balance


@dataclass(frozen=True)
class _Levels:
    """`counts` has a line for each group."""

    name: str
    levels: list[str]
    counts: IntArray
    balance: Balance

    @property
    def shares(self) -> Any:
        totals = self.counts.sum(axis=1, keepdims=True)
        return self.counts / np.where(totals > 0, totals, np.nan)


def _levels_of(name: str, column: Column, groups: Sequence[IntArray]) -> _Levels:
    column = column.categorical()
    size = len(column.levels) + 1  # the first is for missing values
    counts = np.array([np.bincount(column.values[rows] + 1, minlength=size)[1:] for rows in groups])
    used = np.flatnonzero(counts.any(axis=0))
    levels = [column.levels[code] for code in used]
    return _Levels(name, levels, counts[:, used], balance_of_levels(counts[:, used]))


def _numbers_of(name: str, column: Column, groups: Sequence[IntArray]) -> _Numbers:
    summaries = [summarise_numbers(column.take(rows)) for rows in groups]
    balance = balance_of_numbers([column.take(rows).numbers() for rows in groups])
    if len(groups) > 1 and np.isin(column.values[~column.missing()], (0, 1)).all():
        balance = balance._replace(p_value=_levels_of(name, column, groups).balance.p_value)
    return _Numbers(name, summaries, balance)


def _usable(table: Table, name: str, most_levels: int) -> Column:
    evaluator, node = Evaluator(table, {}, None), name_node(name)
    evaluator.require_defined(node, column := evaluator.column(node))
    if column.missing().all():
        raise DataError(f"Column {name!r} has no values.")
    if (
        column.is_labelled
        and (count := np.unique(column.values[column.values >= 0]).size) > most_levels
    ):
        raise DataError(f"Column {name!r} has {count:,} levels, and the limit is {most_levels:,}.")
    return column


def _columns_of(table: Table, wanted: Any, by: str | None) -> tuple[dict[str, Column], list[str]]:
    """The columns, and why any that the user did not ask for are left out."""
    if wanted is not None:
        table.load(names := list(map(str, np.ravel(np.array(wanted, object)))))
        return {name: _usable(table, name, _MOST_NAMED_LEVELS) for name in names}, []
    table.load(names := [name for name in table.names if name != by])
    columns, reasons = {}, []
    for name in names:
        try:
            columns[name] = _usable(table, name, _MOST_LEVELS)
        except DataError as error:
            reasons.append(f"{name} is left out. {error}")
    return columns, reasons


def _groups_of(table: Table, by: str | None) -> dict[str, IntArray]:
    if by is None:
        return {"": np.arange(table.n_rows)}
    if not isinstance(by, str):
        raise OptionError(f"{option('by')} takes one column's name. To cross two, join them first.")
    column = Evaluator(table, {}, None).labels(name_node(by)).categorical()
    codes = np.unique(column.values[column.values >= 0])
    if not 2 <= codes.size <= _MOST_GROUPS:
        raise DataError(
            f"{option('by', by)} makes {counted(codes.size, 'group')}, and a table takes 2 to"
            f" {_MOST_GROUPS}. Choose another column, or cut this one into bands."
        )
    return {column.levels[code]: np.flatnonzero(column.values == code) for code in codes}


@dataclass(frozen=True)
class _Writer:
    labels: Labels
    digits: int | None
    is_grouped: bool

    def _balance(self, balance: Balance, place: int) -> list[Cell]:
        if not self.is_grouped:
            return []
        p_value = "< 0.001" if balance.p_value < 0.001 else number_cell(balance.p_value, 3)
        return [number_cell(balance.difference[place], 2), "" if place else p_value]

    def number_row(self, column: _Numbers) -> Row:
        decimals = (
            decimals_for(group.sd for group in column.groups)
            if self.digits is None
            else self.digits
        )
        first, label = column.groups[0], self.labels.of(column.name)
        if self.is_grouped:
            cells = (
                number_cell(v, decimals) for group in column.groups for v in (group.mean, group.sd)
            )
            return [label, *cells, *self._balance(column.balance, 0)]
        ends = (first.least, first.median, first.most)
        if isinstance(first.least, np.datetime64):
            return [label, number_cell(first.count), "", "", *map(value_text, ends)]
        is_whole = all(end % 1 == 0 for end in ends)
        moments = (number_cell(value, decimals) for value in (first.mean, first.sd))
        return [
            label,
            number_cell(first.count),
            *moments,
            *(number_cell(end, 0 if is_whole else decimals) for end in ends),
        ]

    def level_rows(self, column: _Levels) -> Iterator[Row]:
        heading, shares = self.labels.of_factor(column.name), column.shares
        for place, level in enumerate(column.levels):
            pairs = zip(column.counts[:, place], shares[:, place], strict=True)
            cells = (
                cell
                for count, share in pairs
                for cell in (number_cell(count), number_cell(100 * share, 1))
            )
            yield [
                self.labels.of_level(heading, level),
                *cells,
                *self._balance(column.balance, place),
            ]

    def layout(
        self, numbers: Sequence[_Numbers], levels: Sequence[_Levels], groups: Mapping[str, IntArray]
    ) -> tuple[list[list[Span]], list[list[Row]]]:
        """The headers and the sections. Levels that follow numbers have a heading of their own."""
        last = ["Std. diff.", "p"] if self.is_grouped else []
        of_numbers = (
            ["Mean", "SD"] * len(groups)
            if self.is_grouped
            else ["N", "Mean", "SD", "Min", "Median", "Max"]
        )
        of_levels = ["N", "%"] * len(groups)
        heading = ["", *map(self.labels.of, [*(of_numbers if numbers else of_levels), *last])]
        sections = [
            list(map(self.number_row, numbers)),
            [row for column in levels for row in self.level_rows(column)],
        ]
        if numbers and levels:
            sections[1].insert(0, ["", *map(self.labels.of, of_levels)])
        headers = [list(map(Span, heading))]
        if self.is_grouped:
            spans = (
                Span(f"{self.labels.of(name)} (N = {rows.size:,})", 2)
                for name, rows in groups.items()
            )
            headers.insert(0, [Span(""), *spans, Span("", 2)])
        return headers, [
            [[*row, *[""] * (len(heading) - len(row))] for row in section]
            for section in sections
            if section
        ]


def _tidy(
    numbers: Sequence[_Numbers], levels: Sequence[_Levels], groups: Sequence[str]
) -> dict[str, Any]:
    records: list[dict[str, Any]] = []
    for column in numbers:
        for group, summary in zip(groups, column.groups, strict=True):
            values = (summary.mean, summary.sd, summary.least, summary.median, summary.most)
            is_date = isinstance(summary.least, np.datetime64)
            records.append(
                {"variable": column.name, "group": group, "nobs": summary.count}
                | ({} if is_date else dict(zip(_STATISTICS, values, strict=True)))
                | {
                    "std_difference": column.balance.difference[0],
                    "p_value": column.balance.p_value,
                }
            )
    for factor in levels:
        shares = factor.shares
        records += [
            {"variable": factor.name, "level": level, "group": group}
            | {"nobs": factor.counts[line, place], "share": shares[line, place]}
            | {
                "std_difference": factor.balance.difference[place],
                "p_value": factor.balance.p_value,
            }
            for place, level in enumerate(factor.levels)
            for line, group in enumerate(groups)
        ]
    texts, floats = ["variable", "level"], [*_STATISTICS, "share"]
    if len(groups) > 1:
        texts.append("group")
        floats += ["std_difference", "p_value"]
    return {
        **{key: [record.get(key, "") for record in records] for key in texts},
        "nobs": np.array([record["nobs"] for record in records], np.int64),
        **{key: np.array([record.get(key, np.nan) for record in records], float) for key in floats},
    }


def _notes(
    columns: Mapping[str, Column], groups: Mapping[str, IntArray], by: str | None, labels: Labels
) -> Iterator[str]:
    used = np.concatenate(list(groups.values()))
    counts = {name: int(column.missing()[used].sum()) for name, column in columns.items()}
    if missing := [f"{labels.of(name)} {count:,}" for name, count in counts.items() if count]:
        yield f"Each variable uses the rows that have it. Missing: {', '.join(missing)}."
    if by is not None:
        if lacking := next(iter(columns.values())).values.size - used.size:
            yield f"Left out for lack of {labels.of(by)}: {counted(lacking, 'row')}."
        first, second, *others = map(labels.of, groups)
        gap = "the widest gap between groups" if others else f"{second} less {first}"
        yield f"Std. diff. is {gap}, in pooled SDs."
        yield _TESTS


@strict_options
def describe(
    data: Data,
    columns: str | Sequence[str] | None = None,
    *,
    by: str | None = None,
    labels: Mapping[str, str] | None = None,
    digits: int | None = None,
    title: str = "",
) -> PaperTable:
    """A descriptive table, to print or to save for a paper; with `by`, a balance table.

    Args:
        data: The table.
        columns: Those to describe. By default, all but text of more than 20 levels.
        by: A column of groups. Each gets its means and shares, beside a standardised difference
            and a test that the groups are alike.
        labels: Words for columns and levels, by name.
        digits: Decimal places of the means and SDs. By default they follow each SD.
        title: A caption.

    Examples:
        >>> import betahat as bh
        >>> print(bh.describe(bh.example("penguins"), "body_mass_g"))
                      N    Mean   SD   Min   Median   Max
        --------------------------------------------------
        body_mass_g  342  4,202  802  2,700   4,050  6,300
        --------------------------------------------------
        Each variable uses the rows that have it. Missing: body_mass_g 2.
    """
    table = as_table(data)
    words, groups = Labels(labels, table.variable_labels), _groups_of(table, by)
    chosen, remarks = _columns_of(table, columns, by)
    if dates := [name for name, column in chosen.items() if by and column.kind == "date"]:
        chosen = {name: column for name, column in chosen.items() if name not in dates}
        remarks.append(f"Dates are not compared: {abbreviate(dates)}.")
    if not chosen:
        raise DataError(" ".join(["There is no column to describe.", *remarks[:3]]))
    rows = list(groups.values())
    numbers = [_numbers_of(name, c, rows) for name, c in chosen.items() if not c.is_labelled]
    levels = [_levels_of(name, c, rows) for name, c in chosen.items() if c.is_labelled]
    digits = None if digits is None else whole_number("digits", digits, 0, 8)
    headers, sections = _Writer(words, digits, by is not None).layout(numbers, levels, groups)
    layout = Layout(str(title), headers, sections, (*_notes(chosen, groups, by, words), *remarks))
    return PaperTable(layout, _tidy(numbers, levels, list(groups)), table.frames)
