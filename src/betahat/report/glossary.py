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
    "ic": "The rank correlation of a signal with the returns that follow, averaged over the periods.",
    "long_short": "The return of the portfolio with the highest signal, less that with the lowest.",
    "sharpe": "The mean return over its standard deviation.",
    "Turnover": "The share of the long and of the short portfolio that is replaced at each trade.",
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
    "effect": "A number's slope, or the difference between two values of a column.",
    "verdict": (
        "An effect holds, is unclear (not significant), or is fragile (other errors, a few rows or"
        " the cure of a problem overturn it). A control is there only to be held equal."
    ),
    "with other errors": "The least and greatest p-value under the other types of standard error.",
    **{
        f"as few as, in {unit}s": (
            f"How many {unit}s a greedy search had to remove to end the significance; a refit"
            " confirmed it."
        )
        for unit in ("row", "cluster")
    },
    "clean data": (
        "How many it takes in well-behaved data of the same size and t. Fragile means a third of"
        " that or less."
    ),
    "robustness value": (
        "The share of what is left of both the term and the outcome that an omitted variable must"
        " explain to bring the estimate to zero."
    ),
    "conclusions": "The effects whose sign or significance differs from the fitted model's.",
    "curve share": (
        "The share of the residuals' variance that their means explain, in 12 bins of the variable"
        " at fault; ideally 0."
    ),
    "SD ratio": (
        "The residuals' SD among the noisiest rows over that among the quietest; ideally 1."
    ),
    "autocorrelation": (
        "The strongest correlation between residuals a few periods apart; ideally 0."
    ),
    "largest VIF": "The most that overlap among the terms multiplies a variance; ideally 1.",
    "skewness": "How lopsided the residuals are; 0 for a normal distribution.",
    "excess kurtosis": "How heavy the residuals' tails are; 0 for a normal distribution.",
    "largest dfbetas": "The most standard errors by which one row moves a coefficient.",
    "train_rmse": (
        "The root of the mean squared error on the rows that the model was fitted to, which"
        " flatters it."
    ),
    "rmse": "The root of the mean squared error on rows that the model had not seen.",
    "train_log_loss": "The log loss on the rows that the model was fitted to, which flatters it.",
    "log_loss": (
        "Minus the mean log of the probability given to the class that came, on rows that the model"
        " had not seen. Less is better."
    ),
    "brier": "The mean squared error of the probabilities. Less is better.",
    "auc": "How often a row of a class gets a higher probability than another row. Chance is 0.5.",
    "accuracy": "The share of the rows whose own class was the likeliest.",
    "recall": "Of the rows of this class, the share that were called so.",
    "precision": "Of the rows that were called this class, the share that were of it.",
    "train_deviance": "The mean deviance on the rows that the model was fitted to, which flatters it.",
    "deviance": "The family's own measure of error. Less is better.",
    "r2": "The share of the mean's loss that the model removes, on rows that it had not seen.",
    "gap_low": "The least by which the model's score is behind the leader's, with confidence.",
    "gap_high": "The most by which the model's score may be behind the leader's.",
    "hit_rate": "How often the forecast has the right sign.",
    "p_diebold_mariano": (
        "Tests whether the model's forecasts are more accurate than the historical mean's."
    ),
    "p_clark_west": (
        "The same test, allowing for the noise of estimating a model that contains the mean."
    ),
    "standing": "A tied model cannot be told from the leader on these rows.",
    "ADF p": "A small value speaks against a unit root, that is, against a series that wanders.",
    "KPSS p": "A small value speaks against a series that keeps to one level or trend.",
    "variance": "Whether the series' variance stays the same over time.",
    "autocovariance": "Whether the series' dependence on its past stays the same over time.",
    "Engle-Granger": "Tests whether wandering series keep a stable relation.",
    "Break in the coefficients": "Tests whether any coefficient shifts at some time.",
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

HEADINGS = {
    "effect": "Effect",
    "term": "Term",
    "verdict": "Verdict",
    "estimate": "Estimate",
    "std_error": "Standard error",
    "statistic": "Statistic",
    "p_value": "p-value",
    "ci_low": "Interval from",
    "ci_high": "Interval to",
    "df": "Degrees of freedom",
    "test": "Test",
    "note": "Note",
    "gvif": "Variance inflation",
    "gvif_adj": "Factor on the errors",
    "row": "Row",
    "outcome": "Outcome",
    "fitted": "Fitted",
    "studentized": "Residual, in SDs",
    "leverage": "Leverage",
    "cooks_d": "Cook's distance",
    "moves most": "Moves most",
    "dfbetas": "By, in standard errors",
    "with other errors": "With other errors",
    "as few as, in rows": "Rows that overturn it",
    "as few as, in clusters": "Clusters that overturn it",
    "clean data": "As many in clean data",
    "robustness value": "Confounding that undoes it",
    "fix tried": "Fix tried",
    "conclusions": "Conclusions",
    "model": "Model",
    "train_rmse": "Error on its own rows",
    "rmse": "Error on new rows",
    "train_log_loss": "Log loss on its own rows",
    "log_loss": "Log loss on new rows",
    "brier": "Brier score",
    "auc": "AUC",
    "accuracy": "Accuracy",
    "actual": "Actual class",
    "recall": "Recall",
    "precision": "Precision",
    "train_deviance": "Deviance on its own rows",
    "deviance": "Deviance",
    "r2": "R-squared on new rows",
    "gap_low": "Behind by at least",
    "gap_high": "Behind by at most",
    "hit_rate": "Right sign",
    "p_diebold_mariano": "Diebold-Mariano p-value",
    "p_clark_west": "Clark-West p-value",
    "standing": "Standing",
    "signal": "Signal",
    "ic": "Information coefficient",
    "p_holm": "p-value, allowing for their number",
    "horizon": "Horizon",
    "long_short": "Long-short return",
    "sharpe": "Sharpe ratio",
    "alpha": "Alpha",
    "net": "After costs",
    "net_sharpe": "Sharpe ratio after costs",
    "turnover": "Turnover",
    "portfolio": "Portfolio",
    "mean_size": "Units",
    "mean_return": "Mean return",
    "excess": "Over all the units",
}
"""The words that head a column in HTML, where text has the name of the table's column."""
