"""The records of the families. Each holds its `kind`, and its fields by their names.

So the names of a family's fields are part of the file format, and renaming one needs a migration.
"""

from dataclasses import fields, is_dataclass
from typing import Any

from unbend.bases.response import BentLog, Polyline, Power, Response
from unbend.driver.correction import Correction
from unbend.driver.family import Request
from unbend.errors import known_kind
from unbend.likelihoods import FAMILIES
from unbend.likelihoods.continuous.spread import Noise
from unbend.likelihoods.continuous.transform import RisingSpline
from unbend.likelihoods.gaussian import PowerSpread
from unbend.solve.log_gamma import LogGamma
from unbend.storage.layout import Codec

# The classes that a family's fields may hold, besides other families, by their kinds in the file.
_PARTS: dict[str, Any] = {
    "request": Request,
    "noise": Noise,
    "correction": Correction,
    "bent_log": BentLog,
    "log_gamma": LogGamma,
    "power_spread": PowerSpread,
    "response": Response,
    "power": Power,
    "table": Polyline,
    "spline": RisingSpline,
}
_SPLINE = ["knots", "coefficients", "log"]  # its look-up is large, and is made again from these


def _record(value: Any) -> Any:
    if not is_dataclass(value):
        return value
    kind = next(name for name, kind in _kinds().items() if kind is type(value))
    names = _SPLINE if kind == "spline" else [field.name for field in fields(value)]
    return {"kind": kind} | {name: _record(getattr(value, name)) for name in names}


def _restored(record: Any) -> Any:
    if isinstance(record, list):
        return tuple(map(_restored, record))
    if not isinstance(record, dict):
        return record
    kind = known_kind("likelihood", record["kind"], _kinds())
    values = {key: _restored(value) for key, value in record.items() if key != "kind"}
    return RisingSpline.of(**values) if kind is RisingSpline else kind(**values)


def _kinds() -> dict[str, Any]:
    return {kind.kind or kind.name: kind for kind in FAMILIES} | _PARTS


FAMILY = Codec(_record, _restored)
