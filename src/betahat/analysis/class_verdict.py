"""What the verdict on several classes says, and how far to trust it. It has no words."""

from betahat.analysis.classes import ClassAnalysis
from betahat.analysis.verdict import Trust
from betahat.diagnostics.findings import Finding


def clear_steps(analysis: ClassAnalysis) -> dict[str, list[int]]:
    """For each predictor of interest, the clearest first: the clear effects of its largest step."""
    effects, terms = analysis.steps.effects, analysis.conclusions.terms
    clear = [
        index
        for index, effect in enumerate(effects)
        if terms[index].is_significant and not analysis._question.is_control(effect.column)
    ]
    steps = {}
    for name in dict.fromkeys(
        effects[i].column for i in sorted(clear, key=lambda i: terms[i].p_value)
    ):
        column_indices = [index for index in clear if effects[index].column == name]
        largest = effects[
            max(column_indices, key=lambda index: abs(terms[index].estimate))
        ].comparison
        steps[name] = [index for index in column_indices if effects[index].comparison == largest]
    return steps


def serious_findings(analysis: ClassAnalysis) -> list[Finding]:
    return [finding for finding in analysis.checks.findings if finding.status == "serious"]


def trust_in(analysis: ClassAnalysis) -> Trust:
    if serious_findings(analysis):
        return Trust.UNDERMINED if analysis.conclusions.fragile else Trust.CAUTION
    return Trust.HOLDS if clear_steps(analysis) else Trust.INCONCLUSIVE
