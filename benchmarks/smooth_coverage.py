"""How often a gam's default 95% bands and intervals hold the truth, and how often its test errs.

The model is y ~ s(x) + s(w) + z, where w has no effect. Bands are judged at the sample's own x.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import signal, special

import betahat as bh

HEADER = (
    "| Design | Mean's band | Its width over an oracle's | Curve's band | Slope of z |"
    " False alarms for s(w) | edf of s(x) |\n|---|--:|--:|--:|--:|--:|--:|"
)
SLOPE = 0.3


def wave(x):
    return np.sin(2 * np.pi * x)


def line(x):
    return x


def gentle(x):
    return 2 * np.square(x)


@dataclass(frozen=True)
class Case:
    rows: int
    curve: Callable = wave
    family: str = "gaussian"
    level: float = 0.0
    is_skewed: bool = False
    is_uneven: bool = False  # the errors' SD, or for counts their mean
    clusters: int = 0
    varies_within: bool = False
    persistence: float = 0.0

    def draw(self, rng):
        n, options = self.rows, {}
        x, w, z = rng.uniform(size=n), rng.uniform(size=n), rng.normal(size=n)
        noise = 0.5 * rng.normal(size=n)
        if self.is_skewed:
            x, w = rng.lognormal(size=(2, n))
        if self.is_uneven:
            noise *= 0.2 + x + w
        if self.clusters:
            group = options["cluster"] = np.arange(n) % self.clusters
            share = 0.5 * self.varies_within
            x, w = (
                share * v + (1 - share) * rng.uniform(size=self.clusters)[group] for v in (x, w)
            )
            z = z + rng.normal(size=self.clusters)[group]
            noise += 0.4 * rng.normal(size=self.clusters)[group]
        if self.persistence:
            options["time"], x = np.arange(n), np.linspace(0, 1, n)
            shocks = rng.normal(size=(3, n + 100)) * np.sqrt(1 - self.persistence**2)
            noise, w, z = signal.lfilter([1], [1, -self.persistence], shocks)[:, 100:]
            noise = 0.5 * noise
        mean = self.level + self.curve(x) + SLOPE * z
        y = mean + noise
        if self.family == "binomial":
            mean = special.expit(mean)
            y = special.ndtr(noise / (0.64 if self.clusters else 0.5)) < mean
        elif self.family != "gaussian":
            mean = np.exp(mean)
            extra = rng.gamma(2, 1 / 2, n)
            y = mean * extra
            if self.family != "gamma":
                y = rng.poisson(y if self.is_uneven else mean)
        return {"x": x, "w": w, "z": z, "y": y}, mean, options


CASES = {
    "25 rows": Case(25),
    "50 rows, a gentle curve": Case(50, gentle),
    "200 rows, a line": Case(200, line),
    "200 rows": Case(200),
    "200 rows, SD growing with x and w": Case(200, is_uneven=True),
    "200 rows, skewed x, a log": Case(200, np.log, is_skewed=True),
    "Two classes, 100 rows": Case(100, family="binomial"),
    "Two classes, 500 rows": Case(500, family="binomial"),
    "Rare counts, 200 rows": Case(200, family="poisson", level=-1.5),
    "Overdispersed counts, 150 rows": Case(150, family="poisson", level=1.5, is_uneven=True),
    "Gamma, 60 rows": Case(60, family="gamma"),
    "8 clusters, x varies within": Case(160, clusters=8, varies_within=True),
    "12 clusters, x fixed within": Case(180, gentle, clusters=12),
    "40 clusters, x fixed within": Case(400, clusters=40),
    "Two classes, 30 clusters": Case(600, gentle, "binomial", -0.5, clusters=30),
    "60 periods, AR 0.5, x the time": Case(60, gentle, persistence=0.5),
    "200 periods, AR 0.8, x the time": Case(200, persistence=0.8),
}


def one_sample(case, rng):
    data, mean, options = case.draw(rng)
    model = bh.gam("y ~ s(x) + s(w) + z", data, family=case.family, **options)
    band = model.predict_interval(data, kind="confidence")
    prediction, low, high = (band[key].to_numpy() for key in ("prediction", "low", "high"))
    curve = model.curves("x", points=25)
    height = case.curve(curve["x"].to_numpy()) - case.curve(data["x"]).mean()
    slope, (edf, _), (_, p_value) = (
        model.coefficients.row(1, named=True),
        model.smooths["edf"],
        model.smooths["p_value"],
    )
    link = model._family.link
    return (
        np.mean((low <= mean) & (mean <= high)),
        np.mean(link(high) - link(low)),
        np.mean(np.square(link(prediction) - link(mean))),
        np.mean((curve["low"].to_numpy() <= height) & (height <= curve["high"].to_numpy())),
        slope["ci_low"] <= SLOPE <= slope["ci_high"],
        p_value < 0.05,
        edf,
    )


def run(cases=CASES, repeats=120):
    for name, case in cases.items():
        rng = np.random.default_rng(0)
        samples = np.array([one_sample(case, rng) for _ in range(repeats)])
        band, _, square, curve, slope, alarms, edf = samples.mean(axis=0)
        excess = np.median(samples[:, 1]) / (2 * 1.96 * np.sqrt(square))
        yield (
            f"| {name} | {band:.1%} | {excess:.2f} | {curve:.1%} | {slope:.1%} | {alarms:.1%} |"
            f" {edf:.1f} |"
        )
