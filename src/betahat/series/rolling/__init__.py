"""Least squares on windows."""
