"""The labels of levels: when two are one, how they sort, and which look like slips."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

Label = str | int | float | bool | None

# Only these wide forms become plain. NFKC would also turn 10² into 102.
NARROW = {chr(0xFF00 + k): chr(0x20 + k) for k in range(1, 0x5F)} | {"\u3000": " "}
_NARROWING = str.maketrans(NARROW)
_FEWEST_IDENTIFIERS = 8  # with fewer levels, it may just be a small table
# Signs and the marks inside numbers have meaning: A- is not A, and 1.2 is not 12.
_SLIPS = re.compile(
    r"[\u0300-\u036f\u00ad\u200b-\u200d\ufeff]"  # accents, and characters that do not show
    r"|\.(?!\d)|['’`]"
)
_BETWEEN_WORDS = re.compile(r"[ _]+|(?<=[^\W\d])[-–](?=[^\W\d])")
_AROUND = ' ,;:!?"“”'


def normalised(text: str) -> str:
    """Return the text in one form of Unicode, with any full-width characters as plain ones."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_NARROWING)


def plain(value: Any) -> Label:
    """Return a label that JSON can hold. 4.0 and 4 are one label, as is equivalent Unicode."""
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if isinstance(value, int):
        return value
    return normalised(value if isinstance(value, str) else str(value))


def spelled(text: str) -> Label:
    """Return the number or boolean that the text spells, or else the text."""
    if re.fullmatch(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d{1,2})?", text) and len(text) < 100:
        return int(text) if text.lstrip("+-").isdecimal() else plain(float(text.replace(",", ".")))
    return {"true": True, "false": False}.get(text.lower(), text)


def numeral(text: str) -> Label:
    """Return the number that is written just so, or else the text. 1.1 is one, and 1.10 is not."""
    return number if str(number := spelled(text)) == text else text


def label_order(label: Label) -> tuple[int, float, str]:
    """Sort numbers first, whether or not they are text; then words; then the missing level."""
    if isinstance(value := spelled(label) if isinstance(label, str) else label, int | float):
        return 0, value, label if isinstance(label, str) else ""
    return (2, 0, "") if value is None else (1, 0, value)


def is_identifier(n_levels: int, n_rows: float) -> bool:
    """Whether a level has under two rows on average, which is too few to learn its effect."""
    return n_levels >= _FEWEST_IDENTIFIERS and n_levels > n_rows / 2


def look_alikes(labels: Iterable[str]) -> tuple[str, str] | None:
    """Return the first two labels that differ only in case, punctuation, spaces or accents."""
    seen: dict[str, str] = {}
    for label in labels:
        letters = _SLIPS.sub("", unicodedata.normalize("NFD", label.casefold()))
        tidied = _BETWEEN_WORDS.sub(" ", letters.replace("\u00a0", " ")).strip(_AROUND) or label
        if (twin := seen.setdefault(tidied, label)) != label:
            return twin, label
    return None
