"""The betahat command."""
