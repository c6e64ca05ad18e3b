"""The compiled recursion of GARCH."""
