"""Checks of the assumptions behind least squares."""
