"""From format 1 to format 2. A model keeps the errors and intervals that it was saved with."""

from betahat.core.arrays import Array
from betahat.data.calendar.dates import DAY
from betahat.storage.migrations.records import Migration, Record

KINDS = {"absorbed": "ols", "penalized": "ridge", "no_change": "no change"}
"""For the kinds that format 1 named otherwise, one in the registry that has their class."""

_NUMERIC_OUTCOME = {
    "type": "Outcome",
    "kind": "number",
    "classes": [],
    "is_ordered": False,
    "labels_from": "text",
}
_LINEAR_ADDITIONS = {"known": None, "absorbed_effects": None}
_TREE_ADDITIONS = {"outputs": None}


def _frequency(record: Record, _: dict[str, Array]) -> Record:
    """Whole days were counted as elapsed time, and the trading week ran from Monday to Friday."""
    if record["unit"] == "clock" and record["step"] % DAY == 0:
        days = record["step"] // DAY
        unit, step = ("days", days) if days % 7 else ("weeks", days // 7)
        record = record | {"unit": unit, "step": step}
    week = [0, 1, 2, 3, 4] if record["unit"] == "weekdays" else []
    calendar = {"week": week, "holidays": [], "anchor": "unknown", "month_days": []}
    return record | calendar | {"follows_wall_clock": False}


def _absorbed_model(record: Record, _: dict[str, Array]) -> Record:
    """It was a class of its own, and is now least squares with one more field."""
    moved = {"df": "absorbed_df", "n_singletons": "n_singletons", "tss": "tss"}
    effects = (
        record["sums"] | {"of_columns": None} | {new: record[old] for new, old in moved.items()}
    )
    rest = {tag: value for tag, value in record.items() if tag not in ("sums", *moved.values())}
    return rest | _LINEAR_ADDITIONS | {"type": "OLSModel", "absorbed_effects": effects}


def _arima(record: Record, _: dict[str, Array]) -> Record:
    """Forecasts by months or trading days had no time of day, and intervals no posterior."""
    frequency = record["frequency"]
    if frequency is not None and frequency["unit"] in ("months", "weekdays"):
        record = record | {"last_time": record["last_time"].partition("T")[0]}
    return record | {"zone": None, "posterior": None}


STEPS: Migration = {
    # Rows and calendars
    "RoleNames": lambda record, _: record | {"horizon": 0, "frequency_weights": ""},
    "Variable": lambda record, _: record | {"counts_local_days": False},
    "Blueprint": lambda record, _: record | {"outcome": _NUMERIC_OUTCOME},
    "Sample": lambda record, _: record | {"n_uninformative": 0, "total_frequency": 0},
    "Frequency": _frequency,
    "WalkForward": lambda record, _: record | {"start": None, "step": None},
    # Linear models
    "OLSModel": lambda record, _: record | _LINEAR_ADDITIONS,
    "AbsorbedModel": _absorbed_model,
    "IVModel": lambda record, _: record | _LINEAR_ADDITIONS | {"interval": "wald", "weak": None},
    "InstrumentTests": lambda record, _: record | {"sanderson_windmeijer": [], "effective_f": []},
    # Inference
    "Covariance": lambda record, _: record | {"type": "TextbookCovariance"},
    "Calibration": lambda record, _: record | {"df": "inf"},
    # Other models
    "ArimaModel": _arima,
    "Trees": lambda record, _: record | {"shares": None},
    "SingleTree": lambda record, _: record | _TREE_ADDITIONS | {"vote_calibration": None},
    "Forest": lambda record, _: record | _TREE_ADDITIONS | {"vote_calibration": None},
    "KnnModel": lambda record, _: record | {"vote_calibration": None},
    "Boosted": lambda record, _: record | _TREE_ADDITIONS | {"is_of_shares": False},
    "BoostSettings": lambda record, _: record | {"power": None, "several_quantiles": []},
    "Recipe": lambda record, _: record | {"steady_rounds": None},
    "Member": lambda record, _: record | {"output": 0},
}
