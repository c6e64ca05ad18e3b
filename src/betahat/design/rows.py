"""What an estimator may ask of its rows, whether they are in memory, in files or on a cluster."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self, TypeVar

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.rows import RowNames
from betahat.data.column import Column
from betahat.data.frames import FrameKind
from betahat.data.sources.base import Merge
from betahat.design.blueprint import Blueprint
from betahat.design.design import Design, Grouping
from betahat.design.horizon import Timing
from betahat.design.roles import Groups, RoleNames, Vector
from betahat.design.selection import SampleSummary, Selection
from betahat.design.streaming.partition_stats import Outline
from betahat.design.transforms import ShiftedMoments, Transform
from betahat.formula.terms import Terms

T = TypeVar("T")


class Rows(Protocol):
    """Rows come in parts, and each part is a `Design`. A table in memory is its own only part.

    A function that runs on the parts may be sent to other processes, so it must not refer to the
    rows as a whole.
    """

    # What is known without a pass

    @property
    def blueprint(self) -> Blueprint: ...

    @property
    def terms(self) -> Terms: ...

    @property
    def role_names(self) -> RoleNames: ...

    @property
    def timing(self) -> Timing: ...

    @property
    def frames(self) -> FrameKind: ...

    @property
    def row_names(self) -> RowNames: ...

    @property
    def n_jobs(self) -> int | None: ...

    @property
    def is_training_fold(self) -> bool: ...

    @property
    def transforms(self) -> tuple[Transform, ...]: ...

    @property
    def is_distributed(self) -> bool:
        """Whether parts may be read in other processes, which cannot write to this one's arrays."""

    # What the first pass counts

    @property
    def n_rows(self) -> int: ...

    @property
    def n_obs(self) -> int:
        """`n_rows`, with each counted as often as its frequency weight says."""

    @property
    def sample(self) -> SampleSummary: ...

    @property
    def selection(self) -> Selection | Outline: ...

    @property
    def shifted_moments(self) -> ShiftedMoments | None:
        """The blocks' cross products, if an earlier pass has already given them."""

    def count_with(self, moments: Callable[[], ShiftedMoments]) -> None:
        """If counting the rows takes a pass, let it be this one, and keep its result."""

    def total_weight(self) -> float:
        """That of the caller's weights, which no transform changes."""

    def log_weights(self) -> float: ...

    def column_precision(self) -> FloatArray: ...

    # Passes

    def summed(self, work: Callable[[Design], T], merge: Merge[T] = ...) -> T:
        """`work` on each part, merged in order; by default with +, and tuples by member."""

    def first(self, work: Callable[[Design], T]) -> T:
        """`work` on the first part alone."""

    def dask_tasks(self, work: Callable[[Design], Any]) -> list[tuple[Any, int]]:
        """If distributed, `work` on each part as a task yet to run, with the part's row count."""

    def grouped(self, key: Callable[[Design], Column]) -> tuple[int, Grouping]:
        """How many values `key` takes, and a function that numbers a part's rows among them all."""

    # Other views of the same rows

    def transformed(self, transform: Transform) -> Self:
        """The rows whose blocks pass through `transform` on their way out."""

    def regrouped(
        self, changed: Sequence[str], cluster: Vector, time: Vector, unit: Vector
    ) -> "Rows":
        """The same rows, with the roles that are named in `changed` filled anew."""

    def repeated(self) -> "Rows":
        """With a row for every observation, for a method that knows nothing of frequency weights."""

    def in_own_time_order(self) -> Self:
        """If no time was named, ordered by the table's own, where it has one."""

    # Rows in this process

    @property
    def only_part(self) -> Design | None:
        """For a method that needs all the rows at once, and has a substitute that works by parts."""

    @property
    def sampled(self) -> Design:
        """All the rows if they are at hand, or else a seeded sample."""

    def pilot(self, count: int) -> Design:
        """Rows from all the parts that cost no further pass, if there are `count`; else `sampled`."""

    def sampled_with(self, choose: Callable[[Design], IntArray]) -> Design:
        """`sampled`, joined by the rows that `choose` picks from all that it picked in the parts."""

    def picked(self, choose: Callable[[Design], IntArray]) -> Design:
        """The rows that `choose` gives from each part, by their positions in its fitting order."""

    def collected(self, need: str) -> Design:
        """Every row. `need` says why, for a source that refuses."""

    # Guards

    def require_unchanged(self, sample: SampleSummary) -> None:
        """Raise, now or in the next pass, unless the values are those that `sample` recorded."""

    def require_time_order(self) -> None:
        """Raise unless one series runs on from each part to the next."""

    # What the transforms mean for inference; see `Transform`

    def absorbed_df(self, clusters: Sequence[Any] = ()) -> int: ...

    @property
    def has_exact_leverage(self) -> bool: ...

    def crossing_dummies(self, groups_of: Grouping | None) -> FloatArray | None: ...

    def crossing_share(self, groups_of: Grouping | None) -> float: ...

    def held_fixed(self, groups: Groups | None, by_jackknife: bool = False) -> str: ...


SameRows = TypeVar("SameRows", bound=Rows)
"""For a function that returns rows which are kept where its argument's are."""
