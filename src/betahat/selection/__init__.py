"""Choosing among formulas."""
