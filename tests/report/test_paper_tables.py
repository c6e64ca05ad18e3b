import json
import re
import shutil
import subprocess

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from markdown_it import MarkdownIt

import betahat as bh
from betahat.cli.main import run

LABELS = ["<b>", "$x_1$", "[red]", "50%", "a|b", "*c*", "\\input{d}"]
PENGUINS, FIRMS = bh.example("penguins").to_pandas().dropna(), bh.example("grunfeld").to_pandas()


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(70, 3)), columns=["y", "x", "z"]).assign(g=LABELS * 10)


def numbers(text):
    return [float(part) for part in re.findall(r"-?\d[\d.]*", text.replace(",", " "))]


def rows_of(table):
    return {name: cells for name, *cells in table.to_dict()["rows"]}


@pytest.mark.parametrize(
    ("below", "rounding"), [("std_error", 5e-7), ("interval", 5e-7), ("p_value", 5e-4), ("t", 5e-3)]
)
def test_cells_agree_with_statsmodels(data, below, rounding):
    models = bh.ols("y ~ x", data), bh.ols("y ~ z + x", data, errors="HC3")
    rows = bh.table(*models, below=below, digits=6).to_dict()["rows"]
    peer = smf.ols("y ~ z + x", data).fit(cov_type="HC3", use_t=True)
    expected = {
        "std_error": [peer.bse["z"]],
        "interval": list(peer.conf_int().loc["z"]),
        "p_value": [peer.pvalues["z"]],
        "t": [peer.tvalues["z"]],
    }
    assert rows[4] == ["z", "", f"{peer.params['z']:.6f}"]
    assert numbers(rows[5][2]) == pytest.approx(expected[below], abs=rounding)


@pytest.mark.parametrize("stars", [True, [0.9, 0.5]])
def test_stars_follow_the_p_values(stars):
    formula = "bill_depth_mm ~ bill_length_mm + body_mass_g + year"
    rows = rows_of(bh.table(bh.ols(formula, PENGUINS), stars=stars))
    levels = np.array([0.05, 0.01, 0.001] if stars is True else stars)
    for term, p_value in smf.ols(formula, PENGUINS).fit().pvalues.iloc[1:].items():
        assert rows[term][0].count("*") == (p_value < levels).sum()


def test_terms_read_as_words_and_can_be_chosen():
    model = bh.ols("body_mass_g ~ species * sex + log(bill_depth_mm) + factor(year)", PENGUINS)
    labels = {"bill_depth_mm": "Depth", "male": "Male", "Rows": "N"}
    assert {
        "Species: Gentoo",
        "Species: Gentoo \N{MULTIPLICATION SIGN} Sex: Male",
        "log(Depth)",
        "Year: 2008",
        "N",
    } <= rows_of(bh.table(model, labels=labels)).keys()
    kept = bh.table(model, keep=["bill_depth_mm", "species"], drop="speciesChinstrap")
    assert list(kept.table.term) == ["log(bill_depth_mm)", "speciesGentoo"]
    assert "6 more coefficients" in str(kept)
    with pytest.raises(bh.BetahatError, match="Did you mean 'species'"):
        bh.table(model, keep="specis")


@pytest.mark.parametrize("scale", [1e-15, 1e-5, 1.0, 1e6, 1e15])
@pytest.mark.parametrize("digits", [None, 2])
def test_no_scale_turns_an_estimate_into_zeros(data, scale, digits):
    data = data.assign(y=scale * (data.y + 3 * data.x))
    (cell,) = rows_of(bh.table(bh.ols("y ~ x", data), digits=digits))["x"]
    assert float(cell.replace(",", "")) == pytest.approx(np.polyfit(data.x, data.y, 1)[0], rel=0.01)


def test_decimal_points_line_up():
    table = bh.table(bh.ols("bill_length_mm ~ body_mass_g + species", PENGUINS), stars=True)
    _, terms, facts, _ = re.split(r"\n-+\n", str(table))
    assert len({line.rindex(".") for line in f"{terms}\n{facts}".split("\n") if "." in line}) == 1


def test_the_foot_has_fixed_effects_clusters_and_the_first_stage():
    rows = rows_of(
        bh.table(
            bh.ols("invest ~ value", FIRMS, absorb="year", cluster="firm"),
            bh.iv("invest ~ value | capital", FIRMS),
        )
    )
    assert rows["Fixed effects: year"] == ["Yes", "No"]
    assert rows["Clusters: firm"] == ["11", ""]
    assert rows["First-stage F: value"] == [
        "",
        f"{smf.ols('value ~ capital', FIRMS).fit().fvalue:.1f}",
    ]


def test_classes_groups_and_assets_get_a_column_each(data):
    by_class = bh.table(bh.glm("island ~ body_mass_g", PENGUINS)).table
    peer = smf.mnlogit(
        "code ~ body_mass_g", PENGUINS.assign(code=PENGUINS.island.factorize(sort=True)[0])
    )
    assert list(by_class.model.unique()) == ["(1) Dream", "(1) Torgersen"]
    assert list(by_class.estimate) == pytest.approx(
        peer.fit(disp=0).params.to_numpy().T.ravel(), rel=1e-5
    )
    by_group = bh.table(bh.ols("body_mass_g ~ sex", PENGUINS, by="species"), digits=1)
    gaps = PENGUINS.groupby(["species", "sex"]).body_mass_g.mean().unstack().diff(axis=1).male
    assert rows_of(by_group)["Sex: male"] == [f"{gap:.1f}" for gap in gaps]
    by_asset = bh.table(bh.factor_model("cbind(y, z) ~ x", data, check_units=False), digits=3)
    assert rows_of(by_asset)["Alpha"] == [f"{np.polyfit(data.x, data[n], 1)[1]:.3f}" for n in "yz"]


def test_it_takes_fama_macbeth_forecasters_and_penalised_fits():
    slopes = [np.polyfit(year.value, year.invest, 1)[0] for _, year in FIRMS.groupby("year")]
    rows = rows_of(
        bh.table(
            bh.fama_macbeth("invest ~ value", FIRMS, time="year"),
            bh.ridge("invest ~ value", FIRMS, penalty=1e-12),
            bh.arima("volume ~ 1", bh.example("nile"), order=(1, 0, 0)),
            digits=3,
        )
    )
    pooled = np.polyfit(FIRMS.value, FIRMS.invest, 1)[0]
    assert rows["value"] == [f"{np.mean(slopes):.3f}", f"{pooled:.3f}", ""]
    assert (rows["Periods"][0], rows["ar1"][2]) == ("20", "0.506")  # R's arima gives 0.5063


def test_it_says_when_the_fits_are_not_comparable(data, tmp_path):
    model = bh.ols("y ~ x", data)
    model.save(tmp_path / "m.bh")
    assert bh.table(bh.load(tmp_path / "m.bh"), bh.ols("y ~ z", data)).notes == (
        "Standard errors are in parentheses.",
        "Errors: classical.",
    )
    assert "different rows" in str(bh.table(model, bh.ols("y ~ x", data[1:])))
    assert "across outcomes" in str(bh.table(model, bh.ols("z ~ x", data)))
    assert "not estimable" in str(bh.table(bh.ols("y ~ x + I(2 * x)", data)))


@pytest.fixture
def hostile(data):
    return bh.table(
        bh.ols("y ~ 0 + g + x", data),
        names=["<i>"],
        labels={"x": "=1+1", "y": "@SUM(A1)\x07"},
        title="-1. #a & b",
        stars=[0.9],
    )


def test_labels_stay_text_in_markup(hostile):
    for page in (hostile.to_html(), MarkdownIt().enable("table").render(hostile.to_markdown())):
        assert not re.search("<(b|i|em|ul|ol)>", page)
        assert all(f">g: {label.replace('<b>', '&lt;b&gt;')}<" in page for label in LABELS)
    for escaped in (r"\$x\_1\$", r"50\%", "{[}red{]}", r"\textbackslash{}input\{d\}"):
        assert escaped in hostile.to_latex()
    assert all(label in str(hostile) for label in LABELS)
    assert "<i>" in json.dumps(hostile.to_dict())


def test_word_gets_a_native_table(hostile, tmp_path):
    hostile.save(tmp_path / "t.docx")
    (table,) = docx.Document(tmp_path / "t.docx").tables
    names = [row.cells[0].text for row in table.rows]
    assert {"=1+1", *(f"g: {label}" for label in LABELS)} <= set(names)
    assert table.rows[names.index("Rows")].cells[1].text == "70"


def test_excel_gets_numbers_and_no_formula(hostile, data, tmp_path):
    hostile.save(tmp_path / "t.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert all(cell.data_type != "f" for row in sheet.iter_rows() for cell in row)
    slope = next(row[1].value for row in sheet.iter_rows() if row[0].value == "=1+1")
    assert slope == pytest.approx(smf.ols("y ~ g + x", data).fit().params["x"], rel=1e-12)


def test_a_workbook_is_replaced_only_if_nothing_is_lost(hostile, data, tmp_path):
    hostile.save(ours := tmp_path / "ours.xlsx")
    hostile.save(ours)
    openpyxl.load_workbook(ours).save(ours)
    data.to_excel(theirs := tmp_path / "data.xlsx")
    for path in (ours, theirs):
        before = path.read_bytes()
        with pytest.raises(bh.BetahatError, match="data or edits"):
            hostile.save(path)
        assert path.read_bytes() == before


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.parametrize("preamble", [r"\usepackage{booktabs}", ""])
def test_latex_compiles(hostile, preamble, tmp_path):
    hostile.save(tmp_path / "a.tex")
    bh.describe(PENGUINS, by="sex").save(tmp_path / "b.tex")
    body = r"\begin{document}\input{a}\input{b}\end{document}"
    (tmp_path / "paper.tex").write_text(r"\documentclass{article}" + preamble + body)
    command = ["pdflatex", "-halt-on-error", "paper.tex"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0


def test_the_command_fits_formulas_or_loads_models(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FIRMS.to_csv("firms.csv", index=False)
    formulas = ["invest ~ value", "invest ~ value + capital"]
    models = [bh.ols(formula, FIRMS, cluster="firm") for formula in formulas]
    for model, name in zip(models, ("a.bh", "b.bh"), strict=True):
        model.save(name)
    expected = bh.table(*models, stars=True, labels={"value": "Value"}).to_markdown()
    for sources in (["firms.csv", *formulas, "--cluster", "firm"], ["a.bh", "b.bh"]):
        with pytest.raises(SystemExit, match="0"):
            run(["table", *sources, "--stars", "--label", "value=Value", "-o", "t.md"])
        assert (tmp_path / "t.md").read_text("utf-8") == expected
    with pytest.raises(SystemExit, match="0"):
        run(["describe", "firms.csv", "invest", "--digits", "2"])
    assert f"{FIRMS.invest.mean():.2f}" in capfd.readouterr().out


def test_bad_arguments_name_the_cure(data, tmp_path):
    model = bh.ols("y ~ x", data)
    for models in ([[model, model]], [bh.tree("y ~ x", data)], []):
        with pytest.raises(bh.BetahatError, match=r"table\(small, large\)"):
            bh.table(*models)
    with pytest.raises(bh.BetahatError, match="one name for each"):
        bh.table(model, model, names="ab")
    with pytest.raises(bh.BetahatError, match=r"\.docx"):
        bh.table(model).save(tmp_path / "table.doc")


def test_a_choice_of_formula_is_shown_as_its_best_model_with_the_warning():
    choice = bh.select("bill_depth_mm ~ species + sex + year", PENGUINS)
    assert str(bh.table(choice)) == str(bh.table(choice.best))
    assert "chosen on these same rows" in str(bh.table(choice))


@pytest.mark.parametrize("method", ["REML", "ML"])
def test_a_restricted_likelihood_is_said_not_to_compare(method):
    model = bh.mixed("invest ~ value + (1 | firm)", FIRMS, method=method)
    assert ("only among REML fits" in str(bh.table(model))) == (method == "REML")
