"""Multinomial and ordinal regression: likelihoods with several linear predictors to a row."""
