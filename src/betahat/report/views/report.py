"""Tables for a paper, which lay themselves out."""

from typing import Any

from betahat.report.publishing.paper_table import PaperTable
from betahat.report.views import exports, records


@exports
def _(table: PaperTable) -> dict[str, Any]:
    layout = table._layout
    return {
        "headers": layout.flat_headers(),
        "rows": [list(map(str, row)) for row in layout.rows],
        "table": records(table._columns),
        "notes": table.notes,
    }
