"""What unbend raises and warns, and the wording that its messages share."""

import difflib
import inspect
import re
import warnings
from collections.abc import Iterable, Mapping
from typing import TypeVar

Kind = TypeVar("Kind")


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy."""


class DataWarning(UserWarning):
    """Input that can be used but may mislead. A result keeps these in `warnings`."""


def warn(messages: Iterable[str]) -> None:
    """Issue each message as a DataWarning that points at the user's own line."""
    frame, depth = inspect.currentframe(), 1
    while frame and str(frame.f_globals.get("__package__")).split(".")[0] == __package__:
        frame, depth = frame.f_back, depth + 1
    for message in messages:
        warnings.warn(message, DataWarning, stacklevel=depth)


def listed(items: Iterable[object], most: int = 5) -> str:
    """Quote the first few items, for use in a sentence."""
    items = list(items)
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: float, noun: str) -> str:
    """Write a count with its noun, as in '1 row' or '1,200 rows'."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def nearest(name: str, names: Iterable[str]) -> str | None:
    """Return the one of `names` that is spelt most like `name`, if any is close."""
    folded = {candidate.casefold(): candidate for candidate in names}
    matches = difflib.get_close_matches(name.casefold(), folded, n=1)
    return folded[matches[0]] if matches else None


def no_such(noun: str, name: str, names: Iterable[str]) -> str:
    """Say that `name` is absent, and offer the nearest name there is."""
    names = list(dict.fromkeys(names))
    hint = f" Did you mean {near!r}?" if (near := nearest(name, names)) else ""
    return f"There is no {noun} {name!r}.{hint} The {noun}s are {listed(names, 12)}."


def known_kind(noun: str, name: str, kinds: Mapping[str, Kind]) -> Kind:
    """Look up a kind that a model file names, and refuse one that only a later release has."""
    if name not in kinds:
        raise InputError(
            f"The model file has a {noun} of the kind {name!r}, which this unbend does not know. "
            "Upgrade unbend to open it."
        )
    return kinds[name]


def printable(text: str) -> str:
    """Spell out control characters, which would otherwise steer a terminal or break an image."""
    steering = r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
    return re.sub(steering, lambda char: ascii(char[0])[1:-1], text)
