"""Exponential smoothing has the fan chart of every forecaster."""

from betahat.report.plots.series import plot_forecast as plot_forecast
