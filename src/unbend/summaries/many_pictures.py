"""The pictures of many curves: overlaid where they are few, and else a sketch of each."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from unbend.arrays import Encoded, Floats, Ints
from unbend.display.page import LEVEL, Band, Estimates, Layer, Line, Panel, Points, Sketch
from unbend.fitting.many.applying import as_one
from unbend.fitting.many.predictor import ManyPredictor
from unbend.likelihoods.binary import Binary, trials
from unbend.predictive.student import Predictive
from unbend.summaries.curve_pictures import grid, height, log_floor, placed
from unbend.summaries.numbers import percent
from unbend.tables.observation import CURVE

OVERLAID = 8  # curves: as many as there are colours that can be told apart
_MOST_LINES, _MOST_DOTS = 40, 1000
_STEPS, _SKETCHED_DOTS = 24, 24


def panels(eta: ManyPredictor, table: Mapping[str, Any]) -> list[Panel]:
    posterior, fit = eta.posterior, eta.posterior.fit
    variable, label = fit.features.schema.variables[fit.span.along], next(iter(table))
    floor, layers = _floor(eta), list[Layer]()
    units = _units(eta, np.arange(len(table[label])))

    def line(unit: int, **style: Any) -> Line:
        x = _along(eta, unit, floor)
        return Line(variable.decode(x[variable.name]), eta.mean(x), **style)

    def band(unit: int, **style: Any) -> Band:
        mean, variance = eta.moments(x := _along(eta, unit, floor))
        ends = Predictive(mean, np.sqrt(variance), eta.dof, eta.link).interval(LEVEL)
        return Band(variable.decode(x[variable.name]), *ends, **style)

    def dots(unit: int, most: int, series: int | None) -> Points:
        x, y = _readings(eta, unit, most)
        return Points(variable.decode(placed(x, floor)), y, series=series)

    drawn = [
        (k, unit) for k, unit in enumerate(units.tolist()) if np.isfinite(posterior.points[0, unit])
    ]
    if fit.request.by and len(units) <= OVERLAID:
        for k, unit in drawn:
            named = line(unit, label=str(table[label][k]), series=k)
            layers += [band(unit, series=k), named, dots(unit, _MOST_DOTS // OVERLAID, k)]
    else:
        layers += [line(unit, faint=True) for _, unit in drawn[:: -(-len(drawn) // _MOST_LINES)]]
    if not fit.request.by:
        x = {**_along(eta, typical := fit.n_curves, floor)}
        x[CURVE] = x[CURVE] + 1
        if not isinstance(fit.family, Binary):
            layers.append(
                Band(
                    variable.decode(x[variable.name]),
                    *eta.model.predictive(x).interval(LEVEL),
                    "a new subject",
                    True,
                )
            )
        layers += [
            band(typical, label="the typical curve"),
            line(typical),
            dots(typical, _MOST_DOTS, None),
        ]
    title = "The curves" if len(drawn) <= _MOST_LINES else f"Some of the {len(drawn):,} curves"
    across = variable.name + (" (0 is drawn at the left)" if floor and variable.low == 0 else "")
    first = Panel(title, across, height(as_one(fit)), layers, log_x=floor > 0, wide=True)
    return [first, *_estimates(eta, table)]


def sketches(eta: ManyPredictor, order: Ints) -> list[Sketch]:
    """They share one scale of y if the curves are of like size, so that a dud looks flat."""
    fit, units, drawn = eta.posterior.fit, _units(eta, order), list[Sketch]()
    floor = _floor(eta)
    readings = [_readings(eta, unit, _SKETCHED_DOTS) for unit in units.tolist()]
    ends = np.array([(y.min(), y.max()) for _, y in readings if len(y)] or [(0, 1)])
    least, most = np.quantile(ends[:, 0], 0.1), np.quantile(ends[:, 1], 0.9)
    are_alike = np.quantile(np.abs(ends).max(axis=1), 0.5) > max(abs(least), abs(most)) / 20
    for unit, (x, y) in zip(units.tolist(), readings, strict=True):
        if not len(y):
            drawn.append(Sketch(y, x, y))
            continue
        at = _along(eta, unit, floor, _STEPS)
        name = fit.features.names[fit.span.along]
        across, places = (np.log(k) if floor else k for k in (at[name], placed(x, floor)))
        low, high = (min(y.min(), least), max(y.max(), most)) if are_alike else (y.min(), y.max())
        line, heights = ((k - low) / (high - low or 1) for k in (eta.mean(at), y))
        drawn.append(Sketch(line, (places - across[0]) / (np.ptp(across) or 1), heights))
    return drawn


def _floor(eta: ManyPredictor) -> float:
    """Return `log_floor` for all of the curves, as judged from a few of them."""
    fit = eta.posterior.fit
    name = fit.features.names[fit.span.along]

    def curves(x: Floats) -> Floats:
        units = fit.fitted[:: -(-len(fit.fitted) // OVERLAID)].tolist()
        return np.array([eta.mean({**_along(eta, unit, 0, len(x)), name: x}) for unit in units])

    return log_floor(fit.rows.thinned(4096).x[name], curves)


def _units(eta: ManyPredictor, rows: Ints) -> Ints:
    """Return the units that these rows of the table are about."""
    fit = eta.posterior.fit
    return rows + fit.n_curves if fit.population and fit.request.by else rows


def _along(eta: ManyPredictor, unit: int, floor: float, steps: int | None = None) -> Encoded:
    span, names = eta.posterior.span, eta.features.names
    low, high = max(span.low[unit], floor) if floor else span.low[unit], span.high[unit]
    across = grid(low, max(high, low), low if floor else 0.0, *([steps] if steps else []))
    x = {name: held[unit] + 0 * across for name, held in zip(names, span.inputs, strict=True)}
    return x | {names[span.along]: across, CURVE: unit + 0 * across}


def _readings(eta: ManyPredictor, unit: int, most: int) -> tuple[Floats, Floats]:
    fit = eta.posterior.fit
    if fit.population and unit >= fit.n_curves:
        which: Any = fit.population.levels[fit.curve_of] == unit - fit.n_curves
    else:
        which = slice(*fit.firsts[unit : unit + 2])
    rows = fit.rows.take(which).thinned(most)
    return rows.x[fit.features.names[fit.span.along]], rows.y / trials(rows).clip(1)


def _estimates(eta: ManyPredictor, table: Mapping[str, Any]) -> list[Panel]:
    """Draw the first two coefficients that differ among the curves, with nonlinear ones first."""
    fit, labels, drawn = eta.posterior.fit, next(iter(table.values())), list[Panel]()
    space = fit.coordinates
    for j in np.argsort(space.linear, kind="stable"):
        name = space.names[j]
        values, lower, upper = (table[name + end] for end in ("", "_lower", "_upper"))
        if (told := np.isfinite(values + lower + upper)).sum() > 1 and np.ptp(values[told]) > 0:
            layer = Estimates([*map(str, labels[told])], values[told], lower[told], upper[told])
            is_wide = bool(0 < 10 * lower[told].min() < upper[told].max())
            drawn.append(
                Panel(f"{name}, with its {percent()} interval", name, "", [layer], log_x=is_wide)
            )
    return drawn[:2]
