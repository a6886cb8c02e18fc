"""What a model keeps of its held-out rows: the scores, the worst rows, and some dots to draw."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unbend.arrays import Bools, Floats, Record
from unbend.driver.family import Family
from unbend.driver.outliers import Errors
from unbend.fitting.checks.holdout import LEVELS, HeldOut
from unbend.fitting.checks.scores import scores
from unbend.moments.folds import N_FOLDS
from unbend.predictive.scores import LEVEL, Scores
from unbend.solve import student
from unbend.tables.survey import plotted_rows

_WORST = 10  # rows to name

Place = Callable[[int], str]  # from a row's number to where the user finds it


@dataclass(frozen=True)
class Checks:
    scores: dict[str, Any]
    coverage: Floats  # the share of rows inside their interval, at each of LEVELS
    worst: list[dict[str, Any]]
    dots: Floats  # for some rows: the target, its predicted median, and the scaled error
    groups: str | None  # the column by which rows were held out
    n_checked: int
    n_rows: int  # those that the model had when it was checked

    @classmethod
    def of(
        cls,
        family: Family,
        held: HeldOut,
        place: Place,
        n_rows: int,
        question: str = "new row",
        groups: str | None = None,
    ) -> Self:
        wild = _wild(held)
        losses = np.array([held.squares, -held.log_density, held.covered])
        every = Scores.of_losses(losses, held.measured, held.repeats).value()
        tame = Scores.of_losses(losses[:, ~wild], held.measured[~wild], held.repeats[~wild]).value()
        about = {
            "question": question,
            "n_trials": round(held.n_units),
            "rmse_interval": _rmse_interval(held, held.repeats * ~wild),
            "wild_rows": [*map(place, np.unique(held.numbers[wild]).tolist())],
            "rmse_of_all": every["rmse"],
        }
        return cls(
            every | {key: tame[key] for key in ("rmse", "r2")} | scores(family, held) | about,
            held.repeats @ held.inside / held.repeats.sum(),
            worst_rows(held, place),
            np.array([held.y, held.median, held.errors])[:, plotted_rows(len(held.y))],
            groups,
            len(np.unique(held.numbers)),
            n_rows,
        )

    @property
    def question(self) -> str:
        """What the checks answer for: "new row", "new group" or "future"."""
        return str(self.scores["question"])

    def diagnostics(self) -> Record:
        return self.scores | {
            "level": LEVEL,
            "calibration": {"level": LEVELS, "coverage": self.coverage},
            "worst_rows": self.worst,
            "groups": self.groups,
            "n_rows": self.n_checked,
        }


def worst_rows(held: HeldOut, place: Place) -> list[dict[str, Any]]:
    columns = {key: getattr(held, key) for key in ("median", "lower", "upper", "mean")}
    columns = {"actual": held.y} | columns | {"density": np.exp(held.log_density)}
    # A weighted row may stand in every fold, and is named once.
    order = np.argsort(-np.abs(held.errors), kind="stable")[: N_FOLDS * _WORST]
    order = order[np.sort(np.unique(held.numbers[order], return_index=True)[1])][:_WORST]
    return [
        {"row": row, "place": place(row)} | {key: float(columns[key][k]) for key in columns}
        for k, row in zip(order, held.numbers[order].tolist(), strict=True)
    ]


def _wild(held: HeldOut) -> Bools:
    """Return the outliers among the errors in the target's units, which would set the RMSE alone.

    Where the noise is skewed such errors are ordinary, so the row must also lie five scales out, or
    have a prediction beyond every row's target.
    """
    possible = (held.y.min() <= held.mean) & (held.mean <= held.y.max())
    sizes = np.sqrt(np.nan_to_num(held.squares)).clip(max=1e100)
    errors = Errors(sizes, held.repeats, held.n_units - 1, ~possible | (np.abs(held.errors) > 5))
    return errors.beyond_chance(errors.swaying())


def _rmse_interval(held: HeldOut, repeats: Floats) -> list[float]:
    """Return it at LEVEL, from how the squared errors vary between the units."""
    alone = np.isnan(held.units)
    which = np.unique(np.where(alone, -1 - np.cumsum(alone), held.units), return_inverse=True)[1]
    repeats = repeats * ~np.isnan(held.squares)
    squares = np.where(repeats > 0, held.squares, 0)
    mean = squares @ repeats / (repeats.sum() or 1)
    if not which.max() or not 0 < mean < np.inf:
        return [0.0, np.inf]
    shares = np.bincount(which, repeats * (squares / mean - 1)) / repeats.sum()
    error = np.sqrt(shares @ shares * len(shares) / (len(shares) - 1))  # of the log of the mean
    half = min(student.critical_value(LEVEL, len(shares) - 1) * error / 2, 10)
    return [float(np.sqrt(mean) * np.exp(sign * half)) for sign in (-1, 1)]
