"""The tables of an analysis, each effect under its one name and beside its interval."""

import itertools
import math
from dataclasses import replace

import numpy as np

from betahat.analysis.analyze import Analysis
from betahat.analysis.answers.factors import FactorAnswer
from betahat.analysis.claims import Claim, by_clarity
from betahat.data.column import value_text
from betahat.design.blueprint import Blueprint, Variable
from betahat.diagnostics.findings import Finding
from betahat.diagnostics.robustness import Retest, Robustness
from betahat.explain.description import LevelSummary, NumberSummary, describe_columns
from betahat.families.links import Identity, Logit
from betahat.formula.random_terms import has_random_terms, split_random
from betahat.report.document import Block, Grid, Paragraph
from betahat.report.numbers import degrees, number, short_p, supported
from betahat.report.views.core import notes
from betahat.report.views.smooths import smooth_blocks
from betahat.report.wording.amounts import axis_words, in_prose, sized
from betahat.report.wording.verdict import answer_name, name_of, verdict_word
from betahat.smooths.model import GAMModel
from betahat.smooths.smooth import parametric_columns, smooths_of

_MOST_RETESTED = 10
_MOST_DESCRIBED, _MOST_LEVELS, _MOST_TERMS, _MOST_TESTS = 25, 4, 24, 12


def interval_heading(analysis: Analysis, what: str = "Estimate") -> str:
    return f"{what} ({analysis.model.level * 100:g}% interval)"


def leading_claims(analysis: Analysis, most: int) -> list[Claim]:
    """In the order of the answers, with controls last; of too many, the stated and the clearest."""
    question, stated = analysis._question, analysis._decision.stated

    def is_control(claim: Claim) -> bool:
        return question.is_control(*claim.columns)

    ranked = sorted(
        analysis._claims,
        key=lambda claim: (claim not in stated, is_control(claim), by_clarity(claim)),
    )
    kept = set(ranked[:most])
    return sorted((claim for claim in analysis._claims if claim in kept), key=is_control)


def effect_blocks(analysis: Analysis, most: int) -> list[Block]:
    claims, question = leading_claims(analysis, most), analysis._question
    if not claims:
        return []

    def row(claim: Claim) -> list[str]:
        verdict = verdict_word(analysis, claim)
        if question.is_control(*claim.columns):
            verdict = "control"
        return [name_of(analysis, claim), sized(analysis, claim), short_p(claim.p_value), verdict]

    headers = ["effect", interval_heading(analysis, "Difference"), "p_value", "verdict"]
    remarks = []
    if any(claim.across for claim in claims):
        remarks.append("a:b is an interaction: how much the effect of a changes with b.")
        if isinstance(analysis.model._family.link, Logit):
            remarks.append("It is a ratio of odds ratios.")
    if any(claim.n_means > 2 for claim in claims):
        remarks.append("Pairs among three groups or more have Tukey's intervals and p-values.")
    if len(claims) < (count := len(analysis._claims)):
        remarks.append(f"These are the {len(claims)} clearest of {count:,} effects.")
    grid = Grid(headers, list(map(row, claims)), (0, 1, 3), "The effects")
    return [grid, *notes([" ".join(remarks)])]


def retest_blocks(analysis: Analysis, finding: Finding) -> list[Block]:
    """The leading effects as fitted, and under each cure of the finding."""
    found: dict[Claim, dict[str, Retest]] = {}
    for claim in leading_claims(analysis, len(analysis._claims)):
        retests = analysis.conclusions[claim.name].retests
        if cures := {
            retest.condition: retest
            for retest in retests
            if retest.finding is finding and retest.condition
        }:
            found[claim] = cures
    stated = analysis._decision.stated
    fallen = [claim for claim in found if any(retest.overturns for retest in found[claim].values())]
    ranked = sorted(found, key=lambda claim: (claim not in stated, claim not in fallen))
    shown = ranked[:_MOST_RETESTED]
    cures = {name: retest for claim in shown for name, retest in found[claim].items()}
    if not cures:
        return []
    rows = [
        [
            name_of(analysis, claim),
            sized(analysis, claim),
            *(
                sized(analysis, claim, found[claim][name]) if name in found[claim] else ""
                for name in cures
            ),
        ]
        for claim in shown
    ]
    headers = ["effect", "As fitted", *(name[0].upper() + name[1:] for name in cures)]
    return [
        Grid(headers, rows, range(len(headers)), f"The effects, allowing for {finding.check}"),
        *(Paragraph(retest.call, "code") for retest in cures.values() if retest.call),
    ]


def joint_test_blocks(analysis: Analysis) -> list[Block]:
    """For what takes several numbers to state."""
    rows = []
    for answer in analysis._answers:
        if (test := answer.test) is None or (test.df and test.df[0] == 1):
            continue
        name = answer_name(analysis, answer)
        if isinstance(answer, FactorAnswer):
            asks = f"Do the levels of {name} differ?"
        elif len(answer.columns) > 1:
            asks = f"Is there an interaction {name}?"
        else:
            asks = f"Does the curve in {name} rise or fall?"
        df = " and ".join(map(degrees, test.df))
        rows.append([asks, number(test.statistic, 3), df, short_p(test.p_value)])
    if not rows:
        return []
    return [
        Grid(
            ["Overall test", "statistic", "df", "p_value"],
            rows[:_MOST_TESTS],
            caption="Overall tests",
        )
    ]


def _levels(summary: LevelSummary) -> str:
    total, counts = sum(summary.counts.values()), list(summary.counts.items())
    if len(counts) > _MOST_LEVELS:
        counts = sorted(counts, key=lambda pair: -pair[1])[: _MOST_LEVELS - 1]
    shown = [f"{level} {count / total:.0%}" for level, count in counts]
    if others := len(summary.counts) - len(counts):
        shown.append(f"and {others:,} more")
    return ", ".join(shown)


def _numbers(summary: NumberSummary) -> str:
    ends = (summary.least, summary.median, summary.most)
    if math.isnan(summary.mean):
        least, median, most = map(value_text, ends)
        return f"{least} to {most}, median {median}"
    error = summary.sd / 2
    mean, _, _ = supported(summary.mean, summary.mean - error, summary.mean + error)
    sd, _, _ = supported(summary.sd, summary.sd - error, summary.sd + error)
    least, median, most = (
        in_prose(value) if value % 1 == 0 else supported(value, value - error, value + error)[0]
        for value in ends
    )
    return f"mean {mean} (SD {sd}), median {median}, from {least} to {most}"


def description_blocks(analysis: Analysis) -> list[Block]:
    design, labels = analysis.checks._design, analysis._question.labels
    missing = analysis.model._sample.missing
    summaries = describe_columns(design, _MOST_DESCRIBED + 1)
    rows = [
        [
            f"{labels[name]} ({name})" if name in labels else name,
            _levels(summary) if isinstance(summary, LevelSummary) else _numbers(summary),
            f"{missing.get(name, 0):,}",
        ]
        for name, summary in itertools.islice(summaries.items(), _MOST_DESCRIBED)
    ]
    remark = f"Rows: {analysis.model._sample.summary()}."
    if len(summaries) > len(rows):
        remark += f" These are the first {len(rows)} columns."
    headers = ["Column", "In the rows used", "Missing"]
    return [Grid(headers, rows, (0, 1), "The data"), *notes([remark])]


def _factor(variable: Variable, level: str) -> str:
    return f"[{variable.name} is {level}]" if variable.kind == "factor" else variable.name + level


def _factors_of_columns(plan: Blueprint) -> list[str]:
    """Each design column as a product; a dummy is a condition in square brackets."""
    columns = [""] if plan.intercept else []
    for term in plan.terms:
        variables = [plan.variables[index] for index in term.variables]
        columns += [
            " \u00d7 ".join(map(_factor, variables, levels)) for levels in plan.levels_of(term)
        ]
    return columns


def equation_blocks(analysis: Analysis) -> list[Block]:
    model, plan = analysis.model, analysis.model._blueprint
    link, estimates = model._family.link, model._coefficient_columns()["estimate"]
    left = plan.response
    if not isinstance(link, Identity):
        left = f"{link.name}({axis_words(analysis)})"
    lines: list[str] = []
    products = _factors_of_columns(plan)
    for estimate, factors in ((estimates[i], products[i]) for i in parametric_columns(plan)):
        if not math.isnan(estimate):
            plus = "+" if lines else " "
            lines.append(
                f"{'-' if estimate < 0 else plus} {number(abs(estimate), 5)} {factors}".rstrip()
            )
    if len(lines) > _MOST_TERMS:
        lines[_MOST_TERMS:] = [f"+ {len(lines) - _MOST_TERMS:,} more terms, in the appendix"]
    lines += [f"+ {smooth.name}" for smooth in smooths_of(plan)]
    lines += [f"+ {offset}" for offset in plan.offsets]
    lines += [f"+ an effect for each {name}" for name in model.absorbed]
    if has_random_terms(plan.formula):
        lines += [f"+ random effects {term.text}" for term in split_random(plan.formula)[1]]
    has_dummies = any(variable.kind == "factor" for variable in plan.variables)
    return [
        Paragraph("\n    ".join([f"{left} =", *lines]), "code"),
        *notes(
            ["A condition in square brackets is 1 where it is true, and else 0."]
            if has_dummies
            else []
        ),
        *(smooth_blocks(model) if isinstance(model, GAMModel) else ()),
    ]


def coefficient_blocks(analysis: Analysis) -> list[Block]:
    columns = analysis.model._coefficient_columns()
    keys = ("term", "estimate", "ci_low", "ci_high", "std_error", "p_value")
    rows, shown = [], parametric_columns(analysis.model._blueprint)
    for term, estimate, low, high, error, p_value in zip(
        *(np.asarray(columns[key])[shown] for key in keys), strict=True
    ):
        size = "{} ({} to {})".format(*supported(estimate, low, high))
        if np.isnan(estimate):
            size = "not estimable"
        rows.append([term, size, number(error, 3), short_p(p_value)])
    headers = ["term", interval_heading(analysis, "Coefficient"), "std_error", "p_value"]
    remark = (
        "A coefficient is per unit of its own term. Within a curve or an interaction it means little"
        " alone, so the verdict rests on the effects above."
    )
    return [Grid(headers, rows, (0, 1), "The coefficients"), *notes([remark])]


def labelled_conclusions(analysis: Analysis, most: int) -> Robustness:
    """The evidence on the leading claims, under the names that the page gives them."""
    conclusions = analysis.conclusions
    terms = tuple(
        replace(conclusions[claim.name], term=name_of(analysis, claim))
        for claim in leading_claims(analysis, most)
        if not analysis._question.is_control(*claim.columns)
    )
    return replace(conclusions, terms=terms)
