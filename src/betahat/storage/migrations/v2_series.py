"""From format 1 to format 2: series."""

from betahat.storage.migrations.records import Migration

STEPS: Migration = {}
