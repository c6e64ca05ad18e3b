"""Runs the named suites, or all, and rewrites their tables in docs/benchmarks.md."""

import importlib
import os
import re
import sys
import warnings
from pathlib import Path

from benchmarks.harness import HEADER

SUITES = (
    "ols",
    "absorb",
    "glm",
    "interval_coverage",
    "glm_coverage",
    "class_coverage",
    "class_picks",
    "sets",
    "question_coverage",
    "smooths",
    "smooth_coverage",
    "robust",
    "robust_coverage",
    "mixed",
    "mixed_coverage",
    "findings",
    "glm_checks",
    "verdicts",
    "sweep",
    "trees",
    "forests",
    "vote_calibration",
    "busy",
    "accuracy",
    "boosted_losses",
    "boosted_classes",
    "prediction",
    "penalized_glm",
    "selection",
    "formulas",
    "series",
    "halflife_coverage",
    "forecasts",
    "forecast_intervals",
    "signals",
    "signal_coverage",
    "comovement",
    "volatility",
    "volatility_coverage",
    "estimators",
    "interfaces",
    "commands",
    "growth",
    "features",
    "feature_growth",
    "files",
    "large",
    "large_trees",
)
PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"

os.environ["OMP_PROC_BIND"] = "false"  # importing adelie would pin the process to one core
for name in sys.argv[1:] or SUITES:
    suite = importlib.import_module(f"benchmarks.{name}")
    warnings.simplefilter("ignore")  # after the imports, which set filters of their own
    lines = [getattr(suite, "HEADER", HEADER)]
    for row in suite.run():
        lines.append(row if isinstance(row, str) else row.markdown())
        print(lines[-1], flush=True)
    table = "\n".join([f"<!-- {name} -->", *lines, "<!-- end -->"])
    page = re.sub(
        rf"(?s)<!-- {name} -->.*?<!-- end -->", lambda _, new=table: new, PAGE.read_text()
    )
    PAGE.write_text(page)
