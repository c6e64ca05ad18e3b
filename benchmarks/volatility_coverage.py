"""How often GARCH's intervals cover, and its value at risk is exceeded, on simulated returns."""

import numpy as np

import betahat as bh

N_RUNS, N_PATHS, STEPS = 150, 2_000, 10
HEADER = (
    "| Returns | Rows | Fit | 99% value at risk exceeded | Over 10 periods | 95% interval covers |"
    " 10 periods ahead | Width over the true | Error of the volatility | Intervals cover: mu | slope"
    " | alpha | beta |\n|---|--:|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|"
)


def normal(rng, size):
    return rng.normal(size=size)


def heavy(rng, size):
    return rng.standard_t(5, size) * 0.6**0.5


def skewed(rng, size):
    """A skewness of -0.7, a little more than the daily residuals of a stock index have."""
    return (1 - rng.exponential(size=size) + heavy(rng, size)) * 0.5**0.5


def contaminated(rng, size):
    is_wild = rng.random(size) < 0.003
    return rng.normal(size=size) * np.where(is_wild, 10, 1) / (1 + 0.003 * 99) ** 0.5


DESIGNS = {  # the shocks, alpha and beta
    "Normal": (normal, 0.1, 0.85),
    "t, 5 df": (heavy, 0.1, 0.85),
    "Skewed": (skewed, 0.1, 0.85),
    "Outliers": (contaminated, 0.1, 0.85),
    "Near-integrated": (heavy, 0.08, 0.918),
    "No clustering": (heavy, 0.0, 0.0),
}
FITS = {
    "default": {},
    "t, parametric": {"tails": "parametric"},
    "normal": {"distribution": "normal"},
    "normal, parametric": {"distribution": "normal", "tails": "parametric"},
}


def simulate(shocks, alpha, beta, variance=1.0):
    """Errors with a long-run variance of 1 and time down the rows, and the next variance."""
    errors = np.empty_like(shocks)
    for time, shock in enumerate(shocks):
        errors[time] = shock * variance**0.5
        variance = 1 - alpha - beta + alpha * errors[time] ** 2 + beta * variance
    return errors, variance


def measure(draw, alpha, beta, rows, options, runs=N_RUNS):
    """Each fit is judged on many true continuations of its series."""
    rng, found = np.random.default_rng(11), []
    errors, variances = simulate(draw(rng, (rows + 200, runs)), alpha, beta)
    for series, variance in zip(errors[200:].T, variances, strict=True):
        x, ahead = rng.normal(size=rows), {"x": np.zeros(STEPS)}
        fit = bh.garch("y ~ x", {"y": series + 0.5 * x, "x": x}, **options)
        future = simulate(draw(rng, (STEPS, N_PATHS)), alpha, beta, variance)[0]
        forecast, risk = fit.forecast(STEPS, ahead), fit.value_at_risk(STEPS, ahead)
        low, high = (forecast[end].to_numpy()[:, None] for end in ("low", "high"))
        exceeded = -future.cumsum(axis=0) > risk["value_at_risk"].to_numpy()[:, None]
        ends = {term: ends for term, *ends in fit.coefficients["term", "ci_low", "ci_high"].rows()}
        truths = {"mu": 0.0, "x": 0.5, "alpha": alpha, "beta": beta}
        found.append(
            [
                *exceeded.mean(axis=1)[[0, -1]],
                *((low < future) & (future < high)).mean(axis=1)[[0, -1]],
                (high - low)[0, 0] / np.ptp(np.quantile(future[0], [0.025, 0.975])),
                abs(np.log(forecast["volatility"][0] / variance**0.5)),
                *(
                    np.nan if np.isnan(ends[term][0]) else ends[term][0] <= truth <= ends[term][1]
                    for term, truth in truths.items()
                ),
            ]
        )
    means = np.nanmean(found, axis=0)
    formats = [".2%", ".2%", ".1%", ".1%", ".2f", ".1%", *[".0%"] * 4]
    cells = [format(mean, spec) for mean, spec in zip(means, formats, strict=True)]
    return cells if alpha else [*cells[:-1], "n/a"]


def run():
    for name, design in DESIGNS.items():
        cases = [(250, "default"), (1000, "default")]
        if name in ("Skewed", "Outliers"):
            cases += [(1000, fit) for fit in list(FITS)[1:]]
        for rows, fit in cases:
            yield f"| {' | '.join([name, f'{rows:,}', fit, *measure(*design, rows, FITS[fit])])} |"
