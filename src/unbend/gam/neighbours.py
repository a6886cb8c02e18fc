"""The warning for a fit that has no groups and no time, though its rows seem to have some."""

import numpy as np

from unbend.gam.frame import ModelFrame
from unbend.gam.validation import HeldOut
from unbend.solve import serial

_REMEDY = "If they follow each other in time, give `time`. If they come in batches, give `groups`."


def warnings(frame: ModelFrame, held: HeldOut, head: HeldOut | None, discrete: bool) -> list[str]:
    """In the order of the rows, and of each column of dates.

    A large table's sample has no close neighbours, so its first rows, `head`, are tried too.
    """
    if np.mean((held.y - held.median) ** 2) < serial.EXACT * held.y.var():
        return []

    def likeness(rows: HeldOut, order: np.ndarray) -> float:
        errors = rows.y - rows.mean if discrete else rows.errors.clip(-4, 4)
        return serial.of_errors(errors[order], rows.y[order])

    # A weighted row may stand in every fold, and counts once.
    each = [(rows, np.unique(rows.numbers, return_index=True)[1]) for rows in (held, head) if rows]
    if found := max(likeness(*both) for both in each):
        return serial.warning(found, _REMEDY)
    for v in frame.variables:
        if v.kind == "date":
            dates = frame.sample.x[v.name][np.argsort(frame.sample.numbers)]
            if found := likeness(held, each[0][1][np.argsort(dates, kind="stable")]):
                return serial.warning(found, f"Give time={v.name!r}.", f", by {v.name!r},")
    return []
