"""Tree fits that must not notice how their table is divided."""

import numpy as np
from large.parts import table
from support import close

FORMULA = "y ~ x + z + g + factor(k)"
BOOSTS = [
    (FORMULA, {}),
    (
        FORMULA,
        {"max_leaf_nodes": 4},
    ),  # few enough for each root to come from the last tree's leaves
    ("y > 1 ~ x + firm + offset(w)", {"weights": "w"}),
    ("factor(year %% 3) ~ y + x + firm", {"subsample": 0.8}),
    ("abs(y) ~ x + firm + offset(w)", {"loss": "tweedie"}),
    (FORMULA, {"weights": "w", "subsample": 0.6, "max_features": 2}),
    (FORMULA, {"loss": "huber", "weights": "w", "monotone": {"x": 1}}),
    (
        "y ~ scale(x) + firm + offset(w)",
        {"max_depth": 3},
    ),  # firm has so many levels that it is scored
    (
        "I(y + 1e9 * (t > 2800)) ~ t + x",
        {"learning_rate": 1, "max_leaf_nodes": 6},
    ),  # needs rescaling
]
DATA = table()


def long_table(n):
    """Longer than the samples that set the cuts; `rare` is 1 in three rows only."""
    rng = np.random.default_rng(1)
    data = table(n)[["t", "z", "w", "g", "firm"]].assign(x=rng.normal(size=n), rare=0.0)
    data.loc[[n // 2, n - 9, n - 2], "rare"] = 1.0
    return data.assign(
        y=np.sin(3 * data.x) + (data.g == "n") + 500 * data.rare + rng.normal(size=n)
    )


def same_trees(got, want):
    assert got._is_in_parts
    assert got._sample.dropped_summary() == want._sample.dropped_summary()
    assert len(got._trees) == len(want._trees) < got._trees.nodes.size
    assert (got._trees.nodes[["test", "left"]] == want._trees.nodes[["test", "left"]]).all()
    close(got._trees.nodes["threshold"], want._trees.nodes["threshold"], 1e-9)
    close([got._base, got._scale], [want._base, want._scale], 1e-12)
    close(got._trees.values, want._trees.values, 1e-12, 1e-15)
