"""Find the header among a file's first rows: under any titles, and over any row of units."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from unbend.errors import InputError, counted
from unbend.tables.files.options import Options
from unbend.tables.files.spellings import MISSING, looks_like_value

HEAD_ROWS = 300  # more would allow a longer preamble, and slow the opening of every file
_JUDGED = 40  # columns: enough to tell names from values

Row = tuple[int, list[str]]  # its line, and its cells

_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[/%°²³µΩ^$€£].*|-+|unitless|none|n?a\.?u\.?|deg.*|(year|day|hour|inch)e?s?"
    r"|[nμumcdkMGh]?(m[23]?|g|s|l|L|Pa|Hz|W|Wh|V|A|N|J|bar|mol|M|ohm.*)"
    r"|[CFK]|h|hr|min|sec|yr|ft|in|lbs?|psi|pp[mb]|rpm|mph|mpg|hp|cc|API|USD|EUR|GBP|dB"
)
_PROSE = re.compile(r"#.*|.*:|.*: .*|(\S+\s+){2}.*|.*\d{4}.*")


@dataclass(frozen=True)
class Layout:
    names: list[str]
    first_line: int  # of the data
    noun: str  # "line", or in a worksheet "row"
    heading: list[str]  # the names as written
    unnamed: list[str]
    remarks: list[str]
    warnings: list[str]


def find_layout(head: list[Row], name: str, options: Options, noun: str = "line") -> Layout:
    rows = [(line, [cell.strip() for cell in cells]) for line, cells in head]
    rows = [row for row in rows if any(row[1]) and row[0] not in options.skip_lines]
    if not rows:
        raise InputError(f"{name} is empty. Give a table with a row of names, and rows of values.")
    top = _FirstRows(rows, options)
    if options.header is None:
        at = top.header()
    else:
        at = next((k for k, (line, _) in enumerate(rows) if line == options.header), None)
        if options.header and at is None:
            raise InputError(f"--header names {noun} {options.header}, which is empty in {name}.")
    remarks, warnings = list[str](), list[str]()
    first = top.first_wide() if at is None else at + 1
    if above := rows[: first if at is None else at]:
        # One such line may be a title with a number; two are likelier data.
        told = warnings if sum(top.is_data(cells) for _, cells in above) > 1 else remarks
        told.append(
            f"Left out {counted(len(above), noun)} of titles or comments above {noun} "
            f"{rows[len(above)][0]}. If the names are on another {noun}, give --header."
        )
    if at is None and options.header is None and not options.names:
        warnings.append(
            f"{name} seems to have no header, so its columns are x0, x1 and so on. Name them with "
            f"--names, or give --header {rows[first][0]} if that {noun} holds the names."
        )
    first_line = rows[first][0] if at is None else rows[at][0] + 1
    if at is not None and top.is_units(first) and rows[first][0] not in options.keep_lines:
        line, cells = rows[first]
        (remarks if _unit_like(cells) else warnings).append(
            f"Left out {noun} {line} as a row of units. If it is data, give --keep-lines {line}."
        )
        first, first_line = first + 1, line + 1
    heading = [] if at is None else rows[at][1]
    width = max(_used(heading), top.width_from(first, len(heading)))
    written = (heading + [""] * width)[:width]
    written[:1] = [re.sub(r"^# (?!of )", "", k) for k in written[:1]]  # as NumPy writes a header
    names = _names(written, options)
    changed = [] if options.names else [k for k in range(width) if names[k] != written[k]]
    warnings += [
        f"The header at {noun} {rows[at][0]} has a duplicate name, {written[k]!r}, so column "
        f"{k + 1} is called {names[k]!r}. Rename it, or give all the names with --names."
        for k in changed
        if written[k] and at is not None
    ]
    unnamed = [names[k] for k in changed if not written[k]]
    return Layout(names, first_line, noun, heading[:width], unnamed, remarks, warnings)


class _FirstRows:
    """The first rows, and which of their columns hold values rather than words."""

    def __init__(self, rows: list[Row], options: Options) -> None:
        self.lines, self.rows = [line for line, _ in rows], [cells for _, cells in rows]
        self.absent = MISSING | {code.lower() for code in options.na}
        plain = [cells for cells in self.rows if not cells[0].startswith("#")] or self.rows
        body = plain[len(plain) // 2 :]  # below any preamble
        self.width = Counter(map(len, reversed(body))).most_common(1)[0][0]
        self.used = min(self.width, max(map(_used, body)))
        self.valued = []
        for j in range(min(self.used, _JUDGED)):  # 50 rows show a majority, and keep this quick
            cells = [row[j] for row in body[:50] if j < len(row) and self._is_present(row[j])]
            self.valued += [j] * (2 * sum(map(looks_like_value, cells)) > len(cells))

    def header(self) -> int | None:
        start = self.first_wide()
        if not self.valued:
            return None if self._recurs(start) else start
        data = [self.is_data(cells) for cells in self.rows]
        found = [k for k in range(len(data)) if data[k]] or [len(data)]
        first = next((k for k in found if any(data[k + 1 : k + 3])), found[0])  # not a lone number
        wide = [k for k in range(first) if self._is_wide(self.rows[k])]
        if not (named := [k for k in wide if self._is_words(self.rows[k])]):
            worded = [k for k in wide if self._tally(self.rows[k])[1]]
            return worded[-1] if worded else first if self._are_labels(first) else None
        at = named[-1]
        while at and self._heads(at - 1, at):
            at -= 1
        return at

    def first_wide(self) -> int:
        wide = [k for k, cells in enumerate(self.rows) if self._is_wide(cells)]
        bare = [k for k in wide if not self.rows[k][0].startswith("#")]
        return (bare or wide or [0])[0]

    def width_from(self, first: int, n_named: int) -> int:
        """A column with no name counts if some row fills it, and most rows reach it."""
        reach = min(max(self.width, n_named), max(map(_used, self.rows[first:]), default=0))
        return min(reach, n_named) if n_named else min(reach, self.width)

    def is_data(self, cells: list[str]) -> bool:
        values, words = self._tally(cells)
        return len(cells) >= self.used and values > 0 and not words

    def is_units(self, k: int) -> bool:
        if k >= len(self.rows) or self.rows[k][0].startswith("#"):
            return False
        cells = [cell for cell in self.rows[k] if cell != "1"]  # the unit of a pure number
        if {*self.rows[k]} <= {"", "-"}:  # and so is this
            return True
        if not self._tally(self.rows[k])[1] or any(map(looks_like_value, cells)):
            return False
        return _unit_like(cells) or self._tally(self.rows[k])[1] > 1  # one word may be a stray

    def _heads(self, upper: int, lower: int) -> bool:
        """Whether the upper of two rows of words holds the names, and is not a title."""
        above, below = self.rows[upper], self.rows[lower]
        if not self._is_wide(above) or _filled(above) < _filled(below) or above[0][:1] == "#":
            return False
        if _unit_like(below) and not _unit_like(above):
            return True
        prose = [sum(bool(_PROSE.fullmatch(cell)) for cell in row) for row in (above, below)]
        adjacent = self.lines[lower] == self.lines[upper] + 1
        # A title seldom fills more than four columns, however much it reads like prose.
        return adjacent and self._is_words(above) and (prose[0] <= prose[1] or self.used > 4)

    def _are_labels(self, k: int) -> bool:
        """Whether a row of numbers names the columns, as years or wavelengths do."""

        def ordered(cells: list[str]) -> bool:
            try:
                x = [float(cell) for cell in cells[bool(self.valued[0] or not cells[0]) :]]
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

    def _tally(self, cells: list[str]) -> tuple[int, int]:
        """How many values, and how many words, stand in the columns of values."""
        present = [cells[j] for j in self.valued if j < len(cells) and self._is_present(cells[j])]
        values = sum(map(looks_like_value, present))
        return values, len(present) - values

    def _is_present(self, cell: str) -> bool:
        return cell.lower() not in self.absent

    def _is_words(self, cells: list[str]) -> bool:
        values, words = self._tally(cells)
        return words > 0 and not values

    def _is_wide(self, cells: list[str]) -> bool:
        """Whether it fills most columns, as a title does not."""
        corner = not cells[0] and _filled(cells) == self.used - 1
        reaches = len(cells) >= self.used - (self.used > 3)  # a long header may lack one name
        return corner or (2 * _filled(cells) > self.used and reaches)


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _used(cells: list[str]) -> int:
    return max((k for k, cell in enumerate(cells, 1) if cell), default=0)


def _unit_like(cells: list[str]) -> bool:
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= max(_filled(cells), 1)


def _names(heading: list[str], options: Options) -> list[str]:
    """A different name for each column."""
    if options.names:
        if not len(set(options.names)) == len(options.names) == len(heading):
            raise InputError(
                f"--names gives {counted(len(set(options.names)), 'different name')}, and the "
                f"table has {counted(len(heading), 'column')}. Give one for each."
            )
        return list(options.names)
    names, taken = dict[str, None](), set(heading)
    for k, written in enumerate(heading):
        name, copy = written or f"x{k}", 1
        while name in names or (name != written and name in taken):
            copy += 1
            name = f"{written or f'x{k}'}_{copy}"
        names[name] = None
    return list(names)
