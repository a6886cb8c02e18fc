"""Tell weights that count repeats from relative ones, which only say how much each row matters.

Relative weights are divided by Σw² / Σw, so that they add up to Kish's effective number of rows,
(Σw)² / Σw². That is never more than the rows themselves, whatever the weights' units.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from unbend.arguments import flag
from unbend.arrays import Floats
from unbend.columns.table import Chunk
from unbend.errors import InputError
from unbend.limits import FEWEST_ROWS
from unbend.tables.source import Screen, Source

_HEAVY = 10  # repeats of the typical row: with fewer, they are believed


def weighed(source: Source, relative: Any, ask: bool = True) -> Source:
    """Return the source with the unit of its weights set. Whole numbers are repeats by default.

    With `ask`, whole numbers that can hardly be repeats are refused until `relative` is given.
    """
    relative = None if relative is None else flag("relative_weights", relative)
    if (name := source.screen.weights) is None:
        return source
    if relative is False:
        return source
    count, total, squares, fractional = sum(source.map(partial(_sums, source.screen)), np.zeros(4))
    if count and (relative or fractional):
        # Even where a few rows have nearly all the weight, they must be enough to fit.
        unit = min(squares / total, total / min(count, FEWEST_ROWS))
        return replace(source, screen=replace(source.screen, unit=float(unit)))
    if ask and count and not _could_be_repeats(source.head(), name):
        raise InputError(
            f"The weights in {name!r} are large whole numbers, but the rows do not look like a "
            "table of counts. If each row really was seen so many times, give "
            "relative_weights=False. If they say how much each row matters, as in a survey, give "
            "relative_weights=True."
        )
    return source


def joining(source: Source, unit: float | None) -> Source:
    """Return an update's source, whose weights are in the model's `unit` if it has one.

    Otherwise they stand beside repeats, and fractions that would add certainty are scaled down.
    """
    if unit is None:
        unit = weighed(source, None, ask=False).screen.unit
        unit = unit and max(unit, 1.0)
    return replace(source, screen=replace(source.screen, unit=unit))


def _sums(screen: Screen, chunk: Chunk) -> Floats:
    weights = chunk[str(screen.weights)].values
    return np.array([len(weights), weights.sum(), weights @ weights, np.any(weights % 1)])


def _could_be_repeats(rows: Chunk, name: str) -> bool:
    """Rows recur often only on a coarse grid of values. On a fine one, many are seen just once."""
    weights = rows[name].values
    if len(rows) < FEWEST_ROWS or np.median(weights) < _HEAVY or np.mean(weights == 1) > 0.05:
        return True
    numbers = (rows[k].values for k in rows.columns if k != name and rows[k].kind == "number")
    *_, second, first = [1, 1, *sorted(len(np.unique(values)) for values in numbers)]
    return first <= 0.75 * len(rows) and first * second <= 5 * len(rows)
