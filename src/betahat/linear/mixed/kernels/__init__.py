"""Compiled loops of the sparse Cholesky factor."""
