"""A curve or a linear model as a program."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from unbend.arguments import tails
from unbend.arrays import Floats
from unbend.bases.building import Lookup, below, clip, labelled, tabulated, total
from unbend.bases.expression import Node, apply, node
from unbend.bases.polynomial import Polynomial
from unbend.bases.response import IDENTITY, LOGIT
from unbend.driver.conjugate.posterior import CurvePosterior, to_raw
from unbend.driver.conjugate.spline import SplineBasis
from unbend.driver.curve import MeanPredictor
from unbend.driver.nonlinear import PROFILED, LawPosterior
from unbend.errors import InputError
from unbend.export import likelihoods
from unbend.export.likelihoods import Export, Written
from unbend.export.program import Program
from unbend.fitting.curves.state import CurveState
from unbend.solve import student
from unbend.tables.observation import SIGMA, TRIALS
from unbend.tables.symbols import Symbol, Symbols
from unbend.tables.variable import Variable

_MOST_CANCELLING = 1e3  # terms this many times the target lose three of its digits
_MOST_FEATURES = 400  # whose covariance is written out in full
_NEAR_ZERO = 1e-100  # of an input's size: it stands for 0, where a law may have only a limit
_STEP = 1e-5  # of a coefficient, for a law's slope in it


def program(
    state: CurveState, level: float, outside: bool, chances: Mapping[str, float] | None = None
) -> Program:
    tails(level)
    state.require_noise()
    x = Symbols((v.name, Symbol.of(v)) for v in state.schema.variables)
    names, faults = [*x], total(column.missing for column in x.values())
    features = [
        x[v.name].value if code is None else _indicator(x[v.name], code)
        for v, code in state.features.columns
    ]
    for k, name in enumerate(names if state.law else []):
        features[k], is_zero = off_zero(features[k], state.ranges[:, k])
        if np.isnan(state.eta({**(rows := state.sample).x, name: 0 * rows.y})).all():
            faults = faults + is_zero
    mean = labelled(_in_runs(mean_tree(state, features)), "mean")
    if state.posterior.is_lopsided:
        below_it, above = (_tabulated_variance(state, features[0], side) for side in (0, 1))
        forecast = Written(mean, above, node(0), below_it)
    else:
        forecast = linked(state.eta, mean, _variance(state, mean, features, x))
    export = Export(
        state.model, with_sizes(state, x), lambda part, x: forecast, level, chances or {}
    )
    trees = likelihoods.columns(state.family, export)
    faults = faults + likelihoods.too_far(trees, *state.ranges[:, -1]) if state.law else faults
    trees |= {"outside": x.outside(names)} if outside else {}
    notes = [
        f"A fit to {state.n_rows:,} rows, from unbend. Its intervals hold {level:.4g} of the "
        "probability. A row with a missing value gets no prediction."
    ]
    learned = state.features.schema.learned
    return Program.reading(state.features.target, export.x, learned, names, notes).computing(
        trees, faults
    )


def off_zero(x: Node, ends: Floats) -> tuple[Node, Node]:
    """Return a law's input, with a tiny value in place of 0; and whether it was 0."""
    is_zero = below(0, apply("abs", x), 0, 1)
    return x + is_zero * _NEAR_ZERO * (np.abs(ends).max() or 1), is_zero


def with_sizes(state: CurveState, x: Symbols) -> Symbols:
    """Add the columns of sigma and trials. A row without them has a typical sigma, or one trial."""
    sigma = None if state.settings.sigma else state.features.sigma
    trials, x = state.features.schema.observation.sizes.get(TRIALS), Symbols(x)
    for key, name, usual in [(SIGMA, sigma, state.typical_sigma), (TRIALS, trials, 1)]:
        if name:
            column = Symbol.of(Variable(name, "number"))
            x[key] = replace(column, value=below(0, column.missing, usual, column.value))
    return x


def mean_tree(state: CurveState, features: list[Node]) -> Node:
    fit, basis, x = state.posterior, state.posterior.basis, features[0]
    if isinstance(fit, LawPosterior):
        return _law(fit, fit.coef, features)
    if isinstance(basis, SplineBasis):
        return _sum(_pieces(fit, basis, x))
    coef, factors = fit.coef, [None, *features] if basis.intercept else [*features]
    if isinstance(basis, Polynomial):
        coef, centre = _powers(state)
        first = int(not (basis.intercept or centre))
        factors = [_power(x - centre, k) for k in range(first, first + len(coef))]
        if centre and not basis.intercept:
            factors = [x if factor is None else x * factor for factor in factors]
    return _sum(zip(coef, factors, strict=True))


def _powers(state: CurveState) -> tuple[Floats, float]:
    """Return a polynomial's coefficients and centre, which is 0 unless the terms would cancel."""
    fit, basis = state.posterior, state.posterior.basis
    far, largest = np.abs(state.ranges).max(axis=0) if state.n_rows else np.zeros(2)
    terms = np.abs(fit.coef) @ basis.raw_columns([np.array([far])])[:, 0]
    if not (state.n_rows and terms > _MOST_CANCELLING * largest and basis.size > 1):
        return fit.coef, 0.0
    coef = to_raw(replace(basis, centre=0.0)) @ fit.mean
    return coef + fit.origin * np.eye(len(coef))[0], basis.centre


def _law(fit: LawPosterior, coef: Floats, inputs: list[Node]) -> Node:
    values = dict(zip([*fit.law.names, *fit.law.inputs], [*map(node, coef), *inputs], strict=True))
    return fit.law.tree.filled(values)


def _power(x: Node, k: int) -> Node | None:
    return None if not k else x if k == 1 else apply("^", x, k)


def _sum(terms: Any) -> Node:
    """Each coefficient is written out, even one of 0 or 1."""
    return Node("sum", tuple(node(c) if f is None else Node("*", (node(c), f)) for c, f in terms))


def _pieces(fit: CurvePosterior, basis: SplineBasis, x: Node) -> list[tuple[float, Node | None]]:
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


def _in_runs(tree: Node) -> Node:
    """Cut up a long sum."""
    return total(tree.args) if tree.op == "sum" else tree


def _indicator(column: Symbol, code: int) -> Node:
    """Return a level's indicator. A new level counts as an even blend of all the levels."""
    size = len(column.variable.labels)
    return below(column.value, 0.5, 1 / size, below(apply("abs", column.value - (code + 1)), 0.5))


def linked(eta: MeanPredictor, mean: Node, variance: Node) -> Written:
    if (link := eta.link) == IDENTITY:
        return Written(mean, variance, node(0))
    mean = clip(mean, *eta.limits)
    odds, spread = (mean / (1 - mean), mean * (1 - mean)) if link == LOGIT else (mean, mean)
    return Written(apply("log", odds), variance / spread / spread, node(0))


def _variance(state: CurveState, mean: Node, features: list[Node], x: Symbols) -> Node:
    """Return the mean's variance. That of a spline or a law with rivals is tabulated."""
    fit, basis = state.posterior, state.posterior.basis
    if isinstance(basis, SplineBasis) or fit.rivals:
        return _tabulated_variance(state, features[0], 0)
    if isinstance(fit, LawPosterior):
        return _of_law(fit, mean, features)
    if basis.size > _MOST_FEATURES:
        raise InputError(
            f"The model has {basis.size:,} coefficients, and an export holds {_MOST_FEATURES}. "
            "Use `formula` for its mean, or fit fewer."
        )
    args = tuple(labelled(column * 1, "feature") for column in basis.columns(features))
    parts = [Node("quadratic", args, Lookup("error", fit.variance * fit.root @ fit.root.T))]
    variables, slopes = state.features.schema.variables, fit.coef[basis.intercept :]
    for v in variables:
        if v.labels:
            new = state.features.expand({k.name: np.array([-1.0 * (k is v)]) for k in variables})
            parts.append(x[v.name].unknown * np.sum(state.features.unseen_variance(new, slopes)))
    return total(parts)


def _tabulated_variance(state: CurveState, x: Node, side: int) -> Node:
    grid, _, *variances = sampled(state, 1000.0)
    name, sds = ("error", "error above")[side], np.sqrt(variances[side])
    sd = tabulated(name, grid, sds, table_scale(sds))(x)
    return sd * sd


@np.errstate(all="ignore")
def _of_law(fit: LawPosterior, mean: Node, inputs: list[Node]) -> Node:
    """Take the slopes by differences, and widen the band to the ends of the profiles."""

    def square(coef: Floats, unit: float) -> Node:
        apart = clip((_law(fit, coef, inputs) - mean) / unit, -1e150, 1e150)
        return apart * apart

    moves = zip(fit.coef_root.T, small_steps(fit.coef, fit.coef_root), strict=True)
    variance = total(square(fit.coef + step * move, step) for move, step in moves)
    for edge in fit.edges:
        variance = apply("max", variance, square(edge, student.critical_value(PROFILED, fit.dof)))
    return variance


@np.errstate(all="ignore")
def small_steps(coef: Floats, root: Floats) -> Floats:
    """Return the share of each column of `root` by which to move the coefficients, for a slope."""
    sizes = np.nan_to_num(np.abs(coef[:, None] / root), nan=np.inf, posinf=np.inf)
    return np.asarray((_STEP * sizes.min(axis=0)).clip(1e-9, 1e-2))


def table_scale(sizes: Floats) -> Floats:
    """Return the scale that makes `tabulated` match these sizes to one part in 10,000."""
    return np.asarray(100 * (sizes + sizes[sizes > 0].min(initial=1)))


@np.errstate(all="ignore")
def sampled(state: CurveState, past: float) -> Floats:
    """Return x, the mean and its two `sides`: over the data, and `past` their ranges each way."""
    (low, high), seen = state.ranges[:, 0], np.unique(state.sample.x[state.features.names[0]])
    beyond = (high - low) * np.geomspace(2e-3, past, 120)
    between = np.interp(np.linspace(0, len(seen) - 1, 200), range(len(seen)), seen)
    small: Any = np.geomspace(seen[seen > 0][0] / 1e3, high, 300) if 0 <= low < high / 20 else []
    grid = np.r_[low - beyond, np.linspace(low, high, 300), high + beyond, between, small]
    grid = np.unique(np.r_[grid, np.clip(0, grid.min(), grid.max())])
    grid = grid[np.diff(grid, prepend=-np.inf) > 1e-9 * np.abs(grid)]
    table = np.vstack([grid, *state.posterior.sides([grid])])
    return table[:, np.all(np.abs(table) < 1e290, axis=0)]
