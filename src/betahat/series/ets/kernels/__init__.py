"""The compiled likelihood of exponential smoothing."""
