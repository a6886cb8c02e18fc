"""A page as plain text."""

from collections.abc import Sequence
from textwrap import TextWrapper

from rich.cells import cell_len

from unbend.display.page import Page, Table
from unbend.errors import printable

_WRAPPER = TextWrapper(96, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
_MOST_ROWS = 40  # about a screenful


def summary(page: Page, warnings: Sequence[str] = (), remarks: Sequence[str] = ()) -> str:
    blocks = [
        f"{printable(page.title)}\n{printable(page.subtitle)}",
        _wrapped(page.findings),
        *map(table, page.opening.tables if page.opening else ()),
        _wrapped([*page.details, *page.caveats]),
        *(table(shown) for section in page.sections for shown in section.tables if shown.brief),
        _wrapped(warnings, "Warning: "),
        _wrapped(remarks, "Note: "),
    ]
    return "\n\n".join(block for block in blocks if block)


def _wrapped(sentences: Sequence[str], prefix: str = "") -> str:
    return "\n".join(_WRAPPER.fill(prefix + printable(text)) for text in sentences)


def table(shown: Table) -> str:
    rows = [[printable(cell) for cell in row] for row in [shown.header, *shown.rows[:_MOST_ROWS]]]
    widths = [max(cell_len(cell) for cell in column) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])

    def padded(cell: str, column: int) -> str:
        space = " " * (widths[column] - cell_len(cell))
        return space + cell if column in shown.numeric else cell + space

    lines = ["  ".join(padded(cell, k) for k, cell in enumerate(row)).rstrip() for row in rows]
    if len(shown.rows) > _MOST_ROWS:
        lines.append(f"... and {len(shown.rows) - _MOST_ROWS:,} more")
    return "\n".join(lines)
