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
from unbend.display.page import LEVEL, Band, Panel, Section, Table, to_error
from unbend.errors import counted
from unbend.fitting.additive.model import AdditiveFit
from unbend.summaries import terms
from unbend.tables.calendar import has_calendar
from unbend.tables.variable import Variable
from unbend.terms.term import FEW_VALUES, Effect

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
    size, low, high = to_error(*change)
    return (
        f"{way}, the {question.name(k)} {does} {size}{unit} ({level:.0%} interval {low} to {high})."
    )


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
        every = [(effect, part) for part in self._parts for effect in part]
        sure = {e.term.name: e for e, part in every if terms.matters(e, part)}
        large = {e.term.name: e for e, part in every if terms.may_matter(e, part)}
        self.unsure, matter = large.keys() - sure.keys(), large | sure
        self.leading = [matter[name] for name in self.importances if name in matter]

    def findings(self) -> list[str]:
        """Give the largest effect and, if chance could explain that, the largest clear one too."""
        sure = [effect for effect in self.leading if effect.term.name not in self.unsure]
        if sure and sure[0] is self.leading[0]:
            plain = [e for e in sure if not e.term.drawn][:1] if sure[0].term.drawn else []
            return [self._finding(sure[0], "matters most")] + [
                self._finding(effect, "matters most of the other columns") for effect in plain
            ]
        large = [self._finding(e, "may matter most, but is unsure") for e in self.leading[:1]]
        if not sure:
            return ["No column has a clear effect.", *large]
        return [*large, self._finding(sure[0], "has the largest clear effect")]

    def trend(self) -> list[str]:
        """A drift is no term, so say where it has gone. A whole number of years hides no season."""
        time, eta = self.model.schema.index.time, self.model.eta[self.model.family.parts[0]]
        if not (time and eta.design.has_trend):
            return []
        year, span = 365.2425 if time.kind == "date" else 1, time.high - time.low
        is_yearly = has_calendar(time) and span >= year
        start = time.high - span // year * year if is_yearly else time.low
        at = np.array([np.round(start) if is_yearly and time.kind == "date" else start, time.high])
        t = self._quick.critical_value(time.name, LEVEL)
        change = self._quick.change(self._quick({time.name: at}), t)
        return [f"There is a trend. {sentence(self.question, time, at, change, LEVEL)}"]

    def _finding(self, effect: Effect, claim: str) -> str:
        term = effect.term
        if not term.is_simple:
            return f"{term.name} {claim}: {term.describe(effect)}."
        at, k, change = self._compared(term.name)
        said = sentence(self.question, term.variables[0], at, change, LEVEL, k)
        if len(term.variables[0].labels) > 2:
            said += " Those two are the furthest apart."
        return f"{term.name} {claim}. {said}"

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
        guide = (
            "Each change is between the two values at which the average prediction differs most, "
            'and "(missing)" is an empty cell. Importance is a share of the variation among these '
            "rows, so a large change at rare values counts for little."
        )
        if self.model.eta[self.model.family.parts[0]].design.has_trend:
            guide += " The drifting trend is not counted."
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
        tables = [*filter(None, map(self._crossed, drawn))]
        return Section("Shapes", [guide], tables, lambda: [*map(self._panel, drawn)])

    def small(self) -> list[Section]:
        names = {effect.term.name for effect in self.leading}
        rest = [name for name in self.importances if name not in names]
        clear = {e.term.name for part in self._parts for e in part if terms.is_real(e)}
        rows = [[name, "clear, but small" if name in clear else terms.UNCLEAR] for name in rest]
        title = f"{counted(len(rest), 'term')} too small or too unsure to matter"
        table = Table(["term", "effect"], rows, brief=False)
        return [Section(title, [], [table], folded=True)] if rest else []

    def doubts(self) -> list[str]:
        """The largest of many changes may seem clear by chance, so its interval is no test."""
        names = [e.term.name for e in self.leading[:_LISTED] if e.term.name in self.unsure]
        if not names:
            return []
        return [
            f"Chance could explain all that {' or '.join(names)} seems to do, even if the largest "
            "change looks clear."
        ]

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
        doubt = ", unsure" if effect.term.name in self.unsure else ""
        if not effect.term.is_simple:
            return ["", effect.term.describe(effect) + doubt]
        at, k, change = self._compared(effect.term.name)
        numbers = to_error(*self._unit * change)
        size, low, high = (f"+{n}" if n.strip("0.") and n[0] != "-" else n for n in numbers)
        which = f"{self.model.classes[k]}: " if self.question.classes[1:] else ""
        ends = " to ".join(terms.shown(effect.term.variables[0], value) for value in at)
        return [ends, f"{which}{size} ({low} to {high}){doubt}"]

    def _crossed(self, effect: Effect) -> Table | None:
        """Give the answer for each combination of a pair's values, if both have only a few."""
        term, rows = effect.term, self.model.rows
        if not (term.columns[1:] and {*term.columns} <= self.importances.keys()):
            return None
        mains = [main_effect(self.model, name) for name in term.columns]
        both = [(e.term.variables[0], e.term.shown(e, rows.x, 50)) for e in mains]
        (across, tops), (down, sides) = sorted(both, key=lambda each: len(each[1]))
        if len(tops) > _LINES or len(sides) > FEW_VALUES:
            return None
        k, t = self._compared(down.name)[1], self._full.critical_value(down.name, LEVEL)
        settings = {down.name: sides.repeat(len(tops)), across.name: np.tile(tops, len(sides))}
        band = self._unit * self._full.band(self._full(settings), t, k)
        cells = np.reshape(
            ["{} ({} to {})".format(*to_error(*b)) for b in band.T], (len(sides), -1)
        )
        header = [f"{self._label(k)}, with {LEVEL:.0%} interval"]
        header += [f"{across.name} = {terms.shown(across, top)}" for top in tops]
        names = [f"{down.name} = {terms.shown(down, side)}" for side in sides]
        lines = [[name, *line] for name, line in zip(names, cells.tolist(), strict=True)]
        return Table(header, lines, range(1, len(header)))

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
