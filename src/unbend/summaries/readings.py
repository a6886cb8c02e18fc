"""Readings taken back to x, as a table and in words."""

from collections.abc import Iterator, Sequence

import numpy as np

from unbend.arrays import Floats
from unbend.display.page import Table
from unbend.summaries.numbers import cells, percent
from unbend.tables.variable import Variable

_NOTES = {
    "beyond": "the fit does not reach the reading, so there is no estimate",
    "extrapolated": "the estimate lies outside the data",
    "ambiguous": "separate values match the reading",
    "unbounded": "the interval has no end on one side, or on both",
    "below-detection": "the amount is under the detection limit",
    "below-quantitation": "the amount is detected, but is under the quantitation limit",
}


def table(
    x: Variable,
    target: str,
    readings: Floats,
    ends: Floats,
    notes: Sequence[Sequence[str]],
    level: float,
) -> Table:
    """`ends` has three rows: the estimates, and the lower and the upper ends of their intervals."""

    def shown(estimate: float, lower: float, upper: float) -> tuple[str, str]:
        if x.kind != "date":
            return cells(estimate, lower, upper)
        # A day, an hour, a minute or a second: the longest that is small beside the interval.
        if parts := next((k for k in (1, 24, 1440, 86400) if (upper - lower) * k > 10), 0):
            estimate, lower, upper = np.round(np.array([estimate, lower, upper]) * parts) / parts
        low, high = (x.show(end) if np.isfinite(end) else "any date" for end in (lower, upper))
        value = x.show(estimate) if np.isfinite(estimate) else ""
        return value, "" if np.isnan(lower) else f"{low} to {high}"

    rows = [
        [f"{y:.6g}", *shown(*numbers), ", ".join(words)]
        for y, numbers, words in zip(readings, ends.T.tolist(), notes, strict=True)
    ]
    return Table([target, x.name, f"{percent(level)} interval", "note"], rows, (0, 1, 2))


def findings(shown: Table, level: float) -> Iterator[str]:
    """Give a single reading's answer, and explain the notes that occur."""
    target, x, interval, _ = shown.header
    if len(shown.rows) == 1 and shown.rows[0][1]:
        y, value, between, _ = shown.rows[0]
        within = f" ({interval} {between})" if between else ""
        yield f"A reading of {target} = {y} means {x} = {value}{within}."
    yield f"Each interval holds the true {x} with probability {percent(level)}."
    used = {word for row in shown.rows for word in row[-1].split(", ")}
    if told := [f'"{word}" means that {text}' for word, text in _NOTES.items() if word in used]:
        yield f"In the notes, {'; '.join(told)}."
