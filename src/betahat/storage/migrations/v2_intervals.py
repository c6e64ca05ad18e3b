"""From format 1 to format 2: intervals."""

from betahat.storage.migrations.records import Migration

STEPS: Migration = {"Calibration": lambda record, _: record | {"df": "inf"}}
