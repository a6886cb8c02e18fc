"""Panels as a Matplotlib figure. No pyplot, so no window opens and no global state changes."""

import io
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from textwrap import fill
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FixedLocator, LogLocator, NullFormatter
from matplotlib.transforms import ScaledTranslation

from unbend.arrays import Bools, Floats
from unbend.bases.quantiles import bulk
from unbend.display import page
from unbend.errors import printable

INK, MUTED, BLUE, GRID = "#1c2430", "#5b6675", "#1763ad", "#e6e9ee"
ORANGE = "#b85c00"
_SERIES = BLUE, ORANGE, "#2a7d4f", "#8a4fa8", "#c2304f", "#12898f", "#7a6a00", "#444c57"
_PANEL = (3.9, 2.9)  # inches
_MOST_NAMES = 16  # more would overlap in a panel
_CALENDAR = np.array(["0001-01-01", "9999-12-31T23:59:59"], "datetime64[s]")  # all Matplotlib draws
_PREFERENCES = "font.family", "font.sans-serif", "font.serif", "svg.", "pdf.", "ps."
_SETTINGS = threading.RLock()  # they are global, so two threads would restore each other's


@contextmanager
def _default_style(keeping: tuple[str, ...] = _PREFERENCES) -> Iterator[None]:
    """Use Matplotlib's defaults, since the user's could send names to TeX, or shift the dates.

    A plot keeps the user's fonts, which may alone have the names' script, and ways of saving.
    """
    with _SETTINGS:
        kept: Any = {key: mpl.rcParams[key] for key in mpl.rcParams if key.startswith(keeping)}
        with matplotlib.style.context("default"), mpl.rc_context(kept | {"timezone": "UTC"}):
            yield


class _Figure(Figure):
    def draw(self, renderer: Any) -> None:
        with _default_style():  # ticks are made only now
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        """Show in a notebook, even where pyplot was never imported."""
        image = io.BytesIO()
        with _default_style():
            self.savefig(image, format="png", dpi=110)
        return image.getvalue()


@_default_style()
def draw(panels: Sequence[page.Panel]) -> Figure:
    """Wide panels take two cells each way, and the rest fill in around them."""
    cells = sum(4 if panel.wide else 1 for panel in panels)
    across = 2 if cells in (2, 4) else min(3, max(cells, 1)) if cells <= 12 else 4
    free = np.ones((2 * len(panels) + 1, across), bool)
    places = []
    for panel in panels:
        side = 2 if panel.wide else 1
        top, left = next(
            (row, column)
            for row, column in np.argwhere(free)
            if free[row : row + side, column : column + side].sum() == side**2
        )
        places.append(np.s_[top : top + side, left : left + side])
        free[places[-1]] = False
    down = max(1, int((~free).any(axis=1).sum()))
    figure = _Figure(figsize=(_PANEL[0] * across, _PANEL[1] * down), layout="constrained")
    grid = figure.add_gridspec(down, across)
    for panel, place in zip(panels, places, strict=True):
        _fill(figure.add_subplot(grid[place]), panel)
    return figure


@_default_style(keeping=())
def svg(panel: page.Panel, narrow: bool = False) -> bytes:
    """Draw one panel, and leave its text for the browser to set, which has every script's fonts.

    A wide one is drawn `narrow` for a phone, where shrinking it would make its text too small.
    """
    figure, image = draw([replace(panel, wide=False) if narrow else panel]), io.BytesIO()
    if panel.wide:
        figure.set_size_inches(*((_PANEL[0], 4.0) if narrow else (6.4, 4.6)))
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "unbend"}
    with mpl.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        blank = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        # Left to savefig, the layout would cost one more drawing.
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(image, format="svg", dpi=150, metadata=blank)
    return image.getvalue()


def _text(text: str, most: int = 40) -> str:
    """Shorten text to fit, and escape $ so that Matplotlib does not read it as mathematics."""
    text = printable(text)
    if len(text) > most:
        text = f"{text[: most - most // 3 - 1]}…{text[-(most // 3) :]}"
    return text.replace("$", r"\$")


def _fill(axes: Any, panel: page.Panel) -> None:
    title = fill(_text(panel.title, 72), 64 if panel.wide else 36)
    axes.set_title(title, loc="left", color=INK, size=10.5, weight="bold")
    axes.set_xlabel(_text(panel.x_label), color=MUTED, size=9.5)
    axes.set_ylabel(_text(panel.y_label, 30), color=MUTED, size=9.5)
    axes.set_xscale("log" if panel.log_x else "linear")
    axes.set_yscale("log" if panel.log_y else "linear")
    axes.set_axisbelow(True)
    axes.tick_params(which="both", colors=MUTED, labelsize=8.5, length=0)
    axes.spines[:].set_visible(False)
    axes.grid(color=GRID, linewidth=0.8)
    if not panel.log_x:
        axes.locator_params(axis="x", nbins=5)
    legend, scatters = [], []
    for layer in panel.layers:
        if isinstance(layer, page.Points) and layer.weights is None:
            x, y, near = np.asarray(layer.x), np.asarray(layer.y), _in_bulk(layer, panel)
            colour = MUTED if layer.series is None else _SERIES[layer.series]
            _dots(axes, x[near], y[near], near.sum(), colour)
            scatters.append((_numbers(x), _numbers(y), near))
        else:
            artist = _add(axes, layer)
            if label := getattr(layer, "label", ""):
                legend.append((artist, _text(label, 24)))
    for scatter in scatters:  # only now are the axes' limits known
        _outliers(axes, *scatter)
    for side, axis in [("x", axes.xaxis), ("y", axes.yaxis)]:
        if any(np.asarray(getattr(layer, side, 0)).dtype.kind == "M" for layer in panel.layers):
            limits = np.clip(axis.get_view_interval(), *date2num(_CALENDAR))
            axes.set(**{f"{side}lim": limits})  # the margins may lie past the calendar's ends
            locator = _DateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
            axis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
        elif not isinstance(axis.get_major_locator(), FixedLocator):
            _plain_numbers(axis)
    if legend:
        _legend(axes, legend, 64 if panel.wide else 40)


def _legend(axes: Any, entries: list[tuple[Any, str]], room: int) -> None:
    """Put it in a box under the axes, where its marks cannot be taken for data."""
    under = axes.transAxes + ScaledTranslation(0, -0.42, axes.figure.dpi_scale_trans)
    across = max(room // (6 + max(len(label) for _, label in entries)), 1)
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": under}
    style = {"fontsize": 8.5, "edgecolor": GRID, "labelcolor": MUTED, "columnspacing": 1}
    axes.legend(*zip(*entries, strict=True), ncols=across, handlelength=1.4, **place, **style)


def _numbers(values: Any) -> Floats:
    values = np.asarray(values)
    return np.asarray(date2num(values) if values.dtype.kind == "M" else values, float)


@np.errstate(all="ignore")
def _in_bulk(points: page.Points, panel: page.Panel) -> Bools:
    """Flag all the points but the few that would stretch an axis."""
    kept = np.ones(len(points.y), bool)
    for given, log in [(points.x, panel.log_x), (points.y, panel.log_y)]:
        values = np.log(_numbers(given)) if log else _numbers(given)
        low, high = bulk(values)
        kept &= (low <= values) & (values <= high)
    return kept


def _outliers(axes: Any, x: Floats, y: Floats, near: Bools) -> None:
    """Draw the points outside the bulk: as dots where they fit, or else as crosses at the edge."""
    if (far := ~near & np.isfinite(x) & np.isfinite(y)).any():
        across, up = x[far].clip(*sorted(axes.get_xlim())), y[far].clip(*sorted(axes.get_ylim()))
        moved = (across != x[far]) | (up != y[far])
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
        _dots(axes, across[~moved], up[~moved], len(x))
        axes.scatter(across[moved], up[moved], 18, ORANGE, marker="x", lw=1, clip_on=False)


def _dots(axes: Any, x: Any, y: Any, count: int, colour: str = MUTED) -> Any:
    size, alpha = (18, 0.8) if count <= 60 else (8, 0.4) if count <= 500 else (6, 0.25)
    return axes.scatter(x, y, size, colour, alpha=alpha, lw=0, rasterized=len(y) > 200)


def _plain_numbers(axis: Any) -> None:
    """At everyday sizes, write 200,000 in full, with no power of ten or offset in the corner."""
    low, high = sorted(axis.get_view_interval())
    log, size = axis.get_scale() == "log", max(-low, high)
    if log and low > 1e-4 and 10 * low < high < 1e9:
        axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 3)))
        axis.set_minor_formatter(NullFormatter())
    elif log or not 1e4 <= size < 1e12:
        return
    axis.set_major_formatter(lambda value, _: f"{value:,.12g}".replace("-", "−"))


class _DateLocator(AutoDateLocator):
    def __call__(self) -> Any:
        first, last = date2num(_CALENDAR)
        ticks = super().__call__()  # type: ignore[no-untyped-call]
        return [tick for tick in ticks if first <= tick <= last]


def _add(axes: Any, layer: page.Layer) -> Any:
    match layer:
        case page.Line(x, y, faint, _, series):
            style = {"color": MUTED, "linewidth": 1, "dashes": (4, 3)} if faint else {}
            return axes.plot(x, y, **(style or {"color": _SERIES[series]}))[0]
        case page.Band(x, lower, upper, _, faint, series):
            alpha = 0.1 if faint else 0.25
            return axes.fill_between(x, lower, upper, color=_SERIES[series], alpha=alpha, lw=0)
        case page.Marks(x, y, lower, upper, _, series):
            axes.vlines(x, lower, upper, _SERIES[series], alpha=0.35, linewidth=5)
            axes.margins(x=0.12)
            if x.dtype.kind != "M" and len(x) > 1 and np.all(np.diff(x) > np.ptp(x) / 10):
                axes.set_xticks(x, [f"{value:g}" for value in x])
            return axes.scatter(x, y, 24, _SERIES[series], zorder=3)
        case page.Points(x, y, weights) if weights is not None:
            return axes.scatter(x, y, 4 + 250 * weights / weights.max(), MUTED, alpha=0.45, lw=0)
        case page.Bars(x, heights):
            axes.set_xticks(x)
            return axes.bar(x, heights, color=BLUE)
        case page.Rule(x, name):
            where = {"xycoords": axes.get_xaxis_transform(), "textcoords": "offset points"}
            style = {"color": ORANGE, "size": 8.5, "rotation": 90, "ha": "right", "va": "top"}
            axes.annotate(_text(name, 30), (x, 1), (-2, -2), **where, **style)
            return axes.axvline(x, color=ORANGE, linewidth=1, dashes=(2, 2))
        case page.Labels():
            return _labels(axes, layer)
        case page.Heat():
            return _heat(axes, layer)
        case page.Estimates():
            return _estimates(axes, layer)


def _labels(axes: Any, layer: page.Labels) -> Any:
    colour, marker, lift = (ORANGE, "s", -10) if layer.second else (BLUE, "o", 5)
    style = {"textcoords": "offset points", "ha": "center", "color": colour, "size": 8}
    for x, y, name in zip(layer.x, layer.y, layer.names, strict=True):
        axes.annotate(_text(name, 14), (x, y), (0, lift), **style)
    axes.margins(0.15)
    return axes.scatter(layer.x, layer.y, 16, colour, marker=marker)


def _heat(axes: Any, layer: page.Heat) -> None:
    low, high = layer.limits or (0, None)
    colours = mpl.colormaps["RdBu_r" if high and low == -high else "Blues"].with_extremes(
        bad="#d5d5d5"
    )
    sides = layer.across, layer.down
    x, y = (side if isinstance(side, np.ndarray) else range(len(side)) for side in sides)
    mesh = axes.pcolormesh(x, y, layer.values, cmap=colours, vmin=low, vmax=high, rasterized=True)
    for axis, side, places in zip((axes.xaxis, axes.yaxis), sides, (x, y), strict=True):
        if places is side:
            (axes.set_xlim if axis is axes.xaxis else axes.set_ylim)(side[0], side[-1])
            continue
        step = -(-len(side) // 24)  # more would overlap at a size that can be read
        names, size = [_text(name, 14) for name in side[::step]], 8.5 if len(side) <= 14 else 8
        crowded = axis is axes.xaxis and len("".join(names)) > 24
        slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        axis.set_ticks(places[::step], names, size=size, **slanted)
        axis.set_inverted(axis is axes.yaxis)
    axes.grid(False)
    bar = axes.figure.colorbar(mesh, ax=axes, aspect=30, pad=0.02)
    bar.set_label(_text(layer.scale, 30), color=MUTED, size=8.5)
    bar.ax.tick_params(colors=MUTED, labelsize=8, length=0)
    bar.outline.set_visible(False)


def _estimates(axes: Any, layer: page.Estimates) -> Any:
    """Draw estimates in order of size, unless they are a labelled series, which keeps its order."""
    order, colour = np.argsort(layer.values, kind="stable"), _SERIES[layer.series]
    if len(order) > _MOST_NAMES:
        axes.set_ylabel(f"the {_MOST_NAMES} most extreme of {len(order):,}")
        order = np.r_[order[: _MOST_NAMES // 2], order[-_MOST_NAMES // 2 :]]
    order = np.arange(len(order)) if layer.label else order
    places = np.arange(len(order)) + 0.15 * layer.series
    if layer.lower is not None and layer.upper is not None:
        axes.hlines(places, layer.lower[order], layer.upper[order], colour, alpha=0.35, linewidth=5)
    axes.set_yticks(range(len(order)), [_text(layer.names[k], 18) for k in order])
    axes.set_ylim(-0.6, len(order) - 0.3)
    return axes.scatter(layer.values[order], places, 24, colour, zorder=3)
