import json
import re
import shutil
import subprocess
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from support import wave

import betahat as bh
from betahat.report.sections import page_blocks

AWKWARD = ["<b>", "$x_1$", "[red]", "50%"]
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")


def page_of(analysis, tmp_path):
    analysis.save(path := tmp_path / "page.html")
    return path.read_text("utf-8")


def awkward():
    data = wave(200).assign(g=lambda d: np.array(AWKWARD)[d.i % 4], y=lambda d: d.y + d.x**2)
    data = data.rename(columns={"x": "<b>", "z": "$x_1$", "g": "[red]", "y": "50%"})
    return bh.analyze("`50%` ~ `<b>` + `$x_1$` * `[red]`", data, time="i", compare=False)


def test_the_sections_are_in_order_and_the_verdict_is_everywhere(tmp_path):
    analysis = bh.analyze("y10 ~ y1", bh.example("treasury"), time="date")
    page, data = (
        page_of(analysis, tmp_path),
        json.loads(json.dumps(analysis.to_dict(), allow_nan=False)),
    )
    assert re.findall("<h2>(.*?)</h2>", page) == [
        "Problems",
        "Effects",
        "Checks",
        "The data",
        "What was fitted",
        "Prediction out of sample",
        "Over time",
        "Appendix",
    ]
    assert list(analysis.verdict) == list(data["verdict"].values())
    opening = page.partition("</header>")[0]
    assert " ".join(re.findall('<p class="lead">(.*?)</p>', opening)) == " ".join(analysis.verdict)
    assert "<strong>Do not rely on this yet</strong>" in opening
    assert 'alt="A plot of y10 against y1' in opening
    assert " ".join(analysis.verdict) in " ".join(str(analysis).split())
    assert all(
        text in page for text in ("Stationarity", "Rolling coefficients", "numpy", "random_state=0")
    )
    assert data.keys() >= {
        "effects",
        "robustness",
        "checks",
        "fixes",
        "comparison",
        "rolling",
        "versions",
        "command",
    }
    headings = re.findall(r'<th scope="col"[^>]*>(?:<abbr[^>]*>)?([^<]+)', page)
    assert "Difference (95% interval)" in headings
    assert not [heading for heading in headings if "_" in heading]


def test_the_page_describes_the_data_and_gives_the_equation(tmp_path):
    data = pd.DataFrame({"x": np.arange(40.0), "g": ["a", "a", "a", "b"] * 10})
    noise = np.resize([1, 1, -2, 0, -1, -1, 2, 0], 40) * 1e-7
    data["y"] = 3 + 2 * data.x - 5 * (data.g == "b") + noise
    data.loc[40] = [np.nan, "a", 1.0]
    page = page_of(bh.analyze("y ~ x + g", data, labels={"x": "age"}, compare=False), tmp_path)
    assert "y = 3.0000 + 2.0000 x - 5.0000 [g is b]" in " ".join(page.split())
    text = " ".join(re.sub("<[^>]*>", " ", page).split())
    assert "age (x) mean 19.5 (SD 11.7), median 19.5, from 0 to 39 1 g a 75%, b 25% 0" in text


def test_the_main_picture_has_the_rows_and_a_line_with_its_band_for_each_group():
    penguins = bh.example("penguins")
    analysis = bh.analyze("body_mass_g ~ sex * flipper_length_mm", penguins, compare=False)
    (ax,) = page_blocks(analysis)[0].picture.draw().axes
    dots = [line for line in ax.lines if line.get_linestyle() == "None"]
    assert sum(len(line.get_xdata()) for line in dots) == 333
    assert [text.get_text().strip() for text in ax.get_legend().get_texts()] == ["female", "male"]
    assert (len(ax.collections), ax.get_xlabel()) == (2, "flipper_length_mm")


def test_the_verdict_gives_a_log_outcome_in_percent():
    data = wave(400).assign(q=lambda d: np.exp(np.log(1.5) * d.x + 0.001 * d.e))
    found = bh.analyze("log(q) ~ x", data, compare=False).verdict[0]
    percent = re.match(r"Each extra unit of x goes with (\S+)% more in q", found)[1]
    assert float(percent) == pytest.approx(50, abs=0.05)


def test_noise_is_not_reported_as_a_finding():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 41))).add_prefix("x")
    analysis = bh.analyze("x0 ~ .", data, compare=False)
    assert (analysis.effects.inference["p_value"] < 0.05).any()
    assert analysis.verdict[0].startswith("No predictor shows a clear association")


def test_the_question_reaches_the_call_that_reproduces_it():
    data = wave(80)
    options = {"focus": ["x"], "randomized": True, "labels": {"y": "yield"}}
    analysis = bh.analyze("y ~ x + z", data, compare=False, **options)
    assert eval(analysis.command).verdict == analysis.verdict


def test_the_command_gives_the_same_analysis(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wave(80).to_csv(path := tmp_path / "it's.csv", index=False)
    analysis = bh.analyze("y ~ x", path, cluster="g", level=0.9, compare=False)
    assert eval(analysis.command).to_dict() == analysis.to_dict()


@pytest.mark.parametrize(("rows", "columns"), [(150_000, 3), (1_000, 200)])
def test_the_page_stays_small(tmp_path, rows, columns):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    data["y"] = data.sum(axis=1) + data.x0**2 + rng.standard_t(3, rows)
    page = page_of(bh.analyze("y ~ .", data, compare=False), tmp_path)
    assert len(page.encode()) < 2_000_000
    assert page.partition("<h2>Appendix")[0].count("<tr>") < 100
    assert f">x{columns - 1}<" in page


@pytest.mark.parametrize(
    "formula",
    ["y ~ 1", "y ~ 0 + x", "y ~ g", "y ~ x + I(2 * x)", "y ~ x:g + offset(z)", "y ~ I(i == 3) + x"],
)
@pytest.mark.parametrize(
    ("rows", "options"), [(8, {}), (60, {"time": "i"}), (60, {"cluster": "g", "weights": "1 + i"})]
)
def test_degenerate_models_still_get_a_page(tmp_path, formula, rows, options):
    analysis = bh.analyze(formula, wave(rows), compare=False, **options)
    assert not re.search(
        r"\bnan\b", re.sub("<img[^>]*>", "", page_of(analysis, tmp_path)) + str(analysis)
    )
    assert len(json.loads(json.dumps(analysis.to_dict(), allow_nan=False))["verdict"]) == 3


def test_labels_stay_text_in_the_terminal_and_in_plots():
    analysis = awkward()
    assert all(text in str(analysis) for text in AWKWARD)
    labels = [text.get_text() for text in analysis.effects.plot().axes[0].get_yticklabels()]
    assert labels[:2] == ["<b>", r"\$x_1\$"]


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
@pytest.mark.parametrize("width", [360, 1200])
def test_a_browser_shows_the_page(tmp_path, width):
    page_of(awkward(), tmp_path)
    (tmp_path / "frame.html").write_text(
        f"""<iframe src="page.html" style="width:{width}px;border:0" onload="
        const page = this.contentDocument;
        page.querySelectorAll('details').forEach(fold => fold.open = true);
        document.body.textContent = encodeURIComponent(JSON.stringify({{
          width: page.documentElement.scrollWidth, text: page.body.innerText,
          images: [...page.images].map(image => image.naturalWidth),
          strays: page.querySelectorAll('b, script, link, [src]:not([src^=data])').length,
        }}))"></iframe>"""
    )
    flags = (
        "headless no-sandbox disable-gpu disable-background-networking disable-component-update"
        " allow-file-access-from-files dump-dom"
    )
    command = [
        BROWSER,
        *(f"--{flag}" for flag in flags.split()),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path}/profile",
    ]
    dom = subprocess.run(
        [*command, (tmp_path / "frame.html").as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    seen = json.loads(unquote(re.search("<body>(.*?)</body>", dom, re.S)[1]))
    assert seen["width"] <= width
    assert seen["strays"] == 0
    assert len(seen["images"]) >= 8
    assert min(seen["images"]) > 100
    assert all(text in seen["text"] for text in AWKWARD)
