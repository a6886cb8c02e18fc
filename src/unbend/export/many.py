"""Many curves as a program. Each row looks up its own curve's coefficients."""

from collections.abc import Mapping

import numpy as np

from unbend.arguments import tails
from unbend.arrays import Floats
from unbend.bases.building import Cells, clip, labelled, total
from unbend.bases.expression import Node, node
from unbend.errors import InputError
from unbend.export import curves, likelihoods
from unbend.export.likelihoods import Export
from unbend.export.program import Program
from unbend.fitting.many.applying import as_one
from unbend.fitting.many.member import roots
from unbend.fitting.many.predictor import ManyPredictor
from unbend.fitting.many.state import Many
from unbend.tables.symbols import Symbol, Symbols
from unbend.tables.variable import Variable


def program(eta: ManyPredictor, level: float, outside: bool) -> Program:
    request = eta.posterior.fit.request
    if (by := request.by) and request.groups:
        raise InputError(
            "An export cannot hold both `by` and `groups`. Export one level's typical curve, as in "
            f"curve[{by.labels[0]!r}].export(...)."
        )
    return of_one_label(eta, level, outside, {})


def label(fit: Many) -> Variable:
    """Return the column that tells a row's curve."""
    column = fit.request.by or fit.request.groups
    assert column
    return column


@np.errstate(all="ignore")
def of_one_label(
    eta: ManyPredictor, level: float, outside: bool, chances: Mapping[str, float]
) -> Program:
    """With both `by` and `groups`, every row is of a new subject."""
    tails(level)
    fit, (points, covariance, noise) = eta.posterior.fit, eta.units
    state, law, by, column = as_one(fit), fit.law, fit.request.by, label(fit)
    x = Symbols((v.name, Symbol.of(v)) for v in state.schema.variables)
    names, faults = [*x], total(symbol.missing for symbol in x.values())
    inputs = [curves.off_zero(x[name].value, state.ranges[:, k])[0] for k, name in enumerate(names)]
    x[column.name] = curve = Symbol.of(column)
    # The first entry is for a label never met. A level that has no curve takes any other's numbers.
    has_curve = np.r_[not by, np.isin(np.arange(fit.n_curves), fit.fitted)]
    units = np.where(has_curve, np.r_[len(noise) - 1, np.arange(fit.n_curves)], fit.fitted[0])
    if by and fit.request.groups:  # the last units are each level's new subject
        has_curve = np.arange(len(by.labels) + 1) > 0
        units = np.arange(len(noise) - len(has_curve), len(noise))

    def looked_up(name: str, values: Floats) -> Node:
        assert curve.levels
        is_constant = np.all(values == values[0])
        return node(values[0]) if is_constant else Cells(curve.levels, name, values)(curve.value)

    def law_at(coef: list[Node]) -> Node:
        return law.tree.filled(dict(zip([*law.names, *law.inputs], [*coef, *inputs], strict=True)))

    values, root = (
        fit.coordinates.coef(points[:, units]),
        np.zeros((len(law.names), len(points), len(units))),
    )
    root[law.free] = fit.coordinates.slopes(points[:, units])[:, None] * roots(
        covariance[..., units].T
    ).transpose(1, 2, 0)
    coef, steps = [*map(looked_up, law.names, values)], curves.small_steps(values, root)
    mean, squares = labelled(law_at(coef), "mean"), []
    for k, step in enumerate(steps):
        moves = (
            looked_up(f"{name}: move {k + 1}", step * move)
            for name, move in zip(law.names, root[:, k], strict=True)
        )
        moved = law_at([at + move for at, move in zip(coef, moves, strict=True)])
        apart = clip((moved - mean) / looked_up(f"size of move {k + 1}", step), -1e150, 1e150)
        squares.append(apart * apart)
    forecast = curves.linked(eta, mean, total(squares))._replace(
        noise=looked_up("noise", noise[units])
    )
    export = Export(
        eta.model, curves.with_sizes(state, x), lambda part, x: forecast, level, chances
    )
    trees, lacks = (
        likelihoods.columns(fit.family, export),
        looked_up("has no curve", 1.0 - has_curve),
    )
    faults = faults + lacks + likelihoods.too_far(trees, *state.ranges[:, -1])
    if outside:
        trees["outside"] = x.outside(names, lacks)
    notes = [
        f"A fit of {fit.n_curves:,} curves to {len(fit.rows):,} rows, from unbend. Its intervals "
        f"hold {level:.4g} of the probability. A row with a missing value or no curve "
        "gets no prediction."
    ]
    needed = [*names, by.name] if by else names
    reading = Program.reading(
        fit.features.target, export.x, fit.features.schema.learned, needed, notes
    )
    return reading.computing(trees, faults)
