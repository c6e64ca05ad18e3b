"""Regression that discounts the rows far from its fit."""
