"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

File = Annotated[Path, Argument(metavar="FILE", help="A CSV or Parquet file.", readable=False)]
Formula = Annotated[
    str, Argument(metavar="FORMULA", help="As in R, in quotes: 'log(y) ~ x * group'.")
]
Weights = Annotated[str | None, Option(help="A column of inverse variances, or an expression.")]
Errors = Annotated[str | None, Option(help="classical, HC0 to HC3, HAC, cosine, CR1 or jackknife.")]
Lags = Annotated[int | None, Option(help="The lags of Newey-West errors.")]
Cluster = Annotated[list[str] | None, Option(help="A column to cluster by; give it twice for two.")]
Time = Annotated[str | None, Option(help="The column that orders the rows in time.")]
Unit = Annotated[str | None, Option(help="With --time, the column that names a panel's units.")]
Level = Annotated[float | None, Option(help="The level of the intervals; 0.95 unless given.")]
Jobs = Annotated[int | None, Option(help="Threads to use; all cores unless given.")]
Missing = Annotated[list[str] | None, Option(help="A cell that means missing; may be repeated.")]
Encoding = Annotated[
    str | None, Option(help="The file's encoding, if not UTF-8, UTF-16 or cp1252.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
