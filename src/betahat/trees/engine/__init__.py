"""The one grower, tree format and predictor."""
