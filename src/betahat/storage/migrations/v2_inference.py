"""From format 1 to format 2: a linear model keeps the errors and intervals that it was saved with."""

from betahat.storage.migrations.records import Migration

_NO_ROW_RESULTS = {"known": None}

STEPS: Migration = {
    "Covariance": lambda record, _: record | {"type": "TextbookCovariance"},
    "OLSModel": lambda record, _: record | _NO_ROW_RESULTS,
    "AbsorbedModel": lambda record, _: record | _NO_ROW_RESULTS,
    "IVModel": lambda record, _: record | _NO_ROW_RESULTS | {"interval": "wald", "weak": None},
    "InstrumentTests": lambda record, _: record | {"sanderson_windmeijer": [], "effective_f": []},
}
