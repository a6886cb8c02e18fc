"""Forward selection from a large dictionary of shapes, on top of a penalised fit."""

from typing import Protocol

import numpy as np

from unbend.arrays import Floats, Ints

_ODDS = 2.0  # the log odds that a shape must have, once its place is paid for
_SPANNED = 1e-9  # a shape with less than this share of its square left adds only rounding


class Dictionary(Protocol):
    levels: Ints  # of each shape
    looks: Ints  # how many tests each level amounts to

    def column(self, k: int) -> Floats: ...
    def products(self, values: Floats) -> Floats: ...
    def squares(self, weights: Floats) -> Floats: ...
    def around(self, values: Floats) -> Floats: ...


def pursued(
    shapes: Dictionary, root: Floats, y: Floats, hat: Floats, noise: Floats, least: float, most: int
) -> list[int]:
    """Up to `most` shapes, each with z²/2 above the log of the looks that it took to find.

    Rows are scaled by `root` to a typical variance of 1, as y already is. The fit so far is
    hatᵀ hat y. `noise` is each row's own variance, and a shape must explain a square of `least`.
    """
    first, whole = len(hat), shapes.squares(root**2)
    free = whole - sum(shapes.products(root * axis) ** 2 for axis in hat)
    scores = shapes.products(root * (left := y - hat @ y @ hat))
    hat, nearby = np.vstack([hat, np.empty((most, len(y)))]), shapes.around(noise).clip(1)
    taken, chosen, columns = np.zeros(len(shapes.looks)), [], []
    for size in range(first, first + most):
        # The more of a level's shapes are in, the less of a surprise the next one is.
        bars = _ODDS + np.log(shapes.looks / np.where(taken, taken, 1 / len(taken)))
        gains = scores**2 / np.where(free > _SPANNED * whole, free, np.inf)
        margins = gains * (gains > least) / nearby / 2 - bars[shapes.levels]
        if margins[k := int(margins.argmax())] <= 0:
            break
        column = root * shapes.column(k)
        rest = column - hat[:size] @ column @ hat[:size]
        # A shape that owes its score to noisy rows is fitted, to clear the way, but not kept.
        if gains[k] / 2 > bars[shapes.levels[k]] * np.average(noise, weights=rest**2):
            taken[shapes.levels[k]] += 1
            chosen.append(k)
            columns.append(column)
        hat[size] = rest / np.sqrt(free[k])
        along = shapes.products(root * hat[size])
        scores, free = scores - along * scores[k] / np.sqrt(free[k]), free - along**2
        free[k] = 0
    if not chosen:
        return []
    inside = (x := np.array(columns)) @ hat[:first].T
    return [chosen[j] for j in _needed(x @ x.T - inside @ inside.T, x @ left)]


def _needed(xx: Floats, xy: Floats) -> Ints:
    """Backward elimination, of the shapes that later ones have made needless."""
    kept, covariance = np.arange(len(xy)), np.linalg.inv(xx)
    while len(kept):
        gains = (covariance @ xy[kept]) ** 2 / np.diag(covariance) / 2
        if gains[j := gains.argmin()] > _ODDS:
            break
        covariance = covariance - np.outer(covariance[j], covariance[j]) / covariance[j, j]
        kept, covariance = np.delete(kept, j), np.delete(np.delete(covariance, j, 0), j, 1)
    return kept
