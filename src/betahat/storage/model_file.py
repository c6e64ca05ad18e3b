"""Saving and loading models. A file names a kind of model, never a module, and holds no pickle."""

import importlib
from typing import Any

from betahat import __version__
from betahat.core.arrays import Array
from betahat.core.errors import FileError
from betahat.core.files import FilePath
from betahat.storage.archive import open_archive, write_archive
from betahat.storage.codec import decode, encode
from betahat.storage.migrations import format_version, migrate

# The keys are part of the format. The classes may move, as long as these entries follow them.
KINDS = {
    "arima": ("betahat.series.arima.model", "ArimaModel"),
    "boost": ("betahat.trees.boosting.model", "Boosted"),
    "forest": ("betahat.trees.forest.model", "Forest"),
    "tree": ("betahat.trees.cart.model", "SingleTree"),
    "knn": ("betahat.neighbors.knn", "KnnModel"),
    "no_change": ("betahat.validation.no_change", "NoChangeModel"),
    "penalized": ("betahat.penalized.model", "PenalizedModel"),
    "iv": ("betahat.linear.iv", "IVModel"),
    "absorbed": ("betahat.linear.absorbed_model", "AbsorbedModel"),
    "ols": ("betahat.linear.ols_model", "OLSModel"),
}


def class_of(kind: str) -> type:
    module, name = KINDS[kind]
    return getattr(importlib.import_module(module), name)


def save(model: Any, path: FilePath) -> None:
    home = (type(model).__module__, type(model).__name__)
    arrays: dict[str, Array] = {}
    header = {
        "format": "betahat",
        "version": format_version(),
        "written_by": __version__,
        "kind": next(kind for kind, place in KINDS.items() if place == home),
        "model": encode(model, arrays),
    }
    # A model that would not load must fail now, while the caller still has it.
    decode(type(model), header["model"], arrays)
    write_archive(path, header, arrays)


def load(path: FilePath) -> Any:
    """Open a model that this or an earlier release saved. Nothing in the file is ever run."""
    with open_archive(path) as archive:
        header = archive.header
        if header["format"] != "betahat":
            raise ValueError("it names another format")
        kind, version = header.get("kind"), header["version"]
        if version not in range(1, format_version() + 1) or kind not in KINDS:
            raise FileError(
                f"{path} holds a {kind!r} model in format version {version!r}, saved by betahat "
                f"{header.get('written_by')}, which this betahat {__version__} does not know. "
                "Upgrade betahat."
            )
        arrays = archive.arrays()
        model = decode(class_of(kind), migrate(header["model"], arrays, version), arrays)
        model._validate()
        return model
