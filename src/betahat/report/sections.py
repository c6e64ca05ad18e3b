"""The page of an analysis, section by section."""

import functools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from betahat.analysis.analyze import Analysis
from betahat.data.column import shown_values, value_text
from betahat.diagnostics.findings import Stage
from betahat.explain.contrasts import partners_of
from betahat.explain.effects import SLOPE, effects
from betahat.explain.partial_fits import partial_residuals, plottable_columns
from betahat.report.document import (
    Block,
    Facts,
    Folded,
    Gallery,
    Grid,
    Heading,
    Paragraph,
    Picture,
    labels_in,
)
from betahat.report.glossary import GLOSSARY
from betahat.report.numbers import number
from betahat.report.plots.analysis import plot_typical_effects
from betahat.report.plots.canvas import PANEL_SIZE, panels
from betahat.report.plots.diagnostics import panels_of
from betahat.report.versions import versions
from betahat.report.views.analysis import effect_grid, remedy_blocks
from betahat.report.views.core import notes
from betahat.report.views.diagnostics import (
    finding_card,
    fragility_notes,
    influential_rows,
    robustness_grid,
    test_blocks,
    vif_blocks,
)
from betahat.report.views.linear import coefficient_grid, fit_facts, model_facts, model_notes
from betahat.report.views.validation import leaderboard_blocks

_MOST_EFFECTS, _MOST_SHAPES, _MOST_GROUPS, _MOST_LISTED = 25, 4, 12, 300


def _panel(result: Any, description: str, **options: Any) -> Picture:
    return Picture(lambda: result.plot(ax=panels(1, size=PANEL_SIZE)[1][0], **options), description)


def _fitted(analysis: Analysis) -> list[Block]:
    model = analysis.model
    *rows, (label, errors) = model_facts(model).items
    r2, (name, spread) = fit_facts(model).items[:2]
    if (weights := analysis.checks.design.selection.weights) is not None:
        typical = model.stats.sigma / weights.mean() ** 0.5
        spread = f"{number(typical)} for a row of average weight"
    facts = [*rows, (label, f"{errors}. {analysis.why_these_errors}"), r2, (name, spread)]
    return [
        Heading("What was fitted"),
        Facts(facts),
        *notes([*model_notes(model), analysis.sampling]),
    ]


def _shapes(analysis: Analysis) -> Iterator[Picture]:
    """Where an average hides something: curves, and effects that depend on another column."""
    model = analysis.model
    design = analysis.checks.design
    found = analysis.effects.effects
    curved, pairs = plottable_columns(model, design), set()
    # A pair is drawn from the side with fewer contrasts, whose panel has the shorter labels.
    counts = Counter(effect.column for effect in found)
    ranks = [(effect.comparison != SLOPE, counts[effect.column]) for effect in found]
    for index in sorted(range(len(found)), key=ranks.__getitem__):
        name = found[index].column
        partners = partners_of(model, name)
        if (
            not partners
            and name in curved
            and found[index].comparison == SLOPE
            and analysis.effect_terms[index] not in model.terms
        ):
            yield _panel(partial_residuals(model, design, name), f"The fitted curve in {name}")
        for partner in partners:
            sizes = [len(design.input(column).levels) for column in (name, partner)]
            if (
                frozenset([name, partner]) not in pairs
                and max(sizes[0] - 1, 1) * max(sizes[1], 3) <= _MOST_GROUPS
            ):
                pairs.add(frozenset([name, partner]))
                if len((by_group := effects(model, name, by=partner)).effects) <= _MOST_GROUPS:
                    yield _panel(by_group, f"The effect of {name} by {partner}")


def _effects(analysis: Analysis) -> list[Block]:
    if not analysis.effects.effects:
        return []
    model, robustness = analysis.model, analysis.conclusions
    introduction = (
        f"How {model._blueprint.response} differs with one more unit of a number, or over the step"
        " or between the levels named, other predictors being equal and averaged over the rows."
        " These are associations: they do not say what an intervention would do."
    )
    shapes = [picture for picture, _ in zip(_shapes(analysis), range(_MOST_SHAPES), strict=False)]
    return [
        Heading("Effects"),
        Paragraph(introduction),
        *effect_grid(analysis, _MOST_EFFECTS),
        Picture(
            functools.partial(plot_typical_effects, analysis, _MOST_EFFECTS),
            "The effects, with their intervals",
        ),
        *([Gallery(shapes)] if shapes else []),
        Heading("Do the conclusions survive?", 3),
        *map(Paragraph, fragility_notes(robustness)),
        *robustness_grid(robustness, _MOST_EFFECTS),
    ]


def _checks(analysis: Analysis) -> Iterator[Block]:
    checks, drawn = analysis.checks, panels_of(analysis.checks)
    yield Heading("Checks")
    shown: dict[object, str] = {}
    for finding in checks.findings:
        picture = _panel(checks, f"Plot for the check of {finding.check}", check=finding.check)
        remedy, below = analysis.fixes.get(finding.check), list[Block]()
        if remedy:
            first = shown.setdefault(
                (remedy.gauge, *(fix.call for fix in remedy.fixes)), finding.check
            )
            below = (
                remedy_blocks(remedy)
                if first == finding.check
                else [Paragraph(f"The fixes tried for {first}, above, are those for this too.")]
            )
        is_cured = bool(remedy and remedy.best and remedy.best.has_p_values)
        # The general cure for uneven spread only names what the table has just tried.
        is_cured |= remedy is not None and finding.stage is Stage.SPREAD
        yield finding_card(
            finding, picture if finding.check in drawn else None, below, is_cured=is_cured
        )


def _influential(analysis: Analysis) -> list[Block]:
    columns, design = influential_rows(analysis.checks), analysis.checks.design
    rows, roles = columns.pop("row"), design.roles
    row_names = analysis.checks.influence.row_names
    places = rows if design.source_rows is None else design.source_rows.searchsorted(rows)
    names = {
        f"{name} ": list(map(value_text, shown_values(column.take(places))))
        for name, column in roles.named_columns()
        if column is not roles.weights
    }
    return [
        Heading("The most influential rows"),
        Grid.of({"row": row_names.of(rows)} | names | columns),
        *notes([row_names.legend]),
    ]


def _prediction(analysis: Analysis) -> list[Block]:
    heading = Heading("Prediction out of sample")
    if analysis.comparison is not None:
        return [heading, *leaderboard_blocks(analysis.comparison)]
    return [heading, Paragraph(analysis.why_not_compared)] if analysis.why_not_compared else []


def _over_time(analysis: Analysis) -> list[Block]:
    blocks: list[Block] = []
    if analysis.checks.series:
        from betahat.report.views.series import verdict_grid

        blocks += [Heading("Stationarity", 3), verdict_grid(analysis.checks.series)]
    if (rolling := analysis.rolling) is not None:
        terms = [
            own.term
            for own in sorted(analysis.robustness.terms, key=lambda own: own.p_value)
            if own.term in rolling.terms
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
    model, checks = analysis.model, analysis.checks
    software = ", ".join(f"{name} {number}" for name, number in versions().items())
    folds = [
        Folded("Every coefficient", [coefficient_grid(model, None), fit_facts(model)]),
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
    if len(analysis.robustness.terms) > min(len(analysis.conclusions.terms), _MOST_EFFECTS):
        folds.insert(
            1,
            Folded(
                "The robustness of more terms", robustness_grid(analysis.robustness, _MOST_LISTED)
            ),
        )
    meanings = {
        label: GLOSSARY[label] for label in labels_in([*above, *folds]) if label in GLOSSARY
    }
    return [
        Heading("Appendix"),
        *folds,
        Folded("What the statistics mean", [Facts(list(meanings.items()))]),
    ]


def page_blocks(analysis: Analysis) -> list[Block]:
    blocks: list[Block] = [
        Heading(analysis.model.formula, 1),
        *(Paragraph(text, "lead") for text in analysis.verdict),
    ]
    for section in (_fitted, _effects, _checks, _influential, _prediction, _over_time):
        blocks += section(analysis)
    return [*blocks, *_appendix(analysis, blocks)]
