"""The compiled loops of rolling fits and ARIMA."""
