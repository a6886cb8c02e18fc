"""From what was typed after a flag to its Python argument, given the `known` names of columns.

Each complaint is the rest of a sentence that begins with the flag.
"""

from typing import Any

from unbend.errors import InputError


def split(given: list[str] | None, known: list[str]) -> list[str]:
    """Names from a repeated flag, cut at commas unless the comma is part of a column's name."""
    return [
        name.strip()
        for text in given or []
        for name in ([text] if text in known else text.split(","))
        if name.strip()
    ]


def split_or_none(given: list[str] | None, known: list[str]) -> list[str] | None:
    return split(given, known) or None


def assignments(given: list[str] | None, known: list[str]) -> dict[str, float]:
    """COL=NUMBER pairs."""
    by_name = {}
    for text in given or []:
        for pair in [text] if text.rpartition("=")[0] in known else text.split(","):
            name, _, value = pair.rpartition("=")
            if not name:
                raise InputError(f"takes COL=NUMBER, and {pair!r} has no number. Add one.")
            by_name[name.strip()] = _number(value)
    return by_name


def guesses(given: list[str] | None, known: list[str]) -> dict[str, float] | None:
    return assignments(given, []) or None


def ranges(given: list[str] | None, known: list[str]) -> dict[str, Any] | None:
    """NAME=LOW:HIGH, or NAME=VALUE to fix it."""
    by_name = {}
    for pair in split(given, []):
        name, _, text = pair.partition("=")
        low, colon, high = text.partition(":")
        if not text:
            raise InputError(f"takes NAME=LOW:HIGH, and {pair!r} has no bounds. Add them.")
        by_name[name.strip()] = [
            _number(end) if end else None for end in (low, high if colon else low)
        ]
    return by_name or None


def interactions(given: list[str] | None, known: list[str]) -> Any:
    """The word auto, a count, or pairs. A column's own name may hold a colon or a comma."""
    given = given or ["auto"]
    if len(given) == 1 and (given[0] == "auto" or given[0].isdecimal()):
        return auto_or_number(given[0], known)

    def readings(text: str) -> list[tuple[str, str]]:
        cuts = [(text[:k].strip(), text[k + 1 :].strip()) for k, c in enumerate(text) if c == ":"]
        return sorted(cuts, key=lambda pair: not {*pair} <= {*known})

    whole = [text for text in given if readings(text) and {*readings(text)[0]} <= {*known}]
    texts = split(given, whole)
    if not all(map(readings, texts)):
        raise InputError("takes auto, the most to add, or pairs such as a:b,c:d.")
    return [readings(text)[0] for text in texts]


def numbers(text: str, known: list[str]) -> list[float]:
    return [_number(text) for text in split([text], [])]


def auto_or_number(text: str, known: list[str]) -> str | float:
    return text if text == "auto" else int(text) if text.isdecimal() else _number(text)


def auto_or_flag(given: bool | None, known: list[str]) -> str | bool:
    return "auto" if given is None else given


def column_or_number(text: str | None, known: list[str]) -> str | float | None:
    try:
        return text if text is None or text in known else float(text)
    except ValueError:
        return text


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"takes numbers, and {text!r} is not one.") from None
