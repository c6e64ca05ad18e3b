"""Moments, the least-squares solver, and absorbing."""
