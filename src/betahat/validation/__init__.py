"""Out-of-sample evidence: cross-validation, comparisons and curves."""
