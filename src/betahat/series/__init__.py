"""Time series: rolling fits, stationarity and ARIMA."""
