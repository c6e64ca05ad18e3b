"""Boosting under each kind of loss, from a frame, beside its peers at 100 rounds of 31 leaves."""

import functools

import numpy as np
from sklearn.metrics import log_loss, mean_poisson_deviance

import betahat as bh
from benchmarks.harness import race
from benchmarks.tables import friedman, halves
from benchmarks.trees import boosters

WORK = [
    ("two classes", 2_000, 10),
    ("two classes", 20_000, 20),
    ("two classes", 200_000, 30),
    ("two classes", 2_000_000, 10),
    ("five classes", 50_000, 20),
    ("Poisson", 200_000, 30),
]
POISSON = {
    "LightGBM": {"objective": "poisson"},
    "XGBoost": {"objective": "count:poisson"},
    "scikit-learn": {"loss": "poisson"},
}


def table(kind, rows, columns):
    frame, rng = friedman(rows * 5 // 4, columns), np.random.default_rng(1)
    signal = (frame.y - frame.y.mean()) / frame.y.std()
    if kind == "Poisson":
        return frame.assign(y=rng.poisson(np.exp(0.7 * signal)))
    cuts = [0] if kind == "two classes" else [-3, -1, 1, 3]
    return frame.assign(y=np.digitize(3 * signal + rng.logistic(size=len(frame)), cuts))


def compared(kind, rows, columns):
    train, test = halves(table(kind, rows, columns))
    x, new, fits = train.drop(columns="y"), test.drop(columns="y"), {}
    if kind == "Poisson":
        peers = {name: peer.set_params(**POISSON[name]) for name, peer in boosters().items()}
        formula, options, score, method = (
            "y ~ .",
            {"loss": "poisson"},
            mean_poisson_deviance,
            "predict",
        )
    else:
        peers = boosters("Classifier")
        formula, options, score, method = "factor(y) ~ .", {}, log_loss, "predict_proba"
    row = race(
        f"Boosting, {kind}, {rows:,} x {columns}",
        lambda: fits.update(ours=bh.boost(formula, train, n_estimators=100, **options)),
        {name: functools.partial(peer.fit, x, train.y) for name, peer in peers.items()},
    )
    ours, theirs = fits["ours"].predict(test), getattr(peers[row.peer], method)(new)
    row.remark = f"Loss {score(test.y, ours) / score(test.y, theirs):.3f} of the peer's"
    return row


def run():
    for work in WORK:
        yield compared(*work)
