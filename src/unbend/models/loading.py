"""`load`: from a model file to the model that it holds."""

from functools import partial
from importlib import import_module
from typing import Any

from unbend.arrays import Record
from unbend.atomic import FilePath
from unbend.errors import known_kind
from unbend.storage import archive

# By the kind of record. Each is imported at need, so that a curve does not wait for the kernels.
_MODELS = {
    "ace": "ace.AceResult",
    "additive": "additive.AdditiveModel",
    "curve": "linear.curve.Curve",
    "curves": "linear.many.Curves",
    "linear": "linear.model.LinearModel",
    "maximal_correlation": "dependence.pair.MaximalCorrelation",
}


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
    return archive.read(path, partial(_restored, archive.fingerprint(path)))


def _restored(origin: Any, record: Record) -> Any:
    module, _, name = known_kind("model", record["kind"], _MODELS).rpartition(".")
    model = getattr(import_module(f"unbend.models.{module}"), name).restored(record)
    return model.came_from(origin, record["keeps_rows"])
