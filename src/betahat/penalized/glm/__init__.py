"""Penalised GLMs, by Newton's method on the solvers of penalised least squares."""
