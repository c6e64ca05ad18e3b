"""Several fits in one table."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from betahat.core.caller import option
from betahat.core.errors import OptionError, counted, suggest
from betahat.core.options import flag, number_in, one_of, strict_options, whole_number
from betahat.design.blueprint import INTERCEPT
from betahat.formula.grammar import parse
from betahat.report.publishing.estimates import (
    FIXED_EFFECTS,
    NUMBERS,
    STAT_LABELS,
    Estimates,
    Facts,
    Record,
    columns_of,
)
from betahat.report.publishing.layout import (
    MOST_COLUMNS,
    Cell,
    Layout,
    Row,
    Span,
    decimals_for,
    number_cell,
)
from betahat.report.publishing.paper_table import PaperTable
from betahat.report.publishing.term_labels import Labels, TermName, term_names

_BELOW = {
    "std_error": "Standard errors are in parentheses.",
    "statistic": "t statistics (z for normal tests) are in parentheses.",
    "p_value": "P-values are in parentheses.",
    "interval": "{level} confidence intervals are in brackets.",
    "none": "",
}
_STAR_LEVELS = (0.05, 0.01, 0.001)


@dataclass(frozen=True)
class _Style:
    below: str
    star_levels: tuple[float, ...]
    digits: int | None
    shows_ratios: bool

    def decimals(self, records: Sequence[Record]) -> int:
        """One number for a term's row. No estimate and its error are both written as zero."""
        if self.digits is None:
            errors = [r["std_error"] for r in records if r.get("std_error", 0) > 0]
            if self.shows_ratios:  # whose lower ends may be far smaller than their errors
                errors += [r.get("ci_low", r["estimate"]) for r in records]
            return decimals_for(errors or [r["estimate"] for r in records])
        sizes = [np.fmax(abs(r["estimate"]), r.get("std_error", 0)) for r in records]
        hidden = [size for size in sizes if 0 < size < 0.5 * 10.0**-self.digits]
        return decimals_for(hidden) if hidden else self.digits

    def cells(self, record: Record | None, decimals: int) -> tuple[Cell, Cell]:
        if record is None:
            return "", ""
        if np.isnan(record["estimate"]):
            return "not estimable", ""
        stars = sum(bool(record.get("p_value", 1) < level) for level in self.star_levels)
        estimate = number_cell(record["estimate"], decimals, stars=stars)
        return estimate, self._below(record, decimals) if "std_error" in record else ""

    def _below(self, record: Record, decimals: int) -> Cell:
        match self.below:
            case "interval":
                low, high = (number_cell(record[end], decimals) for end in ("ci_low", "ci_high"))
                return f"[{low}, {high}]"
            case "p_value" if record["p_value"] < 0.001:
                return "(< 0.001)"
            case "none":
                return ""
        decimals = {"p_value": 3, "statistic": 2}.get(self.below, decimals)
        return number_cell(record[self.below], decimals, "(", ")")


def _star_levels(stars: object) -> tuple[float, ...]:
    if isinstance(stars, bool | np.bool_):
        return _STAR_LEVELS if stars else ()
    levels = [stars] if isinstance(stars, Real) else stars
    if not (isinstance(levels, list | tuple) and 0 < len(levels) <= 3):
        raise OptionError(
            f"{option('stars')} takes True, or up to three levels such as [0.1, 0.05, 0.01]."
        )
    return tuple(sorted({number_in("stars", level, 0, 1) for level in levels}, reverse=True))


def _as_ratios(estimates: Estimates) -> Estimates:
    if not estimates.has_ratios:
        raise OptionError(
            f"The coefficients for {estimates.outcome} cannot be shown as ratios, which need a single"
            f" fit with a logit or log link. Remove {option('ratios')}."
        )
    columns = dict(estimates.columns)
    with np.errstate(over="ignore"):
        for key in columns.keys() & {"estimate", "ci_low", "ci_high"}:
            columns[key] = np.exp(columns[key])
    if "std_error" in columns:
        columns["std_error"] = columns["estimate"] * columns["std_error"]
    return replace(estimates, columns=columns)


def _names_of_terms(columns: Sequence[Estimates], labels: Labels) -> dict[str, TermName]:
    known: dict[str, TermName] = {}
    for blueprint in dict.fromkeys(column.blueprint for column in columns if column.blueprint):
        known |= term_names(blueprint, labels)
    names = {}
    for term in dict.fromkeys(term for column in columns for term in column.records):
        name = known.get(term) or TermName(
            term, frozenset({"Intercept"} if term == INTERCEPT else ())
        )
        label = labels.of(term, name.label)
        names[term] = TermName(label, name.aliases | {term, label})
    return names


def _matching(name: str, wanted: str | Sequence[str], names: Mapping[str, TermName]) -> list[str]:
    found = []
    for text in [wanted] if isinstance(wanted, str) else wanted:
        if not (terms := [term for term in names if text in names[term].aliases]):
            hint = suggest(
                str(text), (alias for term in names.values() for alias in sorted(term.aliases))
            )
            raise OptionError(f"{option(name)} names {text!r}, which is in no model. {hint}")
        found += terms
    return list(dict.fromkeys(found))


def _term_rows(
    columns: Sequence[Estimates], names: Mapping[str, TermName], style: _Style
) -> Iterator[Row]:
    """Estimates of a term that are on one scale have the same decimals."""
    scales = [(column.outcome, column.link) for column in columns]
    for term, name in names.items():
        records = [column.records.get(term) for column in columns]
        decimals = {
            scale: style.decimals(
                [r for r, own in zip(records, scales, strict=True) if r and own == scale]
            )
            for scale in set(scales)
        }
        cells = (style.cells(r, decimals[scale]) for r, scale in zip(records, scales, strict=True))
        estimates, below = zip(*cells, strict=True)
        yield [name.label, *estimates]
        if any(below):
            yield ["", *below]


def _fact_rows(facts: Sequence[Facts], labels: Labels) -> Iterator[Row]:
    """Facts of one kind stand together, and the statistics come last."""
    keys = dict.fromkeys(key for column in facts for key in column)
    kinds = [kind for kind, _ in keys if kind not in STAT_LABELS.values()]
    kinds += STAT_LABELS.values()
    for kind, subject in sorted(keys, key=lambda key: kinds.index(key[0])):
        label = labels.of_level(labels.of(kind), subject) if subject else labels.of(kind)
        absent = "No" if kind == FIXED_EFFECTS else ""
        yield [label, *(column.get((kind, subject), absent) for column in facts)]


def _headers(
    groups: Sequence[list[Estimates]], names: Sequence[str], labels: Labels
) -> list[list[Span]]:
    columns = [column for group in groups for column in group]
    outcomes = (labels.of_expression(parse(c.outcome)) if c.outcome else "" for c in columns)
    rows = [
        [Span(text, len(list(run))) for text, run in itertools.groupby(outcomes)],
        [Span(name, len(group)) for name, group in zip(names, groups, strict=True)],
        [Span(labels.of(column.part)) for column in columns],
    ]
    return [[Span(""), *row] for row in rows if any(span.text for span in row)]


def _said_of(names: Sequence[str], texts: Sequence[Sequence[str]]) -> Iterator[tuple[str, str]]:
    """Each text once, with the models that it is true of; none are named if it is true of all."""
    for text in dict.fromkeys(text for own in texts for text in own if text):
        subjects = [name for name, own in zip(names, texts, strict=True) if text in own]
        yield text, "" if len(subjects) == len(names) else ", ".join(subjects)


def _model_notes(groups: Sequence[list[Estimates]], names: Sequence[str]) -> Iterator[str]:
    for text, subjects in _said_of(names, [[c.errors for c in group] for group in groups]):
        yield f"Errors of {subjects}: {text}." if subjects else f"Errors: {text}."
    remarks = [[remark for column in group for remark in column.remarks] for group in groups]
    for own, group in zip(remarks, groups, strict=True):
        if (sample := group[0].sample) and sample is group[-1].sample and sample.n_dropped:
            own.append(f"Of {sample.n_input:,} rows, {sample.dropped_summary()}.")
    for text, subjects in _said_of(names, remarks):
        yield f"{subjects}: {text}" if subjects else text


def _cautions(columns: Sequence[Estimates]) -> Iterator[str]:
    samples = [sample for column in columns if (sample := column.sample)]
    if len({(s.n_input, s.n_used, *sorted(s.missing.items())) for s in samples}) > 1:
        yield "The models may use different rows, which alone can change the estimates."
    with_r2 = [column for column in columns if ("R-squared", "") in column.fit]
    if len({column.outcome for column in with_r2}) > 1:
        yield "R-squared cannot be compared across outcomes."
    if len({column.link for column in columns}) > 1:
        yield "The links differ, so the coefficients are on different scales."
    if any(column.blueprint and not column.blueprint.has_constant for column in with_r2):
        yield "Without an intercept, R-squared is about zero instead of the mean."


def _style_notes(style: _Style, columns: Sequence[Estimates]) -> Iterator[str]:
    levels = dict.fromkeys(f"{column.level * 100:g}%" for column in columns)
    if style.below == "interval" and len(levels) > 1:
        raise OptionError(
            f"The intervals would mix the levels {' and '.join(levels)}. Fit the models with one"
            f" {option('level')}."
        )
    if any("std_error" in column.columns for column in columns):
        yield _BELOW[style.below].format(level=next(iter(levels)))
    if style.star_levels:
        marks = (f"{'*' * count} p < {level:g}" for count, level in enumerate(style.star_levels, 1))
        yield "; ".join(marks) + "."


def _tidy(
    titles: Sequence[str], columns: Sequence[Estimates], names: Mapping[str, TermName]
) -> dict[str, Any]:
    places = [
        (title, term, column.records[term])
        for title, column in zip(titles, columns, strict=True)
        for term in names
        if term in column.records
    ]
    return {
        "model": [title for title, _, _ in places],
        "term": [term for _, term, _ in places],
        "label": [names[term].label for _, term, _ in places],
        **{key: np.array([record.get(key, np.nan) for *_, record in places]) for key in NUMBERS},
    }


def _labels_of_files(models: Sequence[object]) -> dict[str, str]:
    designs = filter(None, (getattr(model, "_design", None) for model in models))
    return {name: text for design in designs for name, text in design.table.variable_labels.items()}


@strict_options
def table(
    *models: object,
    names: Sequence[str] | None = None,
    below: str | None = None,
    stars: bool | Sequence[float] = False,
    labels: Mapping[str, str] | None = None,
    keep: str | Sequence[str] | None = None,
    drop: str | Sequence[str] = (),
    digits: int | None = None,
    ratios: bool = False,
    title: str = "",
) -> PaperTable:
    """Fits side by side, each with its own errors, to print or to save for a paper.

    Args:
        models: Any fits that have estimates. Several classes, quantiles, assets or groups get a
            column each.
        names: A heading for each model; by default, its number.
        below: What stands under each estimate: "std_error", "statistic", "p_value", "interval" or
            "none".
        stars: True for stars at 5%, 1% and 0.1%, or up to three levels of your own.
        labels: Words for columns, levels, terms and the rows at the foot, by name.
        keep: The terms to show, in this order. A column's name stands for all its own terms.
        drop: The terms to leave out. A note counts them.
        digits: Decimal places. By default there are three, unless a term's scale calls for others.
        ratios: Show odds or rate ratios, by default with their intervals.
        title: A caption.

    Examples:
        >>> import betahat as bh
        >>> model = bh.ols("bill_length_mm ~ sex", bh.example("penguins"))
        >>> print(bh.table(model, stars=True, keep="sex"))  # doctest: +ELLIPSIS
                            bill_length_mm
                                  (1)
        ----------------------------------
        Sex: male               3.758***
                               (0.564)
        ...
    """
    ratios = flag("ratios", ratios)
    below = below or ("interval" if ratios else "std_error")
    style = _Style(
        one_of("below", {"t": "statistic", "z": "statistic"}.get(below, below), list(_BELOW)),
        _star_levels(stars),
        None if digits is None else whole_number("digits", digits, 0, 8),
        ratios,
    )
    groups = [columns_of(model) for model in models or [None]]
    if ratios:
        groups = [list(map(_as_ratios, group)) for group in groups]
    columns = [column for group in groups for column in group]
    if len(columns) > MOST_COLUMNS:
        raise OptionError(
            f"The table would have more than {MOST_COLUMNS} columns, which is the limit. Give it"
            " fewer fits, or use their frames of coefficients."
        )
    if names is None:
        names = [f"({index + 1})" for index in range(len(models))]
    if not isinstance(names, list | tuple) or len(names) != len(models):
        raise OptionError(f"names must be a list with one name for each model: {len(models)} here.")
    names = list(map(str, names))

    words = Labels(labels, _labels_of_files(models))
    every = _names_of_terms(columns, words)
    dropped = set(_matching("drop", drop or (), every))
    kept = every if keep is None else _matching("keep", keep, every)
    if not (shown := {term: every[term] for term in kept if term not in dropped}):
        raise OptionError(f"No term is left to show. Change {option('keep')} or {option('drop')}.")

    sections = [
        list(_term_rows(columns, shown, style)),
        [
            *_fact_rows([c.setup for c in columns], words),
            *_fact_rows([c.fit for c in columns], words),
        ],
    ]
    notes = [
        "Estimates are ratios: the exponentials of the coefficients." if ratios else "",
        *_style_notes(style, columns),
        *_model_notes(groups, names),
        _not_shown(every, shown),
        *_cautions([group[0] for group in groups]),
    ]
    headers = _headers(groups, names, words)
    layout = Layout(str(title), headers, sections, tuple(filter(None, notes)))
    titles = [
        f"{name} {c.part}".strip() for name, group in zip(names, groups, strict=True) for c in group
    ]
    return PaperTable(
        layout, _tidy(titles, columns, shown), getattr(models[0], "_frames", "polars")
    )


def _not_shown(every: Mapping[str, TermName], shown: Mapping[str, TermName]) -> str:
    count = sum(term not in shown and term != INTERCEPT for term in every)
    return f"The models have {counted(count, 'more coefficient')}, not shown." if count else ""
