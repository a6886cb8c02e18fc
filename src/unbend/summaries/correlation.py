"""A maximal correlation in words and pictures."""

import numpy as np

from unbend.arrays import Floats
from unbend.dependence.correlation import SIGNIFICANCE, Correlation
from unbend.dependence.crosstab import Axis
from unbend.dependence.spectrum import decompose, oriented
from unbend.display.page import LEVEL, Estimates, Labels, Line, Page, Panel, Points, Section, Table
from unbend.errors import counted
from unbend.summaries.crosstab import commonest, pvalue_text, raw_panel
from unbend.summaries.numbers import percent

_MOST_LISTED, _MOST_CELLS, _MOST_LABELS = 200, 400, 15  # beyond these, nothing can be read
_GUIDE = (
    "f and g rescale the two columns so that they correlate as strongly as they can: a straight f "
    "or g means that its column needs no rescaling. On a map, each axis is one pattern that links "
    "the columns, and levels that lie the same way from the centre go together."
)


def page(pair: Correlation) -> Page:
    x, y = pair.table.x, pair.table.y
    notes = [f"{counted(pair.n_rows, 'row')} took part."] if pair.n_rows else []
    if pair.n_dropped:
        notes.append(f"{counted(pair.n_dropped, 'row')} with a missing value or no weight did not.")
    for axis in (x, y):
        size = len(axis.points)
        how = f"by rank, in {size} bins" if axis.scale == "bins" else f"as {size:,} levels"
        notes.append(f"{axis.name} was read {how}.")
    return Page(
        f"How {x.name} and {y.name} go together",
        f"Maximal correlation of {counted(pair.n_rows, 'row') if pair.n_rows else 'probabilities'}",
        _findings(pair),
        pair.warnings,
        [Section("The functions", [_GUIDE], _tables(pair), lambda: _panels(pair))],
        notes,
    )


def _findings(pair: Correlation) -> list[str]:
    names = f"{pair.table.x.name} and {pair.table.y.name}"
    findings, decimals = [], 4  # a table of probabilities has no error to round to
    if pair.independence is not None:
        lower, upper = pair.strength.interval((1 + LEVEL) / 2) if pair.strength else (0, 1)
        decimals = int(np.clip(1 - np.floor(np.log10(max(upper - lower, 1e-4))), 2, 4))
        if pair.rho_adjusted:
            verdict = f"{names} depend on each other"
        elif pair.independence <= SIGNIFICANCE:
            verdict = f"{names} seem dependent, but too few rows carry it to say how strongly"
        else:
            verdict = f"Any link between {names} could well be chance"
        p = f"p = {pvalue_text(pair.independence)}".replace("= <", "<")
        findings += [
            f"{verdict}. On a scale from 0 (independent) to 1, the strength is rho_adjusted = "
            f"{pair.rho_adjusted:.{decimals}f} ({percent()} interval {lower:.{decimals}f} to "
            f"{upper:.{decimals}f}).",
            f"Independent columns would look so dependent with probability {p}.",
        ]
    findings.append(
        f"The maximal correlation of {names} is rho = {pair.rho:.{decimals}f}: the highest "
        "correlation that any rescaling of the two can give."
    )
    if pair.independence is not None:
        findings[-1] += " rho_adjusted is that, less what chance adds."
    if len(pair.spectrum) > 1:
        further = ", ".join(f"{s:.{decimals}f}" for s in pair.spectrum[1:])
        findings.append(f"Further modes, or patterns unrelated to the first, have {further}.")
    return findings


def _tables(pair: Correlation) -> list[Table]:
    tables, axes = [], (pair.table.x, pair.table.y)
    for axis, n, scores, name in zip(axes, pair.table.totals, pair.scores, "fg", strict=True):
        if axis.scale != "bins" and len(n) <= _MOST_LISTED:
            rows = [
                [axis.variable.show(point), f"{share:.1%}", f"{score:.2f}"]
                for point, share, score in zip(axis.points, n / n.sum(), scores[:, 0], strict=True)
            ]
            tables.append(Table([axis.name, "share", f"rescaled ({name})"], rows, numeric=(1, 2)))
    return tables


def _panels(pair: Correlation) -> list[Panel]:
    table, (f, g) = pair.table, pair.scores
    panels = [_function(table.x, f[:, 0], "f"), _function(table.y, g[:, 0], "g")]
    if "levels" in table.scales and "bins" not in table.scales and min(table.counts.shape) > 2:
        panels.append(_map(pair))
    panels += [raw_panel("Before", table, pair.plotted), _after(pair)]
    if len(pair.history) > 1:
        steps = Line(np.arange(1, len(pair.history) + 1), pair.history.rho)
        panels.append(Panel("The iteration", "step", "rho", [steps]))
    return panels


def _function(axis: Axis, scores: Floats, name: str) -> Panel:
    title, variable = f"{name}({axis.name})", axis.variable
    if axis.scale == "levels":
        return Panel(title, name, "", [Estimates([variable.show(k) for k in axis.points], scores)])
    x = variable.decode(axis.points)
    dots = [Points(x, scores)] if axis.scale == "steps" else []
    return Panel(title, axis.name, name, [Line(x, scores), *dots], variable.wants_log(axis.points))


def _after(pair: Correlation) -> Panel:
    table, (f, g) = pair.table, (scores[:, 0] for scores in pair.scores)
    if pair.plotted is not None and "bins" in table.scales:
        points = Points(table.x.evaluate(f, pair.plotted[0]), table.y.evaluate(g, pair.plotted[1]))
    else:
        rows, columns = table.counts.nonzero()
        kept = commonest(table.counts[rows, columns], _MOST_CELLS)
        rows, columns = rows[kept], columns[kept]
        points = Points(f[rows], g[columns], weights=table.counts[rows, columns])
    ends = np.array([points.x.min(), points.x.max()])
    labels = f"f({table.x.name})", f"g({table.y.name})"
    return Panel(f"After (rho = {pair.rho:.2f})", *labels, [points, Line(ends, pair.rho * ends)])


def _map(pair: Correlation) -> Panel:
    table, values, scores = pair.table, pair.spectrum, pair.scores
    if len(values) < 2:
        modes = oriented(decompose(table.counts, *table.margins(), 2), *table.margins())
        values, scores = modes.values, (modes.f, modes.g)
    layers = []
    for k, axis in enumerate((table.x, table.y)):
        shown = commonest(table.totals[k], _MOST_LABELS)
        across, up = (scores[k][shown, :2] * values[:2]).T
        names = [axis.variable.show(point) for point in axis.points[shown]]
        layers.append(Labels(across, up, names, axis.name, second=k == 1))
    labels = f"pattern 1 (rho {values[0]:.2f})", f"pattern 2 (rho {values[1]:.2f})"
    return Panel("Map of the levels", *labels, layers)
