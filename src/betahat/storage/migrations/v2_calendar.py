"""From format 1 to format 2: calendar."""

from betahat.storage.migrations.records import Migration

STEPS: Migration = {"RoleNames": lambda record, _: record | {"horizon": 0}}
