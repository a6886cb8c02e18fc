"""Terms in the user's words."""

from typing import Any

import numpy as np

from unbend.display.page import Table
from unbend.errors import counted
from unbend.models.shapes.term import Term, Terms
from unbend.tables.schema import Schema

SHAPES = (
    "Each picture shows one column's effect with the others held fixed, and its 95% band. A dot is "
    "one row: the effect plus what the model missed there. Importance is a term's variance, as "
    "a share of that of all the terms and the noise."
)
PAIRS = (
    "A map shows what two columns do together, on top of their own effects. Trust it where there "
    "are dots."
)
STRAIGHTNESS = "If the transformations do their job, the dots lie evenly about the line."

_FUNCTIONS = {
    "identity": "a straight line",
    "log": "log",
    "sqrt": "a square root",
    "square": "a square",
    "reciprocal": "a reciprocal",
}


def response_sentence(target: str, closest: str | None) -> str:
    if closest == "identity":
        return f"The effects add up on a scale close to {target} itself."
    if closest == "log":
        return f"The effects add up on a scale close to log({target}): they multiply {target}."
    if closest is None:
        return f"The effects add up on a curved scale of {target} that no simple function matches."
    return f"The effects add up on a scale close to {_FUNCTIONS[closest]} of {target}."


def shape(term: Term) -> str:
    """Such as 'falls, close to log'."""
    if not term._is_clear:
        return "no clear effect"
    variable = term._variables[0]
    if len(term.columns) == 2:
        return _together(term)
    if variable.kind == "level":
        effect = term._at(term._grid(2))
        high, low = variable.show(int(effect.argmax())), variable.show(int(effect.argmin()))
        return f"highest for {high}, lowest for {low}"
    if not term._gap_is_clear:
        return _curve(term)
    gap = f"{'higher' if (term.missing or 0) > 0 else 'lower'} where missing"
    return gap if term._is_flat else f"{_curve(term)}; {gap}"


def _curve(term: Term) -> str:
    variable = term._variables[0]
    effect = term._at({variable.name: term._marks[variable.name]})
    if variable.periodic:
        x = term._grid(200)
        peak = x[term.name][term._at(x).argmax()]
        return f"repeats, with a peak at {variable.show(peak, 3)}"
    if np.ptp(effect) == 0:
        return "differs in a few rows"
    course = _course(effect)
    return f"{course}, close to {_FUNCTIONS[term.closest]}" if term.closest else course


def _together(term: Term) -> str:
    first, second = term.columns
    if term._variables[0].kind == "level":
        first, second = second, first
    return f"the effect of {first} depends on {second}"


def _course(effect: Any) -> str:
    """The runs up and down, less turns under a seventh of the whole."""
    least, moves = np.ptp(effect) / 7, list[str]()
    low = high = effect[0]
    for value in effect:
        low, high = min(low, value), max(high, value)
        move = "rises" if value - low > least else "falls" if high - value > least else None
        if move:
            moves += [move] * (moves[-1:] != [move])
            low = high = value
    return ", then ".join(moves) if len(moves) <= 3 else "rises and falls several times"


def leading_terms(terms: Terms) -> list[str]:
    clear = [term for term in terms.ranked() if term._is_clear]
    if not clear:
        return ["No column has a clear effect."]
    first, *rest = clear[:3]
    found = [f"{first.name} matters most (importance {percent(first.importance)}): {shape(first)}."]
    if rest:
        names = " and ".join(f"{term.name} ({percent(term.importance)})" for term in rest)
        found.append(f"Next come{'s' * (len(rest) == 1)} {names}.")
    return found


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}"


def term_table(terms: Terms) -> Table:
    rows = [[term.name, f"{term.importance:.1%}", shape(term)] for term in terms.ranked()]
    return Table(["term", "importance", "shape"], rows, numeric=(1,))


def term_facts(terms: Terms) -> dict[str, Any]:
    return {
        name: {
            "columns": term.columns,
            "importance": term.importance,
            "closest": term.closest,
            "missing": term.missing,
            "table": term.table(50 if len(term.columns) == 1 else 12),
        }
        for name, term in terms.items()
    }


def handling(schema: Schema, n_rows: int, n_dropped: int) -> list[str]:
    """What was done to the data."""
    notes = [f"{counted(n_rows, 'row')} took part."]
    if n_dropped:
        why = " or with a weight of 0" if schema.weights else ""
        notes.append(f"{counted(n_dropped, 'row')} without {schema.target.name}{why} did not.")
    for what, chosen in [
        ("Read as numbers", lambda v: v.kind == "number"),
        ("Read as dates", lambda v: v.kind == "date"),
        ("Read as levels", lambda v: v.kind == "level"),
        ("A missing value has an effect of its own in", lambda v: v.has_missing),
    ]:
        if names := [v.name for v in filter(chosen, schema.variables)]:
            notes.append(f"{what}: {', '.join(names)}.")
    return notes
