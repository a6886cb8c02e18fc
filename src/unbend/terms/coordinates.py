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
    """Each has mean 0 and variance 1 on the rows that it was made from."""

    columns: tuple[str, ...]
    levels: tuple[Floats | None, ...]  # for a column of levels: levels by its coordinates
    periods: tuple[float, ...]  # or 0
    centre: Floats
    scale: Floats  # 0 for a coordinate that is left out

    @classmethod
    def of(cls, effects: Sequence[Effect], x: Encoded) -> Self:
        alone = (effect for effect in effects if not effect.term.columns[1:])
        kept = sorted(alone, key=lambda effect: -effect.importance)[:_MOST_COLUMNS]
        levels: list[Floats | None] = []
        for effect in kept:
            size = len(effect.term.variables[0].labels)
            few = np.eye(size)[:, size == 2 :] if size <= _FEW_LEVELS else None
            levels.append(
                None if not size else effect(effect.term.grid(0))[:, None] if few is None else few
            )
        names, periods = (tuple(getattr(e.term, key) for e in kept) for key in ("name", "period"))
        raw = cls(names, tuple(levels), periods, np.zeros(0), np.zeros(0)).raw(x)
        known = np.ma.masked_invalid(raw)
        centre, size = known.mean(axis=0).filled(0), np.ma.ptp(known, axis=0).filled(0)
        sd = size * ((known - centre) / (size + 1e-300)).std(axis=0).filled(0)
        return cls(names, tuple(levels), periods, centre, sd)

    def __call__(self, x: Encoded) -> Floats:
        """Rows by coordinates. What is missing or unknown lies at the centre."""
        used = self.scale > 0
        found = (self.raw(x)[:, used] - self.centre[used]) / self.scale[used]
        return np.asarray(np.nan_to_num(found).clip(-_FAR, _FAR))

    def raw(self, x: Encoded) -> Floats:
        found = [np.zeros(len(next(iter(x.values()))))]
        for name, levels, period in zip(self.columns, self.levels, self.periods, strict=True):
            own = x[name]
            if levels is not None:
                codes = np.where(own < len(levels), own, -1).astype(np.int64)
                found += [*np.vstack([levels, levels[0] * np.nan])[codes].T]
                continue
            turn = 2 * np.pi * own / (period or np.inf)
            found += [np.cos(turn), np.sin(turn)] if period else [own]
            found.append(1.0 * np.isnan(own))
        return np.column_stack(found)
