"""Cross-validation: rows predicted by fits that had not seen them, and how those did."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from unbend.arrays import Bools, Encoded, Floats, Ints
from unbend.driver.irls import Etas, Fit, Likelihood
from unbend.errors import counted
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.moments.folds import N_FOLDS
from unbend.passes.threads import in_order
from unbend.predictive.distribution import Distribution
from unbend.predictive.scores import Scores
from unbend.solve import evidence, student
from unbend.tables.survey import plotted_rows
from unbend.tables.variable import UNSEEN, Variable

LEVEL = 0.9
LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_WORST = 10  # rows to name
_QUICK_TO_RETUNE = 200  # rows, even with pairs


@dataclass(frozen=True)
class Folds:
    """The sample's rows in each fold, and the parameters that a fit to the others gave them."""

    rows: list[Rows]
    located: list[Floats]  # parameters by rows
    etas: list[Etas]  # those fits
    retuned: bool  # whether those fits chose their own smoothness


def by_folds(
    frame: ModelFrame,
    fit: Fit[Likelihood],
    parts: tuple[str, ...],
    locate: Callable[[Encoded, Etas], Floats],
) -> Folds:
    """The shortcut for independent rows: each fold's fit is one IRLS step from the whole's."""
    first, sample = fit.regressions[parts[0]], frame.sample
    count, folds = first.sums.gram.count, list(sample.folds(frame.seed))
    affordable = not first.design.pairs or count < _QUICK_TO_RETUNE
    retune = affordable and evidence.is_delicate(count, first.design.blocks)
    etas = {
        part: found.without_each_fold(frame.seed, retune and part in parts)
        for part, found in fit.regressions.items()
    }

    without: list[Etas] = [
        dict(zip(etas, own, strict=True)) for own in zip(*etas.values(), strict=True)
    ]

    def located(k: int) -> Floats:
        others = np.concatenate([rows for rows, _ in folds[:k] + folds[k + 1 :]])
        x, variables = _as_new(frame.variables, sample, folds[k][0], others)
        return locate(x, {p: eta.with_variables(variables) for p, eta in without[k].items()})

    found = [*in_order(located, range(N_FOLDS))]
    return Folds([sample.take(*fold) for fold in folds], found, without, retune)


def _as_new(
    variables: Iterable[Variable], sample: Rows, rows: Ints, others: Ints
) -> tuple[Encoded, dict[str, Variable]]:
    """Some rows, and their columns, as a fit to the `others` alone would read them.

    A level or a missing value that the others lack is one that such a fit never met.
    """
    x, changed = dict(sample.take(rows).x), {}
    for v in variables:
        if v.labels:
            met = np.bincount(sample.x[v.name][others].astype(np.int64), minlength=len(v.labels))
            x[v.name] = np.where(met[x[v.name].astype(np.int64)], x[v.name], UNSEEN)
        elif v.has_missing and not np.isnan(sample.x[v.name][others]).any():
            changed[v.name] = replace(v, has_missing=False)
    return x, changed


@dataclass(frozen=True)
class HeldOut:
    """Some rows, and what a fit that had not seen them said of each."""

    numbers: Ints
    y: Floats
    repeats: Floats
    mean: Floats
    median: Floats
    lower: Floats  # of the interval at LEVEL
    upper: Floats
    inside: Floats  # rows by LEVELS. A bound is inside by some probability
    errors: Floats  # over the size that was expected
    squares: Floats  # of the errors in the target's units; NaN for a bound
    log_density: Floats
    measured: Floats  # the target, or an indicator of each class
    noted: Floats  # by the family
    units: Floats  # rows that share one are alike: of a group, or of a stretch of time. Or NaN

    @classmethod
    def of(cls, rows: Rows, predicted: Distribution, noted: Floats) -> Self:
        y, none = rows.y, np.full(len(rows), np.nan)
        said = predicted.mean(), predicted.median(), *predicted.interval(LEVEL)
        judged = predicted.holds(y, LEVELS), predicted.residuals(y), predicted.squared_errors(y)
        more = predicted.logpdf(y), predicted.measured(y), noted, none
        return cls(rows.numbers, y, rows.repeats, *said, *judged, *more)

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def in_units(self, units: Any) -> Self:
        return replace(self, units=np.where(units >= 0, units, np.nan))

    def average(self, values: Any) -> float:
        return float(np.average(values, weights=self.repeats))

    @property
    def n_units(self) -> float:
        """How many independent trials these rows are."""
        alone = np.isnan(self.units)
        return float(self.repeats[alone].sum() + len(np.unique(self.units[~alone])))

    def shortfall(self, name: str) -> list[str]:
        """A warning of coverage that is low by enough to matter, and past chance."""
        held = self.average(self.inside[:, [*LEVELS].index(LEVEL)])
        return [
            f"On held-out rows, the {LEVEL:.0%} intervals for {name!r} held only {held:.0%}. "
            "Ask for a higher level, and look at the rows that fit worst."
        ] * bool(held < LEVEL - 0.03 - 2 * np.sqrt(LEVEL * (1 - LEVEL) / self.n_units))

    def worst(self, place: Callable[[int], str]) -> list[dict[str, Any]]:
        keys = "median", "lower", "upper", "mean"
        shown = {"actual": self.y} | {key: getattr(self, key) for key in keys}
        shown["density"] = np.exp(self.log_density)
        # A weighted row may stand in every fold, and is named once.
        order = np.argsort(-np.abs(self.errors), kind="stable")[: N_FOLDS * _WORST]
        order = order[np.sort(np.unique(self.numbers[order], return_index=True)[1])][:_WORST]
        return [
            {"row": row, "place": place(row)} | {key: float(own[k]) for key, own in shown.items()}
            for k, row in zip(order, self.numbers[order].tolist(), strict=True)
        ]

    def wild(self) -> Bools:
        """The few rows that would set the squared error by themselves.

        Such a row has a tenth of it, and misses by twice as much as the next. Where the noise is
        skewed that is ordinary, so the row must also lie five scales out, or have a prediction
        beyond every row's target.
        """
        order = np.argsort(-np.nan_to_num(self.squares), kind="stable")
        squares, repeats = np.nan_to_num(self.squares[order]), self.repeats[order]
        rest, count = (np.cumsum(v[::-1])[::-1][1:] for v in (repeats * squares, repeats))
        few = count >= min(0.99 * repeats.sum(), repeats.sum() - 1)
        large = few & ~(squares[:-1] <= np.maximum(rest / 9, 2**2 * squares[1:]))
        wild = np.zeros(len(order), bool)
        wild[order[: np.flatnonzero(large).max(initial=-1) + 1]] = True
        possible = (self.y.min() <= self.mean) & (self.mean <= self.y.max())
        return np.asarray(wild & ~(possible & (np.abs(self.errors) <= 5)))

    def rmse_interval(self, repeats: Floats) -> list[float]:
        """At LEVEL, from how the squared errors vary between the units."""
        alone = np.isnan(self.units)
        units = np.where(alone, -1 - np.cumsum(alone), self.units)
        which = np.unique(units, return_inverse=True)[1]
        repeats = repeats * ~np.isnan(self.squares)
        squares = np.where(repeats > 0, self.squares, 0)
        mean = squares @ repeats / (repeats.sum() or 1)
        if not which.max() or not 0 < mean < np.inf:
            return [0.0, np.inf]
        shares = np.bincount(which, repeats * (squares / mean - 1)) / repeats.sum()
        error = np.sqrt(shares @ shares * len(shares) / (len(shares) - 1))  # of the log of the mean
        reach = min(student.critical_value(LEVEL, len(shares) - 1) * error / 2, 10)
        return [float(np.sqrt(mean) * np.exp(sign * reach)) for sign in (-1, 1)]


@dataclass(frozen=True)
class Checks:
    scores: dict[str, Any]
    held: Floats  # the share of rows inside their interval, at each of LEVELS
    worst: list[dict[str, Any]]
    dots: Floats  # for some rows: the target, its predicted median, and the scaled error
    groups: str | None
    n_checked: int
    n_rows: int  # those that the model had when it was checked

    @property
    def question(self) -> str:
        """What the checks foretell: "new row", "new group" or "future"."""
        return str(self.scores.get("question", "new group" if self.groups else "new row"))

    @property
    def scope(self) -> str:
        scopes = {"new group": f"held-out groups of {self.groups}", "future": "later rows"}
        return scopes.get(self.question, "held-out rows")

    @property
    def method(self) -> str:
        unseen = {"new group": f"any row of its {self.groups}", "future": "it or any later row"}
        rows, what = counted(self.n_checked, "row"), unseen.get(self.question, "it")
        return f"Each of {rows} was predicted by a fit that had not seen {what}."

    @property
    def listed(self) -> list[tuple[str, dict[str, Any]]]:
        """The five worst rows, each after its place."""
        return [(row["place"].partition(" (")[0], row) for row in self.worst[:5]]

    @classmethod
    def of(cls, frame: ModelFrame, held: HeldOut, question: str, more: Any) -> Self:
        """`more` holds the scores that only this kind of target has."""
        wild, place = held.wild(), frame.source.table.place
        repeats, inside = held.repeats * ~wild, held.inside[:, [*LEVELS].index(LEVEL)]
        losses = np.array([held.squares, -held.log_density, inside])
        every = Scores.of_losses(losses, held.measured, held.repeats).value()
        tame = Scores.of_losses(losses[:, ~wild], held.measured[~wild], repeats[~wild]).value()
        told = {
            "question": question,
            "n_trials": round(held.n_units),
            "rmse_interval": held.rmse_interval(repeats),
            "wild_rows": [*map(place, np.unique(held.numbers[wild]).tolist())],
            "rmse_of_all": every["rmse"],
        }
        return cls(
            every | {key: tame[key] for key in ("rmse", "r2")} | more | told,
            held.repeats @ held.inside / held.repeats.sum(),
            held.worst(place),
            np.array([held.y, held.median, held.errors])[:, plotted_rows(len(held.y))],
            frame.encode.groups,
            len(np.unique(held.numbers)),
            frame.survey.n_rows,
        )
