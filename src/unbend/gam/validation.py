"""Cross-validation: predict each fold from the others, and say how the model did."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from unbend.arrays import Encoded, Floats, Ints
from unbend.errors import counted
from unbend.gam.frame import ModelFrame
from unbend.gam.irls import Etas, Fit, Likelihood
from unbend.gam.rows import Rows
from unbend.moments.folds import N_FOLDS
from unbend.passes.threads import in_order
from unbend.predictive.distribution import Distribution
from unbend.predictive.scores import Scores
from unbend.solve import evidence
from unbend.tables.survey import plotted_rows
from unbend.tables.variable import UNSEEN, Variable

LEVEL = 0.9
LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_WORST = 10  # rows to name
_QUICK_TO_RETUNE = 200  # rows, even with pairs


@dataclass(frozen=True)
class HeldOut:
    """The sample's rows, each with the parameters that a fit without its fold gave it."""

    rows: Rows
    located: Floats  # parameters by rows
    retuned: bool  # whether those fits chose their own smoothness


def held_out(
    frame: ModelFrame,
    fit: Fit[Likelihood],
    parts: tuple[str, ...],
    locate: Callable[[Encoded, Etas], Floats],
) -> HeldOut:
    """Each fold's fit is one IRLS step from the whole sample's, as in approximate leave-one-out."""
    first, sample = fit.regressions[parts[0]], frame.sample
    count, folds = first.sums.gram.count, list(sample.folds(frame.seed))
    affordable = not first.design.pairs or count < _QUICK_TO_RETUNE
    retune = affordable and evidence.is_delicate(count, first.design.blocks)
    etas = {
        part: found.without_each_fold(frame.seed, retune and part in parts)
        for part, found in fit.regressions.items()
    }

    def located(fold: tuple[Any, ...]) -> Floats:
        k, *without = fold
        others = np.concatenate([rows for rows, _ in folds[:k] + folds[k + 1 :]])
        x, variables = _as_new(frame.variables, sample, folds[k][0], others)
        return locate(x, {p: eta.seeing(variables) for p, eta in zip(etas, without, strict=True)})

    found = np.hstack([*in_order(located, zip(range(N_FOLDS), *etas.values(), strict=True))])
    return HeldOut(sample.take(*map(np.concatenate, zip(*folds, strict=True))), found, retune)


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
class Checks:
    scores: dict[str, Any]
    held: Floats  # the share of rows inside their interval, at each of LEVELS
    worst: list[dict[str, Any]]
    dots: Floats  # for some rows: the target, its predicted median, and the scaled error
    groups: str | None
    n_checked: int
    n_rows: int  # those that the model had when it was checked

    @property
    def scope(self) -> str:
        return f"held-out groups of {self.groups}" if self.groups else "held-out rows"

    @property
    def method(self) -> str:
        kept = f", with each group of {self.groups} kept together" if self.groups else ""
        rows = counted(self.n_checked, "row")
        return f"Each of {rows} was predicted by a fit that had not seen it{kept}."

    @property
    def listed(self) -> list[tuple[str, dict[str, Any]]]:
        """The five worst rows, each after its place."""
        return [(row["place"].partition(" (")[0], row) for row in self.worst[:5]]

    @classmethod
    def of(cls, frame: ModelFrame, rows: Rows, predicted: Distribution, more: Any) -> Self:
        """`more` holds the scores that only this kind of target has."""
        lower, upper = np.split(predicted.quantiles((1 + np.r_[-LEVELS, LEVELS]) / 2).T, 2)
        dots = np.array([rows.y, predicted.median(), predicted.residuals(rows.y)])
        return cls(
            Scores.of(predicted, rows.y, rows.repeats, LEVEL).value() | more,
            ((lower <= rows.y) & (rows.y <= upper)) @ rows.repeats / rows.repeats.sum(),
            worst_rows(frame, rows, predicted),
            dots[:, plotted_rows(len(rows))],
            frame.encode.groups,
            len(frame.sample),
            frame.survey.n_rows,
        )


def worst_rows(frame: ModelFrame, rows: Rows, predicted: Distribution) -> list[dict[str, Any]]:
    shown = {"actual": rows.y, "median": predicted.median()}
    shown |= dict(zip(("lower", "upper"), predicted.interval(LEVEL), strict=True))
    shown["mean"] = predicted.mean()
    # A weighted row may stand in every fold, and is named once.
    order = np.argsort(-np.abs(predicted.residuals(rows.y)), kind="stable")[: N_FOLDS * _WORST]
    order = order[np.sort(np.unique(rows.numbers[order], return_index=True)[1])][:_WORST]
    return [
        {"row": row, "place": frame.source.table.place(row)}
        | {key: float(values[k]) for key, values in shown.items()}
        for k, row in zip(order, rows.numbers[order].tolist(), strict=True)
    ]
