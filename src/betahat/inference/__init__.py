"""Covariances, tests and the bootstrap."""
