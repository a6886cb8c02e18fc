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
        "\n".join(_WRAPPER.fill(printable(text)) for text in page.findings),
        *(table(each) for each in (page.opening.tables if page.opening else ())),
        "\n".join(_WRAPPER.fill(printable(text)) for text in [*page.details, *page.caveats]),
        *(table(each) for section in page.sections for each in section.tables if each.brief),
        "\n".join(_WRAPPER.fill(f"Warning: {printable(text)}") for text in warnings),
        "\n".join(_WRAPPER.fill(f"Note: {printable(text)}") for text in remarks),
    ]
    return "\n\n".join(block for block in blocks if block)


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
