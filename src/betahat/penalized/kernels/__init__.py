"""The compiled solver of the lasso."""
