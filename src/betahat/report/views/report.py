"""Models side by side."""

from betahat.report.document import Block
from betahat.report.side_by_side import ModelTable
from betahat.report.views import describes
from betahat.report.views.core import notes


@describes
def _(table: ModelTable) -> list[Block]:
    return [table.grid, *notes(list(table.notes))]
