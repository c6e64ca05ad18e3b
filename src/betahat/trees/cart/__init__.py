"""A single pruned tree."""
