"""The spellings of numbers, dates and missing values. A parser gives NaN for any other text."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from unbend.arrays import Floats
from unbend.columns import labels
from unbend.columns.column import first_day

SIGN = r"[%‰$€£¥₹₩₽₺₪฿]|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|kr|zł)\b\.?"
_SIGNED = rf"\s*(?:(?:\bR|\bUS|\b[AC])\$|{SIGN})\s*"
_GAP = r"\s'’"
_NUMBER = {
    spelling: rf"^[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}{_GAP}]\d{{3}})+"
    rf"|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?$"
    for spelling, group, mark in [("point", ",", r"\."), ("comma", r"\.", ",")]
}
# Fortran's exponent. With neither a decimal mark nor a sign, as in 1D2, it is likelier a code.
_FORTRAN = r"([.,]\d*)[dD]([-+]?\d+)$|(\d)[dD]([-+]\d+)$"

ORDERS = ("dmy", "mdy", "ymd")
_TRUTH = {"false": 0.0, "true": 1.0}
FIRST_YEAR = 1969  # that two digits stand for, as in Python's strptime
OFFSETS = "offsets"  # the key under which `dates` gives how far each clock is ahead of UTC
_MONTHS = "january february march april may june july august september october november december"
_MONTH = {
    name[:length]: float(number)
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, 9)
}
_PAST_HOUR = r":(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,]\d+)?))?\s*(?:(?P<half>[ap])\.?m\.?)?"
_CLOCK = rf"(?P<h>\d{{1,2}}){_PAST_HOUR}"
# A time of day, or a duration as a spreadsheet, Python or pandas writes it.
_DURATION = rf"(?:(?P<d>-?\d+) days?,? \+?|(?P<minus>-))?(?P<h>\d+){_PAST_HOUR}"
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/. ]+(?P<b>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
    rf"(?:[-/., ]+(?P<c>\d{{1,4}}))?(?:(?:t|,?\s+){_CLOCK}"
    r"\s*(?:z|utc|gmt)?(?:(?P<east>[-+])(?P<zh>\d\d):?(?P<zm>\d\d)?)?)?$"
)
_NUMBERED = (
    r"^\d{4}[-/:. ]*[qmw]\w*\s?\d$|^q.*\d{4}$"  # a quarter, a month or a week, by its number
)
_VALUE = re.compile(
    rf"[-+−(]*[.,]?\d[\d.,{_GAP}]*(e[-+]?\d+)?[-)]?|[-+]?inf|true|false|{_DURATION}"
)


def looks_like_value(cell: str) -> bool:
    """Whether a cell is roughly a value. That is enough to tell a header from the rows below."""
    cell = labels.normalised(cell)
    if _VALUE.fullmatch(re.sub(_FORTRAN, r"\1\3e\2\4", re.sub(_SIGNED, "", cell)).lower()):
        return True
    date = re.match(_DATE, cell.lower())
    return bool(date and all(k.isdigit() or k in _MONTH for k in date.group("a", "b")))


def words(cells: pl.Series) -> pl.Series:
    """Strip the spaces around each cell, and normalise its Unicode."""
    return normalised(cells.str.strip_chars())


def normalised(cells: pl.Series) -> pl.Series:
    is_ascii = cells.str.len_bytes().sum() == cells.str.len_chars().sum()
    return cells if is_ascii else cells.str.normalize("NFC").str.replace_many(labels.NARROW)


def floats(cells: pl.Series) -> Floats:
    return cells.cast(pl.Float64, strict=False).to_numpy()


def number(cells: pl.Series, spelling: str) -> Floats:
    """Parse numbers with a decimal "point" or "comma", any grouping, and a currency or percent."""
    simple = cells
    if spelling == "comma":
        simple = cells.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)
    values = floats(simple)
    if len(rest := np.flatnonzero(np.isnan(values) & cells.is_not_null().to_numpy())):
        text = cells.gather(rest).str.replace(_SIGNED, "").str.replace(r"^[−–]", "-")
        text = text.str.replace(r"^\((.*)\)$", "-$1").str.replace(r"^(\d.*)-$", "-$1")
        text = text.str.replace(_FORTRAN, "${1}${3}e${2}${4}")
        bare = text.str.replace_all(f"[{',' if spelling == 'point' else '.'}{_GAP}]", "")
        values, valid = values.copy(), text.str.contains(_NUMBER[spelling]).to_numpy()
        values[rest] = np.where(valid, floats(bare.str.replace(",", ".", literal=True)), np.nan)
    return values


def probe_plain(cells: pl.Series) -> dict[str, Floats]:
    """Give NaN where a plain number misfits a decimal mark, without compiling Polars' patterns."""
    fits = [("." not in k or bool(re.match(_NUMBER["comma"], k))) for k in cells.to_list()]
    return {"point": np.zeros(len(cells)), "comma": np.where(fits, 0, np.nan)}


def dates(
    cells: pl.Series, orders: Sequence[str], first_year: int = FIRST_YEAR
) -> dict[str, Floats]:
    """Parse days from 1970 in each order, such as "dmy". The order matters only in unclear text."""
    for pattern in ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f"):
        if cells.head(1).str.contains(r"^\d{4}-").all():
            with suppress(pl.exceptions.PolarsError):
                stamps = cells.str.to_datetime(pattern, time_unit="us", cache=False)
                return dict.fromkeys(orders, floats(stamps.to_physical()) / 86_400e6)
    lower = cells.str.to_lowercase()
    periods = lower.filter(lower.str.contains(_NUMBERED)).unique()
    if starts := {text: str(first) for text in periods if (first := first_day(text))}:
        lower = lower.replace(starts)
    fields = lower.str.extract_groups(_DATE).struct.unnest()
    digits = np.array([floats(fields[key]) for key in "abc"])
    named = np.array([_look_up(fields[key], _MONTH) for key in "abc"])
    widths = np.array([floats(fields[key].str.len_chars()) for key in "abc"]) * np.isnan(named)
    a, b, c = np.where(np.isnan(named), digits, named)
    zone = np.nan_to_num(60 * floats(fields["zh"])) + np.nan_to_num(floats(fields["zm"]))
    zone *= np.nan_to_num(_look_up(fields["east"], {"+": 60.0, "-": -60.0}))
    time = np.where(fields["h"].is_null().to_numpy(), 0, _seconds(fields) - zone) / 86_400
    dotted = cells.str.contains(r"^(\d\.|\d+\.\d\.|\d+\.\d+$)").fill_null(False).to_numpy()
    # A month of a year has no day. 1.2.10 is a version, and 2020.01 a number.
    monthly = np.isnan(widths[2]) & ~dotted & ((widths[0] == 4) | (widths[1] == 4))
    results = {OFFSETS: zone / 86_400} if zone.any() else {}
    for order in orders:
        year_first = (widths[0] == 4) | ((order == "ymd") & (widths[0] == 2) & (widths[2] < 4))
        month_first = (widths[0] == 0) | ((order == "mdy") & (widths[1] > 0))
        year = np.where(year_first, a, np.where(monthly, b, c))
        month = np.where(~year_first & (month_first | monthly), a, b)
        day = np.where(monthly, 1, np.where(year_first, c, np.where(month_first, b, a)))
        if order == "ymd":  # this order cannot read a date such as 01/02/2024
            day = np.where((widths[2] == 4) & (widths[0] > 0) & (widths[1] > 0), np.nan, day)
        year_width = np.where(year_first, widths[0], np.where(monthly, 4, widths[2]))
        whole = np.where(
            (year_width == 2) & ~dotted, first_year + (year - first_year) % 100, np.nan
        )
        results[order] = _days(np.where(year_width == 4, year, whole), month, day) + time
    return results


def _clock(cells: pl.Series, _: Sequence[str]) -> dict[str, Floats]:
    fields = cells.str.to_lowercase().str.extract_groups(f"^{_DURATION}$").struct.unnest()
    seconds = 86_400 * np.nan_to_num(floats(fields["d"])) + _seconds(fields)
    return {"clock": np.where(fields["minus"].is_null().to_numpy(), seconds, -seconds)}


# Rival spellings share a parser, which returns the values under each spelling asked for.
PARSERS: dict[tuple[str, ...], Callable[[pl.Series, Sequence[str]], dict[str, Floats]]] = {
    ("point", "comma"): lambda cells, ways: {way: number(cells, way) for way in ways},
    ORDERS: dates,
    ("clock",): _clock,
    ("truth",): lambda cells, _: {"truth": _look_up(cells.str.to_lowercase(), _TRUTH)},
}


def parse(cells: pl.Series, spelling: str) -> Floats:
    parser = next(parser for rivals, parser in PARSERS.items() if spelling in rivals)
    return parser(cells, [spelling])[spelling]


def declared(values: Floats, na: Sequence[str]) -> Floats:
    """Replace the user's codes for missing with NaN, by value: -999 also matches -999.0."""
    if not na:
        return values
    codes = number(pl.Series(na, dtype=pl.String).str.replace(",", "."), "point")
    return np.where(np.isin(values, codes), np.nan, values)


def _look_up(cells: pl.Series, table: dict[str, float]) -> Floats:
    return floats(cells.replace_strict(table, default=None, return_dtype=pl.Float64))


def _seconds(fields: pl.DataFrame) -> Floats:
    hours, minutes = floats(fields["h"]), floats(fields["m"])
    half = _look_up(fields["half"], {"a": 0.0, "p": 12.0})
    hours = np.where(np.isnan(half), hours, np.where(hours <= 12, hours % 12 + half, np.nan))
    seconds = np.nan_to_num(floats(fields["s"].str.replace(",", ".")))
    return np.where((minutes < 60) & (seconds < 61), 3600 * hours + 60 * minutes + seconds, np.nan)


def _days(year: Floats, month: Floats, day: Floats) -> Floats:
    months = np.nan_to_num(12 * (year - 1970) + month - 1)
    starts = np.array([months, months + 1]).astype("datetime64[M]")
    first, after = starts.astype("datetime64[D]").astype(float)
    valid = (year >= 1000) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= after - first)
    return np.where(valid, first + day - 1, np.nan)
