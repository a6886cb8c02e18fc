"""Terms as pictures."""

from dataclasses import dataclass
from typing import Self

from unbend.arrays import Floats
from unbend.display.page import Band, Estimates, Layer, Line, Panel, Points
from unbend.models.glimpse import glimpse_rows, wants_log
from unbend.models.shapes.rows import Rows
from unbend.models.shapes.term import Term, Terms
from unbend.models.shapes.words import percent

_MOST_PANELS = 23


@dataclass(frozen=True)
class Glimpse:
    """The few training rows that a model keeps, to draw as dots."""

    x: dict[str, Floats]
    y: Floats

    @classmethod
    def of(cls, sample: Rows) -> Self:
        rows = sample.take(glimpse_rows(len(sample)))
        return cls(dict(rows.x), rows.y)


def term_panels(terms: Terms, shown: Glimpse, left: Floats | None, label: str) -> list[Panel]:
    """The leading terms. `left` is what the model missed on the rows shown."""
    return [_panel(term, shown, left, label) for term in terms.ranked()[:_MOST_PANELS]]


def _panel(term: Term, shown: Glimpse, left: Floats | None, label: str) -> Panel:
    title, variable = f"{term.name} ({percent(term.importance)})", term._variables[0]
    grid = term._grid(150)
    x, (effect, lower, upper) = grid[term.name], term._estimate(grid, 0.95)
    if variable.kind == "level":
        return Panel(
            title, label, "", [Estimates([variable.show(k) for k in x], effect, lower, upper)]
        )
    layers: list[Layer] = [Band(variable.decode(x), lower, upper), Line(variable.decode(x), effect)]
    if left is not None:
        at = shown.x[term.name]
        if variable.periodic and variable.high > x[-1]:
            at = x[0] + (at - x[0]) % (x[-1] - x[0])
        layers.insert(0, Points(variable.decode(at), term._estimate(shown.x, 0.95)[0] + left))
    return Panel(title, term.name, label, layers, log_x=wants_log(variable, term._marks[term.name]))
