"""For classes and counts, how much worse `compare`'s recommendation predicts than its best candidate."""

import warnings

import numpy as np

import betahat as bh
from benchmarks.picks import NEW_ROWS, SIGNALS

SHOWN = {  # a signal of `picks`, and the SD of the linear predictor that it is given
    "Noise": ("Noise", 0.0),
    "Weak": ("Weak, R² 0.1", 0.6),
    "Linear": ("Linear, R² 0.3", 1.5),
    "Curved": ("Curved, R² 0.7", 1.5),
}
OUTCOMES = {  # name: rows, and how the outcome is drawn from the linear predictor
    "Two classes, 100 rows": (100, lambda eta, rng: eta + rng.logistic(size=eta.size) > 0),
    "A rare class, 500 rows": (500, lambda eta, rng: eta + rng.logistic(size=eta.size) > 3),
    "Three classes, 200 rows": (
        200,
        lambda eta, rng: np.array(list("abc"))[
            (np.c_[[-1, 0, 1]] * eta / 1.5 + rng.gumbel(size=(3, eta.size))).argmax(axis=0)
        ],
    ),
    "Counts, 200 rows": (
        200,
        lambda eta, rng: rng.poisson(np.exp(eta / 3) * rng.gamma(4, 0.25, eta.size)),
    ),
}
HEADER = f"| Outcome | {' | '.join(SHOWN)} |\n|---|" + "--:|" * len(SHOWN)


def trial(outcome, signal, rng):
    """The recommendation, and each candidate's loss on new rows once it is fitted on all the old."""
    (rows, draw), (name, spread) = OUTCOMES[outcome], SHOWN[signal]
    width, mean_of, _ = SIGNALS[name]
    x = rng.normal(size=(width, rows + NEW_ROWS))
    eta = mean_of(x)
    y = draw(spread * (eta - eta.mean()) / eta.std(), rng)
    old, new = (
        {f"x{i}": values[part] for i, values in enumerate(x)}
        for part in (slice(rows), slice(rows, None))
    )
    family = "poisson" if y.dtype.kind == "i" else None
    race = bh.compare("y ~ .", old | {"y": y[:rows]}, family=family, n_jobs=1)
    came = y[rows:] if family else np.unique(y, return_inverse=True)[1][rows:]
    losses = {
        entry.learner.name: race._metric.of(came, entry.learner.fit(race._whole).predict(new).T)
        for entry in race._entries
    }
    return race, losses


def run(n_noise=6, n_signal=2):
    for index, outcome in enumerate(OUTCOMES):
        cells = []
        for place, signal in enumerate(SHOWN):
            count = n_noise if signal == "Noise" else n_signal
            trials = [
                trial(outcome, signal, np.random.default_rng([index, place, i]))
                for i in range(count)
            ]
            excess = np.mean([by[race.recommended] / min(by.values()) - 1 for race, by in trials])
            means = sum(race.recommends_baseline for race, _ in trials)
            cells.append(
                f"{excess:.1%}"
                + (f", the mean in {means} of {count}" if means or signal == "Noise" else "")
            )
        yield f"| {outcome} | {' | '.join(cells)} |"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(HEADER, *run(), sep="\n")
