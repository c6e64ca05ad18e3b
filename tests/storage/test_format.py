"""A file that any release saved opens, whole, in this one."""

import dataclasses
import inspect
import json
import re

import numpy as np
import pytest
from saved_models import FIXTURES, LAYOUT, MODELS, answers, layout, model_classes, table
from support import close

import betahat as bh
from betahat.core import tags
from betahat.model import registry
from betahat.model.absent_classes import _PartialClassifier
from betahat.model.fit import Fit
from betahat.storage import migrations
from betahat.storage.archive import open_archive, write_archive
from betahat.storage.codec import decode, encode
from betahat.validation.foreign import ForeignModel

CURRENT = FIXTURES / f"v{migrations.format_version()}"


def assert_answers_as_recorded(model, fixture):
    found = answers(model)
    for name, recorded in json.loads(fixture.with_suffix(".json").read_text()).items():
        close(found[name], recorded, 1e-9, 1e-12)


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.bh")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_a_fixture_answers_as_it_did_when_it_was_saved(path):
    model = bh.load(path)
    assert_answers_as_recorded(model, path)
    assert model._blueprint.response in str(model)
    if registry.MODELS[model.kind].predicts_rows:
        assert len(model.with_data(table()).residuals) == model._sample.n_used


def test_the_saved_classes_keep_their_recorded_layout():
    recorded = json.loads((CURRENT / LAYOUT).read_text())
    assert layout() == recorded, (
        "For a new class, run `make fixtures`. Give a renamed field its tag with `saved_as`. For "
        "any other change, first add a step in betahat/storage/migrations."
    )


def test_the_fixtures_cover_every_version_model_and_class():
    versions = {f"v{number + 1}" for number in range(migrations.format_version())}
    assert {path.parent.name for path in FIXTURES.glob("*/*.bh")} == versions
    held, kinds = set(), set()
    for name in MODELS:
        with open_archive(CURRENT / f"{name}.bh") as archive:
            held |= set(re.findall(r'"type": "(\w+)"', json.dumps(archive.header)))
            kinds.add(archive.header["kind"])
    assert kinds == registry.MODELS.keys()
    assert held == layout().keys(), "Add a model to MODELS, and run `make fixtures`."


def test_every_class_of_model_is_a_kind_of_file():
    for name in bh.__all__:
        getattr(bh, name)
    classes = [Fit]
    for kind in classes:
        classes += kind.__subclasses__()
    concrete = {kind for kind in classes if not inspect.isabstract(kind)}
    assert concrete - model_classes() == {ForeignModel, _PartialClassifier}


def test_a_record_opens_after_its_class_and_its_fields_are_renamed(monkeypatch):
    @dataclasses.dataclass
    class Before:
        count: int
        share: float

    @dataclasses.dataclass
    class After:
        n_rows: int = dataclasses.field(metadata=tags.saved_as("count"))
        _share: float

    with pytest.raises(TypeError, match="@tagged"):
        encode(Before(3, 0.5), {})
    for record in (Before, After):
        monkeypatch.setitem(tags.TAGS, record, "Counts")
    written = encode(Before(3, 0.5), {})
    assert written == {"type": "Counts", "count": 3, "share": 0.5}
    assert decode(After, written, {}) == After(3, 0.5)


def test_migrations_follow_renamed_classes_and_fields_and_new_ones(tmp_path, monkeypatch):
    with open_archive(fixture := CURRENT / "lasso.bh") as archive:
        header, arrays = archive.header, archive.arrays()
    model, path = header["model"], tmp_path / "old.bh"
    model["settings"]["scheme"] = {"type": "Folds", "count": 3}
    arrays[model["shifted"]] /= 2
    write_archive(path, header, arrays)
    with pytest.raises(bh.BetahatError, match="Folds"):
        bh.load(path)

    def doubled(record, arrays):
        arrays["doubled"] = 2 * arrays[record["shifted"]]
        return record | {"shifted": "doubled"}

    later = [
        {"Folds": lambda record, _: {"type": "KFold", "n_splits": record["count"]}},
        {"KFold": lambda record, _: record | {"repeats": 1}, "PenalizedModel": doubled},
    ]
    monkeypatch.setattr(migrations, "MIGRATIONS", migrations.MIGRATIONS + later)
    loaded = bh.load(path)
    assert loaded._settings.scheme == bh.KFold(3)
    assert_answers_as_recorded(loaded, fixture)
    loaded.save(path)  # in the newest version, which needs no migration
    np.testing.assert_equal(answers(bh.load(path)), answers(loaded))
