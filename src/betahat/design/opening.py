"""The choice between a design in memory and a stream."""

from collections.abc import Sequence

from betahat.core.caller import option
from betahat.core.threads import thread_count
from betahat.data.sources.opening import source_of
from betahat.data.table import Data
from betahat.design.assembly import build_design, refuse_smooths
from betahat.design.response import NUMERIC, Accepted
from betahat.design.roles import Vector, role_names
from betahat.design.rows import Rows
from betahat.design.streaming.fitting_pass import learn_blueprint, learners_in
from betahat.design.streaming.stream import Stream
from betahat.formula.terms import expand


def open_design(
    formula: str,
    data: Data,
    *,
    weights: Vector = None,
    frequency_weights: Vector = None,
    cluster: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    horizon: int | None = None,
    n_jobs: int | None = None,
    keep_missing: bool = False,
    absorb: Sequence[str] = (),
    outcomes: Accepted = NUMERIC,
) -> Rows:
    """As `build_design`, for models that can work part by part: large data becomes a `Stream`."""
    vectors = {
        "weights": weights,
        "frequency_weights": frequency_weights,
        "cluster": cluster,
        "time": time,
        "unit": unit,
    }
    if isinstance(formula, str) and not absorb and (source := source_of(data)) is not None:
        if (roles := role_names(**vectors, horizon=horizon)) is None:
            data = source.whole(
                "Weights, clusters and times that are not columns must be matched with every row"
            )
        else:
            terms = expand(formula, source.names, roles.columns)
            refuse_smooths(terms)
            columns = roles.beside(terms.column_names, source.names)
            if not roles.time and (roles.unit or roles.horizon):
                data = source.whole(f"Finding the time without {option('time')} needs every row")
            elif terms.is_over_time:
                data = source.whole("A lag or a window needs rows of other partitions")
            elif terms.needs_time:
                data = source.whole("A term such as trend() needs the times of all the partitions")
            elif terms.has_groups:
                data = source.whole("A function with by = needs rows of other partitions")
            elif learners := learners_in(roles.weight_nodes(source.names)):
                data = source.whole(f"The weight {learners[0].text} needs a summary of every row")
            elif (data := source.if_small(columns)) is None:
                source.n_jobs = thread_count(n_jobs)
                blueprint, notes = learn_blueprint(
                    source, columns, terms, roles, keep_missing, outcomes
                )
                return Stream(source, blueprint, terms, roles, notes, n_jobs, keep_missing)
    return build_design(
        formula,
        data,
        n_jobs=n_jobs,
        keep_missing=keep_missing,
        horizon=horizon,
        absorb=absorb,
        outcomes=outcomes,
        **vectors,
    )
