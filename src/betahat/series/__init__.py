"""Time series: autocorrelation."""
