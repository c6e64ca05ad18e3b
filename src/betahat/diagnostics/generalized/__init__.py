"""The checks that are particular to generalised linear models."""
