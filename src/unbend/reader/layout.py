"""Where a file's data starts, what its columns are called, and what was left out above it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from unbend.errors import InputError, counted, listed
from unbend.reader.header import FirstRows, Row, n_used
from unbend.reader.options import Options

HEAD_ROWS = 300  # more would allow a longer preamble, and slow the opening of every file

Partition = Mapping[str, str | None]  # the columns that folders such as year=2024 give to a file


@dataclass(frozen=True)
class Layout:
    names: list[str]
    first_line: int  # of the data
    noun: str  # "line", or in a worksheet "row"
    heading: list[str]  # the names as written
    unnamed: list[str]
    remarks: list[str]
    warnings: list[str]
    faults: dict[str, str] = field(default_factory=dict)  # why some columns cannot be analysed
    percents: frozenset[str] = frozenset()  # the columns whose fractions are shown as percentages
    partition: Partition = field(default_factory=dict)


def find_layout(head: list[Row], name: str, options: Options, noun: str = "line") -> Layout:
    rows = [(line, [cell.strip() for cell in cells]) for line, cells in head]
    rows = [row for row in rows if any(row[1]) and row[0] not in options.skip_lines]
    if not rows:
        raise InputError(f"{name} is empty. Give a table with a row of names, and rows of values.")
    # A quoted cell may hold line breaks, so a row need not end on the line where it starts.
    after = {line: line + 1 for line, _ in head} | dict(pairwise(line for line, _ in head))
    top = FirstRows(rows, after, options)
    if options.header is None:
        at = top.header()
    else:
        at = next((k for k, (line, _) in enumerate(rows) if line == options.header), None)
        if options.header and at is None:
            raise InputError(f"--header names {noun} {options.header}, which is empty in {name}.")
    remarks, warnings = list[str](), list[str]()
    first = top.first_wide() if at is None else at + 1
    if above := rows[: first if at is None else at]:
        line = rows[len(above)][0]
        # One such line may be a title with a number; two are likelier data.
        if sum(top.data[: len(above)]) > 1 and options.header is None:
            raise InputError(
                f"{name} has values above {noun} {line}, where its table seems to start. Give "
                f"--header the {noun} that holds the names, or 0 if none does."
            )
        remarks.append(
            f"Left out {counted(len(above), noun)} of titles or comments above {noun} {line}. If "
            f"the names are on another {noun}, give --header."
        )
    if at is None and options.header is None and not options.names:
        warnings.append(
            f"{name} seems to have no header, so its columns are x0, x1 and so on. Name them with "
            f"--names, or give --header {rows[first][0]} if that {noun} holds the names."
        )
    if at is None:
        first_line, heading = rows[first][0], []
    else:
        if notes := top.notes(first, options):
            lines = [rows[k][0] for k in notes]
            (remarks if top.are_surely_notes(notes) else warnings).append(_left_out(lines, noun))
        first += len(notes)
        first_line, heading = after[rows[first - 1][0]], rows[at][1]
    width = max(n_used(heading), top.width_from(first, len(heading)))
    longest = max((len(cells) for _, cells in rows[first:]), default=width)
    if longest < width and options.ragged != "fill" and len(options.names) != width:
        width = max(n_used(cells) for _, cells in rows[first:])
        # A unit that stands alone is the second half of a name, so the names have shifted.
        if any(cell.startswith(("(", "[")) for cell in heading):
            raise InputError(
                f"The header of {name} is longer than its rows, and seems to have a name that was "
                "cut in two. Give all the names with --names."
            )
        remarks.append(
            f"The header of {name} is longer than its rows, so its last names were left out: "
            f"{listed(filter(None, heading[width:]))}. If the columns have others, give --names."
        )
    written = (heading + [""] * width)[:width]
    written[:1] = [re.sub(r"^# (?!of )", "", k) for k in written[:1]]  # as NumPy writes a header
    names = _names(written, options)
    changed = [] if options.names else [k for k in range(width) if names[k] != written[k]]
    faults = {
        column: f"The header at {noun} {rows[at][0]} has a duplicate name, {written[k]!r}, so "
        f"column {k + 1} is called {names[k]!r}. Rename it, or give all the names with --names."
        for k in changed
        if written[k] and at is not None
        for column in (written[k], names[k])
    }
    unnamed = [names[k] for k in changed if not written[k]]
    return Layout(names, first_line, noun, heading[:width], unnamed, remarks, warnings, faults)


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
    """Give each column a different name."""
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
