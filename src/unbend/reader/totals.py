"""Rows that are not data: totals, averages and footnotes."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from unbend.arrays import Bools
from unbend.columns.missing import SPREADSHEET_ERRORS
from unbend.errors import InputError
from unbend.reader import spellings
from unbend.reader.cells import Cells
from unbend.reader.statistics import TOTAL, ColumnStats, Place

_FOOT = 12  # rows: more would catch longer footers, and put more data at risk
_MANY = 10  # rows: with fewer, a last value can be the sum of the others by chance
_FLOAT_ERROR = 1e-9  # relative: more than adding millions of floats loses
_TOTAL = re.compile(
    r"(?i)((grand |sub-? ?)?totals?|sum|average|avg|mean|summe|gesamt|totale|totaal|somme|suma)"
    r"( ?\(.*\))?\s*:?"
)
_STATISTIC = re.compile(r"(?i)(min|max)(imum)?|median|count|n|sd|std(ev)?\.?( dev)?")


def labelled(cells: Cells, keep_lines: Collection[int], where: Place) -> dict[int, str]:
    """Return a warning for each of the last lines that is a labelled total or a footnote."""
    footer: dict[int, str] = {}
    summaries: dict[int, str] = {}  # they count only under a total, since Max may be a name
    for at in range(len(cells) - 1, max(len(cells) - _FOOT, 0), -1):
        line = int(cells.lines[at])
        row = [(cell or "").strip() for cell in cells.frame.row(at)]
        template = f"Left out {where(line)} as {{}}. If it is data, give --keep-lines {line}."
        label = next(
            (j for j, k in enumerate(row) if _TOTAL.fullmatch(k) or _STATISTIC.fullmatch(k)), None
        )
        if line in keep_lines:
            break
        if label is not None and cells.column(cells.frame.columns[label]).is_unique()[at]:
            summaries[line] = template.format(f"a total or summary row ({row[label]!r})")
            footer |= summaries if _TOTAL.fullmatch(row[label]) else {}
        elif _is_footnote(cells, at, row):
            footer[line] = template.format("a footnote")
        else:
            break
    return dict(sorted(footer.items()))


def _is_footnote(cells: Cells, at: int, row: list[str]) -> bool:
    if len(row) < 2 or any(row[1:]) or spellings.looks_like_value(row[0]):
        return False
    if row[0] in SPREADSHEET_ERRORS:
        return False
    apart = np.any(np.diff(cells.lines[max(at - 3, 0) : at + 1]) > 1)  # under a blank line
    # A level seldom has four words, a colon or a note's mark.
    return bool(apart or ":" in row[0] or len(row[0].split()) > 3 or row[0][:1] in "#*(")


def ends_with_sums(cells: Cells, columns: Mapping[str, ColumnStats], where: Place) -> bool:
    """Return whether the last row is surely the sum of the others, and refuse one that may be."""
    n_rows = max((stats.n_filled for stats in columns.values()), default=0) - 1
    if n_rows < 3 or len(cells) < 2:  # of two rows, a sum is too often chance
        return False
    n_numbers = n_sums = n_striking = 0
    gap = False
    for name, stats in columns.items():
        text = (cells.column(name)[-1] or "").strip()
        gap |= not text and stats.n_filled == n_rows
        way = max(stats.ranges, key=lambda way: stats.fits[way], default=None)
        if way is None:
            continue
        values = spellings.number(cells.column(name).str.strip_chars(), way)
        if not np.isfinite(last := values[-1]):
            continue
        largest = float(np.nan_to_num(np.abs(values[:-1]), posinf=0).max())
        decimals = re.search(r"\.(\d+)" if way == "point" else r",(\d+)", text)
        miss = abs(stats.ranges[way].total - 2 * last)
        # Half a unit of the last digit, in the total and, adding as a random walk, in each row.
        rounding = 10.0 ** -len(decimals[1]) * (1 + n_rows**0.5) / 2 if decimals else 0
        # In a doubling series each row is twice the last, and nearly the sum of those before it.
        # So allow for rounding only well past twice, or where it is too fine to match by chance.
        slack = rounding if abs(last) > 2.5 * largest or rounding < 1e-3 * largest else 0
        is_sum = miss <= _FLOAT_ERROR * (abs(last) + largest) + slack
        n_numbers, n_sums = n_numbers + 1, n_sums + is_sum
        # A sum that is just one of the values, as among zeros, may be chance.
        n_striking += is_sum and (abs(last) > 1.2 * largest or 0 < rounding < 1e-3 * largest)
    most_are_sums = 2 * n_sums > n_numbers
    # Under five rows, a sum in one column alone is too often chance.
    if not n_striking or not (most_are_sums or n_rows >= _MANY) or (n_rows < 5 and n_sums < 2):
        return False
    if sum([most_are_sums, gap, n_rows >= _MANY]) < 2:  # any one of these signs may be chance
        raise _doubt(where(int(cells.lines[-1])), "it holds the sums of the rows above")
    return True


def named(cells: Cells) -> Bools:
    """Mark the rows that have a cell such as "Total" or "North Total"."""
    texts = (k.alias("").str.strip_chars() for k in cells.frame if k.dtype == pl.String)
    marks = [k.str.contains(TOTAL).fill_null(False).to_numpy() for k in texts]
    return np.asarray(np.any([np.zeros(len(cells), bool), *marks], axis=0))


def check_others(columns: Mapping[str, ColumnStats]) -> None:
    """Refuse totals among the other rows, where they are too uncertain to leave out unasked."""
    for name, stats in columns.items():
        if cell := stats.first.get("total"):
            raise _doubt(cell[0], f"column {name!r} says {cell[1]!r}", "--skip-totals")
        for word, place in (words := stats.words or {}).items():
            if word[:6].lower() == "total " and word[6:] in words:
                raise _doubt(place, f"column {name!r} says {word!r}")
    # A total is half its column's sum. The match must be close, and in two columns, to count.
    ranges = [k for c in columns.values() if c.n_filled > _MANY for k in [*c.ranges.values()][:1]]
    peaks = Counter(k.peak[1] for k in ranges if abs(k.total - 2 * k.peak[0]) < 1e-4 * abs(k.total))
    for place, n_columns in peaks.items():
        if n_columns > 1:
            raise _doubt(place, "it holds the sums of the others")


def _doubt(place: str, reason: str, flag: str = "--skip-lines") -> InputError:
    return InputError(
        f"There may be a total row at {place}: {reason}. Leave such rows out with {flag}. If it is "
        "data, give its number to --keep-lines."
    )
