"""SQL that reads a cell's text as a number or a date, and gives NULL for any other.

A cast of bad text aborts the query, and the databases share neither a safe cast nor patterns. So a
text's *shape*, in which each digit is 0, is checked before the text is cast.
"""

from collections.abc import Iterable
from functools import reduce

from unbend.errors import InputError
from unbend.export.inputs import Input

NUMBER = "CAST({} AS DOUBLE PRECISION)"
_DIGITS = "'0123456789'"
_SHAPES = [
    a + b + c for a in ("", "-") for b in ("0", "0.", ".0", "0.0") for c in ("", "e0", "e-0")
]
_STYLE = "CAST(CAST('2001-02-03' AS DATE) AS TEXT)"  # shows how this session writes a date


def quoted(text: str, mark: str = "'") -> str:
    if "\0" in text:
        raise InputError(
            f"SQL cannot hold the null character in {text!r}. Rename it, and fit again."
        )
    return mark + text.replace(mark, 2 * mark) + mark


def literal(value: float) -> str:
    """Write a number with an exponent, or DuckDB would take it for a decimal of few digits."""
    text = repr(float(value) if abs(value) > 1e-305 else 0.0)
    return text if "e" in text else text.removesuffix(".0") + "e0"


def is_gap(column: Input, key: str) -> str:
    text = f"TRIM({key})" if column.trims else key
    text = text if column.kind == "level" else f"LOWER({text})"
    return f"{text} IN ({', '.join(map(quoted, column.gaps))})"


def level_keys(column: Input, key: str) -> list[str]:
    """Return the texts by which to look up a level: as it is, and less a number's last zeros."""
    text = f"TRIM({key})" if column.trims else key
    is_decimal = f"{text} LIKE '%.%' AND LTRIM({text}, '-.0123456789') = ''"
    number = f"CASE WHEN {is_decimal} THEN RTRIM(RTRIM({text}, '0'), '.') END"
    return [f"LOWER({text})" if column.lowers else text, *([number] if column.has_numerals else [])]


def reading(column: Input, key: str) -> list[dict[str, str]]:
    """Return the columns of three stages, the last of which has the value as `{key}v`."""
    text, shape, zone = f"{key}t", f"{key}s", f"{key}z"
    plain = f"LOWER(TRIM({key}))"
    zeros = _replaced(text, [("+", "-"), ("t", " "), *((str(k), "0") for k in range(1, 10))])
    if column.kind == "date":
        first, second = {text: _as_iso(plain)}, {text: text, shape: zeros, zone: _zone(text)}
        value = _days(text, shape, zone)
    else:
        first, second, value = {text: plain}, {text: text, shape: zeros}, _number(text, shape)
    return [first, second, {f"{key}v": f"CASE WHEN {is_gap(column, key)} THEN 0 {value} END"}]


def _replaced(text: str, pairs: Iterable[tuple[str, str]]) -> str:
    return reduce(lambda inner, pair: f"REPLACE({inner}, '{pair[0]}', '{pair[1]}')", pairs, text)


def _number(text: str, shape: str) -> str:
    """Up to 64 digits in a run, and an exponent under 240, can neither overflow nor underflow."""
    fits = f"{_replaced(shape, [('00', '0')] * 6)} IN ({', '.join(map(quoted, _SHAPES))})"
    last = f"SUBSTR({text}, LENGTH({text}) - 2)"
    extreme = f"{shape} LIKE '%e%0000' OR ({shape} LIKE '%e%000' AND {last} >= '240')"
    tiny = f"CASE WHEN {text} LIKE '%e-%' THEN 0 END"
    return f"WHEN {fits} THEN CASE WHEN {extreme} THEN {tiny} ELSE {NUMBER.format(text)} END"


def _as_iso(text: str) -> str:
    """Put the year first, where PostgreSQL's DateStyle has put it last."""
    first, second, year, rest = (f"SUBSTR({text}, {at})" for at in ("1, 2", "4, 2", "7, 4", "11"))
    year_last = f"SUBSTR({text}, 3, 1) = SUBSTR({_STYLE}, 3, 1) AND {_STYLE} LIKE '__%__%2001'"
    day_first = f"{year} || '-' || {second} || '-' || {first} || {rest}"
    month_first = f"{year} || '-' || {first} || '-' || {second} || {rest}"
    moved = f"CASE WHEN {_STYLE} LIKE '03%' THEN {day_first} ELSE {month_first} END"
    return f"RTRIM(REPLACE(CASE WHEN {year_last} THEN {moved} ELSE {text} END, ' utc', ''), 'z')"


def _zone(text: str) -> str:
    """Return what follows the clock, such as -04 or +0530."""
    after = (
        f"CASE WHEN SUBSTR({text}, 17, 1) <> ':' THEN SUBSTR({text}, 17) "
        f"WHEN SUBSTR({text}, 20, 1) = '.' "
        f"THEN LTRIM(SUBSTR({text}, 21), {_DIGITS}) ELSE SUBSTR({text}, 20) END"
    )
    return f"REPLACE(TRIM({after}), ':', '')"


def _days(text: str, shape: str, zone: str) -> str:
    """Count the days from 1970. Years begin in March, so that a leap day comes last."""
    year, month, day, hour, minute = (
        NUMBER.format(f"SUBSTR({text} || ' 00:00', {at}, {4 if at == 1 else 2})")
        for at in (1, 6, 9, 12, 15)
    )
    has_seconds = f"SUBSTR({shape}, 17, 1) = ':'"
    second = f"CASE WHEN {has_seconds} THEN {NUMBER.format(f'SUBSTR({text}, 18, 2)')} ELSE 0 END"
    clock = f"CASE WHEN {has_seconds} THEN SUBSTR({shape}, 1, 19) ELSE SUBSTR({shape}, 1, 16) END"
    signed = f"SUBSTR({zone}, 1, 1) IN ('+', '-') AND LTRIM(SUBSTR({zone}, 2), {_DIGITS}) = ''"
    fits = (
        f"{clock} IN ('0000-00-00', '0000-00-00 00:00', '0000-00-00 00:00:00') "
        f"AND ({zone} = '' OR ({signed} AND LENGTH({zone}) IN (3, 5)))"
    )
    early = f"CASE WHEN {month} < 3 THEN 1 ELSE 0 END"

    def march(year: str) -> str:
        return f"(FLOOR(365.25e0 * ({year})) - FLOOR(({year}) / 100) + FLOOR(({year}) / 400))"

    february = f"{march(year)} - {march(f'{year} - 1')} - 337"
    length = (
        f"CASE WHEN {month} = 2 THEN {february} WHEN {month} IN (4, 6, 9, 11) THEN 30 ELSE 31 END"
    )
    exists = f"{month} BETWEEN 1 AND 12 AND {day} BETWEEN 1 AND {length}"
    hours, minutes = (NUMBER.format(f"SUBSTR({zone} || '00', {at}, 2)") for at in (2, 4))
    ahead = f"({hours} + {minutes} / 60)"
    ahead = f"CASE SUBSTR({zone}, 1, 1) WHEN '+' THEN {ahead} WHEN '-' THEN -{ahead} ELSE 0 END"
    value = (
        f"{march(f'{year} - {early}')} + FLOOR((153 * ({month} + 12 * {early} - 3) + 2) / 5)"
        f" + {day} - 719469 + ({hour} + ({minute} + {second} / 60) / 60 - {ahead}) / 24"
    )
    return f"WHEN {fits} THEN CASE WHEN {exists} AND {hour} < 24 AND {minute} < 60 THEN {value} END"
