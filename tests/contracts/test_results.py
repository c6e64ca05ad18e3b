"""What every result promises in a notebook and a terminal."""

import functools
import importlib
import inspect
import pkgutil
import sys
import threading
from pathlib import Path

import jedi
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LinearRegression
from support import wave

import betahat as bh
from betahat.core import jit, kernel_cache
from betahat.core.results import Plottable, Result
from betahat.model.absent_classes import _PartialClassifier

DATA = wave(300)  # enough that a view with a line for each row would not pass
FORMULA = "y ~ x + z + g"
RESULTS = {
    "ols": lambda: bh.ols(FORMULA, DATA),
    "check": lambda: made("ols").check(),
    "durbin_watson": lambda: made("check")["durbin_watson"],
    "importance": lambda: made("ols").importance(),
    "partial_dependence": lambda: made("ols").partial_dependence("x"),
    "predictions": lambda: made("ols").predictions("x", by="g"),
    "table": lambda: bh.table(made("ols"), bh.ols("y ~ x", DATA)),
    "describe": lambda: bh.describe(DATA, by="g"),
    "anova": lambda: bh.anova(made("ols")),
    "test": lambda: made("ols").test("x = 2"),
    "correlation": lambda: bh.correlation(DATA),
    "analyze": lambda: bh.analyze(FORMULA, DATA, compare=False),
    "absorbed": lambda: bh.ols("y ~ x + z", DATA, absorb="g"),
    "grouped": lambda: bh.ols("y ~ x + z", DATA, by="g"),
    "iv": lambda: bh.iv("y ~ I(x + e) | x + z", DATA),
    "mixed": lambda: bh.mixed("y ~ x + z + (x | g)", DATA),
    "ordinal": lambda: bh.glm("round(e) ~ x + z", DATA, family="ordinal"),
    "class_checks": lambda: made("ordinal").check(),
    "class_analysis": lambda: bh.analyze("g ~ x + z", DATA),
    "gam": lambda: bh.gam("y ~ s(x) + z + g", DATA),
    "glm": lambda: bh.glm("e > 0 ~ x + z + g", DATA),
    "deviance": lambda: bh.anova(made("glm")),
    "robust_regression": lambda: bh.robust_regression(FORMULA, DATA),
    "quantile_regression": lambda: bh.quantile_regression(FORMULA, DATA),
    "quantiles": lambda: bh.quantile_regression(FORMULA, DATA, quantile=[0.25, 0.75]),
    "effects": lambda: made("ols").effects(),
    "means": lambda: made("ols").means("g"),
    "pairs": lambda: made("ols").pairs("g", at={"x": [0, 1]}),
    "estimate": lambda: made("ols").estimate("x / z"),
    "wald_table": lambda: bh.anova(made("iv"), type=3),
    "event_study": lambda: bh.ols("y ~ event(i %/% 30, 5, e > 0)", DATA).event_study(),
    "added_variable": lambda: made("ols").added_variable("x"),
    "robustness": lambda: made("ols").robustness(),
    "bootstrap": lambda: made("ols").bootstrap(n_resamples=99),
    "fixes": lambda: bh.ols("exp(y) ~ x", DATA).check().fixes(),
    "ridge": lambda: bh.ridge(FORMULA, DATA, penalty=1),
    "lasso": lambda: bh.lasso(FORMULA, DATA),
    "lasso of classes": lambda: bh.lasso("g ~ x + z", DATA, cv=3),
    "gamma ridge": lambda: bh.ridge("exp(y) ~ x + z", DATA, family="gamma", penalty=0.1),
    "select": lambda: bh.select(FORMULA, DATA),
    "select from a list": lambda: bh.select(["y ~ x", FORMULA], DATA, cv=3),
    "elastic_net": lambda: bh.elastic_net(FORMULA, DATA, penalty=0.1),
    "tree": lambda: bh.tree(FORMULA, DATA, min_samples_leaf=1),
    "bagging": lambda: bh.bagging(FORMULA, DATA, n_estimators=5),
    "forest": lambda: bh.forest(FORMULA, DATA, n_estimators=5),
    "boost": lambda: bh.boost(FORMULA, DATA),
    "knn": lambda: bh.knn(FORMULA, DATA),
    "tree of classes": lambda: bh.tree("g ~ x + z", DATA, max_depth=3),
    "forest of classes": lambda: bh.forest("g ~ x + z", DATA, n_estimators=5),
    "knn of classes": lambda: bh.knn("g ~ x + z", DATA, n_neighbors=5),
    "cross_validate": lambda: bh.cross_validate(FORMULA, DATA),
    "compare": lambda: bh.compare(FORMULA, DATA, [LinearRegression(), "knn"]),
    "foreign": lambda: made("compare").best,
    "no_change": lambda: bh.compare("i ~ lag(x)", DATA.assign(t=DATA.i), ["ols"], time="t").best,
    "validation_curve": lambda: bh.validation_curve("y ~ x", DATA),
    "learning_curve": lambda: bh.learning_curve("y ~ x", DATA),
    "fitted_curves": lambda: bh.fitted_curves("y ~ x", DATA, "knn", values=[1, 5]),
    "bias_variance": lambda: bh.bias_variance("y ~ x + z", DATA, "ridge", repeats=2),
    "rolling": lambda: bh.rolling("y ~ x", DATA, window=20),
    "cointegration": lambda: bh.cointegration("y3 ~ y1", bh.example("treasury")),
    "pair_scan": lambda: bh.cointegration(". ~ .", bh.example("treasury")),
    "granger": lambda: bh.granger("unemp ~ infl", bh.example("macro")),
    "acf": lambda: bh.acf(DATA.e),
    "adf": lambda: bh.adf(DATA.e),
    "kpss": lambda: bh.kpss(DATA.e),
    "phillips_perron": lambda: bh.phillips_perron(DATA.e),
    "stationarity": lambda: bh.stationarity(DATA.e),
    "arima": lambda: bh.arima("e ~ 1", DATA, order=(1, 0, 0)),
    "ets": lambda: bh.ets("e ~ 1", DATA),
    "forecast": lambda: bh.forecast("e ~ 1", DATA),
    "forecasts": lambda: bh.forecast("invest ~ 1", bh.example("grunfeld")[:60], by="firm"),
    "garch": lambda: bh.garch("e ~ 1", DATA),
    "risk_backtest": lambda: made("garch").backtest(refit=100),
    "factor_model": lambda: bh.factor_model("cbind(y, e) ~ x", DATA, check_units=False),
    "signal": lambda: bh.signal(
        "lead(returns(value)) ~ capital", bh.example("grunfeld"), unit="firm"
    ),
    "signals": lambda: bh.signal("lead(returns(value)) ~ .", bh.example("grunfeld"), unit="firm"),
    "fama_macbeth": lambda: bh.fama_macbeth("invest ~ value", bh.example("grunfeld"), time="year"),
}


@functools.cache
def made(name):
    return RESULTS[name]()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", RESULTS)
def test_a_result_is_quiet_and_compact_and_draws_where_it_is_told(name, capfd):
    result = RESULTS[name]()
    lines, html = repr(result).splitlines(), result._repr_html_()
    assert 1 <= len(lines) <= {"analyze": 100, "tree": 75}.get(name, 45)
    assert max(map(len, lines)) <= 100
    assert html.startswith("<div")
    assert len(html) < 20_000
    if isinstance(result, Plottable):
        figure, own = result.plot(), Figure()
        assert isinstance(figure, Figure)
        assert any(ax.has_data() for ax in figure.axes)
        if sum(ax.get_label() != "<colorbar>" for ax in figure.axes) == 1:
            assert result.plot(ax=(ax := own.add_subplot())) is own
            assert ax.has_data()
    assert capfd.readouterr() == ("", "")


def test_the_list_has_every_function_and_class_of_result():
    functions = {name for name in bh.__all__ if inspect.isfunction(getattr(bh, name))}
    assert functions - RESULTS.keys() == {"example", "load", "read"}
    for module in pkgutil.walk_packages(bh.__path__, "betahat."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)

    def leaves(kind):
        return {leaf for child in kind.__subclasses__() for leaf in leaves(child)} or {kind}

    assert leaves(Result) - {type(made(name)) for name in RESULTS} == {
        _PartialClassifier
    }  # only ever a fold's fit


@pytest.mark.parametrize("in_notebook", [False, True])
def test_compiling_is_announced_only_to_someone_who_is_watching(in_notebook, monkeypatch, capfd):
    namespace = {}
    exec("def one(): return 1", namespace)  # it has no file, and so is never cached
    monkeypatch.setattr(kernel_cache, "_has_announced", threading.Event())
    if in_notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    jit.kernel(namespace["one"])()
    out, err = capfd.readouterr()
    assert (out, "compiling" in err) == ("", in_notebook)


def test_editors_complete_the_public_names_without_running_anything(tmp_path, monkeypatch):
    monkeypatch.setattr(jedi.settings, "cache_directory", tmp_path)
    project = jedi.Project(tmp_path, added_sys_path=[Path(bh.__file__).parents[1]])

    def completions(text):
        script = jedi.Script(
            f"import betahat as bh\n{text}",
            project=project,
            environment=jedi.InterpreterEnvironment(),
        )
        return {found.name for found in script.complete()}

    assert set(bh.__all__) <= completions("bh.")
    assert set(bh.__all__) <= set(dir(bh))
    assert "errors=" in completions("bh.ols('y ~ x', {}, err")
    assert "penalty=" in completions("bh.lasso('y ~ x', {}, pen")
    assert {"predict", "coefficients"} <= completions("bh.ols('y ~ x', {}).")
    assert {"OLS", "Boost"} <= completions("from betahat.sklearn import ")


@pytest.mark.parametrize(("script", "hits"), [("import tiny; tiny.double(1)", 1), ("1 / 0", 0)])
def test_a_kernel_compiles_in_another_process_or_else_here(script, hits, tmp_path, monkeypatch):
    source = "from betahat.core.jit import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"
    (tmp_path / "tiny.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "tiny", raising=False)
    double = importlib.import_module("tiny").double
    with jit.compiling_meanwhile(double, script) as wait:
        wait()
    assert double(21) == 42
    assert sum(double.stats.cache_hits.values()) == hits
