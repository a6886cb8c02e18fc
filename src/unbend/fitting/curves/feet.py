"""Errors in x, by orthogonal distance (York 1966; Britt and Luecke 1973).

A row's *foot* is the point of the curve at which (Δx / σx)² + (Δy / σy)² is least. With g the slope
there, the row counts as a reading of y + g Δx at the foot, whose variance is σy² + g² σx². The
curve is fitted to those, and the feet are found again.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from unbend.arrays import Floats
from unbend.frames.features import Features
from unbend.frames.rows import Rows
from unbend.tables.observation import SIGMA, SIGMA_X, X_NOISE, X_SHIFT, Y_SHIFT

TURNS = 40  # a backstop
_STEPS = 6  # toward the feet, which on a line takes one


def adjusted(rows: Rows, features: Features) -> Rows:
    """Return the rows as they count, at their feet."""
    if SIGMA_X not in rows.x:
        return rows
    name = features.names[0]
    return replace(
        rows, x={**rows.x, name: rows.x[name] + rows.x[X_SHIFT]}, y=rows.y + rows.x[Y_SHIFT]
    )


@np.errstate(all="ignore")
def moved(
    rows: Rows, features: Features, curve: Callable[[Floats], Floats], dispersion: Floats | float
) -> Rows:
    """Return the rows with their feet on this curve. A row's σy² is dispersion · sigma²."""
    x, sigma_x = rows.x[features.names[0]], rows.x[SIGMA_X]
    noise, step = dispersion * rows.x[SIGMA] ** 2, np.maximum(1e-4 * sigma_x, 1e-8 * np.abs(x))

    def at(shift: Floats) -> tuple[Floats, Floats, Floats]:
        gap, slope = rows.y - curve(x + shift), curve(x + shift + step) - curve(x + shift - step)
        distance = np.nan_to_num(gap**2 * sigma_x**2 / noise + shift**2, nan=np.inf, posinf=np.inf)
        return gap, np.nan_to_num(slope / (2 * step), posinf=0, neginf=0), distance

    shift, share = np.zeros(len(x)), np.ones(len(x))
    gap, slope, distance = at(shift)
    for _ in range(_STEPS):
        foot = sigma_x**2 * slope * (gap + slope * shift) / (noise + (slope * sigma_x) ** 2)
        trial = at(foot := shift + share * np.nan_to_num(foot - shift))
        nearer = trial[2] <= distance
        shift, gap, slope, distance = np.where(
            nearer, [foot, *trial], [shift, gap, slope, distance]
        )
        share = np.where(nearer, 1, share / 3)
    more = np.abs(slope) * sigma_x / np.sqrt(dispersion)
    return replace(rows, x={**rows.x, X_SHIFT: shift, Y_SHIFT: slope * shift, X_NOISE: more})


def have_settled(before: Rows, after: Rows, share: float = 1e-6) -> bool:
    noise = np.hypot(after.x[SIGMA], after.x[X_NOISE])
    weights = np.abs(after.x[X_NOISE] - before.x[X_NOISE]) <= share * noise
    feet = np.abs(after.x[X_SHIFT] - before.x[X_SHIFT]) <= share * after.x[SIGMA_X]
    return bool(np.all(weights & feet))
