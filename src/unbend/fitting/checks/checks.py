"""What a model keeps of its held-out rows: the scores, the worst rows, and some dots to draw."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from unbend.arrays import Bools, Floats, Record
from unbend.driver.family import Family
from unbend.driver.outliers import Errors
from unbend.fitting.checks.holdout import LEVELS, WORST, HeldOut, largest
from unbend.fitting.checks.scores import scores
from unbend.frames.blends import in_tens
from unbend.frames.rows import Rows
from unbend.predictive.scores import LEVEL, Scores
from unbend.solve import student
from unbend.tables.survey import PLOTTED, plotted_rows

_POOLED = (
    *("rmse", "rmse_of_all", "nll", "coverage", "log_loss", "brier", "auc", "accuracy", "share"),
    *("concordance", "censored"),
)
_TABLES = "reliability", "means", "survival"
# The key of what only a page shows of a worst row: its "interval" at the page's level, its "size"
# as in `HeldOut`, and its "columns". A file from an earlier release has none.
DETAIL = "detail"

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
            "wild_rows": [
                *map(place, np.unique(held.numbers[wild & (held.numbers >= 0)]).tolist())
            ],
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

    @np.errstate(all="ignore")
    def joined(self, family: Family, held: HeldOut, place: Place, share: float) -> Self:
        """Return the checks with those of an update's rows, which are this share of all.

        Averages are pooled, and totals add. A table, such as the reliability, is the larger part's.
        """
        old, new = self.scores, Checks.of(family, held, place, 0)

        def pooled(a: Any, b: Any, power: int = 1) -> Any:
            both = ((1 - share) * a**power + share * b**power) ** (1 / power)
            return both if np.all(np.isfinite(b)) else a

        scores = old | {
            key: pooled(old[key], new.scores[key], 2 if key.startswith("rmse") else 1)
            for key in _POOLED
            if key in old and key in new.scores
        }
        scores |= {key: new.scores[key] for key in _TABLES if key in old and share > 0.5}
        if "total" in old:
            scores["total"] = {k: n + new.scores["total"][k] for k, n in old["total"].items()}
            scores["zeros"] = {
                k: pooled(p, new.scores["zeros"][k]) for k, p in old["zeros"].items()
            }
        # The error of guessing the mean: in each part, and from the gap between their means.
        centre = held.repeats @ held.measured / held.repeats.sum()
        gap = centre - (self.dots[0].mean() if len(centre) == 1 else old["share"])
        within = held.average(np.sum((held.measured - centre) ** 2, axis=1))
        guessing = pooled(np.divide(old["rmse"] ** 2, 1 - old["r2"]), within)
        r2 = 1 - scores["rmse"] ** 2 / (guessing + share * (1 - share) * gap @ gap)
        scores["r2"] = float(r2) if np.isfinite(r2) else old["r2"]
        if "n_trials" in old:  # a file of the first format has none of these
            ends = np.multiply(old["rmse_interval"], scores["rmse"] / (old["rmse"] or np.inf))
            scores["rmse_interval"] = ends.tolist()
            scores["n_trials"] += new.scores["n_trials"] if self.question == "new row" else 0
        n_new = min(int(share * PLOTTED), new.dots.shape[1])
        n_old = min(PLOTTED - n_new, int(n_new * (1 - share) / share) or PLOTTED)
        return replace(
            self,
            scores=scores,
            coverage=pooled(self.coverage, new.coverage),
            dots=np.hstack([self.dots[:, :n_old], new.dots[:, :n_new]]),
            n_checked=self.n_checked + new.n_checked,
        )

    def with_coverage(self, held: HeldOut) -> Self:
        """Return the checks for intervals that have been set again, on these rows."""
        scores = {"coverage": held.average(held.covered), "nll": -held.average(held.log_density)}
        return replace(
            self,
            scores=self.scores | scores,
            coverage=held.repeats @ held.inside / held.repeats.sum(),
            dots=np.array([held.y, held.median, held.errors]),
        )

    def with_columns(self, *samples: Rows | None) -> Self:
        """Return the checks with the encoded columns of each worst row that is in a sample."""
        columns = {
            int(rows.numbers[k]): [[name, float(x[k])] for name, x in rows.x.items()]
            for rows in filter(None, samples)
            for k in np.flatnonzero(np.isin(rows.numbers, [row["row"] for row in self.worst]))
        }
        worst = [
            row | {DETAIL: row[DETAIL] | {"columns": columns.get(row["row"], [])}}
            for row in self.worst
        ]
        return replace(self, worst=worst)

    def without_rows(self) -> Self:
        """Return the checks with only the places of the worst rows, and the dots' distributions."""
        worst = [
            dict.fromkeys(row, np.nan) | {k: row[k] for k in ("row", "place")}
            for row in self.diagnostics()["worst_rows"]
        ]
        return replace(self, worst=worst, dots=np.array([*map(in_tens, self.dots)]))

    @property
    def has_rows(self) -> bool:
        return any(not np.isnan(row["actual"]) for row in self.worst)

    @property
    def question(self) -> str:
        """What the checks answer for: "new row", "new group" or "future"."""
        return str(self.scores["question"])

    def rmse_interval(self, level: float) -> Floats:
        """Return the interval at another level. It is Student's, on a log scale."""
        ends, dof = np.array(self.scores["rmse_interval"]), self.scores["n_trials"] - 1
        if not ends[0]:
            return ends
        power = student.critical_value(level, dof) / student.critical_value(LEVEL, dof)
        centre = np.sqrt(ends).prod()
        return np.asarray(centre * (ends / centre) ** power)

    def diagnostics(self) -> Record:
        return self.scores | {
            "level": LEVEL,
            "calibration": {"level": LEVELS, "coverage": self.coverage},
            "worst_rows": [{k: row[k] for k in row if k != DETAIL} for row in self.worst],
            "groups": self.groups,
            "n_rows": self.n_checked,
        }


def worst_rows(held: HeldOut, place: Place) -> list[dict[str, Any]]:
    columns = {key: getattr(held, key) for key in ("median", "lower", "upper", "mean")}
    columns = {"actual": held.y} | columns | {"density": np.exp(held.log_density)}
    # A weighted row may stand in every fold, and is named once.
    order = largest(held.errors)
    order = order[np.sort(np.unique(held.numbers[order], return_index=True)[1])][:WORST]
    return [
        {"row": row, "place": place(row)}
        | {key: float(columns[key][k]) for key in columns}
        | {DETAIL: {"interval": held.shown[k].tolist(), "size": float(held.sizes[k])}}
        for k, row in zip(order, held.numbers[order].tolist(), strict=True)
        if row >= 0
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
