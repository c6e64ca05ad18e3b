"""What a verdict says: which answers, and how far to trust them. It has no words."""

import enum
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from betahat.analysis.answers.answer import Answer, claims_in
from betahat.analysis.answers.curves import CurveAnswer
from betahat.analysis.answers.factors import FactorAnswer
from betahat.analysis.answers.interactions import InteractionAnswer
from betahat.analysis.claims import Claim, by_clarity
from betahat.analysis.next_step import NextStep, next_step
from betahat.analysis.turns import missed_turn
from betahat.diagnostics.data.predictors import IdAsPredictor
from betahat.diagnostics.findings import Finding, Stage
from betahat.diagnostics.mixed.effects import CorrelatedEffects
from betahat.diagnostics.mixed.missing_terms import MissingSlope
from betahat.diagnostics.robustness import Retest

if TYPE_CHECKING:
    from betahat.analysis.analyze import Analysis

_MOST_TOLD, _MOST_INTERACTIONS, _MOST_PAIRS, _MOST_GROUPS = 3, 2, 2, 4
_FEW_ANSWERS = 2  # of so few, each is told on its own merits, clear or not
_HANDFUL = 2  # rows or clusters


class Trust(enum.Enum):
    HOLDS = enum.auto()
    INCONCLUSIVE = enum.auto()
    NARROW = enum.auto()
    FRAGILE = enum.auto()
    CAUTION = enum.auto()  # a serious finding, which the stated claims survive
    UNDERMINED = enum.auto()


class Silence(enum.Enum):
    """Why no effect is stated. A test that is undefined is no evidence either way."""

    NO_PREDICTORS = enum.auto()
    NONE_TESTABLE = enum.auto()
    JOINT_ONLY = enum.auto()
    JOINT_UNTESTABLE = enum.auto()
    NOTHING_CLEAR = enum.auto()


@dataclass(frozen=True)
class Told:
    """An answer, with those of its claims that the verdict states."""

    answer: Answer
    is_clear: bool
    claims: tuple[Claim, ...]

    @property
    def leading_claims(self) -> tuple[Claim, ...]:
        """Those that set the trust and the next step, which a factor's lesser pairs do not."""
        return self.claims[:1] if isinstance(self.answer, FactorAnswer) else self.claims


@dataclass(frozen=True)
class Retold:
    """A claim again, under the cure of a finding."""

    claim: Claim
    retest: Retest
    is_clear: bool

    @property
    def move(self) -> float:
        """How far the estimate moves, in margins of error of the retest."""
        margin = (self.retest.ci_high - self.retest.ci_low) / 2
        return abs(self.retest.estimate - self.claim.estimate) / margin if margin > 0 else 0.0

    @property
    def shift(self) -> float:
        """The move, or 0 if it is within the margin."""
        return self.move if self.move > 1 else 0.0


@dataclass(frozen=True)
class Verdict:
    told: tuple[Told, ...]
    turn: CurveAnswer | None  # that the formula misses, as a spline shows it
    also_clear: tuple[Answer, ...]
    unclear: tuple[Answer, ...]
    by_chance: tuple[Answer, ...]  # significant alone, but no more so than the best of so many
    untested: tuple[Claim, ...]
    silence: Silence | None
    trust: Trust
    serious: tuple[Finding, ...]
    other_faults: tuple[Finding, ...]  # that are named after the most urgent
    retold: tuple[Retold, ...]
    fragile: tuple[Claim, ...]  # those that are stated come first
    narrow: Claim | None  # not fragile, yet a row or two end its significance
    is_searched: bool  # whether every clear claim was searched for rows that overturn it
    next_step: NextStep

    @property
    def stated(self) -> list[Claim]:
        return [claim for told in self.told for claim in told.claims]


def _by_clarity(answer: Answer) -> tuple[float, ...]:
    if math.isnan(answer.p_value):
        return (math.inf,)
    return answer.p_value, by_clarity(answer.clearest)[1] if answer.clearest else 0.0


def _told(answer: Answer, alpha: float, is_alone: bool) -> Told:
    is_clear, claims = answer.p_value < alpha, answer.claims
    if isinstance(answer, InteractionAnswer):
        groups = answer.in_groups
        differences = [answer.clearest] if answer.clearest else []
        if not is_clear:
            return Told(answer, False, answer.differences if len(answer.differences) == 1 else ())
        if differences:
            groups = tuple(claim for claim in groups if claim.is_same_step(differences[0]))
        groups = tuple(claim for claim in groups if not math.isnan(claim.estimate))
        if len(groups) > _MOST_GROUPS:
            by_size = sorted(groups, key=lambda claim: claim.estimate)
            groups = (by_size[0], by_size[-1])
        if len(answer.differences) > 1:
            differences = [claim for claim in differences if claim.is_clear]
        claims = (*groups, *differences)
    elif isinstance(answer, FactorAnswer):
        clear = sorted(
            (claim for claim in claims if claim.is_clear), key=lambda claim: -abs(claim.estimate)
        )
        # Tukey's pairs already allow for their number, so they need no leave from the joint test.
        claims = tuple(clear[:_MOST_PAIRS] if is_alone else clear[:1])
    return Told(answer, is_clear, claims)


def _is_disputed(answer: Answer) -> bool:
    return isinstance(answer, FactorAnswer) and answer.classical_p_value is not None


def _stands_out(analysis: "Analysis", answers: list[Answer], alpha: float) -> bool:
    """Among many answers some are significant by chance, so one must stand out if the whole does not."""
    least = min((answer.p_value for answer in answers if answer.p_value < alpha), default=1.0)
    if len(answers) <= _FEW_ANSWERS or analysis.model.overall_test.p_value < alpha:
        return least < alpha
    return least < alpha / len(answers)


def _choose(analysis: "Analysis", answers: list[Answer], alpha: float) -> list[Answer]:
    """An interaction is the point of a formula that has one, and it replaces its columns' averages."""
    has_focus = bool(analysis._question.focus)
    answers = sorted(
        (answer for answer in answers if not math.isnan(answer.p_value)), key=_by_clarity
    )
    interactions = [answer for answer in answers if isinstance(answer, InteractionAnswer)]
    if not answers:
        return []
    if not (has_focus or _stands_out(analysis, answers, alpha)):
        # Of a few predictors, even a null result is worth its interval.
        is_null = len(answers) - len(interactions) <= _FEW_ANSWERS and answers[0].p_value >= alpha
        return answers if is_null else []
    chosen: list[Answer] = [
        answer for answer in interactions if answer.p_value < alpha or len(interactions) == 1
    ]
    chosen = sorted(chosen, key=lambda answer: -len(answer.columns))[:_MOST_INTERACTIONS]
    covered = {
        name
        for answer in chosen
        if answer.p_value < alpha and answer.claims
        for name in answer.columns
    }
    others = [
        answer
        for answer in answers
        if answer not in interactions
        and covered.isdisjoint(answer.columns)
        and (
            has_focus
            or answer.p_value < alpha
            or _is_disputed(answer)
            or len(answers) <= _FEW_ANSWERS
        )
    ]
    # The user who wrote out a curve wants its shape.
    others.sort(key=lambda answer: not (isinstance(answer, CurveAnswer) and answer.p_value < alpha))
    # A clear interaction takes several sentences, and an unclear one a few words.
    room = _MOST_TOLD - 2 * sum(answer.p_value < alpha and bool(answer.claims) for answer in chosen)
    return chosen + others[: max(room, 0)]


def _silence(analysis: "Analysis", answers: list[Answer], alpha: float) -> Silence:
    overall = analysis.model.overall_test.p_value
    if not answers:
        return Silence.NO_PREDICTORS
    if all(math.isnan(answer.p_value) for answer in answers):
        return Silence.NONE_TESTABLE
    if overall < alpha:
        return Silence.JOINT_ONLY
    return Silence.JOINT_UNTESTABLE if math.isnan(overall) else Silence.NOTHING_CLEAR


def _narrowest(analysis: "Analysis", claims: list[Claim]) -> Claim | None:
    """Clean data would do no better at such a p-value, so it is not fragile; nor is it firm."""
    counts = {
        claim: removal.count
        for claim in claims
        if claim.is_clear and (removal := analysis.conclusions[claim.name].removal)
    }
    narrow = [claim for claim, count in counts.items() if count <= _HANDFUL]
    return min(narrow, key=counts.__getitem__, default=None)


def _is_worth_retelling(claim: Claim, retest: Retest) -> bool:
    finding = retest.finding
    is_about_groups = isinstance(finding._source, MissingSlope | CorrelatedEffects)
    if finding.stage is not Stage.FORM or finding.is_about_one_row or is_about_groups:
        return True
    # An average that survives a curve is still no description of that curve.
    return retest.overturns and not claim.contrast.gradient[list(finding.voided)].any()


def _other_faults(analysis: "Analysis") -> tuple[Finding, ...]:
    """An id among the predictors is a mistake to be told of, even where it does no harm."""
    urgent = analysis.checks.urgent
    ids = [
        finding
        for finding in analysis.checks.findings
        if isinstance(finding._source, IdAsPredictor)
        and finding.is_failed
        and finding not in urgent[:2]
    ]
    return (*urgent[1:2], *ids)


def _retold(analysis: "Analysis", stated: list[Claim], claims: list[Claim]) -> tuple[Retold, ...]:
    """Under the most urgent cure: a stated claim that falls, or else the leading one; and one that rises."""
    alpha, conclusions = 1 - analysis.model.level, analysis.conclusions
    for finding in analysis.checks.urgent:
        again = [
            Retold(claim, retest, retest.p_value < alpha)
            for claim in dict.fromkeys([*stated, *claims])
            for retest in conclusions[claim.name].retests
            if retest.finding is finding and not math.isnan(retest.estimate)
            if _is_worth_retelling(claim, retest)
        ]
        kept = [retelling for retelling in again if retelling.claim in stated]
        kept.sort(
            key=lambda retelling: (
                not retelling.retest.overturns,
                -retelling.shift,
                not retelling.claim.is_clear,
                not retelling.claim.across,
                -retelling.move if finding.is_about_one_row else 0.0,
            )
        )
        risen = [
            retelling for retelling in again if retelling.is_clear and not retelling.claim.is_clear
        ]
        risen.sort(key=lambda retelling: (-retelling.shift, retelling.retest.p_value))
        if chosen := [*kept[:1], *risen[:1]]:
            return tuple({retelling.claim: retelling for retelling in chosen}.values())
    return ()


def _trust(
    analysis: "Analysis",
    told: list[Told],
    serious: list[Finding],
    retold: tuple[Retold, ...],
    is_narrow: bool,
) -> Trust:
    stated = [
        analysis.conclusions[claim.name] for telling in told for claim in telling.leading_claims
    ]
    is_undermined = any(
        term.undermined_by and term.undermined_by.finding in serious for term in stated
    )
    is_undermined |= any(retelling.is_clear != retelling.claim.is_clear for retelling in retold)
    has_unchecked_data = not retold and any(finding.is_about_the_data for finding in serious)
    if is_undermined or has_unchecked_data or any(finding.is_spurious for finding in serious):
        return Trust.UNDERMINED
    if serious:
        return Trust.CAUTION
    if any(term.is_fragile and term.is_significant for term in stated):
        return Trust.FRAGILE
    if is_narrow:
        return Trust.NARROW
    return Trust.HOLDS if any(telling.is_clear for telling in told) else Trust.INCONCLUSIVE


def decide(analysis: "Analysis") -> Verdict:
    alpha, conclusions = 1 - analysis.model.level, analysis.conclusions
    answers = [
        answer for answer in analysis._answers if not analysis._question.is_control(*answer.columns)
    ]
    chosen = _choose(analysis, answers, alpha)
    n_long = sum(answer.test is not None and answer.p_value < alpha for answer in chosen)
    told = [_told(answer, alpha, is_alone=n_long < 2) for answer in chosen]
    turn = missed_turn(analysis.checks, analysis._question)
    is_fitted = turn is not None and any(
        isinstance(answer, CurveAnswer)
        and answer.columns == turn.columns
        and answer.bend == "turns"
        for answer in answers
    )
    if turn is not None and (is_fitted or analysis._question.is_control(*turn.columns)):
        turn = None
    has_news = turn is not None or any(
        telling.is_clear
        or _is_disputed(telling.answer)
        or any(claim.is_clear for claim in telling.claims)
        for telling in told
    )
    stated = [claim for telling in told for claim in telling.claims]
    mentioned = {
        name
        for telling in told
        if telling.is_clear and telling.claims
        for name in telling.answer.columns
    }
    # A factor that only sets the groups of an interaction may still have the largest effect.
    mentioned -= {
        answer.columns[0]
        for answer in answers
        if isinstance(answer, FactorAnswer)
        and all(claim.effect.column not in answer.columns for claim in stated)
    }
    mentioned.update(turn.columns if turn else ())
    rest = [
        answer
        for answer in (sorted(answers, key=_by_clarity) if told else ())
        if all(answer is not telling.answer for telling in told)
        and (len(answer.columns) > 1 or mentioned.isdisjoint(answer.columns))
    ]
    interacting = {name for answer in answers if answer.p_value < alpha for name in answer.columns}
    # Of a factor's many pairs, some are always near the line; that is no news.
    claims = [
        claim
        for claim in claims_in(answers)
        if claim in stated or claim.n_means == 2 or conclusions[claim.name].undermined_by
    ]
    fragile = sorted(
        (claim for claim in claims if conclusions[claim.name].is_fragile),
        key=lambda claim: (claim not in stated, not claim.is_clear, by_clarity(claim)),
    )
    serious = [finding for finding in analysis.checks.findings if finding.status == "serious"]
    if serious:  # beside which, an effect that was never claimed is a distraction
        fragile = [claim for claim in fragile if claim.is_clear]
    leading = [claim for telling in told for claim in telling.leading_claims]
    narrow = _narrowest(analysis, [claim for claim in leading if claim not in fragile])
    retold = _retold(analysis, stated, claims)
    lesser = set(stated).difference(leading)
    return Verdict(
        told=tuple(told),
        turn=turn,
        also_clear=tuple(answer for answer in rest if answer.p_value < alpha),
        unclear=tuple(
            answer
            for answer in rest
            if answer.p_value >= alpha
            and len(answer.columns) == 1
            and interacting.isdisjoint(answer.columns)
        ),
        by_chance=() if told else tuple(answer for answer in answers if answer.p_value < alpha),
        untested=tuple(
            claim for answer in answers if math.isnan(answer.p_value) for claim in answer.claims[:1]
        ),
        silence=None
        if has_news or (told and analysis._question.focus)
        else _silence(analysis, answers, alpha),
        trust=_trust(analysis, told, serious, retold, narrow is not None),
        serious=tuple(serious),
        other_faults=_other_faults(analysis),
        retold=retold,
        fragile=tuple(fragile),
        narrow=narrow,
        is_searched=all(conclusions[claim.name].is_searched for claim in stated if claim.is_clear),
        next_step=next_step(analysis, [claim for claim in fragile if claim not in lesser]),
    )
