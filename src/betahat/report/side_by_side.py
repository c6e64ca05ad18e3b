"""Several fits in one table."""

from collections.abc import Sequence
from dataclasses import dataclass

from betahat.core.errors import OptionError, abbreviate
from betahat.core.options import flag, one_of, strict_options
from betahat.core.results import Result
from betahat.design.selection import SampleSummary
from betahat.linear.generalized.anova import AnyGLM
from betahat.linear.linear_model import LinearModel
from betahat.report.document import Grid
from betahat.report.markup import render_latex, render_markdown
from betahat.report.numbers import number, p_value
from betahat.report.views.generalized import family_phrase

Fitted = LinearModel | AnyGLM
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


def _term_cells(model: Fitted, below: str, ratios: bool) -> dict[str, tuple[str, str]]:
    columns = model._coefficient_columns()
    if ratios:
        if not (isinstance(model, AnyGLM) and model._ratio_name):
            raise OptionError(
                f"The coefficients of {model.formula} are not the logs of ratios. Remove ratios=."
            )
        columns |= model._ratio_columns()
        columns |= {
            "estimate": columns["ratio"],
            "std_error": columns["ratio"] * columns["std_error"],
        }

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


def _fit_cells(model: Fitted, below: str) -> dict[str, str]:
    """Every model has every key, in one order; a row that is empty throughout is left out."""
    cells = {
        "Outcome": model._blueprint.response,
        "Family": "",
        "Instruments": ", ".join(getattr(model, "excluded", ())),
        "Absorbed": ", ".join(model.absorbed),
        "Rows": f"{model._sample.n_used:,}",
        **dict.fromkeys(("R-squared", "Adjusted R-squared", "Residual SD"), ""),
        **dict.fromkeys(("Deviance", "Pseudo R-squared", "AIC", "Method"), ""),
        "Errors": model._covariance.label,
        **({"Level": f"{model.level * 100:g}%"} if below == "interval" else {}),
    }
    if isinstance(model, AnyGLM):
        return cells | {
            "Family": family_phrase(model),
            "Deviance": number(model.stats.deviance),
            "Pseudo R-squared": number(model.stats.pseudo_r2),
            "AIC": number(model.stats.aic),
            "Method": "Firth" if model.method == "firth" else "",
        }
    return cells | {
        "R-squared": number(model.stats.r2),
        "Adjusted R-squared": number(model.stats.adj_r2),
        "Residual SD": number(model.stats.sigma),
    }


def _rows_differ(one: SampleSummary, other: SampleSummary) -> bool:
    return (one.n_input, one.n_used, one.missing) != (other.n_input, other.n_used, other.missing)


def _link_of(model: Fitted) -> str:
    return model.link if isinstance(model, AnyGLM) else "identity"


def _cautions(models: Sequence[Fitted]) -> list[str]:
    first, others = models[0], models[1:]
    cautions = {
        "The models may use different rows, which alone can change the estimates.": any(
            _rows_differ(model._sample, first._sample) for model in others
        ),
        "R-squared cannot be compared across outcomes.": any(
            model._blueprint.response != first._blueprint.response for model in others
        ),
        "The links differ, so the coefficients are on different scales; effects() are on one.": any(
            _link_of(model) != _link_of(first) for model in others
        ),
        "Without an intercept, R-squared is about zero instead of the mean.": any(
            not (model._blueprint.intercept or model.absorbed) for model in models
        ),
    }
    return [text for text, applies in cautions.items() if applies]


@strict_options
def table(
    *models: Fitted,
    names: Sequence[str] | None = None,
    below: str | None = None,
    ratios: bool = False,
) -> ModelTable:
    """Fits side by side, each with its own type of errors.

    `names` heads the columns. `below` is what stands under each estimate: "std_error", "interval"
    or "p_value". With `ratios`, a `glm` shows odds or rate ratios, by default with intervals.
    """
    ratios = flag("ratios", ratios)
    below = one_of("below", below or ("interval" if ratios else "std_error"), list(_BELOW))
    if not models or not all(isinstance(model, Fitted) for model in models):
        raise OptionError(
            "table takes one or more fits from betahat.ols, iv or glm, as in table(small, large)."
        )
    if names is None:
        names = [f"({index + 1})" for index in range(len(models))]
    if not isinstance(names, list | tuple) or len(names) != len(models):
        raise OptionError(f"names must be a list with one name for each model: {len(models)} here.")
    terms = [_term_cells(model, below, ratios) for model in models]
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
    scale = ["Estimates are ratios: the exponentials of the coefficients."] if ratios else []
    separated = (
        f"{name}: {abbreviate(model.separation)} can predict some rows perfectly."
        for name, model in zip(names, models, strict=True)
        if isinstance(model, AnyGLM) and model.separation
    )
    notes = (*scale, _BELOW[below], *dropped, *separated, *_cautions(models))
    return ModelTable(Grid(["term", *map(str, names)], rows), notes)
