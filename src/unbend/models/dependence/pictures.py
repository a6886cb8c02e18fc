"""A pair of columns as it came, for a pair's page and a scan's."""

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.display.page import Heat, Panel, Points
from unbend.models.dependence.crosstab import Axis, Crosstab

_MOST_LEVELS = 20


def raw_panel(title: str, table: Crosstab, dots: Floats | None) -> Panel:
    """A scatter for numbers; with levels, how each level of x shares out its rows."""
    x, y = table.x, table.y
    if dots is not None and "levels" not in table.scales and "bins" in table.scales:
        points = Points(x.variable.decode(dots[0]), y.variable.decode(dots[1]))
        logs = [axis.variable.wants_log(axis.points) for axis in (x, y)]
        return Panel(title, x.name, y.name, [points], *logs)
    (columns, across), (rows, down) = map(_pooled, (x, y), table.margins)
    counts = (columns @ table.counts @ rows.T).T[::-1]
    shares = counts / counts.sum(axis=0).clip(1e-300)
    return Panel(title, x.name, y.name, [Heat(shares, across, down[::-1], "share of the column")])


def commonest(counts: Floats, most: int = _MOST_LEVELS) -> Ints:
    return np.sort(np.argsort(-counts, kind="stable")[:most])


def _pooled(axis: Axis, counts: Floats) -> tuple[Floats, list[str]]:
    """A matrix that picks the commonest levels, or pools bins eight ways; and their names."""
    if axis.scale == "bins":
        groups = np.array_split(np.arange(len(counts)), min(8, len(counts)))
    else:
        groups = list(commonest(counts)[:, None])
    matrix = np.zeros((len(groups), len(counts)))
    for row, group in zip(matrix, groups, strict=True):
        row[group] = 1
    return matrix, [axis.variable.show(axis.points[g[len(g) // 2]], 3) for g in groups]


def chance(pvalue: float) -> str:
    return "< 1e-15" if pvalue < 1e-15 else f"{pvalue:.2g}"
