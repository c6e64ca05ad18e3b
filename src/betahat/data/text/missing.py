"""The usual ways to write that a value is missing."""

# Among numbers these can only mean missing; among labels they may be Namibia or "no treatment".
MISSING_SPELLINGS = (
    *("NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "#N/A", "#NA", "<NA>", "NaN", "nan", "NAN"),
    *("NaT", "NULL", "Null", "null", "#NULL!", "None", r"\N", ".", "..", ":"),
    *("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#SPILL!", "#N/A N/A", "#CALC!"),
)
