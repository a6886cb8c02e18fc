"""What makes a maximal correlation look stronger than it is."""

from typing import Any

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.bases.ranks import FEWEST_LEVEL_ROWS
from unbend.errors import counted, listed
from unbend.models.dependence.crosstab import Axis, Crosstab
from unbend.tables.usable import is_identifier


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


def blocks(table: Crosstab, rho: float) -> list[str]:
    """Name the groups of levels that never meet, if there are several."""
    if rho < 1 - 1e-6 or "bins" in table.scales:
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
        for k in np.argsort(np.bincount(block), kind="stable")[:3]
    )
    return [
        f"The table falls into {count:,} disconnected blocks ({shown}{'; …' * (count > 3)}). "
        "That alone makes rho 1. To see the dependence inside a block, analyse it by itself."
    ]


def _levels(axis: Axis, which: Ints) -> str:
    if axis.bins is None:
        return listed(axis.variable.labels[k] for k in which)
    return listed(axis.variable.show(x) for x in axis.points[which])
