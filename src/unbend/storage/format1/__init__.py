"""The frozen reader of format 1, which stored the classes of its day, each by its fields.

It turns a file into the record that today's format would hold, and imports no class of a model, so
the code is free to change.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from unbend.arrays import Record
from unbend.storage.format1 import additive, curves, dependence

_READERS = additive.READERS | curves.READERS | dependence.READERS


def upgraded(packed: Any, array: Callable[[int], Any]) -> Record:
    old = _unpacked(packed, array)
    return _READERS[old.tag](old)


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
