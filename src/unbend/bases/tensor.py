"""Products of two columns' bases, for an interaction."""

from dataclasses import dataclass

import numpy as np

from unbend.arrays import Floats
from unbend.bases.simple import Levels
from unbend.bases.spline import Spline


@dataclass(frozen=True)
class Tensor:
    """Slot i · second.size + j holds the first basis's slot i times the second's slot j."""

    first: Spline | Levels
    second: Spline | Levels

    @property
    def size(self) -> int:
        return self.first.size * self.second.size

    @property
    def unit(self) -> Floats:
        """The coefficients of the constant 1."""
        return np.outer(self.first.unit, self.second.unit).ravel()


@dataclass(frozen=True)
class Margin:
    """One column's functions for use in products, with the prior's scale for each, falling."""

    basis: Spline | Levels
    functions: Floats  # slots by functions
    scales: Floats

    @classmethod
    def of(cls, basis: Spline | Levels, features: Floats, products: Floats) -> "Margin":
        """The principal axes of the features, given the slots' mean products over the rows."""
        mean = products @ basis.unit
        centred = features - np.outer(basis.unit, mean @ features)
        if isinstance(basis, Levels):
            return cls(basis, centred, np.ones(basis.size))
        sizes, axes = np.linalg.eigh(centred.T @ products @ centred)
        kept = np.flatnonzero(sizes > 1e-10 * sizes[-1])[::-1]
        return cls(basis, centred @ axes[:, kept] / np.sqrt(sizes[-1]), sizes[kept] / sizes[-1])

    @property
    def bends(self) -> Floats:
        """For each function, 1 if it is not among the simplest."""
        return ((np.arange(len(self.scales)) > 0) & isinstance(self.basis, Spline)).astype(float)


def product_blocks(first: Margin, second: Margin, most: int) -> list[Floats]:
    """The smoothest products, in blocks: bent in neither column, in one or the other, in both."""
    scales = np.outer(first.scales, second.scales).ravel()
    order = np.argsort(-scales, kind="stable")
    kept = order[scales[order] >= scales[order[:most][-1]]]
    i, j = np.divmod(kept, len(second.scales))
    features = (first.functions[:, None, i] * second.functions[None, :, j]).reshape(-1, len(kept))
    block = first.bends[i] + 2 * second.bends[j]
    return [
        features[:, block == k] / np.sqrt(scales[kept][block == k][0]) for k in np.unique(block)
    ]


def pure(basis: Tensor, features: Floats, products: Floats, count: float) -> Floats:
    """The features less what either column could do alone, so that a main effect stays whole."""
    first, second = basis.first, basis.second
    alone = np.hstack(
        [
            np.kron(np.eye(first.size), second.unit[:, None]),
            np.kron(first.unit[:, None], np.eye(second.size)),
        ]
    )
    inner = alone.T @ products @ alone
    # The ridge keeps two nearly equal columns from cancelling each other with huge shapes.
    inner += np.diag(1e-3 * np.diag(inner) + 1e-12 * np.trace(inner))
    cross = alone.T @ products @ features
    shares = np.linalg.solve(inner, cross)
    # What they could do by chance stays, or it would show as wiggles in the main effects.
    chance = len(inner) / count * np.sum(features * (products @ features), axis=0)
    real = (1 - 2.5 * chance / (np.sum(cross * shares, axis=0) + 1e-300)).clip(0)
    return np.asarray(features - alone @ (shares * real))
