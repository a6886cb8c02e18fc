"""The distributions' probabilities and quantiles as expression trees, for an export.

A database has no special functions, so each is a short sum, a recursion or a table.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy.special import expit, gammaincinv, ndtri

from unbend.arrays import Floats
from unbend.bases.building import Cells, Lookup, below, clip, exp, floor, tabulated, total
from unbend.bases.expression import Node, apply, node
from unbend.columns.labels import Label

Ppf = Callable[[Any], Node]  # from a probability, which is a number or a node

_NODES = 16  # of Gauss and Hermite's rule
_SUMMED = 30  # counts, up to which a quantile is exact
_MOST_SKEW = 20.0
_FAR = 20.0  # in log odds


def gauss_rule(nodes: Floats, weights: Floats, size: int) -> tuple[Floats, Floats]:
    """Return a rule of `size` nodes with the same 2 size - 1 moments (Golub and Welsch 1969)."""
    basis = np.linalg.qr(np.vander(nodes, size, True) * np.sqrt(weights)[:, None]).Q
    points, axes = np.linalg.eigh(basis.T * nodes @ basis)
    return points, weights.sum() * axes[0] ** 2


def chance(centre: Node, variance: Node, power: int = 1) -> Node:
    """Return the mean of (1 / (1 + exp(-η)))^power, for η ~ N(centre, variance)."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
    centre, sd = clip(centre, -50, 50), apply("sqrt", clip(variance, high=100))
    odds = (1 + apply("exp", t * sd - centre) for t in nodes)
    pairs = zip(weights / weights.sum(), odds, strict=True)
    return total(weight / (value * value if power == 2 else value) for weight, value in pairs)


def class_labels(classes: Sequence[Label]) -> Cells:
    return Cells(Lookup("classes", range(len(classes))), "class", list(classes))


def by_class(chances: list[Node], classes: Sequence[Label]) -> dict[str, Node]:
    """Return the likeliest class, and then each one's probability."""
    best, place = reduce(lambda a, b: apply("max", a, b), chances), node(len(chances) - 1)
    for k in range(len(chances) - 1)[::-1]:
        place = below(chances[k], best, place, k)
    pairs = {f"p_{name}": p for name, p in zip(classes, chances, strict=True)}
    return {"class": class_labels(classes)(place), **pairs}


def standard_quantile(ppf: Callable[[Floats], Any]) -> Ppf:
    log_odds = np.linspace(-_FAR, _FAR, 1001)
    table = tabulated("the noise's quantiles", log_odds, ppf(expit(log_odds)), 10)

    def at(q: Any) -> Node:
        if not isinstance(q, Node):
            return node(ppf(np.array(q)))
        q = clip(q, 1e-12, 1 - 1e-12)
        return table(apply("log", q / (1 - q)))

    return at


def negative_binomial(mean: Node, overdispersion: Node) -> Ppf:
    mean, a = clip(mean, 1e-9), clip(overdispersion, 1e-8)
    spread, normal = 1 + a * mean, standard_quantile(ndtri)
    share, variance = mean / spread, mean * spread
    cdf = _summed(-apply("log", spread) / a, lambda k: (1 + k * a) * share / (k + 1))
    skew = (2 * spread - 1) / apply("sqrt", variance)

    def ppf(q: Any) -> Node:
        count = total(below(value, q) for value in cdf)
        far = _rounded(mean, variance, _gamma(q, skew, normal))
        return below(count, _SUMMED, count, clip(far, _SUMMED))

    return ppf


def beta_binomial(n: Node, p: Node, correlation: Node) -> Ppf:
    """Sum the probabilities from both ends. Between them, use a Cornish-Fisher expansion."""
    size, p = 1 / clip(correlation, 1e-6, 1 - 1e-6) - 1, clip(p, 1e-9, 1 - 1e-9)
    both = _log_gamma(size) - _log_gamma(n + size)

    def summed(a: Node, b: Node) -> list[Node]:
        def ratio(k: int) -> Node:
            return clip(n - k, 0) * (k + a) / ((k + 1) * (clip(n - (k + 1), 0) + b))

        return _summed(_log_gamma(n + b) - _log_gamma(b) + both, ratio)

    shapes = size * p, size * (1 - p)
    rising, falling = summed(*shapes), summed(*shapes[::-1])
    variance = clip(n * p * (1 - p) * (n + size) / (1 + size), 1e-12)
    skew = (1 - 2 * p) * (size + 2 * n) / (size + 2) / apply("sqrt", variance)
    flatness = (6 + 1.5 * clip(skew * skew, high=2)) / (size + 3)

    def ppf(q: Any) -> Node:
        low = total(below(value, q) for value in rising)
        high = total(below(value, 1 - q) for value in falling)
        if z := float(ndtri(q)):
            standard = _gamma(q, skew, node) - (z**3 - 3 * z) / 24 * flatness
        else:  # a beta's median is near (a - 1/3) / (a + b - 2/3) (Kerman 2011)
            standard = -skew / 6 * (size + 2) / clip(size - 2 / 3, 1 / 3)
        far = _rounded(n * p, variance, standard)
        far = below(high, _SUMMED, n - high, clip(far, _SUMMED, n - _SUMMED))
        return below(low, _SUMMED, low, far)

    return ppf


def _summed(log_first: Node, ratio: Callable[[int], Node]) -> list[Node]:
    """Return P(Y ≤ k) for the first few k, from log P(0) and each P(k + 1) / P(k)."""
    sums = [mass := exp(log_first)]
    for k in range(_SUMMED - 1):
        mass = clip(mass * ratio(k), 1e-200)
        sums.append(sums[-1] + mass)
    return sums


def _gamma(q: Any, skew: Node, normal: Ppf) -> Node:
    """Return the standardised quantile of a gamma variable with this skewness."""
    if isinstance(q, Node):  # Wilson and Hilferty's
        root = 1 + skew * (normal(q) - skew / 6) / 6
        return (root * root * root - 1) * 2 / skew
    skews = np.linspace(-_MOST_SKEW, _MOST_SKEW, 2000)
    shapes = 4 / skews**2
    values = (gammaincinv(shapes, np.where(skews > 0, q, 1 - q)) - shapes) * skews / 2
    return tabulated(f"quantile {q:.4g} by skewness", skews, values, 10)(skew)


def _rounded(mean: Node, variance: Node, standard: Node) -> Node:
    """Round a quantile, with Sheppard's correction since rounding adds 1/12 to a variance."""
    return floor(mean + apply("sqrt", clip(variance - 1 / 12, 0)) * standard + 0.5)


def _log_gamma(x: Node) -> Node:
    """Return log Γ(x) up to a constant, by Stirling's series at x + 3."""
    y = x + 3
    series = (1 / 12 - 1 / (360 * y * y)) / y
    return (y - 0.5) * apply("log", y) - y + series - apply("log", x * (x + 1) * (x + 2))
