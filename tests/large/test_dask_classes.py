"""A comparison of classes on Dask's workers is the one in memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
from support import wave

import betahat as bh


def test_classes_are_compared_on_the_workers(client):
    data = wave(300).assign(
        grade=lambda d: np.array(list("abc"))[np.digitize(d.x + 3 * d.e, [-1, 1])],
        firm=lambda d: d.i % 20,
    )
    want, got = (
        bh.compare("grade ~ x", rows, ["glm", "grade ~ i"], group="firm")
        for rows in (data, dd.from_pandas(data, npartitions=3))
    )
    assert str(got) == str(want)
    pd.testing.assert_frame_equal(got.predictions, want.predictions, check_dtype=False)
    pd.testing.assert_frame_equal(got.best.predict_set(data), want.best.predict_set(data))
