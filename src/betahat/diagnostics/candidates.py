"""For each failed check, the changes that are worth trying, from the simplest up."""

import contextlib
import itertools
import operator
from collections.abc import Iterator

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError
from betahat.design.design import Design
from betahat.diagnostics.trials import Trial, Variant
from betahat.families.gaussian import LEAST_SQUARES
from betahat.formula.catalog import traits_of
from betahat.formula.grammar import parse
from betahat.formula.rewriting import rewrite
from betahat.formula.syntax import Name, constant_node
from betahat.formula.time_functions import inputs_of, reach_of
from betahat.linear.mixed.model import MixedModel
from betahat.lstsq.solve import solve

_POWERS = (-1.0, -0.5, 0.0, 0.25, 0.5, 1.0, 2.0)
_MOST_WEIGHTED_LEVELS = 8
_MOST_CROSSED, _MOST_ADDED = 20, 50  # factors searched for an interaction, and its columns
_SUPPLE_DF = 8  # of a spline for a relation that turns several times


def _is_positive(values: FloatArray) -> bool:
    return bool(values.min() > 0)


def can_take_log(design: Design) -> bool:
    """Whether the outcome is a positive column as it stands, so that its log is a new idea."""
    is_plain = isinstance(design.terms.response, Name) and not design.blueprint.offsets
    return is_plain and _is_positive(design.selection.take(design.response))


def has_own_past(design: Design) -> bool:
    """Whether an earlier value of the outcome is among the predictors."""
    response = design.terms.response
    return any(
        set(node.measured_names()) & set(response.measured_names())
        and reach_of(node) < reach_of(response)
        for node in design.terms.variables
    )


def is_in_changes(design: Design) -> bool:
    """Whether the outcome is already a change from one period to another."""
    return any(traits_of(node).is_change for node in design.terms.response.walk())


def _box_cox_power(trial: Trial, outcome: FloatArray) -> float:
    """The power of greatest likelihood. Over its geometric mean, the outcome needs no Jacobian."""
    logs = np.log(outcome) - np.log(outcome).mean()
    misfit = {}
    for power in _POWERS:
        with contextlib.suppress(DataError), np.errstate(over="ignore"):
            design = trial.design.with_outcome(np.expm1(power * logs) / power if power else logs)
            if not isinstance(trial.model, MixedModel):  # whose effects suit one outcome alone
                design = trial.model._estimating_design(design)
            misfit[power] = solve(design).rss
    return min(misfit, key=misfit.__getitem__)


def responses(trial: Trial) -> Iterator[Variant]:
    """Transforms of the outcome."""
    plan, outcome = trial.model._blueprint, trial.design.outcome_less_offset()
    if trial.model._family != LEAST_SQUARES:  # the link is its transform
        return
    if plan.offsets or not plan.has_constant or not isinstance(trial.design.terms.response, Name):
        return
    if outcome.min() < 0 or np.unique(outcome[:1000]).size <= 2:
        return
    name = plan.response

    def variant(label: str, response: str, scale: str) -> Variant:
        question = (
            f"This changes the question: effects are then {scale}, not in the units of {name}."
        )
        return Variant(label, rewrite(plan.formula, {}, response), new_question=question)

    root = variant(f"sqrt({name})", f"sqrt({name})", "on a square-root scale")
    if not _is_positive(outcome):
        yield root
        return
    yield variant(f"log({name})", f"log({name})", "percentages")
    if (power := _box_cox_power(trial, outcome)) == 0.5:
        yield root
    elif power not in (0, 1):
        response = f"I(({name}^{power:g} - 1) / {power:g})"
        yield variant(f"Box-Cox, power {power:g}", response, "on a power scale")


def log_links(trial: Trial) -> Iterator[Variant]:
    """A mean that multiplies, with a spread that grows with it, in the outcome's own units."""
    plan, outcome = trial.model._blueprint, trial.design.outcome_less_offset()
    is_plain = isinstance(trial.design.terms.response, Name) and not plan.offsets
    if trial.model._family != LEAST_SQUARES or not is_plain or outcome.min() < 0:
        return
    if plan.has_constant and np.mean((outcome - outcome.mean()) ** 3) > 0.5 * outcome.std() ** 3:
        is_count = bool((outcome % 1 == 0).all()) and outcome.min() < 100
        if _is_positive(outcome):
            yield Variant("a gamma mean", plan.formula, family="gamma")
        if is_count or not _is_positive(outcome):
            yield Variant("a Poisson mean", plan.formula, family="poisson")


def interactions(trial: Trial) -> Iterator[Variant]:
    """Among factors alone, a curve can only be an interaction. This is the strongest that is absent."""
    design, plan = trial.design, trial.design.blueprint
    if any(variable.kind != "factor" for variable in plan.variables):
        return
    present, strengths = {term.variables for term in plan.terms}, {}
    for one, other in itertools.combinations(range(min(len(plan.variables), _MOST_CROSSED)), 2):
        first, second = plan.variables[one], plan.variables[other]
        df = (len(first.levels) - 1) * (len(second.levels) - 1)
        is_open = {(one,), (other,)} <= present and (one, other) not in present
        if is_open and 0 < df <= min(_MOST_ADDED, trial.model.stats.df_resid / 2):
            codes = (design.selection.take(design.encoded.values[index]) for index in (one, other))
            cells = next(codes) * len(second.levels) + next(codes)
            sums, sizes = np.bincount(cells, trial.residuals), np.maximum(np.bincount(cells), 1)
            strengths[f"{first.name}:{second.name}"] = (np.square(sums) / sizes).sum() / df
    if term := max(strengths, key=strengths.__getitem__, default=""):
        yield Variant(f"the interaction {term}", rewrite(plan.formula, {}, added=term))


def curves(
    trial: Trial, subject: str, only_log: bool = False, is_thorough: bool = False
) -> Iterator[Variant]:
    """A curve takes the place of every smooth variable that is made from the same column alone."""
    plan = trial.model._blueprint
    node = next((node for node in plan.variable_nodes if node.text == subject), None)
    if node is None or plan.variables[plan.variable_nodes.index(node)].kind == "factor":
        return
    replaced, inner = [subject], subject
    if len(sources := inputs_of(node)) == 1:
        ((name, source),) = sources.items()
        replaced = [
            variable.name
            for variable, other in zip(plan.variables, plan.variable_nodes, strict=True)
            if variable.kind != "factor" and list(inputs_of(other)) == [name]
        ]
        inner = source.text if len(replaced) > 1 else subject
    if inner == subject and getattr(node, "function", "") == "I":
        inner = node.children[0].text
    values = trial.design.selection.take(trial.design.evaluator.numbers(node))
    shapes = []
    if replaced == [inner] and isinstance(node, Name) and _is_positive(values):
        shapes.append(f"log({inner})")
    if not only_log:
        width = sum(
            len(variable.levels) or 1 for variable in plan.variables if variable.name in replaced
        )
        shapes += [f"poly({inner}, {degree})" for degree in (2, 3) if degree > width]
        shapes.append(f"ns({inner}, {max(4, width + 2)})")
        if is_thorough and width + 2 < _SUPPLE_DF and np.unique(values).size >= 10 * _SUPPLE_DF:
            shapes.append(f"ns({inner}, {_SUPPLE_DF})")
    for shape in shapes:
        yield Variant(shape, rewrite(plan.formula, dict.fromkeys(replaced, shape)))


def curves_and_smooth(trial: Trial, subject: str, is_thorough: bool = False) -> list[Variant]:
    """A smooth finds its own flexibility, so it comes before the splines that need theirs given."""
    variants = list(curves(trial, subject, is_thorough=is_thorough))
    splines = [variant for variant in variants if traits_of(parse(variant.name)).is_spline]
    if splines and trial.design.source_rows is None:
        spline, smooth = splines[0], f"s({parse(splines[0].name).children[0].text})"
        formula = rewrite(spline.formula, {spline.name: smooth})
        other_kind = "" if trial.model.kind == "gam" else "gam"
        name = f"{smooth} in a gam" if other_kind else smooth
        variants.insert(variants.index(spline), Variant(name, formula, other_kind))
    return variants


def _weight_rules(design: Design, logs: FloatArray) -> Iterator[tuple[FloatArray, int, str]]:
    """Fits of centred log squares on one variable: the fit, its parameters, and the weights' rule."""
    for variable, stored in zip(design.blueprint.variables, design.encoded.values, strict=True):
        values, levels = design.selection.take(stored), variable.levels
        if variable.kind == "factor" and len(levels) <= _MOST_WEIGHTED_LEVELS:
            means = np.bincount(values, logs) / np.bincount(values)
            rule = f"{np.exp(-means[-1]):.2g}"
            for level, mean in zip(levels[:-1], means, strict=False):
                rule = (
                    f"ifelse(factor({variable.name}) == {constant_node(level).text},"
                    f" {np.exp(-mean):.2g}, {rule})"
                )
            yield means[values], len(levels) - 1, rule
        elif variable.kind == "number" and np.ptp(values):
            numbers = values.astype(np.float64)
            for is_log in (True, False) if _is_positive(numbers) else (False,):
                x = np.log(numbers) if is_log else numbers
                slope = float((x - x.mean()) @ logs / (x.var() * x.size))
                centred = f"({variable.name} {'+' if x.mean() < 0 else '-'} {abs(x.mean()):.6g})"
                rule = (
                    f"{variable.name}^{-slope:.2g}" if is_log else f"exp({-slope:.2g} * {centred})"
                )
                yield slope * (x - x.mean()), 1, rule


def weightings(trial: Trial) -> Iterator[Variant]:
    """Inverse variances from a log-linear model of the squared residuals, in up to three variables."""
    if trial.model._sample.roles.weights:
        return
    squares, rules = np.square(trial.influence.residuals), list[str]()
    logs = np.log(squares + 0.02 * np.median(squares) + 1e-300)
    logs -= logs.mean()
    while len(rules) < 3:
        found = (
            (fit @ fit / logs.var() - 4 * count, fit, rule)
            for fit, count, rule in _weight_rules(trial.design, logs)
        )
        gain, fit, rule = max(found, key=operator.itemgetter(0), default=(0, logs, ""))
        if gain <= 0:
            break
        logs = logs - fit
        rules.append(rule)
    if rules:
        yield Variant("weights", trial.model.formula, weights=" * ".join(rules))


def other_errors(trial: Trial, kind: str) -> Iterator[Variant]:
    if not kind:
        return
    # A panel's cosine errors have no correction.
    adjust = kind != "cosine" or trial.design.selection.units is None
    yield Variant(f"{kind} errors", trial.model.formula, errors=kind, adjust=adjust)


def dynamics(trial: Trial) -> Iterator[Variant]:
    plan = trial.model._blueprint
    if plan.offsets:
        return
    changes = {
        variable.name: f"diff({variable.name})"
        for variable in plan.variables
        if variable.kind == "number"
    }
    sources = {
        name: changes[node.text]
        for node in plan.variable_nodes
        if node.text in changes
        for name in inputs_of(node)
    }
    if not is_in_changes(trial.design):
        yield Variant(
            "differences",
            rewrite(plan.formula, changes, f"diff({plan.response})"),
            new_question=(
                "This changes the question: it relates changes from period to period, not levels."
            ),
            renamed=sources,
        )
    if has_own_past(trial.design):
        return
    gap = trial.design.timing.gap  # a more recent outcome is not yet known, or overlaps this one
    lagged = f"lag({plan.response})" if gap == 1 else f"lag({plan.response}, {gap})"
    yield Variant(
        "the lagged outcome",
        rewrite(plan.formula, {}, added=lagged),
        new_question=(
            "This changes the question: effects are then those within one period, given the last"
            " outcome."
        ),
    )


def centrings(trial: Trial) -> Iterator[Variant]:
    """Only where every part of an interaction is a term too does centring leave the fit as it is."""
    plan = trial.model._blueprint
    products = set(plan.products)
    crossed = {index for product in products if len(product) > 1 for index in product}
    is_whole = plan.has_constant and all(
        tuple(i for i in product if i != index) in products
        for product in products
        if len(product) > 1
        for index in product
    )
    changes = {
        variable.name: f"scale({variable.name}, scale = FALSE)"
        for index, variable in enumerate(plan.variables)
        if index in crossed and variable.kind == "number"
    }
    if changes and is_whole:
        yield Variant("centring", rewrite(plan.formula, changes))
