"""Factor models and risk premia."""
