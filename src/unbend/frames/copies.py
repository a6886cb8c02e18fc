"""Rows that are exact copies. They look like a relation with no noise, and invite overfitting."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from unbend.frames.rows import Rows
from unbend.moments.folds import fold_of

_FEWEST = 20  # different rows; with fewer, the copies are taken for replicates


def tempered(rows: Rows, seed: int) -> tuple[Rows, float]:
    """The rows, with their weights divided by how often a typical row occurs; and that divisor.

    Each set of copies is held out together. Rows that agree in every predictor but not in the
    target are replicates, not copies.
    """
    if rows.weights is None and len(np.unique(rows.y)) == len(rows):
        return rows, 1.0
    _, first, cell = np.unique(keys(rows), return_index=True, return_inverse=True)
    alike = (np.bincount(cell, rows.y != rows.y[first][cell]) == 0)[cell]
    copies = np.where(alike, np.bincount(cell, rows.repeats)[cell], 1.0).clip(1)
    if len(np.unique(cell[alike])) < _FEWEST or copies.max() == 1:
        return rows, 1.0
    if rows.group_folds is None and rows.mean(alike) > 0.5:
        folds = np.where(
            alike, fold_of(first.argsort().argsort(), seed)[cell], fold_of(rows.numbers, seed)
        )
        rows = replace(rows, group_folds=folds)
    divisor = rows.mean(copies)
    return replace(rows, weights=rows.repeats / divisor, copies=copies / divisor), divisor


def keys(rows: Rows) -> NDArray[np.uint64]:
    """A hash of each row's predictors."""
    key = np.zeros(len(rows), np.uint64)
    for x in rows.x.values():
        key ^= (x + 0.0).view(np.uint64)
        key = (key ^ key >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return key
