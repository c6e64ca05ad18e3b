"""Answers in short sentences, one finding in each. Only what was randomized is said to cause."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from betahat.analysis.analyze import Analysis
from betahat.analysis.answers.curves import CurveAnswer
from betahat.analysis.answers.factors import FactorAnswer
from betahat.analysis.answers.interactions import InteractionAnswer
from betahat.analysis.claims import Claim
from betahat.analysis.verdict import Told
from betahat.explain.contrasts import partners_of
from betahat.explain.effects import SLOPE
from betahat.families.links import Log, ProbabilityLink
from betahat.report.numbers import p_in_prose, supported
from betahat.report.wording.amounts import (
    LARGEST_LOG,
    Form,
    amount_of,
    in_prose,
    log_outcome,
    outcome_words,
    step_words,
)
from betahat.report.wording.phrases import listed

_NOT_NAMES = ("yes", "true", "false", "none", "other", "low", "medium", "high", "control")
_COLLECTIVES = ("species", "breed")  # "Gentoo" are many, and "Bedford" is one


def _is_a_name(level: object) -> bool:
    """Whether a level can stand for its rows, as "Gentoo" can and "2" or "Yes" cannot."""
    return (
        isinstance(level, str)
        and len(level) > 2
        and level[0].isalpha()
        and level.lower() not in _NOT_NAMES
    )


def _percent(chance: float) -> str:
    """With two digits of the chance, or of the chance against if that is the smaller."""
    smaller = max(min(chance, 1 - chance), 1e-5)
    return f"{chance:.{max(-1 - math.floor(math.log10(smaller)), 0)}%}"


def _odds_ratio(log_odds: Claim, chances: Sequence[float]) -> Iterator[str]:
    figures = (log_odds.estimate, log_odds.ci_low, log_odds.ci_high)
    if all(abs(figure) < LARGEST_LOG for figure in figures):
        ratio = "an odds ratio of {} ({} to {})".format(*supported(*map(math.exp, figures)))
        if chances:
            low, high = map(_percent, chances)
            ratio = f"{high} against {low}, {ratio}"
        yield f"That is {ratio}."


@dataclass
class Narrator:
    """It says "other things equal" once, at the first figure to which that applies."""

    analysis: Analysis
    has_said_equal: bool = False

    def label(self, column: str) -> str:
        return self.analysis._question.label(column)

    @property
    def outcome(self) -> str:
        inverse = log_outcome(self.analysis)
        return self.label(inverse.argument) if inverse else outcome_words(self.analysis)

    def _is_causal(self, claim: Claim) -> bool:
        return claim.effect.column in self.analysis._question.randomized

    def _ending(self, claim: Claim) -> str:
        partners = partners_of(self.analysis.model, claim.effect.column) if claim.is_average else []
        named = {*claim.columns, *partners}
        has_others = any(not named.issuperset(answer.columns) for answer in self.analysis._answers)
        average = f", averaged over {listed(list(map(self.label, partners)))}" if partners else ""
        if self.has_said_equal or self._is_causal(claim) or not has_others:
            return f"{average}."
        self.has_said_equal = True
        return f"{average}, other things equal."

    def step(self, claim: Claim) -> str:
        """It opens with a word of ours, in lower case."""
        effect, column = claim.effect, self.label(claim.effect.column)
        if effect.comparison == SLOPE:
            step = step_words(self.analysis, claim)
            return f"each extra {step} {'in' if step[-1].isdigit() else 'of'} {column}"
        if effect.ratio == 2:
            return f"doubling {column}"
        if effect.ratio is not None:
            return f"a rise of {effect.ratio - 1:.0%} in {column}"
        if effect.threshold is not None:
            return f"crossing {in_prose(effect.threshold)} in {column}"
        low, high = map(in_prose, effect.ends)
        if effect.step[0].kind == "date":
            return f"the change in {column} from {low} to {high}"
        if not effect.is_between_levels:
            return f"a rise in {column} from {low} to {high}"
        if self._is_causal(claim):
            return f"setting {column} to {high} rather than {low}"
        return f"the step in {column} from {low} to {high}"

    def _predicate(self, claim: Claim) -> str:
        amount, is_causal = amount_of(self.analysis, claim), self._is_causal(claim)
        if math.isnan(claim.p_value):
            return "cannot be tested"
        if not claim.is_clear:
            verb = "has no clear effect on" if is_causal else "goes with no clear difference in"
            return f"{verb} {amount.outcome} ({amount.inline})"
        if is_causal:
            verb = "raises" if amount.is_up else "lowers"
            return f"{verb} {amount.outcome} by {amount.size} {amount.interval}"
        return f"goes with {amount.more_or_less}{amount.ending}"

    def _levels(self, claim: Claim, opening: str = "", is_column_named: bool = False) -> str:
        """After any `opening`. Of a pair among several, the higher level comes first."""
        column, (low, high) = self.label(claim.effect.column), claim.effect.ends
        figures = (claim.estimate, claim.ci_low, claim.ci_high)
        if claim.estimate < 0 and claim.n_means > 2:
            low, high, figures = high, low, (-claim.estimate, -claim.ci_high, -claim.ci_low)
        amount = amount_of(self.analysis, claim, figures)
        if not claim.is_clear:
            return (
                f"{opening}{'there' if opening else 'There'} is no clear difference in {amount.outcome}"
                f" between {column} = {in_prose(high)} and {in_prose(low)} ({amount.inline})"
            )
        plural, singular = ("have", "has") if amount.noun else ("average", "averages")
        if _is_a_name(low) and _is_a_name(high):
            opening = opening or ("" if is_column_named else f"By {column}, ")
            verb = plural if column.lower() in _COLLECTIVES else singular
            return f"{opening}{high} {verb} {amount.more_or_less} than {low}{amount.ending}"
        return (
            f"{opening}{'rows' if opening else 'Rows'} where {column} is {in_prose(high)} {plural}"
            f" {amount.more_or_less} than those where it is {in_prose(low)}{amount.ending}"
        )

    def _compares_rows(self, claim: Claim) -> bool:
        is_tested = not math.isnan(claim.p_value)
        return claim.effect.is_between_levels and is_tested and not self._is_causal(claim)

    def _in_group(self, claim: Claim, is_first: bool) -> str:
        ((column, value),) = claim.effect.where.items()
        opening = f"Where {self.label(column)} is {in_prose(value)}, "
        if self._compares_rows(claim) and is_first:
            return self._levels(claim, opening) + self._ending(claim)
        if self._compares_rows(claim):
            amount = amount_of(self.analysis, claim)
            if claim.is_clear:
                return f"{opening}that difference is {amount.cell}."
            return f"{opening}there is no clear difference ({amount.inline})."
        subject = self.step(claim) if is_first else "it"
        return f"{opening}{subject} {self._predicate(claim)}{self._ending(claim)}"

    def claim(self, claim: Claim, is_column_named: bool = False) -> Iterator[str]:
        effect = claim.effect
        if self._compares_rows(claim):
            yield self._levels(claim, is_column_named=is_column_named) + self._ending(claim)
            return
        step = self.step(claim)
        yield f"{step[0].upper()}{step[1:]} {self._predicate(claim)}{self._ending(claim)}"
        amount = amount_of(self.analysis, claim)
        if (
            effect.ratio
            and claim.is_clear
            and amount.form in (Form.PERCENT, Form.TIMES, Form.RATIO)
        ):
            middle, low, high = supported(
                *(figure / math.log(effect.ratio) for figure in amount.figures)
            )
            yield f"That is an elasticity of {middle} ({low} to {high})."

    def _factor(self, told: Told, answer: FactorAnswer) -> Iterator[str]:
        column, p = self.label(answer.columns[0]), p_in_prose(answer.p_value)
        if answer.classical_p_value is not None:
            yield (
                f"Whether {self.outcome} differs by {column} is open: {p_in_prose(answer.classical_p_value)}"
                f" if the spread is even, but {p} without assuming so."
            )
            return
        verb = "differs" if told.is_clear else "does not clearly differ"
        yield f"Overall, {self.outcome} {verb} by {column} ({p})."
        for claim in told.claims:
            yield from self.claim(claim, is_column_named=True)
        n_clear = answer.n_clear_pairs or sum(claim.is_clear for claim in answer.claims)
        is_exact = answer.n_clear_pairs is not None
        if told.is_clear and not n_clear:
            yield "No one pair differs clearly."
        elif n_clear > len(told.claims) and is_exact:
            count = "All" if n_clear == answer.n_pairs else f"In all, {n_clear} of the"
            yield f"{count} {answer.n_pairs} pairs differ, by Tukey's test."
        elif n_clear > len(told.claims):
            yield f"At least {n_clear} of the {answer.n_pairs:,} pairs differ, by Tukey's test."
        elif told.claims and is_exact:
            yield "No other pair differs clearly, by Tukey's test."

    def turns(self, answer: CurveAnswer) -> str:
        verbs = ["rises" if leg.estimate > 0 else "falls" for leg in answer.claims]
        turns = [
            f"{verb} to a {'peak' if verb == 'rises' else 'low'} near {in_prose(leg.effect.ends[1])}"
            for verb, leg in zip(verbs[:-1], answer.claims, strict=False)
        ]
        column = self.label(answer.columns[0])
        return f"As {column} grows, {self.outcome} {', '.join(turns)} and then {verbs[-1]}."

    def _curve(self, told: Told, answer: CurveAnswer) -> Iterator[str]:
        column, outcome, claims = self.label(answer.columns[0]), self.outcome, told.claims
        link = self.analysis.model._family.link
        verbs = ["rises" if claim.estimate > 0 else "falls" for claim in claims]
        if answer.bend == "turns":
            yield self.turns(answer)
        elif answer.bend in ("flattens", "steepens") and claims[0].is_clear:
            pace = "levels off" if answer.bend == "flattens" else "steepens"
            is_relative = log_outcome(self.analysis) or isinstance(link, Log)
            scale = ", in relative terms" if is_relative or answer.is_in_logs else ""
            if isinstance(link, ProbabilityLink):
                scale = f", on the {link.name} scale"
            yield f"As {column} grows, {outcome} {verbs[0]} along a curve that {pace}{scale}."
        elif answer.bend == "straight":
            yield f"The curve in {column} has no clear bend."
        elif told.is_clear and not any(claim.is_clear for claim in claims):
            yield f"The curve in {column} is not flat ({p_in_prose(answer.p_value)})."
        for claim in claims[:2]:
            yield from self.claim(claim)

    def _difference(self, claim: Claim) -> str:
        amount, across = amount_of(self.analysis, claim), claim.across
        assert across is not None
        size = (
            f"a {amount.ratio_name} of {amount.plain}" if amount.form is Form.RATIO else amount.cell
        )
        if amount.form is Form.PERCENT:
            size += f", or {supported(*amount.figures)[0]} in logs"
        groups = (
            f"{self.label(across.column)} {in_prose(across.high)} against {in_prose(across.low)}"
        )
        if claim.n_means > 2:
            return f"The clearest gap, for {groups}, is {size}."
        return f"The interaction is the gap between the two: {size}."

    def _interaction(self, told: Told, answer: InteractionAnswer) -> Iterator[str]:
        columns, p = listed(list(map(self.label, answer.columns)), 5), p_in_prose(answer.p_value)
        if not told.is_clear:
            sizes = [f"{amount_of(self.analysis, claim).inline}; " for claim in told.claims]
            yield f"There is no clear interaction between {columns} ({''.join(sizes)}{p})."
            return
        yield f"There is an interaction between {columns} ({p})."
        groups = [claim for claim in told.claims if claim.across is None]
        yield from (self._in_group(claim, claim is groups[0]) for claim in groups)
        yield from (self._difference(claim) for claim in told.claims if claim.across)

    def tell(self, told: Told) -> Iterator[str]:
        match told.answer:
            case FactorAnswer():
                yield from self._factor(told, told.answer)
            case CurveAnswer():
                yield from self._curve(told, told.answer)
            case InteractionAnswer():
                yield from self._interaction(told, told.answer)
            case _:
                yield from self.claim(told.claims[0])
                if (odds := told.answer.log_odds) and told.is_clear:
                    yield from _odds_ratio(odds, told.answer.chances)
