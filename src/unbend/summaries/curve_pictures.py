"""The pictures of a curve or a linear model, and the page of readings taken back to x."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from unbend.answers.inversion import Unknowns
from unbend.arrays import Encoded, Floats
from unbend.display import page
from unbend.display.page import LEVEL, Band, Layer, Line, Page, Panel, Points, Rule, Section, Table
from unbend.driver.conjugate.statistics import Statistics
from unbend.errors import counted
from unbend.fitting.curves.prediction import band_moments, of_curve
from unbend.fitting.curves.state import CurveState
from unbend.likelihoods.binary import Binary, trials
from unbend.likelihoods.gaussian import Gaussian
from unbend.predictive.student import Predictive
from unbend.summaries import landmarks, readings
from unbend.summaries.numbers import percent
from unbend.summaries.targets import event
from unbend.tables.marks import BOUND

_MOST_DRAWN = 20  # readings; more lines would hide the curve
_LINES = 4  # in the picture of a law with several columns
_POINTS = 300  # which look smooth
_UNSEEN = 0.02  # of a curve's rise: a smaller gap does not show
_APART = 0.025  # of an axis: the room that a mark's name takes


def panels(state: CurveState) -> list[Panel]:
    if not state.is_curve:
        return _of_plane(state)
    if not state.has_one_input:
        return [*_of_several(state), _residuals(state, state.eta.mean(state.sample.x), "predicted")]
    low, high = state.ranges[:, 0] if state.n_rows else (0.0, 0.0)
    if isinstance(state.learned, Statistics) and state.n_rows:  # its span follows drifting rows
        low, high = (float(end[0]) for end in state.learned.span())
    x, room = state.schema.variables[0], (high - low) / 30 or 1.0  # a margin for the end points
    start = low if state.law else low - room  # a law may have a pole just outside its data
    at = landmarks.limits(state, LEVEL) if landmarks.rises_from_blank(state) else {}
    limits, ends = landmarks.limit_marks(at), (start, high + room)
    floor, marks = _floor(state, limits), [mark for mark, _ in landmarks.halfway(state) if mark]
    title = f"The curve, with its {percent()} bands"
    drawn = _marked(state, title, ends, floor, LEVEL, marks, limits)
    if state.n_rows and state.sample.are_real:
        across = x.decode(placed(state.sample.x[x.name], floor))
        drawn.insert(1, _residuals(state, across, x.name, floor > 0))
    if state.settings.choose_degree and not state.law:
        chances = state.posterior.degree_probabilities
        bars = page.Bars(np.arange(len(chances)), chances)
        drawn.append(
            Panel("How probable each degree is", "degree (highest power)", "probability", [bars])
        )
    return drawn


def log_floor(values: Floats, curves: Callable[[Floats], Floats]) -> float:
    """Return the start of a log axis, where any 0 is drawn, or else 0 for an even axis.

    A log axis has no 0, so it must start where the `curves` are still at their height for 0.
    """
    x = np.unique(values)
    positive = x[x > 0]
    if len(positive) < 4 or x[0] < 0 or positive[-1] < 20 * positive[0]:
        return 0.0
    steps, factors = np.diff(positive / positive[-1]), np.diff(np.log(positive))
    if (unevenness := factors.std() / factors.mean()) >= steps.std() / steps.mean():
        return 0.0
    if x[0]:
        return float(positive[0] / 1.1)
    # Times of sampling also thin out, but less regularly than dilutions, and they crowd less.
    is_crowded = np.median(positive) < positive[-1] / 20
    if not is_crowded and unevenness > 0.3:
        return 0.0
    floors = positive[0] / 5.0 ** np.arange(1, 4 if is_crowded else 2)
    heights = np.atleast_2d(curves(np.r_[0, floors, positive[:: -(-len(positive) // 20)]]))
    gaps = np.abs(heights[:, 1 : len(floors) + 1] - heights[:, :1])
    misses = (gaps > _UNSEEN * np.ptp(heights, axis=1)[:, None]).mean(axis=0) > 0.5
    return float(next(iter(floors[~misses]), floors[-1] if is_crowded else 0))


def _floor(state: CurveState, marks: Sequence[Rule]) -> float:
    """Return `log_floor` for a curve. An axis with a blank on it reaches down past the marks."""
    values = state.sample.x[name := state.schema.variables[0].name]
    floor = log_floor(values, lambda x: state.eta.mean({name: x}))
    return min([floor, *(mark.x / 2 for mark in marks)]) if floor and not values.min() else floor


def placed(x: Floats, floor: float) -> Floats:
    return np.maximum(x, floor) if floor else x


def grid(low: float, high: float, floor: float, size: int = _POINTS) -> Floats:
    return np.geomspace(floor, high, size) if floor else np.linspace(low, high, size)


def _marked(
    state: CurveState,
    title: str,
    ends: tuple[float, float],
    floor: float,
    level: float,
    marks: Sequence[Layer],
    limits: Sequence[Rule],
) -> list[Panel]:
    """Draw the curve with its marks. Limits that would crowd there get a picture of their own."""
    low, high = floor or ends[0], ends[1]
    shown = [k for k in marks if not isinstance(k, Rule) or low <= k.x <= high]
    places = np.array([low, *(mark.x for mark in limits), high])
    gaps = np.diff(np.log(places) if floor else places)
    if not limits or (gaps[0] >= 0 and gaps[1:].min() > _APART * gaps.sum()):
        return [_curve(state, title, ends, floor, level, [*shown, *limits])]
    shown += [mark for mark in limits if mark.name.startswith("detection") and mark.x >= low]
    near = _curve(state, "The limits, close up", (0, 1.5 * limits[-1].x), 0, level, limits, False)
    return [_curve(state, title, ends, floor, level, shown), near]


def _curve(
    state: CurveState,
    title: str,
    ends: tuple[float, float],
    floor: float,
    level: float,
    more: Sequence[Layer],
    whole: bool = True,
) -> Panel:
    """Draw the bands, the mean and the data, between two values of x."""
    variable = state.schema.variables[0]
    values = state.sample.x[variable.name]
    x, layers = {variable.name: grid(*ends, floor)}, list[Layer]()
    across, labels = variable.decode(x[variable.name]), ("a new reading", "the curve")
    reading, curve = labels if whole else ("", "")
    # A binary reading is only 0 or 1, so it has no band.
    if not (np.isnan(state.posterior.variance) or isinstance(state.family, Binary)):
        layers.append(Band(across, *state.model.predictive(x).interval(level), reading, True))
    layers += [*_band(state, across, x, curve, level), Line(across, state.eta.mean(x))]
    kept = slice(None) if whole else values <= ends[1]
    layers += _dots(state, variable.decode(placed(values, floor)), kept)
    label = variable.name + (" (0 is drawn at the left)" if floor and values.min() == 0 else "")
    return Panel(title, label, height(state), [*layers, *more], log_x=floor > 0, wide=whole)


def _band(
    state: CurveState, across: Any, x: Encoded, label: str, level: float, series: int = 0
) -> list[Layer]:
    """Draw the curve's confidence band, if the noise is known."""
    if np.isnan(state.posterior.variance):
        return []
    ends = of_curve(state, band_moments(state, x)).interval(level)
    return [Band(across, *ends, label, series=series)]


def height(state: CurveState) -> str:
    target = state.schema.target
    return f"chance that {event(target)}" if isinstance(state.family, Binary) else target.name


def _dots(state: CurveState, across: Any, kept: Any = slice(None)) -> list[Layer]:
    """Successes are drawn as shares. A bound is drawn with a line toward its true value."""
    if not (rows := state.sample).are_real:
        return []
    y, sides = rows.y / trials(rows).clip(1), rows.x.get(BOUND, 0 * rows.y)
    across, y, sides = across[kept], y[kept], sides[kept]
    if not len(y):
        return []
    tips = y + sides * np.ptp(y) / 20 if sides.any() else y
    ticks = [Line(across[[k, k]], np.r_[y[k], tips[k]], faint=True) for k in np.flatnonzero(sides)]
    return [*ticks, Points(across, y)]


def _of_several(state: CurveState) -> Iterator[Panel]:
    """Draw the law along each column of many values, at a few settings of the others."""
    x = state.sample.x
    counts = {v: len(np.unique(x[v.name])) for v in state.schema.variables}
    varied = [v for v in counts if counts[v] > _LINES] or [max(counts, key=lambda v: counts[v])]
    for variable in varied:
        others = [v for v in counts if v is not variable]
        floor = log_floor(x[variable.name], partial(_along, state, variable.name))
        settings = np.unique(np.column_stack([x[v.name] for v in others]), axis=0)
        chosen = np.unique(np.linspace(0, len(settings) - 1, _LINES).round().astype(int))
        across, layers = grid(variable.low, variable.high, floor), list[Layer]()
        for j, setting in enumerate(settings[chosen]):
            held = dict(zip(others, setting, strict=True))
            at = {variable.name: across} | {v.name: np.full(_POINTS, held[v]) for v in others}
            label = ", ".join(f"{v.name} = {v.show(held[v], 3)}" for v in others)
            layers += _band(state, variable.decode(across), at, "", LEVEL, j)
            layers.append(Line(variable.decode(across), state.eta.mean(at), label=label, series=j))
        layers += _dots(state, variable.decode(placed(x[variable.name], floor)))
        title = f"The law along {variable.name}"
        yield Panel(title, variable.name, height(state), layers, log_x=floor > 0, wide=True)


def _along(state: CurveState, name: str, values: Floats) -> Floats:
    """Return the law along one column, with the others at their medians."""
    x = state.sample.x
    held = {k: np.full(len(values), np.median(x[k])) for k in state.features.names}
    return state.eta.mean(held | {name: values})


def _of_plane(state: CurveState) -> list[Panel]:
    fit, first = state.posterior, state.posterior.basis.intercept
    half = np.diff(state.ranges[:, :-1], axis=0)[0] / 2 if state.n_rows > 1 else 1.0
    effect = Predictive(fit.coef[first:] * half, fit.coef_sd[first:] * half, fit.dof)
    layer = page.Estimates(state.features.names, effect.centre, *effect.interval(LEVEL))
    drawn = [Panel("Effects", "coefficient × half the range", "", [layer], wide=True)]
    if state.n_rows and state.sample.are_real:
        fitted = state.eta((rows := state.sample).x)
        ends = np.array([fitted.min(), fitted.max()])
        layers: list[Layer] = [Points(fitted, rows.y), Line(ends, ends)]
        drawn.append(Panel("Fit", "predicted", state.features.target, layers))
        drawn.append(_residuals(state, fitted, "predicted"))
    return drawn


def _residuals(state: CurveState, x: Any, label: str, log_x: bool = False) -> Panel:
    """Draw the residuals. Where the noise is not even, each is divided by its own sd."""
    family, residuals = state.family, state.residuals(state.sample)
    even = isinstance(family, Gaussian) and state.settings.sigma and not family.spread
    # Only a Gaussian's residuals still lack the noise's estimated size.
    variance = np.nan_to_num(state.posterior.variance, nan=1) if isinstance(family, Gaussian) else 1
    scale = state.typical_sigma if even else 1 / np.sqrt(variance)
    zero = Line(np.array([x.min(), x.max()]), np.zeros(2), faint=True)
    layers = zero, Points(x, scale * residuals)
    return Panel("Residuals", label, "residual" if even else "residual / sigma", layers, log_x)


def inversion_page(unknowns: Unknowns) -> Page:
    state, level, notes = unknowns.state, unknowns.level, unknowns.notes
    x, target = state.schema.variables[0], state.features.target
    at = {} if unknowns.curves else landmarks.limits(state, level)

    def pictures() -> list[Panel]:
        estimates, limits = unknowns.chosen[0, :_MOST_DRAWN], landmarks.limit_marks(at)
        ends, floor = np.r_[x.low, x.high, estimates], _floor(state, limits)
        low, high = np.nanmin(ends), np.nanmax(ends)
        bottom, paths = state.posterior.curve([ends[:2]]).min(), []
        for y, found in zip(unknowns.readings, estimates, strict=False):
            across = x.decode(placed(np.array([low, found, found]), floor))
            paths.append(Line(across, np.array([y, y, min(y, bottom)]), faint=True))
        title = f"Readings on the curve, with its {percent(level)} bands"
        return _marked(state, title, (low, high), floor, level, paths, limits)

    table = readings.table(x, target, unknowns.readings, unknowns.chosen, notes, level)
    guide = "Each dashed path runs from a reading across to the curve, and down to its estimate."
    section = Section("Estimates", [guide], [table], pictures)
    handling = f"The curve was fitted to {counted(state.n_rows, 'row')}."
    if unknowns.curves:
        rows = [[label, *row] for label, row in zip(unknowns.curves, table.rows, strict=True)]
        section = Section("Estimates", [], [Table(["curve", *table.header], rows, (1, 2, 3))])
        handling = "Each reading was taken back through its own curve."
    return Page(
        f"From {target} back to {x.name}",
        counted(len(unknowns.readings), "reading"),
        [*readings.findings(table, level), *landmarks.limit_sentences(at, x.name, level)],
        unknowns.warnings,
        [section],
        [handling],
    )
