"""Runs the named suites, or all, and rewrites their tables in docs/benchmarks.md."""

import importlib
import re
import sys
import warnings
from pathlib import Path

from benchmarks.harness import HEADER

SUITES = ("ols", "coverage", "trees", "accuracy", "prediction")
PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"

warnings.simplefilter("ignore")
for name in sys.argv[1:] or SUITES:
    suite = importlib.import_module(f"benchmarks.{name}")
    lines = [getattr(suite, "HEADER", HEADER)]
    for row in suite.run():
        lines.append(row if isinstance(row, str) else row.markdown())
        print(lines[-1], flush=True)
    table = "\n".join([f"<!-- {name} -->", *lines, "<!-- end -->"])
    page = re.sub(
        rf"(?s)<!-- {name} -->.*?<!-- end -->", lambda _, new=table: new, PAGE.read_text()
    )
    PAGE.write_text(page)
