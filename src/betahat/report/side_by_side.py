"""Several least-squares fits in one table."""

from collections.abc import Sequence
from dataclasses import dataclass

from betahat.core.errors import OptionError
from betahat.core.options import one_of, strict_options
from betahat.core.results import Result
from betahat.design.selection import SampleSummary
from betahat.linear.linear_model import LinearModel
from betahat.report.document import Grid
from betahat.report.markup import render_latex, render_markdown
from betahat.report.numbers import number, p_value

_BELOW = {
    "std_error": "Standard errors are in parentheses.",
    "interval": "Confidence intervals are in brackets.",
    "p_value": "P-values are in parentheses.",
}


@dataclass(frozen=True, eq=False, repr=False)
class ModelTable(Result):
    """Print it for text, or convert it for a document."""

    grid: Grid
    notes: tuple[str, ...]

    def to_markdown(self) -> str:
        """The table and its notes as Markdown."""
        return render_markdown(self.grid, self.notes)

    def to_latex(self) -> str:
        """A `tabular` and its notes, which need no package."""
        return render_latex(self.grid, self.notes)

    def to_html(self) -> str:
        """The table and its notes as an HTML fragment."""
        return self._repr_html_()


def _term_cells(model: LinearModel, below: str) -> dict[str, tuple[str, str]]:
    columns = model._coefficient_columns()

    def cells(index: int) -> tuple[str, str]:
        estimate, error, low, high, p = (
            columns[key][index] for key in ("estimate", "std_error", "ci_low", "ci_high", "p_value")
        )
        return (
            number(estimate),
            {
                "std_error": f"({number(error)})",
                "interval": f"[{number(low)}, {number(high)}]",
                "p_value": f"({p_value(p)})",
            }[below],
        )

    found = {term: cells(index) for index, term in enumerate(model.terms)}
    return found | dict.fromkeys(model.aliased, ("not estimable", ""))


def _fit_cells(model: LinearModel, below: str) -> dict[str, str]:
    stats = model.stats
    return {
        "Outcome": model._blueprint.response,
        "Instruments": ", ".join(getattr(model, "excluded", ())),
        "Absorbed": ", ".join(model.absorbed),
        "Rows": f"{model._sample.n_used:,}",
        "R-squared": number(stats.r2),
        "Adjusted R-squared": number(stats.adj_r2),
        "Residual SD": number(stats.sigma),
        "Errors": model._covariance.label,
        **({"Level": f"{model.level * 100:g}%"} if below == "interval" else {}),
    }


def _rows_differ(one: SampleSummary, other: SampleSummary) -> bool:
    return (one.n_input, one.n_used, one.missing) != (other.n_input, other.n_used, other.missing)


def _cautions(models: Sequence[LinearModel]) -> list[str]:
    first, others = models[0], models[1:]
    cautions = {
        "The models may use different rows, which alone can change the estimates.": any(
            _rows_differ(model._sample, first._sample) for model in others
        ),
        "R-squared cannot be compared across outcomes.": any(
            model._blueprint.response != first._blueprint.response for model in others
        ),
        "Without an intercept, R-squared is about zero instead of the mean.": any(
            not (model._blueprint.intercept or model.absorbed) for model in models
        ),
    }
    return [text for text, applies in cautions.items() if applies]


@strict_options
def table(
    *models: LinearModel, names: Sequence[str] | None = None, below: str = "std_error"
) -> ModelTable:
    """Least-squares fits side by side, each with its own type of errors.

    `names` heads the columns. `below` is what stands under each estimate: "std_error", "interval"
    or "p_value".
    """
    below = one_of("below", below, list(_BELOW))
    if not models or not all(isinstance(model, LinearModel) for model in models):
        raise OptionError(
            "table takes one or more fits from betahat.ols or betahat.iv, as in table(small,"
            " large)."
        )
    if names is None:
        names = [f"({index + 1})" for index in range(len(models))]
    if not isinstance(names, list | tuple) or len(names) != len(models):
        raise OptionError(f"names must be a list with one name for each model: {len(models)} here.")
    terms = [_term_cells(model, below) for model in models]
    fits = [_fit_cells(model, below) for model in models]
    rows = [
        [label, *(cells.get(term, ("", ""))[line] for cells in terms)]
        for term in dict.fromkeys(term for cells in terms for term in cells)
        for line, label in enumerate((term, ""))
    ]
    rows += [
        [label, *(fit[label] for fit in fits)]
        for label in fits[0]
        if any(fit[label] for fit in fits)
    ]
    dropped = (
        f"{name}: {model._sample.dropped_summary()}."
        for name, model in zip(names, models, strict=True)
        if model._sample.n_dropped
    )
    return ModelTable(
        Grid(["term", *map(str, names)], rows), (_BELOW[below], *dropped, *_cautions(models))
    )
