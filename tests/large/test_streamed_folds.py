"""Data in parts is split, and its gaps are filled, as it is in memory."""

import numpy as np
import polars as pl
import pytest
from support import close, wave

import betahat as bh
from betahat.design.opening import open_design
from betahat.design.response import ANY_OUTCOME
from betahat.resampling.folds import split
from betahat.resampling.segments import holdout_segments, segments_of


@pytest.mark.parametrize("scheme", [bh.WalkForward(3), bh.Holdout()])
def test_segments_keep_the_stated_horizon_before_each_test(scheme):
    query = pl.from_pandas(wave(2000)[["i", "x", "y"]]).lazy()
    stream = open_design("y ~ x", query, time="i", horizon=12)
    segments = segments_of(stream, scheme, 0)
    labels = np.concatenate(stream.summed(lambda part: [segments.label(part)]))
    for fold in segments.folds:
        trained, tested = (np.flatnonzero(np.isin(labels, own)) for own in fold)
        assert tested.min() - trained.max() == 12


def test_gaps_are_filled_from_every_part():
    data = wave(2000).assign(x=lambda d: (d.x + d.i / 500).mask(d.i % 7 == 0))
    data["k"] = (data.i % 3).mask(data.i > 1900)
    query = pl.from_pandas(data[["x", "k", "y"]]).lazy()
    streamed = bh.ols("y ~ impute(x) + addNA(k)", query)
    assert streamed._is_in_parts
    by_hand = data.fillna({"x": data.x.median(), "k": 9})
    matrix = np.column_stack([np.ones(2000), by_hand.x, *(by_hand.k == k for k in (1, 2, 9))])
    close(streamed.coefficients["estimate"], np.linalg.lstsq(matrix, data.y, rcond=None)[0])


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_classes_are_spread_over_the_same_folds(cluster):
    data = wave(2000).assign(firm=lambda d: d.i % 37, kind=lambda d: (d.y // 2).map("k{}".format))
    options = {"cluster": cluster, "outcomes": ANY_OUTCOME}
    stream = open_design("kind ~ x", pl.from_pandas(data).lazy(), **options)
    assert stream.only_part is None
    for scheme, find in [(bh.KFold(4), segments_of), (bh.Holdout(0.1), holdout_segments)]:
        segments = find(stream, scheme, 3)
        labels = np.concatenate(stream.summed(lambda part, each=segments: [each.label(part)]))
        folds = split(open_design("kind ~ x", data, **options), scheme, 3)
        for fold, streamed in zip(folds, segments.folds, strict=True):
            assert np.array_equal(fold.test, np.flatnonzero(np.isin(labels, streamed.test)))
