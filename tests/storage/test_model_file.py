import json
import os
import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from saved_models import MODELS, answers, table
from support import close, wave

import betahat as bh
from betahat.storage import archive

FORMULA = "y ~ poly(x, 2) * g + z"


@pytest.fixture
def saved(tmp_path):
    bh.ols(FORMULA, wave(), weights="1 + i", errors="HC2").save(path := tmp_path / "m.bh")
    return path


def test_a_loaded_model_is_the_same_model(saved):
    model, loaded = bh.ols(FORMULA, wave(), weights="1 + i", errors="HC2"), bh.load(saved)
    assert str(loaded) == str(model)
    assert loaded.predict_interval(wave()).equals(model.predict_interval(wave()))
    assert str(loaded.check(data=wave())) == str(model.check())
    close(loaded.with_data(wave()).residuals, model.residuals, 0)
    close(pickle.loads(pickle.dumps(model)).residuals, model.residuals, 0)


def test_methods_that_need_rows_need_the_same_rows(saved):
    loaded = bh.load(saved)
    for data, message in [
        (None, "data="),
        (wave(41), "40 rows"),
        (wave().assign(z=lambda d: -d.z), "'z' has changed"),
        (wave().assign(i=lambda d: d.i + 1), "weights"),
    ]:
        with pytest.raises(bh.BetahatError, match=message):
            loaded.check(data=data)


def test_the_file_holds_no_rows(tmp_path):
    bh.ols(FORMULA, wave(50_000), weights=np.ones(50_000), cluster="i").save(
        path := tmp_path / "m.bh"
    )
    assert path.stat().st_size < 22_000


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def fill_the_disk(stream, **_):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(bh.BetahatError, match="No space"):
        bh.ols("y ~ x", wave()).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize("fit", [bh.ridge, bh.knn])
def test_an_unused_seed_that_no_file_could_hold_is_refused(fit):
    given = {"penalty": 1} if fit is bh.ridge else {"n_neighbors": 1}
    with pytest.raises(bh.BetahatError, match="random_state"):
        fit("y ~ x", wave(), random_state=None, **given)


def test_a_model_over_the_limit_is_not_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 2**20)
    with pytest.raises(bh.BetahatError, match="takes 2 MB unpacked, and the limit is 1 MB"):
        bh.knn("y ~ x", wave(60_000), n_neighbors=1).save(tmp_path / "m.bh", calibrate=False)
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def models():
    return {name: fit(table()) for name, fit in MODELS.items()}


def test_every_model_answers_identically_in_a_new_process(models, tmp_path):
    for name, model in models.items():
        model.save(tmp_path / f"{name}.bh")
        (tmp_path / f"{name}.pickle").write_bytes(pickle.dumps(model))
    script = """
import json, pathlib, pickle, sys
import betahat as bh
from saved_models import answers
seen = {}
for path in pathlib.Path(sys.argv[1]).iterdir():
    model = bh.load(path) if path.suffix == ".bh" else pickle.loads(path.read_bytes())
    seen[path.name] = [answers(model), model.to_dict()]
print(json.dumps(seen))
"""
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    seen = json.loads(
        subprocess.check_output([sys.executable, "-c", script, tmp_path], env=os.environ | paths)
    )
    assert len(seen) == 2 * len(models)
    for file, answered in seen.items():
        model = models[file.partition(".")[0]]
        np.testing.assert_equal(answered, [answers(model), model.to_dict()], file)


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_shows_the_same_and_takes_its_rows_back(name, models, tmp_path):
    (model := models[name]).save(tmp_path / "m.bh")
    loaded = bh.load(tmp_path / "m.bh")
    assert (str(loaded), loaded._repr_html_()) == (str(model), model._repr_html_())
    if hasattr(model, "with_data"):
        close(loaded.with_data(table()).residuals, model.residuals, 0)


@pytest.mark.parametrize("form", [pl.from_pandas, pa.Table.from_pandas, dict])
def test_a_pickle_keeps_the_rows_of_any_kind_of_table(form):
    model = bh.forest("y ~ x + g", form(wave()), n_estimators=3, time="i")
    close(pickle.loads(pickle.dumps(model)).residuals, model.residuals, 0)
