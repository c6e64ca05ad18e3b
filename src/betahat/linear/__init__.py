"""The linear models."""
