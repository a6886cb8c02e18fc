"""A record as a file: a zip of `model.json` and NumPy arrays. Nothing in it is code."""

import json
import math
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from unbend import __version__
from unbend.arrays import Record
from unbend.atomic import FilePath, replacing
from unbend.errors import InputError
from unbend.storage import format1

VERSION = 2

Restored = TypeVar("Restored")

_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(LookupError, ValueError, TypeError, AttributeError),
)


def write(path: FilePath, record: Record) -> None:
    arrays: list[Any] = []
    head = {"format": "unbend", "version": VERSION, "written_by": __version__}
    text = json.dumps(head | {"model": _packed(record, arrays)}, allow_nan=False)
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open("model.json", "w") as entry:
            entry.write(text.encode())
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)


def read(path: FilePath, restore: Callable[[Record], Restored]) -> Restored:
    """What `restore` makes of the file's record, which is in today's format whatever its age."""
    try:
        file = Path(path).expanduser().open("rb")
    except OSError as error:
        raise InputError(f"Cannot open the model {path}: {error.strerror}.") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            return restore(_record(archive, path))
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is not an unbend model ({error}). Restore it, or fit again."
        ) from error


def _record(archive: zipfile.ZipFile, path: FilePath) -> Record:
    if (damaged := archive.testzip()) is not None:
        raise ValueError(f"{damaged} fails its checksum")
    head, array = json.loads(archive.read("model.json")), partial(_array, archive)
    if head["format"] != "unbend":
        raise ValueError("it is in another format")
    if head["version"] > VERSION:
        raise InputError(
            f"{path} is in format version {head['version']}, from a newer unbend; this one reads "
            f"up to version {VERSION}. Upgrade unbend to open it."
        )
    reader = {1: format1.upgraded, VERSION: _unpacked}[head["version"]]
    return dict(reader(head["model"], array))


def _array(archive: zipfile.ZipFile, number: int) -> Any:
    with archive.open(f"{number}.npy") as entry:
        return np.lib.format.read_array(entry, allow_pickle=False)


def _packed(value: Any, arrays: list[Any]) -> Any:
    """JSON's own types, with a mark in place of an array or a number that is not finite."""
    match value:
        case np.ndarray():
            known = next((k for k, array in enumerate(arrays) if array is value), len(arrays))
            arrays[known : known + 1] = [value]
            return {"$array": known}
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
