"""GARCH and GJR: a variance that follows its own past."""
