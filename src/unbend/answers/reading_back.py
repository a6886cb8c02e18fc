"""One input of any model, read back from a response and the other inputs."""

from typing import Any, NamedTuple

import numpy as np

from unbend.arguments import tails
from unbend.arrays import Encoded, Floats
from unbend.errors import InputError, counted, listed, no_such, warn
from unbend.fitting.model import FittedModel
from unbend.tables.applying import watched
from unbend.tables.sources import open_table
from unbend.tables.variable import Variable

_PAST = 0.25  # of the column's range: how far past its data an interval is followed
_COARSE, _FINE = 161, 17  # places at which to look, and then within a cell that has a crossing
_READINGS = 128  # at a time


class ReadBack(NamedTuple):
    variable: Variable
    readings: Floats
    ends: Floats  # the estimates, and the lower and upper ends, by readings
    notes: list[str]
    warnings: list[str]


_NOTES = {
    "beyond": "reached by no value of {0} in or near the data, so there is no estimate.",
    "extrapolated": "matched by a value of {0} outside the data, so trust it less.",
    "ambiguous": "matched by separate values of {0}. The estimate is the one nearest the middle of "
    "the data, and the interval holds them all.",
    "unbounded": "matched by an unbounded interval: {0} has too little effect there.",
}


def read_back(model: FittedModel, given_y: Any, column: Any, given: Any, level: float) -> ReadBack:
    """The interval holds every value at which the reading is inside the prediction's interval."""
    schema, shares = model.schema, np.r_[0.5, tails(level)]
    variables = {v.name: v for v in schema.variables}
    if (variable := variables.get(str(column))) is None:
        raise InputError(no_such("predictor", str(column), variables))
    if variable.kind == "level":
        raise InputError(
            f"{variable.name!r} holds levels, so there is no scale to read. Use `profile`."
        )
    if schema.target.labels:
        raise InputError(
            f"The target {schema.target.name!r} holds classes, which are no readings. For the "
            "setting that gives a chance, use `optimize` with that chance as the goal."
        )
    y = Variable("y", "number").read(given_y)
    x = _others(model, variable, given)
    if (count := max(map(len, [y, *x.values()]))) > 1 and {len(y), *map(len, x.values())} - {
        1,
        count,
    }:
        raise InputError(
            "`given` and `y` differ in length. Give a row for each of the "
            f"{counted(len(y), 'reading')}, or one for all."
        )
    y, x = np.broadcast_to(y, count), {name: np.broadcast_to(v, count) for name, v in x.items()}
    parts = [slice(k, k + _READINGS) for k in range(0, count, _READINGS)]
    found = np.hstack(
        [
            np.zeros((4, 0)),
            *(_some(model, variable, y[k], {n: x[n][k] for n in x}, shares) for k in parts),
        ]
    )
    estimate, lower, upper, crossings = found
    applies = {
        "beyond": np.isnan(estimate) & ~np.isnan(y),
        "extrapolated": variable.outside(estimate),
        "ambiguous": crossings > 1,
        "unbounded": np.isinf([lower, upper]).any(axis=0) & ~np.isnan(estimate),
    }
    warnings = [
        f"The reading {y[rows][0]:g}{f' (and {rows.sum() - 1:,} more)' if rows.sum() > 1 else ''} "
        "is " + _NOTES[note].format(repr(variable.name))
        for note, rows in applies.items()
        if rows.any()
    ]
    warn(warnings)
    notes = [" ".join(note for note in applies if applies[note][k]) for k in range(count)]
    return ReadBack(variable, y, found[:3], notes, warnings)


def _others(model: FittedModel, variable: Variable, given: Any) -> Encoded:
    schema = model.schema.without([variable.name])
    if given is None and schema.variables:
        names = listed(v.name for v in schema.variables)
        raise InputError(f"The reading depends on {names} too. Give their values in `given`.")
    source = schema.source(open_table({variable.name: [0.0]}) if given is None else given)
    chunks = [*watched(source, schema.variables, schema.encode, lambda x, chunk: x)]
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


@np.errstate(all="ignore")
def _some(model: FittedModel, variable: Variable, y: Floats, x: Encoded, shares: Floats) -> Floats:
    def gaps(rows: Any, places: Floats) -> Floats:
        """Return the median and the interval's ends less the reading, by rows by places."""
        at = {name: values[rows].repeat(places.shape[1]) for name, values in x.items()}
        predicted = model.predictive(
            at | model.schema.index.implied({variable.name: places.ravel()})
        )
        return np.asarray(predicted.quantiles(shares).T.reshape(3, *places.shape) - y[rows, None])

    grid, each = _grid(variable), np.arange(len(y))
    coarse = gaps(each, np.tile(grid, (len(y), 1)))
    side, row, cell = np.nonzero((coarse[..., :-1] > 0) != (coarse[..., 1:] > 0))
    places = grid[cell, None] + np.diff(grid)[cell, None] * np.linspace(0, 1, _FINE)
    fine, n = gaps(row, places)[side, np.arange(len(row))], np.arange(len(row))
    k = np.argmax((fine[:, :-1] > 0) != (fine[:, 1:] > 0), axis=1)
    share = fine[n, k] / (fine[n, k] - fine[n, k + 1])
    crossings = places[n, k] + share * (places[n, k + 1] - places[n, k])
    holds, found = (coarse[1] <= 0) & (coarse[2] >= 0), np.full((4, len(y)), np.nan)
    middle = (variable.low + variable.high) / 2
    for j in each[~np.isnan(y)]:
        ends = crossings[(row == j) & ~np.isnan(crossings)]
        roots = crossings[(row == j) & (side == 0) & ~np.isnan(crossings)]
        if (inside := roots[~variable.outside(roots)]).size:  # the data's own range comes first
            roots = inside
        ends = np.r_[ends, np.array([-np.inf, np.inf])[holds[j, [0, -1]]]]
        if len(roots):
            found[0, j], found[3, j] = roots[np.abs(roots - middle).argmin()], len(roots)
        if len(ends):
            found[1:3, j] = ends.min(), ends.max()
        elif not np.isnan(gap := np.abs(coarse[0, j])).any() and gap[[0, -1]].min() <= gap.min():
            # The reading is past all that the model predicts, so the column is past that end too.
            found[1:3, j] = (-np.inf, variable.low) if gap[0] < gap[-1] else (variable.high, np.inf)
    return found


def _grid(variable: Variable) -> Floats:
    low, high, past = (
        variable.low,
        variable.high,
        _PAST * (variable.high - variable.low) * (not variable.periodic),
    )
    grid = np.linspace(low - past, high + past, _COARSE)
    if 0 < 20 * low < high:  # a long positive column changes most near its low end
        return np.union1d(grid[grid > low], np.geomspace(low / 4, high, _COARSE // 2))
    return grid
