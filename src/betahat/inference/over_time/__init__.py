"""Errors that allow for autocorrelation."""
