import numpy as np
import pytest
from support import close, column, wave

import betahat as bh


@pytest.mark.parametrize("fit", [bh.forest, bh.boost, bh.tree, bh.ols])
def test_default_importance_is_not_fooled_by_a_noise_column(fit):
    data = wave(400).assign(
        b=lambda d: d.i % 2, u=lambda d: np.sin(d.i**3.0), y=lambda d: 0.7 * d.b + d.e
    )
    importance = fit("y ~ u + b", data).importance()
    assert importance.names == ("b", "u")
    assert abs(importance["u"]) < 0.15 * importance["b"]


def test_shuffling_a_linear_term_costs_twice_its_variance():
    data = wave(4000)
    close(bh.ols("y ~ x + poly(z, 2)", data).importance(data).values, [2 * 4 * 0.5, 2 * 0.5], 0.06)


def test_error_reduction_shares_the_explained_variance():
    data = wave(400).assign(
        a=lambda d: d.i % 2, b=lambda d: d.i // 2 % 2, y=lambda d: 2 * d.a + d.b
    )
    close(
        bh.tree("y ~ a + b", data, max_depth=2).importance(method="error_reduction").values,
        [0.8, 0.2],
    )


def test_partial_dependence_sets_a_column_in_every_term():
    data = wave()
    model = bh.ols("y ~ x + I(x^2) + z + g", data)
    b, values = column(model), np.array([-1, 0, 2])
    rest = data.y.mean() - b[1] * data.x.mean() - b[2] * (data.x**2).mean()
    close(
        model.partial_dependence("x", values=values).predictions,
        rest + b[1] * values + b[2] * values**2,
    )
    by_level = model.partial_dependence("g").table
    assert list(by_level.value) == list("abcd")
    close(by_level.prediction[1:] - by_level.prediction[0], b[4:])
