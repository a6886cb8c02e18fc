"""A quick look for a law's best fit, and the test of whether it leaves anything to search for."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from unbend.arrays import Floats
from unbend.laws import single
from unbend.laws.law import Law
from unbend.laws.squares import Squares
from unbend.laws.starts import Starts

_STARTS = 1, 24, 64, 128  # by the number of nonlinear coefficients
_SPARE = 6  # rows beyond the coefficients: with fewer, a wrong valley often fits well by chance
_STRONG = (
    50.0  # the gain on a constant, in the noise's variance: a bump in the noise gains under 20
)
_ALIKE = 2.0  # standard errors of the correlation of neighbouring residuals
_BENT = (
    1.0  # at two standard errors: in simulations, every false minimum that was left had over 1.2
)
_EXACT = 1e-20  # of that gain: residuals so small are no noise, and no fit could gain on them


def suits(law: Law) -> bool:
    """Whether a few starts can cover its coefficients."""
    if (law.named and law.named.peaks) or (law.plateaus and not law.is_ordered):
        return False
    return len(law.inputs) == 1 and len(law.nonlinear) < len(_STARTS)


@np.errstate(all="ignore")
def glance(squares: Squares, steps: int, tolerance: float, tries: int = 1) -> single.End:
    """Descend from the best start in each of so many shares of a small lattice."""
    law = squares.law
    squares = replace(squares, ordered=True) if law.plateaus else squares
    count = _STARTS[len(law.nonlinear)]
    points = Starts.of(law, squares.x, squares.y, 0).spread(count, squares.y)
    for name, value in law.start.items():
        points[:, law.names.index(name)] = value
    rss = squares.projected(points).rss
    best = (points[k::tries][rss[k::tries].argmin()] for k in range(min(tries, count)))
    ends = (single.descended(squares, point, steps, tolerance) for point in best)
    return min(ends, key=lambda end: end.rss)


@np.errstate(all="ignore")
def is_adequate(squares: Squares, point: Floats) -> bool:
    """Whether a minimum leaves only noise, and has the shape of a bowl.

    The lattice leaves no room for another valley along a single coefficient, whatever its shape.
    """
    law, x = squares.law, squares.x
    curve = law.tape(())(*point, *x)[0]
    if not leaves_noise(x[0], squares.y, squares.roots, curve, len(point)):
        return False
    if len(law.nonlinear) < 2:
        return True
    left = (squares.y - curve) * squares.roots
    reach = 2 * (left.dot(left) / (len(left) - len(point))) ** 0.5
    return bend(law, x, squares.roots, point, reach) < _BENT


def leaves_noise(x: Floats, y: Floats, roots: Floats, curve: Floats, size: int) -> bool:
    """Whether a curve with so many coefficients explains most of y, and leaves no pattern."""
    left = ((y - curve) * roots)[x.argsort(kind="stable")]
    weighted, rss, dof = y * roots, left.dot(left), len(y) - size
    gain = weighted.dot(weighted) - weighted.dot(roots) ** 2 / roots.dot(roots) - rss
    if not (dof >= _SPARE and gain > _STRONG * rss / dof):
        return False
    alike = left[1:].dot(left[:-1]) + rss * size / len(y) / 2  # a fit lowers it by about that
    return bool(rss < _EXACT * gain or alike * len(y) ** 0.5 < _ALIKE * rss)


@np.errstate(all="ignore")
def bend(law: Law, x: Iterable[Floats], roots: Floats, point: Floats, reach: float) -> float:
    """Return how far the law strays from its tangent, as a share of the `reach` of a move.

    Each coefficient moves both ways, with the others following as they would in a linear law,
    until the weighted curve would have moved so far. Where one is undetermined, it is infinite.
    """
    free = law.free.nonzero()[0]
    value, *slopes = law.tape(free)(*point, *x)
    matrix = np.array([slope * roots for slope in slopes])
    matrix[~np.isfinite(matrix)] = 0
    lengths = np.hypot.reduce(matrix, axis=1)
    matrix /= lengths[:, None]
    _, covariance, failed = lapack.dposv(matrix.dot(matrix.T), np.eye(len(free)))
    moves = covariance * (reach / np.sqrt(covariance.diagonal()))[:, None]
    moves = np.concatenate([moves, -moves])
    points = np.repeat(point[None], len(moves), axis=0)
    points[:, free] += moves / lengths
    strays = (law.tape(())(*points.T[:, :, None], *x)[0] - value) * roots - moves.dot(matrix)
    share = float(np.sqrt(np.vecdot(strays, strays).max()) / max(reach, 1e-300))
    return share if share >= 0 and not failed else np.inf
