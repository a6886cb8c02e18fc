"""What matters most and by how much, in the target's own units: a table, and each shape."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from unbend.answers.averages import Averaging, main_effect
from unbend.answers.question import Question
from unbend.arrays import Encoded, Floats
from unbend.display.page import Band, Panel, Section, Table, figures
from unbend.errors import counted
from unbend.fitting.additive.model import AdditiveFit
from unbend.predictive.scores import LEVEL
from unbend.summaries import terms
from unbend.tables.variable import Variable
from unbend.terms.term import Effect

MOST_CLASSES = 12  # the time grows with the cube of their number
_LISTED, _DRAWN = 6, 18  # terms on the first screen, and pictures
_QUICK = 250  # rows, whose average is close enough to draw
_LINES = 4  # in the picture of a pair


def sentence(
    question: Question,
    column: Variable,
    at: Floats,
    change: Floats,
    level: float,
    k: int = 0,
    ratio: bool = False,
) -> str:
    start, end = (terms.shown(column, value) for value in at)
    way = f"With {column.name} = {end} rather than {start}"
    does = "rises by" if change[0] >= 0 else "falls by"
    unit = " percentage points" if question.classes and not ratio else ""
    if ratio:
        does = "is multiplied by"
    else:
        change = (change if change[0] >= 0 else -change[[0, 2, 1]]) * (100 if unit else 1)
    wide = ratio and not change[2] < 2 * change[1]
    size, low, high = map(figures, change) if wide else _together(change)
    return (
        f"{way}, the {question.name(k)} {does} {size}{unit} ({level:.0%} interval {low} to {high})."
    )


def _together(values: Floats, sign: str = "") -> list[str]:
    """Write an estimate and its interval to the place of the second digit of its width."""
    size = max(np.ptp(values), 1e-4 * np.abs(values).max())
    if not 1e-5 < size < 1e9:
        return [f"{value:{sign}.4g}" for value in values]
    places = 1 - int(np.floor(np.log10(size)))
    return [f"{round(value, places) + 0:{sign},.{max(places, 0)}f}" for value in values]


class Answers:
    """`residuals` are what the model missed on its shown rows."""

    def __init__(self, model: AdditiveFit, residuals: Floats | None) -> None:
        self.model, self.residuals, size = model, residuals, len(model.classes)
        self.question = Question(model, (1,) if size == 2 else tuple(range(size)))
        self._unit = 100 if self.question.classes else 1
        self._parts = [model.reported[part].effects for part in model.family.parts]
        self._comparisons = dict[str, tuple[Floats, int, Floats]]()
        shares = defaultdict[str, float](float)  # of each term: its mean over the parts
        for effects in self._parts:
            for effect, share in zip(effects, terms.importances(effects), strict=False):
                shares[effect.term.name] += share / len(self._parts)
        self.importances = dict(sorted(shares.items(), key=lambda item: -item[1]))
        matter = {e.term.name: e for part in self._parts for e in part if terms.matters(e, part)}
        self.leading = [matter[name] for name in self.importances if name in matter]

    def findings(self) -> list[str]:
        if not self.leading:
            return ["No column has a clear effect."]
        term = self.leading[0].term
        opening = f"{term.name} matters most"
        if not term.is_simple:
            return [f"{opening}: {terms.shape(self.leading[0])}."]
        at, k, change = self._compared(term.name)
        return [f"{opening}. {sentence(self.question, term.variables[0], at, change, LEVEL, k)}"]

    def opening(self) -> Section:
        listed, several = self.leading[:_LISTED], len(self.question.classes) > 1
        shares = [self.importances[effect.term.name] for effect in listed]
        rows = [[effect.term.name, *self._cells(effect)] for effect in listed]
        if rest := len(self.importances) - len(listed):
            rows.append([f"({counted(rest, 'other term' if listed else 'term')})", "", ""])
            shares.append(sum(self.importances.values()) - sum(shares))
        if remainder := self.model.remainder:
            rows.append([terms.REMAINDER, "", "what no sum of curves can say"])
            shares.append(remainder.share * (1 - sum(shares)))
        rows.append([terms.NOISE, "", ""])
        shares = terms.rounded([*shares, 1 - sum(shares)])
        rows = [[name, f"{s:.1%}", *cells] for s, (name, *cells) in zip(shares, rows, strict=True)]
        what = "probability, in points" if self.question.classes else self.question.name()
        header = ["term", "importance", "from, to", f"change in {what} ({LEVEL:.0%} interval)"]
        guide = "Each change is an average over the rows, with their other columns as they are."
        guide += " It is for the class that changes most." if several else ""
        return Section("What matters most", [guide], [Table(header, rows, (1,), bars=shares)])

    def shapes(self) -> Section:
        guide = (
            "Each picture shows what the model predicts on average, if every row had one value of "
            f"the column and kept its others. The bands and bars are {LEVEL:.0%} intervals of that "
            "average."
        )
        if self.residuals is not None:
            guide += f" A dot is one row: the average plus what the model missed. {terms.FAR}"
        drawn = self.leading[:_DRAWN] or [e for e in self._parts[0] if e.term.is_simple][:3]
        return Section("Shapes", [guide], [], lambda: [*map(self._panel, drawn)])

    def small(self) -> list[Section]:
        names = {effect.term.name for effect in self.leading}
        rest = [name for name in self.importances if name not in names]
        clear = {e.term.name for part in self._parts for e in part if terms.is_real(e)}
        rows = [[name, "clear, but small" if name in clear else terms.UNCLEAR] for name in rest]
        title = f"{counted(len(rest), 'term')} too small or too unsure to matter"
        table = Table(["term", "effect"], rows, brief=False)
        return [Section(title, [], [table], folded=True)] if rest else []

    def twins(self) -> list[str]:
        """Warn of leading columns that move together."""
        columns = [e.term.variables[0] for e in self.leading[:_LISTED] if not e.term.columns[1:]]
        names = [v.name for v in columns if not (v.labels or v.periodic)]
        x = np.reshape([self.model.rows.x[name] for name in names], (-1, len(self.model.rows)))
        x = x[:, ~np.isnan(x).any(axis=0)]
        if min(x.shape) < 2:
            return []
        ranks = np.array([np.searchsorted(np.sort(values), values) for values in x], float)
        ranks -= ranks.mean(axis=1, keepdims=True)
        ranks /= np.linalg.norm(ranks, axis=1, keepdims=True) + 1e-300
        close = np.sum(np.abs(ranks @ ranks.T) > 0.85, axis=1) > 1  # a variance inflation near 4
        if not close.any():
            return []
        *some, last = compress(names, close)
        return [
            f"{', '.join(some)} and {last} move closely with one another, so trust their sum more "
            "than how it is split between them."
        ]

    def _cells(self, effect: Effect) -> list[str]:
        if not effect.term.is_simple:
            return ["", terms.shape(effect)]
        at, k, change = self._compared(effect.term.name)
        size, low, high = _together(self._unit * change, "+")
        which = f"{self.model.classes[k]}: " if self.question.classes[1:] else ""
        ends = " to ".join(terms.shown(effect.term.variables[0], value) for value in at)
        return [ends, f"{which}{size} ({low} to {high})"]

    @cached_property
    def _quick(self) -> Averaging:
        return Averaging(self.question, _QUICK // 3 if self.question.has_remainder else _QUICK)

    @cached_property
    def _full(self) -> Averaging:
        return Averaging(self.question)

    def _compared(self, name: str) -> tuple[Floats, int, Floats]:
        """Return the two values between which an answer changes most, its index, and the change."""
        if name not in self._comparisons:
            effect = main_effect(self.model, name)
            at = terms.typical(effect)
            values = self._quick.roughly({name: at})
            k = int(np.ptp(values, axis=1).argmax())
            at = at[[values[k].argmin(), values[k].argmax()]]
            at = at if effect.term.variables[0].labels else np.sort(at)
            reach = self._full.critical_value(name, LEVEL)
            self._comparisons[name] = at, k, self._full.change(self._full({name: at}), reach, k=k)
        return self._comparisons[name]

    def _band(self, name: str, settings: Encoded, k: int) -> Floats:
        reach = self._quick.critical_value(name, LEVEL)
        return self._quick.band(self._quick(settings), reach, k)

    def _label(self, k: int) -> str:
        if not self.question.classes:
            return self.question.name()
        target = self.model.schema.target
        if not target.labels:
            return "chance of success (%)"
        return f"{target.name} is {target.show(self.question.classes[k])} (%)"

    def _panel(self, effect: Effect) -> Panel:
        term, x, link = effect.term, self.model.rows.x, self.model.family.link
        if term.columns[1:] and {*term.columns} <= self.importances.keys():
            return self._pair(effect)
        if not term.is_simple:  # some groups' slopes, or a cycle that changes
            return term.panel(effect, "effect", x, None, LEVEL)
        at, k = term.shown(effect, x, 50), self._compared(term.name)[1]
        band = self._band(term.name, {term.name: at}, k)
        dots, drawn = None, ~np.isnan(at)
        if self.residuals is not None and drawn.any() and not term.variables[0].labels:
            curve = np.interp(term.folded(x[term.name]), at[drawn], band[0, drawn])
            dots = link.inverse(link(curve) + self.residuals)
        return term.picture(at, self._unit * band, self._label(k), x, dots)

    def _pair(self, effect: Effect) -> Panel:
        """Draw one column's shape at a few values of the other, as far as there are such rows."""
        x, k = self.model.rows.x, self._compared(effect.term.columns[0])[1]
        both = [main_effect(self.model, name) for name in effect.term.columns]
        across, other = sorted(
            both, key=lambda e: (bool(e.term.variables[0].labels), -len(np.unique(x[e.term.name])))
        )
        (column,), values = other.term.variables, x[other.term.name]
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        levels = np.sort(distinct[np.argsort(-counts, kind="stable")[:_LINES]])
        if not column.labels and len(distinct) > _LINES:
            levels = np.unique(terms.round_values(column, values, np.array([0.15, 0.5, 0.85])))
        nearest = np.abs(values[:, None] - levels).argmin(axis=1)
        pictures, layers = list[Any](), list[Any]()
        for j, level in enumerate(levels):
            near = values == level if column.labels else (nearest == j) & ~np.isnan(values)
            some = {name: x[name][near] for name in x} if near.sum() > 2 else x
            at = across.term.shown(across, some, 25)
            at = at[~np.isnan(at)]
            settings = {across.term.name: at, column.name: np.full(len(at), level)}
            band = self._unit * self._band(across.term.name, settings, k)
            pictures.append(across.term.picture(at, band, self._label(k), x, None))
            for layer in pictures[j].layers:
                label = "" if isinstance(layer, Band) else terms.shown(column, level)
                layers.append(replace(layer, series=j, label=label))
        first: Panel = pictures[0]
        title = f"{across.term.name}, by {column.name}"
        return replace(first, title=title, layers=layers, log_x=across.term.wants_log)
