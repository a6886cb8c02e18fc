"""Classes with no order: softmax regression, with one η for each class."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from unbend.arrays import Encoded, Floats
from unbend.bases.response import LOG
from unbend.columns.labels import Label, label_order
from unbend.driver.family import Family, Fold, Request
from unbend.driver.irls import Fit, irls
from unbend.driver.likelihood import Scale
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import Regression
from unbend.driver.predictor import Etas, Working
from unbend.errors import InputError
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.likelihoods.binary import log_odds
from unbend.likelihoods.glm import LARGEST_EFFECT, LEAST_WEIGHT, MOST_VARIANCE, check_response
from unbend.limits import check_classes
from unbend.predictive.classes import Unordered
from unbend.tables.variable import Variable
from unbend.terms.design import Design


@dataclass(frozen=True)
class Categorical(Family):
    """P(class k) = exp(ηₖ) / Σ exp(ηⱼ). No class is the baseline, so their names do not matter.

    As for a binary target, each class's `skew` restores its total.
    """

    name, expects, link = "categorical", "level", LOG

    skews: tuple[float, ...]
    floor: float = 0.0  # of a row that every class is given, so that one with no rows stays finite

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(f"class {k}" for k in range(len(self.skews)))

    @classmethod
    def n_shares(cls, target: Variable) -> int:
        return max(len(target.labels) - 1, 1)

    @classmethod
    def reads(cls, target: Variable, y: Floats) -> Variable:
        check_classes(target.name, len(target.labels))
        return Variable(target.name, "level", tuple(sorted(target.labels, key=label_order)))

    @classmethod
    def start(cls, frame: ModelFrame, design: Design, request: Request) -> Fit[Self, Regression]:
        check_response(cls.name, frame.target.name, request, "log odds")
        if frame.options.monotone:
            raise InputError(
                f"The classes of {frame.target.name!r} have no order, so no effect can be said to "
                "rise. Leave `monotone` out, or give family='ordinal' or 'binary'."
            )
        rows, size = frame.sample, len(frame.target.labels)
        family = cls((0.0,) * size, 0.1 / size / frame.survey.mass)
        logs = np.log(np.bincount(rows.y.astype(np.int64), rows.weights, size) + 0.5)
        flat = map(LinearPredictor.constant, logs - logsumexp(logs))
        first: Fit[Self, Regression] = Fit(family, dict(zip(family.parts, flat, strict=True)))
        return irls(rows, first, dict.fromkeys(family.parts, design))

    def working(self, part: str, rows: Rows, eta: Etas) -> Working:
        return self.workings([part], rows, eta)[part]

    def workings(self, parts: Iterable[str], rows: Rows, eta: Any) -> dict[str, Working]:
        if not eta[self.parts[0]].design.drift:
            return self._workings(parts, rows, np.array([eta[k](rows.x) for k in self.parts]))
        etas = np.array([eta[part].with_path(rows) for part in self.parts])

        def at(part: str, values: Floats, variance: Floats | None) -> Working:
            etas[self.parts.index(part)] = values
            return replace(self._workings([part], rows, etas)[part], deviance=np.nan)

        return {part: eta[part].linearised(rows, partial(at, part)) for part in parts}

    def _workings(self, parts: Iterable[str], rows: Rows, etas: Floats) -> dict[str, Working]:
        """All the classes step at once, so each must step less than it would alone.

        W = p is exact where they are equally likely, and 2 p (1 - p) where two compete.
        """
        p = np.exp(logs := log_softmax(etas, axis=0))
        hits = (rows.y == np.arange(len(p))[:, None]) * (1 - len(p) * self.floor) + self.floor
        weights = np.maximum(p * np.minimum(1, 2 * (1 - p)), LEAST_WEIGHT)
        z, deviances = etas + (hits - p) / weights, -2 * (hits * logs) @ rows.repeats
        by_part = dict(
            zip(self.parts, zip(z, weights, deviances.tolist(), strict=True), strict=True)
        )
        return {part: Working(rows, *by_part[part]) for part in parts}

    def scale(self, part: str) -> Scale:
        return Scale(
            np.pi**2 / 6, LARGEST_EFFECT, shared=True
        )  # the variance of Gumbel's distribution

    def tolerance(self, part: str, eta: Etas) -> float:
        return 0.05

    @property
    def n_parameters(self) -> int:
        return 2 * len(self.skews)

    def parameters(self, x: Encoded, eta: Etas) -> Floats:
        return np.vstack([log_odds(x, eta[part], MOST_VARIANCE / 2) for part in self.parts])

    def distribution(
        self, parameters: Floats, eta: Etas, classes: tuple[Label, ...] = ()
    ) -> Unordered:
        """Average over η's posterior, for each pair of classes (after Lu, Ie and Sha 2020)."""
        centres = parameters[::2] + self.shifts(eta)[:, None]
        variances = parameters[1::2]
        logs = [
            -logsumexp(_softened(centres - centre, variances + variance), axis=0)
            for centre, variance in zip(centres, variances, strict=True)
        ]
        return Unordered(softmax(logs, axis=0).T.clip(1e-300), classes)

    def calibrated(self, fit: Fit[Self, Regression], final: Etas, folds: Sequence[Fold]) -> Self:
        if fit.eta[self.parts[0]].design.drift:
            return self
        family, rows = self, fit.solutions[self.parts[0]].sample.rows.thinned(2**12)
        parameters = self.parameters(rows.x, final)
        wanted = softmax(parameters[::2], axis=0) @ rows.repeats
        variances = np.array([final[part].intercept_variance for part in self.parts])
        for _ in range(10):  # proportional fitting
            shifts = np.log(wanted / (rows.repeats @ family.distribution(parameters, final).table))
            family = replace(family, skews=tuple((family.skews + shifts / variances).tolist()))
        return family

    def shifts(self, eta: Etas) -> Floats:
        return np.multiply([eta[part].intercept_variance for part in self.parts], self.skews)


def _softened(log_odds: Floats, variance: Floats) -> Floats:
    """Return the log odds of the mean probability: MacKay's rule near 0, exact in the tails."""
    size = np.maximum(
        abs(log_odds) / np.sqrt(1 + np.pi / 8 * variance), abs(log_odds) - variance / 2
    )
    return np.copysign(size, log_odds)
