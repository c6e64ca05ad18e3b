"""A way to choose a formula, which can be run on any rows, and so repeated inside a fold."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError
from betahat.core.progress import progress
from betahat.core.threads import single_threaded_blas
from betahat.design.assembly import build_design
from betahat.design.design import Design
from betahat.design.response import ANY_OUTCOME
from betahat.formula.terms import Terms
from betahat.lstsq.size import too_few_rows
from betahat.model.base import Model
from betahat.model.registry import MODELS
from betahat.penalized.choice import pooled_error
from betahat.resampling.folds import SchemeOption, choose_scheme, scoring_weights, split
from betahat.selection.scores import MomentScorer, Score, Scorer, score_of, uses_moments
from betahat.selection.searches import Found, best_of_each_size, stepwise
from betahat.selection.space import Space
from betahat.validation.learners import Learner, with_terms
from betahat.validation.target import Target
from betahat.validation.trials import run_fold

SELECTION_NOTE = (
    "The formula was chosen on these same rows, which the p-values and intervals do not allow for."
    " The p-values are too small, the intervals too narrow, and the estimates and the fit too"
    " large: a term that is only noise tends to look significant once it is chosen. To test the"
    " terms, fit this formula to new rows."
)
Fitter = Callable[[str, Design], Model]


class Candidate(NamedTuple):
    terms: Terms
    label: str  # its name in a list; in a search, how it differs from the one before
    score: Score


class Validated(NamedTuple):
    """For each candidate."""

    scheme: str
    name: str
    label: str
    scores: FloatArray
    std_errors: FloatArray


class Contest(NamedTuple):
    candidates: list[Candidate]
    values: FloatArray  # of the criterion
    validated: Validated | None

    @property
    def winner(self) -> int:
        """Of equals, the smallest."""
        least = np.nanmin(self.values)
        tied = np.flatnonzero(self.values <= least + 1e-12 * abs(np.nan_to_num(least)))
        return int(min(tied[::-1], key=lambda index: self.candidates[index].score.rank))


@dataclass(frozen=True, eq=False)
class Procedure:
    """`space` has every variable, even where the formulas are `listed`. Calling it gives the choice."""

    space: Space
    listed: dict[str, Terms]
    search: str
    criterion: str
    kind: str
    family_options: dict[str, Any]
    error_options: dict[str, Any] = field(default_factory=dict)
    cv: SchemeOption = None
    random_state: int = 0

    def fit(self, terms: Terms, design: Design, **options: Any) -> Any:
        rows = with_terms(design, terms)
        return MODELS[self.kind].function(terms.text, rows, **self.family_options, **options)

    def trial_fit(self, terms: Terms, design: Design) -> Any:
        """Without the work that only its tests would need."""
        return self.fit(terms, replace(design, is_training_fold=True))

    def _scorer(self, design: Design) -> Scorer:
        fit = functools.partial(self.trial_fit, design=design)
        if uses_moments(self.kind, design):
            return MomentScorer(self.space, fit, design)
        return Scorer(self.space, fit)

    def _found(self, design: Design) -> Found:
        scorer, most = self._scorer(design), np.iinfo(np.int32).max
        if design.blueprint.width >= design.n_obs - 1:  # any criterion favours a saturated fit
            most = design.n_obs // 2
        if self.criterion == "cv" or self.search == "subsets":
            found = best_of_each_size(scorer, self.search, self.cost(design), most)
        else:
            found = stepwise(scorer, self.search, self.cost(design), most)
        if not (found := [each for each in found if each[1].loss < math.inf]):
            self.trial_fit(self.space.terms(self.space.smallest), design)  # it says why
            raise too_few_rows(design)
        return found

    def cost(self, design: Design) -> float:
        """That of a parameter. Under validation it only tells best subsets which sizes matter."""
        return math.log(design.n_obs) if self.criterion == "bic" else 2.0

    def _candidates(self, design: Design) -> list[Candidate]:
        if self.listed:
            return [
                Candidate(terms, name, score_of(self.trial_fit(terms, design)))
                for name, terms in self.listed.items()
            ]
        found = self._found(design)
        befores = [found[0][0], *(subset for subset, _ in found)]
        return [
            Candidate(self.space.terms(subset), self.space.change(before, subset), score)
            for (subset, score), before in zip(found, befores, strict=False)
        ]

    def _fitters(self, candidates: list[Candidate]) -> list[Fitter]:
        """For one fold. A search runs on its training rows, and gives the best of each size there."""
        if self.listed:
            return [functools.partial(self._fit_listed, each.terms) for each in candidates]
        found: Found = []

        def of_size(rank: int, _: str, design: Design) -> Any:
            if not found:
                found.extend(self._found(design))
            subset = [found[0], *(each for each in found if each[1].rank <= rank)][-1][0]
            return self.trial_fit(self.space.terms(subset), design)

        return [functools.partial(of_size, each.score.rank) for each in candidates]

    def _fit_listed(self, terms: Terms, _: str, design: Design) -> Any:
        return self.trial_fit(terms, design)

    def _validated(self, design: Design, candidates: list[Candidate]) -> Validated:
        scheme = choose_scheme(design, self.cv, 10)
        folds, weights = split(design, scheme, self.random_state), scoring_weights(design)
        target = Target.of_model(self.trial_fit(candidates[0].terms, design))
        metric, results, failure = target.metric, [], None
        with progress("Validating formulas", len(folds)) as advance:
            for fold in folds:
                part, sums = design.restricted(fold.train), np.full(len(candidates), np.nan)
                for index, fitter in enumerate(self._fitters(candidates)):
                    learner = Learner("", self.kind, fitter, target=target)
                    try:
                        tested = run_fold(learner, design, fold, part)
                    except DataError as error:  # too large for this fold's rows
                        failure = error
                        continue
                    losses = metric.loss(tested.outcomes, tested.predictions)
                    sums[index] = losses @ weights[fold.test]
                results.append((sums, weights[fold.test].sum()))
                advance(1)
        is_scored = ~np.isnan([sums for sums, _ in results]).any(axis=0)
        if failure is not None and not is_scored.any():
            raise failure
        loss, spread = np.full((2, len(candidates)), np.nan)
        loss[is_scored], spread[is_scored] = pooled_error(
            [(sums[is_scored], weight) for sums, weight in results]
        )
        margin = (metric.score(loss + spread) - metric.score(loss - spread)) / 2
        return Validated(str(scheme), metric.name, metric.label, metric.score(loss), margin)

    def contest(self, design: Design) -> Contest:
        with single_threaded_blas():
            candidates = self._candidates(design)
            if self.criterion == "cv":
                validated = self._validated(design.repeated(), candidates)
                return Contest(candidates, validated.scores, validated)
        values = [each.score.criterion(self.cost(design)) for each in candidates]
        return Contest(candidates, np.array(values), None)

    def chosen(self, contest: Contest, design: Design) -> Any:
        """The winner's fit, which says that it was chosen, and by what."""
        model = self.fit(contest.candidates[contest.winner].terms, design, **self.error_options)
        sample = replace(model._sample, notes=(*model._sample.notes, SELECTION_NOTE))
        return replace(model, _sample=sample, _chooser=self)

    def __call__(self, rows: Design) -> Any:
        design = build_design(self.space.largest.text, rows, outcomes=ANY_OUTCOME)
        return self.chosen(self.contest(design), design)
