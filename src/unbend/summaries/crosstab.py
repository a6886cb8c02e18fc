"""Warnings about a table of counts, and its picture, for a pair's page and a scan's."""

from typing import Any

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.columns.labels import is_identifier
from unbend.dependence.crosstab import FEWEST_LEVEL_ROWS, Axis, Crosstab
from unbend.display.page import Heat, Panel, Points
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
