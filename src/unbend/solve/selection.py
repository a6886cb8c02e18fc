"""Which of many blocks of features matter, when there are nearly as many as rows.

Each block is absent, or has normal coefficients whose variance is one of a few multiples of τ times
the noise's (George and McCulloch 1993). A pair is likelier if its columns matter (Chipman 1996).
With the coefficients and the noise integrated out, y has the covariance K = I + Σ vⱼ XⱼXⱼᵀ, and

    log evidence = -log |K| / 2 - (n - 1) log(yᵀK⁻¹y) / 2

Several chains of Gibbs's sampler move together. Their first axis runs over the chains.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from unbend.arrays import Floats, Ints

_CHAINS, _SWEEPS, _BURNT = 24, 16, 5
_SIZES = np.array([0, 0.1, 1])  # of a block's variance, over τ
_TAUS = np.geomspace(1, 1e9, 28)
_TAU_PRIOR = -np.log(_TAUS) / 10 - 1 / _TAUS


class Block(NamedTuple):
    features: Floats  # rows by features, each about its mean
    chances: tuple[float, ...]  # that it matters, if none, one or both of its `parents` do
    parents: tuple[int, ...] = ()


class Averaged(NamedTuple):
    chances: Floats  # that each block matters
    priors: Floats  # and that beforehand, given its parents
    precisions: Floats  # of one normal prior for each block, under which it has the same size
    variance: float  # of the noise
    error: float  # the mean variance of the fitted values
    states: Ints  # draws by blocks: 0 where the block is absent


@dataclass
class _Chains:
    blocks: Sequence[Block]
    y: Floats
    states: Ints
    taus: Floats
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.columns = [
            b.features / np.sqrt(np.mean(np.sum(b.features**2, 1)) + 1e-300) for b in self.blocks
        ]
        self.squares = np.array([x @ x.T for x in self.columns])
        self.children = [
            [k for k, b in enumerate(self.blocks) if j in b.parents]
            for j in range(len(self.blocks))
        ]

    def chance(self, j: int) -> Floats:
        block = self.blocks[j]
        parents = np.sum(self.states[:, [*block.parents]] > 0, axis=1)
        return np.asarray(np.take(block.chances, parents))

    def redraw_taus(self) -> None:
        """Also work out K⁻¹ afresh, so that rounding does not build up."""
        values, axes = np.linalg.eigh(np.tensordot(_SIZES[self.states], self.squares, 1))
        totals = 1 + _TAUS[:, None, None] * values.clip(0)
        misfits = np.sum((self.y @ axes) ** 2 / totals, axis=2)
        logs = _TAU_PRIOR[:, None] - (np.log(totals).sum(axis=2) + self._dof * np.log(misfits)) / 2
        self.taus = _TAUS[np.argmax(logs + self.rng.gumbel(size=logs.shape), axis=0)]
        self.inverse = axes / (1 + self.taus[:, None] * values.clip(0))[:, None] @ axes.mT
        self.left = self.inverse @ self.y

    def redraw(self, j: int) -> None:
        x, each = self.columns[j], np.arange(len(self.taus))
        through = self.inverse @ x
        values = (x.T @ through)[:, 0]
        if x.shape[1] > 1:
            values, axes = np.linalg.eigh(x.T @ through)
            through = through @ axes
        scores = self.y @ through
        changes = (_SIZES[:, None] - _SIZES[self.states[:, j]]) * self.taus
        totals = (1 + changes[..., None] * values).clip(1e-13)
        misfits = self.left @ self.y - np.sum(changes[..., None] * scores**2 / totals, axis=2)
        logs = -(np.log(totals).sum(axis=2) + self._dof * np.log(misfits.clip(1e-300))) / 2
        chance = self.chance(j)
        logs += np.log([1 - chance, chance / 2, chance / 2])
        for state, rows in [(0, slice(1)), (1, slice(1, None))] if self.children[j] else ():
            self.states[:, j] = state
            for k in self.children[j]:
                logs[rows] += np.log(np.where(self.states[:, k], p := self.chance(k), 1 - p))
        self.states[:, j] = chosen = np.argmax(logs + self.rng.gumbel(size=logs.shape), axis=0)
        if len(moved := np.flatnonzero(changes[chosen, each])):
            steps = (changes[..., None] / totals)[chosen, each][moved, None] * through[moved]
            self.inverse[moved] -= steps @ through[moved].mT
            self.left[moved] = self.inverse[moved] @ self.y

    @property
    def _dof(self) -> int:
        return len(self.y) - 1


def glance(blocks: Sequence[Block], y: Floats) -> float:
    """Return the log evidence if all the likelier blocks matter, on the scale of a regression's."""
    likely = [
        b.features / (np.linalg.norm(b.features) + 1e-300) for b in blocks if b.chances[-1] > 0.2
    ]
    values, axes = np.linalg.eigh((x := np.hstack(likely)) @ x.T)
    totals, dof = 1 + _TAUS[:, None] * values.clip(0), len(y) - 1
    misfits = np.sum((y @ axes) ** 2 / totals, axis=1)
    return float(np.max(-np.log(totals).sum(axis=1) - dof * (1 + np.log(misfits / dof))) / 2)


def averaged(blocks: Sequence[Block], y: Floats) -> Averaged:
    """Average over which blocks matter. The chains start with many present, since those left out
    would swell the noise that each of the others is judged against.
    """
    rng, size = np.random.default_rng(0), np.linalg.norm(y)
    shares = np.linspace(0.1, 1, _CHAINS)[:, None] ** np.array([len(b.parents) for b in blocks])
    chains = _Chains(
        blocks, y / size, 2 * (rng.random(shares.shape) < shares), np.ones(_CHAINS), rng
    )
    draws = list[tuple[Floats, ...]]()
    for sweep in range(_SWEEPS):
        chains.redraw_taus()
        if sweep >= _BURNT:
            draws.append(_moments(chains))
        for j in rng.permutation(len(blocks)).tolist():
            chains.redraw(j)
    states, priors, sizes, variances, fitted, errors = map(np.concatenate, zip(*draws, strict=True))
    variance = 1 / np.mean(1 / variances)
    error = np.mean(errors) * variance + fitted.var(axis=0).mean()
    lengths = np.array([np.mean(np.sum(block.features**2, axis=1)) for block in blocks])
    counts = np.array([block.features.shape[1] for block in blocks])
    precisions = counts * lengths / sizes.mean(axis=0).clip(1e-9)
    chances = np.mean(states > 0, axis=0)
    return Averaged(
        chances, priors.mean(axis=0), precisions, variance * size**2, error * size**2, states
    )


def _moments(chains: _Chains) -> tuple[Any, ...]:
    """Return what each chain now says. A block's size is E |w|² over the noise's variance."""
    count, v = len(chains.y), _SIZES[chains.states] * chains.taus[:, None]
    variances = chains.left @ chains.y / (count - 1)
    explained = np.column_stack([np.sum((chains.left @ x) ** 2, axis=1) for x in chains.columns])
    unused = np.tensordot(chains.inverse, chains.squares, ([1, 2], [1, 2]))
    counts = np.array([x.shape[1] for x in chains.columns])
    sizes = v**2 * explained / variances[:, None] + (v * counts - v**2 * unused).clip(0)
    priors = np.column_stack([chains.chance(j) for j in range(len(chains.blocks))])
    leverage = 1 + (1 - np.einsum("cii->c", chains.inverse)) / count
    return chains.states.copy(), priors, sizes, variances, chains.y - chains.left, leverage
