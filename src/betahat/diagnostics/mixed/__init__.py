"""Checks of mixed models."""
