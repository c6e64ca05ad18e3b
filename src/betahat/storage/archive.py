"""The container of a model file: a NumPy .npz archive of arrays, a JSON header and their digest."""

import hashlib
import json
import math
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.lib import format as npy

from betahat.core.arrays import Array
from betahat.core.errors import FileError, OptionError
from betahat.core.files import FilePath, as_path, atomic_write
from betahat.core.threads import map_ordered, spans

T = TypeVar("T")

MAX_UNPACKED_BYTES = 16 * 2**30
MAX_HEADER_BYTES = 256 * 2**20  # parsed JSON takes many times the memory of its text
_HEADER, _DIGEST = "header", "digest"
_BYTES_WORTH_THREADS, _READ_BYTES = 2**21, 2**19
_ENTRY_OVERHEAD = 256  # at most, for the shape and type that stand before an array's values


def _hash(name: str, array: Array) -> bytes:
    digest = hashlib.sha256(json.dumps([name, array.dtype.descr, array.shape]).encode())
    digest.update(array.ravel().view(np.uint8).data)
    return digest.digest()


def _digest(hashes: Iterable[bytes]) -> Array:
    """Zip's checksums miss an edit by any tool that writes a valid archive; this does not."""
    return np.frombuffer(hashlib.sha256(b"".join(sorted(hashes))).digest(), np.uint8)


def _each(work: Callable[[str], T], sizes: Mapping[str, int]) -> list[T]:
    """`work` on each entry, in threads if they are large."""
    is_large = sum(sizes.values()) > _BYTES_WORTH_THREADS
    return list(map_ordered(work, list(sizes), None) if is_large else map(work, sizes))


def _require_size(path: FilePath, sizes: Mapping[str, int]) -> None:
    for part, size, most, cure in (
        ("model", sum(sizes.values()), MAX_UNPACKED_BYTES, "fewer or smaller trees, or fewer rows"),
        ("model's text", sizes[_HEADER], MAX_HEADER_BYTES, "fewer columns or category levels"),
    ):
        if size > most:
            raise FileError(
                f"In {path}, the {part} takes {size / 2**20:,.0f} MB unpacked, and the limit is "
                f"{most >> 20:,} MB. Fit one with {cure}."
            )


def write_archive(path: FilePath, header: dict[str, Any], arrays: Mapping[str, Array]) -> None:
    text = np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)
    entries = {**arrays, _HEADER: text}
    # With room for the digest, so that whatever can be saved can be loaded.
    sizes = {name: array.nbytes + 2 * _ENTRY_OVERHEAD for name, array in entries.items()}
    _require_size(path, sizes)
    entries[_DIGEST] = _digest(_each(lambda name: _hash(name, entries[name]), sizes))
    with atomic_write(path) as stream:
        np.savez(stream, allow_pickle=False, **entries)


class Archive:
    """The header is read first and alone, since it says whether the rest can be understood."""

    def __init__(self, packed: zipfile.ZipFile, path: FilePath, n_bytes: int) -> None:
        self._packed, self._n_bytes = packed, n_bytes
        self._sizes = {e.filename.removesuffix(".npy"): e.file_size for e in packed.infolist()}
        if _HEADER not in self._sizes:
            raise ValueError("it has no header")
        _require_size(path, self._sizes)
        self._text = self._read(_HEADER)
        self.header: dict[str, Any] = json.loads(self._text.tobytes())

    def arrays(self) -> dict[str, Array]:
        if sum(self._sizes.values()) > self._n_bytes:  # ours are never compressed
            raise ValueError("it claims to hold more than its own size")

        def hashed(name: str) -> tuple[Array, bytes]:
            return (array := self._read(name)), _hash(name, array)

        sizes = {name: size for name, size in self._sizes.items() if name not in (_HEADER, _DIGEST)}
        read = _each(hashed, sizes)
        expected = _digest([_hash(_HEADER, self._text), *(digest for _, digest in read)])
        if _DIGEST not in self._sizes or not np.array_equal(self._read(_DIGEST), expected):
            raise ValueError("it was altered after it was saved")
        return {name: array for name, (array, _) in zip(sizes, read, strict=True)}

    def _read(self, name: str) -> Array:
        """`np.load` would allocate whatever the shape asks for, before it saw the entry's size."""
        with self._packed.open(f"{name}.npy") as entry:
            npy.read_magic(entry)
            shape, is_fortran, dtype = npy.read_array_header_1_0(entry)
            if (size := math.prod(shape) * dtype.itemsize) != self._sizes[name] - entry.tell():
                raise ValueError(f"the size of {name} is not that of its shape")
            content = np.empty(size, np.uint8)
            for span in spans(size, _READ_BYTES):
                content[span] = np.frombuffer(entry.read(span.stop - span.start), np.uint8)
        return content.view(dtype).reshape(shape, order="F" if is_fortran else "C")


@contextmanager
def open_archive(path: FilePath) -> Iterator[Archive]:
    """Whatever goes wrong in using the archive is reported as damage to it."""
    try:
        stream = as_path(path).open("rb")
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    try:
        with stream:
            if not zipfile.is_zipfile(stream):
                raise ValueError("it is cut short, or is no archive")
            with zipfile.ZipFile(stream) as packed:
                yield Archive(packed, path, os.fstat(stream.fileno()).st_size)
    except (FileError, OptionError):  # the second, if checking it needs code that may not compile
        raise
    except MemoryError as error:
        raise FileError(f"The model in {path} does not fit in memory. Free some.") from error
    except Exception as error:  # damage can surface as nearly any error of zip, NumPy or JSON
        raise FileError(
            f"{path} is not a betahat model, or it is damaged ({error}). Copy it again, or save "
            "the model anew with model.save() or betahat fit --save."
        ) from error
