"""A curve or a linear model as a program, and a calibration's way back from readings."""

from dataclasses import replace
from typing import Any

import numpy as np

from unbend.answers.detection import Limits, is_calibration
from unbend.arguments import tails
from unbend.arrays import Floats
from unbend.bases.building import (
    BLANK,
    Cells,
    Lookup,
    below,
    clip,
    labelled,
    tabulated,
    total,
)
from unbend.bases.expression import Node, apply, node
from unbend.bases.polynomial import Polynomial
from unbend.curves.fit import Fit, to_raw
from unbend.curves.regression import Regression
from unbend.curves.spline import SplineBasis
from unbend.curves.tangent import Tangent
from unbend.errors import InputError
from unbend.export.program import Program
from unbend.solve import student
from unbend.tables.symbols import Symbol, Symbols
from unbend.tables.variable import Variable

_MOST_CANCELLING = 1e3  # terms this many times the target lose three of its digits
_MOST_FEATURES = 400  # whose covariance is written out in full
_TURNS = 6  # toward each end of a reading's interval
_NOTES = "", "extrapolated", "below-detection", "beyond"


def _powers(regression: Regression) -> tuple[Floats, float]:
    """A polynomial's coefficients: of x, or of x less the middle where those would cancel."""
    fit, basis, statistics = regression.fit, regression.fit.basis, regression.statistics
    assert isinstance(basis, Polynomial)
    far, largest, _ = np.abs(statistics.seen[:2]).max(axis=0) if statistics.n_rows else np.zeros(3)
    terms = np.abs(fit.coef) @ basis.raw_columns([np.array([far])])[:, 0]
    if not (statistics.n_rows and terms > _MOST_CANCELLING * largest and basis.size > 1):
        return fit.coef, 0.0
    coef = to_raw(replace(basis, centre=0.0)) @ fit.mean
    return coef + fit.origin * np.eye(len(coef))[0], basis.centre


def mean_tree(regression: Regression, features: list[Node]) -> Node:
    fit, basis, x = regression.fit, regression.fit.basis, features[0]
    if isinstance(basis, Tangent):
        values = dict(zip(basis.law.names, map(node, fit.coef), strict=True)) | {basis.law.x: x}
        return _filled(basis.law.tree, values)
    if isinstance(basis, SplineBasis):
        return _sum(_pieces(fit, basis, x))
    coef, factors = fit.coef, [*[None] * basis.intercept, *features]
    if isinstance(basis, Polynomial):
        coef, centre = _powers(regression)
        u, first = x - centre, int(not (basis.intercept or centre))
        factors = [_power(u, k) for k in range(first, first + len(coef))]
        factors = (
            [x if own is None else x * own for own in factors]
            if centre and not basis.intercept
            else factors
        )
    return _sum(zip(coef, factors, strict=True))


def _power(x: Node, k: int) -> Node | None:
    return None if not k else x if k == 1 else apply("^", x, k)


def _sum(terms: Any) -> Node:
    """Each coefficient is written out, even one of 0 or 1."""
    return Node("sum", tuple(node(c) if f is None else Node("*", (node(c), f)) for c, f in terms))


def _filled(tree: Node, values: dict[str, Node]) -> Node:
    if tree.op == "name":
        return values[tree.value]
    return replace(tree, args=tuple(_filled(arg, values) for arg in tree.args))


def _pieces(fit: Fit, basis: SplineBasis, x: Node) -> list[tuple[float, Node | None]]:
    """Each piece adds what it has risen by x, so no large terms cancel."""
    spline, slots = basis.spline, basis.features @ fit.coef[1:]
    origin, scale, start, cubics = spline.pieces
    local = np.einsum("kpf,kf->kp", cubics[:-1], slots[start[:-1, None] + np.arange(4)])
    terms: list[tuple[float, Node | None]] = [(fit.coef[0] + local[1, 0], None)]
    for k, (_, *rises) in enumerate(local):
        u = (x - origin[k]) * scale[k]
        if k in (0, len(local) - 1):
            terms.append((rises[0], apply("max" if k else "min", 0, u)))
        else:
            u = apply("max", 0, apply("min", 1, u))
            terms += [(rise, _power(u, power)) for power, rise in enumerate(rises, 1)]
    return terms


def _guarded(tree: Node) -> Node:
    """Only NumPy goes on through an overflow. A long sum is cut up, too."""
    if tree.op == "sum":
        return total(tree.args)
    if tree.op in ("below", "value"):  # x itself
        return tree
    args = tuple(map(_guarded, tree.args))
    return replace(tree, args=(clip(args[0], -690, 690),) if tree.op == "exp" else args)


def program(regression: Regression, level: float, outside: bool) -> Program:
    tails(level)
    regression.require_noise()
    design, fit = regression.design, regression.fit
    x = Symbols((v.name, Symbol.of(v)) for v in design.ranged(regression.statistics))
    names, faults = [*x], total(own.missing for own in x.values())
    features = [
        x[v.name].value if code is None else _indicator(x[v.name], code)
        for v, code in design.features
    ]
    if isinstance(fit.basis, Tangent):  # at 0 a law may have only a limit, and NumPy finds that
        (own,), (at_zero,) = features, fit.alone([np.zeros(1)])[0]
        size = apply("abs", own)
        mean = mean_tree(regression, [below(0, size, own, regression.statistics.high[0])])
        mean = below(0, size, _guarded(mean), np.nan_to_num(at_zero))
        faults = faults + below(0, size, 0, 1) * float(np.isnan(at_zero))
    else:
        mean = _guarded(mean_tree(regression, features))
    mean, sigma = labelled(mean, "mean"), _sigma(regression, x)
    variance = _variance(regression, features, x) + _noise(regression, mean, sigma)
    half = student.critical_value(level, fit.dof) * apply("sqrt", clip(variance, 0))
    trees = {"mean": mean, "median": mean, "lower": mean - half, "upper": mean + half}
    trees = {name: below(0, faults, BLANK, tree) for name, tree in trees.items()}
    trees |= {"outside": x.outside(names)} if outside else {}
    notes = [
        f"A fit to {regression.statistics.n_rows:,} rows, from unbend. Its intervals hold "
        f"{level:.4g} of the probability. A row with a missing value gets no prediction."
    ]
    optional = [name for name in x if name not in names]
    return Program(design.target, x.read(), optional, notes).computing(trees)


def _indicator(column: Symbol, code: int) -> Node:
    """A new level is an even blend."""
    size = len(column.variable.labels)
    return below(column.value, 0.5, 1 / size, below(apply("abs", column.value - (code + 1)), 0.5))


def _sigma(regression: Regression, x: Symbols) -> Node:
    """Where each training row had its own, a new one may too, and that joins the columns x."""
    if (name := regression.design.sigma) is None or regression.settings.sigma:
        return node(regression.typical_sigma)
    own = x.setdefault(name, Symbol.of(Variable(name, "number")))
    return below(0, own.missing, regression.typical_sigma, own.value)


def _noise(regression: Regression, mean: Node, sigma: Node) -> Node:
    variance = regression.fit.variance * sigma * sigma
    if not (regression.kept and (spread := regression.kept.spread)):
        return variance
    share = mean / spread.top
    return variance * apply("^", spread.floor**2 + share * share, spread.power) / spread.typical**2


def _variance(regression: Regression, features: list[Node], x: Symbols) -> Node:
    """Exactly where the basis is plain arithmetic, and otherwise from a table."""
    fit, basis = regression.fit, regression.fit.basis
    if isinstance(basis, Tangent | SplineBasis) or fit.rivals:
        grid, _, variance = _sampled(regression, 1000.0)
        sd = tabulated("doubt", grid, np.sqrt(variance), _scale(np.sqrt(variance)))(features[0])
        return sd * sd
    if basis.size > _MOST_FEATURES:
        raise InputError(
            f"The model has {basis.size:,} coefficients, and an export holds {_MOST_FEATURES}. "
            "Use `formula` for its mean, or fit fewer."
        )
    args = tuple(labelled(own * 1, "feature") for own in basis.columns(features))
    found = [Node("quadratic", args, Lookup("doubt", fit.variance * fit.root @ fit.root.T))]
    design, slopes = regression.design, fit.coef[basis.intercept :]
    for v in design.schema.variables:
        if v.labels:
            new = design.expand(
                {k.name: np.array([-1.0 * (k is v)]) for k in design.schema.variables}
            )
            found.append(x[v.name].unknown * np.sum(design.unseen_variance(new, slopes)))
    return total(found)


def _scale(doubts: Floats) -> Floats:
    """That at which a table of them is within a ten-thousandth."""
    return np.asarray(100 * (doubts + doubts[doubts > 0].min(initial=1)))


@np.errstate(all="ignore")
def _sampled(regression: Regression, past: float) -> Floats:
    """x, the mean and its variance: over the data, and `past` times their range on either side."""
    statistics = regression.statistics
    low, high = statistics.low[0], statistics.high[0]
    seen, beyond = np.unique(statistics.sample[:, 0]), (high - low) * np.geomspace(2e-3, past, 120)
    between = np.interp(np.linspace(0, len(seen) - 1, 200), range(len(seen)), seen)
    small: Any = np.geomspace(seen[seen > 0][0] / 1e3, high, 300) if 0 <= low < high / 20 else []
    grid = np.r_[low - beyond, np.linspace(low, high, 300), high + beyond, between, small]
    grid = np.unique(np.r_[grid, [0.0] * bool(grid.min() < 0 < grid.max())])
    grid = grid[np.diff(grid, prepend=-np.inf) > 1e-9 * np.abs(grid)]
    found = np.array([grid, *regression.fit.at([grid])])
    return found[:, np.all(np.abs(found) < 1e100, axis=0)]


def inverse(regression: Regression, level: float) -> Program | None:
    """None unless the curve goes one way over its data.

    Each end of the interval solves mean(x) = y ± t √(variance(x) + noise), by iteration.
    """
    (column, *_), fit = regression.design.schema.variables, regression.fit
    low, high = regression.statistics.low[0], regression.statistics.high[0]
    if not (regression.is_curve and column.kind == "number" and low < high):
        return None
    line = isinstance(fit.basis, Polynomial) and fit.basis.degree == 1 and not fit.rivals
    grid, mean, variance = _sampled(regression, 1000.0 if line else 0.5)
    inside = np.flatnonzero((low <= grid) & (grid <= high))
    way = np.sign(mean[inside[-1]] - mean[inside[0]])
    turns = np.flatnonzero(way * np.diff(mean) < -1e-12 * np.ptp(mean[inside]))
    if not way or np.any((inside[0] <= turns) & (turns < inside[-1])):
        return None
    kept = np.arange(
        turns[turns < inside[0]].max(initial=-1) + 1,
        turns[turns > inside[0]].min(initial=len(grid) - 1) + 1,
    )
    rising = np.maximum.accumulate(way * mean[kept])
    kept = kept[np.diff(rising, prepend=-np.inf) > 1e-11 * np.ptp(mean[inside])]
    grid, rising, variance = grid[kept], way * mean[kept], variance[kept]
    x_at = tabulated("x by reading", rising, grid, 100 * np.gradient(grid))
    variance_at = tabulated("doubt by reading", rising, variance, _scale(variance))

    target = regression.design.target
    count = "replicates" + "_" * (target == "replicates")
    x = Symbols((name, Symbol.of(Variable(name, "number"))) for name in (target, count))
    y, reach = way * x[target].value, student.critical_value(level, fit.dof)
    repeats = below(x[count].value, 1, 1, x[count].value)
    noise = _noise(regression, x[target].value, _sigma(regression, x)) / repeats
    calibration = is_calibration(regression)
    onward = line or (calibration and isinstance(fit.basis, Tangent))
    trees, edges = {"estimate": x_at(y)}, list[Node]()
    for name, side in [("lower", -1), ("upper", 1)]:
        edge = y
        for _ in range(_TURNS):
            edge = y + side * reach * apply("sqrt", variance_at(edge) + noise)
        stops = side < 0 and not grid[0]  # where the law does
        past = below(edge, rising[0]) if side < 0 else below(rising[-1], edge)
        trees[name] = x_at(edge) if stops else below(0, past, BLANK, x_at(edge))
        edges.append(edge)
    estimate = trees["estimate"]
    astray = below(estimate, low - 1e-9 * (high - low)) + below(
        high + 1e-9 * (high - low), estimate
    )
    beyond = below(y, rising[0]) + below(rising[-1], y)
    if not onward:  # a root past the data counts only if its interval reaches them
        beyond = beyond + below(x_at(edges[1]), low) + below(high, x_at(edges[0]))
    note = below(0, astray)
    if calibration:
        limit = Limits(regression, level, 1, regression.typical_sigma).solved()["detection"]
        note = below(estimate, np.nan_to_num(limit), 2, note)
    none = beyond + x[target].missing
    apart = x[target].missing + below(edges[1], rising[0]) + below(rising[-1], edges[0])
    apart = apart if isinstance(fit.basis, Tangent) else none
    trees = {
        k: below(0, none if k == "estimate" else apart, BLANK, own) for k, own in trees.items()
    }
    notes = Cells(Lookup("notes", range(len(_NOTES))), "note", [" ", *_NOTES[1:]])
    trees["note"] = notes(below(0, none, 3, note))
    told = [
        "The second sheet turns readings back into x. A reading may be the mean of several "
        "replicates; if that cell is empty it is one. An empty limit is unbounded. The detection "
        "limit is that for one reading."
    ]
    return Program(column.name, x.read(), [count], told).computing(trees)
