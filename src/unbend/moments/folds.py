"""Which rows are held out together. A row's fold follows from its number, not from its chunk."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unbend.arrays import Floats, Ints

N_FOLDS = 5
_TURNS: Ints = (np.arange(N_FOLDS)[:, None] + np.arange(N_FOLDS)) % N_FOLDS


def fold_of(rows: Ints, seed: int) -> Ints:
    """Each run of five rows covers the five folds, from a pseudo-random one onward."""
    first, last = (rows.min() // N_FOLDS, rows.max() // N_FOLDS) if len(rows) else (0, 0)
    if last - first < len(rows) / 2:  # as in a chunk, where each run need be hashed only once
        folds = _TURNS.take(_turn(np.arange(first, last + 1), seed), axis=0)
        return folds.ravel().take(rows - N_FOLDS * first)
    return _TURNS[_turn(rows // N_FOLDS, seed), rows % N_FOLDS]


def _turn(runs: Ints, seed: int) -> Ints:
    """Return each run's first fold, by a hash: multiply, fold the bits, and multiply again."""
    mixed = (runs + (seed * 0x2545F491 + 1) % 2**32).astype(np.uint64)
    mixed *= np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(31)
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    top = (mixed >> np.uint64(40)).astype(np.int32)
    return (top - top // N_FOLDS * N_FOLDS).astype(np.int64)  # far quicker than %


@dataclass(frozen=True)
class Folds:
    """Each row's fold. With `dealt`, a row's weight is spread over the folds like repeated rows."""

    first: Ints
    weights: Floats | None
    dealt: bool

    def share(self, fold: int) -> Floats:
        """The weight that each row puts in this fold."""
        if self.weights is None or not self.dealt:
            return np.where(self.first == fold, 1.0 if self.weights is None else self.weights, 0)
        rounds, rest = np.divmod(self.weights, N_FOLDS)
        return rounds + np.clip(rest - (fold - self.first) % N_FOLDS, 0, 1)

    def __iter__(self) -> Iterator[tuple[Ints, Floats]]:
        """Each fold's rows and their weights."""
        for fold in range(N_FOLDS):
            if self.weights is None:
                rows = np.flatnonzero(self.first == fold)
                yield rows, np.ones(len(rows))
                continue
            share = self.share(fold)
            rows = np.flatnonzero(share > 0)
            yield rows, share[rows]
