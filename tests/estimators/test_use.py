import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from scipy import sparse
from sklearn import linear_model, neighbors
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import BASE_ESTIMATES, close, printed, wave

import betahat as bh
from betahat.sklearn import KNN, OLS, Bagging, Boost, Forest, Lasso, Ridge, Tree

DATA = wave()
X, Y = DATA[["x", "z"]], DATA.y
FORMS = {
    "pandas": lambda frame: frame,
    "numbered columns": lambda frame: frame.set_axis([7, 3], axis=1),
    "awkward names": lambda frame: frame.set_axis(["Unnamed: 0", "y"], axis=1),
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "rows": lambda frame: np.ascontiguousarray(frame),
    "columns": lambda frame: np.asfortranarray(frame),
    "lists": lambda frame: frame.to_numpy().tolist(),
    "objects": lambda frame: frame.to_numpy(object),
    "sparse": lambda frame: sparse.csr_array(frame.to_numpy()),
}


@pytest.mark.parametrize("form", FORMS)
def test_least_squares_has_an_intercept_and_predicts_one_row(form):
    fitted = OLS().fit(FORMS[form](X), Y)
    printed([fitted.intercept_, *fitted.coef_], BASE_ESTIMATES)
    printed(fitted.predict(FORMS[form](X[:1])), [0.137141])


def test_one_weight_for_all_rows_changes_nothing():
    printed(OLS().fit(X, Y, sample_weight=2).coef_, BASE_ESTIMATES[1:])


def test_a_tall_array_in_row_order_is_read_whole():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(45_001, 50)), rng.normal(size=45_001)
    close(OLS(fit_intercept=False).fit(x, y).coef_, np.linalg.lstsq(x, y)[0], atol=1e-12)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (OLS(), linear_model.LinearRegression()),
        (OLS(fit_intercept=False), linear_model.LinearRegression(fit_intercept=False)),
        (Lasso(penalty=0.1, standardize=False), linear_model.Lasso(0.1, tol=1e-12)),
        (Ridge(penalty=0.1, standardize=False), linear_model.Ridge(0.1 * 820)),  # times the weight
    ],
)
def test_weighted_fits_agree_with_scikit_learn(ours, theirs):
    for estimator in (ours, theirs):
        estimator.fit(X, Y, sample_weight=1 + DATA.i)
    close([ours.intercept_, *ours.coef_], [theirs.intercept_, *theirs.coef_], 1e-7)


def test_neighbours_agree_with_scikit_learn():
    theirs = neighbors.KNeighborsRegressor(3, weights="distance").fit(X, Y)
    ours = KNN(n_neighbors=3, weights="distance", standardize=False).fit(X, Y)
    close(ours.predict(X / 2), theirs.predict(X / 2))


@pytest.mark.parametrize(
    ("features", "declared"),
    [
        (DATA[["x", "g"]], None),
        (DATA[["x", "g"]].astype({"g": "category"}), None),
        (DATA[["x", "g"]].to_numpy(), None),
        (DATA[["x", "g"]].to_numpy().tolist(), None),
        (DATA[["x"]].assign(g=DATA.i % 4), ["g"]),
        (np.column_stack([DATA.x, DATA.i % 4]), [1]),
    ],
)
def test_categories_need_no_encoder(features, declared):
    dummies = pd.get_dummies(DATA[["x", "g"]], drop_first=True)
    expected = linear_model.LinearRegression().fit(dummies, Y)
    fitted = OLS(categorical_features=declared).fit(features, Y)
    close(fitted.coef_, expected.coef_)
    close(fitted.predict(features[2:3]), expected.predict(dummies[2:3]))
    stump = Tree(max_depth=1, categorical_features=declared).fit(features, DATA.i % 2)
    close(stump.predict(features), DATA.i % 2, atol=1e-12)


GAPPY = X.assign(x=X.x.mask(DATA.i == 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: OLS().fit(GAPPY, Y), r"'x' is missing \(NaN\) in 1 row.*SimpleImputer"),
        (lambda: OLS().fit(np.ma.masked_greater(X.to_numpy(), 0.99), Y), "'x0' is missing"),
        (lambda: KNN().fit(X, Y).predict(GAPPY), r"\(NaN\) in row 3"),
        (lambda: Tree().fit(X, GAPPY.x), "'y' is missing.*Drop"),
        (lambda: OLS().fit(X, Y, sample_weight=GAPPY.x.abs()), "'weights' is missing"),
        (lambda: OLS().fit(X, Y, sample_weight=DATA.i - 1), "negative"),
        (lambda: OLS().fit(X, Y, sample_weight=(1 + DATA.i)[::-1]), "different row labels"),
        (lambda: OLS().fit(X, Y[::-1]), r"y\.loc\[X\.index\]"),
        (lambda: OLS().fit(X, Y.to_numpy()[:9]), "40 rows"),
        (lambda: OLS().fit(X, DATA.g), "Cannot use y"),
        (lambda: OLS().fit(X.x, Y), "Cannot use X"),
        (lambda: OLS().fit(X[[]], Y), "0 columns"),
        (lambda: OLS().fit(sparse.csr_array((10**5, 10**5)), Y), "the limit"),
        (lambda: OLS(categorical_features=["zz"]).fit(X, Y), "Did you mean 'z'"),
        (lambda: OLS(categorical_features=[True, False]).fit(X, Y), "neither"),
        (lambda: OLS().fit(X, Y).predict(X[["x"]]), "needs the column 'z'"),
        (lambda: Tree().fit(DATA[["g"]], Y).predict(DATA.assign(g="q")), "'g' is 'q'"),
        (lambda: Lasso(cv=KFold()).fit(X, Y), r"betahat\.KFold"),
        (lambda: Boost(learning_rate=-1).fit(X, Y), "learning_rate"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(bh.BetahatError, match=message):
        call()


def test_trees_route_missing_values():
    outcome = GAPPY.x.isna().astype(float)
    close(Tree(max_depth=1).fit(GAPPY, outcome).predict(GAPPY), outcome, atol=1e-12)


def test_on_request_an_unknown_level_gets_the_average_effect():
    fitted = OLS(handle_unknown="average").fit(DATA[["x", "g"]], Y)
    *known, unknown = fitted.predict(pd.DataFrame({"g": list("abcdq"), "x": 0.5}))
    close(unknown, np.mean(known))
    close(known[0], fitted.intercept_ + 0.5 * fitted.coef_[0])


def test_on_request_trees_score_a_fold_that_alone_has_a_gap_or_a_level():
    features = GAPPY.assign(g=DATA.g.mask(DATA.i == 30, "q"))
    forest = Forest(n_estimators=20, handle_unknown="average")
    assert (cross_val_score(forest, features, Y, cv=2, error_score="raise") > 0.3).all()


@pytest.mark.parametrize("kind", [Tree, Bagging, Forest, Boost])
@pytest.mark.parametrize("handle_unknown", ["error", "average"])
def test_trees_predict_a_gap_in_a_column_that_had_none(kind, handle_unknown):
    complete = X.assign(g=DATA.g)
    gappy = GAPPY.assign(g=DATA.g.mask(DATA.i == 5))
    fitted = kind(handle_unknown=handle_unknown).fit(complete, Y)
    predictions = fitted.predict(gappy)
    assert np.isfinite(predictions).all()
    close(predictions, fitted.model_.predict(gappy))


def test_an_array_after_a_frame_goes_by_position_with_a_warning():
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        printed(OLS().fit(X, Y).predict(X.to_numpy()[:2]), [0.137141, 3.184320])


def test_a_search_over_a_pipeline_agrees_with_scikit_learns_lasso():
    def search(final, option):
        encode = make_column_transformer(
            (StandardScaler(), ["x", "z"]), (OneHotEncoder(), ["g"]), sparse_threshold=1
        )
        pipeline, grid = make_pipeline(encode, final), {f"lasso__{option}": [1, 0.1, 0.03]}
        shuffled = DATA.sample(frac=1, random_state=0)
        return GridSearchCV(pipeline, grid, cv=4).fit(shuffled, shuffled.y).cv_results_

    ours, theirs = (
        search(Lasso(standardize=False), "penalty"),
        search(linear_model.Lasso(tol=1e-12), "alpha"),
    )
    close(ours["mean_test_score"], theirs["mean_test_score"], 1e-7)


def test_workers_give_the_same_fits_and_send_no_rows_back():
    data = wave(3000)
    features, estimator = data[["x", "g"]], Boost(n_estimators=5, max_depth=2)
    alone, shared = (
        cross_validate(estimator, features, data.y, cv=2, n_jobs=n_jobs, return_estimator=True)
        for n_jobs in (1, 2)
    )
    for here, there in zip(alone["estimator"], shared["estimator"], strict=True):
        close(there.predict(features), here.predict(features), 0)
        assert str(there.model_) == str(here.model_)
        assert len(pickle.dumps(here)) < data.x.nbytes / 2
        assert here.model_.residuals.size == 1500


def test_importances_select_the_signal_and_not_the_noise():
    data = wave(400)
    features = pd.DataFrame({"u": np.sin(data.i**3), "b": data.i % 2})
    selector = SelectFromModel(Forest(n_estimators=50)).fit(features, 0.7 * features.b + data.e)
    assert selector.get_feature_names_out().tolist() == ["b"]
    assert selector.estimator_.fit(features, features.u).feature_importances_[0] > 0.9


PANEL = wave(30).assign(date=np.tile(pd.date_range("2024-01-01", periods=10), 3))


@pytest.mark.parametrize("routing", [False, True])
def test_walking_forward_keeps_dates_whole_and_in_order(routing):
    features, dates = PANEL[["x", "z"]], PANEL.date
    expected = []
    for day in dates[5:10]:
        past, now = dates < day, dates == day
        peer = linear_model.LinearRegression().fit(features[past], PANEL.y[past])
        expected.append(peer.score(features[now], PANEL.y[now]))
    given = {"params": {"groups": dates}} if routing else {"groups": dates}
    with sklearn.config_context(enable_metadata_routing=routing):
        close(cross_val_score(OLS(), features, PANEL.y, cv=bh.WalkForward(5), **given), expected)


def test_walking_forward_without_dates_follows_the_rows():
    folds = list(bh.WalkForward(2, gap=1).split(sparse.eye_array(9)))
    assert [(train.tolist(), test.tolist()) for train, test in folds] == [
        ([0, 1, 2, 3], [5, 6]),
        ([0, 1, 2, 3, 4, 5], [7, 8]),
    ]
    tuned = Lasso(cv=bh.WalkForward(3)).fit(X, Y)
    assert tuned.penalty_ == bh.lasso("y ~ x + z", DATA, cv=3, time="i").penalty


@pytest.mark.parametrize("dates", [PANEL.date.mask(PANEL.i == 4), PANEL.g])
def test_walking_forward_refuses_times_that_have_no_order(dates):
    with pytest.raises(bh.BetahatError, match=r"row 4|labels such as 'a'"):
        bh.WalkForward().split(PANEL, groups=dates)


def test_the_tuning_follows_time_and_groups():
    for role, values in (("time", DATA.i[::-1].to_numpy()), ("group", DATA.g)):
        expected = bh.ridge("y ~ x + z", DATA, **{role: values})
        close(Ridge().fit(X, Y, **{role: values}).model_.path.rmse, expected.path.rmse, 0)


def test_labelled_outcomes_and_weights_are_never_matched_by_position():
    data, weights = wave(), pd.Series(1 + np.arange(40))
    for y, w in ((data.y[::-1], weights), (data.y, weights[::-1])):
        with pytest.raises(bh.BetahatError, match="different row labels"):
            OLS().fit(data[["x", "z"]], y, sample_weight=w)


def test_a_constant_column_has_no_weight_and_is_not_selected():
    features = X.assign(one=1.0, e=np.cos(DATA.i**2))
    selector = SelectFromModel(OLS()).fit(features, Y)
    assert selector.get_feature_names_out().tolist() == ["x", "z"]
    fitted = selector.estimator_
    close(features @ fitted.coef_ + fitted.intercept_, fitted.predict(features))
