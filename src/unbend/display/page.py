"""What a result has to say, as plain data. Every string here is text, never markup."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from unbend.arrays import Floats

LEVEL = 0.95  # of every interval on a page, as it is by default of every answer


@dataclass(frozen=True)
class Line:
    x: Any  # numbers or dates
    y: Floats
    faint: bool = False
    label: str = ""
    series: int = 0  # which colour


@dataclass(frozen=True)
class Band:
    x: Any
    lower: Floats
    upper: Floats
    label: str = ""
    faint: bool = False
    series: int = 0


@dataclass(frozen=True)
class Marks:
    """A value and its interval, at each of a few places."""

    x: Any
    y: Floats
    lower: Floats
    upper: Floats
    label: str = ""
    series: int = 0


@dataclass(frozen=True)
class Points:
    x: Any
    y: Any
    weights: Floats | None = None  # drawn as areas
    series: int | None = None  # which colour, if not grey


@dataclass(frozen=True)
class Labels:
    """Named points. A `second` set has another colour and shape."""

    x: Floats
    y: Floats
    names: Sequence[str]
    label: str
    second: bool = False


@dataclass(frozen=True)
class Heat:
    """Values in colour, about white at 0 if the limits are opposites.

    Each axis is a list of names, the first at the left or on top, or else an array of places.
    """

    values: Floats
    across: Any
    down: Any
    scale: str
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Estimates:
    """A value for each name, with its interval where there is one."""

    names: Sequence[str]
    values: Floats
    lower: Floats | None = None
    upper: Floats | None = None
    label: str = ""
    series: int = 0


@dataclass(frozen=True)
class Bars:
    x: Any  # whole numbers
    heights: Floats


@dataclass(frozen=True)
class Rule:
    """An upright line that names one value of x."""

    x: float
    name: str


Layer = Line | Band | Marks | Points | Labels | Heat | Estimates | Bars | Rule


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str
    layers: Sequence[Layer]
    log_x: bool = False
    log_y: bool = False
    wide: bool = False


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()  # the columns to align right
    brief: bool = True  # whether it is short enough for the printed summary
    bars: Sequence[float] = ()  # a share for each row, to draw behind its first number
    # A small picture for each row. A table that has them is listed whole, and can be sorted.
    # Its last column is then a note, which stands under the first.
    sketches: Callable[[], Sequence["Sketch"]] | None = None


@dataclass(frozen=True)
class Sketch:
    """A curve and its points, in a square from 0 to 1."""

    line: Floats  # its height at even steps across
    x: Floats
    y: Floats


@dataclass(frozen=True)
class Section:
    """`guide` says how to read the section. The panels are made only if they will be drawn."""

    title: str
    guide: Sequence[str]
    tables: Sequence[Table]
    panels: Callable[[], Sequence[Panel]] = list
    folded: bool = False  # whether the reader must open it


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    findings: Sequence[str]
    warnings: Sequence[str]
    sections: Sequence[Section]
    handling: Sequence[str]  # what was done to the data
    opening: Section | None = None  # for the first screen, between the findings and the caveats
    caveats: Sequence[str] = ()  # what to distrust, besides the warnings
    details: Sequence[str] = ()  # findings that can wait until after the first section

    def tables(self) -> list[Table]:
        sections = [self.opening, *self.sections]
        return [table for section in sections if section for table in section.tables]

    def panels(self) -> Sequence[Panel]:
        """Return the pictures of the first section, which make a result's figure."""
        return self.sections[0].panels()


def figures(value: float, digits: int = 3) -> str:
    """Format a number to so many significant digits, with no exponent at everyday sizes."""
    if 10**digits <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".removesuffix(".")


def to_error(estimate: float, lower: float, upper: float) -> tuple[str, str, str]:
    """Format an estimate and its interval, to two digits of the nearer end's distance.

    Unless the interval is lopsided, all three get the same number of decimals.
    """
    values = estimate, lower, upper
    reaches = [abs(end - estimate) for end in (lower, upper) if 0 < abs(end - estimate) < math.inf]

    if len(reaches) == 2 and max(reaches) < 3 * min(reaches) and 1e-5 < min(reaches) < 1e8:
        decimals = 1 - math.floor(math.log10(max(min(reaches), 1e-9 * abs(estimate))))
        first, second, third = (f"{round(x, decimals) + 0:,.{max(decimals, 0)}f}" for x in values)
        return first, second, third

    def shown(value: float) -> str:
        if not math.isfinite(value):
            return "" if math.isnan(value) else "∞" if value > 0 else "-∞"
        if not (reaches and value):
            return f"{value:.6g}" if lower == upper else figures(value) if value else "0"
        digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(min(reaches))) + 2
        # A far end needs no more digits than its own distance calls for.
        digits = min(digits, 3) if abs(value - estimate) > abs(value) / 2 else digits
        digits = min(max(digits, 2), 10)  # more would only show the rounding of an exact fit
        if not 1e-4 <= abs(value) < 1e9:
            return figures(value, digits)
        decimals = digits - 1 - math.floor(math.log10(abs(value)))
        return f"{round(value, decimals):,.{max(decimals, 0)}f}"

    first, second, third = map(shown, values)
    return first, second, third
