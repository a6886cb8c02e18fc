"""The pictures of a curve or a linear model, and the page of readings taken back to x."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from unbend.answers.detection import Limits, is_calibration
from unbend.answers.inversion import Unknowns
from unbend.arrays import Encoded, Floats
from unbend.display import page
from unbend.display.page import Band, Layer, Line, Page, Panel, Points, Section, Table, figures
from unbend.driver.conjugate.statistics import Statistics
from unbend.errors import counted
from unbend.fitting.curves.prediction import band_moments, of_curve
from unbend.fitting.curves.state import CurveState
from unbend.likelihoods.binary import Binary, trials
from unbend.likelihoods.gaussian import Gaussian
from unbend.predictive.student import Predictive
from unbend.summaries.targets import event
from unbend.tables.marks import BOUND

_MOST_DRAWN = 20  # readings; more lines would hide the curve
_LINES = 4  # in the picture of a law with several columns
_POINTS = 300  # which look smooth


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
    drawn = [_curve(state, "The curve, with its 95% bands", start, high + room)]
    if state.n_rows and state.sample.are_real:
        floor = log_floor(values := state.sample.x[x.name])
        drawn.append(_residuals(state, x.decode(placed(values, floor)), x.name, floor > 0))
    if state.settings.choose_degree and not state.law:
        chances = state.posterior.degree_probabilities
        bars = page.Bars(np.arange(len(chances)), chances)
        drawn.append(Panel("Evidence by degree", "degree", "probability", [bars]))
    return drawn


def log_floor(values: Floats) -> float:
    """Return the start of a dilution series' log axis, where blanks are drawn, or else 0."""
    x = np.unique(values)
    positive = x[x > 0]
    if len(positive) < 4 or x[0] < 0 or positive[-1] < 20 * positive[0]:
        return 0.0
    steps, factors = np.diff(positive / positive[-1]), np.diff(np.log(positive))
    if factors.std() / factors.mean() >= steps.std() / steps.mean():
        return 0.0
    return float(positive[0] / (1.1 if x[0] else 5))


def placed(x: Floats, floor: float) -> Floats:
    return np.maximum(x, floor) if floor else x


def grid(low: float, high: float, floor: float, size: int = _POINTS) -> Floats:
    return np.geomspace(floor, high, size) if floor else np.linspace(low, high, size)


def _curve(state: CurveState, title: str, low: float, high: float, *more: Layer) -> Panel:
    """Draw the bands, the mean and the data, between two values of x."""
    variable = state.schema.variables[0]
    floor = log_floor(values := state.sample.x[variable.name])
    x, layers = {variable.name: grid(low, high, floor)}, list[Layer]()
    across = variable.decode(x[variable.name])
    # A binary reading is only 0 or 1, so it has no band.
    if not (np.isnan(state.posterior.variance) or isinstance(state.family, Binary)):
        layers.append(Band(across, *state.model.predictive(x).interval(), "a new reading", True))
    layers += [*_band(state, across, x, "the curve"), Line(across, state.eta.mean(x))]
    layers += _dots(state, variable.decode(placed(values, floor)))
    label = variable.name + (" (0 is drawn at the left)" if floor and values.min() == 0 else "")
    return Panel(title, label, height(state), [*layers, *more], log_x=floor > 0, wide=True)


def _band(state: CurveState, across: Any, x: Encoded, label: str, series: int = 0) -> list[Layer]:
    """Draw the curve's confidence band, if the noise is known."""
    if np.isnan(state.posterior.variance):
        return []
    return [Band(across, *of_curve(state, band_moments(state, x)).interval(), label, series=series)]


def height(state: CurveState) -> str:
    target = state.schema.target
    return f"chance that {event(target)}" if isinstance(state.family, Binary) else target.name


def _dots(state: CurveState, across: Any) -> list[Layer]:
    """Successes are drawn as shares. A bound is drawn with a line toward its true value."""
    if not (rows := state.sample).are_real:
        return []
    y, sides = rows.y / trials(rows).clip(1), rows.x.get(BOUND, 0 * rows.y)
    tips = y + sides * np.ptp(y) / 20 if sides.any() else y
    ticks = [Line(across[[k, k]], np.r_[y[k], tips[k]], faint=True) for k in np.flatnonzero(sides)]
    return [*ticks, Points(across, y)]


def _of_several(state: CurveState) -> Iterator[Panel]:
    """Draw the law along each column of many values, at a few settings of the others."""
    x = state.sample.x
    counts = {v: len(np.unique(x[v.name])) for v in state.schema.variables}
    varied = [v for v in counts if counts[v] > _LINES] or [max(counts, key=lambda v: counts[v])]
    for variable in varied:
        others, floor = [v for v in counts if v is not variable], log_floor(x[variable.name])
        settings = np.unique(np.column_stack([x[v.name] for v in others]), axis=0)
        chosen = np.unique(np.linspace(0, len(settings) - 1, _LINES).round().astype(int))
        across, layers = grid(variable.low, variable.high, floor), list[Layer]()
        for j, setting in enumerate(settings[chosen]):
            held = dict(zip(others, setting, strict=True))
            at = {variable.name: across} | {v.name: np.full(_POINTS, held[v]) for v in others}
            label = ", ".join(f"{v.name} = {v.show(held[v], 3)}" for v in others)
            layers += _band(state, variable.decode(across), at, "", j)
            layers.append(Line(variable.decode(across), state.eta.mean(at), label=label, series=j))
        layers += _dots(state, variable.decode(placed(x[variable.name], floor)))
        title = f"The law along {variable.name}"
        yield Panel(title, variable.name, height(state), layers, log_x=floor > 0, wide=True)


def _of_plane(state: CurveState) -> list[Panel]:
    fit, first = state.posterior, state.posterior.basis.intercept
    half = np.diff(state.ranges[:, :-1], axis=0)[0] / 2 if state.n_rows > 1 else 1.0
    effect = Predictive(fit.coef[first:] * half, fit.coef_sd[first:] * half, fit.dof)
    layer = page.Estimates(state.features.names, effect.centre, *effect.interval())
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
    variance = np.nan_to_num(state.posterior.variance, nan=1)
    scale = state.typical_sigma if even else 1 / np.sqrt(variance)
    zero = Line(np.array([x.min(), x.max()]), np.zeros(2), faint=True)
    layers = zero, Points(x, scale * residuals)
    return Panel("Residuals", label, "residual" if even else "residual / sigma", layers, log_x)


def limits(state: CurveState) -> Iterator[str]:
    """Yield the sentence on a calibration's detection limits, if it has any."""
    if is_calibration(state) and not np.isnan((at := Limits(state, 0.95, 1).solved())["detection"]):
        decision, detection, quantitation = (
            figures(x) if x > 0 else "out of reach" for x in at.values()
        )
        yield (
            f"As a calibration, with one reading and at 95%, its decision limit is {decision}, its "
            f"detection limit {detection}, and its quantitation limit {quantitation}."
        )


def inversion_page(unknowns: Unknowns) -> Page:
    state, readings, level = unknowns.state, unknowns.readings, f"{unknowns.level:.0%}"
    x, target = state.schema.variables[0], state.features.target
    estimates = unknowns.chosen[0, :_MOST_DRAWN]

    def shown(value: float) -> str:
        return x.show(value) if np.isfinite(value) else "" if np.isnan(value) else f"{value}"

    def pictures() -> list[Panel]:
        ends, floor = np.r_[x.low, x.high, estimates], log_floor(state.sample.x[x.name])
        low, high = np.nanmin(ends), np.nanmax(ends)
        bottom, paths = state.posterior.curve([ends[:2]]).min(), []
        for y, at in zip(readings, estimates, strict=False):
            across = x.decode(placed(np.array([low, at, at]), floor))
            paths.append(Line(across, np.array([y, y, min(y, bottom)]), faint=True))
        return [_curve(state, "Readings on the curve", low, high, *paths)]

    rows = [
        [f"{y:.6g}", *map(shown, chosen), ", ".join(notes)]
        for y, chosen, notes in zip(readings, unknowns.chosen.T, unknowns.notes, strict=True)
    ]
    table = Table([target, x.name, f"{level} from", "to", "note"], rows, (0, 1, 2, 3))
    findings = [f"Each interval holds the true {x.name} with probability {level}."]
    section, handling = (
        Section("Estimates", [], [table], pictures),
        f"The curve was fitted to {counted(state.n_rows, 'row')}.",
    )
    if unknowns.curves:
        rows = [[label, *row] for label, row in zip(unknowns.curves, rows, strict=True)]
        section = Section("Estimates", [], [Table(["curve", *table.header], rows, (1, 2, 3, 4))])
        handling = "Each reading was taken back through its own curve."
    else:
        findings += limits(state)
    return Page(
        f"From {target} back to {x.name}",
        counted(len(readings), "reading"),
        findings,
        unknowns.warnings,
        [section],
        [handling],
    )
