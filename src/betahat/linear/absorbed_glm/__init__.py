"""Generalised linear models with fixed effects that have no columns."""
