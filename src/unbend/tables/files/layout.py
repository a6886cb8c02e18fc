"""Find the header among a file's first rows: under any titles, and over any units or notes."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from unbend.errors import InputError, counted, listed
from unbend.tables.files.options import Options
from unbend.tables.files.spellings import MISSING, looks_like_value

HEAD_ROWS = 300  # more would allow a longer preamble, and slow the opening of every file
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
    # A quoted cell may hold line breaks, so a row need not end on the line where it starts.
    after = {line: line + 1 for line, _ in head} | dict(pairwise(line for line, _ in head))
    top = _FirstRows(rows, after, options)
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
    if at is None:
        first_line, heading = rows[first][0], []
    else:
        if notes := top.notes(first, options.keep_lines):
            lines = [rows[k][0] for k in notes]
            (remarks if top.are_surely_notes(notes) else warnings).append(_left_out(lines, noun))
        first += len(notes)
        first_line, heading = after[rows[first - 1][0]], rows[at][1]
    width = max(_used(heading), top.width_from(first, len(heading)))
    longest = max((len(cells) for _, cells in rows[first:]), default=width)
    if longest < width and options.ragged != "fill" and len(options.names) != width:
        width = max(_used(cells) for _, cells in rows[first:])
        # A unit that stands alone is the second half of a name, so the names have shifted.
        (warnings if any(cell.startswith(("(", "[")) for cell in heading) else remarks).append(
            f"The header of {name} is longer than its rows, so its last names were left out: "
            f"{listed(filter(None, heading[width:]))}. If the columns have others, give --names."
        )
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

    def __init__(self, rows: list[Row], after: dict[int, int], options: Options) -> None:
        self.lines, self.after = [line for line, _ in rows], after
        self.rows = [[cell[:_JUDGED_LENGTH] for cell in cells] for _, cells in rows]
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
        for upper in reversed(range(at)):
            if self._heads(upper, at):
                at = upper
            elif self._could_name(self.rows[at]) or data[upper]:
                break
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

    def notes(self, first: int, kept: tuple[int, ...]) -> range:
        """The rows of text between the names and the values."""
        stop = first
        for k in range(first, len(self.rows)):
            if self.lines[k] in kept or self._is_record(k):
                break
            cells = self.rows[k]
            is_short = bool(self.valued) and len(cells) < self.used and self._is_present(cells[0])
            # Any other row may be data whose values are all missing.
            if self._tally(cells)[1] or is_short or {*cells} <= {"", "-"}:
                stop = k + 1
        return range(first, stop)

    def are_surely_notes(self, notes: range) -> bool:
        """Whether they hold a unit, or are too narrow to be either names or data."""
        rows = [self.rows[k] for k in notes]
        has_unit = any(_UNIT.fullmatch(cell) for cells in rows for cell in cells)
        return has_unit or all(len(cells) < self.used for cells in rows)

    def _is_record(self, k: int) -> bool:
        """Whether a row holds a value, or a level that is also found beside values."""
        cells = self.rows[k][: self.used]
        if _unit_like(cells) or self._tally(cells)[1] > 1:
            cells = ["" if cell == "1" else cell for cell in cells]  # the unit of a pure number
        if any(map(looks_like_value, cells)):
            return True
        own = {(j, cell) for j, cell in enumerate(cells) if self._is_present(cell)}
        later = (row for row in self.rows[k + 1 :] if not own.isdisjoint(enumerate(row)))
        return not _unit_like(cells) and any(map(self.is_data, later))

    def _could_name(self, cells: list[str]) -> bool:
        """Units, and notes such as Avg, leave gaps and repeat themselves. Names seldom do."""
        cells = cells[: self.used]
        return len({*cells}) == len(cells) and all(cells[1:]) and not _unit_like(cells)

    def _heads(self, upper: int, lower: int) -> bool:
        """Whether the upper of two rows of words holds the names, and is not a title."""
        above, below = self.rows[upper], self.rows[lower]
        if not self._is_wide(above) or _filled(above) < _filled(below) or above[0][:1] == "#":
            return False
        if _unit_like(below[: self.used]) and not _unit_like(above):
            return True
        adjacent = all(self.after[a] == b for a, b in pairwise(self.lines[upper : lower + 1]))
        if not adjacent or (
            _used(above) > max(_used(below), self.used) and self._could_name(below)
        ):
            return False
        if above[1:] and all(k.isdecimal() and len(k) < 3 for k in above[1:]):  # channels' numbers
            return len({*below}) < len(below) and self._could_name(above)
        prose = [sum(bool(_PROSE.fullmatch(cell)) for cell in row) for row in (above, below)]
        # A title seldom fills more than four columns, however much it reads like prose.
        return self._is_words(above) and (prose[0] <= prose[1] or self.used > 4)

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
    return next((k for k in range(len(cells), 0, -1) if cells[k - 1]), 0)


def _unit_like(cells: list[str]) -> bool:
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= max(_filled(cells), 1)


def _left_out(lines: list[int], noun: str) -> str:
    first, last = lines[0], lines[-1]
    if first == last:
        remedy = f"If it is data, give --keep-lines {first}."
        return f"Left out {noun} {first} as a row of units. {remedy}"
    return (
        f"Left out {noun}s {first} to {last} as units or notes. If the data starts among them, "
        "give that line to --keep-lines; if the names are there, to --header."
    )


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
