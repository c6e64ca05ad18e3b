"""Numbers as people write them. A style is learned once, and applies to any block of a column."""

from dataclasses import dataclass

import polars as pl

CURRENCIES = ("USD", "EUR", "GBP", "CHF", "JPY")
_UNIT = rf"%|[A-Z]{{0,2}}\p{{Sc}}|\b(?:{'|'.join(CURRENCIES)})\b"
# A mark on a figure's quality: Eurostat's letters, a footnote's asterisk, or a letter in brackets.
FLAG = r"(?: [bcdefinprsuz]{1,3}| ?\*+| ?[(\[][a-zA-Z]{1,3}[)\]])"
_JUDGED_ROWS = 10_000
_GROUPING = {".": ",", ",": "."}
_MINUSES = "[\u2212\u2013]"
_SPACES = "[\\s'\u2019]"


@dataclass(frozen=True)
class NumberStyle:
    decimal: str
    unit: str = ""  # a percent or currency sign

    def parse(self, text: pl.Series) -> pl.Series:
        """Floats, with null for each cell that is not a number in this style."""
        # The usual case.
        if not self.unit and not text.str.contains(rf"[^-+\deE{self.decimal}]|-$").any():
            return text.str.replace(self.decimal, ".", literal=True).cast(pl.Float64, strict=False)
        point, group = f"[{self.decimal}]", f"[{_GROUPING[self.decimal]}_]"
        whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d\d)*({group}\d{{3}})+)"
        pattern = rf"^[-+]?(({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?|[Ii]nf)$"
        cell = pl.col("cell")
        bare = cell.str.replace(self.unit, "", literal=True) if self.unit else cell
        digits = (
            bare.str.replace_all(_MINUSES, "-")
            .str.replace(r"^\s*\((.*)\)\s*$", "-$1")  # as accountants write a loss
            .str.replace(r"^(.*\d[.,]\d+)-$", "-$1")  # and their programs; 50- is a range
            .str.replace(r"^\s*([-+]?)\s*(.*?)\s*$", "$1$2")
            .str.replace_all(_SPACES, "_")
        )
        number = (
            pl.col("digits")
            .str.replace_all(group, "")
            .str.replace(self.decimal, ".", literal=True)
            .cast(pl.Float64, strict=False)
        )
        is_valid = pl.col("digits").str.contains(pattern)
        if self.unit == "%":  # beside 12%, a bare 0.5 may be a half or half a percent
            is_valid &= cell.str.contains("%", literal=True) | (number == 0)
        cells = text.to_frame("cell").with_columns(digits=digits)
        return cells.select(pl.when(is_valid).then(number).alias(text.name)).to_series()


def without_flags(text: pl.Series) -> pl.Series:
    """55 for "55 b", and for 55E as Statistics Canada writes it; a bare colon for ": c"."""
    return text.str.replace(rf"([\d:%.])(?:{FLAG}| ?[A-Za-z]{{1,2}})$", "$1")


def number_styles(text: pl.Series) -> dict[str, NumberStyle]:
    """The styles that a column may be in, by decimal mark."""
    text = text.head(_JUDGED_ROWS)
    units = text.str.extract(f"({_UNIT})").drop_nulls()
    unit = "" if units.is_empty() else units.mode().sort()[0]
    if unit == "%" and 2 * len(units) < (~text.str.contains(r"^[0.,]+$")).sum():
        unit = ""
    return {mark: NumberStyle(mark, unit) for mark in _GROUPING}
