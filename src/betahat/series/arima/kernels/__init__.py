"""The compiled likelihood of ARIMA."""
