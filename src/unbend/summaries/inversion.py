"""Readings taken back to x, in words and a picture."""

import numpy as np

from unbend.curves.inversion import Unknowns
from unbend.display.page import Line, Page, Panel, Section, Table
from unbend.errors import counted
from unbend.summaries.curve import curve_layers

_MOST_DRAWN = 20  # readings; more lines would hide the curve


def inversion_page(unknowns: Unknowns) -> Page:
    regression, readings, level = unknowns.regression, unknowns.readings, f"{unknowns.level:.0%}"
    statistics, target = regression.statistics, regression.design.target
    x, estimates = regression.design.schema.variables[0], unknowns.chosen[0, :_MOST_DRAWN]

    def shown(value: float) -> str:
        return x.show(value) if np.isfinite(value) else "" if np.isnan(value) else f"{value}"

    def panels() -> list[Panel]:
        ends = np.r_[statistics.low, statistics.high, estimates]
        layers = curve_layers(regression, np.nanmin(ends), np.nanmax(ends))
        floor = regression.fit.at([ends[:2]])[0].min()
        for y, at in zip(readings, estimates, strict=False):
            path = x.decode(np.array([np.nanmin(ends), at, at]))
            layers.append(Line(path, np.array([y, y, min(y, floor)]), faint=True))
        return [Panel("Readings on the curve", x.name, target, layers, wide=True)]

    rows = [
        [f"{y:.6g}", *map(shown, chosen), ", ".join(notes)]
        for y, chosen, notes in zip(readings, unknowns.chosen.T, unknowns.notes, strict=True)
    ]
    table = Table([target, x.name, f"{level} from", "to", "note"], rows, (0, 1, 2, 3))
    return Page(
        f"From {target} back to {x.name}",
        counted(len(readings), "reading"),
        [f"Each interval holds the true {x.name} with probability {level}."],
        unknowns.warnings,
        [Section("Estimates", [], [table], panels)],
        [f"The curve was fitted to {counted(statistics.n_rows, 'row')}."],
    )
