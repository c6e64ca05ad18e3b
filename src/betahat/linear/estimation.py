"""From a design to the solution and covariance that every linear model holds."""

from typing import Any

from betahat.design.rows import Rows
from betahat.inference.error_choice import ErrorChoice
from betahat.inference.sandwich import estimate_covariance
from betahat.lstsq.absorbing import AbsorbedEffects
from betahat.lstsq.size import MAX_COLUMNS, require_width, too_few_rows
from betahat.lstsq.solve import Solution, solve


def estimate(design: Rows, choice: ErrorChoice, level: float) -> dict[str, Any]:
    """The fields of a linear model whose estimating design is `design`, less those of its rows."""
    solution = solve_within_limits(design)
    return {
        "_solution": solution,
        "_choice": choice,
        "_covariance": estimate_covariance(design, solution, choice),
        "_absorbed_effects": AbsorbedEffects.of(design, solution),
        "level": level,
        "_log_weights": design.log_weights(),
    }


def require_solvable_size(design: Rows) -> None:
    require_width(design, MAX_COLUMNS)
    if design.blueprint.width >= max(design.n_obs, 300):  # hopeless, and slow to find out
        raise too_few_rows(design)


def solve_within_limits(design: Rows) -> Solution:
    require_solvable_size(design)
    solution = solve(design)
    if solution.rank + design.absorbed_df() >= design.n_obs:
        raise too_few_rows(design)
    return solution
