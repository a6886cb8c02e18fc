"""Fitted terms in sentences, a table and pictures, for `fit` and `ace`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.display.page import Panel, Table, figures
from unbend.errors import counted
from unbend.tables.schema import Schema
from unbend.terms.term import Effect

SHAPES = (
    "Each picture shows one column's effect with the others held fixed, and its 95% band. "
    "Importance is a term's variance, as a share of that of all the terms and the noise. Its "
    "p-value is the chance of so clear an effect if it had none."
)
RATIOS = (
    "A ratio compares a column's most and least favourable values, among its levels or the middle "
    "90% of its numbers, with the other columns held fixed."
)
_MIDDLE = np.linspace(0.05, 0.95, 19)
DOTS = "A dot is one row: the effect plus what the model missed there."
MOST_PANELS = 23  # with θ's, six rows of four


def ranked(effects: Sequence[Effect]) -> list[Effect]:
    return sorted(effects, key=lambda effect: -effect.importance)


def shape(effect: Effect) -> str:
    return effect.term.describe(effect) if effect.is_clear else "no clear effect"


def leading(effects: Sequence[Effect]) -> list[str]:
    if not (clear := [effect for effect in ranked(effects) if effect.is_clear]):
        return ["No column has a clear effect."]
    first, *rest = clear[:3]
    names = " and ".join(f"{effect.term.name} ({_percent(effect)})" for effect in rest)
    return [
        f"{first.term.name} matters most (importance {_percent(first)}): {shape(first)}.",
        *[f"Next come{'s' * (len(rest) == 1)} {names}."] * bool(rest),
    ]


def table(
    effects: Sequence[Effect], part: str = "", ratio: str = "", x: Encoded | None = None
) -> Table:
    """With the name of a `ratio`, each term's is given, from the rows x."""
    rows = [
        [each.term.name, f"{each.importance:.1%}", _pvalue(each.pvalue), shape(each)]
        + ([_ratio(each, x)] if ratio and x else [])
        for each in ranked(effects)
    ]
    header = [f"term for {part}" if part else "term", "importance", "p-value", "shape"]
    return Table(header + [ratio] * bool(ratio and x), rows, numeric=(1, 2))


def _ratio(effect: Effect, x: Encoded) -> str:
    """Between the highest and the lowest of its levels, or of its middle 90% of values."""
    column, *others = effect.term.variables
    if others or not effect.is_clear or np.isnan(x[column.name]).all():
        return ""
    at = (
        effect.term.grid(0)[column.name]
        if column.labels
        else np.nanquantile(x[column.name], _MIDDLE, method="nearest")
    )
    values = effect({column.name: at})
    high, low = (column.show(at[k], 3) for k in (values.argmax(), values.argmin()))
    ratio = figures(np.exp(np.ptp(values))) if np.ptp(values) < np.log(1000) else "over 1,000"
    return f"{ratio} for {high} against {low}" * (high != low)


def _pvalue(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}" if value >= 0 else ""


def panels(
    effects: Sequence[Effect], label: str, x: Encoded, left: Floats | None, title: str = ""
) -> list[Panel]:
    """The leading terms. `left` is what the model missed on the rows x."""
    return [
        replace(
            effect.term.panel(effect, label, x, left),
            title=title + effect.term.name + f" ({_percent(effect)})" * (not title),
        )
        for effect in ranked(effects)[:MOST_PANELS]
    ]


def handling(schema: Schema, n_rows: int, n_dropped: int) -> list[str]:
    """What was done to the data."""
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
