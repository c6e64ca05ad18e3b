"""In what way a grouping's estimated covariance is singular."""

from betahat.linear.mixed.effects import GroupEffects
from betahat.linear.mixed.stats import correlations_in

_PERFECT = 0.9999


def singular_sentence(group: GroupEffects) -> str:
    """A clause that names the effects at fault."""
    name, terms = group.grouping.name, group.grouping.terms
    variances = group.user_covariance.diagonal()
    if zero := [term for term, variance in zip(terms, variances, strict=True) if not variance]:
        return f"the variance of {' and '.join(zero)} by {name} is estimated as zero"
    for (first, second), value in correlations_in(group).items():
        if abs(value) > _PERFECT:
            return (
                f"{terms[first]} and {terms[second]} by {name} are estimated as perfectly correlated"
                f" ({value:+.0f})"
            )
    return f"one effect by {name} is estimated as an exact combination of the others"
