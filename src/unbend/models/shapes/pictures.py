"""Terms as pictures."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats
from unbend.display.page import Band, Estimates, Heat, Layer, Line, Panel, Points, figures
from unbend.models.shapes.rows import Rows
from unbend.models.shapes.term import Term, Terms
from unbend.models.shapes.words import percent
from unbend.tables.survey import plotted_rows
from unbend.tables.variable import Variable

_MOST_PANELS = 23


@dataclass(frozen=True)
class Glimpse:
    """The few training rows that a model keeps, to draw as dots."""

    x: dict[str, Floats]
    y: Floats

    @classmethod
    def of(cls, sample: Rows) -> Self:
        rows = sample.take(plotted_rows(len(sample)))
        return cls(dict(rows.x), rows.y)


def term_panels(terms: Terms, shown: Glimpse, left: Floats | None, label: str) -> list[Panel]:
    """The leading terms. `left` is what the model missed on the rows shown."""
    return [_panel(term, shown, left, label) for term in terms.ranked()[:_MOST_PANELS]]


def _panel(term: Term, shown: Glimpse, left: Floats | None, label: str) -> Panel:
    title, variable = f"{term.name} ({percent(term.importance)})", term._variables[0]
    if len(term.columns) == 2:
        return _map(term, shown, title, label)
    grid = term._grid(150)
    x, (effect, lower, upper) = grid[term.name], term._estimate(grid, 0.95)
    if variable.kind == "level":
        return Panel(
            title, label, "", [Estimates([variable.show(k) for k in x], effect, lower, upper)]
        )
    layers: list[Layer] = [Band(variable.decode(x), lower, upper), Line(variable.decode(x), effect)]
    if left is not None:
        at = _wrapped(variable, shown.x[term.name], x)
        layers.insert(0, Points(variable.decode(at), term._at(shown.x) + left))
    gap = f" (effect if missing: {figures(term.missing or 0, 2)})" * term._gap_is_clear
    log_x = variable.wants_log(term._marks[term.name])
    return Panel(title, term.name + gap, label, layers, log_x=log_x)


def _map(term: Term, shown: Glimpse, title: str, label: str) -> Panel:
    """A pair's effect in colour. Levels go down the side, where their names fit."""
    across, down = sorted(term._variables, key=lambda v: len(v.labels))
    axes = {v.name: term._axis(v, 60) for v in (across, down)}
    grid = dict(zip(axes, np.meshgrid(*axes.values()), strict=True))
    effect = term._at({name: x.ravel() for name, x in grid.items()}).reshape(grid[down.name].shape)
    # The rows set the colours: far from them the effect may be anything.
    reach = float(np.quantile(np.abs(term._at(shown.x)), 0.99)) or 1.0
    ticks: list[Any] = []
    dots, jitter = [], np.random.default_rng(0).uniform(-0.3, 0.3, (2, len(shown.y)))
    for v, shift in zip((across, down), jitter, strict=True):
        axis, x, named = axes[v.name], shown.x[v.name], v.kind == "level"
        ticks.append([v.show(k) for k in axis] if named else v.decode(axis))
        dots.append((x + shift if named else v.decode(_wrapped(v, x, axis)))[:400])
    layers: list[Layer] = [
        Heat(effect, ticks[0], ticks[1], label, (-reach, reach)),
        Points(dots[0], dots[1]),
    ]
    log_x, log_y = (v.kind != "level" and v.wants_log(term._marks[v.name]) for v in (across, down))
    return Panel(title, across.name, down.name, layers, log_x, log_y)


def _wrapped(variable: Variable, x: Floats, axis: Floats) -> Floats:
    """Into the one period that the axis shows."""
    if variable.periodic and variable.high > axis[-1]:
        return np.asarray(axis[0] + (x - axis[0]) % (axis[-1] - axis[0]))
    return x
