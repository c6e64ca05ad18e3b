"""A one-line explanation of each statistic, by the label under which it is shown."""

GLOSSARY = {
    "estimate": (
        "The change in the outcome that goes with one more unit of the term, other terms being"
        " equal."
    ),
    "std_error": "How much the estimate would vary from sample to sample.",
    "statistic": "The test statistic. For a coefficient, the estimate over its standard error.",
    "p_value": "The chance of a statistic this extreme if there were nothing to find.",
    "ci_low": "The lower end of the confidence interval.",
    "ci_high": "The upper end of the confidence interval.",
    "df": "Degrees of freedom: how much independent information stands behind the figure.",
    "R-squared": "The share of the outcome's variance that the model fits on these rows.",
    "Residual SD": "The typical size of an error, in the outcome's units.",
    "F test": "Whether the slopes, taken together, differ from zero.",
    "Likelihood": (
        "The fit under normal errors. AIC and BIC charge for each parameter; lower is better."
    ),
    "gvif": (
        "Variance inflation: how much overlap with the other terms multiplies this term's variance."
    ),
    "gvif_adj": "The factor by which that overlap multiplies the term's standard errors.",
    "leverage": "How unusual the row's predictors are, from 0 to 1.",
    "studentized": "The residual in standard deviations, estimated without its own row.",
    "cooks_d": "Cook's distance: how far all the fitted values move when the row is left out.",
    "dfbetas": "How many standard errors the row adds to the coefficient that it moves most.",
    "RESET": "Tests whether squares and cubes of the fitted values improve the fit.",
    "Breusch-Pagan": "Tests whether the residuals' variance rises or falls with the predictors.",
    "White": (
        "Tests whether the residuals' variance depends on the predictors, their squares or"
        " products."
    ),
    "Durbin-Watson": (
        "Near 2 when neighbouring residuals are unrelated, and near 0 when they move together."
    ),
    "Breusch-Godfrey": "Tests whether earlier residuals predict the present one.",
    "Ljung-Box": "Tests whether the first autocorrelations of the residuals are all zero.",
    "Shapiro-Wilk": "Near 1 when the residuals look normal.",
    "Jarque-Bera": (
        "Tests whether the residuals have the skewness and kurtosis of a normal distribution."
    ),
}
