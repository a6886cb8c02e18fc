"""A row's columns as a point, so that rows which are alike lie near each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.terms.term import Effect

_MOST_COLUMNS = 30  # in more dimensions, no row has near neighbours
_FEW_LEVELS = 6  # each has an indicator; more are placed by their effects
_FAR = 1e3  # standard deviations: farther is no different, and a square could overflow


@dataclass(frozen=True)
class Coordinates:
    """A map from rows to coordinates, each with mean 0 and variance 1 on the training rows."""

    columns: tuple[str, ...]
    levels: tuple[Floats | None, ...]  # for a column of levels: levels by its coordinates
    periods: tuple[float, ...]  # or 0
    centre: Floats
    scale: Floats  # 0 for a coordinate that is left out

    @classmethod
    def of(cls, effects: Sequence[Effect], x: Encoded) -> Self:
        alone = (effect for effect in effects if effect.term.is_simple)
        kept = sorted(alone, key=lambda effect: -effect.importance)[:_MOST_COLUMNS]
        names = tuple(effect.term.name for effect in kept)
        periods = tuple(effect.term.period for effect in kept)
        levels = tuple(map(_level_coordinates, kept))
        raw = cls(names, levels, periods, np.zeros(0), np.zeros(0)).raw(x)
        present = np.ma.masked_invalid(raw)
        centre, size = present.mean(axis=0).filled(0), np.ma.ptp(present, axis=0).filled(0)
        sd = size * ((present - centre) / (size + 1e-300)).std(axis=0).filled(0)
        return cls(names, levels, periods, centre, sd)

    def __call__(self, x: Encoded) -> Floats:
        """Return rows by coordinates. A missing or unknown value lies at the centre."""
        used = self.scale > 0
        scaled = (self.raw(x)[:, used] - self.centre[used]) / self.scale[used]
        return np.asarray(np.nan_to_num(scaled).clip(-_FAR, _FAR))

    def raw(self, x: Encoded) -> Floats:
        axes = [np.zeros(len(next(iter(x.values()))))]
        for name, levels, period in zip(self.columns, self.levels, self.periods, strict=True):
            values = x[name]
            if levels is not None:
                codes = np.where(values < len(levels), values, -1).astype(np.int64)
                axes += [*np.vstack([levels, levels[0] * np.nan])[codes].T]
                continue
            turn = 2 * np.pi * values / (period or np.inf)
            axes += [np.cos(turn), np.sin(turn)] if period else [values]
            axes.append(1.0 * np.isnan(values))
        return np.column_stack(axes)


def _level_coordinates(effect: Effect) -> Floats | None:
    size = len(effect.term.variables[0].labels)
    if size > _FEW_LEVELS:
        return effect(effect.term.grid(0))[:, None]
    return np.eye(size)[:, 1 if size == 2 else 0 :] if size else None
