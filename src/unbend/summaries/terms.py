"""Fitted terms in sentences, a table and pictures, for `fit` and `ace`."""

from collections.abc import Sequence
from dataclasses import replace

from unbend.arrays import Encoded, Floats
from unbend.display.page import Panel, Table
from unbend.errors import counted
from unbend.tables.schema import Schema
from unbend.terms.term import Effect

SHAPES = (
    "Each picture shows one column's effect with the others held fixed, and its 95% band. "
    "Importance is a term's variance, as a share of that of all the terms and the noise. Its "
    "p-value is the chance of so clear an effect if it had none."
)
DOTS = "A dot is one row: the effect plus what the model missed there."
_MOST_PANELS = 23  # with θ's, six rows of four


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


def table(effects: Sequence[Effect]) -> Table:
    rows = [
        [each.term.name, f"{each.importance:.1%}", _pvalue(each.pvalue), shape(each)]
        for each in ranked(effects)
    ]
    return Table(["term", "importance", "p-value", "shape"], rows, numeric=(1, 2))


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
        for effect in ranked(effects)[:_MOST_PANELS]
    ]


def handling(schema: Schema, n_rows: int, n_dropped: int) -> list[str]:
    """What was done to the data."""
    notes = [f"{counted(n_rows, 'row')} took part."]
    if n_dropped:
        why = " or with a weight of 0" if schema.weights else ""
        needed = " or ".join(v.name for v in (schema.target, schema.index.time) if v)
        notes.append(f"{counted(n_dropped, 'row')} without {needed}{why} did not.")
    for kind in ("number", "date", "level"):
        if names := [v.name for v in schema.variables if v.kind == kind]:
            notes.append(f"Read as {kind}s: {', '.join(names)}.")
    if names := [v.name for v in schema.variables if v.has_missing]:
        notes.append(f"A missing value has an effect of its own in: {', '.join(names)}.")
    return notes


def _percent(effect: Effect) -> str:
    return f"{effect.importance:.{0 if effect.importance >= 0.095 else 1}%}"
