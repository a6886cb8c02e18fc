"""Rows that stand in for real ones, and tell only what ten or more of those have in common.

The rows are cut into cells of neighbours. A stand-in's numbers are its cell's mean plus a normal
blend of the rows' deviations, so they depend on nothing but the cell's mean and covariance. Its
levels, and any numbers with few values, are shuffled within the cell, each column by itself.
"""

import hashlib
from collections.abc import Collection, Iterator

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.frames.rows import Rows

MERGED = 10  # rows in a cell, at the least
_FEW_VALUES = 12  # of a number: a blend of so few would be a value that the column cannot have
_FARTHEST = 2.0  # times a cell's median deviation: a row that is further out would show through


def secret(rows: Rows) -> np.random.Generator:
    """Return a generator that only the rows' owner can repeat. Known blends could be undone."""
    digest = hashlib.sha256(np.array([rows.y, *rows.x.values()]).tobytes()).digest()
    return np.random.default_rng(int.from_bytes(digest))


def blended(
    rows: Rows, levels: Collection[str], rounds: int, rng: np.random.Generator, reach: float = 1.0
) -> Rows:
    """Return `rounds` stand-ins for each row. With a `reach` over 1, they scatter more widely."""
    names, table = [*rows.x], np.column_stack([*rows.x.values(), rows.y])
    few = [len(np.unique(column)) <= min(_FEW_VALUES, len(rows) / 2) for column in table.T]
    shuffled = np.array(few) | [name in levels for name in [*names, None]]
    ranks = np.array([np.searchsorted(np.sort(k), k) for k in table.T[:-1]], float).T
    blends, weights = [], []
    for cell in _cells(ranks, np.arange(len(rows))):
        for _ in range(rounds):
            mixed = rng.permuted(table[cell], axis=0)
            blend = (
                _blend(table[cell][:, ~shuffled], rng, reach) + 0 * mixed[:, ~shuffled]
            )  # with gaps
            mixed[:, ~shuffled] = blend
            blends.append(mixed)
            weights.append(np.full(len(cell), rows.repeats[cell].mean()))
    whole = ~np.any(table % 1 > 0, axis=0)
    made = np.vstack(blends)
    for k in np.flatnonzero(~shuffled):
        if len(ordered := np.sort(table[~np.isnan(table[:, k]), k])):
            share = (reach - 1.5) / 4  # of the gap to the next value, by which each end is moved
            low, high = (
                ends[0] + share * (ends[0] - ends[-1]) for ends in (ordered[:2], ordered[:-3:-1])
            )
            made[:, k] = made[:, k].clip(low, high)
    *x, y = np.where(whole, made.round(), made).T.copy()
    return Rows(-1 - np.arange(len(y)), dict(zip(names, x, strict=True)), y, np.hstack(weights))


def in_tens(values: Floats) -> Floats:
    """Return the values in order, each replaced by the mean of ten or more neighbours."""
    runs = np.array_split(np.sort(values), max(len(values) // MERGED, 1))
    return np.hstack([np.full(len(run), run.sum() / max(len(run), 1)) for run in runs])


def _cells(ranks: Floats, which: Ints) -> Iterator[Ints]:
    """Halve the rows along their first principal axis, for as long as both halves are enough."""
    if len(which) < 2 * MERGED:
        yield which
        return
    centred = ranks[which] - ranks[which].mean(axis=0)
    along = np.linalg.svd(centred, full_matrices=False).U[:, :1].sum(axis=1)
    order = which[np.argsort(along, kind="stable")]
    half = len(which) // MERGED // 2 * len(which) // (len(which) // MERGED)
    yield from _cells(ranks, order[:half])
    yield from _cells(ranks, order[half:])


def _blend(cell: Floats, rng: np.random.Generator, reach: float) -> Floats:
    present = ~np.isnan(cell)
    mean = np.nansum(cell, axis=0) / present.sum(axis=0).clip(1)
    deviations = np.where(present, cell - mean, 0)
    sizes = np.abs(deviations) / (np.abs(deviations).mean(axis=0) + 1e-300)
    far = sizes.max(axis=1, initial=0) + 1e-300
    deviations *= np.minimum(_FARTHEST * np.median(far) / far, 1)[:, None]
    mix = reach * rng.normal(size=(len(cell), len(cell))) / np.sqrt(max(len(cell) - 1, 1))
    return np.asarray(mean + (mix - mix.mean(axis=0)) @ deviations)
