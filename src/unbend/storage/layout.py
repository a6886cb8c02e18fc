"""A layout says where a record holds each field of a class, and both writes and reads it."""

from collections.abc import Callable
from functools import reduce
from operator import getitem
from typing import Any, Generic, NamedTuple, TypeVar

from unbend.arrays import Record

Built = TypeVar("Built")

INLINE = ""  # the key of a field whose own keys stand among those of its owner


class Codec(NamedTuple):
    """The functions from a value to what the file holds, and back."""

    write: Callable[[Any], Any] = lambda value: value
    read: Callable[[Any], Any] = lambda stored: stored


class Layout(Generic[Built]):
    """The `plain` fields are stored as they stand, under their own names.

    Each other field has a key, a codec, or both. The key "a.b" is b in the inner record a.
    """

    def __init__(self, build: Callable[..., Built], *plain: str, **others: Any) -> None:
        self.build = build
        self.fields: dict[str, tuple[list[str], Any]] = {name: ([name], Codec()) for name in plain}
        for name, how in others.items():
            if isinstance(how, Codec | Layout):
                key, codec = name, how
            else:
                key, codec = (how, Codec()) if isinstance(how, str) else how
            self.fields[name] = key.split(".") if key else [], codec

    def write(self, value: Any) -> Record:
        record: Record = {}
        for name, (keys, codec) in self.fields.items():
            stored = codec.write(getattr(value, name))
            record = _merged(record, reduce(lambda inner, key: {key: inner}, keys[::-1], stored))
        return record

    def read(self, record: Record, **given: Any) -> Built:
        """Build the object from the record, and from any `given` fields that the layout lacks."""
        for name, (keys, codec) in self.fields.items():
            given[name] = codec.read(reduce(getitem, keys, record))
        return self.build(**given)


def _merged(a: Record, b: Record) -> Record:
    return a | {k: _merged(a[k], b[k]) if isinstance(a.get(k), dict) else b[k] for k in b}


def optional(codec: Codec | Layout[Any]) -> Codec:
    return Codec(lambda value: value and codec.write(value), lambda kept: kept and codec.read(kept))


def tuple_of(codec: Codec | Layout[Any]) -> Codec:
    return Codec(lambda items: [*map(codec.write, items)], lambda items: (*map(codec.read, items),))


TUPLE = Codec(read=tuple)
PAIRS = Codec(lambda mapping: [*mapping.items()], dict)  # since a key is never the user's text
