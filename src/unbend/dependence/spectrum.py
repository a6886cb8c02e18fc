"""The modes of dependence in a table: the singular triples of B = P / √(pₓ pᵧ), less the trivial.

Each margin's coordinates leave out the constant, so every step of every route is centred.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unbend.arrays import Floats
from unbend.dependence.margins import Counts, Margin

_LARGEST_DENSE = 1e9  # rows × columns × the lesser of them: about a second
_LANCZOS_NUMBERS = 6e7  # kept in memory: about half a gigabyte
_LANCZOS_TOLERANCE = 1e-8  # on the residual; the value's error is about its square
_MOST_TRACED = 200  # levels, up to which each step's functions are cheap to keep


@dataclass(frozen=True)
class Modes:
    """Singular values in falling order, and the functions f and g of the first few, as columns."""

    values: Floats
    f: Floats
    g: Floats
    sizes: tuple[int, int]  # how many functions each margin had to choose from
    converged: bool = True
    steps: tuple[tuple[Any, ...], ...] = ()  # each one's rho, and on a small table its f and g


def multiply(table: Counts, source: Margin, to: Margin, coordinates: Floats) -> Floats:
    """Return v = Bᵀu, which is g(y) = E[f(X) | Y = y] in the margins' coordinates.

    So a step of the power iteration is also one of alternating conditional expectations.
    """
    u = source.vectors(coordinates)
    return to.coordinates(table.T @ (u / source.root) / (to.root * to.counts.sum()))


def decompose(table: Counts, x: Margin, y: Margin, modes: int, seed: int = 0) -> Modes:
    """Find the modes by a dense SVD where that is quick, and otherwise by Lanczos's method."""
    if x.size > y.size:
        turned = decompose(table.T, y, x, modes, seed)
        return replace(turned, f=turned.g, g=turned.f, sizes=(x.size, y.size))
    converged = True
    if x.size**2 * y.size <= _LARGEST_DENSE and x.size * y.size <= _LANCZOS_NUMBERS / 3:  # 3 copies
        u = np.eye(x.size)
    else:
        u, rng = np.zeros((x.size, 0)), np.random.default_rng(seed)
        for _ in range(modes):  # one at a time, or equal values would hide each other
            more, settled = _lanczos(table, x, y, u, rng.normal(size=x.size))
            u, converged = np.linalg.qr(np.column_stack([u, more])).Q, converged and settled
    v, values, turn = np.linalg.svd(multiply(table, x, y, u), full_matrices=False)
    return _modes(x, y, values, u @ turn[:modes].T, v[:, :modes], converged)


def _lanczos(table: Counts, x: Margin, y: Margin, old: Floats, u: Floats) -> tuple[Floats, bool]:
    """Find the next mode after `old`, starting from u, and say whether it converged.

    ARPACK is not used, because it discards its best attempt if it does not converge.
    """
    from scipy.linalg import eigh_tridiagonal

    basis, diagonal, beside = [u / np.linalg.norm(u)], list[float](), list[float]()
    while True:
        u = basis[-1] - old @ (old.T @ basis[-1])
        back = multiply(table.T, y, x, multiply(table, x, y, u[:, None]))[:, 0]
        new = back - old @ (old.T @ back) - (beside[-1] * basis[-2] if beside else 0)
        diagonal.append(float(new @ basis[-1]))
        new -= diagonal[-1] * basis[-1]
        top, length = len(beside), float(np.linalg.norm(new))
        mix = eigh_tridiagonal(diagonal, beside, select="i", select_range=(top, top))[1][:, 0]
        settled = bool(length * abs(mix[-1]) < _LANCZOS_TOLERANCE)
        # The memory sets the most steps, between enough to be useful and a bound on the time.
        if settled or len(basis) > np.clip(_LANCZOS_NUMBERS / x.size, 100, 3000):
            return np.asarray(sum(share * q for share, q in zip(mix, basis, strict=True))), settled
        beside.append(length)
        basis.append(new / length)


def iterate(table: Counts, x: Margin, y: Margin, tol: float, max_iter: int, start: Floats) -> Modes:
    """Alternate from `start`, with a column for each mode, until a step changes less than `tol`."""
    u, steps = np.linalg.qr(start).Q, []
    traced = len(x.counts) + len(y.counts) <= _MOST_TRACED
    for _ in range(max_iter):
        v, values, turn = np.linalg.svd(multiply(table, x, y, u), full_matrices=False)
        signs = np.copysign(1, np.diag(turn))  # so that the functions do not flip between steps
        u, v = u @ turn.T * signs, v * signs
        back = multiply(table.T, y, x, v)
        modes = _modes(x, y, values, u, v, bool(np.abs(back - u * values).max() <= tol))
        steps.append((modes.values[0], *(h[:, 0] for h in (modes.f, modes.g) if traced)))
        if modes.converged:
            break
        u, triangle = np.linalg.qr(back)
        u *= np.copysign(1, np.diag(triangle))
    return replace(modes, steps=tuple(steps))


def iterate_to_best(
    run: Callable[[Floats], Modes], start: Floats | None, best: Modes, tol: float, seed: int
) -> tuple[Modes, float | None]:
    """Iterate from `start`, and restart at random if that stalls short of `best`.

    Also return the value at which it stalled, if it did.
    """
    random = np.random.default_rng(seed).normal(size=(best.sizes[0], best.f.shape[1]))
    modes = run(random if start is None else np.hstack([start, random])[:, : random.shape[1]])
    slack = max(1e-6, 100 * tol)  # a slow iteration stops many of its last steps from its limit
    reached = np.all(modes.values > best.values[: len(modes.values)] - slack)
    if start is None or reached or not modes.converged:
        return modes, None
    again = run(random)
    return replace(again, steps=modes.steps + again.steps), float(modes.values[0])


def _modes(x: Margin, y: Margin, values: Floats, u: Floats, v: Floats, converged: bool) -> Modes:
    f, g = x.vectors(u) / x.root, y.vectors(v) / y.root
    return Modes(values.clip(0, 1), f, g, (x.size, y.size), converged)


def oriented(modes: Modes, x: Margin, y: Margin) -> Modes:
    """Fix each mode's sign: f rises, or else g does, or else their long tails are upward.

    Short of an exact symmetry, neither the order nor the names of levels have a say. A clue
    under 1e-6 may be rounding or an iteration's error, so it is passed over.
    """
    signs = []
    for f, g in zip(modes.f.T, modes.g.T, strict=True):
        clues = [
            s.p @ (h * s.functions[:, 0]) for s, h in [(x, f), (y, g)] if s.functions is not None
        ]
        clues += [x.p @ f**3 + y.p @ g**3, x.p @ f**3, x.p**2 @ f + y.p**2 @ g, x.p**2 @ f]
        last = f[np.abs(f) > 1e-6][-1]
        signs.append(next(np.sign(clue) for clue in [*clues, last] if abs(clue) > 1e-6))
    steps = tuple((rho, *(h * signs[0] for h in scores)) for rho, *scores in modes.steps)
    return replace(modes, f=modes.f * signs, g=modes.g * signs, steps=steps)
