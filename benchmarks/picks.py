"""How much worse the model that `compare` recommends predicts than the best of its candidates."""

import warnings

import numpy as np

import betahat as bh

SIZES = {60: 12, 100: 12, 300: 6, 1000: 2, 5000: 1}  # rows: tables drawn for each signal
HEADER = (
    "| Signal | "
    + " | ".join(f"{rows:,} rows" for rows in SIZES)
    + " |\n|---|"
    + "--:|" * len(SIZES)
)
NEW_ROWS = 4000
SIGNALS = {  # name: the predictors, the mean of the outcome, and the share of its variance
    "Linear, R² 0.3": (5, lambda x: x[0] + 0.7 * x[1] + 0.5 * x[2], 0.3),
    "Linear, R² 0.8": (3, lambda x: x.sum(axis=0), 0.8),
    "Linear in 2 of 15 columns, R² 0.5": (15, lambda x: x[0] - x[1], 0.5),
    "Weak, R² 0.1": (5, lambda x: x[0] + 0.5 * x[1], 0.1),
    "Slightly bent, R² 0.6": (3, lambda x: x[0] + 0.3 * x[0] ** 2 + x[1], 0.6),
    "Curved, R² 0.7": (4, lambda x: np.sin(2 * x[0]) + 0.5 * x[1] ** 2 + 0.5 * x[2], 0.7),
    "A step and a product, R² 0.5": (4, lambda x: 2.0 * (x[0] > 0) + x[1] * x[2], 0.5),
    "Noise": (5, lambda x: x[0], 0.0),
}


def draw(signal, rows, rng):
    """A table to compare on, and new rows from the same source."""
    width, mean_of, r2 = SIGNALS[signal]
    x = rng.normal(size=(width, rows + NEW_ROWS))
    mean = mean_of(x)
    y = np.sqrt(r2) * mean / mean.std() + np.sqrt(1 - r2) * rng.normal(size=mean.size)
    columns = {f"x{index}": values for index, values in enumerate(x)} | {"y": y}
    return [
        {name: values[part] for name, values in columns.items()}
        for part in (slice(rows), slice(rows, None))
    ]


def true_errors(comparison, new):
    """Each candidate's RMSE on the new rows, once it is fitted on all the old ones."""
    errors = {}
    for entry in comparison._entries:
        model = entry.learner.fit(comparison._whole)
        errors[entry.learner.name] = np.sqrt(np.mean(np.square(model.predict(new) - new["y"])))
    return errors


def run():
    for index, signal in enumerate(SIGNALS):
        cells = []
        for rows, count in SIZES.items():
            losses, means = [], 0
            for trial in range(count):
                data, new = draw(signal, rows, np.random.default_rng([1, index, rows, trial]))
                comparison = bh.compare("y ~ .", data, n_jobs=1)
                errors = true_errors(comparison, new)
                losses.append(errors[comparison.recommended] / min(errors.values()) - 1)
                means += comparison.recommended == "mean"
            cell = f"{np.mean(losses):.1%}"
            cells.append(f"{cell}, the mean in {means} of {count}" if signal == "Noise" else cell)
        yield f"| {signal} | {' | '.join(cells)} |"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(HEADER, *run(), sep="\n")
