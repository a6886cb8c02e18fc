"""Predict each fold from the others: to set the intervals' width, and to say how the model did."""

from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats
from unbend.bases.quantiles import distinct
from unbend.bases.response import Polyline
from unbend.models.additive.learning import Learner
from unbend.models.additive.predictor import Predictor
from unbend.models.shapes.rows import Rows
from unbend.models.shapes.study import Study
from unbend.models.shapes.surface import Surface
from unbend.passes.progress import announce
from unbend.passes.threads import in_order
from unbend.predictive.scores import Scores
from unbend.predictive.student import Predictive
from unbend.solve import evidence, student
from unbend.tables.survey import plotted_rows

LEVEL = 0.9
LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_WORST = 10


@dataclass(frozen=True)
class Checks:
    scores: dict[str, float]
    bias: tuple[float, float]  # the mean error of the predicted mean, and its standard error
    held: Floats  # the share of rows inside their interval, at each of LEVELS
    worst: list[dict[str, Any]]
    dots: Floats  # for some rows: the target, its predicted median, and the error in scales
    groups: str | None
    n_checked: int
    n_rows: int  # those that the model had when it was checked

    def facts(self) -> dict[str, Any]:
        return self.scores | {
            "level": LEVEL,
            "calibration": {"level": LEVELS.copy(), "coverage": self.held.copy()},
            "worst_rows": [dict(row) for row in self.worst],
            "groups": self.groups,
            "n_rows": self.n_checked,
        }

    @classmethod
    def of(cls, study: Study, rows: Rows, predicted: Predictive) -> Self:
        median, (lower, upper) = predicted.median(), predicted.interval(LEVEL)
        errors = (predicted.response(rows.y) - predicted.centre) / predicted.scale
        if predicted.response.censored:  # a zero is no error where zero is predicted
            errors = np.where(rows.y == 0, errors.clip(max=0), errors)
        size = np.abs(errors)
        held = [
            np.average(size <= student.reach(level, predicted.dof), weights=rows.weights)
            for level in LEVELS
        ]
        order = np.argsort(-size, kind="stable")[: 5 * _WORST]
        order = order[np.sort(np.unique(rows.numbers[order], return_index=True)[1])][:_WORST]
        worst = [
            {
                "row": int(rows.numbers[k]),
                "place": study.source.table.place(int(rows.numbers[k])),
                **{
                    key: float(values[k])
                    for key, values in zip(
                        ("actual", "median", "lower", "upper"),
                        (rows.y, median, lower, upper),
                        strict=True,
                    )
                },
            }
            for k in order
        ]
        scores = Scores.of(predicted, rows.y, rows.repeats, LEVEL)
        return cls(
            scores.value(),
            (scores.bias, scores.value()["rmse"] / scores.count**0.5),
            np.array(held),
            worst,
            np.array([rows.y, median, errors])[:, plotted_rows(len(rows))],
            study.encode.groups,
            len(study.sample),
            study.survey.n_rows,
        )


def calibrated(learner: Learner, predictor: Predictor) -> tuple[Predictor, Checks]:
    """The predictor with the width and the tails that its held-out errors call for."""
    study, draft, noise = learner.layout.study, learner.draft, learner.noise
    announce("Checking on held-out rows")
    held = list(study.sample.folds(study.seed))
    simple = all(len(part.columns) == 1 for part in draft.design.components)
    retune = evidence.is_delicate(draft.gram.count, draft.design.blocks) and (
        simple or draft.gram.count < 200
    )
    means = draft.without_each_fold(study.seed, retune)
    spreads = noise.draft.without_each_fold(study.seed) if noise.draft else repeat(None)

    def locate(fold: tuple[Any, Surface, Surface | None]) -> Floats:
        (which, _), mean, surface = fold
        spread = replace(noise.spread, surface=surface) if noise.spread and surface else None
        x = study.sample.take(which).x
        return replace(predictor, spread=spread).locate(mean, study.variables, x)

    located = [*in_order(locate, zip(held, means, spreads, strict=False))]
    rows = study.sample.take(*map(np.concatenate, zip(*held, strict=True)))
    centre, scale = np.hstack(located)
    squares = ((predictor.response(rows.y) - centre) / scale) ** 2
    width, dof = _needed(squares, rows.repeats, draft.surface.dof, learner.form.heavy_tails)
    predictor = replace(predictor, width=width, dof=dof)
    predicted = predictor.distribution(draft.surface, np.array([centre, width * scale]))
    # New rows will err a little more than these did, and get intervals wider by as much.
    width *= 1 + min(_choices(learner, retune) / draft.gram.count / 2, 0.3)
    return replace(predictor, width=width), Checks.of(study, rows, predicted)


def _needed(squares: Floats, repeats: Floats, own_dof: float, heavy: bool) -> tuple[float, float]:
    """The width and degrees of freedom for these squared errors."""
    variance, dof = student.fitted(squares, repeats) if heavy else (0, np.inf)
    if dof >= own_dof:
        dof = np.inf
        variance = max(1.0, np.average(squares, weights=repeats) * (1 - 2 / max(own_dof, 3)))
    # Where the errors are not quite t, enough rows can set the width by what it must hold.
    values, mass = distinct(squares, repeats)
    reached = values[np.searchsorted(np.cumsum(mass), LEVEL * mass.sum())]
    holding = max(reached / student.reach(LEVEL, min(dof, own_dof)) ** 2, 1e-4 * variance)
    share = mass.sum() / (mass.sum() + 300)
    return float(np.sqrt(variance ** (1 - share) * holding**share)), dof


def _choices(learner: Learner, retuned: bool) -> int:
    """How many things were chosen with the held-out rows in view. Each flatters their errors."""
    design, spread = learner.draft.design, learner.noise.draft
    n_pairs = sum(len(part.columns) == 2 for part in design.components)
    return (
        len(design.blocks) * (not retuned)
        + 5 * n_pairs
        + 10 * isinstance(learner.response.core, Polyline)
        + (5 + len(spread.design.blocks) if spread else 0)
    )
