import io
import json
import pickle
import random
import zipfile

import numpy as np
import pytest
from support import close, wave

import betahat as bh

FORMULA = "y ~ poly(x, 2) * g + z"


@pytest.fixture
def saved(tmp_path):
    bh.ols(FORMULA, wave(), weights="1 + i", errors="HC2").save(path := tmp_path / "m.bh")
    return path


def rewrite_header(path, change):
    arrays = dict(np.load(path))
    change(header := json.loads(arrays["header"].tobytes()))
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with path.open("wb") as stream:
        np.savez(stream, **arrays)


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


def test_an_unknown_version_is_refused(saved):
    rewrite_header(saved, lambda header: header.update(version=99))
    with pytest.raises(bh.BetahatError, match=r"version 99.*Upgrade"):
        bh.load(saved)


def test_a_file_cannot_run_code(saved, capsys):
    rewrite_header(
        saved, lambda header: header["model"]["blueprint"]["variables"][-1].update(name="print(z)")
    )
    with pytest.raises(bh.BetahatError, match="Unknown function"):
        bh.load(saved).predict(wave())
    np.save(buffer := io.BytesIO(), np.array([print], object))
    with zipfile.ZipFile(saved, "w") as archive:
        archive.writestr("header.npy", buffer.getvalue())
    with pytest.raises(bh.BetahatError, match="not a betahat model"):
        bh.load(saved)
    assert capsys.readouterr().out == ""


def test_damage_is_refused_or_harmless(saved):
    rng, whole, expected = random.Random(0), saved.read_bytes(), str(bh.load(saved))
    for trial in range(300):
        damaged = bytearray(whole[: rng.randrange(len(whole))] if trial % 3 == 0 else whole)
        if trial % 3:
            damaged[rng.randrange(len(whole))] ^= 1 << rng.randrange(8)
        saved.write_bytes(damaged)
        try:
            model = bh.load(saved)
        except bh.BetahatError:
            continue
        assert str(model) == expected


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
