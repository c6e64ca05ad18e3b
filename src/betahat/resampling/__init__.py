"""Folds, scores and calibrated intervals, for any model."""
