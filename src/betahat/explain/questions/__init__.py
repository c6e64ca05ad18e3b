"""Questions to a fitted model: adjusted means, functions of coefficients and event studies."""
