"""Whether a table still holds the rows that a fit was made from."""

import numpy as np

from betahat.core.errors import DataError
from betahat.data.checksums import same_checksum, scan
from betahat.data.column import Column
from betahat.data.table import Table
from betahat.design.roles import Roles
from betahat.design.selection import SampleSummary


def require_same_columns(table: Table, sample: SampleSummary, n_jobs: int | None) -> None:
    columns = [table.raw(name) for name in sample.checksums]
    now, _ = scan(columns, n_jobs)
    for (name, then), column, checksum in zip(sample.checksums.items(), columns, now, strict=True):
        if not same_checksum(column, checksum, then):
            raise DataError(
                f"Column {name!r} has changed since the model was fitted, so this result "
                "would be wrong. Fit the model again, or pass the original table as data=."
            )


def require_same_weights(roles: Roles, now: SampleSummary, then: SampleSummary) -> None:
    weights = roles.weights or roles.frequency_weights or Column(np.zeros(0))
    is_same = same_checksum(weights, now.weights_checksum, then.weights_checksum)
    if not is_same or now.n_used != then.n_used:
        raise DataError(
            "The weights, or the rows that have a cluster and a time, are not those that "
            "the model was fitted with. Pass the original ones, or fit the model again."
        )
