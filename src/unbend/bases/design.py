"""A design: bases side by side, each with the features that its prior is written in.

Rows are summed in a basis's *slots*, where few are non-zero. Solvers see *features*: fixed
combinations of slots, whose prior is independent with one precision for each *block*.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.bases.simple import Dense, Levels
from unbend.bases.spline import Spline
from unbend.bases.tensor import Tensor

Basis = Spline | Levels | Tensor | Dense


@dataclass(frozen=True)
class Component:
    """The basis of one term. A `direction` of +1 or -1 makes the term monotone."""

    columns: tuple[str, ...]
    basis: Basis
    features: Floats  # slots by features
    blocks: tuple[int, ...]
    direction: int = 0

    @classmethod
    def of(
        cls, columns: tuple[str, ...], basis: Basis, blocks: Sequence[Floats], direction: int = 0
    ) -> "Component":
        sizes = tuple(block.shape[1] for block in blocks if block.shape[1])
        return cls(columns, basis, np.hstack(blocks), sizes, direction)

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @property
    def is_levels(self) -> bool:
        return isinstance(self.basis, Levels)

    def read(self, x: Mapping[str, Floats]) -> tuple[Basis, Any]:
        if isinstance(self.basis, Tensor):
            return self.basis, tuple(x[name] for name in self.columns)
        return self.basis, x[self.columns[0]]

    def grown(self, n_levels: int, missing: bool) -> "Component":
        """With new features, after the old, for levels or missing values that are new."""
        basis = self.basis
        if isinstance(basis, Levels):
            return level_component(self.name, n_levels)
        if isinstance(basis, Spline) and missing and not basis.missing:
            basis = replace(basis, missing=True)
            features = np.hstack([np.pad(self.features, [(0, 1), (0, 0)]), basis.gap()])
            return replace(self, basis=basis, features=features, blocks=(*self.blocks, 1))
        return self


def spline_component(
    name: str, basis: Spline, typical: Floats, straight: bool, direction: int = 0
) -> Component:
    """A numeric column. Its line, rank line and bends each earn their own precision.

    `typical` is the mean of the slots over the rows. Features are centred on it, so that a
    missing value has the average effect until the data say otherwise.
    """
    if basis.periodic:
        blocks = np.split(basis.bends(), [2], axis=1)
    elif straight:
        blocks = [basis.line()]
    else:
        blocks = [basis.line(), basis.rank_line(), basis.bends()]
    present = basis.unit - basis.gap()[:, 0]
    blocks = [block - np.outer(present, typical @ block) for block in blocks]
    return Component.of((name,), basis, blocks + [basis.gap()] * basis.missing, direction)


def level_component(name: str, n_levels: int) -> Component:
    return Component.of((name,), Levels(n_levels), [np.eye(n_levels)])


@dataclass(frozen=True)
class Design:
    components: tuple[Component, ...]

    @cached_property
    def slots(self) -> list[slice]:
        return _slices([part.basis.size for part in self.components])

    @cached_property
    def features(self) -> list[slice]:
        return _slices([part.features.shape[1] for part in self.components])

    @cached_property
    def blocks(self) -> Ints:
        return np.array([size for part in self.components for size in part.blocks], np.int64)

    @cached_property
    def block_spans(self) -> list[slice]:
        """Where each component's blocks stand among `blocks`."""
        return _slices([len(part.blocks) for part in self.components])

    @property
    def n_features(self) -> int:
        return int(self.blocks.sum())

    def read(self, x: Mapping[str, Floats]) -> list[tuple[Basis, Any]]:
        return [part.read(x) for part in self.components]

    def reduce(self, products: Floats) -> Floats:
        """Products of slots into products of features. Rows past the design's pass through."""
        maps = [part.features.T for part in self.components]
        return _apply(maps, self.slots, _apply(maps, self.slots, products).T)

    def expand(self, array: Floats) -> Floats:
        """Coefficients, or their covariance, from features back to slots."""
        maps = [part.features for part in self.components]
        once = _apply(maps, self.features, array)
        return once if array.ndim == 1 else _apply(maps, self.features, once.T)

    def constraints(self) -> Floats:
        """Rows A such that the monotone terms keep their direction wherever A w ≥ 0."""
        rows = [np.zeros((0, self.n_features))]
        for part, features in zip(self.components, self.features, strict=True):
            if part.direction and isinstance(part.basis, Spline):
                steps = part.direction * part.basis.rises() @ part.features
                rows.append(
                    np.pad(steps, [(0, 0), (features.start, self.n_features - features.stop)])
                )
        return np.vstack(rows)


def _slices(sizes: list[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def _apply(maps: list[Floats], spans: list[slice], array: Floats) -> Floats:
    """A block-diagonal matrix, continued by the identity, times `array`."""
    rest = array[spans[-1].stop if spans else 0 :]
    return np.concatenate([*(m @ array[span] for m, span in zip(maps, spans, strict=True)), rest])
