"""Runs the named suites, or all, and writes their tables to docs/benchmark-tables.md."""

import importlib
import os
import re
import sys
import warnings
from pathlib import Path

from benchmarks.harness import HEADER

SUITES = {
    "ols": "Least squares",
    "absorb": "Absorbed effects",
    "glm": "Generalised linear models",
    "robust": "Robust and quantile regression",
    "smooths": "Additive models",
    "mixed": "Mixed models",
    "trees": "Trees",
    "boosted_losses": "Boosting of classes and counts",
    "forests": "Forests of classes",
    "busy": "Boosting on busy cores",
    "prediction": "Penalised fits, neighbours and comparison",
    "penalized_glm": "The logistic lasso",
    "series": "Time series",
    "formulas": "Functions by date and over time",
    "signals": "Signals",
    "volatility": "GARCH",
    "interfaces": "Every interface",
    "features": "Every kind of model, through each interface",
    "estimators": "scikit-learn estimators",
    "commands": "Commands",
    "growth": "Growth",
    "feature_growth": "Growth of every kind of model",
    "sweep": "The analysis of 150 real tables",
    "files": "Reading files",
    "large": "Large data",
    "large_trees": "Boosting on large data",
    "accuracy": "Accuracy of default boosting",
    "boosted_classes": "Accuracy of default boosting of classes",
    "vote_calibration": "Calibration of trees, forests and kNN",
    "class_picks": "The comparison's choice for classes and counts",
    "selection": "Choosing a formula",
    "forecasts": "Accuracy of forecasts",
    "interval_coverage": "Coverage of least squares",
    "glm_coverage": "Coverage of generalised linear models",
    "class_coverage": "Coverage of multinomial and ordinal models",
    "robust_coverage": "Coverage of robust and quantile fits",
    "smooth_coverage": "Coverage of additive models",
    "mixed_coverage": "Coverage of mixed models",
    "question_coverage": "Coverage of pairs, ratios and event studies",
    "sets": "Coverage of prediction sets",
    "halflife_coverage": "Coverage of rolling fits with a half-life",
    "signal_coverage": "Coverage of signals",
    "volatility_coverage": "Coverage of GARCH",
    "forecast_intervals": "Coverage of forecasts",
    "comovement": "Error rates of cointegration and Granger's test",
    "findings": "Findings",
    "glm_checks": "Findings of generalised linear models",
    "verdicts": "Verdicts",
}
PAGE = Path(__file__).parents[1] / "docs/benchmark-tables.md"
OPENING = """# Benchmark tables

`make bench` writes this page. [Benchmarks](benchmarks.md) has the method, and a summary.
"""


def write_section(name, method, lines):
    """The other suites' sections stay as they are."""
    sections = dict(re.findall(r"(?s)\n## (.*?)\n(.*?)(?=\n## |\Z)", PAGE.read_text("utf-8")))
    sections[SUITES[name]] = "\n".join(["", method.strip(), "", *lines, ""])
    ordered = (f"\n## {title}\n{sections[title]}" for title in SUITES.values() if title in sections)
    PAGE.write_text(OPENING + "".join(ordered), "utf-8")


def run(name):
    suite = importlib.import_module(f"benchmarks.{name}")
    warnings.simplefilter("ignore")  # after the imports, which set filters of their own
    lines = [getattr(suite, "HEADER", HEADER)]
    for row in suite.run():
        lines.append(row if isinstance(row, str) else row.markdown())
        print(lines[-1], flush=True)
    write_section(name, suite.__doc__, lines)


if __name__ == "__main__":
    os.environ["OMP_PROC_BIND"] = "false"  # importing adelie would pin the process to one core
    for name in sys.argv[1:] or SUITES:
        run(name)
