"""Tell names from titles, units, notes and data, among a file's first rows."""

import re
from collections import Counter
from itertools import compress, pairwise

from unbend.columns.missing import MISSING
from unbend.reader.options import Options
from unbend.reader.spellings import looks_like_value

_JUDGED = 40  # columns: enough to tell names from values
_JUDGED_LENGTH = 200  # characters of a cell: enough too, and patterns are slow on a long one

Row = tuple[int, list[str]]  # its line, and its cells

_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[/%°²³µΩ^$€£].*|-+|unitless|none|n?a\.?u\.?|(year|day|hour|inch)e?s?"
    r"|[nμumcdkMGh]?(m[23]?|g|s|l|L|Pa|Hz|W|Wh|V|A|N|J|bar|mol|M|ohm.*)"
    r"|[CFK]|h|hr|min|sec|yr|ft|in|lbs?|psi|pp[mb]|rpm|mph|mpg|hp|cc|API|USD|EUR|GBP|dB"
    r"|(?i:deg.*|(milli|micro|nano|kilo)?(second|minute|volt|amp|ampere|watt|meter|metre|gram)s?)"
)
_PROSE = re.compile(r"#.*|.*:|.*: .*|(\S+\s+){2}.*|.*\d{4}.*")


class FirstRows:
    """The first rows, and which of their columns hold values rather than words."""

    def __init__(self, rows: list[Row], after: dict[int, int], options: Options) -> None:
        self.lines, self.after = [line for line, _ in rows], after
        self.rows = [[cell[:_JUDGED_LENGTH] for cell in cells] for _, cells in rows]
        self.absent = MISSING | {code.lower() for code in options.na}
        plain = [cells for cells in self.rows if not cells[0].startswith("#")] or self.rows
        body = plain[len(plain) // 2 :]  # below any preamble
        self.width = Counter(map(len, reversed(body))).most_common(1)[0][0]
        self.used = min(self.width, max(map(n_used, body)), _right_edge(self.rows))
        # 50 rows show a majority, and keep this quick.
        self.valued = [j for j in range(min(self.used, _JUDGED)) if self._has_values(body[:50], j)]
        self.data = [*map(self.is_data, self.rows)]
        preamble = next(filter(self._follows_settings, range(1, len(self.rows))), 0)
        self.data[:preamble] = [False] * preamble

    def header(self) -> int | None:
        start = self.first_wide()
        if not self.valued:
            return None if self._recurs(start) else start
        data = self.data
        starts = [k for k in range(len(data)) if data[k]] or [len(data)]
        first = next((k for k in starts if any(data[k + 1 : k + 3])), starts[0])  # not a lone row
        wide = [k for k in range(first) if self._is_wide(self.rows[k])]
        if not (named := [k for k in wide if self._is_words(self.rows[k])]):
            worded = [k for k in wide if self._count_cells(self.rows[k])[1]]
            return worded[-1] if worded else first if self._are_labels(first) else None
        at = named[-1]
        for upper in reversed(range(at)):
            cells = self.rows[upper]
            is_title = cells[0] and not _are_units(cells) and self._could_name(self.rows[at])
            if self._holds_names(upper, at):
                at = upper
            elif is_title or data[upper] or not self._are_adjacent(upper - 1, at):
                break
        return at

    def first_wide(self) -> int:
        wide = [k for k, cells in enumerate(self.rows) if self._is_wide(cells)]
        bare = [k for k in wide if not self.rows[k][0].startswith("#")]
        return (bare or wide or [0])[0]

    def width_from(self, first: int, n_named: int) -> int:
        """Count the columns. An unnamed one counts if some row fills it, and most rows reach it."""
        reach = min(max(self.width, n_named), max(map(n_used, self.rows[first:]), default=0))
        return min(reach, n_named) if n_named else min(reach, self.width)

    def is_data(self, cells: list[str]) -> bool:
        values, words = self._count_cells(cells)
        return len(cells) >= self.used and values > 0 and not words

    def notes(self, first: int, options: Options) -> range:
        """Return the rows of text between the names and the values."""
        stop, may_be_short = first, self.valued and options.ragged != "fill"
        for k in range(first, len(self.rows)):
            if self.lines[k] in options.keep_lines or self._is_record(k):
                break
            cells = self.rows[k]
            is_short = may_be_short and len(cells) < self.used and self._is_present(cells[0])
            are_pure_numbers = k == first and {*cells} <= {"", "-"}
            # Any other row may be data whose values are all missing.
            if self._count_cells(cells)[1] or is_short or are_pure_numbers:
                stop = k + 1
        return range(first, stop)

    def are_surely_notes(self, notes: range) -> bool:
        """Whether none of these rows is likely to be the names, or data."""
        wide = [self.rows[k][: self.used] for k in notes if len(self.rows[k]) >= self.used]
        unitless = [
            cells
            for cells in wide
            if not _are_units(cells) and not any(_UNIT.fullmatch(cells[j]) for j in self.valued)
        ]
        if wide and unitless == wide:
            return False
        return not any(len({*cells} - {""}) == self.used for cells in unitless)

    def _follows_settings(self, k: int) -> bool:
        """Whether this row of words starts the table, under lines such as "Date,03/25/2022"."""
        cells, above = self.rows[k], [*compress(self.rows[:k], self.data)]
        if self._are_adjacent(k - 1, k) or not (self._is_words(cells) and self._is_wide(cells)):
            return False
        settings = all(_n_filled(row) <= 2 and not looks_like_value(row[0]) for row in above)
        return settings and 0 < len(above) < sum(self.data[k:]) and cells not in self.rows[:k]

    def _is_record(self, k: int) -> bool:
        """Whether a row holds a value, or a level that is also found beside values."""
        cells = self.rows[k][: self.used]
        if _are_units(cells) or self._count_cells(cells)[1] > 1:
            cells = ["" if cell == "1" else cell for cell in cells]  # the unit of a pure number
        if any(looks_like_value(cell.lstrip("<>≤≥ ")) for cell in cells):
            return True
        levels = {(j, cell) for j, cell in enumerate(cells) if self._is_present(cell)}
        later = (row for row in self.rows[k + 1 :] if not levels.isdisjoint(enumerate(row)))
        return not _are_units(cells) and any(map(self.is_data, later))

    def _could_name(self, cells: list[str]) -> bool:
        """Whether a row could be the names, which seldom leave gaps as units and notes do."""
        return all(cells[1 : self.used]) and not all(map(_UNIT.fullmatch, cells[: self.used]))

    def _holds_names(self, upper: int, lower: int) -> bool:
        """Whether the upper of two rows of words holds the names, and is not a title."""
        above, below = self.rows[upper], self.rows[lower]
        corner = not above[0] and all(map(_UNIT.fullmatch, below))  # an index has no name
        fills_as_many = _n_filled(above) + corner >= _n_filled(below)
        if not self._is_wide(above) or not fills_as_many or above[0][:1] == "#":
            return False
        if _are_units(below[: self.used]) and not _are_units(above):
            return True
        overhangs = n_used(above) > max(n_used(below), self.used)
        if not self._are_adjacent(upper, lower) or (overhangs and self._could_name(below)):
            return False
        channels = above[1:]  # an instrument may number its channels, above a repeated unit
        if len({*below}) < len(below) and len(channels) > 1 and all(map(str.isdecimal, channels)):
            return channels == sorted({*channels}, key=int)
        prose = [sum(bool(_PROSE.fullmatch(cell)) for cell in row) for row in (above, below)]
        # A title seldom fills more than four columns, however much it reads like prose.
        return self._is_words(above) and (prose[0] <= prose[1] or self.used > 4)

    def _are_adjacent(self, upper: int, lower: int) -> bool:
        return all(self.after[a] == b for a, b in pairwise(self.lines[upper : lower + 1]))

    def _are_labels(self, k: int) -> bool:
        """Whether a row of numbers names the columns, as years or wavelengths do."""

        def ordered(cells: list[str]) -> bool:
            try:
                x = [float(cell) for cell in cells[1 if self.valued[0] or not cells[0] else 0 :]]
            except ValueError:
                return False
            steps = {b - a for a, b in pairwise(x)}
            if len(x) > 5 and min(steps) > 0:  # six values rise by chance once in 720 times
                return True
            counting = steps == {1} and "." not in "".join(cells)
            # Lower counts are likelier data.
            are_years, is_index = x[:1] > [1800], x[:3] == [0, 1, 2]
            return counting and (are_years or is_index or not cells[0])

        flags = [ordered(cells) for cells in self.rows[k : k + 3]]  # the next two must differ
        return flags[:1] == [True] and not any(flags[1:])

    def _recurs(self, k: int) -> bool:
        later = (cells for cells in self.rows[k + 1 :] if cells != self.rows[k])
        return {*enumerate(self.rows[k])} <= {pair for cells in later for pair in enumerate(cells)}

    def _count_cells(self, cells: list[str]) -> tuple[int, int]:
        """Count the values and the words that a row has in the columns of values."""
        present = [cells[j] for j in self.valued if j < len(cells) and self._is_present(cells[j])]
        values = sum(map(looks_like_value, present))
        return values, len(present) - values

    def _has_values(self, rows: list[list[str]], j: int) -> bool:
        cells = [row[j] for row in rows if j < len(row) and self._is_present(row[j])]
        return 2 * sum(map(looks_like_value, cells)) > len(cells)

    def _is_present(self, cell: str) -> bool:
        return cell.lower() not in self.absent

    def _is_words(self, cells: list[str]) -> bool:
        values, words = self._count_cells(cells)
        return words > 0 and not values

    def _is_wide(self, cells: list[str]) -> bool:
        """Whether a row fills most columns, which a title does not."""
        corner = not cells[0] and _n_filled(cells) == self.used - 1
        reaches = len(cells) >= self.used - (self.used > 3)  # a long header may lack one name
        return corner or (2 * _n_filled(cells) > self.used and reaches)


def _right_edge(rows: list[list[str]]) -> int:
    """Find the table's edge: an empty column that few rows pass. Beyond it are side notes."""
    reaches = sorted(map(n_used, rows))
    usual = reaches[3 * len(reaches) // 4]
    gaps = (j for j in range(usual, reaches[-1]) if not any(any(row[j : j + 1]) for row in rows))
    return next(gaps, reaches[-1])


def _n_filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def n_used(cells: list[str]) -> int:
    """Count the cells up to the last one that is filled."""
    return next((k for k in range(len(cells), 0, -1) if cells[k - 1]), 0)


def _are_units(cells: list[str]) -> bool:
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= max(_n_filled(cells), 1)
