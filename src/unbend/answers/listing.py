"""Many curves as users ask for them: by label, and as a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from unbend.answers import quantities
from unbend.answers.quantities import Measured
from unbend.arguments import tails
from unbend.arrays import Floats, Ints
from unbend.driver.nonlinear import PROFILED
from unbend.errors import InputError, counted, no_such
from unbend.fitting.curves.state import CurveState
from unbend.fitting.many.member import member
from unbend.fitting.many.posterior import Posterior
from unbend.laws.batch import taken
from unbend.laws.quantity import Quantity
from unbend.tables.variable import Variable


class NoSuchCurveError(InputError, KeyError):
    """So that `curves[label]` fails both as a dict does and as any bad input does."""

    __str__ = InputError.__str__


@dataclass(frozen=True)
class Listing:
    posterior: Posterior

    @property
    def column(self) -> Variable:
        """The column whose levels are the table's rows."""
        column = self.posterior.fit.request.by or self.posterior.fit.request.groups
        assert column
        return column

    @cached_property
    def headline(self) -> Ints:
        """The units that `coef` and `derive` are about: the typical curves, where there are any."""
        fit = self.posterior.fit
        return np.arange(fit.n_curves if fit.population else 0, len(self.posterior.dof))

    @cached_property
    def listed(self) -> Ints:
        """The units that have a row in the table."""
        fit = self.posterior.fit
        return self.headline if fit.request.by else np.arange(fit.n_curves)

    def table(self, more: Sequence[str], level: float) -> dict[str, Any]:
        fit, labels = self.posterior.fit, self.column.labels
        asked = self.asked([*quantities.usual(fit.law.names, fit.law), *more])
        asked = [*{quantity.text: quantity for quantity in asked}.values()]
        found, estimates, notes = self.judged(self.listed, [k.text for k in asked], level)
        counts = np.diff(fit.firsts) + fit.set_aside
        if fit.population and fit.request.by:
            counts = np.bincount(fit.population.levels, counts).astype(np.int64)
        rest: dict[str, Any] = quantities.columns(found, estimates, asked)
        rest |= {"n_rows": counts, "note": np.array(notes, object)}
        name = self.column.name + "_" if self.column.name in rest else self.column.name
        are_numbers = len({*map(type, labels)}) == 1 and not isinstance(labels[0], str)
        return {name: np.array(labels, None if are_numbers else object)} | rest

    def asked(self, texts: Sequence[str]) -> list[Quantity]:
        fit = self.posterior.fit
        return [Quantity.of(text, fit.law.names, fit.law, fit.span.along) for text in texts]

    def measured(self, units: Ints, texts: Sequence[str], level: float) -> Measured:
        tails(level)
        names, first = self.posterior.fit.law.names, self.listed[0]
        is_usual = level == PROFILED and texts[: len(names)] == names
        if not (is_usual and first <= units[0] <= self.listed[-1]):
            return quantities.of_many(self.posterior, units, self.asked(texts), level)
        found: Measured = taken(self._usual, units - first)
        if more := self.asked(texts[len(names) :]):
            return found.joined(quantities.of_many(self.posterior, units, more, level))
        return found

    def judged(
        self, units: Ints, texts: Sequence[str], level: float
    ) -> tuple[Measured, Floats, list[str]]:
        """Also return the estimates that the curves determine, and a note on each curve."""
        fit, found = self.posterior.fit, self.measured(units, texts, level)
        x = fit.features.names[fit.span.along]
        estimates, notes = quantities.judged(found, self.asked(texts), fit.law, x)
        curves = np.flatnonzero(units < fit.n_curves)
        for k in curves[np.isin(units[curves], fit.outlying_curves)]:
            notes[k] = "; ".join(filter(None, [notes[k], "an outlier is set aside"]))
        for k in curves[~np.isin(units[curves], fit.fitted)]:
            notes[k] = self._why_unfitted(units[k])
        return found, estimates, notes

    def unit(self, label: Any) -> int:
        """With both `by` and `groups`, a pair of labels is a subject's."""
        fit = self.posterior.fit
        by, groups, population = fit.request.by, fit.request.groups, fit.population
        if not (isinstance(label, tuple) and len(label) == 2 and by and groups and population):
            return int(self.listed[_code(self.column, label)])
        level, subject = _code(by, label[0]), _code(groups, label[1])
        if not (theirs := (population.levels == level) & (population.subjects == subject)).any():
            raise InputError(f"The subject {label[1]!r} has no rows in the level {label[0]!r}.")
        return int(theirs.argmax())

    def member(self, unit: int) -> CurveState:
        if np.isnan(self.posterior.points[:, unit]).any():
            label, reason = self.column.labels[unit], self._why_unfitted(unit)
            raise InputError(f"{label!r} has no curve ({reason}). Give it other rows.")
        found = self.measured(np.array([unit]), self.posterior.fit.law.names, PROFILED)
        return member(self.posterior, unit, np.hstack([found.lower, found.upper]).T)

    @cached_property
    def _usual(self) -> Measured:
        """The listed units' coefficients, at the usual level. They are slow to find."""
        asked = self.asked(self.posterior.fit.law.names)
        return quantities.of_many(self.posterior, self.listed, asked, PROFILED)

    def _why_unfitted(self, unit: int) -> str:
        fit = self.posterior.fit
        if (count := np.diff(fit.firsts)[unit]) < (needed := max(int(np.sum(~fit.shared)), 1)):
            return f"too few rows: it has {count}, and the law needs {counted(needed, 'row')}"
        return "the law is not finite in every row"


def _code(column: Variable, label: Any) -> int:
    if np.ndim(label) or (code := int(column.read([label])[0])) < 0:
        absent = no_such("level", str(label), map(str, column.labels))
        raise NoSuchCurveError(f"In {column.name!r}: {absent}")
    return code
