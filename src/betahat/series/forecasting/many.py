"""The forecasts of many series."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.errors import DataError, OptionError, suggest
from betahat.core.options import strict_options
from betahat.core.results import Plottable
from betahat.data.column import Column, concatenated, label_of
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.series.forecasting.result import Forecast

Label = tuple[str, ...]
MISSING = "(missing)"


@dataclass(frozen=True, eq=False, repr=False)
class Forecasts(Plottable):
    """`result["north"]` is one series' own forecast; with several `by` columns, give a tuple."""

    formula: str
    level: float
    _keys: dict[str, Column]  # a row for each series
    _outcomes: list[Forecast | str]  # or why there is none
    _frames: FrameKind

    @functools.cached_property
    def _by_label(self) -> dict[Label, Forecast | str]:
        return dict(zip(labels_of(self._keys), self._outcomes, strict=True))

    @property
    def _made(self) -> dict[int, Forecast]:
        return {place: one for place, one in enumerate(self._outcomes) if isinstance(one, Forecast)}

    def __getitem__(self, key: Any) -> Forecast:
        label = tuple(map(label_of, key if isinstance(key, tuple) else (key,)))
        if label not in self._by_label:
            hint = suggest(", ".join(label), map(", ".join, self._by_label))
            raise OptionError(f"There is no series {key!r}. {hint}")
        if isinstance(found := self._by_label[label], str):
            raise DataError(f"The series {key!r} has no forecast. {found}")
        return found

    def _stacked(self, parts: Mapping[int, dict[str, Any]]) -> dict[str, Any]:
        """Some series' columns end to end, after their keys."""
        first = next(iter(parts.values()))
        sizes = [len(part[list(first)[-1]]) for part in parts.values()]
        rows = np.repeat(list(parts), sizes)
        stacked: dict[str, Any] = {name: key.take(rows) for name, key in self._keys.items()}
        for name, values in first.items():
            join: Any = concatenated if isinstance(values, Column) else np.concatenate
            stacked[name] = join([part[name] for part in parts.values()])
        return stacked

    def _forecast_columns(self, steps: int | None, level: float) -> dict[str, Any]:
        ahead = {place: one._forecast(steps, None, level) for place, one in self._made.items()}
        return self._stacked(
            {place: {"time": times} | rest for place, (times, rest) in ahead.items()}
        )

    @functools.cached_property
    def _table_columns(self) -> dict[str, Any]:
        return self._forecast_columns(None, self.level)

    def _evidence_columns(self) -> dict[str, Any]:
        return self._stacked({place: one._evidence_columns() for place, one in self._made.items()})

    def _problem_columns(self) -> dict[str, Any]:
        texts = [one if isinstance(one, str) else " ".join(one.cautions) for one in self._outcomes]
        rows = np.flatnonzero([bool(text) for text in texts])
        return {name: key.take(rows) for name, key in self._keys.items()} | {
            "has_forecast": np.isin(rows, list(self._made)),
            "problem": np.array([texts[row] for row in rows], str),
        }

    @property
    def table(self) -> Frame:
        """The `by` columns, time, prediction, std_error, low and high."""
        return make_frame(self._table_columns, self._frames)

    @strict_options
    def forecast(self, steps: int | None = None, *, level: float = 0.95) -> Frame:
        """As `table`, for another horizon or level, with the same weights."""
        return make_frame(self._forecast_columns(steps, level), self._frames)

    @property
    def evidence(self) -> Frame:
        """For each series and method: its errors from the rolling origins, and its weight."""
        return make_frame(self._evidence_columns(), self._frames)

    @property
    def problems(self) -> Frame:
        """The series that have no forecast, or a doubtful one, and why."""
        return make_frame(self._problem_columns(), self._frames)


def labels_of(keys: Mapping[str, Column]) -> list[Label]:
    """Each row's. A missing key is a series of its own."""
    columns = [key.categorical() for key in keys.values()]
    texts = ([key.levels[code] if code >= 0 else MISSING for code in key.values] for key in columns)
    return list(zip(*texts, strict=True))
