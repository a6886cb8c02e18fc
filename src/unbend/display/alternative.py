"""A picture in words, for a reader who cannot see it."""

from typing import Any

import numpy as np

from unbend.display import page
from unbend.display.page import figures
from unbend.errors import counted

_MOST = 8  # values to read out of one layer, and layers of one picture


def described(panel: page.Panel) -> str:
    axes = " against ".join(filter(None, [panel.y_label, panel.x_label]))
    layers = [*filter(None, map(_layer, panel.layers))][:_MOST]
    if dashed := sum(isinstance(layer, page.Line) and layer.faint for layer in panel.layers):
        layers.append(f"It has {counted(dashed, 'dashed line')}.")
    return " ".join([f"{panel.title}: {axes}." if axes else f"{panel.title}.", *layers])


def _layer(layer: page.Layer) -> str:
    name = f" for {label}" if (label := getattr(layer, "label", "")) else ""
    match layer:
        case page.Line(x, y, faint=False):
            return _line(np.asarray(x), np.asarray(y), name)
        case page.Marks(x, y) | page.Bars(x, y):
            return f"The values{name} are {_pairs([*map(_value, x)], y)}."
        case page.Estimates(names, values):
            return f"The values{name} are {_pairs([*names], values)}."
        case page.Points(x, y):
            return f"It has {counted(len(y), 'dot')}."
        case page.Labels(names=names):
            return f"It places {counted(len(names), 'level')}{name}."
        case page.Heat(values, scale=scale) if np.isfinite(values).any():
            ends = _value(np.nanmin(values)), _value(np.nanmax(values))
            return f"Colour shows {scale}, from {ends[0]} to {ends[1]}."
        case page.Rule(x, rule):
            return f"{rule} is marked at {_value(x)}."
    return ""


def _line(x: Any, y: Any, name: str) -> str:
    """Give its ends, and its highest and lowest points between them."""
    if not (known := np.isfinite(y)).any():
        return ""
    x, y = x[known], y[known]
    places = np.unique([0, y.argmin(), y.argmax(), len(y) - 1])
    way = " to ".join(f"{_value(y[k])} at {_value(x[k])}" for k in places)
    return f"The line{name} goes from {way}."


def _pairs(names: list[str], values: Any) -> str:
    pairs = [f"{_value(value)} for {name}" for name, value in zip(names, values, strict=True)]
    return ", ".join(pairs[:_MOST]) + (f", and {len(pairs) - _MOST} more" if pairs[_MOST:] else "")


def _value(value: Any) -> str:
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    return f"{value:g}" if value % 1 == 0 and abs(value) < 1e6 else figures(value)
