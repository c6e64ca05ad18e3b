"""Treatments that start in some period and stay on: finding one, and estimating its effect."""
