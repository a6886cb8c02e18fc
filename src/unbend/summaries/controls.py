"""The explorer's sliders and menus. They start at each column's typical value, rounded."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unbend.arrays import Floats
from unbend.bases.quantiles import bulk
from unbend.display.explorer import Control
from unbend.errors import printable
from unbend.export.program import Program
from unbend.fitting.model import FittedModel
from unbend.tables.observation import EXPOSURE, TRIALS
from unbend.tables.variable import Variable

MOST_LEVELS = 1000  # in a menu

_STOPS = 100  # about so many on a slider
_PAST = 0.1  # the share of a range by which a slider passes each end


def of_columns(
    program: Program, model: FittedModel, ahead: Floats | None = None
) -> Iterator[Control]:
    """Yield those for the time, the predictors, the groups, and any trials or exposure.

    `ahead` holds the times to offer, if the model has a time.
    """
    schema, rows, places = model.schema, model.rows, [*program.inputs]
    time, named = schema.index.time, {v.name for v in schema.variables}
    if time and ahead is not None:
        stops = ahead.tolist()
        yield Control(time.name, places.index(time.name), time.kind, stops[0], stops, ahead=True)
    for v in (v for v in schema.variables if not (time and v.name == time.name)):
        if v.labels:
            codes = rows.x[v.name].astype(np.int64)
            counts = np.bincount(codes[codes >= 0], rows.repeats[codes >= 0], minlength=1)
            yield menu(program, v.name, int(counts[:MOST_LEVELS].argmax()) + 1, new=False)
        else:
            yield _slider(v, places.index(v.name), rows.x[v.name], rows.repeats)
    for name in dict.fromkeys(name for g in schema.index.named for name in g.path):
        if name not in named:
            yield menu(program, name, 0, new=True)
    for key, name in schema.observation.sizes.items():
        if key in (TRIALS, EXPOSURE) and name not in named:
            values = rows.x[key]
            size = Variable(
                name, "number", low=values.min(), high=values.max(), whole=key == TRIALS
            )
            slider = _slider(size, places.index(name), values, rows.repeats)
            yield replace(slider, low=None, high=None)


def menu(program: Program, name: str, start: int, new: bool) -> Control:
    """With `new`, it also offers a level that the data do not have."""
    variable = program.inputs[name].variable
    labels = [printable(variable.show(k)) for k in range(min(len(variable.labels), MOST_LEVELS))]
    labels = ["(a new one)", *labels] if new else labels
    stops = range(int(not new), int(not new) + len(labels))
    return Control(name, [*program.inputs].index(name), "level", start, [*stops], labels)


def of_signal(name: str, means: Floats) -> Control:
    """Return the slider for a reading, from the curve at its first, typical and last x."""
    stops = _even(means.min(), means.max(), whole=False)
    return Control(name, 0, "number", float(stops[np.abs(stops - means[1]).argmin()]), [*stops])


def _slider(v: Variable, place: int, values: Floats, weights: Floats) -> Control:
    known = ~np.isnan(values)
    values, weights = (values[known], weights[known]) if known.any() else (np.zeros(1), np.ones(1))
    typical = np.quantile(values, 0.5, weights=weights, method="inverted_cdf")
    low, high = (v.low, v.high) if v.periodic or not known.any() else _range(v, values)
    log = not v.periodic and v.kind == "number" and low >= 0 and 0 < typical < high / 20
    if log:
        least = max(low, np.min(values[values > 0]), typical / 1e4) / 1.5
        stops = np.array([float(f"{x:.2g}") for x in np.geomspace(least, 1.5 * high, _STOPS)])
        stops = np.unique(stops.round() if v.whole else stops)
        stops = stops[stops > 0]
    else:
        are_days = v.kind == "date" and high - low > 20
        is_flag = {*values} == {low, low + 1}  # such as a sex coded as 1 and 2
        stops = _even(low, high, v.whole or are_days or is_flag, v.periodic)
    inside = stops[(v.low <= stops) & (stops <= v.high)]
    start = inside[np.abs(inside - typical).argmin()] if len(inside) else typical
    first, last = (None, None) if v.periodic or v.low > v.high else (float(v.low), float(v.high))
    return Control(v.name, place, v.kind, float(start), stops.tolist(), (), first, last, bool(log))


def _range(v: Variable, values: Floats) -> tuple[float, float]:
    """Return the column's range, without any far values that would take most of a slider."""
    low, high = bulk(values)
    room = (high - low) or np.inf
    return (v.low if low - v.low < room else low), (v.high if v.high - high < room else high)


def _even(low: float, high: float, whole: bool, within: bool = False) -> Floats:
    """Return round numbers at even steps, which go a little past the range but not past 0."""
    span = (high - low) or abs(high) or 1.0
    power = int(np.floor(np.log10(span / _STOPS)))
    factor = next(k for k in (1, 2, 5, 10) if k * 10.0**power >= span / _STOPS / 1.5)
    factor, power = (1, 0) if whole and power < 0 else (factor, power)
    step, past = factor * 10.0**power, 0 if within else _PAST * span
    first, last = np.ceil((low - past) / step), np.floor((high + past) / step)
    steps = np.arange(max(first, 0) if low >= 0 else first, last + 1)
    return np.array([float(f"{factor * k:.0f}e{power}") for k in steps])
