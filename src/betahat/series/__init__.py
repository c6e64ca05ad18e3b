"""Time series: rolling fits, stationarity and forecasts."""
