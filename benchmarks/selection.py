"""How far the chosen model's p-values mislead, and what each way of choosing costs in prediction.

There are 100 rows and 15 independent predictors, with noise of SD 1. Either none has an effect, or
three have one of 0.2 and two of 0.5.
"""

import numpy as np

import betahat as bh

HEADER = (
    "| Effects | Choice | Samples with a false p < 0.05 | Noise terms shown with p < 0.05 |"
    " 95% intervals that cover | Weak effects overstated by | Excess squared error |\n"
    "|---|---|--:|--:|--:|--:|--:|"
)
ROWS, COLUMNS = 100, 15
EFFECTS = {"None": [], "Some": [0.2, 0.2, 0.2, 0.5, 0.5]}
CHOICES = {
    "All the terms": (400, lambda data: bh.ols("y ~ .", data)),
    "AIC, stepwise": (
        400,
        lambda d: bh.select("y ~ .", d, criterion="aic", search="stepwise").best,
    ),
    "BIC, best subsets (default)": (400, lambda data: bh.select("y ~ .", data).best),
    "5-fold validation, forward": (
        100,
        lambda d: bh.select("y ~ .", d, cv=5, search="forward").best,
    ),
}


def measure(effects, repeats, choose):
    rng, truth = np.random.default_rng(0), np.pad(effects, (0, COLUMNS - len(effects)))
    claims, false, covered, weak, excess = [], [], [], [], []
    for _ in range(repeats):
        x = rng.normal(size=(ROWS, COLUMNS))
        data = {f"x{index}": column for index, column in enumerate(x.T)}
        table = choose(data | {"y": x @ truth + rng.normal(size=ROWS)}).coefficients
        intercept, table = table["estimate"][0], table[1:]
        places = [int(term[1:]) for term in table["term"]]
        true, estimates = truth[places], np.zeros(COLUMNS)
        estimates[places] = table["estimate"].to_numpy()
        is_false = table["p_value"].to_numpy()[true == 0] < 0.05
        claims.append(is_false.any())
        false.extend(is_false)
        covered.extend((table["ci_low"].to_numpy() < true) & (true < table["ci_high"].to_numpy()))
        weak.extend(estimates[places][true == 0.2] / 0.2 - 1)
        excess.append(intercept**2 + np.square(estimates - truth).sum())
    shares = [f"{np.mean(each):.0%}" if each else "" for each in (claims, false, covered, weak)]
    return [*shares, f"{np.mean(excess):.3f}"]


def run():
    for label, effects in EFFECTS.items():
        for name, (repeats, choose) in CHOICES.items():
            yield f"| {' | '.join([label, name, *measure(effects, repeats, choose)])} |"
