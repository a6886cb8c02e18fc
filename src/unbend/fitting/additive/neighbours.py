"""Rows that are alike though nobody said so: along a date, in their order, or as repeats."""

import numpy as np
from scipy.special import chdtrc

from unbend.arrays import Encoded, Floats
from unbend.driver.family import Family
from unbend.driver.irls import Fit
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import Regression
from unbend.fitting.checks.holdout import HeldOut
from unbend.frames.copies import keys
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.solve import serial
from unbend.tables import calendar
from unbend.tables.marks import BOUND
from unbend.tables.ordering import spread_evenly
from unbend.tables.variable import Variable
from unbend.terms.coordinates import Coordinates
from unbend.terms.term import Effect

_ROWS_A_KNOT = 15  # with more, a curve leaves enough of a drift in the errors to show
_SEARCHED, _TRIED, _NEAREST = 4000, 600, 6  # rows: these keep the look for a remainder quick
_FEATURES = 30  # added knots, which a few steps or peaks may take
_SHAPES = 6  # χ² that a useless curve seldom passes
# In standard errors. A false alarm only widens some bands a little, but a time changes the model.
_SUSPECT, _PLAIN, _CHANCE = 2.0, 3.5, 2e-4


def drifting_date(frame: ModelFrame, fit: Fit[Family, Regression]) -> Variable | None:
    """Return a plain column of dates along which the errors clearly drift or repeat."""
    options, solution = frame.options, fit.solutions[fit.likelihood.parts[0]]
    taken = {*options.linear, *options.monotone, *options.periodic, *options.named}
    for v in frame.encode.variables if frame.index.time is None else ():
        if v.kind != "date" or v.has_missing or v.name in taken:
            continue
        # A curve with knots all along the column has taken up the drift, and left none to see.
        knots = sum(len(getattr(t, "added", ())) for t in solution.design.terms if t.name == v.name)
        rows = _in_order(frame, solution.sample.rows, v)
        if knots > max(len(rows) / _ROWS_A_KNOT, _FEATURES):
            return v
        # Its own curve takes up the slower part of a drift, but leaves neighbours alike.
        part = fit.likelihood.parts[0]
        (errors, _, x), (whole, *_) = (_errors(fit, part, rows, along) for along in ([], [v.name]))
        products = errors[1:] * errors[:-1]
        if serial.persistence(whole) > _PLAIN and products.sum() > _SUSPECT * np.linalg.norm(
            products
        ):
            return v
        if any(_repeats(cycle, x[v.name], errors) for cycle in calendar.cycles(v).values()):
            return v
    return None


def _repeats(cycle: calendar.Cycle, days: Floats, errors: Floats) -> bool:
    """Whether the errors plainly differ between the hours, the weekdays or the months."""
    if not (errors.any() and calendar.shows(cycle, days)):
        return False
    parts, errors = cycle.part(days).astype(np.int64), errors / errors.std()
    sums, squares = np.bincount(parts, errors), np.bincount(parts, errors**2)
    explained, dof = np.sum(sums**2 / squares.clip(1e-300)), np.count_nonzero(squares)
    return bool(chdtrc(dof, explained) < _CHANCE and explained > len(errors) / 100)


def inflations(frame: ModelFrame, fit: Fit[Family, Regression], part: str) -> Floats | None:
    """Return how many times each term's variance is raised by alike neighbours, if there are any.

    A large table's sample has no close neighbours, so its first rows are tried too.
    """
    if not (eta := fit.eta[part]).design.independent:
        return None
    dates = [v for v in frame.encode.variables if v.kind == "date"]
    stride = frame.survey.n_rows / len(frame.sample)
    views = [(_in_order(frame, frame.sample, date), stride) for date in [None, *dates]]
    if stride > 1:
        views.append((_in_order(frame, frame.rows_of(frame.source.head()), None), 1.0))
    factors = []
    for rows, step in views:
        along = [v.name for v in frame.encode.variables if _is_sorted(v, rows)]
        errors, roots, x = _errors(fit, part, rows, along)
        if serial.persistence(errors) > (_SUSPECT if step == 1 else _PLAIN):
            plain = _errors(fit, part, rows, [])[0]
            raised = (
                _inflation(e, x, plain if e.term.name in along else errors, roots)
                for e in eta.effects
            )
            factors.append([1 + step * (factor - 1) for factor in raised])
    return np.max(factors, axis=0) if factors else None


def _inflation(effect: Effect, x: Encoded, errors: Floats, roots: Floats) -> float:
    """A term that is not real has taken its shape from the errors, so they are given it back."""
    values = roots * effect(x)
    of_term = serial.autocorrelations(values)
    least = serial.inflation(serial.autocorrelations(errors), of_term)
    chance = _SHAPES * least / len(errors) * errors.var()  # the most that it may have taken
    errors = errors + values * np.sqrt(min(chance / (values.var() or 1), 1))
    return float(serial.inflation(serial.autocorrelations(errors), of_term))


def _is_sorted(column: Variable, rows: Rows) -> bool:
    x = rows.x[column.name]
    return not column.labels and serial.is_sorted(x) and len(np.unique(x)) > _FEATURES


def _in_order(frame: ModelFrame, rows: Rows, date: Variable | None) -> Rows:
    """Return the rows by a date or by their numbers, with each run of copies once.

    There are none if they were sorted by the target, which makes their errors rise.
    """
    if date is None:
        rows = rows.take(np.argsort(rows.numbers, kind="stable"))
        is_sorted = serial.is_sorted(rows.y, levels=bool(frame.target.labels))
        if is_sorted or (BOUND in rows.x and serial.is_sorted(rows.x[BOUND], levels=True)):
            return rows.take(slice(0))
    else:
        series = [rows.x[frame.index.groups.name]] if frame.index.groups else []
        rows = rows.take(np.lexsort([spread_evenly(rows.numbers), rows.x[date.name], *series]))
    key = keys(rows)
    return rows.take(np.r_[True, (key[1:] != key[:-1]) | (rows.y[1:] != rows.y[:-1])][: len(rows)])


def _errors(
    fit: Fit[Family, Regression], part: str, rows: Rows, along: list[str]
) -> tuple[Floats, Floats, Encoded]:
    """Return the scaled errors, which are 0 for an exact fit; their weights' roots; and their x.

    They take back the wiggles of the curves `along` the rows, which may be a drift's.
    """
    if not len(rows):
        return np.zeros(0), np.zeros(0), rows.x
    working = fit.likelihood.working(part, rows, fit.eta)
    left, roots = working.z - fit.eta[part](working.rows.x), np.sqrt(working.precision)
    noisy = len(left) and left.var() > serial.EXACT * working.z.var()
    for effect in (e for e in fit.eta[part].effects if e.term.name in along and noisy):
        values, place = effect(working.rows.x), np.linspace(0, 1, len(left))
        values -= np.polyval(np.polyfit(place, values, 1), place)
        # Wiggles that are far larger than the noise are no chance, and little of them is added.
        left = left + values / max(np.var(values * roots) / np.var(left * roots), 1)
    return left * roots * noisy, roots, working.rows.x


def replicates(frame: ModelFrame, eta: LinearPredictor) -> list[str]:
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
    """Each group has its own series, and in time order, neighbours are of two groups."""
    if not (frame.index.groups and solution.design.drift):
        return []
    errors = (solution.sample.z - solution.fitted) * np.sqrt(solution.sample.precision)
    order = np.lexsort(
        [
            spread_evenly(solution.sample.rows.numbers),
            solution.design.drift.of_rows(solution.sample.rows.x)[1],
        ]
    )
    if not serial.likeness(errors[order]):
        return []
    name = frame.index.groups.name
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
