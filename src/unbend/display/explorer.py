"""The part of a report in which a reader sets the columns and sees the prediction."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Control:
    """A slider or a menu. Its values are those that the exported function takes."""

    name: str
    place: int  # in the function's row
    kind: str  # "number", "date" or "level"
    start: float
    stops: Sequence[float]  # of the slider, or the menu's values
    labels: Sequence[str] = ()  # of the menu
    low: float | None = None  # the range of the data, if leaving it is extrapolation
    high: float | None = None
    log: bool = False  # whether the stops are spaced by a factor
    ahead: bool = False  # whether it is a time that cannot go before its first stop


@dataclass(frozen=True)
class Calculation:
    """An exported function, the row that it starts from, and the controls that change the row."""

    source: str  # JavaScript, which is safe inside a script element
    width: int  # of the row, which is missing wherever there is no control
    controls: Sequence[Control]


@dataclass(frozen=True)
class Explorer:
    """`answers` are the outputs to show and draw, by their names: a value, or else chances."""

    predict: Calculation
    target: str
    answers: Sequence[tuple[str, str]]
    are_chances: bool
    notes: Sequence[str]  # what it leaves out
    surviving: Sequence[tuple[str, float]] = ()  # of a lifetime: quantiles, and the share past each
    longest: float = 0.0  # the life up to which those are drawn
    never: float | None = None  # a life of so much was not seen to end
    read_back: Calculation | None = None
