"""Validation on a Dask frame. Each worker has the table and takes some of the folds."""

import contextlib
import functools
import operator
from dataclasses import dataclass, replace
from typing import Any

from betahat.core.caller import is_command, option
from betahat.core.errors import DataError
from betahat.core.threads import spans, thread_count
from betahat.data.sources.cluster import Cluster
from betahat.data.table import Table
from betahat.design.design import Design
from betahat.design.roles import GIVEN, RoleNames, weight_node
from betahat.design.selection import SampleSummary
from betahat.formula.evaluate import Evaluator
from betahat.formula.terms import expand
from betahat.model.base import Model
from betahat.resampling.folds import Fold, Scheme, SchemeOption, choose_scheme, split
from betahat.validation.aiming import Entrants
from betahat.validation.field import Field
from betahat.validation.learners import Fitted, Learner
from betahat.validation.shared_rows import shared_design
from betahat.validation.target import Target
from betahat.validation.trials import FoldResult, Trial, attempt, run_fold

_COPIES_FOR_A_FIT = 2  # of the table, roughly, in the working memory of the hungriest models


def _columns(
    names: tuple[str, ...], formula: str, learners: Entrants, roles: dict[str, Any]
) -> list[str]:
    columns = list(expand(formula, names, ()).column_names)
    for learner in learners or ():
        if isinstance(learner, Fitted):
            used = (name for node in learner.variables for name in node.column_names())
            fitted = learner.model._sample.roles
            columns += RoleNames("" if fitted.weights == GIVEN else fitted.weights).beside(
                used, names
            )
            columns += [name for name in fitted.cluster if name != GIVEN]
        elif learner.formula:
            columns += expand(learner.formula, names, ()).column_names
    for role, given in roles.items():
        for text in given if isinstance(given, list | tuple) else [given]:
            if isinstance(text, str):
                columns += weight_node(text, names).column_names() if role == "weights" else [text]
    return columns


def _design(
    formula: str,
    learners: Entrants,
    target: Target,
    roles: dict[str, Any],
    names: tuple[str, ...],
    prepare: Any,
    partition: Any,
) -> Design:
    from betahat.data.sources.dask_frame import table_of

    table = table_of(partition, prepare)
    table.names = names  # a formula may name a column only to leave it out
    # One thread, since a worker runs several folds at once.
    return shared_design(formula, table, learners, roles, 1, target)


def _without_predictors(design: Design) -> Design:
    """Enough to score predictions: each row's outcome, weight, time and group."""
    roles, whole = design.role_names, design.table
    keys = (name for name in (roles.time, roles.unit, *roles.cluster) if name in whole)
    table = Table.of_columns({name: whole.raw(name) for name in keys}, whole.n_rows)
    table.frames = "pandas"
    encoded, evaluator = replace(design.encoded, values=()), Evaluator(table, {}, slice(None))
    return replace(design, table=table, encoded=encoded, evaluator=evaluator)


def _with_folds(
    scheme: Scheme, random_state: int, gap: int, design: Design
) -> tuple[Design, list[Fold]]:
    return design, split(design, scheme, random_state, gap)


def _run_fold(learner: Learner, index: int, held: tuple[Design, list[Fold]]) -> FoldResult | str:
    design, folds = held
    return attempt(learner, lambda: run_fold(learner, design, folds[index], None))


def _fit(learner: Learner, sample: SampleSummary, n_jobs: int, design: Design) -> Model:
    design.require_unchanged(sample)
    model = learner.fit_to_predict(replace(design, n_jobs=n_jobs))
    model._complete()
    with contextlib.suppress(DataError):  # too few rows must not cost the model
        model._calibrated()
    return model._detached()


@dataclass(frozen=True, eq=False)
class RemoteDesign:
    """A design that is assembled on a worker whenever it is needed, and never here."""

    cluster: Cluster
    assembly: Any  # a delayed `Design`
    n_jobs: int | None

    @classmethod
    def of(
        cls,
        source: Any,
        formula: str,
        learners: Entrants,
        target: Target,
        roles: dict[str, Any],
        n_jobs: int | None,
    ) -> "RemoteDesign":
        import dask

        from betahat.data.sources.dask_frame import shared

        thread_count(n_jobs)
        if (cluster := Cluster.connected()) is None:
            source.whole(
                "With no distributed.Client, a comparison needs all the rows in this process"
            )
        assert cluster is not None
        frame = source.selected(_columns(source.names, formula, learners, roles))
        cluster.require_room(
            frame.memory_usage(deep=True).sum().compute()
            * (2 + _COPIES_FOR_A_FIT * cluster.threads(None)),
            "A comparison, whose every fold needs the whole table,",
            "Compare on a sample of the rows, and then fit the winner on all of them.",
        )
        (partition,) = frame.repartition(npartitions=1).to_delayed()
        assemble = shared(
            functools.partial(
                _design, formula, learners, target, roles, source.names, source.prepare
            )
        )
        return cls(cluster, dask.delayed(operator.call)(assemble, partition), n_jobs)

    def _submit(self, work: Any, design: Any) -> Any:
        return self.cluster.client.submit(work, design, pure=False)

    def trials(
        self, learners: Entrants, target: Target, cv: SchemeOption, random_state: int
    ) -> tuple[Design, Field, Scheme, list[Trial | str]]:
        """The design without its predictors, the field, the scheme, and each trial or its failure."""
        whole = self.cluster.client.compute(self.assembly)
        design = self._submit(_without_predictors, whole).result()
        field = self._submit(
            functools.partial(Field.of, entrants=learners, target=target), whole
        ).result()
        scheme = choose_scheme(design, cv, gap=field.gap)
        folds = split(design, scheme, random_state, field.gap)
        held = self._submit(functools.partial(_with_folds, scheme, random_state, field.gap), whole)
        works = [
            functools.partial(_run_fold, learner, index)
            for learner in field.learners
            for index in range(len(folds))
        ]
        results = self.cluster.spread("Comparing models", works, held)
        return (
            design,
            field,
            scheme,
            [_joined(folds, results[span]) for span in spans(len(works), len(folds))],
        )

    def fit(self, learner: Learner, sample: SampleSummary) -> Model:
        """On a worker. The model comes back as a saved one would: calibrated, and without rows."""
        if learner.spec is not None and learner.spec.form == "neighbors":
            cure = f"without {option('scheduler')}" if is_command() else "on frame.compute()"
            raise DataError(
                "The best model is kNN, which holds every row, so it cannot run on a Dask frame. "
                + f"If the rows fit in memory, fit it {cure}."
            )
        work = functools.partial(_fit, learner, sample, self.cluster.threads(self.n_jobs))
        return self._submit(work, self.cluster.client.compute(self.assembly)).result()


def _joined(folds: list[Fold], results: list[Any]) -> Trial | str:
    failures = [result for result in results if isinstance(result, str)]
    return failures[0] if failures else Trial.of(folds, results)
