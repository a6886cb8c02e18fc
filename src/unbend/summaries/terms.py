"""Fitted terms in sentences, a table and pictures, for `fit` and `ace`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.display.page import Panel, Table, figures
from unbend.errors import counted
from unbend.tables import calendar
from unbend.tables.schema import Schema
from unbend.tables.variable import Variable
from unbend.terms.spline import SplineTerm
from unbend.terms.term import FEW_VALUES, Effect

SHAPES = "Each picture shows one column's effect with the others held fixed, and its {:.0%} band."
IMPORTANCE = (
    "Importance is a term's share of the variation, out of all the terms and the noise. Its "
    "p-value is the chance of so clear an effect if it had none."
)
FAR = "A cross at the edge is a row that lies far beyond it."
NOISE, REMAINDER, UNCLEAR = "(noise)", "(remainder)", "no clear effect"
RATIOS = (
    "A ratio is the factor between a column's two named values, with the other columns held fixed."
)
_MIDDLE = np.linspace(0.05, 0.95, 19)
_WIDER = np.r_[0.01, _MIDDLE, 0.99]
DOTS = "A dot is one row: the effect plus what the model missed there."
MOST_PANELS = 23  # with θ's, six rows of four


def ranked(effects: Sequence[Effect]) -> list[Effect]:
    return sorted(effects, key=lambda effect: -effect.importance)


def is_real(effect: Effect) -> bool:
    """Judge by the p-value, so that the words beside it in a table never disagree with it."""
    return effect.is_clear if np.isnan(effect.pvalue) else effect.pvalue < 0.05


def matters(effect: Effect, among: Sequence[Effect]) -> bool:
    """A term matters if it is real, and either 1% of all the terms or half the noise's size.

    One that outweighs the noise matters however unsure it is, as where classes are nearly apart.
    """
    total, size = sum(e.importance for e in among), effect.importance
    large = size >= max(total / 10, 1 - total)
    return large or (is_real(effect) and size >= min(total / 100, (1 - total) / 2**2))


def may_matter(effect: Effect, among: Sequence[Effect]) -> bool:
    """A term is shown, however unsure, if it is a tenth of the terms and 1% of the whole."""
    return effect.importance >= max(sum(e.importance for e in among) / 10, 0.01)


def shape(effect: Effect, among: Sequence[Effect] = ()) -> str:
    if is_real(effect):
        return effect.term.describe(effect)
    return "may be large, but unsure" if among and may_matter(effect, among) else UNCLEAR


def rounded(shares: Sequence[float]) -> list[float]:
    """Round shares to tenths of a percent that add up to 100, by the largest remainders."""
    whole, rest = np.divmod(1000 * np.clip(shares, 0, 1) + 1e-6, 1)
    whole[np.argsort(-rest, kind="stable")[: round(1000 - whole.sum())]] += 1
    return [*map(float, whole / 1000)]


def importances(effects: Sequence[Effect]) -> list[float]:
    """Return each term's share of the variance, and then the noise's."""
    shares = [effect.importance for effect in effects]
    return rounded([*shares, 1 - sum(shares)])


def round_values(column: Variable, x: Floats, shares: Floats) -> Floats:
    """Return quantiles of a number or a date, rounded by at most a fiftieth of their range."""
    at = np.nanquantile(x, shares, method="nearest")
    if not np.ptp(at) or len(np.unique(x)) <= FEW_VALUES:
        return at
    places = -int(np.floor(np.log10(np.ptp(at) / 25)))
    places = max(places, 0) if column.kind == "date" else min(places, 300)
    return np.asarray(at.round(places).clip(np.nanmin(x), np.nanmax(x)))


def typical(effect: Effect) -> Floats:
    """Return the values to compare: levels, or the middle 90% of its numbers if that will do."""
    (column,), at = effect.term.variables, effect.term.shown(effect, {}, 2 * FEW_VALUES)
    if not isinstance(effect.term, SplineTerm):
        return at
    # Values that span under two of the term's sds cannot hold its variance. It is then mostly in
    # the tails or in a missing value, and the middle would hide it.
    least = max(np.ptp(effect({column.name: at})) / 10, 2 * np.sqrt(effect.variance))
    x = effect.term.folded(effect.term.quantiles)
    middle, wider = (np.unique(round_values(column, x, shares)) for shares in (_MIDDLE, _WIDER))
    missing = [] if effect.missing is None else [np.nan]
    tries = middle, np.r_[middle, missing], wider
    if len(at) > FEW_VALUES:
        grid = at[~np.isnan(at)]
        at = np.r_[np.unique(round_values(column, grid, np.linspace(0, 1, len(grid)))), missing]
    return next((k for k in tries if np.ptp(effect({column.name: k})) > least), at)


def leading(effects: Sequence[Effect]) -> list[str]:
    if not any(map(is_real, effects)):
        return ["No column has a clear effect."]
    first, *rest = [e for e in ranked(effects) if is_real(e) or may_matter(e, effects)][:3]
    names = " and ".join(
        f"{e.term.name} ({_percent(e)}{'' if is_real(e) else ', but unsure'})" for e in rest
    )
    name, share = first.term.name, f"({_percent(first)} of the variation)"
    opening = f"{name} matters most {share}: {shape(first)}."
    if not is_real(first):
        opening = f"{name} may matter most {share}, but chance could explain it."
    return [opening, f"Next {'come' if rest[1:] else 'comes'} {names}."] if rest else [opening]


def table(
    effects: Sequence[Effect],
    part: str = "",
    ratio: str = "",
    rest: str = NOISE,
) -> Table:
    """Tabulate the terms. A named `ratio` adds a column."""
    *shares, noise = importances(effects)
    rows = [
        [e.term.name, f"{share:.1%}", _pvalue(e.pvalue), shape(e, effects)]
        + ([_ratio(e, effects)] if ratio else [])
        for e, share in sorted(zip(effects, shares, strict=True), key=lambda k: -k[0].importance)
    ]
    header = [f"term for {part}" if part else "term", "importance", "p-value", "shape"]
    header += [ratio] if ratio else []
    return Table(header, [*rows, [rest, f"{noise:.1%}", *[""] * (len(header) - 2)]], (1, 2))


def _ratio(effect: Effect, among: Sequence[Effect]) -> str:
    """Describe the ratio between the highest and the lowest of a term's typical values."""
    column = effect.term.variables[0]
    if not (effect.term.is_simple and (is_real(effect) or may_matter(effect, among))):
        return ""
    values = effect({column.name: (at := typical(effect))})
    high, low = (shown(column, at[k]) for k in (values.argmax(), values.argmin()))
    ratio = _factor(np.exp(np.ptp(values))) if np.ptp(values) < np.log(1000) else "over 1,000"
    return f"{ratio} for {high} against {low}" if high != low else ""


def _factor(ratio: float) -> str:
    """Keep two digits of the distance from 1, where there is no effect."""
    return figures(ratio, 3 if ratio < 2 else 2)


def shown(column: Variable, value: float) -> str:
    if np.isnan(value):
        return "(missing)"
    if in_words := calendar.in_words(column, value):
        return in_words
    large = column.kind == "number" and 1e4 <= abs(value) < 1e15
    return f"{value:,.15g}" if large else column.show(value)


def _pvalue(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}" if value >= 0 else ""


def panels(
    effects: Sequence[Effect],
    label: str,
    x: Encoded,
    residuals: Floats | None,
    level: float,
    title: str = "",
) -> list[Panel]:
    """Draw the leading terms. `residuals` are what the model missed on the rows x."""
    return [
        replace(
            effect.term.panel(effect, label, x, residuals, level), title=title + effect.term.name
        )
        for effect in ranked(effects)[:MOST_PANELS]
    ]


def handling(schema: Schema, n_rows: int, n_dropped: int) -> list[str]:
    """Say what was done to the data."""
    notes = [f"{counted(n_rows, 'row')} took part."]
    if n_dropped:
        why = " or with a weight of 0" if schema.weights else ""
        names = [v.name for v in (schema.target, schema.index.time) if v]
        needed = " or ".join([*names, *schema.observation.columns.values()])
        notes.append(f"{counted(n_dropped, 'row')} without {needed}{why} did not.")
    for kind in ("number", "date", "level"):
        if names := [v.name for v in schema.variables if v.kind == kind]:
            notes.append(f"Read as {kind}s: {', '.join(names)}.")
    if names := [v.name for v in schema.variables if v.has_missing]:
        notes.append(f"A missing value has an effect of its own in: {', '.join(names)}.")
    return notes


def _percent(effect: Effect) -> str:
    return f"{effect.importance:.{0 if effect.importance >= 0.095 else 1}%}"
