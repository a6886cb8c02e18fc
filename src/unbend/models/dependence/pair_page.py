"""A maximal correlation in words and pictures."""

import numpy as np

from unbend.arrays import Floats
from unbend.display.page import (
    Estimates,
    Labels,
    Layer,
    Line,
    Page,
    Panel,
    Points,
    Section,
    Table,
)
from unbend.errors import counted
from unbend.models.dependence.crosstab import Axis
from unbend.models.dependence.pair import MaximalCorrelation, at
from unbend.models.dependence.pictures import chance, commonest, raw_panel
from unbend.solve import spectrum
from unbend.solve.sides import sides_of

_GUIDE = (
    "f and g rescale the two columns so that they correlate as strongly as they can. On a map, "
    "levels that lie the same way from the centre go together."
)


def page(pair: MaximalCorrelation) -> Page:
    x, y = pair._table.x, pair._table.y
    return Page(
        f"How {x.name} and {y.name} go together",
        f"Maximal correlation of {counted(pair.n_rows, 'row') if pair.n_rows else 'probabilities'}",
        _findings(pair),
        pair.warnings,
        [Section("The functions", [_GUIDE], _tables(pair), lambda: _panels(pair))],
        _handling(pair),
    )


def _findings(pair: MaximalCorrelation) -> list[str]:
    names = f"{pair._table.x.name} and {pair._table.y.name}"
    found = [f"The maximal correlation of {names} is rho = {pair.rho:.4f}."]
    if pair.n_rows:
        (lower, upper), p = pair.interval(), f"p = {chance(pair.pvalue)}".replace("= <", "<")
        if pair.rho_adjusted:
            verdict = f"They depend on each other ({p})."
        elif pair.pvalue <= 0.05:
            verdict = f"They seem dependent ({p}), but too few rows carry it to say how strongly."
        else:
            verdict = f"That could well be chance ({p})."
        found.append(
            f"{verdict} Less what chance adds, it is rho_adjusted = {pair.rho_adjusted:.3f}, "
            f"with a 95% interval from {lower:.3f} to {upper:.3f}."
        )
    if len(pair.spectrum) > 1:
        found.append(f"Further modes have {', '.join(f'{s:.4f}' for s in pair.spectrum[1:])}.")
    return found


def _tables(pair: MaximalCorrelation) -> list[Table]:
    tables = []
    axes = pair._table.x, pair._table.y
    for axis, p, scores, name in zip(axes, (pair.px, pair.py), pair._scores, "fg", strict=True):
        if axis.scale != "bins" and len(p) <= 200:
            rows = [
                [axis.variable.show(point), f"{share:.1%}", f"{score:.3f}"]
                for point, share, score in zip(axis.points, p, scores[:, 0], strict=True)
            ]
            tables.append(Table([axis.name, "share", name], rows, numeric=(1, 2)))
    return tables


def _handling(pair: MaximalCorrelation) -> list[str]:
    notes = [f"{counted(pair.n_rows, 'row')} took part."] if pair.n_rows else []
    if pair.n_dropped:
        notes.append(f"{counted(pair.n_dropped, 'row')} with a missing value or no weight did not.")
    for axis in (pair._table.x, pair._table.y):
        size = len(axis.points)
        how = f"by rank, in {size} bins" if axis.scale == "bins" else f"as {size:,} levels"
        notes.append(f"{axis.name} was read {how}.")
    return notes


def _panels(pair: MaximalCorrelation) -> list[Panel]:
    table, (f, g) = pair._table, pair._scores
    panels = [
        _function(table.x, f[:, 0], "f"),
        _function(table.y, g[:, 0], "g"),
        raw_panel("Before", table, pair._dots),
        _after(pair),
    ]
    if "levels" in table.scales and "bins" not in table.scales and min(table.counts.shape) > 2:
        panels.insert(2, _map(pair))
    if len(pair.history) > 1:
        steps = Line(np.arange(1, len(pair.history) + 1), pair.history.rho)
        panels.append(Panel("The iteration", "step", "rho", [steps]))
    return panels


def _function(axis: Axis, scores: Floats, name: str) -> Panel:
    title, variable = f"{name}({axis.name})", axis.variable
    if axis.scale == "levels":
        return Panel(title, name, "", [Estimates([variable.show(k) for k in axis.points], scores)])
    x = variable.decode(axis.points)
    layers: list[Layer] = [Line(x, scores), *[Points(x, scores)] * (axis.scale == "steps")]
    return Panel(title, axis.name, name, layers, variable.wants_log(axis.points))


def _after(pair: MaximalCorrelation) -> Panel:
    table, (f, g) = pair._table, (scores[:, 0] for scores in pair._scores)
    if pair._dots is not None and "bins" in table.scales:
        points = Points(at(table.x, f, pair._dots[0]), at(table.y, g, pair._dots[1]))
    else:
        rows, columns = table.counts.nonzero()
        kept = commonest(table.counts[rows, columns], 400)
        rows, columns = rows[kept], columns[kept]
        points = Points(f[rows], g[columns], weights=table.counts[rows, columns])
    ends = np.array([points.x.min(), points.x.max()])
    layers: list[Layer] = [points, Line(ends, pair.rho * ends)]
    return Panel(
        f"After (rho = {pair.rho:.2f})", f"f({table.x.name})", f"g({table.y.name})", layers
    )


def _map(pair: MaximalCorrelation) -> Panel:
    table, values, scores = pair._table, pair.spectrum, pair._scores
    if len(values) < 2:
        sides = sides_of(table.counts, table.scales)
        found = spectrum.oriented(spectrum.decompose(table.counts, *sides, 2), *sides)
        values, scores = found.values, (found.f, found.g)
    layers = []
    for axis, p, each in zip((table.x, table.y), (pair.px, pair.py), scores, strict=True):
        shown = commonest(p, 15)
        across, up = (each[shown, :2] * values[:2]).T
        names = [axis.variable.show(point) for point in axis.points[shown]]
        layers.append(Labels(across, up, names, axis.name, second=axis is table.y))
    return Panel(
        "Map of the levels", f"mode 1 ({values[0]:.2f})", f"mode 2 ({values[1]:.2f})", layers
    )
