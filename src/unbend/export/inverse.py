"""A calibration's way back from readings to x, as a program."""

import numpy as np

from unbend.answers.detection import Limits, is_calibration
from unbend.bases.building import BLANK, Cells, Lookup, below, tabulated
from unbend.bases.expression import Node, apply
from unbend.bases.polynomial import Polynomial
from unbend.driver.nonlinear import Tangent
from unbend.export.curves import sampled, table_scale, with_sizes
from unbend.export.likelihoods import noise_ratio
from unbend.export.program import Program
from unbend.fitting.curves.state import CurveState
from unbend.likelihoods.gaussian import Gaussian
from unbend.solve import student
from unbend.tables.symbols import Symbol, Symbols
from unbend.tables.variable import Variable

_TURNS = 6  # toward each end of a reading's interval
_NOTES = [" ", "extrapolated", "below-detection", "beyond"]


def inverse(state: CurveState, level: float) -> Program | None:
    """Return None unless the curve goes one way over its data.

    Each end of the interval solves mean(x) = y ± t √(variance(x) + noise), by iteration.
    """
    (column, *_), fit, family = state.schema.variables, state.posterior, state.family
    low, high = column.low, column.high
    numeric = state.has_one_input and column.kind == "number"
    if not (numeric and isinstance(family, Gaussian) and low < high):
        return None
    line = isinstance(fit.basis, Polynomial) and fit.basis.degree == 1 and not fit.rivals
    grid, mean, *variances = sampled(state, 1000.0 if line else 0.5)
    inside = np.flatnonzero((low <= grid) & (grid <= high))
    way = np.sign(mean[inside[-1]] - mean[inside[0]])
    turns = np.flatnonzero(way * np.diff(mean) < -1e-12 * np.ptp(mean[inside]))
    if not way or np.any((inside[0] <= turns) & (turns < inside[-1])):
        return None
    first = turns[turns < inside[0]].max(initial=-1) + 1
    kept = np.arange(first, turns[turns > inside[0]].min(initial=len(grid) - 1) + 1)
    rising = np.maximum.accumulate(way * mean[kept])
    kept = kept[np.diff(rising, prepend=-np.inf) > 1e-11 * np.ptp(mean[inside])]
    grid, rising = grid[kept], way * mean[kept]
    x_at = tabulated("x by reading", rising, grid, 100 * np.gradient(grid))

    target = state.features.target
    count = "replicates_" if target == "replicates" else "replicates"
    x = Symbols((name, Symbol.of(Variable(name, "number"))) for name in (target, count))
    y, reach = way * x[target].value, student.critical_value(level, fit.dof)
    repeats = below(x[count].value, 1, 1, x[count].value)
    x = with_sizes(state, x)
    noise = fit.variance * noise_ratio(family, x[target].value, x) / repeats
    calibration = is_calibration(state)
    onward = line or (calibration and isinstance(fit.basis, Tangent))
    trees, edges = {"estimate": x_at(y)}, list[Node]()
    for name, side in [("lower", -1), ("upper", 1)]:
        edge, variance = y, variances[int(side * way < 0)][kept]
        variance_at = tabulated(
            f"variance by reading, {name}", rising, variance, table_scale(variance)
        )
        for _ in range(_TURNS):
            edge = y + side * reach * apply("sqrt", variance_at(edge) + noise)
        stops = side < 0 and not grid[0]  # where the law does
        past = below(edge, rising[0]) if side < 0 else below(rising[-1], edge)
        trees[name] = x_at(edge) if stops else below(0, past, BLANK, x_at(edge))
        edges.append(edge)
    estimate = trees["estimate"]
    slack = 1e-9 * (high - low)  # for rounding
    astray = below(estimate, low - slack) + below(high + slack, estimate)
    beyond = below(y, rising[0]) + below(rising[-1], y)
    if not onward:  # a root past the data counts only if its interval reaches them
        beyond = beyond + below(x_at(edges[1]), low) + below(high, x_at(edges[0]))
    note = below(0, astray)
    if calibration:
        limit = Limits(state, level, 1).solved()["detection"]
        note = below(estimate, np.nan_to_num(limit), 2, note)
    none = beyond + x[target].missing
    apart = x[target].missing + below(edges[1], rising[0]) + below(rising[-1], edges[0])
    apart = apart if isinstance(fit.basis, Tangent) else none
    for name, faults in [("estimate", none), ("lower", apart), ("upper", apart)]:
        trees[name] = below(0, faults, BLANK, trees[name])
    notes = Cells(Lookup("notes", range(len(_NOTES))), "note", _NOTES)
    trees["note"] = notes(below(0, none, 3, note))
    remarks = [
        "The second sheet turns readings back into x. A reading may be the mean of several "
        "replicates; if that cell is empty it is one. An empty limit is unbounded. The detection "
        "limit is that for one reading."
    ]
    learned = state.features.schema.learned
    return Program.reading(column.name, x, learned, [target], remarks).computing(trees)
