"""A record as a file: a zip of `model.json` and NumPy arrays. Nothing in it is code."""

import hashlib
import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from unbend import __version__
from unbend.arrays import Record
from unbend.atomic import FilePath, replacing
from unbend.errors import InputError
from unbend.limits import MOST_PAIR_LEVELS
from unbend.storage import format1, format2
from unbend.storage.sizes import check_shapes, check_unpacked

VERSION = 3

Restored = TypeVar("Restored")

_BOUNDED = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED  # zipfile unpacks the others with no limit
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ArithmeticError, LookupError, ValueError, TypeError, AttributeError),
)


def write(path: FilePath, record: Record) -> None:
    arrays: dict[int, Any] = {}  # each one's number and itself, by its identity
    head = {"format": "unbend", "version": VERSION, "written_by": __version__}
    model = _packed(record, arrays)
    shapes = [array.shape for _, array in arrays.values()]
    text = json.dumps(head | {"model": model, "shapes": shapes}, allow_nan=False)
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open("model.json", "w") as entry:
            entry.write(text.encode())
        for number, array in arrays.values():
            with archive.open(f"{number}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)


def fingerprint(path: FilePath) -> tuple[Path, bytes] | None:
    """Return where the file really is and a hash of it, or None if it cannot be read twice."""
    with suppress(OSError):
        if (place := Path(path).expanduser().resolve()).is_file():
            with place.open("rb") as file:
                return place, hashlib.file_digest(file, "sha256").digest()
    return None


def read(path: FilePath, restore: Callable[[Record], Restored]) -> Restored:
    """Return what `restore` makes of the file's record, once that is in today's format."""
    try:
        file = Path(path).expanduser().open("rb")
    except OSError as error:
        raise InputError(f"Cannot open the model {path}: {error.strerror}.") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            return restore(_record(archive, path, os.fstat(file.fileno()).st_size))
    except InputError:
        raise
    except MemoryError:
        raise InputError(f"There is not enough memory to open the model {path}.") from None
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is not an unbend model ({error}). Restore it, or fit again."
        ) from error


def _record(archive: zipfile.ZipFile, path: FilePath, file_size: int) -> Record:
    entries = archive.infolist()
    if any(entry.compress_type not in _BOUNDED for entry in entries):
        raise ValueError("it is compressed in another way")
    text = archive.getinfo("model.json")
    check_unpacked([text], file_size, model={})
    with archive.open(text) as entry:
        head = json.loads(entry.read(text.file_size))  # a bare read() unpacks all that is there
    if head["format"] != "unbend":
        raise ValueError("it is in another format")
    if head["version"] > VERSION:
        raise InputError(
            f"{path} is in format version {head['version']}, from a newer unbend; this one reads "
            f"up to version {VERSION}. Upgrade unbend to open it."
        )
    check_unpacked(entries, file_size, head["model"])
    reader = {1: format1.read, 2: _unpacked, VERSION: _unpacked}[head["version"]]
    record = dict(reader(head["model"], cache(partial(_array, archive, head.get("shapes")))))
    record = format2.upgraded(record) if head["version"] <= 2 else record
    if record["kind"] in ("additive", "ace"):  # the others check their own as they are restored
        check_shapes(record)
    return format1.with_tests(record) if head["version"] == 1 else record


def _array(archive: zipfile.ZipFile, shapes: list[list[int]] | None, number: int) -> Any:
    """Read an array. Its header must account for every byte, so that the checksum is tested."""
    info = archive.getinfo(f"{number}.npy")
    with archive.open(info) as entry:
        if np.lib.format.read_magic(entry) != (1, 0):  # later versions allow a header of 4 GB
            raise ValueError(f"{info.filename} has an unknown header")
        shape, _, dtype = np.lib.format.read_array_header_1_0(entry)
        filled = entry.tell() + math.prod(shape) * dtype.itemsize == info.file_size
        if not filled or max(shape, default=0) > max(info.file_size, MOST_PAIR_LEVELS):
            raise ValueError(f"{info.filename} claims the shape {shape}, which it does not hold")
        if shapes is not None and [*shape] != shapes[number]:
            raise ValueError(f"{info.filename} has the shape {shape}, not {(*shapes[number],)}")
        entry.seek(0)
        return np.lib.format.read_array(entry, allow_pickle=False)


def _packed(value: Any, arrays: dict[int, Any]) -> Any:
    """Return JSON's own types, with a mark for each array and each number that is not finite."""
    match value:
        case np.ndarray():
            return {"$array": arrays.setdefault(id(value), (len(arrays), value))[0]}
        case np.generic():
            return _packed(value.item(), arrays)
        case float() if not math.isfinite(value):
            return {"$float": str(value)}
        case list() | tuple():
            return [_packed(item, arrays) for item in value]
        case dict():
            return {key: _packed(item, arrays) for key, item in value.items()}
    return value


def _unpacked(packed: Any, array: Callable[[int], Any]) -> Any:
    match packed:
        case {"$array": number}:
            return array(number)
        case {"$float": text}:
            return float(text)
        case list():
            return [_unpacked(item, array) for item in packed]
        case dict():
            return {key: _unpacked(item, array) for key, item in packed.items()}
    return packed
