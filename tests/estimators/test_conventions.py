"""The estimators against scikit-learn's own checks, and against the formula functions."""

import inspect
import subprocess
import sys

import pytest
from sklearn.utils.estimator_checks import check_estimator
from support import close, wave

import betahat as bh
from betahat import sklearn as estimators

FUNCTIONS = {
    "OLS": bh.ols,
    "Ridge": bh.ridge,
    "Lasso": bh.lasso,
    "ElasticNet": bh.elastic_net,
    "Tree": bh.tree,
    "Bagging": bh.bagging,
    "Forest": bh.forest,
    "Boost": bh.boost,
    "KNN": bh.knn,
}


CLASSIFIERS = [name for name in estimators.__all__ if name.endswith("Classifier")]


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifier_is_its_formula_function(name, n_classes):
    data = wave(80).assign(y=lambda data: (data.y.rank() * n_classes / 81).astype(int) * 7)
    model = FUNCTIONS[name.removesuffix("Classifier")]("factor(y) ~ x + g", data)
    estimator = getattr(estimators, name)().fit(data[["x", "g"]], data.y)
    found = estimator.predict_proba(data)
    close(found[:, 1] if n_classes == 2 else found, model.predict(data))
    assert list(estimator.predict(data)) == list(model.predict_class(data))


def test_boosting_takes_every_loss():
    data = wave(80).assign(y=lambda data: data.y**2)
    for options in ({"loss": "tweedie", "power": 1.2}, {"quantile": [0.2, 0.8]}):
        estimator = estimators.Boost(n_estimators=5, **options).fit(data[["x"]], data.y)
        close(estimator.predict(data), bh.boost("y ~ x", data, n_estimators=5, **options).fitted)


# The other classifiers take the same checks through the same wrapper, in less time.
SLOW_TO_CHECK = {"BoostClassifier", "ElasticNetClassifier", "RidgeClassifier"}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.simulation) if name in SLOW_TO_CHECK else name
        for name in [*FUNCTIONS, *CLASSIFIERS]
    ],
)
def test_scikit_learns_checks_pass(name):
    results = check_estimator(
        getattr(estimators, name)(),
        expected_failed_checks=estimators.EXPECTED_FAILED_CHECKS,
        on_fail=None,
        on_skip=None,
    )
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert sum(result["status"] == "passed" for result in results) > 45


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_estimator_is_its_formula_function(name):
    data, estimator = wave(80), getattr(estimators, name)()
    model = FUNCTIONS[name]("y ~ x + g + z", data, weights=1.0 + data.i)
    estimator.fit(data[["x", "g", "z"]], data.y, sample_weight=1.0 + data.i)
    assert str(estimator.model_).replace("y ~ .", model.formula) == str(model)
    close(estimator.predict(data[["z", "g", "x"]]), model.predict(data), 0)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_parameters_are_the_functions_options(name):
    options = inspect.signature(FUNCTIONS[name]).parameters.values()
    defaults = {option.name: option.default for option in options}
    own = getattr(estimators, name)().get_params()
    if name == "KNN":
        own["weighting"] = own.pop("weights")
    for added in ("categorical_features", "fit_intercept", "handle_unknown"):
        own.pop(added, None)
    assert own.items() <= defaults.items()
    if name != "OLS":  # whose other options are for inference, which `model_` offers
        assert defaults.keys() - own.keys() == {
            "formula",
            "data",
            "weights",
            "time",
            "unit",
            "group",
        }


def test_a_misspelt_parameter_gets_the_right_name():
    with pytest.raises(bh.BetahatError, match=r"Lasso\(\) has no option 'alpha'.*'penalty'"):
        estimators.Lasso(alpha=0.1)
    with pytest.raises(bh.BetahatError, match="Did you mean 'max_depth'"):
        estimators.Tree().set_params(maxdepth=2)


def test_a_missing_extra_names_its_install_command():
    script = "import sys; sys.modules['sklearn'] = None; import betahat.sklearn"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.stderr.strip().endswith('pip install "betahat[sklearn]"')
