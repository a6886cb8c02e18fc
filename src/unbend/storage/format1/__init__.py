"""The frozen reader of format 1, which stored the classes of its day, each by its fields.

It turns a file into the record that format 2 would hold, and needs no class of a model for that, so
the code is free to change.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from unbend.arrays import Record
from unbend.storage.format1 import additive, curves, dependence

_READERS = additive.READERS | curves.READERS | dependence.READERS


def read(packed: Any, array: Callable[[int], Any]) -> Record:
    old = _unpacked(packed, array)
    return _READERS[old.tag](old)


def with_tests(record: Record) -> Record:
    """Format 1 had no p-values, so work them out from the sums, once the record is in today's format."""
    if record["kind"] != "additive":
        return record
    from unbend.driver.penalised.inference import finished
    from unbend.driver.penalised.regression import Regression
    from unbend.storage.additive import restored_additive

    model = restored_additive(record)
    for part, (sums, precision) in model.learned.items():
        solution = Regression.of(
            model.eta[part].design, sums, model.family.scale(part), precision, None
        )
        record["parts"][part]["tests"] = finished(solution, model.family.inflation).tests
    return record


def _unpacked(packed: Any, array: Callable[[int], Any]) -> Any:
    """Whatever JSON lacks is an object with one key. A class becomes a namespace with its `tag`."""
    if isinstance(packed, list):
        return [_unpacked(item, array) for item in packed]
    if not isinstance(packed, dict):
        return packed
    ((tag, content),) = packed.items()
    if tag == "array":
        return array(content)
    if tag in (plain := {"float": float, "tuple": list, "dict": dict, "sparse": list}):
        return plain[tag](_unpacked(content, array))
    return SimpleNamespace(tag=tag, **{k: _unpacked(v, array) for k, v in content.items()})
