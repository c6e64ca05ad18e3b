"""Saving and loading models. A file names a kind of model, never a module, and holds no pickle."""

import importlib
from typing import Any

from betahat import __version__
from betahat.core.arrays import Array
from betahat.core.errors import FileError
from betahat.core.files import FilePath
from betahat.core.tags import TAGS
from betahat.model.fit import Fit
from betahat.model.registry import MODELS, ModelSpec
from betahat.storage.archive import open_archive, write_archive
from betahat.storage.codec import decode, encode
from betahat.storage.migrations import format_version, migrate, v2


def class_tagged(spec: ModelSpec, tag: str) -> type[Fit]:
    """A file can make nothing but a model."""
    importlib.import_module(f"betahat.{spec.module}")
    for record, known in TAGS.items():
        if known == tag and issubclass(record, Fit):
            return record
    raise ValueError(f"a {tag} is no model")


def save(model: Fit, path: FilePath) -> None:
    arrays: dict[str, Array] = {}
    header = {
        "format": "betahat",
        "version": format_version(),
        "written_by": __version__,
        "kind": model.kind,
        "model": encode(model, arrays),
    }
    # A model that would not load must fail now, while the caller still has it.
    decode(type(model), header["model"], arrays)
    write_archive(path, header, arrays)


def load(path: FilePath) -> Any:
    """Open a model that this or an earlier release saved. Nothing in the file is ever run.

    Examples:
        >>> import betahat as bh
        >>> bh.ols("body_mass_g ~ flipper_length_mm", bh.example("penguins")).save("mass.bh")
        >>> bh.load("mass.bh").predict({"flipper_length_mm": [200]}).round().tolist()
        [4156.0]
    """
    with open_archive(path) as archive:
        header = archive.header
        if header["format"] != "betahat":
            raise ValueError("it names another format")
        kind, version = str(header.get("kind")), header["version"]
        if version == 1:
            kind = v2.KINDS.get(kind, kind)
        if version not in range(1, format_version() + 1) or kind not in MODELS:
            raise FileError(
                f"{path} holds a {kind!r} model in format version {version!r}, saved by betahat "
                f"{header.get('written_by')}, which this betahat {__version__} does not know. "
                "Upgrade betahat."
            )
        arrays = archive.arrays()
        record = migrate(header["model"], arrays, version)
        model = decode(class_tagged(MODELS[kind], record["type"]), record, arrays)
        model._validate()
        return model
