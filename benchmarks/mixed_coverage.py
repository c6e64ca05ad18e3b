"""How often the default 95% intervals of mixed models cover, with few and unequal groups."""

from dataclasses import dataclass

import numpy as np

import betahat as bh

HEADER = (
    "| Design | Singular | Intercept | Slope | Group-level term | Width | Known group | New group |"
    " Predicted effects |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|"
)
REPEATS = 800


@dataclass(frozen=True)
class Study:
    """The SDs are of the intercepts, the slopes and a crossed factor; the residuals' is 1."""

    name: str
    sizes: tuple[int, ...]
    intercept_sd: float
    slope_sd: float = 0.0
    crossed_sd: float = 0.0
    is_skewed: bool = False

    @property
    def formula(self):
        varying = "(x | g)" if self.slope_sd else "(1 | g)"
        return f"y ~ x + treated + {varying}" + (" + (1 | item)" if self.crossed_sd else "")

    def draw(self, rng):
        """The rows; one more of each group, with as many of new groups; and the groups' effects."""
        count = len(self.sizes)
        g = np.concatenate([np.repeat(np.arange(count), self.sizes), np.arange(2 * count)])
        x, item = rng.normal(size=g.size), rng.integers(6, size=g.size)

        def noise(size):
            return rng.exponential(size=size) - 1 if self.is_skewed else rng.normal(size=size)

        effects = noise(2 * count) * self.intercept_sd
        y = effects[g] + noise(2 * count)[g] * self.slope_sd * x
        y += noise(6)[item] * self.crossed_sd + noise(g.size)
        columns = {"y": y, "x": x, "treated": g % 2, "g": g, "item": item}
        parts = slice(-2 * count), slice(-2 * count, None)
        tables = ({name: values[part] for name, values in columns.items()} for part in parts)
        return *tables, effects[:count]


UNEQUAL = (2, 3, 4, 6, 10, 40)
STUDIES = (
    Study("4 groups of 20, ICC 0.1", (20,) * 4, 0.33),
    Study("5 groups of 4, ICC 0.5", (4,) * 5, 1.0),
    Study("6 groups of 5, no variance", (5,) * 6, 0.0),
    Study("6 groups of 2 to 40, ICC 0.2", UNEQUAL, 0.5),
    Study("5 groups of 3 to 100, ICC 0.06", (3, 5, 20, 60, 100), 0.25),
    Study("12 groups of 2 to 40, ICC 0.2, skewed", UNEQUAL * 2, 0.5, is_skewed=True),
    Study("Slopes, 6 groups of 6", (6,) * 6, 0.7, 0.5),
    Study("Slopes, 6 groups of 2 to 40", UNEQUAL, 0.5, 0.4),
    Study("Slopes, 30 groups of 5", (5,) * 30, 1.0, 0.3),
    Study("8 groups of 6, crossed with 6 items", (6,) * 8, 0.5, crossed_sd=0.5),
)


def row(study, repeats=REPEATS):
    """Width is the group-level term's median, over that of an interval with its true SD."""
    rng, trials = np.random.default_rng(0), []
    for _ in range(repeats):
        data, new, effects = study.draw(rng)
        model = bh.mixed(study.formula, data)
        table, ends = model.coefficients, model.predict_interval(new)
        low, high = table["ci_low"].to_numpy(), table["ci_high"].to_numpy()
        is_inside = (ends["low"].to_numpy() <= new["y"]) & (new["y"] <= ends["high"].to_numpy())
        shares = [model.is_singular, *((low <= 0) & (high >= 0)), *is_inside.reshape(2, -1).mean(1)]
        predicted = model.random_effects.filter(group="g", term="(Intercept)")
        shares.append(
            (
                (predicted["ci_low"].to_numpy() <= effects)
                & (effects <= predicted["ci_high"].to_numpy())
            ).mean()
        )
        trials.append([*shares, table["estimate"][2], high[2] - low[2]])
    *shares, estimates, widths = np.array(trials).T
    cells = [f"{share.mean():.1%}" for share in shares]
    cells.insert(4, f"{np.median(widths) / (2 * 1.96 * estimates.std()):.2f}")
    return f"| {' | '.join([study.name, *cells])} |"


def run():
    return map(row, STUDIES)
