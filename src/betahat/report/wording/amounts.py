"""A claim's size as a person would say it: in units, percent, percentage points or as a ratio."""

import enum
import math
from dataclasses import dataclass

import numpy as np

from betahat.analysis.analyze import Analysis
from betahat.analysis.claims import Claim
from betahat.core.errors import BetahatError
from betahat.data.column import label_of, value_text
from betahat.diagnostics.robustness import Retest
from betahat.explain.effects import SLOPE
from betahat.families.links import Log, Logit, ProbabilityLink
from betahat.formula.grammar import parse
from betahat.formula.syntax import Call, Constant, Name, Operation
from betahat.model.original_units import BackTransform
from betahat.report.numbers import UNDEFINED, rounded, supported

DAYS_IN_A_YEAR = 365.25
LARGEST_LOG = 10  # past it, a ratio is no easier to read than its log
_NARROW_SPAN, _SMALLEST_QUOTED = 0.25, 0.05
_TIMES_FROM = math.log(3)  # "3 times" reads better than "200% higher"


class Form(enum.Enum):
    UNITS = enum.auto()
    POINTS = enum.auto()
    PERCENT = enum.auto()
    TIMES = enum.auto()
    RATIO = enum.auto()  # under a log or logit link; `Amount.ratio_name` says of what


@dataclass(frozen=True)
class Amount:
    """An estimate and its interval over the claim's step: logs, where the form is relative."""

    figures: tuple[float, float, float]
    form: Form
    outcome: str
    ratio_name: str = ""
    noun: str = ""  # `outcome` without its article, if it has one

    @property
    def is_up(self) -> bool:
        return self.figures[0] > 0

    def _texts(self, sign: int = 1) -> tuple[str, str, str]:
        figures, unit = np.array(self.figures), ""
        if self.form in (Form.TIMES, Form.RATIO):
            return supported(*np.exp(figures))
        if self.form is Form.PERCENT:
            figures, unit = 100 * np.expm1(figures), "%"
        elif self.form is Form.POINTS:
            figures = 100 * np.clip(figures, -1, 1)  # the delta method knows no bounds
        middle, *ends = figures * sign
        size, low, high = (text + unit for text in supported(middle, *ends[::sign]))
        return size, low, high

    @property
    def cell(self) -> str:
        """Signed, with its interval."""
        if math.isnan(self.figures[0]):
            return UNDEFINED
        middle, low, high = self._texts()
        middle += {Form.POINTS: " points", Form.TIMES: " times", Form.RATIO: " times"}.get(
            self.form, ""
        )
        return middle if math.isnan(self.figures[1]) else f"{middle} ({low} to {high})"

    @property
    def plain(self) -> str:
        """Signed, with its interval, and no word for its unit."""
        return "{} ({} to {})".format(*self._texts())

    @property
    def inline(self) -> str:
        """Signed, with its interval, for a place within brackets."""
        middle, low, high = self._texts()
        unit = {Form.POINTS: " percentage points", Form.TIMES: " times"}.get(self.form, "")
        return f"{self.ratio_name} {middle}{unit}, from {low} to {high}".strip()

    @property
    def size(self) -> str:
        """Without its sign."""
        if self.form is Form.RATIO:
            return Amount(self.figures, Form.PERCENT, self.outcome).size
        size = self._texts(1 if self.is_up else -1)[0]
        if self.form is Form.TIMES:
            return f"a factor of {size}"
        return f"{size} percentage points" if self.form is Form.POINTS else size

    @property
    def interval(self) -> str:
        """That of `size`, in brackets."""
        middle, low, high = self._texts(1 if self.is_up else -1)
        if self.form is Form.RATIO:
            return f"({self.ratio_name} {middle}, from {low} to {high})"
        return f"({low} to {high})"

    @property
    def more_or_less(self) -> str:
        """As in "3 more in y" and "a 20% lower rate of y". `ending` completes it."""
        direction = "higher" if self.is_up else "lower"
        if self.form is Form.TIMES or (self.form is Form.RATIO and self.figures[0] > _TIMES_FROM):
            return f"{self._texts()[0]} times the {self.noun or self.outcome}"
        if self.form is Form.RATIO:
            return f"a {self.size} {direction} {self.noun}"
        if self.form is Form.POINTS:
            return f"a {direction} {self.noun}"
        return f"{self.size} {'more' if self.is_up else 'less'} in {self.outcome}"

    @property
    def ending(self) -> str:
        if self.form is Form.POINTS:
            return f", by {self.size} {self.interval}"
        return f" {self.interval}"


def _outcome_name(analysis: Analysis) -> str:
    label, response = analysis._question.label, analysis.model._blueprint.response
    if (name := label(response)) != response:
        return name
    if inverse := log_outcome(analysis):
        return f"{inverse.function}({label(inverse.argument)})"
    node = parse(response)
    if isinstance(node, Call) and node.function == "I":
        node = node.children[0]
    match node:
        case Name():
            return label(node.name)
        case Operation(operator="==", children=(Name() as column, Constant() as value)):
            return f"{label(column.name)} is {label_of(value.value)}"
    return node.text


def outcome_noun(analysis: Analysis) -> str:
    """What a link makes of the outcome, without an article: "rate of y". Empty if it is y itself."""
    model, name = analysis.model, _outcome_name(analysis)
    plan, link = model._blueprint, model._family.link
    if isinstance(link, Log):
        return f"rate of {name}" if _is_rate(analysis) else f"mean of {name}"
    if not isinstance(link, ProbabilityLink):
        return ""
    node = parse(plan.response)
    if plan.outcome.kind == "successes":
        return f"share of {analysis._question.label(node.children[0].text)}"
    if plan.outcome.classes:
        is_condition = plan.outcome.kind == "number" and not isinstance(node, Name)
        return (
            f"chance that {name}"
            if is_condition
            else f"chance that {name} is {plan.outcome.classes[-1]}"
        )
    is_binary = np.isin(analysis.checks._design.observed(slice(None)), (0, 1)).all()
    return f"chance that {name} is 1" if is_binary else f"mean of {name}"


def _is_rate(analysis: Analysis) -> bool:
    model = analysis.model
    return model._family.outcome_kind == "count" or bool(model._blueprint.offsets)


def outcome_words(analysis: Analysis) -> str:
    """What the model predicts."""
    noun = outcome_noun(analysis)
    return f"the {noun}" if noun else _outcome_name(analysis)


def axis_words(analysis: Analysis) -> str:
    """What a plot of the rows and their predictions shows."""
    is_chance = isinstance(analysis.model._family.link, ProbabilityLink)
    return outcome_noun(analysis) if is_chance else _outcome_name(analysis)


def log_outcome(analysis: Analysis) -> BackTransform | None:
    try:
        inverse = BackTransform.of(analysis.model._blueprint.response)
    except BetahatError:
        return None
    return inverse if inverse.log_rate else None


def step_size(analysis: Analysis, claim: Claim) -> float:
    """How many units a slope is quoted for: one, unless that is far from the column's spread."""
    effect, steps = claim.effect, analysis.steps
    if effect.comparison != SLOPE:
        return 1.0
    if effect.column in analysis.model._blueprint.date_columns and effect.span > DAYS_IN_A_YEAR:
        return DAYS_IN_A_YEAR
    place = [step_effect.column for step_effect in steps.effects].index(effect.column)
    per_unit = np.fmax(*(abs(steps.inference[key][place]) for key in ("estimate", "std_error")))
    is_relative = log_outcome(analysis) or isinstance(analysis.model._family.link, Log)
    if is_relative:
        per_unit *= 100
    if effect.span >= _NARROW_SPAN and per_unit >= _SMALLEST_QUOTED:
        return 1.0
    return 1.0 if _NARROW_SPAN <= effect.span < 1 else 10.0 ** math.floor(math.log10(effect.span))


def step_words(analysis: Analysis, claim: Claim) -> str:
    """A slope's step, as in "each extra unit"."""
    size = step_size(analysis, claim)
    if claim.effect.column in analysis.model._blueprint.date_columns:
        return {1.0: "day", DAYS_IN_A_YEAR: "year"}.get(size, f"{rounded(size)} days")
    return "unit" if size == 1 else rounded(size)


def in_prose(value: object) -> str:
    """A column's value. Four digits take no comma, as they may be a year."""
    is_large = isinstance(value, int | float | np.number) and 1e4 <= abs(float(value)) < 1e15
    return f"{value:,.0f}" if is_large and not value % 1 else value_text(value)  # type: ignore[operator]


def sized(analysis: Analysis, claim: Claim, retest: Retest | None = None) -> str:
    """The claim, or a retest of it, as a table's cell."""
    figures = None if retest is None else (retest.estimate, retest.ci_low, retest.ci_high)
    amount = amount_of(analysis, claim, figures)
    if claim.effect.comparison != SLOPE or math.isnan(amount.figures[0]):
        return amount.cell
    return f"{amount.cell} per {step_words(analysis, claim)}"


def amount_of(
    analysis: Analysis, claim: Claim, figures: tuple[float, float, float] | None = None
) -> Amount:
    """`figures` take the place of the claim's own, as those of a refit do."""
    model, outcome = analysis.model, outcome_words(analysis)
    link, step = model._family.link, step_size(analysis, claim)
    middle, low, high = (
        step * figure for figure in figures or (claim.estimate, claim.ci_low, claim.ci_high)
    )
    stepped = (middle, low, high)
    is_readable = not any(abs(figure) > LARGEST_LOG for figure in stepped)
    if isinstance(link, ProbabilityLink):
        if claim.across is None:
            return Amount(stepped, Form.POINTS, outcome, noun=outcome_noun(analysis))
        if isinstance(link, Logit) and is_readable:
            return Amount(stepped, Form.RATIO, "the odds", "ratio of odds ratios", "odds")
        return Amount(stepped, Form.UNITS, f"the {link.name} of {outcome}")
    if isinstance(link, Log):
        if not is_readable:
            return Amount(stepped, Form.UNITS, f"the log of {outcome}")
        name = "rate ratio" if _is_rate(analysis) else "ratio"
        return Amount(stepped, Form.RATIO, outcome, name, outcome_noun(analysis))
    inverse = log_outcome(analysis)
    if inverse is None or inverse.log_rate is None or not is_readable:
        return Amount(stepped, Form.UNITS, outcome)
    logs = (middle * inverse.log_rate, low * inverse.log_rate, high * inverse.log_rate)
    form = Form.TIMES if logs[0] > _TIMES_FROM else Form.PERCENT
    return Amount(logs, form, analysis._question.label(inverse.argument))
