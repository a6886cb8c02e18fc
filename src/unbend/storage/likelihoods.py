"""The records of the families. Each holds its `kind`, and its fields by their names.

So the names of a family's fields are part of the file format, and renaming one needs a migration.
"""

from dataclasses import fields, is_dataclass
from typing import Any

from unbend.bases.response import Polyline, Power, Response
from unbend.driver.family import Request
from unbend.errors import known_kind
from unbend.likelihoods import FAMILIES
from unbend.likelihoods.continuous.spread import Noise
from unbend.likelihoods.continuous.transform import RisingSpline
from unbend.likelihoods.gaussian import PowerSpread
from unbend.solve.log_gamma import LogGamma

# The classes that a family's fields may hold, besides other families, by their kinds in the file.
_PARTS: dict[str, Any] = {
    "request": Request,
    "noise": Noise,
    "log_gamma": LogGamma,
    "power_spread": PowerSpread,
    "response": Response,
    "power": Power,
    "table": Polyline,
    "spline": RisingSpline,
}


def family_record(value: Any) -> Any:
    if not is_dataclass(value):
        return value
    kind = next(name for name, kind in _kinds().items() if kind is type(value))
    # A spline's look-up is large, and is made again from its knots.
    names = (
        ["knots", "coefficients", "log"] if kind == "spline" else [f.name for f in fields(value)]
    )
    return {"kind": kind} | {name: family_record(getattr(value, name)) for name in names}


def restored_family(record: Any) -> Any:
    if isinstance(record, list):
        return tuple(map(restored_family, record))
    if not isinstance(record, dict):
        return record
    kind = known_kind("likelihood", record["kind"], _kinds())
    values = {key: restored_family(value) for key, value in record.items() if key != "kind"}
    return RisingSpline.of(**values) if kind is RisingSpline else kind(**values)


def _kinds() -> dict[str, Any]:
    return {kind.kind or kind.name: kind for kind in FAMILIES} | _PARTS
