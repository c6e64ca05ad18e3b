"""Any time column as numbered periods, for lags, windows, joins, seasons and forecast dates."""
