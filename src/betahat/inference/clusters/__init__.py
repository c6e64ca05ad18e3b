"""Errors by cluster."""
