"""The bootstrap."""

from typing import Any

from betahat.inference.bootstrap import Bootstrap
from betahat.report.document import Block, Grid, Heading
from betahat.report.views import describes, exports, records
from betahat.report.views.core import notes
from betahat.report.views.linear import MOST_ROWS


@describes
def _(result: Bootstrap) -> list[Block]:
    remark = f"{result.description}; {result.level * 100:g}% intervals."
    return [
        Heading(f"Bootstrap of {result.formula}"),
        Grid.of(result._columns, MOST_ROWS),
        *notes([remark]),
    ]


@exports
def _(result: Bootstrap) -> dict[str, Any]:
    return {
        "description": result.description,
        "level": result.level,
        "table": records(result._columns),
    }
