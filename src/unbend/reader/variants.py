"""Levels that are likely one level, typed in two ways."""

import re
from collections.abc import Mapping
from unicodedata import normalize

from unbend.reader.statistics import shortened

# Signs and the marks inside numbers have meaning: A- is not A, and 1.2 is not 12.
_SLIPS = re.compile(
    r"[\u0300-\u036f\u00ad\u200b-\u200d\ufeff]"  # accents, and characters that do not show
    r"|\.(?!\d)|['’`]"
)
_BETWEEN_WORDS = re.compile(r"[ _]+|(?<=[^\W\d])[-–](?=[^\W\d])")
_AROUND = ' ,;:!?"“”'


def variant_warnings(name: str, places: Mapping[str, str], ignore_case: bool) -> list[str]:
    """Warn of the first pair of levels that differ only in case, and of the first in spelling."""
    by_case, by_letters, warnings = dict[str, str](), dict[str, str](), dict[str, str]()
    for word, place in places.items():
        if (twin := by_case.setdefault(word.lower(), word)) != word:
            if ignore_case:
                continue
            how, remedy = "case", "To pool them, give --ignore-case."
        elif (twin := by_letters.setdefault(_tidied(word), word)) != word:
            how, remedy = "punctuation, spaces or accents", "To pool them, spell them alike."
        else:
            continue
        warnings.setdefault(
            how,
            f"Column {name!r} has levels that differ only in {how}, such as {shortened(twin)!r} "
            f"and {shortened(word)!r} at {place}. They were kept apart. {remedy}",
        )
    return list(warnings.values())


def _tidied(word: str) -> str:
    letters = _SLIPS.sub("", normalize("NFKD", word.casefold()))
    return _BETWEEN_WORDS.sub(" ", letters).strip(_AROUND) or word
