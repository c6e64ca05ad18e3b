"""The page of an analysis, section by section."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from betahat.analysis.analyze import Analysis
from betahat.analysis.classes import ClassAnalysis
from betahat.analysis.next_step import Mend
from betahat.analysis.pictures import View, views_of
from betahat.core.errors import counted
from betahat.data.column import shown_values, value_text
from betahat.diagnostics.findings import Finding
from betahat.explain.predictions import has_exposure
from betahat.linear.generalized.model import GLMModel
from betahat.linear.mixed.model import MixedModel
from betahat.report.document import (
    Block,
    Facts,
    Folded,
    Gallery,
    Grid,
    Heading,
    Opening,
    Paragraph,
    Picture,
    Tiles,
    labels_in,
)
from betahat.report.glossary import GLOSSARY, HEADINGS
from betahat.report.numbers import number
from betahat.report.plots.analysis import plot_typical_effects, plot_view
from betahat.report.plots.canvas import PANEL_SIZE, panels
from betahat.report.plots.diagnostics import panels_of
from betahat.report.tables import (
    coefficient_blocks,
    description_blocks,
    effect_blocks,
    equation_blocks,
    joint_test_blocks,
    labelled_conclusions,
    leading_claims,
    retest_blocks,
)
from betahat.report.versions import versions
from betahat.report.views.analysis import remedy_blocks
from betahat.report.views.core import notes
from betahat.report.views.diagnostics import (
    finding_card,
    fragility_notes,
    influential_rows,
    robustness_grid,
    test_blocks,
    vif_blocks,
)
from betahat.report.views.generalized import family_phrase, glm_fit_facts, glm_notes
from betahat.report.views.linear import fit_facts, level_counts, model_facts, model_notes
from betahat.report.views.mixed import mixed_fit_facts, mixed_notes, variance_grid
from betahat.report.views.validation import leaderboard_blocks
from betahat.report.wording.answers import Narrator
from betahat.report.wording.phrases import listed
from betahat.report.wording.verdict import SIGNS, found_paragraphs, why_fragile

_MOST_EFFECTS, _MOST_SHAPES, _MOST_LISTED = 20, 4, 300
_MOST_REASONS = 5
_MAIN_SIZE = (4.8, 3.9)
_CLASS_CURVES = {
    "calibration": "How often each class came, against the probability that it was given",
    "roc": "The rate of true positives against that of false ones",
    "precision_recall": "Precision against recall",
}
PARTS = ("What was found", "How far to trust it", "What to do next")


def _panel(result: Any, description: str, **options: Any) -> Picture:
    return Picture(lambda: result.plot(ax=panels(1, size=PANEL_SIZE)[1][0], **options), description)


def _predictors(analysis: Analysis) -> list[str]:
    return [answer.columns[0] for answer in analysis._answers if len(answer.columns) == 1]


def title_of(analysis: Analysis) -> str:
    question, outcome = analysis._question, Narrator(analysis).outcome
    told = (name for telling in analysis._decision.told for name in telling.answer.columns)
    names = question.focus or dict.fromkeys([*told, *_predictors(analysis)])
    predictors = [question.label(name) for name in names]
    return f"How {outcome} varies with {listed(predictors, 4)}" if predictors else outcome


def _view(analysis: Analysis, view: View, size: tuple[float, float]) -> Picture:
    label, outcome = analysis._question.label, Narrator(analysis).outcome
    by = f", by {label(view.by)}" if view.by else ""
    model, caption = analysis.model, "Dots are the data."
    if has_exposure(model, view.column):
        caption = "Dots are the data, scaled to the average exposure."
    if not model.absorbed:
        caption += f" The fit is shown with its {model.level * 100:g}% interval."
    if not {*_predictors(analysis), *model.absorbed} <= set(view):
        caption += " The fit holds the other predictors equal, and the dots do not."
    description = f"A plot of {outcome} against {label(view.column)}{by}, with the fitted values"
    return Picture(functools.partial(plot_view, analysis, view, size), description, caption)


def _opening(analysis: Analysis) -> Opening:
    view = next(views_of(analysis), None)
    _, trust, advice = analysis.verdict
    sign, status = SIGNS[analysis._decision.trust]
    return Opening(
        title_of(analysis),
        f"{analysis.model.formula}, on {counted(analysis.model._sample.n_used, 'row')}",
        sign,
        status,
        list(zip(PARTS, [found_paragraphs(analysis), [trust], [advice]], strict=True)),
        view and _view(analysis, view, _MAIN_SIZE),
    )


def _check_picture(analysis: Analysis, finding: Finding) -> Picture:
    description = f"The plot for the check of {finding.check}. {finding.size}"
    return _panel(analysis.checks, description, check=finding.check)


def _cards(analysis: Analysis, status: str) -> Iterator[Block]:
    """Only the fixes that the verdict advises are unfolded, and they replace the general cure."""
    step, drawn = analysis._decision.next_step, panels_of(analysis.checks)
    advised = step.finding if isinstance(step, Mend) and step.fix else None
    for finding in (
        candidate for candidate in analysis.checks.findings if candidate.status == status
    ):
        remedy, below = analysis.fixes.get(finding.check), retest_blocks(analysis, finding)
        has_retests = bool(below)
        if remedy and finding is advised:
            below += remedy_blocks(remedy)
        elif remedy and not finding.is_deferred:
            below.append(Folded("The fixes that were tried", remedy_blocks(remedy)))
        if call := analysis._offered_calls.get(finding.check):
            below.append(Paragraph(call, "code"))
        picture = _check_picture(analysis, finding) if finding.check in drawn else None
        yield finding_card(
            finding, picture, below, is_cured=finding is advised, has_example=not has_retests
        )


def _problems(analysis: Analysis) -> list[Block]:
    cards = list(_cards(analysis, "serious"))
    return [Heading("Problems"), *cards] if cards else []


def _effects(analysis: Analysis) -> list[Block]:
    if not analysis._claims:
        return []
    question = analysis._question
    equal = ", other predictors being equal" if len(_predictors(analysis)) > 1 else ""
    introduction = f"How {Narrator(analysis).outcome} differs over each step{equal}."
    if question.randomized:
        assigned = listed(list(map(question.label, question.randomized)))
        introduction += f" Only the effect of {assigned}, assigned at random, is one of cause."
    else:
        introduction += " These are associations: they do not say what an intervention would do."
    shown = leading_claims(analysis, _MOST_EFFECTS)
    wanted = (claim for claim in shown if not question.is_control(*claim.columns))
    fragile = [claim for claim in wanted if analysis.conclusions[claim.name].is_fragile]
    fragile.sort(key=lambda claim: not claim.is_clear)
    blocks: list[Block] = [
        Heading("Effects"),
        Paragraph(introduction),
        *effect_blocks(analysis, _MOST_EFFECTS),
        *(Paragraph(why_fragile(analysis, claim)) for claim in fragile[:_MOST_REASONS]),
        *joint_test_blocks(analysis),
    ]
    drawn = [claim for claim in shown if not claim.across]
    if len(drawn) > 1:
        caption = (
            "A slope is taken over the middle half of its column, so that sizes can be compared."
            " Blue holds, amber is fragile and grey is unclear."
        )
        draw = functools.partial(plot_typical_effects, analysis, drawn)
        blocks.append(Picture(draw, "A plot of the effects in the table above", caption))
    if views := list(itertools.islice(views_of(analysis), 1, _MOST_SHAPES + 1)):
        blocks.append(Gallery([_view(analysis, view, PANEL_SIZE) for view in views]))
    conclusions = labelled_conclusions(analysis, _MOST_EFFECTS)
    evidence = robustness_grid(conclusions, _MOST_EFFECTS)
    return [
        *blocks,
        Folded(
            "How each effect was put to the test", [*evidence, *notes(fragility_notes(conclusions))]
        ),
    ]


def _checks(analysis: Analysis) -> list[Block]:
    quiet = [finding for finding in analysis.checks.findings if not finding.is_failed]
    drawn = panels_of(analysis.checks)
    pictures = [_check_picture(analysis, finding) for finding in quiet if finding.check in drawn]
    details: list[Block] = [
        Facts([(finding.check.capitalize(), finding.size) for finding in quiet])
    ]
    if pictures:
        details.append(Gallery(pictures))
    return [
        Heading("Checks"),
        *_cards(analysis, "minor"),
        Tiles([(finding.check.capitalize(), finding.status) for finding in quiet]),
        Folded("What each of these checks saw", details),
    ]


def _data(analysis: Analysis) -> list[Block]:
    columns, design = influential_rows(analysis.checks), analysis.checks._design
    rows, roles = columns.pop("row"), design.roles
    row_names = analysis.checks.influence.row_names
    places = rows if design.source_rows is None else design.source_rows.searchsorted(rows)
    names = {
        f"{name} ": list(map(value_text, shown_values(column.take(places))))
        for name, column in roles.named_columns()
        if column is not roles.weights
    }
    influential = Grid.of({"row": row_names.of(rows)} | names | columns)
    return [
        Heading("The data"),
        *description_blocks(analysis),
        Folded("The most influential rows", [influential, *notes([row_names.legend])]),
    ]


def _variances(model: MixedModel) -> list[Block]:
    pictures = [
        Picture(functools.partial(model.plot, group=name), f"The predicted effects of each {name}")
        for name in list(model.n_groups)[:_MOST_SHAPES]
    ]
    return [variance_grid(model), Folded("The groups' predicted effects", pictures)]


class _OfKind(NamedTuple):
    """What the page says of one kind of model and not of another."""

    facts: list[tuple[str, str]]
    blocks: list[Block]
    remarks: list[str]
    statistics: Facts  # for the appendix


def _of_kind(analysis: Analysis) -> _OfKind:
    model = analysis.model
    *rows, (label, errors) = model_facts(model).items
    facts = [*rows, (label, f"{errors}. {analysis.why_these_errors}")]
    if isinstance(model, MixedModel):
        statistics, remarks = mixed_fit_facts(model), [*mixed_notes(model), *model_notes(model)]
        facts += [("Groups", level_counts(model.n_groups)), *statistics.items[:2]]
        return _OfKind(facts, _variances(model), remarks, statistics)
    if isinstance(model, GLMModel):
        statistics = glm_fit_facts(model)
        family = f"{family_phrase(model)}. {analysis.why_this_family}"
        facts = [("Family", family), *facts, *statistics.items[:2]]
        return _OfKind(facts, [], glm_notes(model), statistics)
    statistics = fit_facts(model)
    r2, (name, spread) = statistics.items[:2]
    if (weights := analysis.checks._design.selection.weights) is not None:
        typical = model.stats.sigma / weights.mean() ** 0.5
        spread = f"{number(typical)} for a row of average weight"
    return _OfKind([*facts, r2, (name, spread)], [], model_notes(model), statistics)


def _fitted(analysis: Analysis) -> list[Block]:
    facts, blocks, remarks, _ = _of_kind(analysis)
    return [
        Heading("What was fitted"),
        *equation_blocks(analysis),
        Facts(facts),
        *blocks,
        *notes([*remarks, analysis.sampling]),
    ]


def prediction_section(analysis: Analysis | ClassAnalysis) -> list[Block]:
    heading = Heading("Prediction out of sample")
    if (comparison := analysis.comparison) is not None:
        blocks = [heading, *leaderboard_blocks(comparison)]
        if comparison[comparison.leader].classes and not comparison.recommends_baseline:
            pictures = [
                Picture(functools.partial(comparison.plot, kind=kind), description)
                for kind, description in _CLASS_CURVES.items()
            ]
            blocks.append(Gallery(pictures))
        return blocks
    return [heading, Paragraph(analysis.why_not_compared)] if analysis.why_not_compared else []


def _over_time(analysis: Analysis) -> list[Block]:
    blocks: list[Block] = []
    if analysis.checks.series:
        from betahat.report.views.series import verdict_grid

        blocks += [Heading("Stationarity", 3), verdict_grid(analysis.checks.series)]
    if (rolling := analysis.rolling) is not None:
        terms = [
            term.term
            for term in sorted(analysis.robustness.terms, key=lambda term: term.p_value)
            if term.term in rolling.terms
        ]
        blocks += [
            Heading("Rolling coefficients", 3),
            Gallery(
                [
                    _panel(rolling, f"The coefficient of {term} over time", term=term)
                    for term in terms[:_MOST_SHAPES]
                ]
            ),
            *notes(
                [f"Windows are {rolling._layout.description}. The 95% bands are {rolling.errors}."]
            ),
        ]
    return [Heading("Over time"), *blocks] if blocks else []


def _appendix(analysis: Analysis, above: list[Block]) -> list[Block]:
    statistics, checks = _of_kind(analysis).statistics, analysis.checks
    software = ", ".join(f"{name} {number}" for name, number in versions().items())
    folds = [
        Folded("Every coefficient", [*coefficient_blocks(analysis), statistics]),
        Folded(
            "Tests and variance inflation",
            [*test_blocks(checks), *vif_blocks(checks, _MOST_LISTED)],
        ),
        Folded(
            "How to reproduce this",
            [
                Paragraph(analysis.command, "code"),
                Facts([("Seed", str(analysis.random_state)), ("Versions", software)]),
            ],
        ),
    ]
    meanings = {
        HEADINGS.get(label, label): GLOSSARY[label]
        for label in labels_in([*above, *folds])
        if label in GLOSSARY
    }
    return [
        Heading("Appendix"),
        *folds,
        Folded("What the statistics mean", [Facts(list(meanings.items()))]),
    ]


def page_blocks(analysis: Analysis) -> list[Block]:
    blocks: list[Block] = [_opening(analysis)]
    for section in (_problems, _effects, _checks, _data, _fitted, prediction_section, _over_time):
        blocks += section(analysis)
    return [*blocks, *_appendix(analysis, blocks)]
