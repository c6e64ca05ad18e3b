"""The checks of a multinomial or ordinal model."""

from typing import Any

from betahat.diagnostics.class_checks import ClassChecks
from betahat.report.document import Block, Heading
from betahat.report.views import describes, exports
from betahat.report.views.core import test_grid
from betahat.report.views.diagnostics import finding_card, finding_record


@describes
def _(checks: ClassChecks) -> list[Block]:
    blocks: list[Block] = [Heading(f"Checks of {checks.model.formula}")]
    blocks += map(finding_card, checks.findings)
    return [*blocks, test_grid(checks.tests.values())] if checks.tests else blocks


@exports
def _(checks: ClassChecks) -> dict[str, Any]:
    return {"findings": list(map(finding_record, checks.findings)), "tests": checks.tests}
