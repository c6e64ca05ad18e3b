"""Regression for quantiles of the outcome."""
