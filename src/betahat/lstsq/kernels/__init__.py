"""Compiled loops for absorbed effects."""
