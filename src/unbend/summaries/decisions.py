"""The best settings, and readings taken back to a column, in words and pictures."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from unbend.answers.optimum import Search
from unbend.answers.reading_back import ReadBack
from unbend.answers.space import Factor
from unbend.arrays import Floats
from unbend.display.page import (
    Band,
    Estimates,
    Heat,
    Layer,
    Line,
    Marks,
    Page,
    Panel,
    Section,
    Table,
    figures,
)
from unbend.errors import counted
from unbend.summaries import readings as read
from unbend.summaries.numbers import percent, with_interval

_MOST_PANELS, _STEPS = 12, 60
_MOST_NAMED = 6  # settings in a sentence; the table has them all
_GUIDE = (
    "Each picture moves one setting, with the others at their best. A band holds the true value "
    "with probability {}, and a dot marks the best. The map moves the two numbers that matter "
    "most, and is grey where a limit rules them out, or where the data have no rows like them."
)


def cautions(search: Search, point: Floats, estimate: float) -> Iterator[str]:
    factors, target = search.space.factors, search.question.model.schema.target
    beyond = [
        k.name
        for k, value in zip(factors, point, strict=True)
        if k.variable.outside(np.array([value]))[0]
    ]
    if beyond := [
        name for name in beyond if name in {v.name for v in search.question.model.schema.variables}
    ]:
        yield (
            f"The best settings are outside the training data in {' and '.join(beyond)}. Confirm "
            "them with a run."
        )
    size = 1.0 if search.question.classes else target.high - target.low
    if not isinstance(search.goal, str) and abs(estimate - search.goal) > size / 100:
        yield f"No allowed settings reach {search.goal:g}. The nearest give {figures(estimate)}."


def optimum(
    search: Search,
    point: Floats,
    ends: tuple[float, float, float],
    level: float,
    edges: list[str],
    warnings: list[str],
) -> Page:
    question, factors = search.question, search.space.factors
    aim = {"max": "highest", "min": "lowest"}.get(str(search.goal)) or f"nearest to {search.goal:g}"
    chosen = [_setting(k, value) for k, value in zip(factors, point, strict=True)]
    free = [f"{k.name} = {text}" for k, text in zip(factors, chosen, strict=True) if k.count != 1]
    named = f" ({', '.join(free)})" if 0 < len(free) <= _MOST_NAMED else ""
    findings = [
        f"At the best settings{named} the {question.name()} is {with_interval(*ends, level)}."
    ]
    if isinstance(search.goal, str):
        findings[0] += " The best of many tends to look too good, and the interval allows for that."
    if edges:
        findings.append(
            f"The best lies on the edge of the range of {' and '.join(edges)}, so better settings "
            "may lie beyond."
        )
    if search.strangeness(point[None])[0] > 1:
        findings.append("No training rows are like these settings, so confirm them with a run.")
    elif search.needs_support and search.strangeness(point[None])[0] > 0.97:
        findings.append("The best lies on the edge of the combinations that the data support.")
    for other, low, high in search.limits:
        value, lower, upper = search.band(other, point[None], level)[:, 0].tolist()
        allowed = " and ".join(
            f"{word} {end:g}"
            for word, end in [("at least", low), ("at most", high)]
            if np.isfinite(end)
        )
        findings.append(
            f"The {other.name()}, which must be {allowed}, is "
            f"{with_interval(value, lower, upper, level)}."
        )
    rows = [
        [k.name, text, _allowed(k), "on the edge" if k.name in edges else ""]
        for k, text in zip(factors, chosen, strict=True)
    ]
    table = Table(["column", "best", "allowed", ""], rows, (1,))
    return Page(
        f"The best settings for {question.model.schema.target.name}",
        f"Where the {question.name()} is {aim}",
        findings,
        warnings,
        [
            Section(
                "Around the best",
                [_GUIDE.format(percent(level))],
                [],
                partial(_around, search, point, level),
            )
        ],
        [f"The model was fitted to {counted(question.model.n_rows, 'row')}."],
        opening=Section("The settings", [], [table]),
    )


def _setting(factor: Factor, value: float) -> str:
    """Round a number that is free to three digits of its range, or on a log scale of itself."""
    if factor.count == 1 or factor.choices is not None or factor.whole or not value:
        return factor.variable.show(value)
    span = abs(value) if factor.is_log else factor.high - factor.low
    digits = np.floor(np.log10(abs(value))) - np.floor(np.log10(span)) + 3
    return factor.variable.show(value, int(np.clip(digits, 2, 15)))


def _allowed(factor: Factor) -> str:
    show = factor.variable.show
    if factor.count == 1:
        return "fixed"
    if factor.choices is not None:
        return ", ".join(map(show, factor.choices[:6])) + (", …" if len(factor.choices) > 6 else "")
    return (
        f"{'whole numbers from ' if factor.whole else ''}{show(factor.low, 4)} to "
        f"{show(factor.high, 4)}"
    )


def _around(search: Search, point: Floats, level: float) -> list[Panel]:
    name, factors, panels = (
        search.question.name(),
        search.space.factors,
        list[tuple[float, int, Panel]](),
    )
    best, grids = (
        search.answers(search.question, point[None]),
        [np.unique(k.at(np.linspace(0, 1, _STEPS))) for k in factors],
    )
    for j, (factor, grid) in enumerate(zip(factors, grids, strict=True)):
        if len(grid) < 2:
            continue
        points = np.tile(point, (len(grid), 1))
        points[:, j] = grid
        mean, lower, upper = search.band(search.question, points, level)
        if factor.is_level:
            labels = [*map(factor.variable.show, grid)]
            panel = Panel(factor.name, name, "", [Estimates(labels, mean, lower, upper)])
        else:
            x, here = factor.variable.decode(grid), factor.variable.decode(point[[j]])
            layers: list[Layer] = [Band(x, lower, upper), Line(x, mean)]
            layers = [
                *(layers if len(grid) > 8 else [Marks(x, mean, lower, upper)]),
                Marks(here, best, best, best, series=1),
            ]
            panel = Panel(factor.name, factor.name, name, layers, factor.is_log)
        panels.append((float(np.ptp(mean)), j, panel))
    panels.sort(key=lambda each: -each[0])
    drawn = [panel for *_, panel in panels[:_MOST_PANELS]]
    if len(numbers := [j for _, j, _ in panels if not factors[j].is_level]) < 2:
        return drawn
    i, j = numbers[:2]
    points = np.tile(point, (len(grids[i]) * len(grids[j]), 1))
    points[:, i], points[:, j] = (axis.ravel() for axis in np.meshgrid(grids[i], grids[j]))
    values = np.where(search.excess(points) > 0, np.nan, search.answers(search.question, points))
    limits = np.nanmin(np.r_[values, best]), np.nanmax(np.r_[values, best])
    across, down = (factors[k].variable.decode(grids[k]) for k in (i, j))
    heat = Heat(values.reshape(len(down), -1), across, down, name, limits)
    x, y = (factors[k].variable.decode(point[[k]]) for k in (i, j))
    dot = Marks(x, y, y, y, series=1)
    return [
        Panel(
            "The surface",
            factors[i].name,
            factors[j].name,
            [heat, dot],
            factors[i].is_log,
            factors[j].is_log,
            True,
        ),
        *drawn,
    ]


def readings(found: ReadBack, target: str, level: float) -> Page:
    x = found.variable
    notes = [note.split() for note in found.notes]
    table = read.table(x, target, found.readings, found.ends, notes, level)
    told = np.flatnonzero(np.isfinite(found.ends).all(axis=0))[:500]
    marks = Marks(found.readings[told], *map(x.decode, found.ends[:, told]))
    return Page(
        f"From {target} back to {x.name}",
        counted(len(table.rows), "reading"),
        [*read.findings(table, level)],
        found.warnings,
        [
            Section(
                "Estimates",
                [],
                [table],
                lambda: [Panel("Each reading's estimate", target, x.name, [marks], wide=True)],
            )
        ],
        ["Each reading was taken back at its own values of the other columns."],
    )
