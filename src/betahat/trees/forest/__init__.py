"""Bagging and the random forest."""
