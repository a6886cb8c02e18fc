"""Rows that are exact copies. They look like a relation with no noise, and invite overfitting."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from unbend.arrays import Bools, Floats, Ints
from unbend.frames.rows import Rows
from unbend.moments.folds import fold_of

_FEWEST = 20  # different rows; with fewer, the copies are taken for replicates


def held_together(rows: Rows, seed: int) -> Rows:
    """Return the rows with each set of copies in one fold, if most rows have no other replicates.

    Otherwise they are a table of counts, whose new rows will repeat them too.
    """
    if rows.group_folds is not None or (sets := _sets(rows)) is None:
        return rows
    order, alike, _ = sets
    if rows.mean(alike) <= 0.5:
        return rows
    return replace(rows, group_folds=fold_of(np.where(alike, order, rows.numbers), seed))


def tempered(rows: Rows) -> tuple[Rows, float]:
    """Return the rows with their weights divided by how often a typical row occurs, and that."""
    if (sets := _sets(rows)) is None:
        return rows, 1.0
    divisor = rows.mean(copies := sets[2])
    return replace(rows, weights=rows.repeats / divisor, copies=copies / divisor), divisor


def _sets(rows: Rows) -> tuple[Ints, Bools, Floats] | None:
    """Return each row's set of equal predictors, whether its targets agree, and then its weight.

    Rows that agree in every predictor but not in the target are replicates, and not copies.
    """
    if rows.weights is None and len(np.unique(rows.y)) == len(rows):
        return None
    _, first, cell = np.unique(keys(rows), return_index=True, return_inverse=True)
    alike = (np.bincount(cell, rows.y != rows.y[first][cell]) == 0)[cell]
    # Relative weights are no copies, however large.
    repeats = np.ones(len(rows)) if np.any(rows.repeats % 1) else rows.repeats
    copies = np.where(alike, np.bincount(cell, repeats)[cell], 1.0)
    if len(np.unique(cell[alike])) < _FEWEST or copies.max() == 1:
        return None
    return first.argsort().argsort()[cell], alike, copies


def keys(rows: Rows) -> NDArray[np.uint64]:
    """A hash of each row's predictors."""
    key = np.zeros(len(rows), np.uint64)
    for x in rows.x.values():
        key ^= (x + 0.0).view(np.uint64)
        key = (key ^ key >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return key
