"""Designs whose rows come in parts."""
