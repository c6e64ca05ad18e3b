"""Every fold gets its share of every class, in memory and in parts."""

import numpy as np
import pandas as pd
import pytest

import betahat as bh
from betahat.design.assembly import build_design
from betahat.design.response import ANY_OUTCOME
from betahat.resampling.folds import split

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"y": RNG.permutation(np.repeat(list("abc"), [170, 25, 5]))}).assign(
    i=np.arange(200), firm=lambda d: d.y + (d.i % 10).astype(str)
)
DATA.loc[DATA.y == "c", "firm"] = list("vwxyz")


def counts(formula, scheme, seed=0, **roles):
    design = build_design(formula, DATA, outcomes=ANY_OUTCOME, **roles)
    folds = split(design, scheme, seed)
    return folds, np.array([[sum(DATA.y[fold.test] == c) for c in "abc"] for fold in folds])


@pytest.mark.parametrize("seed", range(3))
def test_rows_are_dealt_evenly(seed):
    assert (counts("y ~ i", bh.KFold(5, repeats=2), seed)[1] == [34, 5, 1]).all()
    assert (counts("y ~ i", bh.Holdout(0.2), seed)[1] == [34, 5, 1]).all()
    for formula in ("y == 'c' ~ i", "I(1 * (y == 'c')) ~ i"):
        assert (counts(formula, bh.KFold(5), seed)[1][:, 2] == 1).all()


def test_groups_stay_whole_and_share_out_the_rare_class():
    folds, found = counts("y ~ i", bh.KFold(5), cluster="firm")
    assert (found[:, 2] == 1).all()
    assert (found > 0).all()
    assert not any(set(DATA.firm[fold.train]) & set(DATA.firm[fold.test]) for fold in folds)


def test_time_order_wins():
    folds, _ = counts("y ~ 1", bh.WalkForward(3), time="i")
    assert all(fold.train.max() < fold.test.min() for fold in folds)
