"""The front door of choosing among formulas."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.caller import option
from betahat.core.errors import DataError, FormulaError, OptionError
from betahat.core.names import names_in
from betahat.core.options import confidence_level, one_of, seed, strict_options
from betahat.core.results import Plottable
from betahat.data.frames import Frame, make_frame
from betahat.data.inputs import as_table
from betahat.data.table import Data
from betahat.design.assembly import build_design
from betahat.design.design import Design
from betahat.design.response import ANY_OUTCOME, Accepted
from betahat.design.roles import Vector
from betahat.families.categorical import CATEGORICAL_FAMILIES
from betahat.formula.terms import Terms, expand
from betahat.lstsq.size import require_width
from betahat.resampling.folds import SchemeOption
from betahat.selection.procedure import Contest, Procedure
from betahat.selection.scores import limits_for
from betahat.selection.searches import margin_of
from betahat.selection.space import Space, formula_text, term_text

CRITERIA = ("aic", "bic", "cv")
SEARCHES = ("subsets", "stepwise", "forward", "backward")
MAX_COLUMNS = 500


@dataclass(frozen=True, eq=False, repr=False)
class FormulaChoice(Plottable):
    """`best` is the fitted model of the chosen formula."""

    best: Any
    _procedure: Procedure
    _contest: Contest
    _caution: str  # why the criterion may mislead on these rows
    _margin: float  # as `margin_of` gives it

    @property
    def formula(self) -> str:
        """The chosen formula."""
        return str(self.best.formula)

    @property
    def criterion(self) -> str:
        """What chose it: "aic", "bic" or "cv"."""
        return self._procedure.criterion

    @property
    def search(self) -> str:
        """How: "subsets", "stepwise", "forward" or "backward"; or "list", for given formulas."""
        return self._procedure.search

    def _columns(self) -> dict[str, Any]:
        candidates, values, validated = self._contest
        scores, n_obs = [each.score for each in candidates], self.best._sample.n_obs
        columns = {
            "formula": [each.terms.text for each in candidates],
            "name" if self.search == "list" else "change": [each.label for each in candidates],
            "n_coefficients": np.array([score.rank for score in scores]),
            "loglik": np.array([-score.criterion(0) / 2 for score in scores]),
            "aic": np.array([score.criterion(2) for score in scores]),
            "bic": np.array([score.criterion(math.log(n_obs)) for score in scores]),
        }
        if validated is not None:
            columns |= {validated.name: validated.scores, "std_error": validated.std_errors}
        best = values[self._contest.winner]
        delta = np.subtract(values, best, out=np.zeros(values.size), where=values != best)
        return columns | {"delta": delta, "chosen": np.arange(values.size) == self._contest.winner}

    @property
    def table(self) -> Frame:
        """A row for each listed formula, each step, or the best formula of each size.

        The columns are formula, name or change, n_coefficients, loglik, aic and bic; any validated
        score with its std_error; delta, the criterion's excess over the least; and chosen.
        """
        return make_frame(self._columns(), self.best._frames)


def _named(formulas: object) -> dict[str, str]:
    if isinstance(formulas, list | tuple) and all(isinstance(each, str) for each in formulas):
        formulas = dict(zip(formulas, formulas, strict=True))
    if not isinstance(formulas, Mapping) or not all(isinstance(f, str) for f in formulas.values()):
        raise FormulaError(
            "select takes one largest formula as text, or a list or dict of formulas. They come"
            " first, and the data second."
        )
    if len(formulas) < 2:
        raise FormulaError(
            "A list needs two formulas or more to choose among. To search the terms of one, pass"
            " it as text."
        )
    return {str(name): formula for name, formula in formulas.items()}


def _listed(formulas: dict[str, str], first: Design) -> tuple[dict[str, Terms], str]:
    """Each formula's terms, and one formula with the variables of them all."""
    names, reserved, model = first.table.names, first.roles.names.columns, first.terms
    listed = {name: expand(formula, names, reserved) for name, formula in formulas.items()}
    for terms in listed.values():
        if (terms.response, terms.offsets) != (model.response, model.offsets):
            raise FormulaError(
                f"{terms.text} must have the outcome and offsets of {model.text}, or their scores"
                " would not compare. Change it."
            )
    variables = dict.fromkeys(node for terms in listed.values() for node in terms.variables)
    every = [term_text([node]) for node in variables]
    return listed, formula_text(replace(model, intercept=True), every)


def _search_for(search: str | None, space: Space, design: Design, kind: str) -> str:
    require_width(design, MAX_COLUMNS)
    count, plan = len(space.free), design.blueprint
    if not count:
        raise FormulaError(
            f"{plan.formula} has no term to choose. Give the largest formula, with terms beyond any"
            f" in {option('keep')}."
        )
    _, usual, most = limits_for(kind, design)
    is_saturated = plan.width >= design.n_obs - 1
    if search is None:
        return "forward" if is_saturated else "subsets" if count <= usual else "stepwise"
    search = one_of("search", search, SEARCHES)
    if is_saturated and search != "forward":
        raise DataError(
            f"This search starts from all {plan.width:,} coefficients, and {design.n_obs:,} rows"
            f" are too few for them. Use {option('search', 'forward')}, or lasso."
        )
    if search == "subsets" and count > most:
        raise OptionError(
            f"Best subsets of this model takes {most} terms to choose among, and there are"
            f" {count:,}. Use {option('search', 'stepwise')}, fix some with {option('keep')}, or"
            " use lasso."
        )
    return search


def _doubt(design: Design, null: Any) -> str:
    """What makes a likelihood a poor guide on these rows; empty if nothing does."""
    if design.selection.is_dependent:
        return "the rows are not independent"
    if 2 * design.blueprint.width > design.n_obs:
        return "there are under two rows for each coefficient"
    if null.kind == "ols":
        return ""
    if math.isnan(null.stats.loglik):
        return "this outcome has no likelihood"
    if design.role_names.weights:
        return "the weights scale the likelihood"
    if null.family in ("poisson", "binomial") and not null._classifies:
        return f"counts often vary more than the {null.family} family allows"
    return ""


def _criterion_for(criterion: str | None, cv: SchemeOption, null: Any, doubt: str) -> str:
    if criterion is None:
        return "cv" if doubt or cv is not None else "bic"
    criterion = one_of("criterion", criterion, CRITERIA)
    if criterion != "cv" and cv is not None:
        raise OptionError(
            f"{option('cv')} sets the folds of {option('criterion', 'cv')}. Remove either."
        )
    if criterion != "cv" and math.isnan(null.stats.loglik):
        raise OptionError(
            f"The {null.family} family gives this outcome no likelihood, and so no"
            f" {criterion.upper()}. Use {option('criterion', 'cv')}."
        )
    return criterion


@strict_options
def select(
    formulas: str | Sequence[str] | Mapping[str, str],
    data: Data,
    *,
    criterion: str | None = None,
    search: str | None = None,
    keep: str | Sequence[str] | None = None,
    cv: SchemeOption = None,
    family: str | None = None,
    link: str | None = None,
    theta: float | None = None,
    power: float | None = None,
    weights: Vector = None,
    frequency_weights: Vector = None,
    errors: str | None = None,
    lags: int | None = None,
    cluster: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    horizon: int | None = None,
    level: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> FormulaChoice:
    """Choose among formulas, or among the terms of one, by AIC, BIC or validation.

    All are fitted to the rows that have every variable. The chosen model's p-values are too small,
    as they do not allow for the choice. The options that are not described are those of `glm`.

    Args:
        formulas: A list or dict of formulas; or the largest formula, whose terms come and go whole.
            An interaction comes only with its parts.
        criterion: "aic", "bic" or "cv". The default is BIC where the likelihood can be trusted,
            and otherwise validation, which repeats any search inside each fold.
        search: "subsets" for the best of all, among up to 40 terms or 15 of a GLM; "forward";
            "backward"; or "stepwise", which goes both ways from the largest formula.
            The default is "subsets" up to 25 terms or 10 of a GLM, and then "stepwise".
        keep: Terms that every formula of a search must have.
        cv: The folds, as in `betahat.cross_validate`; 10 by default. They keep clusters whole, and
            walk forward with `time`.
        family: As for `glm`. Without one, labels and booleans are classes, and numbers are fitted
            by least squares.

    Examples:
        >>> import betahat as bh
        >>> largest = "bill_depth_mm ~ species * sex + island + year"
        >>> bh.select(largest, bh.example("penguins")).formula
        'bill_depth_mm ~ species + sex'
    """
    roles = {"weights": weights, "cluster": cluster, "time": time, "unit": unit, "horizon": horizon}
    of_classes = isinstance(family, str) and family.lower() in CATEGORICAL_FAMILIES
    outcomes: Accepted = ("labels", "successes") if of_classes else ANY_OUTCOME
    options: dict[str, Any] = {**roles, "n_jobs": n_jobs, "outcomes": outcomes}
    options["frequency_weights"] = frequency_weights
    listed: dict[str, Terms] = {}
    if not isinstance(formulas, str):
        named, data = _named(formulas), as_table(data)
        if search is not None or keep is not None:
            raise OptionError(
                f"{option('search')} and {option('keep')} apply to one largest formula, and"
                " several were given. Remove them."
            )
        listed, formulas = _listed(named, build_design(next(iter(named.values())), data, **options))
    design = build_design(formulas, data, **options)
    given = {"family": family, "link": link, "theta": theta, "power": power}
    given = {name: value for name, value in given.items() if value is not None}
    outcome = design.blueprint.outcome
    is_number = outcome.kind == "number" and not outcome.classes
    kind = "ols" if given == {"family": "gaussian"} or (is_number and not given) else "glm"
    space = Space(design.terms, names_in("keep", keep))
    procedure = Procedure(
        space,
        listed,
        "list" if listed else _search_for(search, space, design, kind),
        "",
        kind,
        {} if kind == "ols" else given,
        {"errors": errors, "lags": lags, "level": confidence_level(level)},
        cv,
        seed(random_state),
    )
    # A fit with no terms refuses bad options before the search, and shows what the family is.
    empty = Space(replace(design.terms, intercept=True)).terms(frozenset())
    null = procedure.fit(empty, design, **procedure.error_options)
    doubt = _doubt(design, null)
    procedure = replace(procedure, criterion=_criterion_for(criterion, cv, null, doubt))
    contest = procedure.contest(design)
    margin = margin_of(limits_for(kind, design), space)
    return FormulaChoice(procedure.chosen(contest, design), procedure, contest, doubt, margin)
