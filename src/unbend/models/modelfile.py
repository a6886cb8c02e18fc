"""The model file: a zip of `model.json` and NumPy arrays. Nothing in it is code.

Each class below is stored under its tag, with its dataclass fields by name. Renaming a tag or a
field changes the format: raise VERSION, and add a step to `_MIGRATIONS`.
"""

import json
import math
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from unbend import __version__
from unbend.atomic import FilePath, replacing
from unbend.errors import InputError
from unbend.models.result import Model

VERSION = 1

# From each past version's "model" entry to the next version's.
_MIGRATIONS: dict[int, Callable[[Any], Any]] = {}

_CLASSES = {
    "AceResult": "models.ace.result",
    "AdditiveModel": "models.additive.model",
    "Affine": "bases.affine",
    "Axis": "models.dependence.crosstab",
    "Bins": "bases.ranks",
    "Crosstab": "models.dependence.crosstab",
    "History": "models.dependence.pair",
    "MaximalCorrelation": "models.dependence.pair",
    "Strength": "solve.strength",
    "Curve": "models.linear.curve",
    "Factor": "moments.factor",
    "Inputs": "models.linear.inputs",
    "LinearModel": "models.linear.model",
    "Polynomial": "bases.polynomial",
    "Record": "models.linear.record",
    "Settings": "models.linear.settings",
    "Smooth": "models.linear.smooth",
    "Solution": "models.linear.solution",
    "Checks": "models.additive.checks",
    "Component": "bases.design",
    "Design": "bases.design",
    "Glimpse": "models.shapes.pictures",
    "Gram": "moments.gram",
    "Levels": "bases.simple",
    "Polyline": "bases.response",
    "Power": "bases.response",
    "Predictor": "models.additive.predictor",
    "Reading": "tables.table",
    "Regression": "models.additive.regression",
    "Response": "bases.response",
    "Schema": "tables.schema",
    "Scoring": "models.ace.result",
    "Spline": "bases.spline",
    "Spread": "models.additive.noise",
    "Sums": "models.additive.regression",
    "Tensor": "bases.tensor",
    "Surface": "models.shapes.surface",
    "Usage": "models.shapes.surface",
    "Variable": "tables.variable",
}


def save(model: Model, path: FilePath) -> None:
    arrays: list[Any] = []
    head = {"format": "unbend", "version": VERSION, "written_by": __version__}
    text = json.dumps(head | {"model": _pack(model, arrays)}, allow_nan=False)
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open("model.json", "w") as entry:
            entry.write(text.encode())
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)


def load(path: FilePath) -> Any:
    """Open a model that `save` wrote. It predicts exactly as it did, and can go on learning.

    Args:
        path: The model file.

    Raises:
        InputError: If the file is damaged, is not a model, or comes from a newer unbend.

    Example:
        >>> import tempfile, unbend
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     unbend.fit_curve([0, 1, 2], [1, 3, 5], degree=1, alpha=0).save(f"{folder}/line")
        ...     unbend.load(f"{folder}/line").predict([1.5]).round(6)
        array([4.])
    """
    try:
        file = Path(path).expanduser().open("rb")
    except OSError as error:
        raise InputError(f"Cannot open the model {path}: {error.strerror}.") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            return _read(archive, path)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is not an unbend model ({error}). Restore it, or fit again."
        ) from error


_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(LookupError, ValueError, TypeError, AttributeError),
)


def _read(archive: zipfile.ZipFile, path: FilePath) -> Model:
    if (damaged := archive.testzip()) is not None:
        raise ValueError(f"{damaged} fails its checksum")
    head = json.loads(archive.read("model.json"))
    if head["format"] != "unbend":
        raise ValueError("another format")
    if head["version"] > VERSION:
        raise InputError(
            f"{path} is in format version {head['version']}, from a newer unbend; this one reads "
            f"up to version {VERSION}. Upgrade unbend to open it."
        )
    packed = head["model"]
    for version in range(head["version"], VERSION):
        packed = _MIGRATIONS[version](packed)
    model = _unpack(packed, archive)
    if not isinstance(model, Model):
        raise TypeError("no model in it")
    return model


def _pack(value: Any, arrays: list[Any]) -> Any:
    """JSON's own types stay as they are. Anything else is an object with one key: its tag."""
    match value:
        case np.ndarray():
            known = next((k for k, array in enumerate(arrays) if array is value), len(arrays))
            arrays[known : known + 1] = [value]
            return {"array": known}
        case np.generic():
            return _pack(value.item(), arrays)
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case list():
            return [_pack(item, arrays) for item in value]
        case tuple():
            return {"tuple": _pack(list(value), arrays)}
        case Mapping():
            return {"dict": _pack([list(pair) for pair in value.items()], arrays)}
        case _ if hasattr(value, "indptr"):
            rows = value.tocsr()
            return {"sparse": _pack([rows.data, rows.indices, rows.indptr, rows.shape], arrays)}
        case _ if is_dataclass(value):
            state = {f.name.lstrip("_"): getattr(value, f.name) for f in fields(value)}
            return {type(value).__name__: {k: _pack(v, arrays) for k, v in state.items()}}
    return value


def _unpack(packed: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(packed, list):
        return [_unpack(item, archive) for item in packed]
    if not isinstance(packed, dict):
        return packed
    ((tag, content),) = packed.items()
    if tag == "array":
        with archive.open(f"{content}.npy") as entry:
            return np.lib.format.read_array(entry, allow_pickle=False)
    if tag == "sparse":
        from scipy.sparse import csr_array

        data, indices, ends, shape = _unpack(content, archive)
        table = csr_array((data, indices, ends), shape=shape)
        table.check_format(full_check=True)
        return table
    if tag in (plain := {"float": float, "tuple": tuple, "dict": dict}):
        return plain[tag](_unpack(content, archive))
    kind = getattr(import_module(f"unbend.{_CLASSES[tag]}"), tag)
    return kind(**{f.name: _unpack(content[f.name.lstrip("_")], archive) for f in fields(kind)})
