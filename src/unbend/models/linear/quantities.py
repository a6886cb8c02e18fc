"""What `derive` and `compare` return."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from unbend.display.page import Table, to_error
from unbend.errors import printable
from unbend.models.result import jsonable


@dataclass(frozen=True, repr=False, eq=False)
class Derived:
    """A quantity of a curve. With `by`, each of the first four has an entry for each level.

    Attributes:
        estimate: Its value, or NaN where there is none.
        lower, upper: The ends of its profile interval at `level`, which may be infinite.
        note: Why it has no value or only a bound, or else an empty string.
        levels: The levels of `by`, or None.
    """

    estimate: Any
    lower: Any
    upper: Any
    note: Any
    quantity: str
    level: float
    levels: list[Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        """The attributes, as JSON's own types."""
        return dict(jsonable(asdict(self)))

    def __repr__(self) -> str:
        from unbend.display.text import table

        if self.levels is None:
            estimate, lower, upper = to_error(self.estimate, self.lower, self.upper)
            said = f"{self.quantity} = {estimate} ({self.level:.0%} interval: {lower} to {upper})"
            return printable(
                self.note if np.isnan(self.estimate) else f"{said}; {self.note}".removesuffix("; ")
            )
        each = zip(self.levels, self.estimate, self.lower, self.upper, self.note, strict=True)
        rows = [[str(label), *to_error(*numbers), note] for label, *numbers, note in each]
        return table(
            Table(["", self.quantity, f"{self.level:.0%} from", "to", "note"], rows, (1, 2, 3))
        )


@dataclass(frozen=True, repr=False)
class Comparison:
    """A quantity on the curve `second`, less or over that on `first`.

    Attributes:
        estimate: The difference or, with `ratio`, the quotient.
        lower, upper: The ends of its profile interval at `level`.
        pvalue: The chance of so large a contrast, if the two were equal.
    """

    estimate: float
    lower: float
    upper: float
    pvalue: float
    quantity: str
    first: Any
    second: Any
    ratio: bool
    level: float
    note: str = ""

    def to_dict(self) -> dict[str, Any]:
        """The attributes, as JSON's own types."""
        return dict(jsonable(asdict(self)))

    def __repr__(self) -> str:
        way = "over" if self.ratio else "less"
        what = f"{self.quantity} of {self.second} {way} that of {self.first}"
        if np.isnan(self.estimate):
            return printable(f"{what} is not determined. {self.note}")
        estimate, lower, upper = to_error(self.estimate, self.lower, self.upper)
        return printable(
            f"{what} is {estimate} ({self.level:.0%} interval: {lower} to {upper}; "
            f"p = {self.pvalue:.2g})."
        )
