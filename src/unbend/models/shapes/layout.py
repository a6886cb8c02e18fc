"""Choose each column's basis from the sample."""

import numpy as np

from unbend.arrays import Floats
from unbend.bases.design import Component, Design, level_component, spline_component
from unbend.bases.quantiles import distinct, quantile_knots, quantiles
from unbend.bases.spline import Spline, n_intervals
from unbend.errors import InputError
from unbend.limits import MOST_COEFFICIENTS
from unbend.models.shapes.rows import Rows
from unbend.models.shapes.study import Study
from unbend.moments import strips
from unbend.passes.threads import in_order
from unbend.tables.variable import Variable

_INTERVALS_IN_ALL = 200  # past which no column gets more than a small table's would
_FEATURES_WANTED = 1500  # wide tables get fewer knots a column, to keep the solve quick
_MARKS = 200


class Layout:
    """Where each numeric column's values lie, and the bases that follow from that."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self._values: dict[str, tuple[Floats, Floats]] = {}
        self.marks: dict[str, Floats] = {}
        self._made: dict[tuple[Variable, int, bool], Component] = {}
        numeric = [v for v in study.variables if v.kind != "level"]
        for v, found in zip(numeric, in_order(self._distinct, numeric), strict=True):
            self.place(v.name, *found)

    def _distinct(self, variable: Variable) -> tuple[Floats, Floats]:
        sample = self.study.sample
        return values_of(variable, sample.x[variable.name], sample)

    def place(self, name: str, values: Floats, mass: Floats) -> None:
        """Take note of a column's distinct values, and the weight on each."""
        self._values[name], self.marks[name] = (values, mass), quantiles(values, mass, _MARKS)

    def main_effects(self) -> Design:
        width, mass = max(1, len(self.study.variables)), self.study.survey.mass
        by_width = _FEATURES_WANTED // max(1, len(self._values)) - 2
        most = np.clip(_INTERVALS_IN_ALL / width, n_intervals(0), n_intervals(mass))
        intervals = int(np.clip(min(by_width, mass / 4), 3, most))
        widths = (len(v.labels) or intervals + 3 for v in self.study.variables)
        if (size := sum(widths)) > MOST_COEFFICIENTS:
            raise InputError(
                f"The model would have {size:,} coefficients, and the limit is "
                f"{MOST_COEFFICIENTS:,}. Exclude some columns, or pool rare levels."
            )
        return Design(tuple(self.component(v, intervals) for v in self.study.variables))

    def component(self, variable: Variable, intervals: int, main: bool = True) -> Component:
        """One column's basis. Only a `main` effect is monotone, or goes on past the data."""
        if variable not in self.study.variables:  # placed anew each time
            return self._component(variable, intervals, main)
        if (key := (variable, intervals, main)) not in self._made:
            self._made[key] = self._component(*key)
        return self._made[key]

    def _component(self, variable: Variable, intervals: int, main: bool) -> Component:
        name, options = variable.name, self.study.options
        if variable.kind == "level":
            return level_component(name, len(variable.labels))
        values, mass = self._values[name]
        straight = name in options.linear or len(values) <= 2
        if name in options.periodic:
            knots = values[0] + np.linspace(0, options.periodic[name], max(intervals, 6) + 1)
            basis = Spline(knots, periodic=True, missing=variable.has_missing)
        else:
            knots = quantile_knots(values, mass, 1 if straight else intervals)
            if len(knots) == 1:  # only whether it is missing varies
                knots = np.r_[knots, knots[0] + max(1.0, abs(knots[0]))]
            basis = Spline(knots, extends=main, missing=variable.has_missing)
        typical = strips.matrix(basis, self.marks[name]).mean(axis=0)
        direction = options.monotone.get(name, 0) if main else 0
        return spline_component(name, basis, typical, straight, direction)


def values_of(variable: Variable, x: Floats, sample: Rows) -> tuple[Floats, Floats]:
    """The sample's distinct values and their weights, with the extremes that it missed."""
    return distinct(x, sample.weights, (variable.low, variable.high))
