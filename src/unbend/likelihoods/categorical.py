"""Classes with no order: softmax regression, with one η for each class."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from unbend.arrays import Encoded, Floats, Record
from unbend.bases.building import clip, exp, total
from unbend.bases.expression import Node, apply, node
from unbend.columns.column import Label, label_order
from unbend.driver.family import Asked, Family, Request
from unbend.driver.irls import Etas, Fit, irls
from unbend.driver.posterior import LinearPredictor
from unbend.driver.regression import Learned, Scale, Working
from unbend.errors import InputError
from unbend.fitting.checks.validation import Checks, Folds, HeldOut
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.likelihoods import classes
from unbend.likelihoods.binary import log_odds, written_log_odds
from unbend.likelihoods.count import LOG
from unbend.likelihoods.glm import LARGEST_EFFECT, LEAST_WEIGHT, MOST_VARIANCE, check_response
from unbend.predictive import formulas
from unbend.predictive.classes import Unordered
from unbend.predictive.distribution import Distribution
from unbend.tables.variable import Variable
from unbend.terms.design import Design


@dataclass(frozen=True)
class Categorical(classes.Several, Family):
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
    def suits(cls, frame: ModelFrame) -> str | None:
        labels = frame.target.labels
        return f"holds {len(labels)} classes with no order" if labels else None

    @classmethod
    def reads(cls, target: Variable, y: Floats) -> Variable:
        labels = tuple(sorted(super().reads(target, y).labels, key=label_order))
        return Variable(target.name, "level", labels)

    @classmethod
    def start(cls, frame: ModelFrame, design: Design, request: Request) -> Fit[Self]:
        check_response(cls.name, frame.target.name, request, "log odds")
        if frame.options.monotone:
            raise InputError(
                f"The classes of {frame.target.name!r} have no order, so no effect can be said to "
                "rise. Leave `monotone` out, or give family='ordinal' or 'binary'."
            )
        rows, size = frame.sample, len(frame.target.labels)
        own = cls((0.0,) * size, 0.1 / size / frame.survey.mass)
        logs = np.log(np.bincount(rows.y.astype(np.int64), rows.weights, size) + 0.5)
        flat = dict(
            zip(own.parts, map(LinearPredictor.constant, logs - logsumexp(logs)), strict=True)
        )
        return irls(rows, Fit(own, flat), dict.fromkeys(own.parts, design))

    def working(self, part: str, rows: Rows, eta: Etas) -> Working:
        return self.workings([part], rows, eta)[part]

    def workings(self, parts: Iterable[str], rows: Rows, eta: Etas) -> dict[str, Working]:
        """All the classes step at once, so each must step less than it would alone.

        W = p is exact where they are equally likely, and 2 p (1 - p) where two compete.
        """
        each = np.array([eta[part](rows.x) for part in self.parts])
        p = np.exp(logs := log_softmax(each, axis=0))
        hits = (rows.y == np.arange(len(p))[:, None]) * (1 - len(p) * self.floor) + self.floor
        weights = np.maximum(p * np.minimum(1, 2 * (1 - p)), LEAST_WEIGHT)
        z, deviances = each + (hits - p) / weights, -2 * (hits * logs) @ rows.repeats
        found = dict(zip(self.parts, zip(z, weights, deviances.tolist(), strict=True), strict=True))
        return {part: Working(rows, *found[part]) for part in parts}

    def scale(self, part: str) -> Scale:
        return Scale(np.pi**2 / 6, LARGEST_EFFECT)  # the variance of Gumbel's distribution

    def tolerance(self, part: str, eta: Etas) -> float:
        return 0.05

    @property
    def n_parameters(self) -> int:
        return 2 * len(self.skews)

    def locate(self, x: Encoded, eta: Etas) -> Floats:
        return np.vstack([log_odds(x, eta[part], MOST_VARIANCE / 2) for part in self.parts])

    def distribution(
        self, located: Floats, eta: Etas, classes: tuple[Label, ...] = ()
    ) -> Unordered:
        """Averaged over η's posterior, for each pair of classes (after Lu, Ie and Sha 2020)."""
        centres = located[::2] + self._shifts(eta)[:, None]
        variances = located[1::2]
        logs = [
            -logsumexp(_softened(centres - centre, variances + variance), axis=0)
            for centre, variance in zip(centres, variances, strict=True)
        ]
        return Unordered(softmax(logs, axis=0).T.clip(1e-300), classes)

    def expressed(self, ask: Asked, eta: Etas) -> dict[str, Node]:
        each = [written_log_odds(ask(part), MOST_VARIANCE / 2) for part in self.parts]
        each = [(m + shift, v) for (m, v), shift in zip(each, self._shifts(eta), strict=True)]
        odds = [[node(1)] for _ in each]  # of the others, against each class
        for j, k in combinations(range(len(each)), 2):
            apart, variance = each[k][0] - each[j][0], each[j][1] + each[k][1]
            soft = apart / apply("sqrt", 1 + np.pi / 8 * variance)
            odds[j].append(exp(clip(soft, apart - variance / 2, apart + variance / 2)))
            odds[k].append(1 / odds[j][-1])
        whole = total(chances := [1 / total(own) for own in odds])
        return formulas.by_class([own / whole for own in chances], ask.classes)

    def calibrated(
        self, fit: Fit[Self], final: Etas, folds: Folds | None
    ) -> tuple[Self, list[Distribution]]:
        own, rows = self, fit.regressions[self.parts[0]].sample.rows.thinned(2**12)
        located = self.locate(rows.x, final)
        wanted = softmax(located[::2], axis=0) @ rows.repeats
        variances = np.array([final[part].intercept_variance for part in self.parts])
        for _ in range(10):  # proportional fitting
            shifts = np.log(wanted / (rows.repeats @ own.distribution(located, final).table))
            own = replace(own, skews=tuple((own.skews + shifts / variances).tolist()))
        return own, [own.distribution(each, final) for each in folds.located] if folds else []

    def _shifts(self, eta: Etas) -> Floats:
        return np.multiply([eta[part].intercept_variance for part in self.parts], self.skews)

    def cautions(self, frame: ModelFrame, fit: Fit[Self], held: HeldOut) -> list[str]:
        likeliest = np.argmax([fit.regressions[part].fitted for part in self.parts], axis=0)
        apart = np.all(likeliest == frame.sample.y)
        return classes.rare_classes(frame) or (
            classes.separated(frame.target, fit) if apart else []
        )

    def findings(self, target: Variable, checks: Checks, eta: Etas) -> tuple[list[str], list[str]]:
        return [
            self.headline(target, checks),
            "Each class has its own effects, which add up as log odds: a rise of 0.7 doubles its "
            "odds against the average class.",
        ], []

    def reported(self, eta: Etas, learned: Mapping[str, Learned]) -> Etas:
        """The data tell only how the classes differ, so each term is shown less their mean.

        Its p-value is for the column having no effect on any class, by Bonferroni's rule.
        """
        each, size = [eta[part] for part in self.parts], len(self.parts)
        effects = [
            {one.term.name: one for one in own.effects[: len(own.design.terms)]} for own in each
        ]
        shared = {
            name: [own[name] for own in effects]
            for name in effects[0]
            if all(name in own for own in effects)
        }

        def centred(part: str) -> LinearPredictor:
            own, sums = eta[part], learned[part].sums.features
            assert own.tests is not None
            w, variances, tests = own.coefficients.copy(), own.variances.copy(), own.tests.copy()
            bands = list(own.bands)
            for j, (term, f) in enumerate(zip(own.design.terms, own.design.features, strict=True)):
                if len(term.columns) == 1 and (alike := shared.get(term.name)):
                    w[f] -= np.mean([one.coefficients for one in alike], axis=0)
                    bands[j] = sum(
                        (size**-2 * one.covariance for one in alike), (1 - 2 / size) * bands[j]
                    )
                    variances[j] = np.maximum(
                        w[f] @ sums.squares[j] @ w[f] / sums.count - (w[f] @ own.centre[f]) ** 2, 0
                    )
                    tests[j, 0] = min(size * min(one.pvalue for one in alike), 1.0)
            return replace(
                own, coefficients=w, bands=tuple(bands), variances=variances, tests=tests
            )

        return {part: centred(part) for part in self.parts}

    def title(self, part: str, target: Variable) -> Label:
        return target.labels[self.parts.index(part)]

    def axis(self, part: str, target: Variable) -> str:
        return f"log odds of {self.title(part, target)}"

    def ratio(self, part: str) -> str:
        return "odds ratio"

    def record(self) -> Record:
        return {"skews": self.skews, "floor": self.floor}

    @classmethod
    def restored(cls, record: Record) -> Self:
        return cls(tuple(record["skews"]), record["floor"])


def _softened(log_odds: Floats, variance: Floats) -> Floats:
    """The log odds of the mean probability: by MacKay's rule near 0, and exactly in the tails."""
    size = np.maximum(
        abs(log_odds) / np.sqrt(1 + np.pi / 8 * variance), abs(log_odds) - variance / 2
    )
    return np.copysign(size, log_odds)
