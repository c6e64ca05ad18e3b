"""The one place that splits rows into training and test sets."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.caller import advice, option
from betahat.core.errors import DataError, FormulaError, OptionError, counted, name_rows
from betahat.core.options import number_in, one_of, seed, whole_number
from betahat.core.tags import tagged
from betahat.data.calendar.finding import time_column
from betahat.data.column import Column, rank_values
from betahat.data.convert import is_instance
from betahat.data.table import Table
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.formula.time_functions import reach_of
from betahat.resampling.start import periods_before
from betahat.resampling.strata import (
    RUN,
    class_counts,
    group_places,
    row_places,
    shuffled_places,
    shuffled_runs,
    strata_of,
)

_MOST_FOLD_POSITIONS = 100_000_000


class Fold(NamedTuple):
    """Positions among a design's rows, each in increasing order."""

    train: IntArray
    test: IntArray


def generator(random_state: object) -> np.random.Generator:
    return np.random.default_rng(seed(random_state))


def shuffled_labels(
    n_splits: int, count: int, random_state: int, start: int, stop: int, repeat: int = 0
) -> IntArray:
    """The folds of units `start` to `stop`. Each run is shuffled on its own, so a part needs only its own."""
    return shuffled_places(count, random_state, start, stop, repeat) % n_splits


def _stratified_places(
    units: IntArray, classes: IntArray, noun: str, hand: int, random_state: int, repeat: int = 0
) -> IntArray:
    """Each row's place, or that of its group, in an order that keeps each class together."""
    totals = np.bincount(classes)
    if noun == "row":
        return row_places(classes, totals, np.zeros_like(totals), random_state, repeat)
    counts = class_counts(units, int(units.max()) + 1, classes, totals.size)
    return group_places(counts, hand, random_state, repeat)[units]


def _require_units(count: int, needed: int, noun: str) -> None:
    if count < needed:
        raise DataError(
            f"This validation needs {needed:,} {noun}s or more, and there are {count:,}. Use fewer"
            " folds."
        )


def _fold(is_test: Any) -> Fold:
    return Fold(np.flatnonzero(~is_test), np.flatnonzero(is_test))


@tagged("KFold")
@dataclass(frozen=True)
class KFold:
    """Shuffled folds, `repeats` times over. Groups stay whole, and classes are spread evenly."""

    n_splits: int = 5
    repeats: int = 1

    def __post_init__(self) -> None:
        whole_number("n_splits", self.n_splits, 2)
        whole_number("repeats", self.repeats, 1, 1000)

    def folds(
        self, units: IntArray, noun: str, random_state: int, classes: IntArray | None = None
    ) -> Iterator[Fold]:
        """The shuffled splits of every repeat, which keep each unit whole."""
        count, state = int(units.max()) + 1, seed(random_state)
        _require_units(count, self.n_splits, noun)
        for repeat in range(self.repeats):
            if classes is None:
                places = shuffled_places(count, state, 0, count, repeat)[units]
            else:
                places = _stratified_places(units, classes, noun, self.n_splits, state, repeat)
            fold_of = places % self.n_splits
            yield from (_fold(fold_of == fold) for fold in range(self.n_splits))

    def __str__(self) -> str:
        return f"{self.n_splits}-fold" + (f", {self.repeats} times" if self.repeats > 1 else "")


@tagged("LeaveOneOut")
@dataclass(frozen=True)
class LeaveOneOut:
    """Each row, or each group, is tested on its own."""

    def folds(
        self, units: IntArray, noun: str, random_state: int, classes: IntArray | None = None
    ) -> Iterator[Fold]:
        """A split for each unit, which tests it alone."""
        _require_units(count := int(units.max()) + 1, 2, noun)
        if count * units.size > _MOST_FOLD_POSITIONS:
            raise DataError(
                f"Leaving out each of {count:,} {noun}s would take as many fits. Use"
                f" {option('cv', 10)}."
            )
        return (_fold(units == unit) for unit in range(count))

    def __str__(self) -> str:
        return "leave-one-out"


@tagged("Holdout")
@dataclass(frozen=True)
class Holdout:
    """One test set with this share of the rows or groups: the latest, if there is a time."""

    share: float = 0.2

    def __post_init__(self) -> None:
        number_in("share", self.share, 0, 1)

    def test_count(self, count: int) -> int:
        """How many of `count` units are tested: at least one, and never all."""
        return min(max(round(self.share * count), 1), count - 1)

    def folds(
        self, units: IntArray, noun: str, random_state: int, classes: IntArray | None = None
    ) -> Iterator[Fold]:
        """The one split, which keeps each unit whole and takes its share of each class."""
        _require_units(count := int(units.max()) + 1, 2, noun)
        if classes is None:
            yield _fold(self.is_tested(count, seed(random_state), 0, count)[units])
        else:
            places = _stratified_places(units, classes, noun, self.hand, seed(random_state))
            yield _fold(self.is_dealt(count, places))

    @property
    def hand(self) -> int:
        """About how many units there are for each one on the smaller side of the split."""
        return round(1 / min(self.share, 1 - self.share))

    def is_dealt(self, count: int, places: IntArray) -> BoolArray:
        """Which of these places among `count` are tested, if the tested are evenly spaced."""
        tested = self.test_count(count)
        return (places + 1) * tested // count > places * tested // count

    def is_tested(self, count: int, random_state: int, start: int, stop: int) -> BoolArray:
        """For units `start` to `stop`. Each run gives its share, so a part needs only its own."""
        tested = self.test_count(count)
        marks = [
            ranks < tested * (run + ranks.size) // count - tested * run // count
            for run, ranks in shuffled_runs(count, random_state, start, stop, 0)
        ]
        return np.concatenate(marks)[start % RUN :][: stop - start]

    def __str__(self) -> str:
        return f"holdout of {self.share:.0%}"


@tagged("WalkForward")
@dataclass(frozen=True)
class WalkForward:
    """Test on successive runs of periods, each after training on earlier ones only.

    Testing begins at `start`, a date or number as the time column has them, or else after
    `min_train` periods: by default half of them, or `window`. The model is refitted every `step`
    periods, or else `n_splits` times. Training expands unless `window` makes it slide. `gap`
    periods are skipped before each test. It also serves as a `cv=` in scikit-learn, where `groups`
    may give each row's date.

    Examples:
        >>> import betahat as bh
        >>> yearly = bh.WalkForward(start="1995-01", step=12)
        >>> result = bh.cross_validate("y10 ~ lag(y1)", bh.example("treasury"), cv=yearly)
        >>> result.folds["n_test"].to_list()
        [12, 12, 12, 12, 9]
    """

    n_splits: int = 5
    window: int | None = None
    gap: int = 0
    min_train: int | None = None
    start: str | None = None  # whatever is given is kept as text
    step: int | None = None

    def __post_init__(self) -> None:
        whole_number("n_splits", self.n_splits, 1)
        whole_number("gap", self.gap, 0)
        for name in ("window", "min_train", "step"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), 1)
        if self.start is not None and self.min_train is not None:
            raise OptionError("start= and min_train= both say when testing begins. Give one.")
        if self.step is not None and self.n_splits != WalkForward.n_splits:
            raise OptionError("step= and n_splits= both say how often to refit. Give one.")
        if self.start is not None:
            object.__setattr__(self, "start", str(self.start))

    def started(self, times: Column, periods: IntArray) -> "WalkForward":
        """With `start` turned into a number of periods, given each row's time and period."""
        if self.start is None:
            return self
        if (earlier := periods_before(self.start, times, periods)) <= self.gap:
            raise DataError(
                f"start={self.start!r} leaves nothing to train on, after a gap of"
                f" {counted(self.gap, 'period')}. Start later."
            )
        return replace(self, start=None, min_train=earlier - self.gap)

    def steps(self, count: int) -> Iterator[tuple[int, int, int, int]]:
        """For each fold, where its training periods start and stop, and where its test periods do."""
        gap = self.gap
        first = (self.min_train or self.window or max((count - gap) // 2, 1)) + gap
        _require_units(count, first + (1 if self.step else self.n_splits), "period")
        edges = first + (count - first) * np.arange(self.n_splits + 1) // self.n_splits
        if self.step is not None:
            edges = np.append(np.arange(first, count, self.step), count)
        for start, stop in itertools.pairwise(edges.tolist()):
            yield 0 if self.window is None else start - gap - self.window, start - gap, start, stop

    def walk(self, periods: IntArray) -> Iterator[Fold]:
        """The splits, given each row's period; each trains only on earlier periods."""
        for earliest, end, start, stop in self.steps(int(periods.max()) + 1):
            yield Fold(
                np.flatnonzero((periods >= earliest) & (periods < end)),
                np.flatnonzero((periods >= start) & (periods < stop)),
            )

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Fold]:
        """`groups` gives each row's time; without it, the rows are taken to be in time order."""
        count = X.shape[0] if hasattr(X, "shape") else len(X)
        if groups is None:
            return self.started(Column(np.arange(count)), np.arange(count)).walk(np.arange(count))
        rows = Table.of_columns({}, count)
        rows.index = groups.index if is_instance(groups, "pandas", "Series") else None
        times = time_column(rows, groups)
        if (undated := np.flatnonzero(times.missing())).size:
            raise DataError(f"groups= has no time for {name_rows(undated)}. Drop such rows.")
        periods = rank_values(times.values)[1]
        return self.started(times, periods).walk(periods)

    def get_metadata_routing(self) -> Any:
        """Asks scikit-learn for `groups`, where its metadata routing is switched on."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        request.split.add_request(param="groups", alias=True)
        return request

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of splits, as scikit-learn asks of a `cv=`."""
        if self.step is None:
            return self.n_splits
        if X is None:
            raise OptionError("With step=, the number of splits depends on the rows. Pass X.")
        return sum(1 for _ in self.split(X, y, groups))

    def __str__(self) -> str:
        kind = (
            "expanding" if self.window is None else f"sliding over {counted(self.window, 'period')}"
        )
        steps = counted(self.n_splits, "step")
        if self.step is not None:
            steps = f"steps of {counted(self.step, 'period')}"
        text = f"walk-forward in {steps}, {kind}"
        return f"{text}, gap {self.gap}" if self.gap else text


Scheme = KFold | LeaveOneOut | Holdout | WalkForward
SchemeOption = Scheme | int | str | None
"""A scheme, a number of folds, "loo", "holdout" or "walk-forward"; None lets the data decide."""


def _units(design: Design) -> tuple[IntArray, str]:
    clusters = design.selection.clusters
    return (clusters[0].codes, "group") if clusters else (np.arange(design.n_rows), "row")


def choose_scheme(design: Rows, cv: SchemeOption, default_splits: int = 5, gap: int = 1) -> Scheme:
    """`gap` is that of `Timing`, for other formulas that will share the scheme."""
    periods = design.selection.periods
    if periods is not None:
        gap = max(gap, design.timing.gap)
    if isinstance(cv, str):
        named = {"loo": LeaveOneOut(), "holdout": Holdout(), "walk-forward": WalkForward()}
        cv = named[one_of("cv", cv, list(named))]  # type: ignore[assignment]
    elif cv is None:
        units: Any = next(iter(design.selection.clusters), design.selection)
        available = (periods.count - gap + 1) // 2 if periods else units.count
        cv = max(min(default_splits, available), 2)
    if not isinstance(cv, Scheme):
        if hasattr(cv, "split"):
            raise OptionError(
                "cv= takes a number of folds or one of betahat's schemes, such as betahat.KFold,"
                f" not another library's {type(cv).__name__}."
            )
        count = whole_number("cv", cv, 2)
        cv = KFold(count) if periods is None else WalkForward(count)
    if periods is None and isinstance(cv, WalkForward):
        raise OptionError(
            "Walking forward needs the order of the rows. "
            + advice("Name their time column with {time}.")
        )
    if periods is not None and isinstance(cv, KFold | LeaveOneOut):
        raise OptionError(
            f"With a time, {cv} validation would train on the future. Use"
            f" {option('cv', 'walk-forward')}."
        )
    if periods is not None and isinstance(cv, WalkForward):
        return _started(forward_scheme(cv, periods.count, gap), design)
    return cv


def _started(scheme: WalkForward, rows: Rows) -> WalkForward:
    if scheme.start is None:
        return scheme
    if rows.is_training_fold:  # a model's own scheme, on rows that may end before its start
        return replace(scheme, start=None)
    design = rows.collected("Finding the period of start= needs every row")
    time, periods = design.roles.time, design.selection.periods
    assert time is not None
    assert periods is not None
    return scheme.started(time.take(design.selection.positions), periods.codes)


def require_no_future(design: Design) -> None:
    for node in (*design.terms.offsets, *design.terms.variables):
        if reach_of(node) > design.timing.lead:
            raise FormulaError(
                f"{node.text} lies further ahead than the outcome, so a test would see the future."
                " Remove it."
            )


def split(design: Design, scheme: Scheme, random_state: int = 0, gap: int = 1) -> list[Fold]:
    """`gap` is that of `Timing`, for other formulas that will share these folds."""
    periods = design.selection.periods
    if periods is None:
        assert not isinstance(scheme, WalkForward)
        return list(scheme.folds(*_units(design), random_state, strata_of(design)))
    require_no_future(design)
    forward = forward_scheme(scheme, periods.count, max(gap, design.timing.gap))
    return list(forward.walk(periods.codes))


def held_out_outcome(part: Design, rows: IntArray) -> FloatArray:
    """The outcome less any offset at rows of the table, with the constants that a fold learned."""
    offset = part.encoded.offset
    return part.response[rows] if offset is None else part.response[rows] - offset[rows]


def scoring_weights(design: Design) -> FloatArray:
    """What each row's loss counts for, with a mean of 1: its weight, times its number of trials."""
    weights, trials = design.relative_weights(), design.trials()
    return weights if trials is None else weights * trials / np.mean(weights * trials)


def forward_scheme(scheme: Scheme, count: int, gap: int) -> WalkForward:
    """For `count` periods, of which a tested one comes at least `gap` after those trained on."""
    skipped = gap - 1
    if isinstance(scheme, Holdout):
        min_train = max(count - scheme.test_count(count) - skipped, 1)
        return WalkForward(1, gap=skipped, min_train=min_train)
    assert isinstance(scheme, WalkForward)
    return replace(scheme, gap=max(scheme.gap, skipped))


def inner_folds(design: Design, n_splits: int, random_state: int) -> list[Fold]:
    """The folds by which a model tunes itself; none if the data is too small to split."""
    try:
        return split(design, choose_scheme(design, None, n_splits), random_state)
    except DataError:
        return []
