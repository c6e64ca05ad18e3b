"""Series that move together, or one after another: cointegration, and Granger's test."""
