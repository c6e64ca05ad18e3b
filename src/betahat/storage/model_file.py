"""The model file: a NumPy .npz archive of arrays and one JSON entry. It holds no pickle."""

import importlib
import json
import zipfile
from typing import Any

import numpy as np

from betahat import __version__
from betahat.core.arrays import Array
from betahat.core.errors import FileError
from betahat.core.files import FilePath, as_path, atomic_write
from betahat.storage.codec import decode, encode

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 16 * 2**30
_HEADER = "header"
# The field names of these classes, and of those inside them, are part of the format.
_KINDS = {
    "arima": ("betahat.series.arima_model", "ArimaModel"),
    "boost": ("betahat.trees.boost", "Boosted"),
    "forest": ("betahat.trees.forests", "Forest"),
    "tree": ("betahat.trees.single", "SingleTree"),
    "knn": ("betahat.neighbors.knn", "KnnModel"),
    "penalized": ("betahat.penalized.model", "PenalizedModel"),
    "iv": ("betahat.linear.iv", "IVModel"),
    "absorbed": ("betahat.linear.absorbed_model", "AbsorbedModel"),
    "ols": ("betahat.linear.ols_model", "OLSModel"),
}


def save(model: Any, path: FilePath) -> None:
    home = (type(model).__module__, type(model).__name__)
    arrays: dict[str, Array] = {}
    header = {
        "format": "betahat",
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "kind": next(kind for kind, place in _KINDS.items() if place == home),
        "model": encode(model, arrays),
    }
    arrays[_HEADER] = np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)
    with atomic_write(path) as stream:
        np.savez(stream, allow_pickle=False, **arrays)


def load(path: FilePath) -> Any:
    """Open a model that `save` wrote. The file is data: nothing in it is ever run."""
    try:
        stream = as_path(path).open("rb")
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    try:
        with stream, zipfile.ZipFile(stream) as archive:
            return _read(archive, path)
    except FileError:
        raise
    except Exception as error:  # damage can surface as nearly any error of zip, NumPy or JSON
        raise FileError(
            f"{path} is not a betahat model, or it is damaged ({error}). Use a file written by "
            "model.save() or betahat fit --save."
        ) from error


def _read(archive: zipfile.ZipFile, path: FilePath) -> Any:
    if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise FileError(
            f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 30} GB, the limit. Save a smaller"
            " model."
        )
    arrays = {}
    for name in archive.namelist():
        with archive.open(name) as entry:
            arrays[name.removesuffix(".npy")] = np.lib.format.read_array(entry, allow_pickle=False)
            if entry.read(1):  # reaching the end is also what checks the entry's CRC
                raise ValueError(f"{name} is longer than its array")
    header = json.loads(arrays[_HEADER].tobytes())
    if header["format"] != "betahat":
        raise ValueError("it names another format")
    if header["version"] != FORMAT_VERSION or header["kind"] not in _KINDS:
        raise FileError(
            f"{path} holds a {header['kind']!r} model in format version {header['version']!r}, "
            f"which betahat {__version__} does not know. Upgrade betahat."
        )
    module, name = _KINDS[header["kind"]]
    model = decode(getattr(importlib.import_module(module), name), header["model"], arrays)
    model.validate()
    return model
