"""Warnings of rows that are alike in a way that the model does not allow for."""

import numpy as np

from unbend.arrays import Ints
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import Regression
from unbend.fitting.checks.holdout import HeldOut
from unbend.frames.copies import keys
from unbend.frames.frame import ModelFrame
from unbend.solve import serial
from unbend.tables.marks import BOUND
from unbend.terms.coordinates import Coordinates
from unbend.terms.design import Design
from unbend.terms.spline import SplineTerm

_REMEDY = "If they follow each other in time, give `time`. If they come in batches, give `groups`."
_ROWS_A_KNOT = 15  # with more, a curve leaves enough of a drift in the errors to show
_SEARCHED, _TRIED, _NEAREST = 4000, 600, 6  # rows: these keep the look for a remainder quick
_FEATURES = 30  # added knots, which a few steps or peaks may take


def warnings(
    frame: ModelFrame, eta: LinearPredictor, held: HeldOut, head: HeldOut | None, discrete: bool
) -> list[str]:
    return _in_order(frame, eta.design, held, head, discrete) or _replicates(frame, eta)


def _in_order(
    frame: ModelFrame, design: Design, held: HeldOut, head: HeldOut | None, discrete: bool
) -> list[str]:
    """Warn of errors that follow each other in the order of the rows, or of a column of dates.

    A large table's sample has no close neighbours, so its first rows, `head`, are tried too.
    """
    if np.mean((held.y - held.median) ** 2) < serial.EXACT * held.y.var():
        return []
    outcome = frame.sample.x.get(BOUND, frame.sample.y)
    if serial.is_sorted(outcome, levels=bool(frame.target.labels) or BOUND in frame.sample.x):
        return []

    def likeness(rows: HeldOut, order: Ints | slice) -> float:
        plain = discrete and not np.isnan(rows.squares).any()
        errors = rows.y - rows.mean if plain else rows.errors.clip(-4, 4)
        return serial.of_errors(errors[order], rows.y[order])

    # A weighted row may stand in every fold, and a run of copies in several. Each counts once.
    sample = frame.sample.take(np.argsort(frame.sample.numbers, kind="stable"))
    key = keys(sample)
    new = np.r_[True, (key[1:] != key[:-1]) | (sample.y[1:] != sample.y[:-1])]
    once = np.unique(held.numbers, return_index=True)[1][new]
    if correlation := max(likeness(held, once), likeness(head, slice(None)) if head else 0):
        return serial.warning(correlation, _REMEDY)
    for v in frame.variables:
        if v.kind == "date" and (
            correlation := likeness(held, once[np.argsort(sample.x[v.name][new])])
        ):
            return serial.warning(correlation, f"Give time={v.name!r}.", f", by {v.name!r},")
    # A curve with knots all along a column takes up a drift there, and leaves no likeness to see.
    return [
        f"Neighbouring rows, by {term.name!r}, are so alike that its curve follows them almost one "
        "by one. If that is noise that drifts, the checks do not hold for the future: give "
        f"time={term.name!r}."
        for term in design.terms
        if isinstance(term, SplineTerm)
        and len(term.added) > max(len(once) / _ROWS_A_KNOT, _FEATURES)
    ]


def _replicates(frame: ModelFrame, eta: LinearPredictor) -> list[str]:
    """Warn of repeats that share an error. Each vouches for the others, so the fit follows all.

    Where the columns take a few set values, new rows are repeats too, and that is no fault.
    """
    rows, edf = frame.sample, frame.survey.mass - eta.dof
    if rows.copies is not None or edf < _FEATURES:
        return []
    count = len(np.unique(keys(rows)))
    varied = (len(np.unique(rows.x[v.name])) for v in frame.variables if not v.labels)
    if count >= min(len(rows) / 1.5, 2.5 * edf) or max(varied, default=0) <= count / 2:
        return []
    return [
        f"The table has only {count:,} different rows of predictors, and the model follows them "
        "almost one by one. If the repeats of a row share an error, as readings of one sample do, "
        "the checks and intervals do not hold for a new one: give the sample as `groups`."
    ]


def shared_shocks(frame: ModelFrame, solution: Regression) -> list[str]:
    """Each group has its own series. The sample is by time, so neighbours are of two groups."""
    if not (frame.index.groups and solution.design.drift):
        return []
    errors = (solution.sample.z - solution.fitted) * np.sqrt(solution.sample.precision)
    if not serial.likeness(errors):
        return []
    name = frame.index.column
    return [
        f"At any one time the groups of {name!r} have errors that are alike, and the model takes "
        "their series to be independent. So a column that varies only with time looks surer than "
        f"it is. To give them one drift, leave `groups` out, and name {name!r} in `categorical`."
    ]


def are_alike(frame: ModelFrame, eta: LinearPredictor, held: HeldOut) -> bool:
    """Return whether rows that are near in their columns have held-out errors that are alike.

    Copies of a row, and rows of its own group or stretch of time, are not its neighbours.
    """
    first = np.unique(held.numbers, return_index=True)[1]
    first = first[:: len(first) // _SEARCHED + 1]
    if len(first) < 10 * _NEAREST or len(eta.design.fixed) < 3:
        return False
    order = np.argsort(frame.sample.numbers)
    x = frame.sample.take(
        order[np.searchsorted(frame.sample.numbers[order], held.numbers[first])]
    ).x
    points = Coordinates.of(eta.fixed_effects, x)(x).astype(np.float32)
    errors, units = held.errors[first].clip(-3, 3), held.units[first]
    some, squares = slice(None, None, len(first) // _TRIED + 1), np.sum(points**2, axis=1)
    apart = squares[some, None] + squares - 2 * points[some] @ points.T
    apart[(apart < 1e-4) | (units[some, None] == units)] = np.inf
    nearest = np.argpartition(apart, _NEAREST, axis=1)[:, :_NEAREST]
    near = (errors[nearest] - errors.mean()) * np.isfinite(np.take_along_axis(apart, nearest, 1))
    products = (errors[some] - errors.mean()) * near.mean(axis=1)
    # Each two neighbours may count twice, so the bar of four standard errors is raised by √2.
    return bool(products.sum() > 4 * np.sqrt(2 * products @ products))
