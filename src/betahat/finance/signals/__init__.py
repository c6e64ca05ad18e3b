"""The record of a cross-sectional signal: its information coefficient and its portfolios."""
