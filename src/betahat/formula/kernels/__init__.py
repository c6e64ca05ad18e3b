"""Compiled loops for the functions over time."""
