"""Grouped tables, and the mixed model written out with dense matrices."""

import numpy as np
import pandas as pd


def study(groups=12, rows=120, slope_sd=0.6, seed=0):
    """Unequal groups g, within schools, crossed with items."""
    rng = np.random.default_rng(seed)
    g = np.concatenate([np.arange(groups).repeat(2), rng.integers(groups, size=rows - 2 * groups)])
    x, item = rng.normal(size=rows), rng.integers(7, size=rows)
    y = 2 + x + rng.normal(size=groups)[g] + slope_sd * rng.normal(size=groups)[g] * x
    columns = {"x": x, "g": g, "treated": g % 2, "arm": np.array(list("abc"))[g % 3]}
    return pd.DataFrame(columns).assign(
        y=y + rng.normal(size=rows),
        item=item,
        school=g // 3,
        w=rng.uniform(0.5, 2, rows),
        item_effect=rng.normal(size=7)[item],
        school_effect=rng.normal(size=groups)[g // 3],
    )


class Dense:
    """`blocks` has, for each grouping, its rows' levels, its columns and its covariance."""

    def __init__(self, x, y, blocks, variance, weights=None):
        from scipy.linalg import block_diag

        self.x, self.y = x, np.asarray(y)
        dummies = [pd.get_dummies(np.asarray(levels)).to_numpy(float) for levels, _, _ in blocks]
        self.z = np.hstack(
            [
                (ones[:, :, None] * columns[:, None]).reshape(len(x), -1)
                for ones, (_, columns, _) in zip(dummies, blocks, strict=True)
            ]
        )
        self.g = block_diag(
            *(np.kron(np.eye(d.shape[1]), b[2]) for d, b in zip(dummies, blocks, strict=True))
        )
        noise = variance / (np.ones(len(x)) if weights is None else np.asarray(weights))
        self.v = self.z @ self.g @ self.z.T + np.diag(noise)
        self.inverse = np.linalg.inv(self.v)
        self.vcov = np.linalg.inv(x.T @ self.inverse @ x)
        self.beta = self.vcov @ x.T @ self.inverse @ self.y
        self.left = self.y - x @ self.beta
        self.effects = self.g @ self.z.T @ self.inverse @ self.left

    def deviance(self, restricted=True):
        count = len(self.y) - restricted * self.x.shape[1]
        logs = np.linalg.slogdet(self.v)[1] - restricted * np.linalg.slogdet(self.vcov)[1]
        return logs + self.left @ self.inverse @ self.left + count * np.log(2 * np.pi)


def covariance_of(model, group):
    """From the public tables."""
    own = model.variance_components.query("group == @group")
    places = {term: place for place, term in enumerate(own.term)}
    matrix = np.eye(len(own))
    for row in model.correlations.itertuples():
        if row.group == group:
            pair = places[row.term], places[row.other]
            matrix[pair] = matrix[pair[::-1]] = np.nan_to_num(row.correlation)
    return matrix * np.outer(own.sd, own.sd)


def dense_of(model, data, varying, weights=None, variances=None):
    """`varying` gives each grouping's levels and slopes. `variances` replace the fit's own."""
    *covariances, variance = variances or [
        *(covariance_of(model, group) for group in varying),
        model.stats.sigma**2,
    ]
    blocks = [
        (levels, data.assign(one=1.0)[columns].to_numpy(), covariance)
        for (levels, columns), covariance in zip(varying.values(), covariances, strict=True)
    ]
    return Dense(model.design_matrix().to_numpy(), data.y, blocks, variance, weights)
