"""The default tree, forest and kNN of classes against scikit-learn's, on tables that played no part in ours.

The gap is the mean distance between the probabilities and the outcomes' shares, in ten equal bins.
"""

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import betahat as bh
from benchmarks.boosted_classes import TABLES, labelled
from benchmarks.tables import as_codes, halves

HEADER = (
    "| Model | scikit-learn's | Log loss over the peer's: median | Worst | Mean gap | The peer's |"
    " Accuracy | The peer's |\n|---|---|--:|--:|--:|--:|--:|--:|"
)
_MOST_ROWS = 4_000


def sigmoid(estimator):
    return CalibratedClassifierCV(estimator, cv=3, ensemble=False)


PEERS = {
    ("tree", "leaves of 20"): lambda: DecisionTreeClassifier(min_samples_leaf=20, random_state=0),
    ("forest", "default"): lambda: RandomForestClassifier(random_state=0),
    ("forest", "calibrated"): lambda: sigmoid(RandomForestClassifier(random_state=0)),
    ("knn", "k = 15"): lambda: KNeighborsClassifier(15),
    ("knn", "k = 15, calibrated"): lambda: sigmoid(KNeighborsClassifier(15)),
}


def scores(probabilities, classes, test):
    """The log loss, in which 0 counts as 0.001; the gap; and the accuracy."""
    if probabilities.ndim == 1:
        probabilities = np.column_stack([1 - probabilities, probabilities])
    came_true = test.y.to_numpy()[:, None] == np.array(classes)
    earned = probabilities[came_true]
    bins = np.minimum(10 * probabilities.ravel(), 9).astype(int)
    gaps = np.bincount(bins, (probabilities - came_true).ravel())
    return (
        -np.log(np.where(earned > 0, earned, 1e-3)).mean(),
        np.abs(gaps).sum() / bins.size,
        came_true[np.arange(len(test)), probabilities.argmax(axis=1)].mean(),
    )


def standardised(train, test):
    """As our kNN places them: numbers over their SD, and a column for each level."""
    x, new = (pd.get_dummies(rows.drop(columns="y"), dtype=float) for rows in (train, test))
    spreads = train.select_dtypes("number").std().reindex(x.columns).fillna(1).replace(0, 1)
    return x / spreads, new / spreads


def run():
    found = {key: [] for key in PEERS}
    for table in TABLES:
        frame = labelled(*table).dropna().sample(frac=1, random_state=0)[:_MOST_ROWS]
        train, test = halves(frame, share=0.5)
        models = {name: getattr(bh, name)("y ~ .", train) for name in ("tree", "forest", "knn")}
        for (name, label), make in PEERS.items():
            x, new = standardised(train, test) if name == "knn" else map(as_codes, (train, test))
            model, peer = models[name], make().fit(x, train.y)
            ours = scores(model.predict(test), model.classes, test)
            found[name, label].append([ours, scores(peer.predict_proba(new), peer.classes_, test)])
    for (name, label), pairs in found.items():
        ratios = [ours[0] / theirs[0] for ours, theirs in pairs]
        figures = [np.median(ratios), max(ratios), *np.mean(pairs, axis=0).T[1:].ravel()]
        yield f"| `{name}` | {label} | {' | '.join(f'{figure:.3f}' for figure in figures)} |"
