"""Forward selection from a large dictionary of shapes, on top of a penalised fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from unbend.arrays import Bools, Floats, Ints

_ODDS = 2.0  # the log odds that a shape needs, after the charge for searching over places
_FIRST = 0.03  # the chance that a level has a shape: ten levels, in one suspect column of three
_SPANNED = 1e-9  # a shape with less than this share of its square left adds only rounding


class Dictionary(Protocol):
    levels: Ints  # of each shape
    looks: Ints  # how many tests each level amounts to

    def column(self, k: int) -> Floats: ...
    def products(self, values: Floats) -> Floats: ...
    def squares(self, weights: Floats) -> Floats: ...
    def around(self, values: Floats) -> Floats: ...


@dataclass(frozen=True)
class Pursuit:
    """A search among shapes. `root` scales the rows to a typical variance of 1.

    The fit so far has the hat matrix hatᵀ hat, and the scaled residuals `left`. `noise` is each
    scaled row's variance.
    """

    shapes: Dictionary
    root: Floats
    hat: Floats
    left: Floats
    noise: Floats
    least: float  # the square that a shape must explain

    @cached_property
    def _squares(self) -> tuple[Floats, Floats]:
        """Each shape's sum of squares, and that of its part outside the fit so far."""
        whole = self.shapes.squares(self.root**2)
        return whole, whole - sum(self.shapes.products(self.root * axis) ** 2 for axis in self.hat)

    def chosen(self, most: int, allowed: Bools | bool = True) -> list[int]:
        """Select up to `most` shapes, each with z²/2 above the log of the tests made to find it."""
        shapes, root, (whole, free) = self.shapes, self.root, self._squares
        scores, nearby = shapes.products(root * self.left), shapes.around(self.noise).clip(1)
        hat, free = np.vstack([self.hat, np.empty((most, len(root)))]), free * allowed
        taken, chosen = np.zeros(len(shapes.looks)), []
        for size in range(len(self.hat), len(hat)):
            # The more of a level's shapes are in, the less of a surprise the next one is.
            bars = (_ODDS + np.log(shapes.looks / taken.clip(_FIRST)))[shapes.levels]
            gains = scores**2 / np.where(free > _SPANNED * whole, free, np.inf)
            # The noise nearby says which shapes are real, and the closest fit chooses among those.
            if not (real := (gains > self.least) & (gains / nearby / 2 > bars)).any():
                break
            k = int(np.where(real, gains / 2 - bars, -np.inf).argmax())
            rest = (column := root * shapes.column(k)) - hat[:size] @ column @ hat[:size]
            # A shape that owes its score to noisy rows is fitted, to clear the way, but not kept.
            if _studentised(gains[k], rest**2 / (rest @ rest), self.noise) / 2 > bars[k]:
                taken[shapes.levels[k]] += 1
                chosen.append(k)
            hat[size] = rest / np.sqrt(free[k])
            along = shapes.products(root * hat[size])
            scores, free = scores - along * scores[k] / np.sqrt(free[k]), free - along**2
            free[k] = 0
        x = np.reshape([root * shapes.column(k) for k in chosen], (len(chosen), len(root)))
        inside = x @ self.hat.T
        kept = _backward_elimination(x @ x.T - inside @ inside.T, x @ self.left)
        return [chosen[j] for j in kept]


def _studentised(square: float, shares: Floats, noise: Floats) -> float:
    """Rescale z² by the noise variance of the rows that make it up, where that exceeds 1.

    The excess is estimated, so z is Student's t, on Satterthwaite's degrees of freedom.
    """
    if (variance := float(shares @ noise)) <= 1:
        return square
    dof = (variance / (variance - 1)) ** 2 / (shares @ shares) / 2  # neighbours share differences
    return float(dof * np.log1p(square / variance / dof))


def _backward_elimination(xx: Floats, xy: Floats) -> Ints:
    """Return the shapes that remain once those made needless by later ones are dropped."""
    kept, covariance = np.arange(len(xy)), np.linalg.inv(xx)
    while len(kept):
        gains = (covariance @ xy[kept]) ** 2 / np.diag(covariance) / 2
        if gains[j := gains.argmin()] > _ODDS:
            break
        covariance = covariance - np.outer(covariance[j], covariance[j]) / covariance[j, j]
        kept, covariance = np.delete(kept, j), np.delete(np.delete(covariance, j, 0), j, 1)
    return kept
