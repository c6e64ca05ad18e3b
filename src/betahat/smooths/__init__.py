"""Generalised additive models: penalised splines, as smooth as REML says."""
