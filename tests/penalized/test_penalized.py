import pydoc

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso
from support import close, column, printed, wave

import betahat as bh
from betahat.penalized import lasso_path


def table(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(rows, columns)) + 2 * rng.normal(size=(rows, 1))) * rng.uniform(
        0.1, 9, columns
    ) + 5
    y = x[:, :5] @ rng.normal(size=5) + 3 * rng.normal(size=rows)
    return pd.DataFrame(x).add_prefix("x").assign(y=y, w=rng.uniform(0.2, 3, rows)), x, y


def test_scale_and_intercept():
    data = wave()
    printed(column(bh.lasso("y ~ x + z", data, penalty=0.1)), (0.947785, 1.878853, -0.668840))
    moved = data.assign(x=data.x / 1000, y=data.y + 1000)
    printed(column(bh.lasso("y ~ x + z", moved, penalty=0.1)), (1000.947785, 1878.853, -0.668840))
    for fit in (bh.lasso, bh.ridge, bh.elastic_net):
        close(fit("y ~ x + z", moved).fitted - 1000, fit("y ~ x + z", data).fitted, atol=1e-9)


def test_nearly_equal_columns_converge_or_are_an_error(monkeypatch):
    formula = "I(z + 0.01 * e) ~ x + I(x + 0.01 * z)"
    printed(column(bh.lasso(formula, wave(), penalty=1e-4))[1:], (-97.5749, 97.5752))
    monkeypatch.setattr(lasso_path, "_TOLERANCE", -1.0)
    with pytest.raises(bh.BetahatError, match="did not converge"):
        bh.lasso(formula, wave(), penalty=1e-4)


@pytest.mark.parametrize("l1_ratio", [0, 0.3, 1])
@pytest.mark.parametrize(("rows", "columns"), [(80, 12), (30, 60), (60, 900), (700, 520)])
def test_the_whole_path_meets_the_optimality_conditions(rows, columns, l1_ratio):
    data, x, y = table(rows, columns)
    data["x7"] = x[:, 7] = x[:, 6]  # a column that repeats another
    model = bh.elastic_net(
        "y ~ .", data, l1_ratio=l1_ratio, weights="w", unpenalized="x1", cv="holdout"
    )
    shares = (data.w / data.w.sum()).to_numpy()
    scales = np.sqrt(shares @ (x - shares @ x) ** 2)
    for penalty, estimates in zip(
        model.path.penalty, model.coefficient_path.to_numpy(), strict=True
    ):
        residuals, slopes, own = (
            y - estimates[0] - x @ estimates[1:],
            estimates[1:] * scales,
            penalty * (np.arange(columns) != 1),
        )
        gradient = (shares * residuals) @ x / scales - own * (1 - l1_ratio) * slopes
        assert abs(shares @ residuals) < 1e-8
        close(gradient[slopes != 0], (own * l1_ratio * np.sign(slopes))[slopes != 0], atol=1e-7)
        assert (np.abs(gradient) <= own * l1_ratio + 1e-7).all()
    assert len(model.path) == 100


def test_a_tiny_penalty_on_wide_data_interpolates():
    data, _, y = table(40, 300)
    model = bh.lasso("y ~ . - w", data, penalty=1e-7)
    assert len(model.selected) <= 39
    close(model.fitted, y, atol=1e-3)


@pytest.mark.parametrize(("rows", "columns"), [(90, 8), (40, 150)])
def test_validation_equals_separate_fits_of_each_fold(rows, columns):
    data, x, y = table(rows, columns)
    groups, penalties = np.arange(rows) % 4, [2.0, 0.5, 0.2]
    model, errors = (
        bh.lasso("y ~ . - w", data, penalty=penalties, group=groups, cv="loo", rule="1se"),
        np.empty((3, rows)),
    )
    for fold in range(4):
        train = groups != fold
        scaled = (x - x[train].mean(axis=0)) / x[train].std(axis=0)
        for index, penalty in enumerate(penalties):
            errors[index, ~train] = (
                Lasso(penalty, tol=1e-12, max_iter=10**6)
                .fit(scaled[train], y[train])
                .predict(scaled)
                - y
            )[~train]
    close(model.path.rmse, np.sqrt((errors**2).mean(axis=1)), 1e-6)
    assert model.penalty >= penalties[np.argmin(model.path.rmse)]


@pytest.mark.parametrize(("rows", "columns"), [(30, 6), (20, 120)])
def test_ridge_leaves_one_out_exactly(rows, columns):
    data, x, y = table(rows, columns)
    w, model = (
        data.w.to_numpy(),
        bh.ridge("y ~ .", data, weights="w", penalty=[3, 0.01], standardize=False),
    )
    full = np.column_stack([np.ones(rows), x])

    def smoother(weights, penalty):
        return full @ np.linalg.solve(
            full.T * weights @ full + w.sum() * penalty * np.diag(np.arange(columns + 1) > 0),
            full.T * weights,
        )

    for penalty, rmse in zip(model.path.penalty, model.path.rmse, strict=True):
        errors = [
            smoother(w * (np.arange(rows) != row), penalty)[row] @ y - y[row] for row in range(rows)
        ]
        close(rmse, np.sqrt(np.average(np.square(errors), weights=w)), 1e-6)
    close(model.effective_df, np.trace(smoother(w, model.penalty)), 1e-7)


def test_knots_are_learned_in_each_fold_and_time_walks_forward():
    model = bh.lasso("y ~ ns(x, 4) + z", wave(100), time="i", cv=3, penalty=[0.1, 0.01])
    alone = bh.cross_validate(bh.lasso("y ~ ns(x, 4) + z", wave(100), time="i", penalty=0.1), cv=3)
    close(model.path.rmse[0], alone.rmse, 1e-8)
    assert "walk-forward" in str(model)
    assert list(model.coefficients.columns) == ["term", "estimate"]


@pytest.mark.parametrize("function", [bh.ridge, bh.lasso])
def test_ridge_and_lasso_offer_no_l1_ratio(function):
    shown = pydoc.plain(pydoc.render_doc(function))
    assert "unpenalized" in shown
    assert "l1_ratio" not in shown
    with pytest.raises(bh.BetahatError, match=r"use elastic_net"):
        function("y ~ x", wave(), l1_ratio=0.5)
