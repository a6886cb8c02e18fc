"""Warnings about a table of counts, and its picture, for a pair's page and a scan's."""

from dataclasses import replace
from typing import Any

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.columns.labels import is_identifier
from unbend.dependence.crosstab import FEWEST_LEVEL_ROWS, Axis, Crosstab
from unbend.display.page import Heat, Line, Panel, Points
from unbend.errors import counted, listed


def rare_levels(axis: Axis, counts: Floats) -> list[str]:
    if axis.scale == "levels" and is_identifier(len(counts), counts.sum()):
        return [
            f"{axis.name!r} looks like an identifier ({len(counts):,} different values in "
            f"{counted(counts.sum(), 'row')}), which fits anything. Trust rho_adjusted, not rho."
        ]
    if not (rare := axis.rare(counts)).any():
        return []
    return [
        f"{axis.name!r} has {counted(rare.sum(), 'rare level')}, with fewer than "
        f"{FEWEST_LEVEL_ROWS} rows: {_levels(axis, np.flatnonzero(rare))}. Rare levels can raise "
        "rho by chance, so rho_adjusted and the interval leave them out. Pool them to use them."
    ]


def disconnected_blocks(table: Crosstab, rho: float) -> list[str]:
    """Name the groups of levels that never meet, if there are several."""
    if rho < 1 - 1e-6 or "bins" in table.scales:  # blocks make rho 1, up to rounding
        return []
    from scipy.sparse import block_array, csr_array
    from scipy.sparse.csgraph import connected_components

    links, height = csr_array(table.counts > 0), table.counts.shape[0]
    graph: Any = [[None, links], [links.T, None]]
    count, block = connected_components(block_array(graph))
    if count == 1:
        return []
    shown = "; ".join(
        f"{table.x.name} {_levels(table.x, np.flatnonzero(block[:height] == k))} with "
        f"{table.y.name} {_levels(table.y, np.flatnonzero(block[height:] == k))}"
        for k in np.argsort(np.bincount(block), kind="stable")[:3]  # as many as a sentence holds
    )
    more = "; …" if count > 3 else ""
    return [
        f"The table falls into {count:,} disconnected blocks ({shown}{more}). "
        "That alone makes rho 1. To see the dependence inside a block, analyse it by itself."
    ]


def _levels(axis: Axis, which: Ints) -> str:
    if axis.scale == "levels":
        return listed(axis.variable.labels[k] for k in which)
    return listed(axis.variable.show(x) for x in axis.points[which])


def raw_panel(title: str, table: Crosstab, dots: Floats | None) -> Panel:
    """Draw a scatter for numbers or, with levels, the distribution of y at each level of x."""
    x, y = table.x, table.y
    if dots is not None and "levels" not in table.scales and "bins" in table.scales:
        points = Points(x.variable.decode(dots[0]), y.variable.decode(dots[1]))
        logs = [axis.variable.wants_log(axis.points) for axis in (x, y)]
        return Panel(title, x.name, y.name, [points], *logs)
    (columns, across), (rows, down) = map(_pooled, (x, y), table.totals)
    counts = (columns @ table.counts @ rows.T).T[::-1]
    shares = counts / counts.sum(axis=0).clip(1e-300)
    return Panel(title, x.name, y.name, [Heat(shares, across, down[::-1], "share of the column")])


def trend_panel(table: Crosstab, dots: Floats, may_turn: bool) -> Panel:
    """Draw a pair, and through a scatter its trend. A U on its side has none, so it is turned."""
    if "levels" not in table.scales and may_turn:
        turned = Crosstab(table.y, table.x, table.counts.T)
        if _trend(turned)[1] > _trend(table)[1] + 0.1:
            table, dots = turned, dots[::-1]
    panel = raw_panel(f"{table.x.name} and {table.y.name}", table, dots)
    if not isinstance(panel.layers[0], Points):
        return panel
    heights = table.y.variable.decode(_trend(table)[0])
    return replace(
        panel, layers=[*panel.layers, Line(table.x.variable.decode(table.x.points), heights)]
    )


def _trend(table: Crosstab) -> tuple[Floats, float]:
    """Return the mean of y along x, on the scales of the picture, and the share that it explains.

    It comes from the counts, so every row takes part with its weight. Across bins it is a local
    straight line, whose neighbours are the nearest in rank.
    """
    logs = [axis.variable.wants_log(axis.points) for axis in (table.x, table.y)]
    x, y = (
        np.log(axis.points) if log else axis.points
        for axis, log in zip((table.x, table.y), logs, strict=True)
    )
    low, span = y[0], np.ptp(y)
    x, y = (x - x[0]) / np.ptp(x), (y - low) / span  # so that no square overflows
    rows, columns = table.totals
    means = table.counts @ y / rows
    if table.x.scale == "bins":
        ranks = (np.cumsum(rows) - rows / 2) / rows.sum()
        width = max(0.25 * rows.sum() ** -0.2, 1 / len(x))  # more rows bear finer detail
        weights = rows * np.exp(-(((ranks[:, None] - ranks) / width) ** 2) / 2)
        weights /= weights.sum(axis=1, keepdims=True)
        apart = x - (weights @ x)[:, None]
        slopes = (weights * apart) @ means / ((weights * apart**2).sum(axis=1) + 1e-30)
        means = (weights @ means + slopes * apart.diagonal()).clip(0, 1)
    centre = columns @ y / columns.sum()
    share = rows @ (means - centre) ** 2 / (columns @ (y - centre) ** 2)
    heights = low + span * means
    return np.exp(heights) if logs[1] else heights, float(share)


def commonest(counts: Floats, most: int) -> Ints:
    return np.sort(np.argsort(-counts, kind="stable")[:most])


def _pooled(axis: Axis, counts: Floats) -> tuple[Floats, list[str]]:
    """Return a matrix that picks the commonest levels or pools bins into eight, and their names."""
    if axis.scale == "bins":
        groups = np.array_split(np.arange(len(counts)), min(8, len(counts)))  # 64 cells can be read
    else:
        groups = list(commonest(counts, 20)[:, None])  # more names could not be read
    matrix = np.array([np.bincount(group, minlength=len(counts)) for group in groups], float)
    return matrix, [axis.variable.show(axis.points[g[len(g) // 2]], 3) for g in groups]


def pvalue_text(pvalue: float) -> str:
    return "< 1e-15" if pvalue < 1e-15 else f"{pvalue:.2g}"  # no tail is trusted so far
