"""Folds, for any model."""
